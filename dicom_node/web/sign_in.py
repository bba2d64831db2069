"""Signing in and out."""

import re
import threading

from starlette.exceptions import HTTPException
from starlette.responses import RedirectResponse, Response

from dicom_node.logs import log
from dicom_node.web.access import COOKIE
from dicom_node.web.endpoint import Call, Endpoint

# A hash takes a core and 16 MB, which a flood of guesses must not take from the node's work.
_hashing = threading.Semaphore(2)


def _page(call: Call, back: str, status: int = 200, error: str = "") -> Response:
    if not call.site.config.has_credentials:
        return RedirectResponse("/", 303)
    has_accounts = bool(call.site.config.accounts)
    name = call.form.get("name", "")
    return call.page("sign_in.html", status, back=back, error=error, name=name, has_accounts=has_accounts)


def _show(call: Call) -> Response:
    return _page(call, call.request.query_params.get("next", "/"))


def _sign_in(call: Call) -> Response:
    form, client = call.form, call.request.client
    name, back, address = form.get("name", "").strip(), form.get("next", ""), client.host if client else ""
    if not _hashing.acquire(timeout=2):
        return _page(call, back, 429, "Too many people are signing in. Try again.")
    try:
        session = call.site.access.sign_in(name, form.get("password", ""), address)
    except HTTPException as refusal:
        log("sign_in_refused", warning=True, address=address)
        return _page(call, back, refusal.status_code, refusal.detail)
    finally:
        _hashing.release()
    log("signed_in", account=name, address=address)
    # Only a path of this node: //host and /\host would lead to another site.
    response = RedirectResponse(back if re.fullmatch(r"/(\w[!-~]*|\?[!-~]*)", back) else "/", 303)
    response.set_cookie(COOKIE, session, httponly=True, samesite="lax", secure=bool(call.site.config.tls))
    return response


def _sign_out(call: Call) -> Response:
    call.site.access.sign_out(call.request.cookies.get(COOKIE, ""))
    response = RedirectResponse("/sign-in", 303)
    response.delete_cookie(COOKIE)
    return response


ENDPOINTS = (
    Endpoint("GET", "/sign-in", _show, public=True),
    Endpoint("POST", "/sign-in", _sign_in, public=True),
    Endpoint("POST", "/sign-out", _sign_out, public=True),
)
