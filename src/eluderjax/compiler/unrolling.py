"""Unroll and jam: a few passes of an inner loop run side by side.

A cipher or a polynomial is one long chain, in which each step waits for the last. A processor looks
too short a way ahead to start on the next pass, so the passes are interleaved here.
"""

import copy
from collections import defaultdict
from collections.abc import Container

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
)

FEWEST_STATEMENTS, MOST_STATEMENTS = 3, 800  # in a pass, and in all that run side by side
MOST_PASSES, SHORT_LOOP = 5, 32
INDIRECT_COST = 30  # statements that a load or a store at a varying index may turn into


def jam(block: Block, varying: Container[object]) -> None:
    """A branch seldom runs, nor does a short loop outside all others, so those are left short."""
    statements: list[Statement] = []
    for s in block.statements:
        for inner in () if isinstance(s, If) and not isinstance(s, Instances) else blocks_of(s):
            jam(inner, varying)
        across = isinstance(s, For) and not block.alone  # a wide loop has longer vectors instead
        if across and is_inner(s) and (block.repeats or s.stop.low > SHORT_LOOP):
            statements += _jammed(s, block, varying)
        else:
            statements.append(s)
    block.statements = statements


def is_inner(loop: For) -> bool:
    """Whether it has constant bounds, and no loop or branch inside."""
    fixed = loop.start.op == loop.stop.op == "constant"
    return fixed and not any(map(blocks_of, loop.body.statements))


def carried(loop: For) -> set[Buffer]:
    """The buffers through which one pass of an inner loop may affect another."""
    addresses: dict[Buffer, list[Address]] = defaultdict(list)
    for buffer, address in filter(None, map(access, loop.body.statements)):
        addresses[buffer].append(address)

    def apart(buffer: Buffer) -> bool:
        terms, offsets = addresses[buffer][0].terms, [offset for _, offset in addresses[buffer]]
        moving = [(value, stride) for value, stride in terms if value.block is loop.body]
        return (
            all(address.terms == terms for address in addresses[buffer])
            and [value for value, _ in moving] == [loop.counter]
            and max(offsets) - min(offsets) < abs(moving[0][1]) * loop.step
        )

    return {s.buffer for s in loop.body.statements if isinstance(s, Store) and not apart(s.buffer)}


def _jammed(loop: For, block: Block, varying: Container[object]) -> list[Statement]:
    body, first, count = loop.body.statements, loop.start.low, loop.stop.low - loop.start.low
    shared, early = carried(loop), dict.fromkeys([loop.counter])
    for s in body:
        if isinstance(s, Value) and all(x in early or x.block is not s.block for x in operands(s)):
            if s.op != "load" or s.attr[0] not in shared:
                early[s] = None
        elif isinstance(s, Store) and s.buffer not in shared:
            shared.add(s.buffer)  # a later load must stay behind it
    addresses = [address for _, address in filter(None, map(access, body))]
    indirect = sum(any(x in varying for x, _ in address.terms) for address in addresses)
    most = min(MOST_STATEMENTS // (len(body) + INDIRECT_COST * indirect), MOST_PASSES, count)
    if len(early) < FEWEST_STATEMENTS or most < 2:
        return [loop]
    passes = min(range(most, 1, -1), key=lambda n: count % n)
    end = first + count - count % passes
    parts = range(first, end, passes), range(end, loop.stop.low)
    return [s for starts in parts for s in _passes(loop, block, starts, early)]


def _passes(loop: For, block: Block, starts: range, early: Container[object]) -> list[Statement]:
    """The passes from each start up to the next, with their early statements interleaved.

    One start needs no loop. Its addresses are then constant, so small buffers stay in registers.
    """
    if not starts:
        return []
    b, looped = loop.counter.builder, len(starts) > 1
    home, first = Block(block, True, len(starts)) if looped else block, 0 if looped else starts[0]
    statements: list[Statement] = []

    def made(like: Value, **changes: object) -> Value:
        value = copy.copy(like)
        for name, new in {"block": home, "number": next(b.numbers), **changes}.items():
            setattr(value, name, new)
        return value

    counter = made(loop.counter, low=starts[0], high=starts[-1])

    def copies(shift: int) -> dict:
        shifted = b.constant(shift, I32)
        if looped:
            statements.append(shifted := made(loop.counter, op="add", args=(counter, shifted)))
        new: dict = {loop.counter: shifted}

        def moved(address: Address) -> Address:
            terms = tuple(
                (counter if x is loop.counter else new.get(x, x), n)
                for x, n in address.terms
                if looped or x is not loop.counter
            )
            return Address(terms, address.offset + shift * dict(address.terms).get(loop.counter, 0))

        for s in loop.body.statements:
            if isinstance(s, Store):
                new[s] = Store(s.buffer, moved(s.address), new.get(s.value, s.value))
            elif isinstance(s, Value):
                attr = (s.attr[0], moved(s.attr[1])) if s.op == "load" else s.attr
                new[s] = made(s, args=tuple(new.get(x, x) for x in s.args), attr=attr)
        return new

    body, sources = loop.body.statements, [copies(first + shift) for shift in range(starts.step)]
    statements += [source[s] for s in body if s in early for source in sources]
    statements += [source[s] for source in sources for s in body if s not in early]
    if not looped:
        return statements
    home.statements = statements
    return [For(counter, b.integer(starts.start), b.integer(starts.stop), home, starts.step)]
