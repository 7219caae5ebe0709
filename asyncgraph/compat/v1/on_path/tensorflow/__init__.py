"""A command puts this folder's parent on `sys.path`, so that a script and the workers it spawns get the stand-in."""

import asyncgraph.compat.v1.standin

asyncgraph.compat.v1.standin.install()
