"""The graph's views, maps and reductions as lazy arrays, and its other operations as loops."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from eluderjax.compiler import arrays, elementwise
from eluderjax.compiler.arrays import Array, Lazy, Position, Stored, flat, nest, unrolled_axes
from eluderjax.compiler.builder import Builder
from eluderjax.compiler.folding import limits
from eluderjax.compiler.graph import Axis, Node
from eluderjax.compiler.maths import integer_bits
from eluderjax.compiler.scalar import I32, Buffer, Index, Value

GATHER_COST = 8
SHORT_RUN = 8  # cheap terms are summed in runs of this many, which the processor overlaps
LONG_RUN = 128  # no running sum takes more terms than this, which bounds its rounding error

State = tuple[Value, ...]


def constant(b: Builder, node: Node) -> list[Array]:
    table = np.frombuffer(node.attr, node.outs[0].dtype)
    return [Stored(b, b.buffer(table.size, table.dtype, table=table), node.outs[0].shape)]


def iota(b: Builder, node: Node) -> list[Array]:
    return [Lazy(*node.outs[0].type, lambda at: b.integer(at[node.attr]), (), 0)]


def map_(b: Builder, node: Node, *args: Array) -> list[Array]:
    found: dict[Position, State] = {}

    def compute(k: int, at: Position) -> Value:
        if at not in found or not b.is_visible(found[at][k]):
            found[at] = elementwise.apply(node.attr, *(arg.at(at) for arg in args))
        return found[at][k]

    own = elementwise.cost(node.attr, tuple(arg.dtype for arg in args))
    cost = own + sum(arg.cost for arg in set(args))
    outs = [
        Lazy(*out.type, functools.partial(compute, k), args, cost, aligned=True)
        for k, out in enumerate(node.outs)
    ]
    if node.attr == ("select_n",) and args[0].constant and not outs[0].constant:
        outs[0].masked = True
    return list(outs)


def _through(axes: Sequence[Axis], starts: Sequence[Array], at: Position) -> Position:
    def index(axis: Axis) -> Index:
        moved = axis.offset + (0 if axis.follows is None else axis.stride * at[axis.follows])
        if axis.start is None:
            return moved
        total = starts[axis.start].at(at) + moved
        return total.low if total.op == "constant" else total

    return tuple(map(index, axes))


def view(b: Builder, node: Node, x: Array, *starts: Array) -> list[Array]:
    cost = x.cost + (GATHER_COST if starts else 0) + sum(start.cost for start in starts)
    compute = lambda at: x.at(_through(node.attr, starts, at))  # noqa: E731
    return [Lazy(*node.outs[0].type, compute, (x, *starts), cost)]


def reshape(b: Builder, node: Node, x: Array) -> list[Array]:
    def compute(at: Position) -> Value:
        index = flat(at, node.outs[0].shape)
        return x.element(index) if isinstance(x, Stored) else x.at(arrays.unflat(index, x.shape))

    return [Lazy(*node.outs[0].type, compute, [x], x.cost, aligned=True)]


def identity(b: Builder, name: str, dtype: np.dtype) -> Value:
    least, most = (-math.inf, math.inf) if dtype.kind == "f" else limits(dtype)
    if name == "and":
        return ~b.constant(0, dtype)
    return b.constant({"mul": 1, "max": least, "min": most, "logaddexp": least}.get(name, 0), dtype)


def _run(b: Builder, count: int, cost: int, state: State, step: Callable) -> State:
    """The state after `step(state, i)` for each i below `count`."""
    if count < 2 or (count <= arrays.UNROLLED_LENGTH and count * cost <= arrays.UNROLLED_COST):
        return functools.reduce(step, range(count), state)
    variables = [b.variable(value) for value in state]
    for i in b.count(0, count):
        after = step(tuple(variable.value for variable in variables), i)
        for variable, value in zip(variables, after, strict=True):
            variable.value = value
    return tuple(variable.value for variable in variables)


def _in_order(b: Builder, lengths: Sequence[int], cost: int, state: State, step: Callable) -> State:
    """The same for each position of a shape."""
    if not lengths:
        return step(state, ())

    def row(state: State, i: Index) -> State:
        return _in_order(b, lengths[1:], cost, state, lambda state, at: step(state, (i, *at)))

    return _run(b, lengths[0], cost * math.prod(lengths[1:]), state, row)


def _in_runs(
    b: Builder, lengths: Sequence[int], cost: int, empty: State, step: Callable, join: Callable
) -> State:
    """The same for an associative step, whose partial results `join` combines."""
    count, inner = lengths[0], math.prod(lengths[1:])
    if inner >= SHORT_RUN:

        def row(state: State, at: Position) -> State:
            part = _in_runs(b, lengths[1:], cost, empty, lambda s, i: step(s, (*at, *i)), join)
            return join(state, part)

        return _in_runs(b, [count], cost * inner, empty, row, join)
    length = SHORT_RUN if cost * inner <= SHORT_RUN else LONG_RUN
    if count <= max(length, arrays.UNROLLED_LENGTH):
        return _in_order(b, lengths, cost, empty, step)

    def part(state: State, first: Index, terms: int) -> State:
        shifted = lambda state, at: step(state, (first + at[0], *at[1:]))  # noqa: E731
        return _in_order(b, [terms, *lengths[1:]], cost, state, shifted)

    whole = lambda state, at: join(state, part(empty, at[0] * length, length))  # noqa: E731
    total = _in_runs(b, [count // length], arrays.UNROLLED_COST, empty, whole, join)
    return part(total, count - count % length, count % length)


def _extreme(name: str, state: State, x: Value, index: Value) -> State:
    """A step of argmax or argmin. The first NaN wins, and otherwise the first of equals."""
    best, where = state
    keep = (x <= best if name == "argmax" else x >= best) | best.isnan()
    return keep.where(best, x), keep.where(where, index)


def _real_extreme(
    b: Builder, name: str, dtype: np.dtype, lengths: Sequence[int], cost: int, term: Callable
) -> Value:
    """The largest or least term. A plain comparison loses NaN and a zero's sign, which go apart."""

    def join(first: State, second: State) -> State:
        (x, signs, lost), (y, more_signs, more_lost) = first, second
        if name == "max":
            return (x < y).where(y, x), signs & more_signs, lost | more_lost
        return (y < x).where(y, x), signs | more_signs, lost | more_lost

    def alone(x: Value) -> State:
        return x, integer_bits(x), x.isnan()

    empty = alone(identity(b, name, dtype))
    step = lambda s, i: alone(term(i)) if s is empty else join(s, alone(term(i)))  # noqa: E731
    extreme, signs, lost = _in_runs(b, lengths, cost, empty, step, join)
    return lost.where(math.nan, extreme.copysign(signs.bits_as(dtype)))


def reduce(b: Builder, node: Node, *args: Array, combine: Any = None) -> list[Array]:
    """With a region, `combine` applies it, and the second half of `args` start the results."""
    (name, axes), outs = node.attr, node.outs
    sources = args[: len(outs)] if combine else args
    shape, dtype = sources[0].shape, sources[0].dtype
    lengths = [shape[k] for k in axes] or [1]
    cost = sum(source.cost for source in set(sources))
    cost += len(node.regions[0].nodes) if combine else 4 if name[:3] == "arg" else 1

    def compute(at: Position) -> State:
        def terms(inner: Position) -> State:
            kept, summed = iter(at), iter(inner)
            whole = tuple(next(summed if k in axes else kept) for k in range(len(shape)))
            return tuple(source.at(whole) for source in sources)

        if combine:
            first = tuple(arg.only() for arg in args[len(outs) :])
            add = lambda s, i: combine(*s, *terms(i))  # noqa: E731
            return _in_runs(b, lengths, cost, first, add, lambda s, t: combine(*s, *t))
        if name in ("argmax", "argmin"):
            first = identity(b, name[3:], dtype), b.constant(0, I32)
            step = lambda s, i: _extreme(name, s, terms(i)[0], b.integer(i[0]))  # noqa: E731
            return (_in_order(b, lengths, cost, first, step)[1].to(outs[0].dtype),)
        if name in ("max", "min") and dtype.kind == "f":
            return (_real_extreme(b, name, dtype, lengths, cost, lambda i: terms(i)[0]),)
        return _in_runs(
            b,
            lengths,
            cost,
            (identity(b, name, dtype),),
            lambda state, i: elementwise.apply((name,), *terms(i), *state),
            lambda x, y: elementwise.apply(("add" if name == "fma" else name,), *x, *y),
        )

    found = functools.cache(compute) if combine else compute  # with a region, it is stored at once
    # A loop is written once, but it is no cheaper to copy than its terms are to write out.
    written = min(cost * math.prod(lengths), arrays.UNROLLED_COST + cost)
    return [
        Lazy(*out.type, lambda at, k=k: found(at)[k], args, written)  # type: ignore[misc]
        for k, out in enumerate(outs)
    ]


def scatter(b: Builder, node: Node, target: Buffer, *args: Array) -> None:
    (axes, combine), (update, allowed, *starts) = node.attr, args
    cost = sum(arg.cost for arg in args) + GATHER_COST * (1 + 2 * bool(starts))
    for at in nest(b, update.shape, arrays.axes_within(update.shape, cost)):
        index = flat(_through(axes, starts, at), node.outs[0].shape)
        old, new = b.load(target, index), update.at(at)
        new = elementwise.apply((combine,), old, new)[0] if combine else new
        b.store(target, index, allowed.at(at).where(new, old))


def assemble(b: Builder, node: Node, *pieces: Array) -> list[Array]:
    shape, dtype = node.outs[0].type
    target = b.buffer(math.prod(shape), dtype)
    for group in arrays.by_shape(pieces):
        members = [pieces[k] for k in group]
        for at in nest(b, members[0].shape, unrolled_axes(members[0].shape, members)):
            for k in group:
                b.store(target, flat(_through(node.attr[k], (), at), shape), pieces[k].at(at))
    return [arrays.held_in(b, target, shape)]
