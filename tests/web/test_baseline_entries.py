"""What a baseline knows a race between requests by."""

import contextlib

from asyncgraph.core.race import RaceAccess
from asyncgraph.core.sites import Site
from asyncgraph.scripts.baseline import Finding
from asyncgraph.search.program_races import ProgramRace


def test_two_views_that_write_through_one_library_line_are_two_races(tmp_path):
    (views := tmp_path / "views.py").write_text("change_email(user)\ninvite(user)\n")

    def entries(row, line):
        write = RaceAccess(None, "write it", row, (), False, "both", contextlib.__file__, 1, Site(str(views), line), "")
        return Finding(ProgramRace("request", [row], [write], "both succeed"), None, "").entries(tmp_path)

    assert entries("users[id = 1]", 1) == entries("users[id = 2]", 1) != entries("users[id = 1]", 2)
