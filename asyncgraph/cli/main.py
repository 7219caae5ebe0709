"""The commands and their options. Each imports its work when it is called, so that --help is quick."""

from __future__ import annotations

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from .. import __version__
from ..errors import GraphFileError, MissingExtraError, ScheduleError
from .status import BadInput

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_TARGET = click.Path(exists=True, path_type=Path)
_OUTPUT = click.Path(dir_okay=False, path_type=Path)
_COUNT = click.IntRange(min=1)
_SECONDS = click.FloatRange(min=0, min_open=True)
Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> None:
        try:
            status = super().invoke(ctx)
        except (GraphFileError, MissingExtraError, ScheduleError) as error:
            raise BadInput(str(error)) from None
        except KeyboardInterrupt:
            status = 130
        sys.exit(status)


def _policy(default: str) -> Decorator:
    names = "fifo, lifo, random, pct, adversarial, or module:Class."
    return click.option("--policy", default=default, show_default=True, metavar="P", help=names)


_arguments = click.argument("arguments", nargs=-1, metavar="[-- ARGS]")
_seed = click.option("--seed", default=0, show_default=True, help="Seeds the order in which the script itself runs.")
_data_seed = click.option(
    "--data-seed",
    type=click.IntRange(0, 2**32 - 1),
    default=0,
    metavar="N",
    help="Seeds random ops, NumPy and random.  [default: 0]",
)
_tensorflow = click.option("--tensorflow", is_flag=True, help="Run the script on real TensorFlow.")
_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object; the script prints to stderr.")
_max_runs = click.option("--max-runs", type=_COUNT, metavar="N", help="Stop the script after N run calls.")
_fetch = click.option("--fetch", "fetches", multiple=True, metavar="NAME", help="A saved graph's op or tensor to run.")
_feed = click.option("--feed", "feeds", multiple=True, metavar="NAME", help="A saved graph's tensor that is fed.")
_trace = click.option("--trace", is_flag=True, help="Print each pick with the tasks that were ready.")


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="asyncgraph")
def main() -> None:
    """Vary, repeat, search and explain the order of a TensorFlow 1 graph's ops.

    explore, check and sweep exit with 0 (stable), 1 (not), 2 (bad use or input) or 3 (undecided).
    """


@main.command()
@click.argument("script", type=_FILE)
@_arguments
@_policy("random")
@click.option("--seed", type=int, help="Seeds the order.  [default: a fresh one]")
@_data_seed
@click.option("--record", type=_OUTPUT, metavar="FILE", help="Save every run's schedule, for replay.")
@click.option("--schedule", metavar="STRING", help="Follow a printed schedule in the run calls that it fits.")
@click.option("--call", type=_COUNT, metavar="N", help="Follow --schedule in the Nth run call only.")
@_trace
@_tensorflow
@_max_runs
def run(**options: Any) -> int:
    """Run a script under a policy and a seed."""
    from .run import run_command

    return run_command(**options)


@main.command()
@click.argument("recording", type=_FILE)
@click.option("--script", type=_FILE, help="Run this script in place of the recorded path.")
@_trace
def replay(**options: Any) -> int:
    """Run a recording's script again, in the recorded order."""
    from .run import replay_command

    return replay_command(**options)


@main.command()
@click.argument("script", type=_FILE)
@_arguments
@_seed
@_data_seed
@click.option("--max-seconds", type=_SECONDS, default=30, metavar="S", help="For each call site.  [default: 30]")
@click.option("--max-states", type=_COUNT, default=1_000_000, metavar="N", help="For each search.  [default: 1000000]")
@_max_runs
@_json
def explore(**options: Any) -> int:
    """List every outcome of each run call in a script."""
    from .explore import explore_command

    return explore_command(**options)


@main.command()
@click.argument("target", type=_TARGET, metavar="SCRIPT|GRAPH")
@_arguments
@_fetch
@_feed
@click.option(
    "--fix", type=_OUTPUT, metavar="OUT", help="Write the saved graph with an ordered copy of its racing ops."
)
@click.option("--strict", is_flag=True, help="Fail on races that reach only summaries, too.")
@_seed
@_data_seed
@_tensorflow
@_max_runs
@_json
def check(**options: Any) -> int:
    """Report the races of a script or a saved graph, with fixes."""
    from .check import check_command

    return check_command(**options)


@main.command()
@click.argument("script", type=_FILE)
@_arguments
@click.option("--seeds", type=_COUNT, default=100, metavar="N", help="Try seeds 0 to N-1.  [default: 100]")
@_policy("adversarial")
@_data_seed
@click.option(
    "--by", type=click.Choice(["values", "stdout"]), default="values", show_default=True, help="What to compare."
)
@click.option("--jobs", type=_COUNT, metavar="N", help="Local processes.  [default: one for each core]")
@click.option("--cluster", metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
@click.option("--timeout", type=_SECONDS, default=60, metavar="S", help="Time limit for each seed.  [default: 60]")
@click.option("--copy", "copies", type=_TARGET, multiple=True, help="Copy this input into each seed's directory.")
@click.option("--workdir", type=click.Path(file_okay=False, path_type=Path), help="Keep each seed's directory in here.")
@_tensorflow
@_max_runs
@_json
def sweep(**options: Any) -> int:
    """Run a whole script under many seeds, and group the results.

    Each seed runs in a new, empty working directory.
    """
    from .sweep import sweep_command

    return sweep_command(**options)


@main.command()
@click.argument("target", type=_TARGET, metavar="SCRIPT|GRAPH")
@_arguments
@click.option("-o", "--output", type=_OUTPUT, required=True, help="A .svg, .png, .dot or .html file.")
@_fetch
@_feed
@click.option("--line", type=_COUNT, metavar="N", help="Draw the run call on this line.  [default: the worst]")
@_seed
@_data_seed
@_max_runs
def draw(**options: Any) -> int:
    """Draw a run and its races."""
    from .draw import draw_command

    return draw_command(**options)
