"""The interpreter of `kernels.formula`'s programs, on vectors."""

import math
from typing import Any

from eluderjax.kernels.cpu.functions import exp, expm1, log, log1p
from eluderjax.kernels.cpu.jit import called, inlined
from eluderjax.kernels.cpu.memory import Shape, advance, as_scalars
from eluderjax.kernels.cpu.vector import Vec, floor, lane, larger, smaller, sqrt, where
from eluderjax.kernels.formula import WIDTH, Op

(
    ADD, SUB, MUL, DIV, MAX, MIN, LT, LE, EQ, SELECT, SQRT, LOG, EXP, LOG1P, EXPM1, ERFC, FLOOR,
    REDUCE_MAX, REDUCE_SUM, CUMSUM,
) = map(int, Op)  # fmt: skip


@inlined
def _unless_nan(x: Vec, result: Vec) -> Vec:
    """The kernel's own functions assume a number, but a user's formula must keep its NaN."""
    return where(x == x, result, x)


@inlined
def _logarithm(x: Vec, result: Vec) -> Vec:
    """`result`, which is ln x for a finite x > 0, with what the others have."""
    edge = where(x == 0, x - math.inf, where(x > 0, x, math.nan))
    return where((x > 0) & (x < math.inf), result, edge)


@called
def run(shape: Shape, code: Any, length: int, memory: Any) -> None:
    zero, one = shape.zero, shape.zero + 1
    for step in range(length):
        row = advance(code, step * WIDTH)
        op, count, out = row[0], row[1], advance(memory, row[2])
        a, b, i, j = advance(memory, row[3]), advance(memory, row[5]), row[4], row[6]
        if op == ADD:
            for k in range(count):
                out[k] = a[k * i] + b[k * j]
        elif op == SUB:
            for k in range(count):
                out[k] = a[k * i] - b[k * j]
        elif op == MUL:
            for k in range(count):
                out[k] = a[k * i] * b[k * j]
        elif op == DIV:
            for k in range(count):
                out[k] = a[k * i] / b[k * j]
        elif op == MAX:
            for k in range(count):
                out[k] = _unless_nan(a[k * i], larger(a[k * i], b[k * j]))
        elif op == MIN:
            for k in range(count):
                out[k] = _unless_nan(a[k * i], smaller(a[k * i], b[k * j]))
        elif op <= EQ:
            for k in range(count):
                x, y = a[k * i], b[k * j]
                out[k] = where(x < y if op == LT else (x <= y if op == LE else x == y), one, 0)
        elif op == SELECT:
            for k in range(count):
                out[k] = where(a[k * i] > 0, memory[row[7] + k * row[8]], b[k * j])
        elif op == SQRT:
            for k in range(count):
                out[k] = sqrt(a[k])
        elif op == LOG:
            for k in range(count):
                out[k] = _logarithm(a[k], log(a[k]))
        elif op == EXP:
            for k in range(count):
                out[k] = _unless_nan(a[k], exp(a[k]))
        elif op == LOG1P:
            for k in range(count):
                out[k] = _logarithm(1 + a[k], log1p(a[k]))
        elif op == EXPM1:
            for k in range(count):
                out[k] = _unless_nan(a[k], expm1(a[k]))
        elif op == ERFC:
            for k in range(count):
                for n in range(shape.lanes):
                    as_scalars(out)[k * shape.lanes + n] = math.erfc(lane(a[k], n))
        elif op == FLOOR:
            for k in range(count):
                out[k] = floor(a[k])
        else:
            total = zero - (math.inf if op == REDUCE_MAX else 0.0)
            for k in range(count):
                x = a[k * i]
                total = _unless_nan(x, larger(x, total)) if op == REDUCE_MAX else total + x
                out[k if op == CUMSUM else 0] = total
