"""LLVM's text for loads and stores. Whatever an address holds, they stay inside its buffer."""

import functools
import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from eluderjax.compiler import storage
from eluderjax.compiler.instructions import Operand, Writer, constant, suffix, type_name, vector
from eluderjax.compiler.lanes import Lanes
from eluderjax.compiler.scalar import BOOL, I32, I64, Address, Block, Buffer, Routine, Value

# Where the lanes' addresses can take only so many values, each is tried with a whole vector.
MOST_BLENDED_LOADS, MOST_BLENDED_STORES = 12, 32
MOST_LANES = 8  # for more, the processor's own gather beats a load for each lane
_BYTE = np.dtype("i1")

Terms = Iterable[tuple[Value, int]]


class _Choices(NamedTuple):
    """An address as a uniform part, and a varying one that takes one of a few values."""

    uniform: Address
    varying: Operand
    values: range


class Memory:
    def __init__(
        self,
        writer: Writer,
        routine: Routine,
        lanes: Lanes,
        width: int,
        operand: Callable[[Value, int], Operand],
    ) -> None:
        self._writer, self._varying, self._width, self._operand = (
            writer,
            lanes.varying,
            width,
            operand,
        )
        registers, self._offsets, self.scratch_bytes = storage.plan(routine, self.element_bytes)
        self._registers = dict.fromkeys(registers)
        self.tables: dict[str, None] = {}
        self.wide: dict[Value, Operand] = {}  # the counters of loops, in 64 bits
        self.prologue: list[str] = []  # for the function's first block
        for buffer in registers:
            kind = type_name(self._held_as(buffer), self._lanes(buffer))
            self.prologue += [f"%{buffer}.{k} = alloca {kind}" for k in range(buffer.size)]

    def enter(self, block: Block) -> None:
        """Tell LLVM that this block's registers keep nothing from its last run."""
        for buffer in self._registers:
            if buffer.block is block:
                kind = type_name(self._held_as(buffer), self._lanes(buffer))
                names = (f"%{buffer}.{k}" for k in range(buffer.size))
                self._writer.lines += [
                    f"store {kind} zeroinitializer, ptr {name}" for name in names
                ]

    def load(self, buffer: Buffer, address: Address) -> Operand:
        w, dtype = self._writer, self._held_as(buffer)
        if self._is_uniform(address):
            held = self._load_one(buffer, address)
        elif choices := self._choices(buffer, address, MOST_BLENDED_LOADS):
            for k, (chosen, at) in enumerate(self._each(choices)):
                one = self._load_one(buffer, at)
                one = one if one.lanes else w.splat(one, self._width)
                held = w.op("select", chosen, one, held) if k else one
        elif buffer in self._varying and _is_inside(buffer, address) and self._width <= MOST_LANES:
            held = self._lane_by_lane(buffer, address)
        else:
            held = self._gather(self._pointers(buffer, address), dtype)
        if dtype == buffer.dtype:
            return held
        return w.op("ne", held, 0) if dtype == _BYTE else w.op("lt", held, 0)

    def store(self, buffer: Buffer, address: Address, value: Value, mask: Operand | None) -> None:
        w, dtype = self._writer, self._held_as(buffer)
        lanes = self._lanes(buffer) if self._is_uniform(address) else self._width
        new = w.cast("zext" if dtype == _BYTE else "sext", self._operand(value, lanes), dtype)
        if self._is_uniform(address):
            self._store_one(buffer, address, new, mask, value.op == "select")
        elif choices := self._choices(buffer, address, MOST_BLENDED_STORES):
            for chosen, at in self._each(choices):
                self._store_one(buffer, at, new, w.op("and", chosen, mask) if mask else chosen)
        else:
            name = f"llvm.masked.scatter.{suffix(new)}.v{lanes}p0"
            pointers, everywhere = self._pointers(buffer, address), constant(1, BOOL, lanes)
            w.lines.append(w.call("void", name, new, pointers, "i32 1", mask or everywhere))

    def _lanes(self, buffer: Buffer) -> int:
        return self._width * (buffer in self._varying)

    def _held_as(self, buffer: Buffer) -> np.dtype:
        """A vector of booleans is held as wide as the numbers that it will choose between."""
        if buffer.dtype != BOOL:
            return buffer.dtype
        return I32 if buffer in self._varying else _BYTE

    def element_bytes(self, buffer: Buffer) -> int:
        return self._held_as(buffer).itemsize * (self._lanes(buffer) or 1)

    def _is_uniform(self, address: Address) -> bool:
        return not any(value in self._varying for value, _ in address.terms)

    def _load_one(self, buffer: Buffer, address: Address) -> Operand:
        dtype, lanes = self._held_as(buffer), self._lanes(buffer)
        text = f"load {type_name(dtype, lanes)}, ptr {self._pointer(buffer, address)}"
        return self._writer.value(text, dtype, lanes)

    def _store_one(
        self, buffer: Buffer, at: Address, new: Operand, mask: Operand | None, blend: bool = False
    ) -> None:
        new = self._writer.op("select", mask, new, self._load_one(buffer, at)) if mask else new
        # Of a plain store of a blend, LLVM would make a masked store, which is slow on AMD's Zen.
        store = "store volatile" if (mask or blend) and buffer not in self._registers else "store"
        self._writer.lines.append(f"{store} {new}, ptr {self._pointer(buffer, at)}")

    def _lane_by_lane(self, buffer: Buffer, address: Address) -> Operand:
        """Each lane takes its own part of a whole vector. A row's elements share the addresses."""
        w, width, dtype = self._writer, self._width, self._held_as(buffer)
        uniform, varying = self._parts(address)
        base, index = self._pointer(buffer, uniform._replace(offset=0)), self._sum(varying, width)
        size, kind, held = self.element_bytes(buffer), type_name(dtype, width), "poison"
        for lane in range(width):
            own = w.convert(w.value(f"extractelement {index}, i32 {lane}", I32, 0), I64)
            row = w.define(f"getelementptr [{size} x i8], ptr {base}, {own}")
            pointer = w.define(f"getelementptr i8, ptr {row}, i64 {size * address.offset}")
            whole = w.define(f"load volatile {kind}, ptr {pointer}")
            order = vector([k + width * (k == lane) for k in range(width)], I32)
            held = w.define(f"shufflevector {kind} {held}, {kind} {whole}, {order}")
        return Operand(held, dtype, width)

    def _gather(self, pointers: str, dtype: np.dtype) -> Operand:
        blank, everywhere = Operand("poison", dtype, self._width), constant(1, BOOL, self._width)
        name = f"llvm.masked.gather.{suffix(blank)}.v{self._width}p0"
        text = self._writer.call(blank.type, name, pointers, "i32 1", everywhere, blank)
        return self._writer.value(text, dtype, self._width)

    def _base(self, buffer: Buffer) -> str:
        if buffer.table is not None:
            dtype = self._held_as(buffer)
            numbers = ", ".join(str(constant(number, dtype)) for number in buffer.table)
            kind = f"[{buffer.size} x {type_name(dtype)}]"
            self.tables[f"@{buffer} = private constant {kind} [{numbers}]"] = None
            return f"@{buffer}"
        if buffer.argument is None:
            return self._advance("%scratch", 1, constant(self._offsets[buffer], I64))
        w = self._writer
        base = w.define(
            f"load ptr, ptr {w.define(f'getelementptr ptr, ptr %arrays, i64 {buffer.argument}')}"
        )
        row = buffer.size * buffer.dtype.itemsize
        return self._advance(base, row, Operand("%first", I64)) if buffer.batched else base

    def _advance(self, pointer: str, size: int, count: Operand) -> str:
        return self._writer.define(f"getelementptr inbounds [{size} x i8], ptr {pointer}, {count}")

    def _pointer(self, buffer: Buffer, address: Address) -> str:
        if buffer in self._registers:
            return f"%{buffer}.{address.offset}"
        pointer, size = self._base(buffer), self.element_bytes(buffer)
        if not _is_inside(buffer, address):
            index = self._clamped(buffer, address, 0)
            return self._advance(pointer, size, self._writer.cast("zext", index, I64))
        for value, stride in address.terms:
            count = self.wide.get(value) or self._writer.convert(self._operand(value, 0), I64)
            pointer = self._writer.define(
                f"getelementptr i8, ptr {pointer}, {self._writer.op('mul', count, size * stride)}"
            )
        return self._writer.define(f"getelementptr i8, ptr {pointer}, i64 {size * address.offset}")

    def _pointers(self, buffer: Buffer, address: Address) -> str:
        """Each lane's own pointer, as a uniform one and a vector of 32-bit steps from it."""
        w, width = self._writer, self._width
        if _is_inside(buffer, address):
            uniform, varying = self._parts(address)
            base, index = self._pointer(buffer, uniform), self._sum(varying, width)
        else:
            base, index = self._base(buffer), self._clamped(buffer, address, width)
        if buffer in self._varying:
            index = w.op("add", w.op("mul", index, width), vector(range(width), I32))
        text = f"getelementptr {type_name(self._held_as(buffer))}, ptr {base}, {index}"
        return f"<{width} x ptr> {w.define(text)}"

    def _parts(self, address: Address) -> tuple[Address, list[tuple[Value, int]]]:
        uniform = tuple(term for term in address.terms if term[0] not in self._varying)
        return Address(uniform, address.offset), [t for t in address.terms if t not in uniform]

    def _sum(self, terms: Terms, lanes: int) -> Operand:
        w = self._writer
        products = [w.op("mul", w.convert(self._operand(x, lanes), I32), n) for x, n in terms]
        return functools.reduce(functools.partial(w.op, "add"), products, constant(0, I32, lanes))

    def _clamped(self, buffer: Buffer, address: Address, lanes: int) -> Operand:
        index = self._writer.op("add", self._sum(address.terms, lanes), address.offset)
        return self._writer.op("min", self._writer.op("max", index, 0), buffer.size - 1)

    def _choices(self, buffer: Buffer, address: Address, most: int) -> _Choices | None:
        uniform, varying = self._parts(address)
        (low, high), step = _bounds(varying), math.gcd(*(stride for _, stride in varying))
        if not uniform.terms:
            low = max(low, -(address.offset // step) * step)
            high = min(high, buffer.size - 1 - address.offset)
        if buffer.batched or not 0 <= (high - low) // step < most:
            return None
        return _Choices(uniform, self._sum(varying, self._width), range(low, high + 1, step))

    def _each(self, choices: _Choices) -> Iterable[tuple[Operand, Address]]:
        terms, offset = choices.uniform
        for k in choices.values:
            yield self._writer.op("eq", choices.varying, k), Address(terms, offset + k)


def _bounds(terms: Terms) -> tuple[int, int]:
    ends = [sorted((stride * value.low, stride * value.high)) for value, stride in terms]
    return sum(low for low, _ in ends), sum(high for _, high in ends)


def _is_inside(buffer: Buffer, address: Address) -> bool:
    """Only the scheduler's own copies address the rows of a batch, and those are always right."""
    low, high = _bounds(address.terms)
    return buffer.batched or 0 <= low + address.offset <= high + address.offset < buffer.size
