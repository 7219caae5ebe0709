"""Started by its path. It loads this folder as a package of its own, under a name that no script uses."""

import importlib
import os
import sys
import types

if __name__ == "__main__":
    folder = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [path for path in sys.path if os.path.realpath(path) != os.path.realpath(folder)]
    package = sys.modules["_asyncgraph_agent"] = types.ModuleType("_asyncgraph_agent")
    package.__path__ = [folder]
    sys.exit(importlib.import_module("_asyncgraph_agent.serving").serve(int(sys.argv[1])))
