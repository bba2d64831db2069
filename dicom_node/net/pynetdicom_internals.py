"""All that relies on more than pynetdicom's documented interface. A test pins each use."""

import select
import socket
import sys
import threading
import time
from typing import cast

from pynetdicom import evt
from pynetdicom.association import Association
from pynetdicom.transport import AssociationSocket

from bridge.inputs.dicom.limits import MAX_OBJECT_BYTES
from dicom_node.logs import log
from dicom_node.net.contexts import MAX_PDU_BYTES
from dicom_node.net.skimmer import P_DATA, PDU_HEAD, Skimmer, middle_of_data_set

_ASSOCIATE_RQ = 1
_TITLES = (slice(4, 20), slice(20, 36))  # in the body of that PDU (PS3.8 9.3.2)
_CLOSED, _INVALID_PDU = "Evt17", "Evt19"  # events of the state machine (PS3.8 9.2)
_LINGER_S = 0.02
# How long pynetdicom's thread rests when it finds nothing to do: within an exchange, and otherwise.
_BRISK_REST_S, _USUAL_REST_S = 0.0001, 0.001


class _Checkpoint(threading.Event):
    """Where an association's own thread pauses while a request of ours awaits its replies.

    With pynetdicom's, a thread that has woken still counts as paused until it runs. On a busy machine it
    then takes a reply to the next request and drops it, so that a query loses a match without a word.
    """

    def __init__(self, association: Association) -> None:
        super().__init__()
        self._association = association
        self.set()

    def wait(self, timeout: float | None = None) -> bool:
        while True:
            super().wait()
            # A request clears the event and then reads the flag, so one of the two sees the other.
            self._association._is_paused = False
            if self.is_set():
                return True
            self._association._is_paused = True


def _stop_waiting(event: evt.Event) -> None:
    """pynetdicom tells only one waiter that the connection has closed. The next would sit out its timeout."""
    event.assoc.acse_timeout = event.assoc.dimse_timeout = 0
    event.assoc.dimse.msg_queue.put((None, None))  # for one that has just begun to wait


class PromptSocket(AssociationSocket):
    """An association's socket that reads whole PDUs, bounds their size, and never delays a packet.

    pynetdicom's own reads 4 kB at a time, has no limits, and leaves both ends to TCP's timers.
    """

    heard_at: float
    unanswered_bytes: int
    # Whether any byte has come, and whether the next are the body of an A-ASSOCIATE-RQ.
    has_spoken = _is_request_next = False

    @classmethod
    def fit(cls, association: Association) -> "PromptSocket":
        """Turn the socket of an association that has just connected into one of these."""
        self = cast(PromptSocket, association.dul.socket)
        self.__class__ = cls  # pynetdicom has no way to choose the class
        self.heard_at, self.unanswered_bytes = time.monotonic(), 0
        connection = cast(socket.socket, self.socket)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.settimeout(association.network_timeout)
        if association.is_requestor:
            association._reactor_checkpoint = _Checkpoint(association)
            association.bind(evt.EVT_CONN_CLOSE, _stop_waiting)
        return self

    @property
    def ready(self) -> bool:
        """pynetdicom asks this in the one thread that reads and writes, and rests after each no."""
        is_brisk = time.monotonic() - self.heard_at < _LINGER_S
        self.assoc.dul._run_loop_delay = _BRISK_REST_S if is_brisk else _USUAL_REST_S
        return super().ready

    def recv(self, nr_bytes: int) -> bytearray:
        self.unanswered_bytes += nr_bytes
        # An object a little over the limit still arrives, and is refused with the reason.
        if nr_bytes > 2 * MAX_PDU_BYTES or self.unanswered_bytes > 1.1 * MAX_OBJECT_BYTES:
            log("too_large", warning=True)
            raise OSError
        connection, data, count = cast(socket.socket, self.socket), bytearray(nr_bytes), 0
        is_first = not self.has_spoken
        while count < nr_bytes:
            if sys.platform == "linux":
                # A peer with Nagle's algorithm on holds each message's tail until we acknowledge its head.
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
            if not (arrived := connection.recv_into(memoryview(data)[count:])):
                return data[:count]
            count += arrived
            self.heard_at = time.monotonic()
            self.has_spoken = True
        if self._is_request_next:
            _pad_titles_with_spaces(data)
        self._is_request_next = is_first and data[0] == _ASSOCIATE_RQ
        return data

    def send(self, bytestream: bytes) -> None:
        self.unanswered_bytes = 0
        super().send(bytestream)


class SkimmingSocket(PromptSocket):
    """Reads each PDU ahead of pynetdicom, which never sees those that a skimmer takes."""

    _skimmer: Skimmer
    _read_ahead: list[bytearray]  # a PDU's head and body, which pynetdicom asks for in turn

    @classmethod
    def skim(cls, association: Association, skimmer: Skimmer) -> None:
        """Turn the fitted socket of an established association into one of these."""
        self = cast(SkimmingSocket, association.dul.socket)
        self._skimmer, self._read_ahead = skimmer, []
        self.__class__ = cls

    @property
    def ready(self) -> bool:
        try:
            while self.assoc.is_established:
                if not (super().ready or self._comes_soon()):
                    return False
                if not self._skim_one():
                    return True
                self.assoc.dul._idle_timer.restart()
        except (OSError, ValueError) as error:
            self.event_queue.put(_CLOSED if isinstance(error, OSError) else _INVALID_PDU)
            return False
        return super().ready

    def _comes_soon(self) -> bool:
        is_due, self._skimmer.is_more_due = self._skimmer.is_more_due, False
        return bool(is_due and self.socket and select.select([self.socket], [], [], _LINGER_S)[0])

    def _skim_one(self) -> bool:
        parts, answer = [head := super().recv(PDU_HEAD.size)], None
        if len(head) == PDU_HEAD.size and head[0] == P_DATA:
            _, length = PDU_HEAD.unpack(head)
            parts.append(body := super().recv(length))
            if len(body) == length:
                answer = self._skimmer.take(view := memoryview(body))
                if answer is None and self._continues_message(view):
                    answer = b""
        if answer is None:
            self._read_ahead = parts
        elif answer:
            self.send(answer)
        return answer is not None

    def _continues_message(self, body: memoryview) -> bool:
        """Add the middle of a data set to the message under way, as pynetdicom would after five copies."""
        message = self.assoc.dimse.message
        # With no event left, it has dealt with every earlier PDU.
        if not (message and message.data_set and self.event_queue.empty()):
            return False
        if (content := middle_of_data_set(body)) is not None:
            message.data_set.write(content)
        return content is not None

    def recv(self, nr_bytes: int) -> bytearray:
        return self._read_ahead.pop(0) if self._read_ahead else super().recv(nr_bytes)


def _pad_titles_with_spaces(request: bytearray) -> None:
    """Some senders end a title as C does, which pynetdicom cannot decode."""
    for title in _TITLES:
        request[title] = request[title].partition(b"\0")[0].ljust(len(request[title]))


def end_with_process(association: Association) -> None:
    """Keep an association that has not yet started from holding up the process's exit."""
    association.dul.daemon = True


def reject(association: Association, reason: int) -> None:
    """In a handler of EVT_REQUESTED, reject for good with this A-ASSOCIATE-RJ reason, and hang up."""
    association.acse.send_reject(1, 1, reason)
    association.kill()
