"""The prover: source-DPOR with sleep sets (Abdulla, Aronis, Jonsson and Sagonas, 2017).

| file | job |
|---|---|
| `events.py` | turns a recording into a list of events |
| `races.py` | works out happens-before, and the races |
| `requests.py` | the reversals that a run asks for |
| `backtracking.py` | for each race, the node to go back to, and the processes that could go first there |
| `nodes.py`, `sleep_sets.py` | name a run's nodes, and say who is asleep at each |
| `tree.py` | the backtrack sets, and the branches that are still to be run |
| `following.py` | the policy that runs a branch |
| `deliveries.py`, `delays.py` | which step to hold for a race between a loop's callbacks, or one that time decides |
| `sections.py`, `barriers.py`, `symmetry.py`, `jobs.py` | extensions: what commutes, and so needs no run |
| `bounded.py` | for a search that cannot end, every order with few preemptions |
"""
