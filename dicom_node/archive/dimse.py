"""An archive that is asked by C-FIND, and sends by C-GET or C-MOVE."""

import socket
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from typing import Any, cast

from pydicom import Dataset
from pydicom.uid import UID
from pynetdicom import build_context, build_role, evt
from pynetdicom.association import Association
from pynetdicom.dimse_primitives import C_STORE
from pynetdicom.events import Event
from pynetdicom.status import code_to_category

from bridge.errors import InputError
from bridge.inputs.dicom.header import RT_CLASSES
from dicom_node.archive.search import ArchiveDown, Level, Listed
from dicom_node.config import ArchiveConfig
from dicom_node.net.contexts import MAX_PDU_BYTES, PLAIN_SYNTAXES, RT_SYNTAXES, application, supported
from dicom_node.net.pynetdicom_internals import PromptSocket
from dicom_node.net.rejection import Rejection
from dicom_node.net.tls import client_context
from dicom_node.net.transport import Server

# The Study Root information model, which every archive has.
FIND, MOVE, GET = (UID(f"1.2.840.10008.5.1.4.1.2.2.{number}") for number in (1, 2, 3))
_NOT_ASKED_FOR, _UNKNOWN_DESTINATION = 0xA700, 0xA801


class DimseArchive:
    """One association, which is opened again if it breaks. Close it when done."""

    def __init__(self, config: ArchiveConfig, own_title: str) -> None:
        self._config, self._name = config, f"{config.ae_title} at {config.host} port {config.port}"
        self._ae = ae = application(own_title)
        ae.connection_timeout = ae.acse_timeout = ae.dimse_timeout = ae.network_timeout = config.timeout_s
        self._way = MOVE if config.move_port else GET
        self._storage = supported(build_context(sop_class, list(RT_SYNTAXES)) for sop_class in RT_CLASSES)
        self._association: Association | None = None
        self._socket: socket.socket | None = None
        self._listener: Server | None = None
        self._awaited: dict[str, bytes | None] = {}

    def close(self) -> None:
        """Release the association, and stop listening."""
        with ExitStack() as stack:
            if self._listener:
                stack.callback(self._listener.close, grace_s=0)
            if self._association:
                self._association.release()

    def abort(self) -> None:
        if self._socket:
            with suppress(OSError):  # it has closed already
                self._socket.shutdown(socket.SHUT_RDWR)
                if sys.platform == "win32":  # there a shutdown wakes no reader until the peer hangs up too
                    self._socket.close()

    def _on_open(self, event: Event) -> None:
        self._socket = PromptSocket.fit(event.assoc).socket

    def _associated(self) -> Association:
        if self._association and self._association.is_established:
            return self._association
        config, stored = self._config, self._storage if self._way == GET else []
        rejection = Rejection()
        try:
            self._association = association = self._ae.associate(
                config.host,
                config.port or 0,
                [*(build_context(model, list(PLAIN_SYNTAXES)) for model in (FIND, self._way)), *stored],
                config.ae_title or "",
                MAX_PDU_BYTES,
                ext_neg=[build_role(str(context.abstract_syntax), scp_role=True) for context in stored],
                tls_args=(client_context(config.tls), config.host) if config.tls else None,
                evt_handlers=[
                    (evt.EVT_CONN_OPEN, self._on_open),
                    (evt.EVT_C_STORE, self._on_store),
                    (evt.EVT_PDU_RECV, rejection.notice),
                ],
            )
        except socket.gaierror as error:
            raise ArchiveDown(f"The host name {config.host} is not known. Check its spelling.") from error
        if rejection.came:
            title = self._ae.ae_title
            raise ArchiveDown(
                f"{self._name} rejected the association. Check that it admits {title} from here."
            )
        if not (association.is_established or association.rejected_contexts):
            raise ArchiveDown(f"{self._name} does not answer. Check that it runs.")
        accepted = {context.abstract_syntax for context in association.accepted_contexts}
        if FIND not in accepted:
            raise ArchiveDown(f"{self._name} does not take queries. Allow C-FIND there.")
        if self._way not in accepted:
            way, subject = ("C-GET", "move") if self._way == GET else ("C-MOVE", "")
            raise ArchiveDown(
                f"{self._name} does not offer {way}.", "", "choice_needed" if subject else "other", subject
            )
        return association

    def _on_store(self, event: Event) -> int:
        if (uid := str(cast(C_STORE, event.request).AffectedSOPInstanceUID)) not in self._awaited:
            return _NOT_ASKED_FOR
        self._awaited[uid] = event.encoded_dataset()
        return 0

    def _matches(self, replies: Iterable[tuple[Dataset, Dataset | None]], action: str) -> Iterator[Dataset]:
        for status, match in replies:
            if (code := status.get("Status")) is None:
                raise InputError(f"{self._name} broke off, or gave no answer in time.")
            if code == _UNKNOWN_DESTINATION:
                raise ArchiveDown(
                    f"{self._name} does not know where to send to. Enter {self._ae.ae_title} there, with "
                    f"this machine's address and port {self._config.move_port}."
                )
            # A query that was cut short, as by a limit on its matches, must not pass as a whole list.
            if code_to_category(code) not in ("Success", "Pending"):
                raise InputError(f"{self._name} answered {code:04X} to the {action}. See its log.")
            if match is not None:
                yield match

    def find(self, level: Level, keys: Mapping[str, str]) -> list[dict[str, str]]:
        replies = self._associated().send_c_find(_identifier(level, keys), FIND)
        return [
            {key: str(match.get(key) or "").strip() for key in keys}
            for match in self._matches(replies, "query")
        ]

    def retrieve(self, listed: Listed) -> bytes:
        association, self._awaited = self._associated(), {listed.uid: None}
        keys = {"StudyInstanceUID": listed.study_uid, "SeriesInstanceUID": listed.series_uid}
        identifier = _identifier("IMAGE", keys | {"SOPInstanceUID": listed.uid})
        if self._config.move_port:
            self._listen(association, self._config.move_port)
            replies = association.send_c_move(identifier, self._ae.ae_title, MOVE)
        else:
            replies = association.send_c_get(identifier, GET)
        list(self._matches(replies, "request for it"))
        if (data := self._awaited.pop(listed.uid)) is None:
            raise InputError(f"{self._name} lists the object, but did not send it.")
        return data

    def _listen(self, association: Association, port: int) -> None:
        """Only on the address by which the archive was reached, and only for what was asked."""
        if self._listener is None:
            address = (association.requestor.address, port)
            handlers: list[Any] = [(evt.EVT_C_STORE, self._on_store)]
            try:
                self._listener = Server.listen(
                    application(self._ae.ae_title), address, self._storage, handlers, None
                )
            except OSError as error:
                raise ArchiveDown(f"Port {port} cannot be listened on: {error.strerror}.") from error


def _identifier(level: Level, keys: Mapping[str, str]) -> Dataset:
    identifier = Dataset()
    identifier.QueryRetrieveLevel = level
    if not all(value.isascii() for value in keys.values()):
        identifier.SpecificCharacterSet = "ISO_IR 192"
    for keyword, value in keys.items():
        setattr(identifier, keyword, value)
    return identifier
