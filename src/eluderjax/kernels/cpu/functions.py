"""Logarithms, exponentials and divergences on vectors."""

import math
from typing import Any

from llvmlite import ir
from numba.extending import intrinsic

from eluderjax.classes.divergences import CLOSE, LOG_ZERO, atanh_series
from eluderjax.kernels.cpu.jit import inlined
from eluderjax.kernels.cpu.vector import Vec, absolute, llvm_call, where


def constant(like: Any, value: Any) -> Any:
    return ir.Constant(like.type, [value] * like.type.count)


def horner(builder: Any, x: Any, coefficients: list[float]) -> Any:
    total = constant(x, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = llvm_call(builder, "fmuladd", total, x, constant(x, coefficient))
    return total


@intrinsic
def log(_: Any, x: Any) -> Any:
    """ln x for positive normal x = m·2ᵉ, with m in [√½, √2) and ln m = 2 atanh((m − 1)/(m + 1))."""
    width = x.element.bitwidth
    mantissa, root_half, terms = (
        (23, 0x3F3504F3, 5) if width == 32 else (52, 0x3FE6A09E667F3BCD, 11)
    )

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        (value,) = args
        raw = builder.bitcast(value, ir.VectorType(ir.IntType(width), x.lanes))
        shift = constant(raw, mantissa)
        exponent = builder.ashr(builder.sub(raw, constant(raw, root_half)), shift)
        m = builder.bitcast(builder.sub(raw, builder.shl(exponent, shift)), value.type)
        s = builder.fdiv(builder.fsub(m, constant(m, 1.0)), builder.fadd(m, constant(m, 1.0)))
        series = horner(builder, builder.fmul(s, s), [2 / (2 * n + 1) for n in range(terms)])
        power = builder.sitofp(exponent, value.type)
        rest = builder.fmul(s, series)
        return llvm_call(builder, "fmuladd", power, constant(m, math.log(2)), rest)

    return x(x), emit


@intrinsic
def exp(_: Any, x: Any) -> Any:
    """eˣ = 2ⁿeʳ with |r| ≤ ½ ln 2. It is 0 below the normal numbers, and stops at the largest."""
    width = x.element.bitwidth
    mantissa, reach, terms = (23, 87.0, 8) if width == 32 else (52, 708.0, 14)
    high = 0.693359375  # the leading bits of ln 2, so that n·high is exact
    low = -2.1219444005469058e-4  # ln 2 − high

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        (value,) = args

        def fma(a: Any, b: float, c: Any) -> Any:
            return llvm_call(builder, "fmuladd", a, constant(a, b), c)

        top, rounder = constant(value, reach), constant(value, 1.5 * 2**mantissa)
        capped = builder.select(builder.fcmp_ordered(">", value, top), top, value)
        shifted = fma(capped, 1 / math.log(2), rounder)  # its low bits are n
        n = builder.fsub(shifted, rounder)
        series = horner(
            builder,
            fma(n, -low, fma(n, -high, capped)),
            [1 / math.factorial(k) for k in range(terms)],
        )
        words = ir.VectorType(ir.IntType(width), x.lanes)
        raw = builder.bitcast(shifted, words)
        power = builder.shl(raw, constant(raw, mantissa))
        one = builder.bitcast(constant(value, 1.0), words)
        result = builder.fmul(series, builder.bitcast(builder.add(power, one), value.type))
        tiny = builder.fcmp_ordered("<", value, constant(value, -reach))
        return builder.select(tiny, constant(value, 0.0), result)

    return x(x), emit


def polynomial(coefficients: Any) -> Any:
    """A compiled polynomial, given a function from a float's size to its coefficients."""

    @intrinsic
    def evaluate(_: Any, x: Any) -> Any:
        series = coefficients(x.element.bitwidth // 8)
        return x(x), lambda context, builder, signature, args: horner(builder, args[0], series)

    return evaluate


_atanh_rest = polynomial(atanh_series)


@inlined
def floored_log(x: Vec) -> Vec:
    return where(x > 0, log(x), LOG_ZERO)


@inlined
def _poisson_divergence(observed: Vec, mean: Vec, gap: Vec) -> Vec:
    seen = where(observed > 0, observed, 1)
    far = gap - observed * (floored_log(mean) - log(seen))
    s = gap / (2 * seen + gap)
    near = s * (gap - observed * s * s * _atanh_rest(s * s))
    return where(absolute(gap) < CLOSE * observed, near, far)


@inlined
def bernoulli_divergence(observed: Vec, mean: Vec) -> Vec:
    """`classes.divergences.bernoulli`."""
    ones = _poisson_divergence(observed, mean, mean - observed)
    return ones + _poisson_divergence(1 - observed, 1 - mean, observed - mean)
