"""Writes a scene in the DOT language, and has Graphviz lay it out."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ..core.text import printable
from ..errors import MissingExtraError
from .scene import Scene

_RED, _GREEN, _BLUE, _GREY = "#c62828", "#1b7f3b", "#1f5fa8", "#8a8a8a"
# Each look differs in shape or line as well as in colour. The text is its line in the legend.
_BOXES = {
    "op": ("op", 'shape=box style="rounded,filled" fillcolor=white'),
    "state": (
        "variable or queue",
        f'shape=cylinder margin="0.15,0.12" style=filled fillcolor="#dcebfb" color="{_BLUE}"',
    ),
    "racing": ("racing op", f'shape=octagon style=filled fillcolor="#fde3e1" color="{_RED}" penwidth=2.5'),
    "pruned": ("not run: no fetch needs it", f'shape=box style="rounded,dashed" color="{_GREY}" fontcolor="{_GREY}"'),
    "dead": (
        "dead branch",
        f'shape=box style="diagonals,filled" fillcolor="#e8e8e8" color="{_GREY}" fontcolor="#555555"',
    ),
    "scope": ("several ops", 'shape=folder style=filled fillcolor="#f6f1df"'),
}
_LINKS = {
    "data": ("data edge", 'color="#444444"'),
    "control": ("control edge", 'style=dashed arrowhead=empty color="#444444"'),
    "race": ("no order", f'dir=both arrowhead=tee arrowtail=tee penwidth=3 color="{_RED}" fontcolor="{_RED}"'),
    "fix": ("edge that fixes it", f'style=dotted arrowhead=vee penwidth=2.5 color="{_GREEN}" fontcolor="{_GREEN}"'),
}


def _quote(lines: Iterable[str]) -> str:
    """Graphviz reads backslash escapes and character entities in a label, so both are escaped."""
    escaped = (printable(line).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in lines)
    return '"' + "\\n".join(escaped) + '"'


def to_dot(scene: Scene, is_bare: bool = False) -> str:
    """A bare picture has no title and no legend."""
    colour = {True: _RED, False: _GREEN, None: "black"}[scene.has_race]
    lines = [
        "digraph run {",
        "graph [fontname=Helvetica nodesep=0.35 ranksep=0.4 pad=0.2 newrank=true]",
        'node [fontname=Helvetica fontsize=11 margin="0.12,0.05" height=0.35]',
        "edge [fontname=Helvetica fontsize=11 arrowsize=0.8]",
        "" if is_bare else f'label={_quote([*scene.title, " "])} labelloc=t fontsize=14 fontcolor="{colour}"',
    ]
    for place, box in enumerate(scene.boxes):
        site = box.ops[0].site
        tip = [f"{site}: {site.source}"] if site and len(box.ops) == 1 else box.lines[:1]
        fetched = " peripheries=2" if box.is_fetched else ""
        lines.append(
            f"n{place} [id=n{place} label={_quote(box.lines)} tooltip={_quote(tip)} {_BOXES[box.look][1]}{fetched}]"
        )
    for source, target, kind in scene.links:
        overlay = f" constraint=false minlen=3 label={kind}" if kind in ("race", "fix") else ""
        if kind == "fix" and {(source, target, "race"), (target, source, "race")} & scene.links.keys():
            overlay += " tailport=s headport=s"  # or it would lie under the race's edge
        faded = f' color="{_GREY}"' if scene.boxes[target].look in ("pruned", "dead") and not overlay else ""
        lines.append(f"n{source} -> n{target} [{_LINKS[kind][1]}{overlay}{faded}]")
    # Side by side, so that neither looks as if it came first.
    racing = next(((a, b) for a, b, kind in scene.links if kind == "race" and a != b), None)
    if racing is not None and not scene.has_loop_race:
        lines.append(f"{{ rank=same n{racing[0]} n{racing[1]} }}")
    return "\n".join([*lines, *(() if is_bare else _legend(scene)), "}"]) + "\n"


def _legend(scene: Scene) -> list[str]:
    looks, kinds = {box.look for box in scene.boxes}, {kind for _, _, kind in scene.links}
    lines = [
        'subgraph cluster_legend { label=Legend fontsize=10 fontcolor="#555555" color="#cccccc"',
        "node [fontsize=9 height=0.25]",
    ]
    entries = [(text, style) for look, (text, style) in _BOXES.items() if look in looks]
    entries += [("fetched", _BOXES["op"][1] + " peripheries=2")] if any(box.is_fetched for box in scene.boxes) else []
    for place, (text, style) in enumerate(entries):
        lines.append(f"look{place} [label={_quote([text])} {style}]")
    lines += [f"look{place} -> look{place + 1} [style=invis]" for place in range(len(entries) - 1)]
    shown = [entry for kind, entry in _LINKS.items() if kind in kinds]
    for place, (text, style) in enumerate(shown):
        lines.append(
            f"from{place} [shape=point width=0.03 height=0.03] to{place} [shape=plain label={_quote([' ' + text])}]"
        )
        lines.append(f"{{ rank=same from{place} -> to{place} [{style} minlen=2] }}")
    lines += [f"from{place} -> from{place + 1} [style=invis]" for place in range(len(shown) - 1)]
    return [*lines, "}"]


def graphviz() -> Any:
    try:
        import pygraphviz
    except ImportError:
        raise MissingExtraError.needed("Laying out a picture", "draw") from None
    return pygraphviz


def render(scene: Scene, image_format: str, is_bare: bool = False) -> bytes:
    image: bytes = graphviz().AGraph(string=to_dot(scene, is_bare)).draw(format=image_format, prog="dot")
    return image


def inline_svg(scene: Scene, is_bare: bool = False) -> str:
    svg = render(scene, "svg", is_bare).decode()
    return svg[svg.index("<svg") :]
