"""What each op type does to state, for the ops that have a kernel here and for TensorFlow's others.

An op that is not listed reads its inputs and makes fresh values. If it takes a handle, it is assumed to
write through it.
"""

from __future__ import annotations

import enum
from typing import Any, NamedTuple


class Role(enum.Enum):
    """What an op does with one input."""

    READ = "reads the contents"
    ALIAS = "hands on an alias, unread"
    MAYBE_ALIAS = "reads the contents, or hands on an alias if it has nothing to do"
    REF = "hands on the ref itself"
    SHAPE = "looks at the shape only"
    EXISTS = "asks whether it is initialized"
    WRITE = "changes it"
    PUT = "stores an alias in the container that is input 0"
    IGNORE = "nothing that another op could see"


class Kind(enum.StrEnum):
    """A sort of state. The values are the words that reports use."""

    REF_VARIABLE = "variable"
    BUFFER = "buffer of variable"  # which buffer a ref variable has, as against what the buffer holds
    RESOURCE_VARIABLE = "resource variable"
    QUEUE = "queue"
    REORDERING_QUEUE = "reordering queue"
    LOCAL = "per-run container"  # a TensorArray or stack, which flow values and loop structure order
    OTHER = "resource"
    OUTSIDE = "outside state"
    MERGE = "winner of"


class Take(enum.Enum):
    """How an op's outputs come from the container that is input 0."""

    NOTHING = enum.auto()
    ALIAS = enum.auto()
    COPY = enum.auto()


class Effect(NamedTuple):
    roles: tuple[Role, ...] = ()
    rest: Role = Role.READ  # for inputs past `roles`
    creates: Kind | None = None
    takes: Take = Take.NOTHING
    returns_ref: bool = False  # its output is input 0
    overwrites: bool = False  # the result does not depend on the old contents

    def role(self, position: int) -> Role:
        return self.roles[position] if position < len(self.roles) else self.rest


PLAIN = Effect()
EFFECTS: dict[str, Effect] = {}
_WRITE = (Role.WRITE,)


def _add(op_types: str, effect: Effect, spellings: str = "{}") -> None:
    for op_type in op_types.split():
        for spelling in spellings.split():
            EFFECTS[spelling.format(op_type)] = effect


# Ops that hand values on.
_FLOW = "Identity Switch Merge Enter Exit NextIteration"
_add(_FLOW, Effect((Role.ALIAS,)))
_add(_FLOW, Effect((Role.REF,)), "Ref{}")
_add("Merge IdentityN", Effect(rest=Role.ALIAS))
_add("RefMerge DebugGradientRefIdentity", Effect(rest=Role.REF))
_add("RefSelect", Effect((Role.READ,), Role.REF))
_add(
    "Reshape Squeeze ExpandDims StopGradient PreventGradient Print PlaceholderWithDefault EnsureShape "
    "GuaranteeConst DebugGradientIdentity Bitcast",
    Effect((Role.ALIAS,)),
)
_add(
    "CheckNumerics CheckNumericsV2 StridedSlice Slice SplitV Unpack Cast Pad PadV2 MirrorPad Pack ConcatV2 AddN "
    "Transpose Tile BroadcastTo Sum Prod Mean Max Min All Any",
    Effect((Role.MAYBE_ALIAS,)),
)
_add("Split Concat", Effect((Role.READ, Role.MAYBE_ALIAS)))
_add("Shape ShapeN Size Rank ZerosLike OnesLike VariableShape", Effect(rest=Role.SHAPE))

# Variables.
_add("Variable VariableV2 TemporaryVariable", Effect(creates=Kind.REF_VARIABLE))
_add("VarHandleOp", Effect(creates=Kind.RESOURCE_VARIABLE))
_add("IsVariableInitialized VarIsInitializedOp", Effect((Role.EXISTS,)))
_add("ReadVariableOp ResourceGather ResourceGatherNd DestroyTemporaryVariable _ReadVariablesOp", PLAIN)
_add("DisableCopyOnRead", Effect((Role.IGNORE,)))
_add("Assign", Effect(_WRITE, returns_ref=True, overwrites=True))
_add("AssignVariableOp DestroyResourceOp", Effect(_WRITE, overwrites=True))
_add("AssignAddVariableOp AssignSubVariableOp AssignVariableXlaConcatND CountUpTo ResourceCountUpTo", Effect(_WRITE))
_add("AssignAdd AssignSub", Effect(_WRITE, returns_ref=True))
_PARTIAL_UPDATES = (
    "StridedSliceAssign ScatterUpdate ScatterAdd ScatterSub ScatterMul ScatterDiv ScatterMin ScatterMax "
    "ScatterNdUpdate ScatterNdAdd ScatterNdSub ScatterNdMin ScatterNdMax"
)
_add(_PARTIAL_UPDATES, Effect(_WRITE, returns_ref=True))
_add(_PARTIAL_UPDATES, Effect(_WRITE), "Resource{}")
for _written, _optimizers in {
    1: "GradientDescent ProximalGradientDescent",
    2: "Adagrad AdagradV2 ProximalAdagrad Momentum KerasMomentum AddSign PowerSign",
    3: "Adadelta AdagradDA Ftrl FtrlV2 Adam AdaMax RMSProp",
    4: "CenteredRMSProp AdamWithAmsgrad",
}.items():
    _add(_optimizers, Effect(_WRITE * _written, returns_ref=True), "Apply{} SparseApply{}")
    _add(_optimizers, Effect(_WRITE * _written), "ResourceApply{} ResourceSparseApply{}")
_add("NegTrain", Effect(_WRITE * 2))
_add("SdcaShrinkL1", Effect(rest=Role.WRITE))
_add(
    "StatefulUniform StatefulUniformInt StatefulUniformFullInt StatefulStandardNormal StatefulStandardNormalV2 "
    "StatefulTruncatedNormal StatefulRandomBinomial RngSkip RngReadAndSkip",
    Effect(_WRITE),
)

# Queues, and the containers that work like them.
_V2 = "{} {}V2"
_add("FIFOQueue PaddingFIFOQueue", Effect(creates=Kind.QUEUE), _V2)
_add("RandomShuffleQueue PriorityQueue", Effect(creates=Kind.REORDERING_QUEUE), _V2)
_add("QueueEnqueue", Effect(_WRITE, Role.PUT), _V2)
_add("QueueEnqueueMany QueueClose", Effect(_WRITE), _V2)
_add("QueueDequeue", Effect(_WRITE, takes=Take.ALIAS), _V2)
_add("QueueDequeueMany QueueDequeueUpTo", Effect(_WRITE, takes=Take.COPY), _V2)
_add("QueueSize QueueIsClosed", PLAIN, _V2)
_add("BarrierInsertMany BarrierTakeMany BarrierClose", Effect(_WRITE))
_add("BarrierReadySize BarrierIncompleteSize", PLAIN)
_add(
    "ApplyGradient TakeGradient SetGlobalStep",
    Effect(_WRITE),
    "Accumulator{} SparseAccumulator{} ResourceAccumulator{}",
)
_add("AccumulatorNumAccumulated", PLAIN, "{} Resource{}")

# Tables, readers, iterators, locks.
_add("LookupTableFind LookupTableSize LookupTableExport", PLAIN, _V2)
_add("LookupTableInsert LookupTableImport LookupTableRemove", Effect(_WRITE), _V2)
_add("InitializeTable InitializeTableFromTextFile InitializeTableFromDataset", Effect(_WRITE), _V2)
_add("ReaderRead ReaderReadUpTo", Effect(_WRITE * 2), _V2)
_add("ReaderReset ReaderRestoreState", Effect(_WRITE), _V2)
_add("ReaderNumRecordsProduced ReaderNumWorkUnitsCompleted ReaderSerializeState", PLAIN, _V2)
_add("IteratorGetNext IteratorGetNextSync IteratorGetNextAsOptional DeserializeIterator", Effect(_WRITE))
_add("DeleteIterator MultiDeviceIteratorGetNextFromShard MutexLock", Effect(_WRITE))
_add("MakeIterator MultiDeviceIteratorInit", Effect((Role.READ, Role.WRITE)))
_add("SerializeIterator", PLAIN)
_add("IteratorToStringHandle MultiDeviceIteratorToStringHandle IteratorGetDevice", Effect((Role.IGNORE,)))
_add("IteratorFromStringHandle MultiDeviceIteratorFromStringHandle", Effect(creates=Kind.OTHER), _V2)
_add("Iterator MultiDeviceIterator", Effect(creates=Kind.OTHER), "Anonymous{} Anonymous{}V2 Anonymous{}V3")
_add(
    "HashTable MutableHashTable MutableHashTableOfTensors MutableDenseHashTable",
    Effect(creates=Kind.OTHER),
    "Anonymous{}",
)

# TensorArrays and stacks.
_V3 = "{} {}V2 {}V3"
_add("TensorArray Stack", Effect(creates=Kind.LOCAL), _V3)
_add("TensorArrayGrad TensorArrayGradWithShape", Effect((Role.REF,)), _V3)
_add("TensorArrayWrite", Effect((Role.WRITE, Role.READ, Role.PUT)), _V3)
_add("StackPush", Effect((Role.WRITE, Role.PUT), takes=Take.ALIAS), _V2)
_add("TensorArrayScatter TensorArrayUnpack TensorArraySplit TensorArrayClose StackClose", Effect(_WRITE), _V3)
_add("TensorArrayRead StackPop", Effect(takes=Take.ALIAS), _V3)
_add("TensorArrayGather TensorArrayPack TensorArrayConcat", Effect(takes=Take.COPY), _V3)
_add("TensorArraySize", PLAIN, _V3)

# Ops whose inputs end in a log.
SUMMARY_OPS = frozenset(
    "ScalarSummary HistogramSummary ImageSummary AudioSummary AudioSummaryV2 TensorSummary TensorSummaryV2 "
    "MergeSummary WriteSummary WriteScalarSummary WriteHistogramSummary WriteImageSummary WriteAudioSummary "
    "WriteGraphSummary WriteRawProtoSummary FlushSummaryWriter PrintV2".split()
)
_add(" ".join(sorted(op for op in SUMMARY_OPS if op.startswith(("Write", "Flush")))), Effect((Role.IGNORE,)))

# Staging areas have no handle: the ops name theirs in `shared_name`.
STAGING_OPS: dict[str, Kind] = {
    **dict.fromkeys(["Stage", "Unstage", "StageClear", "StagePeek", "StageSize"], Kind.QUEUE),
    **{
        f"{ordered}Map{action}": Kind.REORDERING_QUEUE
        for ordered in ("", "Ordered")
        for action in ("Stage", "Unstage", "UnstageNoKey", "Clear", "Peek", "Size", "IncompleteSize")
    },
}
_add("Stage MapStage OrderedMapStage", Effect(rest=Role.PUT))
_add("Unstage MapUnstage MapUnstageNoKey OrderedMapUnstage OrderedMapUnstageNoKey", Effect(takes=Take.ALIAS))
_add("StagePeek MapPeek OrderedMapPeek", Effect(takes=Take.ALIAS))

PYTHON_STATE = "Python state"
OUTSIDE_WRITERS = frozenset(["Print", "PrintV2", "PyFunc", "EagerPyFunc"])
PRINT_OPS = frozenset(["Print", "PrintV2"])
FILE_WRITERS = frozenset(["Save", "SaveV2", "SaveSlices", "WriteFile"])
CHECKING_OPS = frozenset(["Assert", "CheckNumerics", "CheckNumericsV2"])
ADDING_OPS = frozenset(
    ["QueueEnqueue", "QueueEnqueueV2", "QueueEnqueueMany", "QueueEnqueueManyV2", "Stage", "MapStage", "OrderedMapStage"]
)
CLOSING_OPS = frozenset(["QueueClose", "QueueCloseV2"])
TAKING_OPS = frozenset(op for op in [*EFFECTS, *STAGING_OPS] if op.startswith("QueueDequeue") or "Unstage" in op)


class Call(NamedTuple):
    """What a library function does when an op calls it; a list of these is the op's `_calls` attr."""

    name: str
    reads: frozenset[int]  # positions among the calling op's inputs
    writes: frozenset[int]
    assumed: frozenset[int]  # the writes that rest on an op type that this table lacks
    returns: frozenset[tuple[int, int]]  # (output, input) where the output hands the input on
    outside: frozenset[str]  # the types among OUTSIDE_WRITERS that it runs
    side: int | None  # the value of input 0 for which it is called, for the branches of an If
    body: tuple[Any, ...]  # the fetches that run its own graph
