"""A hash for kernels, which also serves as a random stream that threads need not share."""

import numpy as np

from chaidcart.jit import inline

#: 2⁶⁴ over the golden ratio. It is odd, so multiplying by it loses nothing.
GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@inline
def scramble(state: np.uint64) -> np.uint64:
    """One step of SplitMix64 (Steele, Lea and Flood 2014)."""
    state = np.uint64(state) + GOLDEN
    state = (state ^ state >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ state >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return state ^ state >> np.uint64(31)


@inline
def uniform(state: np.uint64) -> float:
    """A scrambled state as a number in [0, 1)."""
    return np.int64(state >> np.uint64(11)) / 2.0**53


@inline
def slot_of(key: np.uint64, bits: int) -> np.uint64:
    """A key's place in a table of 2^bits slots."""
    return (key ^ key >> np.uint64(32)) * GOLDEN >> np.uint64(64 - bits)
