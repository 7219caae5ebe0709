"""SARIF output should have what GitHub's code scanning lists as required, and double the braces in messages (SARIF
3.11.5).
"""

import json
import pathlib
import subprocess
import sys
import tempfile

SCRIPT = """
import tensorflow as tf
x = tf.Variable(0)
session = tf.Session()
session.run(x.initializer)
session.run([x.assign(1, name="a{0}".format(1)), x.assign(2)])
"""
with tempfile.TemporaryDirectory() as folder:
    pathlib.Path(folder, "s.py").write_text(SCRIPT)
    command = [sys.executable, "-m", "asyncgraph", "check", "s.py", "--format", "sarif"]
    log = json.loads(subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=18).stdout)
run = log["runs"][0]
rules, text = run["tool"]["driver"]["rules"], run["results"][0]["message"]["text"]
faults = ["no $schema"] * ("$schema" not in log)
faults += [
    f"no {key}.text" for key in ("shortDescription", "fullDescription", "help") if any(key not in r for r in rules)
]
faults += ["{0} from the source is left as a placeholder"] * ("{" in text.replace("{{", ""))
assert not faults, faults
