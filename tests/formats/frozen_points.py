"""The program behind the frozen samples of switch points. Neither it nor they may change."""

import threading

log = []


def work(name):
    log.append(name + "0")
    log.append(name + "1")


threads = [threading.Thread(target=work, args=[name]) for name in "ab"]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
print(*log)
