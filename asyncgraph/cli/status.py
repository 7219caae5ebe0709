"""Exit statuses."""

from __future__ import annotations

import click

STABLE, UNSTABLE, BAD_INPUT, UNDECIDED = range(4)
VERDICTS = ("stable", "unstable", "error", "undecided")


class BadInput(click.ClickException):
    exit_code = BAD_INPUT

    def format_message(self) -> str:
        return "".join(c if c.isprintable() else repr(c)[1:-1] for c in " ".join(self.message.split()))
