"""The records of op types that only TensorFlow runs, so that graphs that hold them can be checked."""

from __future__ import annotations

import dataclasses
from typing import Any

from ..graph.records import RECORDS, Kind, Move, Record, Role, Take
from . import checkpoints, descent, entropies, normalizing, summaries, texts  # noqa: F401 - a file may hold any op
from .aliasing import forwards_if_size_stays
from .define import ALIASES, WRITES, describe, never, on_indices
from .updates import REF_UPDATE, RESOURCE_UPDATE

_V2, _V3 = "{} {}V2", "{} {}V2 {}V3"

# Ops that hand values on.
describe("IdentityN", rest=Role.ALIAS, pairs_ports=True, fails=never)
describe("DebugGradientRefIdentity", rest=Role.REF, fails=never)
describe("RefSelect", roles=(Role.READ,), rest=Role.REF)
describe(
    "GuaranteeConst DebugGradientIdentity DebugIdentity DebugIdentityV2 DebugIdentityV3 Bitcast",
    roles=ALIASES,
    fails=never,
)
describe("CheckNumericsV2", roles=(Role.MAYBE_ALIAS,), acts=True)
describe("Copy CopyHost", roles=(Role.MAYBE_ALIAS,), fails=on_indices)
describe(
    "MirrorPadGrad SpaceToBatchND BatchToSpaceND EuclideanNorm Reverse",
    fails=on_indices,
    **forwards_if_size_stays(),
)
describe(
    "Concat",
    roles=(Role.READ, Role.MAYBE_ALIAS),
    settle_role=lambda op, _: Role.ALIAS if len(op.inputs) == 2 else Role.READ,
)
describe("ShapeN VariableShape", rest=Role.SHAPE, fails=never)
describe(
    "OptionalFromValue OptionalGetValue TensorListPopBack",
    rest=Role.MAYBE_ALIAS,
    fails=on_indices,
)

# Arithmetic that takes any floats.
describe(
    "Lgamma Digamma Inv Xlogy Xlog1py Xdivy MulNoNan ClipByValue Conj Real "
    "Imag Snapshot DeepCopy BiasAddV1 BatchMatMulV3 Einsum LRN AccumulateNV2 Diag DiagPart MatrixDiag MatrixDiagPart "
    "Conv3D DepthwiseConv2dNative MaxPool3D AvgPool3D SoftmaxCrossEntropyWithLogits "
    "AsString StringJoin StringFormat",
    fails=never,
)
describe(
    "Tanh Sigmoid Sqrt Rsqrt Reciprocal Relu6 LeakyRelu Elu Selu Softplus Softsign LRN",
    "{}Grad",
    fails=never,
)
describe("FusedBatchNorm FusedBatchNormGrad", _V3, fails=never)
describe("Mod ResizeBilinear", fails=on_indices)
describe("RandomPoisson RandomPoissonV2 ParameterizedTruncatedNormal", is_random=True)

# Variables.
describe("TemporaryVariable", creates=Kind.REF_VARIABLE)
describe("ResourceGatherNd DestroyTemporaryVariable _ReadVariablesOp", fails=on_indices)
describe("DisableCopyOnRead", roles=(Role.IGNORE,))
describe("DestroyResourceOp", roles=WRITES, overwrites=True)
describe("AssignVariableXlaConcatND", roles=WRITES)
describe("Add Sub Update", "Inplace{}", roles=WRITES, returns_ref=True, in_place=True)
_PARTIAL_UPDATES = (
    "ScatterMul ScatterDiv ScatterMin ScatterMax ScatterNdUpdate ScatterNdAdd ScatterNdSub ScatterNdMin ScatterNdMax"
)
describe(_PARTIAL_UPDATES, **REF_UPDATE)
describe(_PARTIAL_UPDATES, "Resource{}", **RESOURCE_UPDATE)
for _written, _optimizers in {
    1: "GradientDescent ProximalGradientDescent",
    2: "Adagrad AdagradV2 ProximalAdagrad Momentum KerasMomentum AddSign PowerSign",
    3: "Adadelta AdagradDA Ftrl FtrlV2 Adam AdaMax RMSProp",
    4: "CenteredRMSProp AdamWithAmsgrad",
}.items():
    _fields: dict[str, Any] = {"roles": WRITES * _written, "is_update": True, "is_optimizer": True}
    describe(_optimizers, "Apply{} SparseApply{}", returns_ref=True, **_fields)
    describe(_optimizers, "ResourceApply{} ResourceSparseApply{}", **_fields)
describe("NegTrain", roles=WRITES * 2)
describe("SdcaShrinkL1", rest=Role.WRITE)
describe(
    "StatefulUniform StatefulUniformInt StatefulUniformFullInt StatefulStandardNormal StatefulStandardNormalV2 "
    "StatefulTruncatedNormal StatefulRandomBinomial RngSkip RngReadAndSkip",
    roles=WRITES,
)

# Queues with ref handles, and the containers that work like queues.
describe("FIFOQueue PaddingFIFOQueue", _V2, creates=Kind.QUEUE)
describe("RandomShuffleQueue PriorityQueue", _V2, creates=Kind.REORDERING_QUEUE)
for _type, _record in list(RECORDS.items()):
    if _record.move is not None:
        RECORDS[_type.removesuffix("V2")] = dataclasses.replace(_record, kernel=None)
describe("BarrierInsertMany BarrierTakeMany BarrierClose", roles=WRITES)
describe("BarrierReadySize BarrierIncompleteSize AccumulatorNumAccumulated ResourceAccumulatorNumAccumulated")
describe(
    "ApplyGradient TakeGradient SetGlobalStep", "Accumulator{} SparseAccumulator{} ResourceAccumulator{}", roles=WRITES
)
for _spellings, _kind in (("{}", Kind.QUEUE), ("Map{} OrderedMap{}", Kind.REORDERING_QUEUE)):
    _prefix = "Stage" if _kind is Kind.QUEUE else ""
    describe("Stage", _spellings, named_container=_kind, move=Move.ADD, rest=Role.PUT)
    describe("Unstage", _spellings, named_container=_kind, move=Move.TAKE, takes=Take.ALIAS)
    describe(_prefix + "Clear", _spellings, named_container=_kind, move=Move.CLOSE)
    describe(_prefix + "Peek", _spellings, named_container=_kind, move=Move.COUNT, takes=Take.ALIAS)
    describe(_prefix + "Size", _spellings, named_container=_kind, move=Move.COUNT)
for _type in ("Map", "OrderedMap"):
    RECORDS[_type + "UnstageNoKey"], RECORDS[_type + "IncompleteSize"] = RECORDS["MapUnstage"], RECORDS["MapSize"]

# Tables, readers, locks.
describe(
    "HashTable MutableHashTable MutableHashTableOfTensors MutableDenseHashTable",
    "{} {}V2 Anonymous{}",
    creates=Kind.OTHER,
)
describe("Identity TextLine WholeFile FixedLengthRecord TFRecord LMDB", "{}Reader {}ReaderV2", creates=Kind.OTHER)
describe("Barrier MutexV2 SummaryWriter StatsAggregatorHandle StatsAggregatorHandleV2", creates=Kind.OTHER)
describe("Ensemble QuantileStream", "BoostedTrees{}ResourceHandleOp", creates=Kind.OTHER)
describe("ConditionalAccumulator", "{} Sparse{} Resource{}", creates=Kind.OTHER)
describe("LookupTableFind LookupTableSize LookupTableExport", _V2)
describe("LookupTableInsert LookupTableImport LookupTableRemove", _V2, roles=WRITES)
describe("InitializeTable InitializeTableFromTextFile InitializeTableFromDataset", _V2, roles=WRITES)
describe("ReaderRead ReaderReadUpTo", _V2, roles=WRITES * 2, move=Move.TAKE)
describe("ReaderReset ReaderRestoreState", _V2, roles=WRITES)
describe("ReaderNumRecordsProduced ReaderNumWorkUnitsCompleted ReaderSerializeState", _V2)
describe("MutexLock", roles=WRITES)

# Iterators. One holds its dataset, whose functions run when an element is taken.
describe(
    "Iterator MultiDeviceIterator", "{} {}V2 Anonymous{} Anonymous{}V2 Anonymous{}V3 OneShot{}", creates=Kind.OTHER
)
describe("MakeIterator MultiDeviceIteratorInit", roles=(Role.PUT, Role.WRITE), container=1)
describe(
    "IteratorGetNext IteratorGetNextSync IteratorGetNextAsOptional MultiDeviceIteratorGetNextFromShard",
    roles=WRITES,
    takes=Take.COPY,
)
describe("DeserializeIterator DeleteIterator", roles=WRITES)
describe("SerializeIterator")
describe("IteratorGetDevice", roles=(Role.IGNORE,))
describe("Iterator MultiDeviceIterator", "{}ToStringHandle", roles=(Role.REF,), names_iterator=True)
describe(
    "Iterator MultiDeviceIterator", "{}FromStringHandle {}FromStringHandleV2", roles=(Role.REF,), finds_iterator=True
)
DATASET = Record(rest=Role.ALIAS)  # for any op that makes one

# TensorArrays and stacks.
describe("TensorArray Stack", _V3, creates=Kind.LOCAL)
describe("TensorArrayGrad TensorArrayGradWithShape", _V3, roles=(Role.REF,), fails=never)
describe("TensorArrayWrite", _V3, roles=(Role.WRITE, Role.READ, Role.PUT), fails=on_indices)
describe("StackPush", _V2, roles=(Role.WRITE, Role.PUT), takes=Take.ALIAS, fails=never)
describe(
    "TensorArrayScatter TensorArrayUnpack TensorArraySplit TensorArrayClose StackClose",
    _V3,
    roles=WRITES,
    fails=on_indices,
)
describe("TensorArrayRead StackPop", _V3, takes=Take.ALIAS, fails=on_indices)
describe("TensorArrayGather TensorArrayPack TensorArrayConcat", _V3, takes=Take.COPY, fails=on_indices)
describe("TensorArraySize", _V3, fails=never)

# Logs, files and Python.
describe("HistogramSummary ImageSummary AudioSummary TensorSummary", _V2, logs_from=0)
describe(
    "WriteSummary WriteScalarSummary WriteHistogramSummary WriteImageSummary WriteAudioSummary WriteGraphSummary "
    "WriteRawProtoSummary FlushSummaryWriter",
    roles=(Role.IGNORE,),
    logs_from=0,
)
describe("PrintV2", prints=True, logs_from=0)
describe("Save SaveSlices WriteFile", acts=True)
describe("Restore RestoreSlice", restores=True)
describe("EagerPyFunc", calls_python=True)
