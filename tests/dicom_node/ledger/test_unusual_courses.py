"""Courses that need one more answer once their plans are combined."""

import pytest

from bridge.synthetic import Phase
from tests.bridge.evaluation.test_incomplete_courses import uncounted
from tests.bridge.evaluation.test_unusual_courses import renamed, scale
from tests.dicom_node.ledger.test_courses import BOOST, FIRST, MODEL, by_label, objects, planned
from tests.dicom_node.support import push, settled


def combined(site, patient, *exports):
    for export in exports:
        push(site.port, *export.datasets)
    site.service.combine({case.id: None for case in by_label(site, patient).values()}, "ann")
    course = settled(site.service, patient)[-1]
    assert course.result.models[MODEL]["status"] == "not_evaluated"
    return course


def test_the_count_of_plans_on_the_same_days_is_stated_on_the_course(site, patient):
    made = scale(scale(planned(patient, Phase("HN", 35), Phase("Low neck", 25)), 0, 50 / 70), 1, 20 / 50)
    site.service.state_fractions(combined(site, patient, made).id, 35, "ann")
    course = settled(site.service, patient)[-1]
    assert (course.fractions, course.result.models[MODEL]["status"]) == (35, "ok")


def test_a_structure_of_the_second_ct_is_chosen_on_the_course(site, patient):
    boost = renamed(planned(patient, BOOST, key="new CT"), lambda name: name.replace("Parotid_R", "Gland1"))
    course = combined(site, patient, planned(patient, FIRST, days_ago=30), boost)
    site.service.edit(patient, {}, "ann", course.id, {"parotid_r": "Gland1"})
    assert settled(site.service, patient)[-1].result.models[MODEL]["status"] == "ok"


@pytest.mark.parametrize("comes_first", [False, True])
def test_a_boosts_dose_withholds_the_risk_until_its_plan_comes(site, patient, comes_first, monkeypatch):
    monkeypatch.setattr("dicom_node.ledger.courses.GRACE_S", 0.1)
    made = planned(patient, FIRST, BOOST)
    for datasets in [objects(made, 0), made.doses[1:]][:: -1 if comes_first else 1]:
        push(site.port, *datasets)
        cases = by_label(site, patient)
    first, dose = cases["Phase1"], cases[""]
    assert [reason["kind"] for reason in first.result.models[MODEL]["reasons"]] == ["plan_absent"]
    assert set(first.question.cases) == {first.id, dose.id}

    answer = site.service.set_apart([first.id, dose.id], "unrelated", "ann")
    assert by_label(site, patient)["Phase1"].result.models[MODEL]["status"] == "ok"
    site.service.undo(answer, "ann")
    assert by_label(site, patient)["Phase1"].result.models[MODEL]["ntcp"] is None
    push(site.port, made.plans[1])
    assert by_label(site, patient)["Phase1"].result.models[MODEL]["status"] == "partial"


def test_a_report_stops_asking_for_a_plan_that_has_come(site, patient, monkeypatch):
    monkeypatch.setattr("dicom_node.ledger.courses.GRACE_S", 0.1)
    made = planned(patient, FIRST, BOOST)
    for datasets, kind in [
        ((made.doses[0], *objects(made, 1)), "plan_absent"),
        (made.plans[:1], "course_undecided"),
    ]:
        push(site.port, *datasets)
        assert by_label(site, patient)["Boost"].result.models[MODEL]["reasons"][0]["kind"] == kind


def test_the_courses_count_on_a_boost_gives_no_risk(site, patient):
    made = uncounted(planned(patient, Phase("Phase1", 25), Phase("Boost", 10, day=1)), 1)
    push(site.port, *made.datasets)
    site.service.state_fractions(by_label(site, patient)["Boost"].id, 35, "ann")
    site.service.state_fractions(combined(site, patient).id, 35, "ann")
    assert (
        "too little for the 35 fractions" in settled(site.service, patient)[-1].result.models[MODEL]["reason"]
    )
