"""Integer primitives, which give the same result on every machine.

Signal values are fixed point with `UNIT` standing for one quantiser step Δ, so energies have
`UNIT`² for Δ². Network inputs have `ONE` for 1.0.
"""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic

UNIT = 32
UNIT_ENERGY = UNIT * UNIT
VALUE_LIMIT = 1 << 19
ONE = 256
WEIGHT_BITS = 12
OUTPUT_BITS = 20
RATIO_BITS = 10

INPUTS, WIDE, NARROW, OUTPUTS = 64, 64, 48, 24
LAYERS = ((INPUTS, WIDE), (WIDE, NARROW), (NARROW, OUTPUTS))

_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
# Kernels allocate nothing, so they need no reference counts on the many views that they take.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

#: Compiles a helper into the kernels that call it. Python cannot call it.
inlined = njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, and keep it in Numba's cache.

    Numba notices changes to the function's own file alone. An encoder left over from other sources
    than the decoder would give noise, so the cached name carries a checksum of the whole package.
    """
    function.__qualname__ += f"_{zlib.crc32(_SOURCES):08x}"
    return njit(cache=True, nogil=True, **_OPTIONS)(function)


@intrinsic
def bit_length(typing: Any, value: Any) -> Any:
    """Return `int.bit_length` of a non-negative int64."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        zeros = builder.ctlz(arguments[0], ir.IntType(1)(0))
        return builder.sub(ir.IntType(64)(64), zeros)

    return types.int64(types.int64), build


@intrinsic
def divide(typing: Any, dividend: Any, divisor: Any) -> Any:
    """Divide by a positive int64, rounding towards zero, which unlike `//` needs no branch."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.sdiv(*arguments)

    return types.int64(types.int64, types.int64), build


@inlined
def log2(value: int) -> int:
    """Return 64·log2(value) for 1 ≤ value < 2^56, linear between powers of two."""
    exponent = bit_length(value) - 1
    return (exponent << 6) + ((value << 6) >> exponent) - 64


@inlined
def level(energy: int) -> int:
    """Return an energy as the network input log2(energy/Δ² + 1/16)/4."""
    return log2(energy + UNIT_ENERGY // 16) - 640


@inlined
def clip(value: int, limit: int) -> int:
    """Limit `value` to ±`limit`."""
    return min(max(value, -limit), limit)


@inlined
def cosine(inner: int, energy: int, other_energy: int) -> int:
    """Return 2⟨a, b⟩/(|a|² + |b|² + Δ²/4) as a network input."""
    return divide(inner * 2 * ONE, energy + other_energy + UNIT_ENERGY // 4)


@inlined
def ratio(cross_re: int, cross_im: int, energy: int) -> tuple[int, int]:
    """Return the ridge regression coefficient cross/(energy + Δ²), limited to ±4."""
    energy += UNIT_ENERGY
    limit = 4 << RATIO_BITS
    return (
        clip(divide(cross_re << RATIO_BITS, energy), limit),
        clip(divide(cross_im << RATIO_BITS, energy), limit),
    )


@inlined
def scale(factor: tuple[int, int], re: int, im: int) -> tuple[int, int]:
    """Multiply a complex value by a `ratio`, rounding."""
    half = 1 << (RATIO_BITS - 1)
    return (
        (factor[0] * re - factor[1] * im + half) >> RATIO_BITS,
        (factor[0] * im + factor[1] * re + half) >> RATIO_BITS,
    )


def pack(layers: list[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """Lay out (int16 `[input, output]`, int32 `[output]`) layers as `perceptron` reads them."""
    pairs = [w.reshape(-1, 2, w.shape[1]).transpose(0, 2, 1).ravel() for w, _ in layers]
    return np.concatenate(pairs), np.concatenate([bias for _, bias in layers])


@intrinsic
def perceptron(typing: Any, weights: Any, biases: Any, inputs: Any, outputs: Any) -> Any:
    """Run a packed ReLU network from int16 `[INPUTS]` to int32 `[OUTPUTS]`; sums wrap at 32 bits.

    It is written in LLVM's portable vector operations because they compile to one 16-bit
    multiply-and-add instruction per 16 weights, which the loop vectoriser does not find.
    """
    short, word = ir.IntType(16), ir.IntType(32)

    def words(values: Any) -> Any:
        values = list(values)
        return ir.Constant(ir.VectorType(word, len(values)), values)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        weight, bias, source, target = (
            context.make_array(kind)(context, builder, value).data
            for kind, value in zip(signature.args, arguments, strict=True)
        )

        def at(pointer: Any, offset: Any, element: Any, count: int) -> Any:
            address = builder.gep(pointer, [word(offset) if isinstance(offset, int) else offset])
            return builder.bitcast(address, ir.VectorType(element, count).as_pointer())

        def widened(vector: Any) -> Any:
            return builder.sext(vector, ir.VectorType(word, 16))

        hidden = cgutils.alloca_once(builder, short, size=WIDE)
        first_weight = first_bias = 0
        for fan_in, fan_out in LAYERS:
            lanes = range(0, fan_out, 8)
            sums = [
                cgutils.alloca_once_value(
                    builder, builder.load(at(bias, first_bias + lane, word, 8), align=4)
                )
                for lane in lanes
            ]
            with cgutils.for_range(builder, word(fan_in // 2)) as loop:
                pair = builder.load(at(source, builder.mul(loop.index, word(2)), word, 1), align=2)
                spread = builder.shuffle_vector(pair, pair, words([0] * 8))
                values = widened(builder.bitcast(spread, ir.VectorType(short, 16)))
                row = builder.gep(weight, [builder.mul(loop.index, word(2 * fan_out))])
                for lane, total in zip(lanes, sums, strict=True):
                    factors = builder.load(at(row, first_weight + 2 * lane, short, 16), align=2)
                    products = builder.mul(values, widened(factors))
                    even = builder.shuffle_vector(products, products, words(range(0, 16, 2)))
                    odd = builder.shuffle_vector(products, products, words(range(1, 16, 2)))
                    builder.store(builder.add(builder.load(total), builder.add(even, odd)), total)
            for lane, total in zip(lanes, sums, strict=True):
                value = builder.load(total)
                if (fan_in, fan_out) == LAYERS[-1]:
                    builder.store(value, at(target, lane, word, 8), align=4)
                    continue
                value = builder.ashr(value, words([WEIGHT_BITS] * 8))
                for test, bound in (("<", words([0] * 8)), (">", words([32767] * 8))):
                    value = builder.select(builder.icmp_signed(test, value, bound), bound, value)
                narrow = builder.trunc(value, ir.VectorType(short, 8))
                builder.store(narrow, at(hidden, lane, short, 8), align=2)
            source = hidden
            first_weight += fan_in * fan_out
            first_bias += fan_out
        return context.get_dummy_value()

    shorts, ints = types.int16[::1], types.int32[::1]
    return types.none(shorts, ints, shorts, ints), build


@inlined
def blend(outputs: np.ndarray, candidates: np.ndarray, count: int) -> tuple[int, int]:
    """Return Σ outputs[k]·candidates[:, k]/4 over the first `count` candidates."""
    re = im = 1 << (OUTPUT_BITS + 1)
    for k in range(count):
        re += outputs[k] * candidates[0, k]
        im += outputs[k] * candidates[1, k]
    return clip(re >> (OUTPUT_BITS + 2), VALUE_LIMIT), clip(im >> (OUTPUT_BITS + 2), VALUE_LIMIT)
