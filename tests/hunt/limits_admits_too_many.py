"""limits 5.8.0 lets three hits through a fixed window of two a day. Stock Python, with one placed delay.

`MemoryStorage.get` sees that a key has no expiry yet, and then drops its counter, all without the lock. Another
thread's first hit can come in between, and is then forgotten.
"""

import threading
import time

import limits

limiter = limits.strategies.FixedWindowRateLimiter(limits.storage.MemoryStorage())
rate, admitted, has_looked = limits.parse("2/day"), [], threading.Event()
real_time = time.time


def slow_time():
    if threading.current_thread().name == "slow" and not has_looked.is_set():
        has_looked.set()
        time.sleep(0.2)
    return real_time()


def hit():
    admitted.append(limiter.hit(rate, "user"))


time.time = slow_time
slow = threading.Thread(target=hit, name="slow")
slow.start()
has_looked.wait()
hit()
hit()
slow.join()
assert sum(admitted) <= 2, f"{sum(admitted)} hits were admitted"
