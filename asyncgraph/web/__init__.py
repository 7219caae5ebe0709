"""Finds a web application's races from sequential tests, by running two of their requests at once.

| file | job |
|---|---|
| `clients/` | takes down each request that a test client makes, and can send it again |
| `noting.py` | follows a test's one real run, and keeps the state from before each request |
| `forks.py`, `copies/` | that state: the process as a fork, and each database as a scratch copy |
| `sandbox.py`, `pools.py` | keep a fork from all but the copies, and give each request its own connection |
| `steps.py`, `pairs.py` | what each statement touches, and which requests are worth overlapping |
| `running.py`, `turns.py` | run two requests on the scheduler, in one order |
| `masks.py`, `oracle.py` | compare an outcome with those of one request at a time |
| `overlap.py`, `memory.py` | try the orders of a pair |
| `findings.py`, `advice.py` | explain one that differs, and check what ends it |
"""
