"""Child processes that run Python, as more actors of one scope. This needs Linux.

Each process has a scheduler of its own, and one turn passes among them all. The first process, the *root*, owns the
policy and the clock. A child tells it which steps it could take, and takes one when it is told to. Memory is not
shared, so another process can go only where one uses outside state.

| File | Job |
|---|---|
| `root.py`, `child.py` | the two ends of that exchange; `group.py` has what they share, and `line.py` carries it |
| `starting.py`, `ending.py` | a child's start, its end, and signals; `python_main.py` runs a subprocess's code |
| `files.py`, `file_locks.py`, `pipes.py` | the system's calls, with their switch points and waits |
| `semaphores.py`, `queues.py`, `pools.py`, `executors.py`, `managers.py` | the parts of `multiprocessing` |
| `calling.py`, `notes.py` | how all of those find their place, and what they tell a recorder |
| `uncontrolled.py` | any other child |
"""
