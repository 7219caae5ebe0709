"""Released names, arguments and flags stay. A new one is added on purpose, by `python tests/surface.py`."""

import inspect
import sys

import pytest
from surface import FROZEN, REFERENCE, documented, reference, surface


def test_the_public_surface_is_the_listed_one():
    assert surface() == {name: listed for name, *listed in map(str.split, FROZEN.read_text().splitlines())}


def test_every_public_name_has_a_docstring():
    assert [name for name, value in documented().items() if not inspect.getdoc(value)] == []


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="other versions of Python print signatures otherwise")
def test_the_reference_is_up_to_date():
    def from_names(text):  # each version of click wraps the commands' help in its own way
        return text.partition("## asyncgraph's own names")[2]

    assert from_names(REFERENCE.read_text("utf-8")) == from_names(reference())
