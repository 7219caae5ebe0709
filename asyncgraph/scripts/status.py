"""Exit statuses."""

from __future__ import annotations

from typing import Any

import click

from .streams import own_stream

BAD_INPUT = 2
STATUSES = {"stable": 0, "unstable": 1, "failed": 1, "error": BAD_INPUT, "undecided": 3}


class BadInput(click.ClickException):
    exit_code = BAD_INPUT

    def show(self, file: Any = None) -> None:
        super().show(file or own_stream(2))

    def format_message(self) -> str:
        return "".join(c if c.isprintable() else repr(c)[1:-1] for c in " ".join(self.message.split()))


GRAPH_CODES = ("state", "fetch", "summary", "threads", "dataset", "always-runs", "never-runs")
CODES = (*GRAPH_CODES, "result", "deadlock", "request", "overwritten", "timing")


FAILED_AT_ONCE = "error: the script failed before its first run call or wait"
