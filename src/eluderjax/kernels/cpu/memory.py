"""Memory as the kernel sees it: bare pointers to vectors, and shapes known when it compiles."""

import dataclasses
import functools
import math
from typing import Any, ClassVar

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import (
    NativeValue,
    intrinsic,
    lower_getattr_generic,
    models,
    register_model,
    typeof_impl,
    unbox,
)

from eluderjax.kernels.cpu.vector import Vector, broadcast, shuffle

ALIGNMENT = 64
BATCH = 2


@dataclasses.dataclass(frozen=True)
class Shape:
    """What a kernel is specialised on.

    In compiled code `shape.lanes` is a constant, `shape.eps` is the machine
    epsilon, and `shape.zero` and `shape.word` are vectors of real and of uint32 zeros. Random
    numbers are made `shape.batch` vectors at a time, in a long vector like `shape.long_zero`,
    because one Threefry call alone leaves the processor waiting on its chain of rounds.
    """

    lanes: int
    dtype: str
    # These exist only in compiled code.
    batch: ClassVar[int]
    eps: ClassVar[float]
    zero: ClassVar[Any]
    long_zero: ClassVar[Any]
    word: ClassVar[Any]

    def vectors(self, *count: int, dtype: Any = None) -> "Buffer":
        """Zeroed memory for `count` vectors."""
        return Buffer((*count, self.lanes), dtype or self.dtype, self.lanes)

    def repeated(self, values: Any, dtype: Any = None) -> "Buffer":
        """A vector for each of `values`, which has it in every lane."""
        buffer = self.vectors(len(values), dtype=dtype)
        buffer.array[...] = np.asarray(values)[:, None]
        return buffer

    def packed(self, values: np.ndarray) -> "Buffer":
        """A copy of `values`, whose last axis runs through the lanes of consecutive vectors."""
        buffer = self.vectors(values.size // self.lanes)
        buffer.array.reshape(values.shape)[...] = values
        return buffer

    def scalars(self, values: Any, dtype: Any = None) -> "Buffer":
        """A copy of `values`, which all lanes share."""
        buffer = Buffer(np.shape(values), dtype or self.dtype, None)
        buffer.array[...] = values
        return buffer


class Buffer:
    """An aligned array, which compiled code receives as a pointer to vectors or to scalars."""

    def __init__(self, shape: tuple[int, ...], dtype: Any, lanes: int | None) -> None:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        raw = np.zeros(size + 2 * ALIGNMENT, np.uint8)  # no cache line is shared between threads
        start = -raw.ctypes.data % ALIGNMENT
        self.array = raw[start : start + size].view(dtype).reshape(shape)
        self.address = raw.ctypes.data + start
        self._numba_type_ = _pointer_type(np.dtype(dtype), lanes)


class _Pointer(types.CPointer):
    pass


@functools.cache
def _pointer_type(dtype: np.dtype, lanes: int | None) -> _Pointer:
    return _Pointer(from_dtype(dtype) if lanes is None else Vector(from_dtype(dtype), lanes))


register_model(_Pointer)(models.PointerModel)


@unbox(_Pointer)
def _unbox_pointer(kind: Any, buffer: Any, c: Any) -> Any:
    address = c.pyapi.object_getattr_string(buffer, "address")
    pointer = c.pyapi.long_as_voidptr(address)
    c.pyapi.decref(address)
    return NativeValue(c.builder.bitcast(pointer, c.context.get_value_type(kind)))


class _ShapeType(types.Dummy):
    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        super().__init__(f"shape_{shape.dtype}x{shape.lanes}")

    def constants(self) -> dict[str, tuple[Any, Any]]:
        real = from_dtype(np.dtype(self.shape.dtype))
        return {
            "batch": (types.intp, BATCH),
            "long_zero": (Vector(real, BATCH * self.shape.lanes), None),
            "lanes": (types.intp, self.shape.lanes),
            "eps": (real, float(np.finfo(self.shape.dtype).eps)),
            "zero": (Vector(real, self.shape.lanes), None),
            "word": (Vector(types.uint32, self.shape.lanes), None),
        }


register_model(_ShapeType)(models.OpaqueModel)
typeof_impl.register(Shape)(lambda shape, _: _ShapeType(shape))
unbox(_ShapeType)(lambda kind, shape, c: NativeValue(c.context.get_dummy_value()))


@infer_getattr
class _ShapeAttributes(AttributeTemplate):
    key = _ShapeType

    def generic_resolve(self, shape: _ShapeType, name: str) -> Any:
        return shape.constants()[name][0]


@lower_getattr_generic(_ShapeType)
def _lower_shape_attribute(context: Any, builder: Any, shape: Any, value: Any, name: str) -> Any:
    kind, constant = shape.constants()[name]
    return ir.Constant(context.get_value_type(kind), constant)


@intrinsic
def scratch(_: Any, shape: Any) -> Any:
    """`shape.batch` real vectors on the stack, which the compiler may keep in registers."""
    vector = shape.constants()["zero"][0]

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        element = context.get_value_type(vector)
        slot = cgutils.alloca_once(builder, ir.ArrayType(element, BATCH))
        return builder.bitcast(slot, element.as_pointer())

    return _Pointer(vector)(shape), emit


@intrinsic
def advance(_: Any, pointer: Any, count: Any) -> Any:
    """The pointer, `count` elements on."""
    return pointer(pointer, types.intp), lambda _, builder, __, a: builder.gep(a[0], [a[1]])


@intrinsic
def gather(_: Any, pointer: Any, rows: Any, offset: Any) -> Any:
    """In each lane l, that lane's value of `pointer[rows[l] + offset]`."""
    shared = not isinstance(pointer.dtype, Vector)
    vector = rows.of(pointer.dtype) if shared else pointer.dtype

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result = broadcast(context, builder, cgutils.intp_t(0), types.intp, vector)
        scalar = context.get_value_type(vector.element).as_pointer()
        for index in map(cgutils.int32_t, range(vector.lanes)):
            row = builder.zext(builder.extract_element(args[1], index), cgutils.intp_t)
            place = builder.bitcast(builder.gep(builder.gep(args[0], [row]), [args[2]]), scalar)
            value = builder.load(place if shared else builder.gep(place, [index]))
            result = builder.insert_element(result, value, index)
        return result

    return vector(pointer, rows, types.intp), emit


@intrinsic
def scatter(_: Any, pointer: Any, rows: Any, values: Any) -> Any:
    """In each lane l, set that lane's value of `pointer[rows[l]]`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        scalar = context.get_value_type(values.element).as_pointer()
        for index in map(cgutils.int32_t, range(values.lanes)):
            row = builder.zext(builder.extract_element(args[1], index), cgutils.intp_t)
            place = builder.gep(builder.bitcast(builder.gep(args[0], [row]), scalar), [index])
            builder.store(builder.extract_element(args[2], index), place)

    return types.none(pointer, rows, values), emit


@intrinsic
def lengthen(_: Any, shape: Any, words: Any, step: Any) -> Any:
    """The long vector of words, words + step, words + 2·step and so on."""
    long = shape.constants()["long_zero"][0].of(types.uint32)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        places = range(long.lanes)
        copies = shuffle(builder, args[1], [place % words.lanes for place in places])
        counts = ir.Constant(copies.type, [place // words.lanes for place in places])
        steps = broadcast(context, builder, args[2], step, long)
        return builder.add(copies, builder.mul(counts, steps))

    return long(shape, words, step), emit


@intrinsic
def spread(_: Any, long: Any, pointer: Any, stride: Any) -> Any:
    """Store the vectors of a long vector at pointer[0], pointer[stride] and so on."""
    lanes = pointer.dtype.lanes

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        for n in range(long.lanes // lanes):
            place = builder.gep(args[1], [builder.mul(args[2], cgutils.intp_t(n))])
            builder.store(shuffle(builder, args[0], [*range(n * lanes, (n + 1) * lanes)]), place)

    return types.none(long, pointer, types.intp), emit


@intrinsic
def as_scalars(_: Any, pointer: Any) -> Any:
    """A pointer to vectors, as a pointer to their elements."""
    result = _Pointer(pointer.dtype.element)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(result))

    return result(pointer), emit


@intrinsic
def poll(_: Any, pointer: Any) -> Any:
    """Read a value that another thread may write."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(args[0], "monotonic", pointer.dtype.bitwidth // 8)

    return pointer.dtype(pointer), emit
