import pytest

from asyncgraph.errors import ScheduleError
from asyncgraph.web.schedule import RequestSchedule, parse_request_schedule


@pytest.mark.parametrize(
    ("text", "schedule"), [("rq1:3+2:4.1", (3, 2, (4, 1))), ("rq1:1+1:0", (1, 1, (0,))), ("rq1:1+1:", (1, 1, ()))]
)
def test_a_schedule_of_requests_is_read_and_written(text, schedule):
    assert parse_request_schedule(f" {text}\r\n") == schedule and str(RequestSchedule(*schedule)) == text


@pytest.mark.parametrize("text", ["rq1:0+1:2", "rq1:1+1", "rq1:1+1:2.3.4", "rq2:1+1:2"])
def test_a_bad_one_is_refused(text):
    with pytest.raises(ScheduleError):
        parse_request_schedule(text)
