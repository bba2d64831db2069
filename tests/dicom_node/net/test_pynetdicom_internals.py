"""Each use of pynetdicom's internals. If one fails under a new pynetdicom, that use needs another look."""

import random
import re
import socket
import threading
import time
from contextlib import contextmanager

import pytest
from pydicom import Dataset
from pydicom.uid import CTImageStorage
from pynetdicom import AE, build_context, evt
from pynetdicom.association import Association
from pynetdicom.sop_class import PatientRootQueryRetrieveInformationModelFind

from bridge.synthetic import box_case
from dicom_node.net.contexts import VERIFICATION
from dicom_node.net.pynetdicom_internals import PromptSocket, SkimmingSocket, reject
from dicom_node.net.skimmer import Skimmer
from dicom_node.net.transport import Server
from tests.dicom_node.support import ROOT, until


@contextmanager
def associated(on_request):
    contexts = [build_context(VERIFICATION)]
    server = Server.listen(AE(), ("127.0.0.1", 0), contexts, [(evt.EVT_REQUESTED, on_request)], None)
    association = AE().associate("127.0.0.1", server.port, contexts)
    try:
        yield association
    finally:
        association.release()
        server.close(grace_s=0)


def test_every_byte_passes_through_the_fitted_socket(monkeypatch):
    read, written, recv, send = bytearray(), bytearray(), PromptSocket.recv, PromptSocket.send
    monkeypatch.setattr(PromptSocket, "recv", lambda *args: read.extend(data := recv(*args)) or data)
    monkeypatch.setattr(PromptSocket, "send", lambda self, data: written.extend(data) or send(self, data))
    with associated(lambda event: None):
        # A PDU has its type, a spare byte and the length of the rest. 1 is a request, and 2 accepts it.
        for pdu, kind in ((read, 1), (written, 2)):
            assert (pdu[0], int.from_bytes(pdu[2:6], "big")) == (kind, len(pdu) - 6)


def test_an_accepted_association_sends_at_once_and_holds_up_no_exit():
    accepted = []
    with associated(lambda event: accepted.append(event.assoc)):
        (association,) = accepted
        assert association.dul.socket.socket.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
        assert association.dul.is_alive() and association.dul.daemon and association.daemon


def test_a_rejection_reaches_the_caller_and_ends_both_threads():
    rejected = []
    with associated(lambda event: rejected.append(event.assoc) or reject(event.assoc, 7)) as association:
        answer = association.acceptor.primitive
        assert (association.is_rejected, answer.result, answer.result_source, answer.diagnostic) == (
            True,
            1,
            1,
            7,
        )
        until(lambda: not (rejected[0].is_alive() or rejected[0].dul.is_alive()))


@contextmanager
def skimmed():
    """A sender's association, an image for it, and the events that reach pynetdicom at the other end."""
    image, events, accepted = box_case("IMAGE").plan, [], []
    image.SOPClassUID = CTImageStorage

    def skim(event):
        SkimmingSocket.skim(event.assoc, Skimmer({1: CTImageStorage}))
        event.assoc.bind(evt.EVT_FSM_TRANSITION, lambda step: events.append(step.fsm_event))
        accepted.append(event.assoc)

    contexts = [build_context(CTImageStorage), build_context(VERIFICATION)]
    server = Server.listen(AE(), ("127.0.0.1", 0), contexts, [(evt.EVT_ESTABLISHED, skim)], None)
    association = AE().associate("127.0.0.1", server.port, contexts)
    try:
        until(lambda: accepted)
        assert association.send_c_echo().Status == 0
        until(lambda: "Evt9" in events)
        events.clear()
        yield association, image, events, accepted[0]
    finally:
        association.release()
        server.close(grace_s=0)


def test_skimmed_images_pass_pynetdicom_by_and_keep_the_association_from_timing_out():
    with skimmed() as (association, image, events, accepted):
        timer = accepted.dul._idle_timer
        until(lambda: timer.remaining < timer.timeout - 0.1)
        assert association.send_c_store(image).Status == 0  # it has no handler that could answer so
        last_sent_at = time.time()
        assert association.send_c_store(image).Status == 0
        assert timer.remaining >= timer.timeout - (time.time() - last_sent_at) - 0.05
        assert events == []
        assert association.send_c_echo().Status == 0
    assert association.is_released


def test_the_middle_of_a_kept_object_passes_pynetdicom_by_and_arrives_in_its_place():
    plan, events, received = box_case().plan, [], []
    plan.EncapsulatedDocument = random.Random(0).randbytes(400_000)  # 25 PDUs

    def skim(event):
        SkimmingSocket.skim(event.assoc, Skimmer({}))
        event.assoc.bind(evt.EVT_FSM_TRANSITION, lambda step: events.append(step.fsm_event))

    def keep(event):
        received.append(event.dataset.EncapsulatedDocument)
        return 0

    contexts = [build_context(plan.SOPClassUID)]
    handlers = [(evt.EVT_ESTABLISHED, skim), (evt.EVT_C_STORE, keep)]
    server = Server.listen(AE(), ("127.0.0.1", 0), contexts, handlers, None)
    association = AE().associate("127.0.0.1", server.port, contexts)
    try:
        assert association.send_c_store(plan).Status == 0
        events.clear()
        assert association.send_c_store(plan).Status == 0
        assert events.count("Evt10") == 2  # the command, and the last fragment
        assert received == [plan.EncapsulatedDocument] * 2
    finally:
        association.release()
        server.close(grace_s=0)


def test_an_idle_association_is_polled_no_faster_than_usual():
    with skimmed() as (_, _, _, accepted):
        until(lambda: accepted.dul._run_loop_delay == Association(AE(), "acceptor").dul._run_loop_delay)


@pytest.mark.parametrize(
    ("sent", "event"),
    [(b"\4\0\0\0\0\2xx", "Evt19"), (b"\4\0\x7f\0\0\0", "Evt17"), (b"\x09\0\0\0\0\0", "Evt19")],
    ids=["a malformed fragment", "too large", "an unknown type"],
)
def test_a_bad_pdu_that_was_read_ahead_ends_the_association(sent, event):
    with skimmed() as (association, _, events, accepted):
        association.dul.socket.send(sent)
        until(lambda: not (accepted.is_alive() or association.is_established))
        assert events[0] == event


def test_no_other_module_reaches_inside():
    inside = re.compile(
        r"(?<!archive)\.(dul|acse|dimse)\b|AssociationSocket|_create_association|\b(assoc|association|ae)\._"
    )
    found = [
        path.name for path in (ROOT / "dicom_node").rglob("*.py") if inside.search(path.read_text("utf-8"))
    ]
    assert found == ["pynetdicom_internals.py"]


def test_no_reply_is_lost_to_an_association_thread_that_wakes_late(monkeypatch):
    def late(event, timeout=None, wait=threading.Event.wait):
        is_set = wait(event, timeout)
        if getattr(threading.current_thread(), "is_requestor", False):
            time.sleep(0.05)  # as on a busy machine
        return is_set

    query = Dataset()
    query.PatientID = "ONE"
    contexts = [build_context(PatientRootQueryRetrieveInformationModelFind)]
    handlers = [(evt.EVT_C_FIND, lambda event: [(0xFF00, query)] * 3)]
    server = Server.listen(AE(), ("127.0.0.1", 0), contexts, handlers, None)
    monkeypatch.setattr(threading.Event, "wait", late)
    fitted = [(evt.EVT_CONN_OPEN, lambda event: PromptSocket.fit(event.assoc))]
    association = AE().associate("127.0.0.1", server.port, contexts, evt_handlers=fitted)
    try:
        for _ in range(3):
            replies = association.send_c_find(query, contexts[0].abstract_syntax)
            time.sleep(0.1)
            assert [status.Status for status, _ in replies] == [0xFF00] * 3 + [0]
    finally:
        association.release()
        server.close(grace_s=0)


def test_no_request_waits_for_a_peer_that_has_hung_up():
    def hang_up(event):
        event.assoc.dul.socket.socket.shutdown(socket.SHUT_RDWR)
        return 0

    contexts = [build_context(VERIFICATION)]
    server = Server.listen(AE(), ("127.0.0.1", 0), contexts, [(evt.EVT_C_ECHO, hang_up)], None)
    ae = AE()
    ae.acse_timeout = ae.dimse_timeout = None
    fitted = [(evt.EVT_CONN_OPEN, lambda event: PromptSocket.fit(event.assoc))]
    association = ae.associate("127.0.0.1", server.port, contexts, evt_handlers=fitted)
    try:
        assert "Status" not in association.send_c_echo()
        association.join()
        for request in (association.send_c_echo, association.release):
            association.is_established = True  # as a request sees it that was begun just before the end
            (asking := threading.Thread(target=request, daemon=True)).start()
            until(lambda asking=asking: not asking.is_alive())
    finally:
        server.close(grace_s=0)
