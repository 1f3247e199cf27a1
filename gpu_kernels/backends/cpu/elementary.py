"""exp and log of float64 vectors, to a few units in the last place. LLVM would call libm lane by lane."""

import math

import numpy as np

from gpu_kernels.backends.cpu.jit import inlined
from gpu_kernels.backends.cpu.simd import Vec, fma, full, maximum, reinterpret, where

_MANTISSA_BITS = 52
_EXPONENT_BIAS = 1023
# Adding this rounds to an integer, and leaves that integer in the low bits.
_ROUNDER = 1.5 * 2.0**_MANTISSA_BITS
_ROUNDER_BITS = int(np.float64(_ROUNDER).view(np.int64))
_SQRT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_LN2 = math.log(2)
_LN2_RESIDUE = 2.3190468138462996e-17  # ln 2 − _LN2
_LN2_HEAD = float(np.float32(_LN2))  # short, so that an exponent times it is exact
_LN2_TAIL = _LN2 - _LN2_HEAD + _LN2_RESIDUE
_EXP_UNDERFLOW = -700.0

_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(12, -1, -1))
_ATANH_SERIES = tuple(2 / power for power in range(21, 0, -2))


@inlined
def _polynomial(coefficients: tuple[float, ...], x: Vec) -> Vec:
    value = full(0, x, x)
    for coefficient in coefficients:
        value = fma(value, x, coefficient)
    return value


@inlined
def exp(x: Vec) -> Vec:
    """For x < 700. Below −700 the result is 0."""
    bounded = maximum(x, _EXP_UNDERFLOW)
    rounded = fma(bounded, 1 / _LN2, _ROUNDER)
    exponent = rounded - _ROUNDER
    remainder = fma(exponent, -_LN2_TAIL, fma(exponent, -_LN2_HEAD, bounded))
    power_of_two = (reinterpret(rounded, np.int64) + _EXPONENT_BIAS) << _MANTISSA_BITS
    value = _polynomial(_EXP_SERIES, remainder) * reinterpret(power_of_two, np.float64)
    return where(x < _EXP_UNDERFLOW, 0, value)


@inlined
def log(x: Vec) -> Vec:
    """For normal x > 0. It writes x as 2^e m with √½ ≤ m < √2, and ln m as 2 atanh((m − 1) / (m + 1))."""
    x_bits = reinterpret(x, np.int64)
    exponent_bits = (x_bits - _SQRT_HALF_BITS) >> _MANTISSA_BITS
    mantissa = reinterpret(x_bits - (exponent_bits << _MANTISSA_BITS), np.float64)
    exponent = reinterpret(exponent_bits + _ROUNDER_BITS, np.float64) - _ROUNDER
    ratio = (mantissa - 1) / (mantissa + 1)
    return fma(exponent, _LN2, ratio * _polynomial(_ATANH_SERIES, ratio * ratio))
