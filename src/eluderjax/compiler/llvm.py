"""A `Routine` as LLVM's text, with one instance in each lane of a vector.

    run(arrays, scratch, start, end, stop)

plays the instances from `start` up to `end`, a vector at a time. `arrays` points to the pointers
of the routine's arguments. Spare lanes repeat the last instance. Once the byte at `stop` is set,
it returns soon, and leaves its results undefined.
"""

from collections import Counter
from typing import NamedTuple

from eluderjax.compiler import lanes as analysis
from eluderjax.compiler import unrolling
from eluderjax.compiler.instructions import Operand, Writer, constant, vector
from eluderjax.compiler.memory import Memory
from eluderjax.compiler.scalar import (
    BOOL,
    F32,
    F64,
    I32,
    I64,
    Block,
    For,
    If,
    Routine,
    Statement,
    Store,
    Value,
    While,
    access,
    blocks_of,
)
from eluderjax.compiler.target import ENTRY, Target

UNCHECKED_WORK = 10**6  # operations that a counted loop may take without a look at `stop`
CACHE_BYTES = 2**14  # half of a small first-level cache, which the rest of a program shares
_PARAMETERS = "ptr %arrays, ptr %scratch, i64 %start, i64 %end, ptr %stop"
_ALIGNED = '"frame-pointer"="all"'  # without one, a spilled vector may straddle two cache lines


class Module(NamedTuple):
    text: str
    lanes: int
    scratch_bytes: int


def render(routine: Routine, target: Target, width: int | None = None) -> Module:
    lanes = analysis.analyse(routine)
    types = Counter(x.dtype for x in lanes.varying if isinstance(x, Value))
    width = width or target.vector_bytes // (8 if types[F64] > types[F32] else 4)
    function = _Function(routine, lanes, width)
    declarations, flush, restore = target.flushing_subnormals()
    lines = [
        declarations,
        *function.writer.declarations,
        *function.memory.tables,
        f"define internal void @instances({_PARAMETERS}) noinline nounwind {_ALIGNED} {{",
        *function.memory.prologue,
        *function.writer.lines,
        "}",
        f"define void @{ENTRY}({_PARAMETERS}) nounwind {{",
        *(flush, f"call void @instances({_PARAMETERS})", restore, "ret void"),
        "}",
    ]
    return Module("\n".join(lines), width, function.memory.scratch_bytes)


class _Function:
    def __init__(self, routine: Routine, lanes: analysis.Lanes, width: int) -> None:
        self.writer = w = Writer()
        self.memory = Memory(w, routine, lanes, width, self._operand)
        self._lanes, self._width = lanes, width
        self._defined: dict[
            Value, tuple[Operand, int]
        ] = {}  # and the line that ends its definition
        self._splats: dict[Value, Operand] = {}
        self._mask: Operand | None = None  # the lanes that are active, unless all are
        self._done = w.name()
        position = self._variable(Operand("%start", I64))
        again = self._start()
        w.lines.append(f"%first = load i64, ptr {position}")
        self._continue_if(w.op("lt", Operand("%first", I64), Operand("%end", I64)), self._done)
        self._look_at_stop()
        self._block(routine.body)
        w.lines.append(f"store {w.op('add', Operand('%first', I64), width)}, ptr {position}")
        self._jump(again, self._done)
        w.lines.append("ret void")

    def _operand(self, value: Value, lanes: int) -> Operand:
        if value.op == "constant":
            return constant(value.attr, value.dtype, lanes)
        own, line = self._defined[value]
        if own.lanes == lanes:
            return own
        if value not in self._splats:  # beside its definition, so that it serves every use
            lines = self.writer.lines
            count = len(lines)
            self._splats[value] = self.writer.splat(own, lanes)
            lines[line] += "\n" + "\n".join(lines[count:])
            del lines[count:]
        return self._splats[value]

    def _width_of(self, value: Value) -> int:
        return self._width * (value in self._lanes.varying)

    def _own(self, value: Value) -> Operand:
        return self._operand(value, self._width_of(value))

    def _define(self, value: Value, operand: Operand) -> None:
        self._defined[value] = operand, len(self.writer.lines) - 1

    def _variable(self, first: Operand) -> str:
        self.memory.prologue.append(f"{(name := self.writer.name())} = alloca {first.type}")
        self.writer.lines.append(f"store {first}, ptr {name}")
        return name

    def _jump(self, to: str, following: str) -> None:
        self.writer.lines += [f"br label {to}", f"{following[1:]}:"]

    def _start(self) -> str:
        self._jump(label := self.writer.name(), label)
        return label

    def _continue_if(self, condition: Operand, otherwise: str) -> None:
        label = self.writer.name()
        self.writer.lines += [f"br {condition}, label {label}, label {otherwise}", f"{label[1:]}:"]

    def _look_at_stop(self) -> None:
        flag = self.writer.define("load volatile i8, ptr %stop")
        self._continue_if(self.writer.value(f"icmp eq i8 {flag}, 0", BOOL, 0), self._done)

    def _block(self, block: Block) -> None:
        self.memory.enter(block)
        for s in block.statements:
            if isinstance(s, Value):
                self._define(s, self._value(s))
            elif isinstance(s, Store):
                mask = self._mask if s in self._lanes.masked else None
                self.memory.store(s.buffer, s.address, s.value, mask)
            else:
                mask, after = self._mask, self.writer.name()
                write = {For: self._for, If: self._if, While: self._while}[type(s)]
                self._jump(write(s, after), after)  # type: ignore[operator]
                self._mask = mask

    def _value(self, value: Value) -> Operand:
        w, op, lanes = self.writer, value.op, self._width_of(value)
        if op == "load":
            return self.memory.load(*value.attr)
        if op == "lane":
            left = w.op("min", w.op("sub", Operand("%end", I64), Operand("%first", I64)), lanes)
            last = w.splat(w.op("sub", w.convert(left, I32), 1), lanes)
            return w.op("min", vector(range(lanes), I32), last)
        args = [self._operand(arg, lanes) for arg in value.args]
        if op == "convert":
            return w.convert(args[0], value.dtype)
        return w.cast(op, args[0], value.dtype) if op == "bitcast" else w.op(op, *args)

    def _narrow(self, condition: Value, otherwise: str) -> None:
        """Go on with the lanes where the condition holds, if there are any."""
        holds = self._own(condition)
        if holds.lanes:
            holds = self._mask = self.writer.op("and", self._mask, holds) if self._mask else holds
        self._continue_if(self.writer.any(holds), otherwise)

    def _if(self, s: If, after: str) -> str:
        self._narrow(s.condition, after)
        self._block(s.body)
        return after

    def _for(self, s: For, after: str) -> str:
        w = self.writer
        start, stop = (w.convert(self._own(end), I64) for end in (s.start, s.stop))
        step = constant(s.step, I64)
        if swings := self._overflows_cache(s):
            start, stop, step = self._either_way(start, stop, step)
        position = self._variable(start)
        again = self._start()
        counter = w.value(f"load i64, ptr {position}", I64, 0)
        self._continue_if(w.op("ne" if swings else "lt", counter, stop), after)
        self._define(s.counter, counter._replace(name=w.convert(counter, I32).name, dtype=I32))
        self.memory.wide[s.counter] = counter
        if _work(s) > UNCHECKED_WORK:
            self._look_at_stop()
        self._block(s.body)
        w.lines.append(f"store i64 {w.define(f'add nsw {counter}, {step.name}')}, ptr {position}")
        return again

    def _overflows_cache(self, s: For) -> bool:
        """Whether its passes may run in any order, and touch about what the first cache holds."""
        if not unrolling.is_inner(s) or unrolling.carried(s):
            return False
        touched = set(filter(None, map(access, s.body.statements)))
        each = sum(self.memory.element_bytes(buffer) for buffer, _ in touched)
        return (s.stop.low - s.start.low) // s.step * each > CACHE_BYTES

    def _either_way(self, start: Operand, stop: Operand, step: Operand) -> list[Operand]:
        """The loop runs back and forth by turns, so it starts with what is still in the cache."""
        w, flag = self.writer, self.writer.name()
        self.memory.prologue += [f"{flag} = alloca i1", f"store i1 0, ptr {flag}"]
        back = w.value(f"load i1, ptr {flag}", BOOL, 0)
        w.lines.append(f"store {w.op('xor', back, 1)}, ptr {flag}")
        turned = w.op("sub", stop, step), w.op("sub", start, step), w.op("sub", 0, step)
        pairs = zip(turned, (start, stop, step), strict=True)
        return [w.op("select", back, *pair) for pair in pairs]

    def _while(self, s: While, after: str) -> str:
        w, lanes = self.writer, self._width_of(s.condition)
        active = self._variable(self._mask or constant(1, BOOL, lanes)) if lanes else None
        again = self._start()
        if active:
            self._mask = w.value(f"load <{lanes} x i1>, ptr {active}", BOOL, lanes)
        self._block(s.test)
        self._narrow(s.condition, after)
        self._look_at_stop()
        self._block(s.body)
        if active:
            w.lines.append(f"store {self._mask}, ptr {active}")
        return again


def _work(statement: Statement) -> int:
    inside = sum(_work(s) for block in blocks_of(statement) for s in block.statements)
    if isinstance(statement, For):
        inside *= (statement.stop.high - statement.start.low) // statement.step
    return 1 + inside
