"""Small drawn programs, and an interpreter that lists their outcomes. It shares no code with asyncgraph or asyncio.

| file | job |
|---|---|
| `programs.py` | draws a program from a seed, and writes it as Python |
| `machine.py` | visits every state |
| `threads.py`, `tasks.py` | what each instruction does |
| `compare.py` | holds the search to it: `python -m interpreter.compare FIRST_SEED COUNT`, from `tests/` |
"""
