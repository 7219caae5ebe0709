"""Every claim that the examples make."""

import json

from helpers import EXAMPLES, cli


def printed(name, *options):
    result = cli("run", EXAMPLES / name, *options)
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()


def test_which_ops_run():
    outputs = [printed("which_ops_run.py", "--policy", "adversarial", "--seed", seed) for seed in (0, 1)]
    assert {lines.pop(1) for lines in outputs} == {"racing: 13 13 13", "racing: 14 14 14"}
    assert outputs[0] == outputs[1] == ["building the slices", *["slices: 1 2 3 4 5"] * 2, "stale name: 1"]


def test_cond_always_assigns():
    assert printed("cond_always_assigns.py") == [
        "outside, pred=False: 2",
        "inside, pred=False: 1",
        "outside, pred=True: 2",
        "inside, pred=True: 2",
    ]
    assert cli("explore", EXAMPLES / "cond_always_assigns.py").returncode == 0
    (note,) = json.loads(cli("check", EXAMPLES / "cond_always_assigns.py", "--json").stdout)["notes"]
    assert (note["kind"], note["ops"][0]["line"]) == ("always-runs", 7)


def test_what_is_a_tensor():
    assert printed("what_is_a_tensor.py") == [
        "constant adds Const = Const()",
        "placeholder adds Placeholder = Placeholder()",
        "Variable adds ones = Const(); Variable = VariableV2(); Variable/Assign = Assign(Variable, "
        "ones); Variable/read = Identity(Variable)",
        "identity adds Identity = Identity(Placeholder)",
        "group adds group_deps = NoOp(^Identity)",
        "FIFOQueue adds q = FIFOQueueV2()",
        "enqueue adds q_enqueue = QueueEnqueueV2(q, Identity)",
        "enqueue_many adds q_EnqueueMany = QueueEnqueueManyV2(q, split)",
        "dequeue adds q_Dequeue = QueueDequeueV2(q)",
        "dequeue_many adds q_DequeueMany = QueueDequeueManyV2(q, Identity)",
        "dequeue_up_to adds q_DequeueUpTo = QueueDequeueUpToV2(q, Identity)",
        "size adds q_Size = QueueSizeV2(q)",
        "close adds q_Close = QueueCloseV2(q)",
        "by name: 1 2",
        "Variable:0 float32_ref 1.0",
        "Variable/read:0 float32 1.0",
        "fed and fetched: Placeholder:0 is both fed and fetched. Fetch identity(placeholder) "
        "instead, or use Session(fetch_fed=True).",
        "group: [] None",
        "split: split:0 split:1 [4 9] [1 7]",
        "split ran 1 time",
        "top_k: TopKV2:0 TopKV2:1 [9 7] [1 3]",
        "top_k ran 1 time",
    ]


def test_async_pipeline():
    assert printed("async_pipeline.py") == [
        "fixed=False: 4 of 8 seeds oversell, races found: 1",
        "fixed=True: 0 of 8 seeds oversell, races found: 0",
    ]
