"""The public names, and the reference page that is made from their docstrings: `python tests/surface.py`."""

import dataclasses
import inspect
import re
from types import ModuleType

import click
from helpers import ROOT, TESTS

import asyncgraph as ag
from asyncgraph.cli.main import main
from asyncgraph.core.race import Fix, RaceAccess

FROZEN, REFERENCE = TESTS / "formats" / "public_surface.txt", ROOT / "docs" / "reference.md"
PRIVATE_MEMBERS = "as_element as_tensor assign_slice write".split()
PRIVATE_CONSTRUCTORS = """Delayed DType Exploration Fix Operation Outcome QueueBase Race RaceAccess RaceReport Task
Tensor Trace""".split()
WITH_MEMBERS = [
    ag.Session,
    ag.Variable,
    ag.Exploration,
    ag.Outcome,
    ag.Race,
    ag.RaceReport,
    ag.Delayed,
    Fix,
    RaceAccess,
]
ATTRIBUTES = {
    "Exploration": "assumptions complete count outcomes reason states",
    "Race": "accesses across_iterations code function kind only_when ops resources severity",
    "RaceReport": "races",
    "Session": "data_seed graph last_trace policy seed",
}
OWN = """Session InteractiveSession Policy Task Trace run explore Exploration Outcome find_races RaceReport Race Fix
RaceAccess op delayed Delayed map dask_get""".split()


def public_names():
    modules = [("asyncgraph", ag, dir(ag))]
    for prefix, module, names in modules:
        for name in names:
            value = getattr(module, name)
            yield f"{prefix}.{name}", value
            if isinstance(value, ModuleType):
                modules.append((f"{prefix}.{name}", value, value.__all__))
    for kind in WITH_MEMBERS:
        fields = [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
        for name in sorted({*dir(kind), *fields, *ATTRIBUTES.get(kind.__name__, "").split()}):
            if not name.startswith("_") and name not in PRIVATE_MEMBERS:
                yield f"asyncgraph.{kind.__name__}.{name}", getattr(kind, name, None)


def parameters(value):
    function = value.__init__ if inspect.isclass(value) else value
    if not inspect.isfunction(function) or value.__name__ in PRIVATE_CONSTRUCTORS:
        return []
    return [each for each in inspect.signature(function).parameters.values() if each.name != "self"]


def surface():
    names = {
        name: [each.name for each in parameters(value) if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
        for name, value in public_names()
    }
    for name, command in main.commands.items():
        names[f"command:{name}"] = [flag for option in command.params for flag in option.opts if flag[0] == "-"]
    return names


def documented():
    """What has a docstring of its own, as against a constant or a field."""
    names = dict(public_names()) | {"asyncgraph.Fix": Fix, "asyncgraph.RaceAccess": RaceAccess}
    return {
        name.removeprefix("asyncgraph."): value
        for name, value in names.items()
        if inspect.isroutine(value) or inspect.isclass(value) or inspect.isdatadescriptor(value)
    }


def signature(name, value):
    if not (listed := parameters(value)):
        return name + "()" * inspect.isfunction(value)
    text = str(inspect.Signature([each.replace(annotation=each.empty) for each in listed]))
    return name + re.sub(r"=<[^<>]*(<\w+>[^<>]*)*>", "=...", text)


def reference():
    names = documented()
    parts = ["# Reference", "This page is made from the docstrings by [`tests/surface.py`](../tests/surface.py)."]
    parts.append("## Commands")
    for name, command in main.commands.items():
        context = click.Context(command, info_name=f"asyncgraph {name}", terminal_width=110)
        parts.append(f"```text\n{command.get_help(context)}\n```")
    parts.append("## asyncgraph's own names")
    for top in [*OWN, *(name for name in names if name.startswith("testing."))]:
        parts += [f"### {top}", f"`{signature(top, names[top])}`" * bool(parameters(names[top]))]
        parts.append(inspect.getdoc(names.pop(top)))
        members = [name for name in names if name.startswith(top + ".")]
        parts.append("\n".join(item(name, names.pop(name), inspect.getdoc) for name in members))
    groups = {}
    for name, value in names.items():
        groups.setdefault(name.rpartition(".")[0], []).append(item(name, value, summary))
    for group, items in sorted(groups.items()):
        parts += [f"## {group}" if group else "## TensorFlow's top-level names", "\n".join(items)]
    return "\n\n".join(filter(None, parts)) + "\n"


def summary(value):
    return inspect.getdoc(value).partition("\n\n")[0]


def item(name, value, text_of):
    return f"- `{signature(name.rpartition('.')[2], value)}`: {' '.join(text_of(value).split())}"


if __name__ == "__main__":
    FROZEN.write_text("".join(" ".join([name, *listed]) + "\n" for name, listed in sorted(surface().items())))
    REFERENCE.write_text(reference(), "utf-8")
