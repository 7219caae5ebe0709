"""Static shapes. Inside, a shape is a tuple with None for unknown sizes, or None for unknown rank."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

Shape = tuple[int | None, ...] | None


def as_shape(value: Any) -> Shape:
    if value is None:
        return None
    if isinstance(value, TensorShape):
        return value.sizes
    if not hasattr(value, "__iter__"):
        value = [value]
    sizes = tuple(Dimension(size).value for size in value)
    if any(size is not None and size < 0 for size in sizes):
        raise ValueError(f"Dimensions must be 0 or more, or None; got {list(sizes)}.")
    return sizes


def element_count(shape: Shape) -> int | None:
    if shape is None or None in shape:
        return None
    return math.prod(size or 0 for size in shape)


def compatible(first: Shape, second: Shape) -> bool:
    if first is None or second is None or first == second:
        return True
    return len(first) == len(second) and all(
        a is None or b is None or a == b for a, b in zip(first, second, strict=True)
    )


def merge(first: Shape, second: Shape) -> Shape:
    """All that is known of one tensor from two descriptions of it."""
    if not compatible(first, second):
        raise ValueError(f"Shapes {show(first)} and {show(second)} are not compatible")
    if first is None or second is None:
        return second if first is None else first
    return tuple(b if a is None else a for a, b in zip(first, second, strict=True))


def common(first: Shape, second: Shape) -> Shape:
    """What is known of a tensor that has either shape."""
    if first is None or second is None or len(first) != len(second):
        return None
    return tuple(a if a == b else None for a, b in zip(first, second, strict=True))


def show(shape: Shape) -> str:
    if shape is None:
        return "<unknown>"
    sizes = ["?" if size is None else str(size) for size in shape]
    return "(" + ", ".join(sizes) + ("," if len(sizes) == 1 else "") + ")"


def _arithmetic(combine: Callable[[int, int], int]) -> Callable[[Dimension, Any], Any]:
    def method(self: Dimension, other: Any) -> Any:
        if other is not None and not hasattr(other, "__index__"):
            return NotImplemented
        size = Dimension(other).value
        return Dimension(None if self.value is None or size is None else combine(self.value, size))

    return method


def _comparison(compare: Callable[[int, int], bool]) -> Callable[[Dimension, Any], Any]:
    def method(self: Dimension, other: Any) -> Any:
        if other is not None and not hasattr(other, "__index__"):
            return NotImplemented
        size = Dimension(other).value
        return None if self.value is None or size is None else compare(self.value, size)

    return method


class Dimension:
    """One size of a shape: `.value` is an int, or None when it is unknown."""

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        if isinstance(value, Dimension):
            value = value.value
        self.value: int | None = None if value is None else operator.index(value)

    def __index__(self) -> int:
        if self.value is None:
            raise TypeError("This dimension is unknown until the run; use shape(tensor) for it.")
        return self.value

    __add__ = __radd__ = _arithmetic(operator.add)
    __mul__ = __rmul__ = _arithmetic(operator.mul)
    __sub__ = _arithmetic(operator.sub)
    __rsub__ = _arithmetic(lambda a, b: b - a)
    __floordiv__ = _arithmetic(operator.floordiv)
    __mod__ = _arithmetic(operator.mod)
    __rfloordiv__ = _arithmetic(lambda a, b: b // a)
    __rmod__ = _arithmetic(lambda a, b: b % a)
    __eq__ = _comparison(operator.eq)
    __ne__ = _comparison(operator.ne)
    __lt__ = _comparison(operator.lt)
    __le__ = _comparison(operator.le)
    __gt__ = _comparison(operator.gt)
    __ge__ = _comparison(operator.ge)

    def is_compatible_with(self, other: Any) -> bool:
        """Whether the two could be the same size."""
        return compatible((self.value,), (Dimension(other).value,))

    def merge_with(self, other: Any) -> Dimension:
        """All that the two say of one size."""
        return TensorShape([self]).merge_with([other])[0]  # type: ignore[no-any-return]

    def assert_is_compatible_with(self, other: Any) -> None:
        """Raise ValueError unless the two could be the same size."""
        self.merge_with(other)

    def __hash__(self) -> int:
        return hash(self.value)

    def __repr__(self) -> str:
        return f"Dimension({self.value})"

    def __str__(self) -> str:
        return "?" if self.value is None else str(self.value)


class TensorShape:
    """What is known of a tensor's shape before the run."""

    __slots__ = ("sizes",)

    def __init__(self, dims: Any) -> None:
        self.sizes: Shape = as_shape(dims)

    @property
    def rank(self) -> int | None:
        """How many dimensions it has, or None."""
        return None if self.sizes is None else len(self.sizes)

    ndims = rank

    @property
    def dims(self) -> list[Dimension] | None:
        """Its dimensions, or None."""
        return None if self.sizes is None else list(self)

    def as_list(self) -> list[int | None]:
        """Its sizes, with None for each that is unknown."""
        if self.sizes is None:
            raise ValueError("This shape has an unknown rank.")
        return list(self.sizes)

    def num_elements(self) -> int | None:
        """The product of its sizes, or None."""
        return element_count(self.sizes)

    def is_fully_defined(self) -> bool:
        """Whether every size is known."""
        return self.num_elements() is not None

    def is_compatible_with(self, other: Any) -> bool:
        """Whether one tensor could have both shapes."""
        return compatible(self.sizes, as_shape(other))

    def merge_with(self, other: Any) -> TensorShape:
        """All that the two say of one tensor."""
        return TensorShape(merge(self.sizes, as_shape(other)))

    def assert_is_compatible_with(self, other: Any) -> None:
        """Raise ValueError unless one tensor could have both shapes."""
        self.merge_with(other)

    def with_rank(self, rank: int) -> TensorShape:
        """The shape, known to have so many dimensions."""
        return self.merge_with([None] * rank)

    def assert_has_rank(self, rank: int) -> None:
        """Raise ValueError unless it could have so many dimensions."""
        self.with_rank(rank)

    def with_rank_at_least(self, rank: int) -> TensorShape:
        """The shape, which must not be known to have fewer dimensions."""
        if self.sizes is not None and len(self.sizes) < rank:
            raise ValueError(f"Shape {self} must have rank at least {rank}")
        return self

    def assert_is_fully_defined(self) -> None:
        """Raise ValueError if any size is unknown."""
        if not self.is_fully_defined():
            raise ValueError(f"Shape {self} is not fully defined")

    def __add__(self, other: Any) -> TensorShape:
        return self.concatenate(other)

    def __radd__(self, other: Any) -> TensorShape:
        return TensorShape(other).concatenate(self)

    def concatenate(self, other: Any) -> TensorShape:
        """Its dimensions, then the other's."""
        sizes = as_shape(other)
        return TensorShape(None if self.sizes is None or sizes is None else self.sizes + sizes)

    def __len__(self) -> int:
        return len(self.as_list())

    def __bool__(self) -> bool:
        return self.sizes is not None

    def __iter__(self) -> Iterator[Dimension]:
        return map(Dimension, self.as_list())

    def __getitem__(self, key: int | slice) -> Any:
        found = None if self.sizes is None else self.sizes[key]
        return TensorShape(found) if isinstance(key, slice) else Dimension(found)

    def __eq__(self, other: Any) -> bool:
        try:
            return self.sizes == as_shape(other)
        except (TypeError, ValueError):
            return False

    def __hash__(self) -> int:
        return hash(self.sizes)

    def __repr__(self) -> str:
        return f"TensorShape({self.dims})"

    def __str__(self) -> str:
        return show(self.sizes)
