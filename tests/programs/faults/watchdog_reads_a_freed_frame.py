"""The watchdog walks a running thread's stack. A collection meanwhile must not leave it with a freed frame."""

import gc
import sys
import threading
import time
import types

from asyncgraph.runtime import watchdog


def narrow(depth):
    return narrow(depth - 1) + 1 if depth else 0


def wide(depth, a, b, c, d, e, f, g, h, i):
    return wide(depth - 1, a, b, c, d, e, f, g, h, i) + 1 if depth else 0


def work():
    while True:  # frames of two sizes, so that one's values lie where the other's links did
        narrow(60)
        wide(60, *range(9))


thread = threading.Thread(target=work, daemon=True)
thread.start()
gc.callbacks.append(lambda *details: threading.current_thread() is not thread and time.sleep(0.00001))
gc.set_threshold(1)
sys.setswitchinterval(0.00001)
for _ in range(5000):
    assert not watchdog._is_importing(types.SimpleNamespace(native=thread))
assert gc.isenabled()
gc.callbacks.clear()
