"""Writes a DICOM file from plain dictionaries, in explicit VR little endian.

A report has thousands of small elements. Making and writing a pydicom object for each would take longer
than everything else between a plan's arrival and its report, so pydicom supplies only the dictionary.
"""

import struct
import uuid
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

from pydicom.datadict import dictionary_VR
from pydicom.tag import Tag
from pydicom.uid import ExplicitVRLittleEndian
from pydicom.valuerep import EXPLICIT_VR_LENGTH_32

# By keyword. A value is text, an int for UL, a list of these for a sequence, or bytes already encoded.
Attributes = dict[str, Any]

IMPLEMENTATION_UID = "2.25.264442081036030731039957376052699846760"
_ITEM = b"\xfe\xff\x00\xe0"


def new_uid() -> str:
    return f"2.25.{uuid.uuid4().int}"


@cache
def _layout(keyword: str) -> tuple[int, str, bytes, struct.Struct]:
    """The tag, the VR, the bytes before the length, and the length's format."""
    tag, vr = Tag(keyword), dictionary_VR(keyword)
    start = struct.pack("<HH", tag.group, tag.element) + vr.encode()
    return int(tag), vr, start, struct.Struct("<2xI" if vr in EXPLICIT_VR_LENGTH_32 else "<H")


def encode_items(items: Iterable[Attributes]) -> bytes:
    """A sequence's value."""
    return b"".join(_ITEM + struct.pack("<I", len(item)) + item for item in map(_encode, items))


def _encode(attributes: Attributes) -> bytes:
    parts: list[bytes] = []
    for keyword in sorted(attributes, key=_layout):
        (_, vr, start, length), value = _layout(keyword), attributes[keyword]
        if isinstance(value, bytes):
            data = value
        elif vr == "SQ":
            data = encode_items(value)
        elif vr == "UL":
            data = struct.pack("<I", value)
        else:
            data = value.encode()
        if len(data) % 2:
            data += b"\0" if vr in ("UI", "OB") else b" "
        parts += (start, length.pack(len(data)), data)
    return b"".join(parts)


def _texts(attributes: Attributes) -> Iterator[str]:
    for value in attributes.values():
        if isinstance(value, str):
            yield value
        elif isinstance(value, list):
            for item in value:
                yield from _texts(item)


def dicom_file(attributes: Attributes) -> bytes:
    # Some older archives refuse UTF-8, so it is declared only where it is needed.
    if not all(map(str.isascii, _texts(attributes))):
        attributes = attributes | {"SpecificCharacterSet": "ISO_IR 192"}
    meta = _encode(
        {
            "FileMetaInformationVersion": b"\0\1",
            "MediaStorageSOPClassUID": attributes["SOPClassUID"],
            "MediaStorageSOPInstanceUID": attributes["SOPInstanceUID"],
            "TransferSyntaxUID": ExplicitVRLittleEndian,
            "ImplementationClassUID": IMPLEMENTATION_UID,
            "ImplementationVersionName": "NTCP_BRIDGE",
        }
    )
    size = _encode({"FileMetaInformationGroupLength": len(meta)})
    return b"".join([bytes(128), b"DICM", size, meta, _encode(attributes)])
