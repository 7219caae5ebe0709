"""A child process answers through pipes inside a generous deadline, and its exit code comes back."""

import asyncio
import sys

CHILD = """
import sys
sys.stdout.write(sys.stdin.read().upper())
sys.stderr.write("note")
sys.exit(3)
"""


async def main():
    pipe = asyncio.subprocess.PIPE
    child = await asyncio.create_subprocess_exec(
        sys.executable, "-S", "-c", CHILD, stdin=pipe, stdout=pipe, stderr=pipe
    )
    out, err = await asyncio.wait_for(child.communicate(b"quiet words"), 10)
    assert out == b"QUIET WORDS", out
    assert err == b"note", err
    assert child.returncode == 3, child.returncode


asyncio.run(main())
