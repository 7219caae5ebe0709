"""The terminal: colour where there is one, plain text when piped."""

from __future__ import annotations

import contextlib
import json
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from .status import VERDICTS, BadInput

JSON_VERSION = 1
_STYLES = {
    r"(?m)^(race\[\w+\]|unstable|error)": "bold red",
    r"(?m)^(note\[[\w-]+\]|undecided|warning)": "bold yellow",
    r"(?m)^(stable|clean)|^  (fix|help):": "bold green",
    r"(?m)^  -->|^   [|=]": "blue",
}


def report(text: str) -> None:
    """To stdout. The text is never read as markup."""
    if not sys.stdout.isatty():
        encoding = sys.stdout.encoding or "utf-8"
        print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)
        return
    from rich.console import Console
    from rich.text import Text

    styled = Text(text)
    for pattern, style in _STYLES.items():
        styled.highlight_regex(pattern, style)
    Console(soft_wrap=True).print(styled)


def remark(text: str) -> None:
    print(f"asyncgraph: {text}", file=sys.__stderr__, flush=True)


def report_json(command: str, status: int, **fields: Any) -> None:
    print(json.dumps({"version": JSON_VERSION, "command": command, "verdict": VERDICTS[status], **fields}, indent=1))


@contextlib.contextmanager
def stdout_to_stderr(active: bool) -> Iterator[None]:
    """By file descriptor, so that native code and child processes follow."""
    if not active:
        yield
        return
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)


@contextlib.contextmanager
def progress(label: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Yields a function that takes the count so far. Nothing shows until it is called, or off a terminal."""
    with contextlib.ExitStack() as stack:
        bars: list[Any] = []

        def advance(count: int) -> None:
            if not bars and sys.stderr.isatty():
                from rich import progress as rich
                from rich.console import Console

                columns = (
                    rich.TextColumn("{task.description}", markup=False),
                    rich.BarColumn(),
                    rich.MofNCompleteColumn(),
                )
                bar = rich.Progress(
                    *columns,
                    rich.TimeElapsedColumn(),
                    console=Console(stderr=True),
                    transient=True,
                    redirect_stdout=False,
                )
                bars.extend([stack.enter_context(bar), bar.add_task(label, total=total)])
            if bars:
                bars[0].update(bars[1], completed=count)

        yield advance


def check_output_path(output: Path, *inputs: Path) -> None:
    """Refuse now what would fail, or destroy an input, after the work is done."""
    if not output.parent.is_dir():
        raise BadInput(f"Cannot write {output}: there is no directory {output.parent}.")
    for path in inputs:
        path = path / "saved_model.pb" if path.is_dir() else path
        if output.exists() and path.exists() and output.samefile(path):
            raise BadInput(f"{output} is the input, which is never changed. Name another file.")


@contextlib.contextmanager
def writing(output: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BadInput(f"Cannot write {output}: {error.strerror}.") from None
