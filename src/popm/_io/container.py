"""The bytes of a model file: a preamble, a JSON header, the arrays, and a checksum.

A document is a JSON value whose leaves may also be numpy arrays.
"""

import hashlib
import json
import math
import os
import stat
import struct
from typing import Any, BinaryIO

import numpy as np

from .._backend.memory import require_memory
from .._stored import VERSION
from .._typing import Array
from .._version import __version__
from .nodes import Invalid, Node

MAGIC = b"\x89POPM\r\n\x1a"
DTYPES = (
    "bool",
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
    *(f"float{bits}" for bits in (16, 32, 64)),
)
MOST_AXES = 4
MOST_HEADER_BYTES = 2**25
_MOST_DEPTH = 64
_PREAMBLE = struct.Struct("<8sIIQ")  # magic, version, bytes of header, bytes of arrays
_CHECKSUM_BYTES = 32


def _bytes_of(array: Array) -> Any:
    return array.reshape(-1).view(np.uint8)


def dump(document: Any) -> tuple[bytes, list[Any]]:
    """The document as JSON, and the bytes of each array that it describes."""
    blocks, end = [], 0

    def describe(array: Array) -> dict[str, Any]:
        nonlocal end
        blocks.append(_bytes_of(np.ascontiguousarray(array, array.dtype.newbyteorder("<"))))
        end += array.nbytes
        return {"array": array.dtype.name, "shape": array.shape, "offset": end - array.nbytes}

    text = json.dumps(document, default=describe, allow_nan=False, separators=(",", ":"))
    return text.encode("ascii"), blocks


def _checksum(pieces: list[Any]) -> bytes:
    checksum = hashlib.sha256()
    for piece in pieces:
        checksum.update(piece)
    return checksum.digest()


def pack(document: Any) -> list[Any]:
    """The pieces of a file, in order."""
    header, blocks = dump({"writer": f"popm {__version__}", "model": document})
    if len(header) > MOST_HEADER_BYTES:
        raise ValueError(
            f"this model's names and settings take {len(header):,} bytes, over a model file's "
            f"limit of {MOST_HEADER_BYTES:,}; use shorter feature names, or fit on an array"
        )
    Node(None, "it").require(depth(header) <= _MOST_DEPTH, "nest less deeply")
    pieces = [_PREAMBLE.pack(MAGIC, VERSION, len(header), sum(map(len, blocks))), header, *blocks]
    return [*pieces, _checksum(pieces)]


def depth(header: bytes) -> int:
    """How deeply brackets nest outside strings, found without recursion."""
    codes = np.frombuffer(header.replace(b"\\\\", b"").replace(b'\\"', b""), np.uint8)
    folded = codes[~np.logical_xor.accumulate(codes == ord('"'))] | 32  # [ and ] become { and }
    steps = (folded == ord("{")).astype(np.int8) - (folded == ord("}"))
    return int(steps[steps != 0].cumsum(dtype=np.int32).max(initial=0))


def _integer(digits: str) -> int:
    if len(digits) > 20:
        raise Invalid("its header has an integer of over 20 digits")
    return int(digits)


def _float(digits: str) -> float:
    if not math.isfinite(number := float(digits)):
        raise Invalid("its header has a number that is not finite")
    return number


def _parse(header: bytes, size: int) -> tuple[Any, list[Array]]:
    """The document, and the room made for its arrays, which must fill `size` bytes exactly."""
    arrays, end = list[Array](), 0

    def make(pairs: list[tuple[str, Any]]) -> Any:
        nonlocal end
        if len(fields := dict(pairs)) < len(pairs):
            raise Invalid("its header repeats a field")
        if "array" not in fields:
            return fields
        node = Node(fields, f"arrays[{len(arrays)}]")
        name, axes, offset = node.record("array", "shape", "offset")
        dtype, shape = np.dtype(name.text(*DTYPES)), [axis.integer() for axis in axes.items()]
        axes.require(len(shape) <= MOST_AXES, f"have at most {MOST_AXES} axes")
        # No overlap, or a small file could stand for any amount of data.
        offset.require(offset.integer() == end, "follow on from the array before")
        end += math.prod(shape) * dtype.itemsize
        node.require(end <= size, "lie within the file")
        arrays.append(np.empty(shape, dtype))
        return arrays[-1]

    if depth(header) > _MOST_DEPTH:
        raise Invalid(f"its header nests more than {_MOST_DEPTH} deep")
    numbers: Any = {"parse_int": _integer, "parse_float": _float, "parse_constant": _float}
    with Node(None, "its header").building("JSON in ASCII"):
        document = json.loads(header.decode("ascii"), object_pairs_hook=make, **numbers)
    if end != size:
        raise Invalid(f"its arrays take {end:,} bytes, not the {size:,} that it declares")
    return document, arrays


def _read_preamble(file: BinaryIO, path: str) -> tuple[bytes, int, int]:
    preamble, size = file.read(_PREAMBLE.size), os.fstat(file.fileno()).st_size
    if not MAGIC.startswith(preamble[: len(MAGIC)]):
        raise ValueError(f"{path!r} is not a popm model file; pass one that popm.save wrote")
    if len(preamble) < _PREAMBLE.size:
        raise Invalid(f"it is cut short, at {size} bytes")
    _, version, header_bytes, array_bytes = _PREAMBLE.unpack(preamble)
    if version > VERSION:
        raise ValueError(
            f"{path!r} has format version {version}, newer than the version {VERSION} that popm "
            f"{__version__} reads; upgrade popm"
        )
    if version < 1:
        raise Invalid("its format version is 0")
    declared = _PREAMBLE.size + header_bytes + array_bytes + _CHECKSUM_BYTES
    if size != declared:
        fault = "cut short" if size < declared else "too long"
        raise Invalid(f"it is {fault}, with {size:,} bytes where it declares {declared:,}")
    if header_bytes > MOST_HEADER_BYTES:
        raise Invalid(f"its header is over the limit of {MOST_HEADER_BYTES:,} bytes")
    require_memory(size, f"loading {path!r}", "load it where there is more")
    return preamble, header_bytes, array_bytes


def read_document(path: str) -> tuple[int, Any]:
    """The version and the document of a file whose sizes and checksum are right."""
    if not stat.S_ISREG(os.stat(path).st_mode):  # opening a pipe could wait for ever
        raise ValueError(f"{path!r} is not an ordinary file; pass one that popm.save wrote")
    with open(path, "rb") as file:
        preamble, header_bytes, array_bytes = _read_preamble(file, path)
        text = file.read(header_bytes)
        document, arrays = _parse(text, array_bytes)
        blocks = [_bytes_of(array) for array in arrays]
        for block in blocks:
            file.readinto(block)
        if file.read(_CHECKSUM_BYTES) != _checksum([preamble, text, *blocks]):
            raise Invalid("its checksum does not match, so it was altered after it was saved")
    for array, block in zip(arrays, blocks, strict=True):
        if array.dtype == bool and (block > 1).any():
            raise Invalid("a bool array holds a byte other than 0 and 1")
        if not np.little_endian:
            array.byteswap(inplace=True)
    writer, model = Node(document, "header").record("writer", "model")
    writer.text()
    return _PREAMBLE.unpack(preamble)[1], model.value
