"""The stream of `eluderjax.random`, on vectors. A key is a pair of vectors of words.

The primitives emit LLVM directly, because their loops must unroll and must compile quickly.
"""

from typing import Any

from numba import types
from numba.extending import intrinsic

from eluderjax import random
from eluderjax.kernels.cpu.functions import constant, horner, log
from eluderjax.kernels.cpu.jit import inlined
from eluderjax.kernels.cpu.memory import Shape, lengthen
from eluderjax.kernels.cpu.vector import Vec, broadcast, convert, llvm_call, sqrt
from eluderjax.random import DRAW, FOLD

Key = tuple[Vec, Vec]


@intrinsic
def threefry(_: Any, key: Any, counter: Any, use: Any) -> Any:
    words = key.dtype

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        k0, k1 = (builder.extract_value(args[0], i) for i in range(2))
        schedule = (k0, k1, builder.xor(builder.xor(k0, k1), constant(k0, random.KEY_PARITY)))
        a = builder.add(k0, broadcast(context, builder, args[1], counter, words))
        b = builder.add(k1, broadcast(context, builder, args[2], use, words))
        for group in range(1, 6):
            for rotation in random.ROTATIONS[(group - 1) % 2]:
                a = builder.add(a, b)
                b = builder.xor(llvm_call(builder, "fshl", b, b, constant(b, rotation)), a)
            a = builder.add(a, schedule[group % 3])
            b = builder.add(b, builder.add(schedule[(group + 1) % 3], constant(b, group)))
        return context.make_tuple(builder, key, (a, b))

    return key(key, counter, use), emit


@intrinsic
def _sine(_: Any, half_turns: Any) -> Any:
    """sin πx for |x| ≤ 1."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        (x,) = args
        far = builder.fcmp_ordered(">", llvm_call(builder, "fabs", x), constant(x, 0.5))
        mirrored = builder.fsub(llvm_call(builder, "copysign", constant(x, 1.0), x), x)
        x = builder.select(far, mirrored, x)
        series = random.sine_series(half_turns.element.bitwidth // 8)
        return builder.fmul(x, horner(builder, builder.fmul(x, x), series))

    return half_turns(half_turns), emit


@intrinsic
def below(_: Any, word: Any, count: Any) -> Any:
    """⌊word · count / 2³²⌋."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        wide = context.get_value_type(word.of(types.uint64))
        counts = broadcast(context, builder, args[1], count, word)
        product = builder.mul(builder.zext(args[0], wide), builder.zext(counts, wide))
        return builder.trunc(builder.lshr(product, constant(product, 32)), args[0].type)

    return word(word, count), emit


@inlined
def fold(key: Key, number: int) -> Key:
    return threefry(key, number, FOLD)


@inlined
def uniform(word: Vec, like: Vec) -> Vec:
    return (convert(word >> 9, like) + 0.5) * 2.0**-23


@inlined
def normal_pair(first: Vec, second: Vec, like: Vec) -> tuple[Vec, Vec]:
    radius = sqrt(-2 * log((convert(first >> 1, like) + 0.5) * 2.0**-31))
    sine = _sine(convert(second, like) * 2.0**-31)
    return radius * sine, radius * _sine(convert(second + 2**30, like) * 2.0**-31)


@inlined
def pairs_from(shape: Shape, key: Key, first: int) -> tuple[Vec, Vec]:
    """`shape.batch` pairs of words, from the key's pair number `first` on, as long vectors."""
    long_key = lengthen(shape, key[0], 0), lengthen(shape, key[1], 0)
    return threefry(long_key, lengthen(shape, shape.word + first, 1), DRAW)
