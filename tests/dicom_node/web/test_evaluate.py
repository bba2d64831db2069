"""Posted DVHs. The expected risks are worked by hand from the published coefficients."""

import json
import re
import urllib.error
import urllib.request
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.dicom_node.web.support import plan, uniform

SWALLOWING = [
    uniform(name, dose_gy)
    for name, dose_gy in {"Cavity_Oral": 40, "PCM_Sup": 55, "PCM_Med": 45, "PCM_Inf": 30}.items()
]
JSON = {"Content-Type": "application/json"}


def models(client, body):
    return client.post("/api/v1/evaluate", json=body).raise_for_status().json()["cases"][0]["models"]


@pytest.mark.parametrize(
    ("structure", "units"),
    [
        (uniform("Parotid_L", 25), {"fractions": 35.0}),
        ({"name": "Parotid_L", "dose": [-1e-4, 50], "volume": [1, -1e-4]}, {}),
        (uniform("PAROTID LT", 2500, 100), {"dose_unit": "cGy", "volume_unit": "percent"}),
        (uniform("Lt_parotid", 25 / 35, 21.5), {"dose_per": "fraction", "volume_unit": "cc"}),
        ({"name": "Parotid_L", "dose": [0, 50], "volume": [1, 0]}, {"radiation": "ion_rbe_weighted"}),
        (uniform("Gland 1", 25), {"organs": {"parotid_l": "Gland 1"}}),
    ],
)
def test_every_form_of_a_mean_of_25_gy_gives_the_same_risk(client, structure, units):
    found = models(client, plan(structure, **units))
    assert found["dijkema2010_left"]["ntcp"] == pytest.approx(0.1753, abs=1e-4)
    assert found["dijkema2010_right"]["status"] == "not_evaluated"


def test_the_example_in_the_manual(client):
    manual = (Path(__file__).parents[3] / "docs" / "api.md").read_text(encoding="utf-8")
    body = json.loads(re.search(r'title="plan.json"(.*?)```', manual, re.S)[1])
    assert round(models(client, body)["dijkema2010_left"]["ntcp"], 3) == 0.175


@pytest.mark.parametrize("key", ["fractions", "radiation", "dose_unit", "dose_per", "volume_unit"])
def test_no_unit_is_assumed(client, key):
    reply = client.post(
        "/api/v1/evaluate", json={name: value for name, value in plan().items() if name != key}
    )
    assert reply.status_code == 422
    assert reply.json()["problems"][0]["message"].startswith(key)


def test_covariates_come_from_the_table_then_from_edits_then_from_the_request(node, client):
    def risk(**changes):
        return models(client, plan(*SWALLOWING, **changes))["lipp_dysphagia_g2"]

    unknown = risk(patient_id="7")  # the table's 007 is another patient
    assert (unknown["status"], unknown["ntcp"]) == ("partial", None)
    assert unknown["ntcp_range"][0] < 0.3631 < unknown["ntcp_range"][1]
    assert set(unknown["missing"]) == {"site", "setting", "baseline_dysphagia"}

    assert risk(patient_id="LISTED ")["ntcp"] == pytest.approx(0.3631, abs=1e-4)
    client.patch("/api/v1/covariates?patient_id=LISTED", json={"covariates": {"setting": "postoperative"}})
    assert risk(patient_id="LISTED")["ntcp"] == pytest.approx(0.4542, abs=1e-4)
    overridden = risk(patient_id="LISTED", covariates={"setting": "definitive"})
    assert overridden["ntcp"] == pytest.approx(0.3631, abs=1e-4)
    assert node.service.saved_covariates("LISTED") == {"setting": "postoperative"}
    assert node.service.cases(patient_id="LISTED")[1] == 0


def test_deans_worked_patient_and_the_same_dose_in_two_phases(client):
    volumes = [100, 100, 100, 100, 98, 96, 93, 88, 75, 62, 50, 15, 0]
    mucosa = {"name": "Pharyngeal_Mucosa", "dose": [7 * level for level in range(13)], "volume": volumes}
    clinical = {"site": "oropharynx", "setting": "definitive", "concurrent_chemo": "cisplatin"}
    clinical["induction_chemo"] = False
    body = plan(mucosa, volume_unit="percent", sex="male", age_years=60, covariates=clinical)
    assert models(client, body)["dean2018"]["ntcp"] == pytest.approx(0.7718, abs=1e-4)
    assert models(client, body | {"phases": 2})["dean2018"]["status"] == "not_evaluated"


@pytest.mark.parametrize(
    ("structures", "changes", "cause"),
    [
        ([uniform("Parotid_L", 25, coverage=0.9)], {}, "dose grid"),
        ([{"name": "Parotid_L", "dose": [], "volume": []}], {}, "empty"),
        ([{"name": "Parotid_L", "dose": [0, 20], "volume": [1, 0.4]}], {}, "cut off"),
        ([uniform("Parotid_L", 25, 100)], {}, "volume's unit"),
        ([uniform("Parotid_L", 25), uniform("Parotid_L", 30)], {}, "could each be"),
        ([uniform("Parotid_L-PTV", 25)], {}, "No left parotid"),
        ([uniform("Parotid_L", 2500)], {}, "another unit"),
        ([uniform("Parotid_L", 0.7), uniform("PTV_70", 2)], {}, "one fraction"),
        ([uniform("Parotid_L", 25)], {"radiation": "ion_physical"}, "RBE"),
    ],
)
def test_a_doubtful_curve_gives_a_reason_and_no_number(client, structures, changes, cause):
    found = models(client, plan(*structures, uniform("Parotid_R", 1), **changes))["dijkema2010_left"]
    assert found["ntcp"] is None
    assert cause in found["reason"]


def test_scripts_learn_which_rois_to_send(client):
    names = ["Body", "PTV_7000", "Parotid_L", "Lt parotid", "Parotid_R-PTV", "SpinalCord", "Mouth 2"]
    asked = {"roi_names": names, "organs": {"oral_cavity": "Mouth 2"}}
    found = client.post("/api/v1/organs", json=asked).json()
    assert found["rois"] == ["Parotid_L", "Lt parotid", "Mouth 2"]
    assert (found["targets"], found["serial"], found["outline"]) == (["PTV_7000"], ["SpinalCord"], "Body")
    text = client.post("/api/v1/organs", json=asked, headers={"Accept": "text/plain"}).text
    assert text == "Parotid_L\nLt parotid\nMouth 2"
    assert client.post("/api/v1/organs", json=asked | {"roi_names": []}).status_code == 422


def test_the_slope_is_that_of_the_probit_curve(client):
    reply = client.post("/api/v1/evaluate", json=plan(advice={"dijkema2010_left": 1})).json()
    (slope,) = reply["advice"]["slopes"]
    # The normal density at (25 - 39.9) / 15.96, over 15.96 Gy.
    assert (slope["roi"], slope["ntcp_per_gy"]) == ("Parotid_L", pytest.approx(0.016166, rel=1e-3))


def test_plain_text_gives_numbers_ranges_and_errors_in_words(client):
    body, text = plan(uniform("Parotid_L", 25), *SWALLOWING), {"Accept": "text/plain"}
    summary = client.post("/api/v1/evaluate", json=body, headers=text).text
    assert "(dijkema2010_left): 18%" in summary
    assert "(dijkema2010_right): Not evaluated" in summary
    assert summary.count("Not found: right parotid") == 1
    assert "(lipp_dysphagia_g2): 18 to 64%" in summary  # scores of -1.5002 and 0.5609
    assert client.post("/api/v1/evaluate", json={}, headers=text).text.startswith("fractions")


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "Invalid JSON"),
        (b"\xff\xfe{\x00", "Invalid JSON"),
        (b"[" * 100_000, "Invalid JSON"),
        (b"[]", "object"),
        (plan(patient_id="\ud800"), "Invalid JSON"),
        (plan(fractions=0), "fractions"),
        (plan(fractions=35.5), "fractions"),
        (plan(fractions=True), "fractions"),
        (plan(fraction=35), "fraction is not a known key"),
        (plan(dose_per="fraction", phases=2), "Several phases"),
        (plan(uniform("Parotid_L", float("nan"))), "dose"),
        (plan(uniform("Parotid_L", -25)), "dose"),
        (plan({"name": "Parotid_L", "dose": [0, 1], "volume": [1]}), "one for each"),
        (plan({"name": "Parotid_L", "dose": [0, 1, 2], "volume": [0.1, 1, 0]}), "rises"),
        (plan(uniform("Parotid_L", 25, 15, volume_cc=30), volume_unit="cc"), "holds 15 of its 30 cc"),
        (plan(covariates={"site": "knee"}), "site cannot be"),
        (plan(age_years=600), "age cannot be"),
        (plan(organs={"knee": "Parotid_L"}), "not an organ"),
        (plan(advice={"absent": 1}), "not a model"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_body_is_refused_by_cause(client, body, cause):
    content = body if isinstance(body, bytes) else json.dumps(body)
    reply = client.post("/api/v1/evaluate", content=content, headers=JSON)
    assert reply.status_code == 422
    assert cause in reply.json()["problems"][0]["message"]


def test_json_must_say_so_and_may_start_with_a_byte_order_mark(client):
    content = json.dumps(plan()).encode("utf-8-sig")
    assert client.post("/api/v1/evaluate", content=content).status_code == 415
    assert client.post("/api/v1/evaluate", content=content, headers=JSON).status_code == 200


def test_an_oversized_body_gets_its_reason_whether_or_not_it_states_its_length(node, client):
    assert client.post("/cases/1", content=iter([b"x" * 2**17] * 3)).status_code == 413
    request = urllib.request.Request(f"{node.web.url}/api/v1/evaluate", b" " * (2**24 + 1), JSON)
    with pytest.raises(urllib.error.HTTPError) as refusal:
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)
    assert refusal.value.code == 413
    assert "over the limit" in json.load(refusal.value)["problems"][0]["message"]


@st.composite
def curves(draw):
    size = draw(st.integers(0, 4))
    doses = draw(st.lists(st.floats(0, 80) | st.floats(-1, 1e12), min_size=size, max_size=size))
    volumes = draw(st.lists(st.floats(0, 1), min_size=size, max_size=size))
    return {
        "name": draw(st.sampled_from(["Parotid_L", "Pharyngeal_Mucosa", "SMG_L", "SMG_R", "Body", ""])),
        "dose": [0, *sorted(doses), max(doses, default=0)],
        "volume": [1, *sorted(volumes, reverse=True), 0],
        "volume_cc": draw(st.none() | st.floats(0, 100)),
    }


@settings(
    max_examples=60, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck), database=None
)
@given(
    st.lists(curves(), min_size=1, max_size=4),
    st.sampled_from([None, {}]),
    st.sampled_from(["fraction", "cc"]),
)
def test_no_curve_makes_the_node_fail(client, structures, advice, unit):
    reply = client.post("/api/v1/evaluate", json=plan(*structures, advice=advice, volume_unit=unit))
    assert reply.status_code in (200, 422)


@pytest.mark.parametrize(("name", "organs"), [("Parotid_L", {}), ("Gland1", {"parotid_l": "Gland1"})])
def test_a_curve_in_cc_that_may_be_differential_needs_its_volume(client, name, organs):
    # As bins of 1 Gy, these are 25.5 cc with a mean of 17 Gy. As a cumulative curve, 1 cc with 25 Gy.
    ramp = {"name": name, "dose": list(range(51)), "volume": [1 - gy / 50 for gy in range(51)]}
    reply = client.post("/api/v1/evaluate", json=plan(ramp, volume_unit="cc", organs=organs))
    assert reply.status_code == 422
    assert re.search("may be differential.*volume_cc", reply.json()["problems"][0]["message"])
    stated = plan(ramp | {"volume_cc": 1}, volume_unit="cc", organs=organs)
    assert models(client, stated)["dijkema2010_left"]["ntcp"] == pytest.approx(0.1753, abs=1e-4)


def test_a_posted_curve_that_rises_puts_those_beside_it_in_doubt(client):
    falling = {"name": "Parotid_L", "dose": [0, 10, 20, 30, 40], "volume": [30, 22.5, 15, 7.5, 0]}
    assert models(client, plan(falling, volume_unit="cc"))["dijkema2010_left"]["status"] == "ok"
    humped = falling | {"name": "PTV", "volume": [0, 0, 10, 90, 0]}
    reply = client.post("/api/v1/evaluate", json=plan(falling, humped, volume_unit="cc"))
    assert "as that of PTV" in reply.json()["problems"][0]["message"]
