"""The program behind the frozen samples of threads. Neither it nor they may change: later releases must replay them."""

import asyncio
import queue
import threading
import time
from concurrent.futures import ThreadPoolExecutor

lock, again, ready = threading.Lock(), threading.RLock(), threading.Event()
jobs, simple, slots = queue.Queue(1), queue.SimpleQueue(), threading.Semaphore(1)
log = []


def work(name):
    log.append(name + "0")
    with lock:
        time.sleep(0)
        log.append(name + "1")
    ready.wait(0.01)
    with again, again, slots:
        time.sleep(0.001)
        log.append(name + "2")
    jobs.put(name)
    simple.put(name)


async def reply(name):
    await asyncio.sleep(0.001)
    await asyncio.to_thread(log.append, name)


async def main():
    await asyncio.gather(reply("x"), reply("y"))


threads = [threading.Thread(target=work, args=[name]) for name in "ab"]
for thread in threads:
    thread.start()
with ThreadPoolExecutor(2) as pool:
    pool.submit(work, "c")
    pool.submit(ready.set)
    log += [jobs.get() for _ in range(3)]
    log += [simple.get() for _ in range(3)]
for thread in threads:
    thread.join()
asyncio.run(main())
print(*log)
