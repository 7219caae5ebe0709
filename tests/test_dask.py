import pytest

import asyncgraph as ag
from asyncgraph.testing import assert_outcomes

dask = pytest.importorskip("dask")


def appends(**options):
    log = []
    put = dask.delayed(lambda item: log.append(item))
    read = dask.delayed(lambda *done, **more: "".join(log))
    return dask.compute(read([put("a"), put("b")], more={"c": put("c")}), scheduler=ag.dask_get, **options)[0]


def test_a_seed_repeats_though_the_keys_are_random():
    orders = [appends(seed=seed) for seed in range(12)]
    assert orders == [appends(seed=seed) for seed in range(12)]
    assert len(set(orders)) > 2
    assert appends(policy="fifo") == "abc"


def test_a_search_lists_every_order():
    assert_outcomes(appends, ["abc", "acb", "bac", "bca", "cab", "cba"])


@pytest.mark.schedules(4)
def test_the_marker_governs_it(asyncgraph_seed):
    assert appends() == ag.run(appends, policy="adversarial", seed=asyncgraph_seed)


def test_collections_and_plain_graphs(policy):
    arrays = pytest.importorskip("dask.array")
    total = arrays.arange(12, chunks=5).reshape(3, 4).sum(0)
    assert total.compute(scheduler=ag.dask_get, policy=policy, num_workers=2).tolist() == [12, 15, 18, 21]
    assert ag.dask_get({"a": 1, "b": (abs, "a"), "c": "b"}, ["c", ["a"]]) == (1, (1,))
    with pytest.raises(ValueError, match="cycle"):
        ag.dask_get({"a": (abs, "b"), "b": (abs, "a")}, "a")


def test_an_error_names_the_users_line_and_how_to_repeat_it():
    with pytest.raises(ZeroDivisionError) as caught:
        dask.delayed(divmod)(1, 0).compute(scheduler=ag.dask_get, seed=5)
    where, repeat = caught.value.__notes__
    assert "test_dask.py" in where
    assert repeat.endswith("compute(..., policy='random', seed=5)")
