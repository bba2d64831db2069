"""Turns blocks into a PDF/A-2b document in the house style."""

import json
import re
import threading
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import typst

from bridge.report.blocks import Block
from bridge.report.svg import FONTS
from bridge.report.wording import DISCLAIMER, SOFTWARE, one_line, person_name

_NO_GLYPH = "A ? stands for a character that no installed font has."
# Wider than a narrow column. UIDs are in every document, and always have room.
_LONG_WORD = re.compile(r"(?<![!-~À-ԯ])(?!\d\.[\d.]+$)[!-~À-ԯ]{22,}")
_FOREIGN_WORD = re.compile(r"(?<![^\s\"<>])[^\s\"<>]*[^\x00-\x7f][^\s\"<>]*", re.ASCII)

# A compiler holds its inputs, so it takes one document at a time.
_lock = threading.Lock()


@cache
def _compiler() -> typst.Compiler:
    return typst.Compiler()


@cache
def _template() -> bytes:
    return Path(__file__).with_name("document.typ").read_bytes()


def _plain(node: Any, long_words: set[str]) -> Any:
    """Blocks as JSON values. Their long words are added to the set."""
    if isinstance(node, str):
        if not node.isprintable():
            node = "\n".join(map(one_line, node.split("\n")))
        long_words.update(_LONG_WORD.findall(node))
        return node
    if isinstance(node, list | tuple):
        return [_plain(item, long_words) for item in node]
    if isinstance(node, int | float):
        return node
    fields = {key: value if key == "svg" else _plain(value, long_words) for key, value in vars(node).items()}
    return {"kind": type(node).__name__, **fields}


def _compile(content: str, footer: str = DISCLAIMER) -> bytes:
    # Typst reuses the layout of whatever a document shares with the last few, but not where sys_inputs
    # differ, if only in their order. So all goes as files, which stay in memory.
    house = json.dumps({"footer": footer, "software": SOFTWARE, "fonts": FONTS})
    files: Any = {"main.typ": _template(), "content.json": content.encode(), "house.json": house.encode()}
    with _lock:
        pdf = _compiler().compile(files, pdf_standards="a-2b", pdf_tags=False)
    assert isinstance(pdf, bytes)
    # Orthanc takes any other last byte for DICOM's padding, and cuts it off.
    return pdf + b"\n"


def _content(title: str, subject: str, blocks: Sequence[Block]) -> str:
    long_words: set[str] = set()
    parts = _plain([title, subject, blocks], long_words)
    return json.dumps([*parts, bool(long_words)], ensure_ascii=False)


def _is_printable(text: str) -> bool:
    """PDF/A forbids the missing-glyph box, so a trial tells whether the installed fonts cover the text."""
    try:
        return text.isascii() or bool(_compile(_content("Trial", "", [text])))
    except typst.TypstError:
        return False


def printable_name(dicom_name: str) -> tuple[str, str]:
    """A patient's name as far as the installed fonts can print it, and a note if that is not all of it."""
    if _is_printable(name := person_name(dicom_name)):
        return name, ""
    groups = [group for group in dicom_name.split("=") if _is_printable(group)]
    note = "The name has characters that no installed font has; identify the patient by the ID."
    return person_name("=".join(groups)), note


def typeset(title: str, blocks: Sequence[Block], *, subject: str = "") -> bytes:
    """The blocks as the bytes of a PDF. `title` and `subject` (say, the patient) head every page."""
    content = _content(title, subject, blocks)
    try:
        return _compile(content)
    except typst.TypstError:
        lacking = {word for word in set(_FOREIGN_WORD.findall(content)) if not _is_printable(word)}
    content = _FOREIGN_WORD.sub(
        lambda word: word[0].encode("ascii", "replace").decode() if word[0] in lacking else word[0], content
    )
    return _compile(content, f"{DISCLAIMER}\n{_NO_GLYPH}")
