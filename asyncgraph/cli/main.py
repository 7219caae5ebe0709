"""The commands and their options. Each imports its work when it is called, so that --help is quick."""

from __future__ import annotations

import functools
import importlib
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from .. import __version__
from ..errors import AgentError, GraphFileError, MissingExtraError, ScheduleError
from ..scripts import hash_seed as hashing
from ..scripts.status import BAD_INPUT, CODES, BadInput
from ..scripts.streams import own_stream
from .settings import project_settings

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_TARGET = click.Path(exists=True, path_type=Path)
_OUTPUT = click.Path(dir_okay=False, path_type=Path)
_COUNT = click.IntRange(min=1)
_SECONDS = click.FloatRange(min=0, min_open=True)
Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


class _Commands(click.Group):
    def main(self, args: Any = None, *rest: Any, **options: Any) -> Any:
        hashing.is_from_the_command_line = args is None
        return super().main(args, *rest, **options)

    def invoke(self, ctx: click.Context) -> None:
        try:
            ctx.default_map = project_settings(self.commands)
            status = super().invoke(ctx)
        except (AgentError, GraphFileError, MissingExtraError, ScheduleError) as error:
            raise BadInput(str(error)) from None
        except KeyboardInterrupt:
            status = 130
        except (click.ClickException, click.exceptions.Exit, click.Abort, BrokenPipeError):
            raise
        except Exception:  # Python's own status for it would be 1, which here means "unstable"
            traceback.print_exc(file=own_stream(2))
            status = BAD_INPUT
        sys.exit(status)


def _together(*decorators: Decorator) -> Decorator:
    return lambda command: functools.reduce(lambda inner, decorate: decorate(inner), reversed(decorators), command)


def _call(command: str, options: dict[str, Any]) -> int:
    target = options.get("script") or options.get("target")
    if "hash_seed" in options and ("script" in options or str(target).lower().endswith(".py")):
        hashing.pin_hash_seed(options["hash_seed"])
    module = importlib.import_module("." + command.replace("replay", "run"), __package__)
    status: int = getattr(module, command + "_command")(**options)
    return status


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
_hash_seed = click.option(
    "--hash-seed", type=click.IntRange(0, 2**32 - 1), default=0, metavar="N", help="Python's hash seed.  [default: 0]"
)
_max_runs = click.option("--max-runs", type=_COUNT, metavar="N", help="Stop the script after N run calls.")
_script_options = _together(_data_seed, _hash_seed, _max_runs)
_python = click.option("--python", metavar="PATH", help="Run the script on this interpreter's TensorFlow.")
_tensorflow = _together(click.option("--tensorflow", is_flag=True, help="Run the script on real TensorFlow."), _python)
_waits = _together(
    click.option(
        "--fault",
        "faults",
        metavar="F",
        multiple=True,
        help="Inject delay, delay=SECONDS, timeout, cancel, preempt, split or reset; may be repeated.",
    ),
    click.option("--real-time", is_flag=True, help="Let sleeps take real time, as a server's own clock needs."),
    click.option("--max-steps", type=_COUNT, metavar="N", help="Limit on a program's waits.  [default: 500000]"),
)
_verdict = _together(
    click.option("--assume-nothing", is_flag=True, help="Count each assumption as undecided."),
    click.option("--json", "as_json", is_flag=True, help="Print one JSON object; the script prints to stderr."),
)
_quiet = click.option("--quiet", "-q", is_flag=True, help="Hide the script's own output.")
_saved = _together(
    click.option("--fetch", "fetches", multiple=True, metavar="NAME", help="A saved graph's op or tensor to run."),
    click.option("--feed", "feeds", multiple=True, metavar="NAME", help="A saved graph's tensor that is fed."),
)
_reruns = _together(
    click.option("--jobs", type=_COUNT, metavar="N", help="Local processes.  [default: one for each core]"),
    click.option("--copy", "copies", type=_TARGET, multiple=True, help="Add this input to each run's directory."),
)
_cluster = click.option("--cluster", metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
_compare = click.option(
    "--compare", multiple=True, metavar="NAME", help="Also compare stderr, or only the written files that match."
)
_trace = click.option("--trace", is_flag=True, help="Print each pick with the tasks that were ready.")


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="asyncgraph")
def main() -> None:
    """Vary, repeat, search and explain the order of a graph's ops, and of a program's waits and threads.

    explore, check and sweep exit with 0 (stable), 1 (not), 2 (bad use or input) or 3 (undecided).
    """


@main.command()
@click.argument("script", type=_FILE)
@_arguments
@_policy("random")
@click.option("--seed", type=int, help="Seeds the order.  [default: a fresh one]")
@click.option("--record", type=_OUTPUT, metavar="FILE", help="Save the order, for replay.")
@click.option("--schedule", metavar="STRING", help="Follow a printed schedule.")
@click.option("--call", type=_COUNT, metavar="N", help="Follow --schedule in the Nth run call only.")
@_trace
@_script_options
@_tensorflow
@_waits
@click.option("--max-seconds", type=_SECONDS, metavar="S", help="Limit on an event loop's real time.  [default: 60]")
def run(**options: Any) -> int:
    """Run a script under a policy and a seed."""
    return _call("run", options)


@main.command()
@click.argument("recording", type=_FILE)
@click.option("--script", type=_FILE, help="Run this script in place of the recorded path.")
@_trace
@_python
def replay(**options: Any) -> int:
    """Run a recording's script again, in the recorded order."""
    return _call("replay", options)


@main.command()
@click.argument("script", type=_FILE)
@_arguments
@_seed
@click.option(
    "--max-seconds",
    "search_seconds",
    type=_SECONDS,
    default=30,
    metavar="S",
    help="For each call site, and for the whole program.  [default: 30]",
)
@click.option("--max-states", type=_COUNT, default=1_000_000, metavar="N", help="For each search.  [default: 1000000]")
@_script_options
@_tensorflow
@_waits
@_reruns
@_cluster
@_compare
@_quiet
@_verdict
def explore(**options: Any) -> int:
    """List every outcome of a script's run calls, waits and threads."""
    return _call("explore", options)


@main.command()
@click.argument("target", type=_TARGET, metavar="SCRIPT|GRAPH")
@_arguments
@_saved
@click.option(
    "--fix", type=_OUTPUT, metavar="OUT", help="Write the saved graph with an ordered copy of its racing ops."
)
@click.option("--strict", is_flag=True, help="Fail on races that reach only summaries, too.")
@click.option(
    "--ignore", "ignored", type=click.Choice(CODES), multiple=True, help="Accept every finding with this code."
)
@click.option(
    "--baseline", type=_OUTPUT, metavar="FILE", help="Accept the findings in this file. If it is missing, write it."
)
@click.option("--update-baseline", is_flag=True, help="Write the baseline again, with what is found now.")
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "json", "sarif", "github"]),
    default="text",
    show_default=True,
    help="Of the report.",
)
@_seed
@click.option(
    "--max-seconds",
    "search_seconds",
    type=_SECONDS,
    default=30,
    metavar="S",
    help="For a program's leads.  [default: 30]",
)
@_script_options
@_tensorflow
@_waits
@_reruns
@_compare
@_quiet
@_verdict
def check(**options: Any) -> int:
    """Report the races of a program, a graph's script or a saved graph, with fixes."""
    return _call("check", options)


@main.command()
@click.argument("script", type=_FILE)
@_arguments
@click.option("--seeds", type=_COUNT, default=100, metavar="N", help="Try seeds 0 to N-1.  [default: 100]")
@_policy("adversarial")
@click.option(
    "--by",
    type=click.Choice(["values", "stdout"]),
    help="Compare only this.  [default: values, and stdout where it can show more]",
)
@_cluster
@click.option("--timeout", type=_SECONDS, default=60, metavar="S", help="Time limit for each seed.  [default: 60]")
@click.option("--workdir", type=click.Path(file_okay=False, path_type=Path), help="Keep each seed's directory in here.")
@_script_options
@_tensorflow
@_waits
@_reruns
@_verdict
def sweep(**options: Any) -> int:
    """Run a whole script under many seeds, and group the results.

    Each seed runs in a copy of the current directory.
    """
    return _call("sweep", options)


@main.command()
@click.argument("target", type=_TARGET, metavar="SCRIPT|GRAPH")
@_arguments
@click.option("-o", "--output", type=_OUTPUT, required=True, help="A .svg, .png, .dot or .html file.")
@_saved
@click.option("--line", type=_COUNT, metavar="N", help="Draw the run call on this line.  [default: the worst]")
@_seed
@_script_options
@_tensorflow
@_waits
@_quiet
def draw(**options: Any) -> int:
    """Draw a run and its races, or a program's timeline."""
    return _call("draw", options)
