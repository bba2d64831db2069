"""The pages as hospitals deploy them: behind nginx, and in Firefox."""

import json
import re
import subprocess
from contextlib import contextmanager
from itertools import count

import psutil
import pytest
from playwright.sync_api import expect
from websockets.sync.client import connect

from bridge.synthetic import box_case
from dicom_node.web.credentials import hash_password
from tests.dicom_node.support import DEADLINE_S, ROOT, free_port, settled, until
from tests.dicom_node.web.support import phases, pushed, risk, serving

pytestmark = pytest.mark.full
PUBLIC_NAME = "ntcp.hospital.example"


@contextmanager
def started(command, port):
    """Run a program until the block ends, which begins once the program listens."""
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:

        def listens():
            assert process.poll() is None, f"{command[0]} has ended"
            return any(each.laddr.port == port for each in psutil.Process(process.pid).net_connections())

        try:
            until(listens)
            yield
        finally:
            process.terminate()


def test_behind_nginx_as_the_manual_sets_it_up(node, send, program, browser, certificates, tmp_path):
    case, port, pair = send(box_case("PROXIED")), free_port(), certificates["node"]
    accounts = {"planner": hash_password("a long password")}
    with serving(node.service, accounts=accounts, host_names=[PUBLIC_NAME]) as client:
        (location,) = re.findall(r"```nginx\n(.*?)```", (ROOT / "docs/web.md").read_text("utf-8"), re.DOTALL)
        folders = "".join(
            f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        )
        (tmp_path / "nginx.conf").write_text(
            f"daemon off; master_process off; pid nginx.pid; events {{}} http {{ access_log off; {folders}"
            f"server {{ listen 127.0.0.1:{port} ssl;"
            f"ssl_certificate {pair['certificate']}; ssl_certificate_key {pair['key']};"
            f"{location.replace('8112', str(client.server.port))} }} }}"
        )
        command = [program("nginx"), "-p", str(tmp_path), "-c", "nginx.conf", "-e", "error.log"]
        with started(command, port), browser.new_context(ignore_https_errors=True) as context:
            page, url = context.new_page(), f"https://{PUBLIC_NAME}:{port}/cases/{case.id}"
            page.goto(url)
            page.get_by_label("Name").fill("planner")
            page.get_by_label("Password").fill("a long password")
            page.keyboard.press("Enter")
            expect(risk(page, "Parotid flow loss")).to_contain_text("18%")
            assert [cookie["secure"] for cookie in context.cookies()] == [True]

            page.fill("#age", "47")
            page.get_by_role("button", name="Save and issue").click()
            expect(page.get_by_role("link", name="Outdated PDF")).to_be_visible()
            with page.expect_download() as download:
                page.get_by_role("link", name="Download PDF").click()
            assert download.value.path().read_bytes().startswith(b"%PDF") and page.url == url
            assert node.service.saved_covariates("PROXIED") == {"age": 47}

            client.server.stop()  # nginx now answers 502
            expect(page.get_by_role("alert")).to_contain_text("The node does not answer")
            expect(risk(page, "Parotid flow loss")).to_be_hidden()


class Firefox:
    """One tab, driven by WebDriver BiDi."""

    def __init__(self, socket):
        self._socket, self._numbers, self.faults = socket, count(), []
        self._call("session.new", capabilities={})
        self._call("session.subscribe", events=["log.entryAdded"])
        self._tab = self._call("browsingContext.create", type="tab")["context"]
        self._call("browsingContext.setViewport", context=self._tab, viewport={"width": 1280, "height": 800})

    def _call(self, method, **params):
        number = next(self._numbers)
        self._socket.send(json.dumps({"id": number, "method": method, "params": params}))
        while (reply := json.loads(self._socket.recv(DEADLINE_S))).get("id") != number:
            if reply["params"]["level"] == "error":
                self.faults.append(reply["params"]["text"])
        return reply.get("result", {})

    def open(self, url):
        self._call("browsingContext.navigate", context=self._tab, url=url, wait="complete")

    def value(self, script):
        """None while the page is being replaced."""
        done = self._call(
            "script.evaluate", expression=script, target={"context": self._tab}, awaitPromise=True
        )
        return done.get("result", {}).get("value")

    def shows(self, text):
        shown = "document.readyState == 'complete' && document.body.innerText"
        try:
            until(lambda: text in (self.value(shown) or ""))
        except AssertionError:
            pytest.fail(f"{text!r} is not on the page:\n{self.value(shown)}")

    def click(self, selector):
        # Firefox aims a click by what it last painted, so the scroll must have reached the screen.
        centre = f"""(async () => {{
            const it = document.querySelector({selector!r});
            it.scrollIntoView({{block: 'center'}});
            for (const frame of [1, 2, 3]) await new Promise(requestAnimationFrame);
            const b = it.getBoundingClientRect(), place = [b.x + b.width / 2, b.y + b.height / 2];
            return it.contains(document.elementFromPoint(...place)) && JSON.stringify(place);
        }})()"""
        x, y = map(round, json.loads(until(lambda: self.value(centre))))
        presses = [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")]
        self._perform("pointer", [{"type": "pointerMove", "x": x, "y": y}, *presses])

    def type(self, selector, text):
        self.click(selector)
        self._perform("key", [{"type": kind, "value": key} for key in text for kind in ("keyDown", "keyUp")])

    def _perform(self, device, actions):
        self._call(
            "input.performActions",
            context=self._tab,
            actions=[{"type": device, "id": device, "actions": actions}],
        )


@pytest.fixture
def firefox(program, tmp_path):
    # Firefox calls its maker as it starts. Here no name resolves, so it reaches only the test's addresses.
    (tmp_path / "user.js").write_text(
        'user_pref("network.dns.disabled", true); user_pref("network.proxy.type", 0);'
    )
    port = free_port()
    command = [
        program("firefox-esr"),
        "--headless",
        "--profile",
        tmp_path,
        "--remote-debugging-port",
        str(port),
    ]
    with (
        started(command, port),
        connect(f"ws://127.0.0.1:{port}/session", proxy=None, open_timeout=DEADLINE_S) as socket,
    ):
        tab = Firefox(socket)
        yield tab
        assert tab.faults == []


def test_in_firefox_from_the_question_to_the_risk(node, firefox):
    pushed(node, phases("FIREFOX", ("HN", 35), ("Replan", 5)))
    firefox.open(node.web.sign_in_link("Physicist"))
    firefox.type("#search", "firefox\ue007")
    until(lambda: "firefox" in (firefox.value("location.search") or ""))  # the whole list may read the same
    firefox.shows("1 to 2 of 2")
    firefox.click("a[href$='#course']")
    firefox.shows("How do these plans relate?")
    firefox.type("#course-form [inputmode]", "30")
    firefox.click("#one-course")
    firefox.shows("30 of the 35 fractions of 'HN'")

    firefox.type("#age", "47")
    firefox.click("#retry")
    firefox.shows("Outdated PDF")
    firefox.shows("Not saved yet")
    firefox.click("#save")
    firefox.shows("Your changes were saved.")
    (course,) = [case for case in settled(node.service, "FIREFOX") if case.result]
    assert (course.fractions, node.service.saved_covariates("FIREFOX", course.id)) == (35, {"age": 47})
