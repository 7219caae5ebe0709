"""Drawn programs of two or three processes over files and locks, and a model of the kernel that lists their outcomes.

A process has two variables for open files. Each instruction is one call of the system, or none: a `write` only fills
Python's buffer. One that fails notes the error's name, and one on a variable that holds no file is skipped.
"""

import functools
import math
import pickle
import random

DEADLOCK = "deadlock"
_MOST_STATES = 110
_SOURCE = {
    "open": "f{0} = open(root + '/{1}', '{2}')",
    "write": "f{0} and f{0}.write(b'{1}')",
    "flush": "f{0} and f{0}.flush()",
    "read": "f{0} and seen.append(f{0}.read().decode())",
    "close": "f{0} = f{0} and f{0}.close()",
    "drop": "f{0} = None",
    "flock": "f{0} and (fcntl.flock(f{0}, fcntl.LOCK_{1} | {2} * fcntl.LOCK_NB), seen.append('flock'))",
    "lockf": "f{0} and (fcntl.lockf(f{0}, fcntl.LOCK_{1} | {2} * fcntl.LOCK_NB), seen.append('lockf'))",
    "exists": "seen.append(os.path.exists(root + '/{0}'))",
    "size": "seen.append(os.stat(root + '/{0}').st_size)",
    "list": "seen.append(''.join(sorted(os.listdir(root))))",
    "rename": "os.rename(root + '/{0}', root + '/{1}')",
    "unlink": "os.unlink(root + '/{0}')",
    "mkdir": "os.mkdir(root + '/d')",
    "rmdir": "os.rmdir(root + '/d')",
}
_PROGRAM = """
import errno, fcntl, multiprocessing, os, pathlib, tempfile

def main(method):
    with tempfile.TemporaryDirectory() as root, tempfile.TemporaryDirectory() as results:
        pathlib.Path(root, "a").write_text("0")
        start = multiprocessing.get_context(method).Process
        children = [start(target=run, args=(each, root, f"{results}/{each.__name__}")) for each in PROCESSES]
        for child in children:
            child.start()
        for child in children:
            child.join()
        seen = [pathlib.Path(results, each.__name__).read_text() for each in PROCESSES]
        paths = sorted(pathlib.Path(root).iterdir())
        return repr((seen, {path.name: path.is_dir() or path.read_text() for path in paths}))

def run(function, root, result):
    function(root, seen := [])
    pathlib.Path(result).write_text(repr(seen))
"""


def _phrase(rng, mark):
    name, other = rng.choice(["ab", "ab", "ba"])
    kind = rng.choice(["flock", "lockf"])
    lock = (kind, 1, rng.choice(["EX", "EX", "SH"]), rng.choice([0, 0, 1]))
    end = (rng.choice(["close", "drop"]), 0)
    inner = rng.choice([[("size", "a")], [("open", 0, "a", "ab"), ("write", 0, mark), end], [("exists", "b")], []])
    return rng.choice(
        [
            [("open", 0, name, "wb"), ("write", 0, mark), end],
            [("open", 0, name, "ab"), ("write", 0, mark), rng.choice([("flush", 0), ("exists", other)]), end],
            [("open", 0, name, "xb"), ("write", 0, mark), end],
            [("open", 0, name, "rb"), ("read", 0), end],
            [("open", 0, other, "wb"), ("write", 0, mark), end, ("rename", other, name)],
            [rng.choice([("exists", name), ("size", name), ("list",)])],
            [rng.choice([("unlink", name), ("rename", name, other), ("mkdir",), ("mkdir",), ("rmdir",)])],
            [("open", 1, "l", "a+b"), lock, *inner, ("close", 1)],
            [("open", 1, "l", "a+b"), lock, *inner, (kind, 1, "UN", 0), ("unlink", "l"), ("close", 1)],
            [("open", 1, "l", "a+b"), lock, ("open", 0, "l", "rb"), end, ("exists", "b"), ("close", 1)],
        ]
    )


def _of_locks(rng, kind, mark):
    first, second = rng.sample(["l", "a"], 2)
    modes = [rng.choice(["EX", "EX", "SH"]) for _ in range(2)]
    start = [("open", 1, first, "a+b"), (kind, 1, modes[0], rng.choice([0, 0, 0, 1]))]
    then = rng.choice(
        [
            [("open", 0, second, "a+b"), (kind, 0, modes[1], 0), ("write", 0, mark)],
            [(kind, 1, modes[1], rng.choice([0, 1])), ("size", "a")],
            [("write", 1, mark), (kind, 1, "UN", 0), ("size", first)],
        ]
    )
    return [*start, *then]


@functools.cache
def draw(seed):
    """A list of instructions for each process. A run forks them all, so one with many states is put back."""
    rng = random.Random(seed)
    while True:
        found = outcomes(program := _draw(rng), _MOST_STATES)
        if found is not None and len(found) > (seed % 4 > 0):
            return program


def _draw(rng):
    count, kind = rng.choice([2, 2, 3]), rng.choice(["flock", "lockf"])
    if rng.random() < 0.3:
        return [_of_locks(rng, kind, "pqr"[who]) for who in range(rng.choice([2, 2, 2, 3]))]
    return [
        [step for _ in range(rng.randint(1, 4 - count)) for step in _phrase(rng, "pqr"[who])] for who in range(count)
    ]


def source(program):
    lines = [_PROGRAM]
    for who, steps in enumerate(program):
        lines += [f"def process_{who}(root, seen):", "    f0 = f1 = None"]
        for name, *arguments in steps:
            lines += ["    try:", "        " + _SOURCE[name].format(*arguments)]
            lines += ["    except OSError as error:", "        seen.append(errno.errorcode[error.errno])"]
    return "\n".join([*lines, f"PROCESSES = [{', '.join(f'process_{who}' for who in range(len(program)))}]", ""])


class _Refused(Exception):
    pass


class _Kernel:
    def __init__(self, program):
        # A file's buffer is written before it is closed, and a function's files are closed as it returns.
        whole = [[*steps, ("close", 0), ("close", 1)] for steps in program]
        self.left = [[part for step in steps for part in self._parts(step)] for steps in whole]
        self.seen = [[] for _ in program]
        self.files = [[None, None] for _ in program]  # each open file is a dict
        self.names, self.contents = {"a": 0}, ["0"]  # a name leads to an inode, or to True for a folder
        self.locks = {}  # by kind and inode, each owner's mode
        self.sleeps = [None] * len(program)  # what each waits for

    @staticmethod
    def _parts(step):
        return [("flush", step[1]), ("close", step[1])] if step[0] in ("close", "drop") else [step]

    def key(self):
        locks = sorted((key, sorted(owners.items())) for key, owners in self.locks.items() if owners)
        return repr((self.left, self.seen, self.files, sorted(self.names.items()), self.contents, locks, self.sleeps))

    def outcome(self):
        files = {name: inode is True or self.contents[inode] for name, inode in sorted(self.names.items())}
        return repr(([repr(seen) for seen in self.seen], files))

    def can_go(self, who):
        return bool(self.left[who]) and (self.sleeps[who] is None or not self._in_the_way(*self.sleeps[who]))

    def is_private(self, who):
        """Whether its next instruction makes no call."""
        name, slot = (*self.left[who][0], None)[:2]
        if name not in ("write", "flush", "close"):
            return False
        file = self.files[who][slot]
        return file is None or name == "write" or (name == "flush" and not file["buffer"])

    def step(self, who):
        name, *arguments = self.left[who][0]
        self.sleeps[who] = None
        try:
            if name in ("write", "flush", "read", "close", "flock", "lockf"):
                if (file := self.files[who][arguments[0]]) is not None:
                    getattr(self, name)(who, file, *arguments)
            else:
                getattr(self, name)(who, *arguments)
        except _Refused as error:
            self.seen[who].append(str(error))
        if self.sleeps[who] is None:
            del self.left[who][0]

    def _inode(self, name):
        if name not in self.names:
            raise _Refused("ENOENT")
        return self.names[name]

    def open(self, who, slot, name, mode):
        if mode[0] == "x" and name in self.names:
            raise _Refused("EEXIST")
        if mode[0] != "r" and name not in self.names:
            self.names[name] = len(self.contents)
            self.contents.append("")
        inode = self._inode(name)
        if mode[0] == "w":
            self.contents[inode] = ""
        self.files[who][slot] = {"inode": inode, "appends": mode[0] == "a", "at": 0, "buffer": ""}

    def write(self, who, file, slot, text):
        file["buffer"] += text

    def flush(self, who, file, slot):
        text, old, file["buffer"] = file["buffer"], self.contents[file["inode"]], ""
        at = len(old) if file["appends"] else file["at"]
        if text:
            self.contents[file["inode"]], file["at"] = (
                old[:at].ljust(at, "\0") + text + old[at + len(text) :],
                at + len(text),
            )

    def read(self, who, file, slot):
        self.seen[who].append(self.contents[file["inode"]][file["at"] :])

    def close(self, who, file, slot):
        self.locks.get(("flock", file["inode"]), {}).pop((who, slot), None)
        self.locks.get(("lockf", file["inode"]), {}).pop((who,), None)
        self.files[who][slot] = None

    def _in_the_way(self, lock, owner, mode):
        others = self.locks.get(lock, {}).items()
        return [other for other, theirs in others if other != owner and "EX" in (mode, theirs)]

    def _lock(self, who, lock, owner, mode, only_tries):
        owners = self.locks.setdefault(lock, {})
        if mode == "UN" or (lock[0] == "flock" and owners.get(owner) != mode):
            owners.pop(owner, None)
        if mode != "UN" and self._in_the_way(lock, owner, mode):
            if only_tries:
                raise _Refused("EAGAIN")
            if lock[0] == "lockf" and self._leads_back(who, (lock, owner, mode)):
                raise _Refused("EDEADLOCK")
            self.sleeps[who] = lock, owner, mode
            return
        owners.update({} if mode == "UN" else {owner: mode})
        self.seen[who].append(lock[0])

    def _leads_back(self, who, wait):
        """The kernel follows each sleeper to the first lock that is in its way."""
        for _ in self.sleeps:
            holders = self._in_the_way(*wait)
            if not holders or holders[0][0] == who:
                return bool(holders)
            if (wait := self.sleeps[holders[0][0]]) is None or wait[0][0] != "lockf":
                return False
        return False

    def flock(self, who, file, slot, mode, only_tries):
        self._lock(who, ("flock", file["inode"]), (who, slot), mode, only_tries)

    def lockf(self, who, file, slot, mode, only_tries):
        self._lock(who, ("lockf", file["inode"]), (who,), mode, only_tries)

    def exists(self, who, name):
        self.seen[who].append(name in self.names)

    def size(self, who, name):
        self.seen[who].append(len(self.contents[self._inode(name)]))

    def list(self, who):
        self.seen[who].append("".join(sorted(self.names)))

    def rename(self, who, old, new):
        self.names[new] = self._inode(old)
        del self.names[old]

    def unlink(self, who, name):
        self._inode(name)
        del self.names[name]

    def mkdir(self, who):
        if "d" in self.names:
            raise _Refused("EEXIST")
        self.names["d"] = True

    def rmdir(self, who):
        self.unlink(who, "d")


def outcomes(program, most_states=math.inf):
    pending, visited, found = [_Kernel(program)], set(), set()
    while pending:
        if len(visited) > most_states:
            return None
        state = pending.pop()
        able = [who for who in range(len(program)) if state.can_go(who)]
        if not able:
            found.add(DEADLOCK if any(state.left) else state.outcome())
        for who in able:
            (after := pickle.loads(pickle.dumps(state))).step(who)
            while after.left[who] and after.is_private(who):
                after.step(who)
            if (key := after.key()) not in visited:
                visited.add(key)
                pending.append(after)
    return found
