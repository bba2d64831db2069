"""Writes a DICOM file with pydicom, from attributes given by keyword."""

import json
import struct
from functools import lru_cache
from io import BytesIO
from typing import Any

from pydicom import config
from pydicom.charset import default_encoding
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import DataElement, RawDataElement
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.filebase import DicomBytesIO
from pydicom.filewriter import write_data_element
from pydicom.tag import BaseTag, ItemTag, Tag
from pydicom.uid import UID, ExplicitVRLittleEndian

from bridge.report.codes import Code
from bridge.report.stamp import IMPLEMENTATION_UID

# By keyword. A sequence's value is a list of these, or a Code.
Attributes = dict[str, Any]

_UTF8 = "ISO_IR 192"
_SHORT_STRING, _LONG_STRING = 16, 64


@lru_cache(maxsize=256)
def _tag_and_vr(keyword: str) -> tuple[BaseTag, str]:
    return Tag(keyword), dictionary_VR(keyword)


def long_string(text: str) -> str:
    """The text as a DICOM Long String can hold it: without a backslash, and cut to 64 bytes."""
    return text.replace("\\", "/").encode()[:_LONG_STRING].decode(errors="ignore").strip()


def _element(keyword: str, value: Any) -> DataElement | RawDataElement:
    tag, vr = _tag_and_vr(keyword)
    if isinstance(value, Code):
        value = [
            {
                "CodeValue" if len(value.value) <= _SHORT_STRING else "LongCodeValue": value.value,
                "CodingSchemeDesignator": value.scheme,
                "CodeMeaning": long_string(value.meaning),
            }
        ]
    if vr == "SQ":
        value = b"".join(map(_item, value))
    elif vr == "DS" and isinstance(value, bytes):  # written already, as a contour's thousands of numbers are
        value += b" " * (len(value) % 2)
    else:
        # Unchecked, since a patient's ID and name must go out as they came.
        return DataElement(tag, vr, value, validation_mode=config.IGNORE)
    return RawDataElement(tag, vr, len(value), value, 0, False, True)


def _encoded(keyword: str, value: Any) -> bytes:
    buffer = DicomBytesIO()
    buffer.is_implicit_VR, buffer.is_little_endian = False, True
    write_data_element(buffer, _element(keyword, value), [_UTF8])
    return buffer.getvalue()


# Nine in ten of a report's elements are the same in every report, so each is encoded once.
_encoded_once = lru_cache(maxsize=4096, typed=True)(_encoded)


@lru_cache(maxsize=256)
def _by_tag(*keywords: str) -> list[str]:
    return sorted(keywords, key=Tag)


def _item(attributes: Attributes) -> bytes:
    content = b"".join(
        (_encoded if isinstance(attributes[keyword], list | bytes) else _encoded_once)(
            keyword, attributes[keyword]
        )
        for keyword in _by_tag(*attributes)
    )
    return struct.pack("<HHL", ItemTag.group, ItemTag.element, len(content)) + content


def dicom_file(attributes: Attributes) -> bytes:
    """The bytes of a DICOM file with these attributes, in explicit VR little endian."""
    elements = (_element(keyword, value) for keyword, value in attributes.items())
    dataset = Dataset({element.tag: element for element in elements})
    # Without this pydicom decodes the encoded sequences, and searches each level for ambiguous VRs.
    dataset.set_original_encoding(False, True, default_encoding)
    # Some older archives refuse UTF-8, so it is declared only where it is needed.
    if not json.dumps(attributes, ensure_ascii=False, default=lambda _: None).isascii():
        dataset.SpecificCharacterSet = _UTF8
        dataset.set_original_encoding(False, True, ["UTF8"])
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    dataset.file_meta.ImplementationClassUID = UID(IMPLEMENTATION_UID)
    dataset.file_meta.ImplementationVersionName = "NTCP_BRIDGE"
    file = BytesIO()
    dataset.save_as(file, enforce_file_format=True)
    return file.getvalue()
