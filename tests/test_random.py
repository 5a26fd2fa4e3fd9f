import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_mean, keys
from hypothesis import given
from hypothesis import strategies as st
from jax.extend.random import threefry_2x32
from scipy import stats

import eluderjax as ej
from eluderjax import random

words = st.integers(0, 2**32 - 1)


@given(words, words, words, words)
def test_threefry_equals_the_one_in_jax(k0, k1, c0, c1):
    values = np.array([k0, k1, c0, c1], np.uint32)
    ours = np.concatenate(random.threefry(*values[:, None]))
    np.testing.assert_array_equal(ours, threefry_2x32(values[:2], values[2:]))


def test_draws_follow_the_documented_transforms():
    seed, instance, t = 2**40 + 5, 7, 3
    hashed = np.asarray(threefry_2x32(np.uint32([5, 2**8]), np.uint32([0, 0])))
    key = hashed + np.uint32([instance, 8 * t + random.Stream.ACT])
    pairs = np.array([threefry_2x32(key, np.uint32([j, 0])) for j in range(50)], np.int64)
    ours = random.stream(ej.key(seed, instance), t, random.Stream.ACT)
    np.testing.assert_array_equal(random.bits(ours, (100,)), pairs.ravel())
    np.testing.assert_array_equal(
        random.uniform(ours, (100,)), (pairs.ravel() // 512 + 0.5) / 2**23
    )
    radius = np.sqrt(-2 * np.log((pairs[:, 0] // 2 + 0.5) / 2**31))
    angle = 2 * np.pi * pairs[:, 1] / 2**32
    expected = np.column_stack([radius * np.sin(angle), radius * np.cos(angle)]).ravel()
    np.testing.assert_allclose(random.normal(ours, (100,)), expected, atol=3e-6)


def test_normals_are_independent_across_draws_instances_and_rounds():
    def draw(key):
        return jnp.concatenate(
            [random.normal(random.stream(key, t, random.Stream.ACT), (3,)) for t in (1, 2)]
        )

    draws = np.asarray(jax.jit(jax.vmap(draw))(ej.key(0, np.arange(50_000))))
    assert stats.kstest(draws.ravel(), "norm").pvalue > 1e-3
    both = np.hstack([draws[::2], draws[1::2]])
    assert_mean((both[:, :, None] * both[:, None]).reshape(len(both), -1), np.eye(12).ravel(), 4.5)


@given(words, st.integers(1, 2**31 - 1))
def test_below_is_the_exact_product(word, count):
    assert random.below(jnp.uint32(word), count) == word * count >> 32


def test_argmax_is_uniform_over_the_allowed_ties():
    scores, mask = jnp.array([2.0, 9.0, 2.0, 1.0, 2.0]), jnp.array([True, False, True, True, True])
    picks = jax.jit(jax.vmap(lambda key: random.argmax(key, scores, mask)))(keys(30_000))
    assert_mean(np.eye(5)[picks], [1 / 3, 0, 1 / 3, 0, 1 / 3])


@given(st.lists(st.integers(-3, 3), min_size=6, max_size=6), words)
def test_argmax_picks_a_maximum(scores, seed):
    assert scores[jax.jit(random.argmax)(ej.key(seed), jnp.array(scores))] == max(scores)


@pytest.mark.parametrize(
    ("scores", "mask", "expected"),
    [
        ([1, np.nan], [True, True], -1),
        ([1, np.nan], [True, False], 0),
        ([1, 2], [False, False], -1),
        ([1, np.inf], [True, True], 1),
        ([-np.inf, 5], [True, False], 0),
    ],
)
def test_argmax_on_odd_scores(scores, mask, expected):
    assert jax.jit(random.argmax)(ej.key(0), jnp.array(scores, float), jnp.array(mask)) == expected


@pytest.mark.parametrize(
    "arguments", [(-1,), (2**63,), (0.5,), ("0",), (0, -1), (0, 2**31), (0, [0, 0.5, 1]), (0, "a")]
)
def test_bad_keys_are_refused(arguments):
    with pytest.raises(ej.InputError):
        ej.key(*arguments)
