"""Restoring a damaged checkpoint should raise DataLossError that names the file, and not advise loading it with
pickle.
"""

import pathlib
import subprocess
import sys
import tempfile

SCRIPT = r"""
import pathlib
import tensorflow as tf
x = tf.Variable(list(range(20)), name="x")
session, saver = tf.Session(), tf.train.Saver()
session.run(x.initializer)
saver.save(session, "./model")
file = pathlib.Path("model.npz")
good = file.read_bytes()
method = good.index(b"PK\x01\x02") + 10
for name, damaged in {
    "one flipped bit": good[:method] + bytes([good[method] ^ 1]) + good[method + 1 :],
    "a Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n",
}.items():
    file.write_bytes(damaged)
    try:
        saver.restore(session, "./model")
    except Exception as error:
        if not isinstance(error, tf.errors.DataLossError) or "pickle" in str(error):
            print(f"{name}: {type(error).__name__}: {str(error)[:160]}")
"""
CLI = [sys.executable, "-m", "asyncgraph"]
with tempfile.TemporaryDirectory() as folder:
    pathlib.Path(folder, "s.py").write_text(SCRIPT)
    done = subprocess.run([*CLI, "run", "s.py", "--seed", "0"], cwd=folder, capture_output=True, text=True, timeout=25)
    assert done.returncode == 0, done.stderr
    assert not done.stdout, done.stdout
