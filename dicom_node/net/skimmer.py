"""Acknowledges images straight from their PDUs. Through pynetdicom, each takes milliseconds to drop."""

import struct
from collections.abc import Iterator, Mapping

P_DATA = 4
# A PDU's type and length; a fragment's length, context and flags (PS3.8 9.3.5 and E.2).
PDU_HEAD, _FRAGMENT_HEAD = struct.Struct(">BxL"), struct.Struct(">LBB")
_COMMAND, _LAST = 1, 2
# A command is in implicit VR little endian, and all of group 0. These are its elements (PS3.7 9.3.1).
_ELEMENT_HEAD = struct.Struct("<HHL")
_LENGTH, _CLASS, _FIELD, _ID, _ANSWERED_ID = 0x0000, 0x0002, 0x0100, 0x0110, 0x0120
_DATA_SET, _STATUS, _INSTANCE = 0x0800, 0x0900, 0x1000
_STORE_REQUEST, _STORE_RESPONSE, _NO_DATA_SET, _SUCCESS = b"\x01\x00", b"\x01\x80", b"\x01\x01", b"\0\0"
_LONGEST_COMMAND = 512
# No answer is longer than this, so a sender that takes such a PDU needs it in no fragments.
LONGEST_ANSWER = 1024


def _fragments(body: memoryview) -> Iterator[tuple[int, int, memoryview]]:
    """The context, flags and content of each. ValueError if they do not fill the PDU."""
    while body:
        if len(body) < _FRAGMENT_HEAD.size:
            raise ValueError
        length, context_id, flags = _FRAGMENT_HEAD.unpack_from(body)
        if not 2 <= length <= len(body) - 4:
            raise ValueError
        yield context_id, flags & (_COMMAND | _LAST), body[_FRAGMENT_HEAD.size : 4 + length]
        body = body[4 + length :]


def middle_of_data_set(body: memoryview) -> memoryview | None:
    """The content of a P-DATA-TF that holds one fragment of a data set, and not its last."""
    fragments = list(_fragments(body))
    return fragments[0][2] if len(fragments) == 1 and not fragments[0][1] else None


def _elements(command: bytes) -> dict[int, bytes]:
    """A command's values by element number, or none unless it is whole."""
    values, at = {}, 0
    while at + _ELEMENT_HEAD.size <= len(command):
        _, number, length = _ELEMENT_HEAD.unpack_from(command, at)
        at += _ELEMENT_HEAD.size + length
        values[number] = command[at - length : at]
    return values if at == len(command) == 12 + int.from_bytes(values.get(_LENGTH, b""), "little") else {}


def _encoded(values: Mapping[int, bytes]) -> bytes:
    return b"".join(_ELEMENT_HEAD.pack(0, number, len(value)) + value for number, value in values.items())


def _success(context_id: int, request: Mapping[int, bytes]) -> bytes:
    """The PDU of the C-STORE-RSP."""
    rest = _encoded(
        {
            _CLASS: request[_CLASS],
            _FIELD: _STORE_RESPONSE,
            _ANSWERED_ID: request[_ID],
            _DATA_SET: _NO_DATA_SET,
            _STATUS: _SUCCESS,
            _INSTANCE: request[_INSTANCE],
        }
    )
    command = _encoded({_LENGTH: len(rest).to_bytes(4, "little")}) + rest
    fragment = _FRAGMENT_HEAD.pack(2 + len(command), context_id, _COMMAND | _LAST) + command
    return PDU_HEAD.pack(P_DATA, len(fragment)) + fragment


class Skimmer:
    """Follows one association, and takes each plain C-STORE of a class that is dropped.

    Whatever else comes, such as a command in fragments, is left to pynetdicom.
    """

    def __init__(self, dropped: Mapping[int, str]) -> None:
        """`dropped` gives the SOP class by presentation context ID."""
        self._dropped = {context_id: sop_class.encode() for context_id, sop_class in dropped.items()}
        self._context_id, self._answer = 0, b""
        self.is_more_due = False

    def take(self, body: memoryview) -> bytes | None:
        """For the body of a P-DATA-TF: None if it is not taken, or else what to send, which may be nothing.

        ValueError if it is malformed, or if another message breaks into one that was taken.
        """
        fragments = list(_fragments(body))
        self.is_more_due = bool(fragments) and not fragments[-1][1] & _LAST
        if not (self._answer or (fragments and self._opens(*fragments.pop(0)))):
            return None
        self.is_more_due = True
        for place, (context_id, flags, _) in enumerate(fragments, 1):
            if context_id != self._context_id or flags & _COMMAND or (flags and place < len(fragments)):
                raise ValueError
            if flags:
                answer, self._answer = self._answer, b""
                return answer
        return b""

    def _opens(self, context_id: int, flags: int, content: memoryview) -> bool:
        if context_id not in self._dropped or flags != _COMMAND | _LAST or len(content) > _LONGEST_COMMAND:
            return False
        request = _elements(bytes(content))
        if (
            request.keys() >= {_CLASS, _FIELD, _ID, _DATA_SET, _INSTANCE}
            and request[_CLASS].rstrip(b"\0 ") == self._dropped[context_id]
            and request[_FIELD] == _STORE_REQUEST
            and request[_DATA_SET] != _NO_DATA_SET
        ):
            self._context_id, self._answer = context_id, _success(context_id, request)
        return bool(self._answer)
