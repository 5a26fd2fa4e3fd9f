"""An explicit vector type for numba, over LLVM's vectors.

Arithmetic works lane by lane, and a scalar operand is broadcast. No fast-math flag is set, so the
compiler keeps Kahan sums as written and fuses a multiply with an add only in `fma`.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

Vec = Any  # a value of a `Vector` type, inside compiled code


class Vector(types.Type):
    def __init__(self, element: Any, lanes: int) -> None:
        self.element, self.lanes = element, lanes
        super().__init__(f"{element}x{lanes}")

    def of(self, element: Any) -> "Vector":
        return Vector(element, self.lanes)

    @property
    def real(self) -> bool:
        return isinstance(self.element, types.Float)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.element).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def broadcast(context: Any, builder: Any, value: Any, source: Any, vector: Vector) -> Any:
    """Emit `value`, a scalar or a vector, as a vector."""
    if isinstance(source, Vector):
        return value
    empty = ir.Constant(context.get_value_type(vector), ir.Undefined)
    scalar = context.cast(builder, value, source, vector.element)
    first = builder.insert_element(empty, scalar, cgutils.int32_t(0))
    zeros = ir.Constant(ir.VectorType(cgutils.int32_t, vector.lanes), None)
    return builder.shuffle_vector(first, empty, zeros)


def shuffle(builder: Any, vector: Any, picks: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(cgutils.int32_t, len(picks)), picks)
    return builder.shuffle_vector(vector, ir.Constant(vector.type, ir.Undefined), mask)


def llvm_call(builder: Any, name: str, *args: Any) -> Any:
    """Emit a lane-wise LLVM intrinsic."""
    vector = args[0].type
    element = {"float": "f32", "double": "f64"}.get(str(vector.element), str(vector.element))
    kind = ir.FunctionType(vector, [vector] * len(args))
    full_name = f"llvm.{name}.v{vector.count}{element}"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, full_name), args)


def _common(operands: tuple) -> Vector | None:
    """The one vector type among operands that are otherwise scalars."""
    vectors = {operand for operand in operands if isinstance(operand, Vector)}
    fits = all(isinstance(operand, Vector | types.Number) for operand in operands)
    return vectors.pop() if fits and len(vectors) == 1 else None


def _lowering(emit: Callable) -> Callable:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = _common(signature.args)
        assert vector is not None
        pairs = zip(args, signature.args, strict=True)
        return emit(builder, vector, *(broadcast(context, builder, *p, vector) for p in pairs))

    return lower


def _define(function: Callable, emit: Callable, *, gives_mask: bool = False) -> None:
    class Template(AbstractTemplate):
        key = function

        def generic(self, args: tuple, keywords: dict) -> Any:
            vector = _common(args)
            return vector and (vector.of(types.boolean) if gives_mask else vector)(*args)

    infer_global(function)(Template)
    for operands in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        lower_builtin(function, *operands)(_lowering(emit))


def _arithmetic(on_reals: str, on_words: str) -> Callable:
    return lambda builder, v, a, b: getattr(builder, on_reals if v.real else on_words)(a, b)


def _comparison(sign: str) -> Callable:
    return lambda builder, v, a, b: (builder.fcmp_ordered if v.real else builder.icmp_unsigned)(
        sign, a, b
    )


for _name, _instructions in {
    "add": ("fadd", "add"),
    "sub": ("fsub", "sub"),
    "mul": ("fmul", "mul"),
    "truediv": ("fdiv", ""),
    "and": ("", "and_"),
    "or": ("", "or_"),
    "lshift": ("", "shl"),
    "rshift": ("", "lshr"),
}.items():
    for _form in (f"__{_name}__", f"__i{_name}__"):
        _define(getattr(operator, _form), _arithmetic(*_instructions))
for _name, _sign in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
    _define(getattr(operator, _name), _comparison(_sign), gives_mask=True)


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c."""
    emit = _lowering(lambda builder, _, *args: llvm_call(builder, "fmuladd", *args))
    return _common((a, b, c))(a, b, c), emit  # type: ignore[misc]


@intrinsic
def sqrt(_: Any, a: Any) -> Any:
    return a(a), _lowering(lambda builder, _, a: llvm_call(builder, "sqrt", a))


@intrinsic
def floor(_: Any, a: Any) -> Any:
    return a(a), _lowering(lambda builder, _, a: llvm_call(builder, "floor", a))


@intrinsic
def absolute(_: Any, a: Any) -> Any:
    return a(a), _lowering(lambda builder, _, a: llvm_call(builder, "fabs", a))


@intrinsic
def larger(_: Any, a: Any, b: Any) -> Any:
    """The larger of a and b, and b if either is NaN."""
    emit = _lowering(lambda builder, _, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
    return a(a, b), emit


@intrinsic
def smaller(_: Any, a: Any, b: Any) -> Any:
    """The smaller of a and b, and b if either is NaN."""
    emit = _lowering(lambda builder, _, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
    return a(a, b), emit


@intrinsic
def where(_: Any, mask: Any, a: Any, b: Any) -> Any:
    vector = _common((a, b))

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        choices = zip(args[1:], (a, b), strict=True)
        return builder.select(args[0], *(broadcast(context, builder, *c, vector) for c in choices))  # type: ignore[arg-type]

    return vector(mask, a, b), emit  # type: ignore[misc]


@intrinsic
def negate(_: Any, mask: Any) -> Any:
    return mask(mask), lambda context, builder, signature, args: builder.not_(args[0])


@intrinsic
def any_lane(_: Any, mask: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        packed = ir.IntType(mask.lanes)
        return builder.icmp_unsigned("!=", builder.bitcast(args[0], packed), packed(0))

    return types.boolean(mask), emit


def _across_lanes(combine: Callable) -> Any:
    """A reduction of a real vector to one number, by halving."""

    @intrinsic
    def reduce(_: Any, vector: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            (value,) = args
            while (half := value.type.count // 2) > 0:
                halves = ([*range(half)], [*range(half, 2 * half)])
                value = combine(builder, *(shuffle(builder, value, picks) for picks in halves))
            return builder.extract_element(value, cgutils.int32_t(0))

        return vector.element(vector), emit

    return reduce


lane_sum = _across_lanes(lambda builder, a, b: builder.fadd(a, b))
lane_max = _across_lanes(
    lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b)
)


@intrinsic
def lane(_: Any, vector: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.extract_element(*args)

    return vector.element(vector, types.intp), emit


@intrinsic
def convert(_: Any, value: Any, like: Any) -> Any:
    """Signed words to reals, or reals to words, so as to have the type of `like`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        cast = builder.sitofp if like.real else builder.fptosi
        return cast(args[0], context.get_value_type(like))

    return like(value, like), emit
