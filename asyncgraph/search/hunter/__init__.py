"""The hunter looks for a failure in few runs. It goes beside the prover, and never says "stable".

| file | job |
|---|---|
| `probes.py` | the runs that try each pair of lines the other way round, once |
| `aims.py` | aims seeds at leads |
| `deadlocks.py` | looks for a deadlock that needs a timer to be late |
| `hunter.py` | shares out the seeds, and the runs in which every thread stops at one line |
"""
