"""The pytest plugin's options. Each can be given on the command line, or in pytest's own settings."""

from __future__ import annotations

from typing import Any

import pytest

_OPTIONS: dict[str, tuple[type, str, str]] = {
    "": (bool, "", "watch every test once, and search the orders of those that have leads"),
    "budget": (float, "SECONDS", "for the whole suite's searching (default: 60)"),
    "baseline": (str, "FILE", "accept the races in this file; if it is missing, write it"),
    "report": (list, "FILE", "write a .json, .sarif or .html report; may be repeated"),
    "fault": (list, "F", "inject delay, delay=SECONDS, timeout, cancel, preempt, split or reset; may be repeated"),
    "no-overlap": (bool, "", "do not run the requests of sequential tests at once"),
    "real-time": (bool, "", "let sleeps take real time"),
    "seeds": (int, "N", "run every async test under N seeds, as if it were marked"),
    "first-seed": (int, "N", "count seeds from N, so that each night tries others"),
    "policy": (str, "P", "the policy for seeds, where a marker names none"),
    "seed": (int, "N", "run tests marked `schedules` under this seed only"),
    "schedule": (str, "S", "follow a printed schedule"),
}


def _setting(name: str) -> str:
    return f"asyncgraph-{name}".rstrip("-").replace("-", "_")


def add_options(parser: pytest.Parser) -> None:
    group = parser.getgroup("asyncgraph")
    for name, (kind, metavar, text) in _OPTIONS.items():
        how: dict[str, Any] = {"action": "store_true"} if kind is bool else {"metavar": metavar}
        if kind is not bool:
            how |= {"action": "append"} if kind is list else {"type": kind}
        group.addoption(f"--asyncgraph-{name}".rstrip("-"), default=None, help=text, **how)
        # pytest 9 refuses a number for a setting of text, and older ones have no settings of numbers.
        is_typed = kind in (int, float) and int(pytest.__version__.partition(".")[0]) >= 9
        sort: Any = kind.__name__ if kind is bool or is_typed else "args" if kind is list else "string"
        parser.addini(_setting(name), text, sort, default=None)


def option(config: pytest.Config, name: str) -> Any:
    """None if it is not set. A file in the settings is taken from the project's root."""
    if (given := config.getoption(_setting(name))) is not None:
        return given
    try:
        value = config.getini(_setting(name))
        if value is None or value == []:
            return None
        if name in ("baseline", "report"):
            return (
                str(config.rootpath / value) if name == "baseline" else [str(config.rootpath / each) for each in value]
            )
        return _OPTIONS[name][0](value)
    except (TypeError, ValueError) as error:
        raise pytest.UsageError(f"The setting {_setting(name)} is wrong: {error}") from None


def overlaps_requests(item: pytest.Item) -> bool:
    return not option(item.config, "no-overlap") and item.get_closest_marker("no_overlap") is None


def is_left_alone(item: pytest.Item) -> bool:
    """Whether it is marked `schedules(False)`."""
    mark = item.get_closest_marker("schedules")
    return mark is not None and mark.args[:1] != () and mark.args[0] is False
