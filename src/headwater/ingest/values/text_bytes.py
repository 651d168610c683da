"""Questions about all the bytes of a text column at once. They spare a clean column the slower work on each cell."""

import numpy as np
import pyarrow as pa


def has_byte(text: pa.Array, byte: bytes) -> bool:
    """
    >>> has_byte(pa.array(["1,5", "2"]), b","), has_byte(pa.array(["1,5", "2"])[1:], b",")
    (True, False)
    """
    return bool((_bytes_of(text) == ord(byte)).any())


def has_only_bytes(text: pa.Array, lowest: bytes, highest: bytes) -> bool:
    """
    >>> has_only_bytes(pa.array(["12", None, ""]), b"0", b"9"), has_only_bytes(pa.array(["0x1F"]), b"0", b"9")
    (True, False)
    """
    content = _bytes_of(text)
    return not len(content) or bool(ord(lowest) <= content.min() and content.max() <= ord(highest))


def as_one_text(text: pa.Array) -> pa.Array:
    """Returns an array of one value, in which the cells follow each other with nothing between them."""
    content = _bytes_of(text)
    offsets = np.array([0, len(content)], np.int32)
    return pa.StringArray.from_buffers(1, pa.py_buffer(offsets), pa.py_buffer(content))


def _bytes_of(text: pa.Array) -> np.ndarray:
    _, offsets, content = text.buffers()
    if not len(text) or content is None:
        return np.empty(0, np.uint8)
    bounds = np.frombuffer(offsets, np.int32, text.offset + len(text) + 1)
    return np.frombuffer(content, np.uint8)[bounds[text.offset] : bounds[-1]]
