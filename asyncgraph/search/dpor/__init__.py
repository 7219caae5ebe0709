"""The prover for programs of threads: source-DPOR with sleep sets (Abdulla, Aronis, Jonsson and Sagonas, 2017).

| file | job |
|---|---|
| `events.py` | turns a recording into a list of events |
| `races.py` | works out happens-before, and the races |
| `backtracking.py` | for each race, the node to go back to and the threads that could go first there |
| `tree.py` | the backtrack sets, and the prefixes that are still to be run |
| `following.py` | the policy that repeats a prefix |
"""
