"""Released names, arguments and flags stay. A new one is added to the frozen list on purpose."""

import inspect
from types import ModuleType

from helpers import TESTS

import asyncgraph as ag
from asyncgraph.cli.main import main

SESSION_METHODS = ("run", "run_async", "explore", "explore_async")
PRIVATE_CONSTRUCTORS = "DType Exploration Operation Outcome QueueBase Race RaceReport Task Tensor Trace".split()


def public_names():
    modules = [("asyncgraph", ag, dir(ag))]
    for prefix, module, names in modules:
        for name in names:
            value = getattr(module, name)
            yield f"{prefix}.{name}", value
            if isinstance(value, ModuleType):
                modules.append((f"{prefix}.{name}", value, value.__all__))
    yield from ((f"asyncgraph.Session.{name}", getattr(ag.Session, name)) for name in SESSION_METHODS)


def arguments(value):
    function = value.__init__ if inspect.isclass(value) else value
    if not inspect.isfunction(function) or value.__name__ in PRIVATE_CONSTRUCTORS:
        return []
    parameters = inspect.signature(function).parameters.values()
    return [p.name for p in parameters if p.name != "self" and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]


def surface():
    names = {name: arguments(value) for name, value in public_names()}
    for name, command in main.commands.items():
        names[f"command:{name}"] = [flag for option in command.params for flag in option.opts if flag[0] == "-"]
    return names


def test_the_public_surface_is_the_listed_one():
    lines = (TESTS / "formats" / "public_surface.txt").read_text().splitlines()
    assert surface() == {name: listed for name, *listed in map(str.split, lines)}
