"""A class whose metaclass defines `__hash__` should work under `run` as on stock Python, and not raise
RecursionError."""

import pathlib
import subprocess
import tempfile

SCRIPT = """
import threading
class Meta(type):
    def __getattribute__(cls, name):
        return super().__getattribute__(name)
    def __hash__(cls):
        return hash(cls.__name__)
class Model(metaclass=Meta):
    def save(self):
        self.saved = True
thread = threading.Thread(target=int)
thread.start()
Model().save()
thread.join()
"""
with tempfile.TemporaryDirectory() as folder:
    pathlib.Path(folder, "program.py").write_text(SCRIPT)
    done = subprocess.run(
        ["asyncgraph", "run", "program.py", "--seed", "0"], cwd=folder, capture_output=True, text=True
    )
assert done.returncode == 0, done.stderr
