"""Records what each step of a program reads and writes: Python's own state, files, tables and keys.

A function's bytecode is rewritten just before its first call, so that a *hook* sees the operands of each instruction
that may touch shared state. The source, the line numbers and the files on disk stay as they are.
"""
