"""The web application: every route, behind one guard."""

from __future__ import annotations

from typing import TYPE_CHECKING

from starlette.applications import Starlette

from dicom_node.web.config import WebConfig

if TYPE_CHECKING:
    from dicom_node.service import Service


def build_app(service: Service, config: WebConfig) -> Starlette:
    return Starlette()
