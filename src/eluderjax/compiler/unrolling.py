"""Unroll and jam: a few passes of a loop run side by side.

A cipher or a polynomial is one long chain, in which each step waits for the last. A processor looks
too short a way ahead to start on the next pass, so the passes are interleaved here. The passes
of a loop around a sum also share its loads, which is how a product of matrices is tiled.
"""

import copy
from collections import defaultdict
from collections.abc import Container, Iterator
from typing import Any

from eluderjax.compiler.scalar import (
    I32,
    Address,
    Block,
    Buffer,
    For,
    If,
    Instances,
    Statement,
    Store,
    Value,
    access,
    blocks_of,
    operands,
    span,
    walk,
)

FEWEST_STATEMENTS, MOST_STATEMENTS = 3, 800  # in a pass, and in all that run side by side
MOST_PASSES, SHORT_LOOP = 5, 32
MOST_NESTED, MOST_SUMS = 400, 8  # statements and running sums of outer passes side by side
ENOUGH_SUMS = 4  # in one pass, to keep a processor busy
WIDE_REGISTERS = 4  # that a wide loop is likely to take for each sum
INDIRECT_COST = 30  # statements that a load or a store at a varying index may turn into


def jam(block: Block, varying: Container[object]) -> None:
    _jam_outer(block)
    _jam_inner(block, varying)


def _jam_inner(block: Block, varying: Container[object]) -> None:
    """A branch seldom runs, nor does a short loop outside all others, so those are left short."""
    statements: list[Statement] = []
    for s in block.statements:
        for inner in () if isinstance(s, If) and not isinstance(s, Instances) else blocks_of(s):
            _jam_inner(inner, varying)
        across = not block.alone  # a wide loop has longer vectors instead
        if (
            across
            and isinstance(s, For)
            and is_inner(s)
            and (block.repeats or s.stop.low > SHORT_LOOP)
        ):
            statements += _jammed(s, block, varying)
        else:
            statements.append(s)
    block.statements = statements


def _jam_outer(block: Block) -> None:
    """Passes that read the same elements in a loop of their own share it, as in a product."""
    statements: list[Statement] = []
    for s in block.statements:
        for inner in blocks_of(s):
            _jam_outer(inner)
        statements += _in_tiles(s, block) if isinstance(s, For) and _is_nest(s) else [s]
    block.statements = statements


def _is_nest(loop: For) -> bool:
    holders = [s for s in walk([loop]) if blocks_of(s)]
    counted = all(isinstance(s, For) and s.start.op == s.stop.op == "constant" for s in holders)
    return (
        counted and len(holders) > 1 and not loop.is_wide and not any(map(blocks_of, _late(loop)))
    )


def _in_tiles(loop: For, block: Block) -> list[Statement]:
    body = list(walk(loop.body.statements))
    own = _own(loop)
    deepest = [
        s
        for inner in body
        if isinstance(inner, For) and is_inner(inner)
        for s in inner.body.statements
    ]
    loads = [s for s in deepest if isinstance(s, Value) and s.op == "load"]
    if 2 * len(loads) < len(deepest) or all(s in own or not s.attr[1].terms for s in loads):
        return [loop]
    sums = {s.buffer for s in deepest if isinstance(s, Store) and s.buffer in own}
    wide = loop.body.wide is not None or any(isinstance(s, For) and s.is_wide for s in body)
    room = MOST_SUMS // max(len(sums) * (WIDE_REGISTERS if wide else 1), 1)
    most = min(MOST_NESTED // len(body), room, MOST_PASSES)
    return _unrolled(loop, block, most) if sums else [loop]


def _own(loop: For) -> set[object]:
    """The buffers and statements of which each pass needs its own."""
    body = list(walk(loop.body.statements))
    written = {s.buffer for s in body if isinstance(s, Store)}
    own: set[object] = {loop.counter, *(b for b in written if b.block.depth >= loop.body.depth)}
    for s in body:
        if not written.isdisjoint(access(s) or ()) or not own.isdisjoint(operands(s)):
            own.add(s)
    return own


def is_inner(loop: For) -> bool:
    """Whether it has constant bounds, and no loop or branch inside."""
    fixed = loop.start.op == loop.stop.op == "constant"
    return fixed and not any(map(blocks_of, loop.body.statements))


def carried(loop: For) -> set[Buffer]:
    """The buffers through which one pass of a loop may affect another."""
    body = list(walk(loop.body.statements))
    addresses: dict[Buffer, list[Address]] = defaultdict(list)
    for buffer, address in filter(None, map(access, body)):
        addresses[buffer].append(address)

    def apart(buffer: Buffer) -> bool:
        """Whether the counter's stride is longer than the span of all that else moves."""
        fixed, strides, ends = set(), set(), list[int]()
        for terms, offset in addresses[buffer]:
            inner = {x: n for x, n in terms if x.block.depth >= loop.body.depth}
            fixed.add(tuple(term for term in terms if term[0] not in inner))
            strides.add(inner.pop(loop.counter, 0))
            if any(x.op != "counter" for x in inner):
                return False
            ends += (offset + end for end in span(inner.items()))
        return len(fixed) == len(strides) == 1 and max(ends) - min(ends) < abs(*strides) * loop.step

    written = {s.buffer for s in body if isinstance(s, Store)}
    return {
        buffer for buffer in written if buffer.block.depth < loop.body.depth and not apart(buffer)
    }


def _jammed(loop: For, block: Block, varying: Container[object]) -> list[Statement]:
    body = loop.body.statements
    addresses = [address for _, address in filter(None, map(access, body))]
    indirect = sum(any(x in varying for x, _ in address.terms) for address in addresses)
    most = min(MOST_STATEMENTS // (len(body) + INDIRECT_COST * indirect), MOST_PASSES)
    sums = {s.buffer for s in body if isinstance(s, Store) and not s.address.terms}
    worthwhile = len(body) - len(_late(loop)) >= FEWEST_STATEMENTS and len(sums) < ENOUGH_SUMS
    return _unrolled(loop, block, most) if worthwhile else [loop]


def _late(loop: For) -> set[Statement]:
    """The statements of a pass that must wait for the pass before it."""
    written = {s.buffer for s in walk([loop]) if isinstance(s, Store)}
    shared, late = carried(loop), set[Statement]()
    for s in loop.body.statements:
        touched = {buffer for buffer, _ in filter(None, map(access, walk([s])))}
        if touched & shared or any(x in late for inner in walk([s]) for x in operands(inner)):
            late.add(s)
            shared |= touched & written
    return late


def _unrolled(loop: For, block: Block, most: int) -> list[Statement]:
    """Up to `most` passes side by side."""
    shifts = range(loop.start.low, loop.stop.low, loop.step)
    if (most := min(most, len(shifts))) < 2:
        return [loop]
    passes = min(range(most, 1, -1), key=lambda n: len(shifts) % n)
    whole = len(shifts) - len(shifts) % passes
    parts = (shifts[:whole:passes], shifts[:passes]), (shifts[whole:][:1], shifts[whole:])
    return [s for part in parts if part[0] for s in _Copies(loop, block, *part).written()]


class _Copies:
    """Some passes of a loop, which a new loop repeats from each of `starts`.

    One start needs no loop. Its addresses are then constant, so small buffers stay in registers.
    """

    def __init__(self, loop: For, block: Block, starts: range, passes: range) -> None:
        self._loop, self._starts, self._builder = loop, starts, loop.counter.builder
        self._own = _own(loop)
        self._looped = len(starts) > 1
        self._home = Block(block, True, len(starts)) if self._looped else block
        self._counter = self._made(loop.counter, self._home, low=starts[0], high=starts[-1])
        self._shifts = [k - starts[0] * self._looped for k in passes]
        self._blocks = {loop.body: self._home}
        self._names: list[dict] = [{} for _ in passes]

    def written(self) -> list[Statement]:
        loop, b, statements = self._loop, self._builder, list[Statement]()
        late = _late(loop)
        for names, shift in zip(self._names, self._shifts, strict=True):
            names[loop.counter] = b.constant(shift, I32)
            if self._looped:
                args = self._counter, names[loop.counter]
                names[loop.counter] = self._made(loop.counter, self._home, op="add", args=args)
                statements.append(names[loop.counter])
        statements += self._interleaved([s for s in loop.body.statements if s not in late])
        for k in range(len(self._names)):
            statements += (self._copy(s, k) for s in loop.body.statements if s in late)
        if not self._looped:
            return statements
        self._home.statements, starts = statements, self._starts
        return [
            For(
                self._counter, b.integer(starts[0]), b.integer(starts.stop), self._home, starts.step
            )
        ]

    def _interleaved(self, statements: list[Statement]) -> Iterator[Statement]:
        for s in statements:
            if s in self._own:
                yield from (self._copy(s, k) for k in range(len(self._names)))
            elif isinstance(s, For):
                yield self._nested(s)
            else:
                yield self._for_all(s, self._copy(s, 0))

    def _nested(self, loop: For) -> For:
        body = self._blocks[loop.body] = Block(
            self._home_of(loop.body.parent), True, loop.body.passes
        )
        counter = self._for_all(loop.counter, self._made(loop.counter, body))
        body.wide = counter if loop.is_wide else body.wide
        body.statements = list(self._interleaved(loop.body.statements))
        return For(counter, loop.start, loop.stop, body, loop.step)

    def _for_all(self, old: Statement, new: Any) -> Any:
        for names in self._names:
            names[old] = new
        return new

    def _copy(self, s: Any, k: int) -> Statement:
        names = self._names[k]
        if isinstance(s, Store):
            return Store(*self._moved(s.buffer, s.address, k), names.get(s.value, s.value))
        attr = self._moved(s.attr[0], s.attr[1], k) if s.op == "load" else s.attr
        args = tuple(names.get(x, x) for x in s.args)
        names[s] = self._made(s, self._home_of(s.block), args=args, attr=attr)
        return names[s]

    def _moved(self, buffer: Buffer, address: Address, k: int) -> tuple[Buffer, Address]:
        names, counter = self._names[k], self._loop.counter
        if buffer in self._own and buffer not in names:
            names[buffer] = self._made(buffer, self._home_of(buffer.block))
        terms = tuple(
            (self._counter if x is counter else names.get(x, x), n)
            for x, n in address.terms
            if self._looped or x is not counter
        )
        offset = address.offset + self._shifts[k] * dict(address.terms).get(counter, 0)
        return names.get(buffer, buffer), Address(terms, offset)

    def _home_of(self, block: Any) -> Block:
        """The new block for an old one, whose statements may have moved to the block around it."""
        return self._blocks.get(block) or self._home_of(block.parent)

    def _made(self, like: Any, block: Block, **changes: object) -> Any:
        new = copy.copy(like)
        for name, value in {
            "block": block,
            "number": next(self._builder.numbers),
            **changes,
        }.items():
            setattr(new, name, value)
        return new
