"""How a statement's row is named."""

import pytest

from asyncgraph.web.messages import Step
from asyncgraph.web.steps import touches_in


@pytest.mark.parametrize(
    ("ending", "values", "name"),
    [
        ("", ["TEN"], "vouchers[code = TEN]"),
        ("limit 21", ["TEN"], "vouchers[code = TEN]"),
        ("limit ?", ["TEN", 1], "vouchers"),
    ],
)
def test_a_row_is_named_where_its_value_is_certain(ending, values, name):
    step = Step(0, 1, "SQLite", f"select uses from vouchers where code = ? {ending}", values, None, None, "")
    assert [touch.name for touch in touches_in([step])] == [name]
