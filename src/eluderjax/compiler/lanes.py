"""Which values and buffers differ between the instances that share a vector.

The terms are those of Pharr and Mark (2012), "ispc: A SPMD compiler for high-performance CPU
programming". What is the same in all lanes is uniform, and is computed once. The rest is varying.
A branch or a loop whose condition varies runs if any lane wants it, under a mask of those lanes.
"""

from collections import defaultdict
from typing import NamedTuple

from eluderjax.compiler.scalar import (
    Block,
    Buffer,
    If,
    Routine,
    Store,
    Value,
    While,
    access,
    blocks_of,
    operands,
    walk,
)


class Lanes(NamedTuple):
    """A varying buffer holds a vector for each element. The caller's arrays hold plain numbers."""

    varying: set[Value | Buffer]
    masked: set[Store]  # the stores that must leave inactive lanes as they are


def analyse(routine: Routine) -> Lanes:
    statements = list(walk(routine.body.statements))
    holders = {block: s for s in statements if isinstance(s, If | While) for block in blocks_of(s)}
    readers: dict[Buffer, set[Block]] = defaultdict(set)
    for s in statements:
        if isinstance(s, Value) and s.op == "load":
            readers[s.attr[0]].add(s.block)

    def guards(buffer: Buffer, block: Block) -> list[Value]:
        """The conditions under which a store in this block is hidden from some of its readers."""
        found = []
        while block.depth > buffer.block.depth and block.parent:
            holder = holders.get(block)
            # A lane that has left a loop for good never reads what only that loop reads.
            private = isinstance(holder, While) and block.parent is buffer.block
            if holder and not (private and all(_is_in(r, holder) for r in readers[buffer])):
                found.append(holder.condition)
            block = block.parent
        return found

    follows: dict[Value | Buffer, list[Value | Buffer]] = defaultdict(list)
    conditions: dict[Store, list[Value]] = {}
    for block in (routine.body, *(block for s in statements for block in blocks_of(s))):
        for s in block.statements:
            if isinstance(s, Value):
                for source in (*operands(s), *(access(s) or ())[:1]):
                    follows[source].append(s)
            elif isinstance(s, Store) and s.buffer.argument is None:
                conditions[s] = guards(s.buffer, block)
                for source in (*operands(s), *conditions[s]):
                    follows[source].append(s.buffer)
    waiting: list[Value | Buffer] = [
        s for s in statements if isinstance(s, Value) and s.op == "lane"
    ]
    varying: set[Value | Buffer] = set()
    while waiting:
        if (item := waiting.pop()) not in varying:
            varying.add(item)
            waiting += follows[item]
    return Lanes(varying, {s for s, found in conditions.items() if not varying.isdisjoint(found)})


def _is_in(block: Block, holder: If | While) -> bool:
    while block.depth > holder.body.depth and block.parent:
        block = block.parent
    return block in blocks_of(holder)
