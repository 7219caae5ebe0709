"""Controls a running Python program: its clock, threads, event loops and sockets. It knows no graph."""
