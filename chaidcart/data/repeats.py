"""Finding the few distinct labels of a long text column, from its bytes.

General hash tables take several times longer over this than CHAID takes to grow its tree.
"""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from chaidcart.data.hashing import GOLDEN, slot_of
from chaidcart.data.schema import Array
from chaidcart.jit import inline, lean
from chaidcart.machine import eight_bytes

#: Shorter columns are not worth compiling a kernel for.
_FEWEST_ROWS = 20_000
_MOST_LABELS = 127
_SLOT_BITS = 11

#: A label's first bytes are read as four words, whatever its length: a loop would be mispredicted.
_HEAD, _ZERO = 32, np.uint64(0)
_MASKS = (255 * np.tri(_HEAD + 1, _HEAD, -1, np.uint8)).view(np.uint64)
_LABEL = np.dtype(
    [(name, "u8") for name in "abcd"] + [("start", "i8"), ("length", "i8")], align=True
)


def factorize(values: Any) -> tuple[Array, Any]:
    """`pandas.factorize`, but quicker for few labels, whose codes it gives as bytes."""
    stored = _stored_bytes(values) if len(values) >= _FEWEST_ROWS else None
    if stored is not None:
        codes, examples = np.empty(len(values), np.int8), np.empty(_MOST_LABELS, np.int64)
        slots, labels = np.zeros(2**_SLOT_BITS, np.uint8), np.zeros(_MOST_LABELS + 1, _LABEL)
        labels["length"] = -1
        found = _number_runs(*stored, codes, examples, slots, labels)
        if found <= _MOST_LABELS:
            distinct = values.take(examples[:found])
            if values.dtype == object:  # different objects may be equal, or missing
                merged, distinct = pd.factorize(distinct)
                codes = merged.astype(np.int8).take(codes) if len(distinct) < found else codes
            return codes, distinct
    return pd.factorize(values)


def _stored_bytes(values: Any) -> tuple[Array, Array, Array] | None:
    """The bytes of all rows, where each row's begin, and which rows are missing (empty if none).

    The bytes of an object are its address, which the repeats of a label usually share.
    """
    missing = np.empty(0, bool)
    if isinstance(values, np.ndarray) and values.dtype == object:
        text, starts = values.tobytes(), np.arange(0, values.nbytes + 1, values.itemsize)
    elif isinstance(values, pd.arrays.ArrowExtensionArray) and values.dtype.type is str:
        array = pa.array(values).cast(pa.large_string())
        array = array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
        _, offsets, text = array.buffers()
        starts = np.frombuffer(offsets, np.int64, len(array) + 1, 8 * array.offset)
        missing = values.isna() if array.null_count else missing
    else:
        return None
    stored = np.frombuffer(text or b"", np.uint8), starts, missing
    for part in stored:
        part.flags.writeable = False  # one compiled form serves all
    return stored if len(stored[0]) >= 8 else None


@inline
def _word(text: Array, at: int, size: int) -> Any:
    """Up to eight of the `size` bytes from `at` on, as a number. Nothing beyond `text` is read."""
    if size <= 0:
        return _ZERO
    inside = min(at, len(text) - 8)
    return eight_bytes(text, inside) >> np.uint64(8 * (at - inside)) & _MASKS[min(size, 8), 0]


@inline
def _head(text: Array, start: int, size: int, short: bool) -> tuple:
    if short:
        return _word(text, start, size), _ZERO, _ZERO, _ZERO
    if start + _HEAD > len(text):
        return (
            _word(text, start, size),
            _word(text, start + 8, size - 8),
            _word(text, start + 16, size - 16),
            _word(text, start + 24, size - 24),
        )
    masks = _MASKS[np.uint64(min(size, _HEAD))]
    return (
        eight_bytes(text, start) & masks[0],
        eight_bytes(text, start + 8) & masks[1],
        eight_bytes(text, start + 16) & masks[2],
        eight_bytes(text, start + 24) & masks[3],
    )


@inline
def _same_tail(text: Array, first: int, second: int, size: int) -> bool:
    for k in range(_HEAD, size, 8):
        if _word(text, first + k, size - k) != _word(text, second + k, size - k):
            return False
    return True


@lean
def _number_runs(
    text: Array,
    starts: Array,
    missing: Array,
    codes: Array,
    examples: Array,
    slots: Array,
    labels: Array,
) -> int:
    """`_number` the runs, in a loop of its own if all are short."""
    longest = 0
    for row in range(len(codes)):
        longest = max(longest, starts[row + 1] - starts[row])
    given = text, starts, missing, codes, examples, slots, labels
    return _number(True, *given) if longest <= 8 else _number(False, *given)


@inline
def _number(
    short: bool,
    text: Array,
    starts: Array,
    missing: Array,
    codes: Array,
    examples: Array,
    slots: Array,
    labels: Array,
) -> int:
    """Number the distinct runs of bytes by linear probing, noting the first row of each.

    A slot holds a position in `labels`, of which the first matches nothing. Returns how many runs
    there are, or gives up at one more than `examples` holds.
    """
    found, ends = 0, starts[1:]
    for row in range(len(codes)):
        if len(missing) and missing[row]:
            codes[row] = -1
            continue
        start, size = starts[row], ends[row] - starts[row]
        a, b, c, d = _head(text, start, size, short)
        key = a + b * np.uint64(3) + c * np.uint64(5) + d * np.uint64(9)
        for k in range(_HEAD, 0 if short else size, 8):
            key = key * GOLDEN + _word(text, start + k, size - k)
        at = slot_of(key, _SLOT_BITS)
        while True:
            label: Any = labels[slots[at]]
            differs = label.a ^ a | np.uint64(label.length ^ size)
            differs |= _ZERO if short else label.b ^ b | label.c ^ c | label.d ^ d
            if not differs and (short or _same_tail(text, start, label.start, size)):
                break
            if not slots[at]:
                if found == len(examples):
                    return found + 1
                examples[found], found = row, found + 1
                label, slots[at] = labels[found], found
                label.a, label.b, label.c, label.d = a, b, c, d
                label.start, label.length = start, size
                break
            at = (at + np.uint64(1)) % np.uint64(2**_SLOT_BITS)
        codes[row] = slots[at] - 1
    return found
