"""The terminal: colour where there is one, plain text when piped."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Protocol

from ..core.files import replacing
from ..core.verdict import Evidence
from ..runtime.current import suspended
from .status import BadInput
from .streams import own_stream

JSON_VERSION = 1
_STYLES = {
    r"(?m)^(race\[\w+\]|unstable|error)": "bold red",
    r"(?m)^(note\[[\w-]+\]|undecided|warning)": "bold yellow",
    r"(?m)^(stable|clean)|^  (fix|help):": "bold green",
    r"(?m)^  -->|^   [|=]": "blue",
}


def report(text: str) -> None:
    """To stdout. The text is never read as markup."""
    stream = own_stream(1)
    if not stream.isatty():
        encoding = stream.encoding or "utf-8"
        print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
        return
    from rich.console import Console
    from rich.text import Text

    styled = Text(text)
    for pattern, style in _STYLES.items():
        styled.highlight_regex(pattern, style)
    Console(file=stream, soft_wrap=True).print(styled)


def rule(command: str) -> None:
    """Sets the report apart from what the script has printed."""
    report(f"\n---- asyncgraph {command} ".ljust(80, "-"))


def remark(text: str) -> None:
    print(f"asyncgraph: {text}", file=own_stream(2), flush=True)


def report_json(command: str, verdict: str, evidence: Evidence, **fields: Any) -> None:
    whole = {"version": JSON_VERSION, "command": command, "verdict": verdict, **evidence.as_json(), **fields}
    print(json.dumps(whole, indent=1), file=own_stream(1), flush=True)


class Advance(Protocol):
    def __call__(self, count: int, total: int | None = ..., note: str = ...) -> None:
        """Show the count so far."""


@contextlib.contextmanager
def progress(label: str, total: int | None = None) -> Iterator[Advance]:
    """Nothing shows until what it yields is called, or off a terminal."""
    with contextlib.ExitStack() as stack:
        bars: list[Any] = []

        def advance(count: int, total: int | None = total, note: str = "") -> None:
            if not bars and own_stream(2).isatty():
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
                    rich.TextColumn("{task.fields[note]}", markup=False),
                    console=Console(file=own_stream(2)),
                    transient=True,
                    redirect_stdout=False,
                    redirect_stderr=False,
                )
                with suspended():  # its thread is none of the script's
                    bars.extend([stack.enter_context(bar), bar.add_task(label, total=total, note=note)])
            if bars:
                bars[0].tasks[0].total = total  # `update` cannot make it unknown again
                bars[0].update(bars[1], completed=count, note=note)

        yield advance


def check_output_path(output: Path, *inputs: Path) -> None:
    """Refuse now what would fail, or destroy an input, after the work is done."""
    if not output.parent.is_dir():
        raise BadInput(f"Cannot write {output}: there is no directory {output.parent}.")
    for path in inputs:
        path = path / "saved_model.pb" if path.is_dir() else path
        if output.exists() and path.exists() and output.samefile(path):
            raise BadInput(f"{output} is the input, which is never changed. Name another file.")


def write(output: Path, content: bytes) -> None:
    try:
        with replacing(output) as file:
            file.write(content)
    except OSError as error:
        raise BadInput(f"Cannot write {output}: {error.strerror}.") from None
