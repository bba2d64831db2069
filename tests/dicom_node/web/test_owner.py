"""A node without accounts: only its owner gets in."""

import re
import stat
import sys
import tomllib

import httpx
import pytest
from starlette.exceptions import HTTPException

from bridge.synthetic import box_case
from dicom_node.config import NodeConfig
from dicom_node.web.access import Access
from dicom_node.web.credentials import hash_password, hash_token
from dicom_node.web.owner import TOKEN_FILE, Ticket, owner_token
from dicom_node.web_config import WebConfig
from tests.dicom_node.support import running_node
from tests.dicom_node.web.support import ROUTES, plan, words

NAMES_NO_PATIENT = re.compile(r"/health|/metrics|/sign-.*|/static/.*|/api/v1/(organs|evaluate|openapi\.json)")


@pytest.fixture
def stranger(node):
    with httpx.Client(base_url=node.web.url, timeout=120, trust_env=False) as client:
        yield client


def test_another_user_of_the_computer_reads_and_edits_nothing(stranger, send):
    case = send(box_case("PRIVATE"))
    for method, path in ROUTES:
        if not NAMES_NO_PATIENT.fullmatch(path):
            reply = stranger.request(method, path.format(id=case.id, name="report.pdf"))
            assert reply.status_code == 401 or reply.headers["location"].startswith("/sign-in"), path
    assert "ntcp-bridge sign-in" in words(stranger.get("/", follow_redirects=True))


def test_a_script_without_a_token_posts_dvhs_and_learns_nothing_of_the_patient(stranger, client):
    def reply(by, patient_id):
        return by.post("/api/v1/evaluate", json=plan(patient_id=patient_id)).raise_for_status()

    assert reply(client, "LISTED").json()["cases"][0]["covariates"]["site"]["value"] == "larynx"
    listed, unknown = reply(stranger, "LISTED"), reply(stranger, "NOBODY")
    assert listed.text.replace("LISTED", "NOBODY") == unknown.text
    assert "the request had no token" in listed.json()["summary"]
    assert listed.json()["cases"][0]["models"]["dijkema2010_left"]["ntcp"] == pytest.approx(0.1753, abs=1e-3)
    assert stranger.post("/api/v1/organs", json={"roi_names": ["Parotid_L"]}).json()["rois"] == ["Parotid_L"]


def test_the_token_is_private_and_outlives_a_restart(tmp_path):
    first = owner_token(tmp_path)
    assert len(first) >= 43 and owner_token(tmp_path) == first
    if sys.platform != "win32":  # there it inherits the data folder's access list
        assert stat.S_IMODE((tmp_path / TOKEN_FILE).stat().st_mode) == 0o600


def test_the_command_gives_a_link_that_works_once(tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with running_node(tmp_path, web={"enabled": True}):
        link = cli("sign-in", "--name", "Dr Ångström & Co").stdout.strip()
        with httpx.Client(trust_env=False, follow_redirects=True, timeout=120) as browser:
            for _ in range(2):
                assert "Dr Ångström & Co Sign out" in words(browser.get(link))
        assert "has been used" in words(httpx.get(link, trust_env=False))
    stopped = cli("sign-in")
    assert stopped.exit_code == 1 and "No node serves its pages" in stopped.output


@pytest.mark.parametrize(
    ("ticket", "now"),
    [
        (Ticket.signed("token", "A", 1000.0), 1601),
        (Ticket.signed("token", "A", 899.0), 1000),
        (Ticket.signed("another", "A", 1000.0), 1000),
        (Ticket("B", 1000.0, Ticket.signed("token", "A", 1000.0).signature), 1000),
        (Ticket("A", 1000.0, "é"), 1000),
    ],
    ids=["too old", "from before the start", "of another node", "renamed", "garbled"],
)
def test_a_link_is_refused(ticket, now):
    times = [900]
    access = Access(WebConfig(), "token", clock=lambda: times[-1])
    times.append(now)
    with pytest.raises(HTTPException):
        access.redeem(ticket)
    assert access.account(access.redeem(Ticket.signed("token", "C", now - 1.0))) == "C"


def test_lines_added_at_the_end_of_the_example_file_are_what_their_hashes_say(tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cli("init").exit_code == 0
    (path,) = tmp_path.glob("*.toml")
    account, token = hash_password("a long password"), hash_token("a token")
    path.write_text(f'{path.read_text()}planner = "{account}"\nscript = "{token}"\n')
    web = NodeConfig.read(path).web
    assert (web.accounts, web.tokens) == ({"planner": account}, {"script": token})
    with pytest.raises(ValueError, match="Two accounts have the name 'a'"):
        WebConfig(**tomllib.loads(f'accounts.a = "{account}"\ntokens.a = "{account}"'))
