"""Courses of which a plan is absent, or states no number of fractions."""

import pytest

import bridge
from bridge.errors import InputError
from bridge.synthetic import GridLayout, Study, rt_dose
from bridge.synthetic.objects import reference
from tests.bridge.evaluation.test_course import NEW_CT, ON_MEANS, export, results, risks, statuses, whole
from tests.bridge.evaluation.test_unusual_courses import relate, scale


def without_plan(made):
    del made.plans[-1]
    return made


def uncounted(made, *places):
    for place in places:
        made.plans[place].FractionGroupSequence[0].NumberOfFractionsPlanned = None
    return made


def kinds(result):
    return {reason.kind for key in ON_MEANS for reason in result.models[key].reasons}


@pytest.mark.parametrize("kind", ["whole", "names no plan", "one fraction", "relative", "new CT"])
def test_a_boosts_dose_without_its_plan_leaves_phase_one_no_risk(kind):
    boost = without_plan(export(("Boost", 5, 1), **{"study": NEW_CT} if kind == "new CT" else {}))
    if kind == "names no plan":
        del boost.doses[0].ReferencedRTPlanSequence
    elif kind == "one fraction":
        boost.doses[0].DoseSummationType = "FRACTION_SESSION"
    elif kind == "relative":
        boost.doses[0].DoseUnits = "RELATIVE"
    (first,) = results(export(("HN", 30)), boost).values()
    assert (statuses(first), kinds(first)) == ({"out_of_range"}, {"plan_absent"})
    assert first.models[ON_MEANS[0]].ntcp_extrapolated is None
    assert boost.doses[0].SOPInstanceUID in first.course.statement


def test_a_boost_beside_the_first_phases_dose_alone_is_not_extrapolated():
    (boost,) = results(without_plan(export(("Boost", 5, 1), ("HN", 30)))).values()
    assert (boost.course.state, boost.models[ON_MEANS[0]].ntcp_extrapolated) == ("undecided", None)


def test_a_plan_sum_under_a_uid_of_its_own_is_no_alternative_to_phase_one():
    summed = without_plan(export(("Sum", 35)))
    summed.doses[0].DoseSummationType = "MULTI_PLAN"
    assert kinds(results(export(("HN", 30)), summed)["HN"]) == {"plan_absent"}


def test_a_plan_dose_that_names_an_absent_plan_too_leaves_phase_one_no_risk():
    made = export(("HN", 30), ("Sum", 35))
    made.doses[1].ReferencedRTPlanSequence.append(reference(made.plan))
    assert kinds(results(without_plan(made))["HN"]) == {"part_of_course"}


@pytest.mark.parametrize(
    "kind", ["whole course", "alternative", "lung", "years ago", "another person", "a difference"]
)
def test_a_dose_that_can_be_no_part_of_the_course_changes_nothing(kind):
    made = export(("HN", 30))
    study = {"years ago": NEW_CT, "another person": Study(sex="F", key="hers")}.get(kind)
    other = export(("Other", 35 if kind == "whole course" else 5), study=study)
    if kind == "alternative":
        relate(made.plan, other.plan, "ALTERNATIVE")
    elif kind == "lung":
        grid = GridLayout.covering((-65, 25, -220), (-25, 55, -180), 5)
        other.doses[0] = rt_dose(Study(), other.plan, grid, lambda x, y, z: 10 - abs(z + 200) / 20)
    elif kind == "years ago":
        other.doses[0].StudyDate = "20010101"
    elif kind == "a difference":
        other.doses[0].DoseType = "ERROR"
        del other.doses[0].ReferencedRTPlanSequence
    assert risks(results(made, without_plan(other))["HN"]) == whole(30)


@pytest.mark.parametrize("states_total", [False, True])
@pytest.mark.parametrize("summation", ["PLAN", "FRACTION_SESSION"])
def test_the_courses_count_does_not_make_a_course_of_a_boost(summation, states_total):
    made = uncounted(export(("HN", 25), ("Boost", 10, 1)), 1)
    if summation != "PLAN":
        scale(made, 1, 1 / 10).doses[1].DoseSummationType = summation
    made.plans[1].DoseReferenceSequence[0].TargetPrescriptionDose = 70 if states_total else 20
    for result in results(made, fractions=35).values():
        assert result.course.state == "undecided"
        assert statuses(result).isdisjoint(["ok", "partial"])


def test_the_courses_count_is_not_that_of_its_first_phase():
    found = results(uncounted(export(("HN", 30), ("Boost", 5, 1)), 0), fractions=35)
    assert (found["HN"].case.fractions, kinds(found["HN"])) == (None, {"course_undecided"})


def test_a_lone_boost_is_too_little_for_the_courses_count():
    (boost,) = results(uncounted(export(("Boost", 10)), 0), fractions=35).values()
    assert kinds(boost) == {"dose_doubtful"}


def test_alternatives_each_take_the_courses_count():
    found = results(uncounted(export(("A", 35), ("B", 35, 1)), 0, 1), fractions=35)
    assert [risks(result) for result in found.values()] == [whole(), whole()]


@pytest.mark.parametrize("places", [[0], [1], [0, 1]])
def test_a_sum_has_the_courses_count_and_its_plans_the_rest(places):
    made = uncounted(export(("HN", 30), ("Boost", 5, 1)), *places)
    (course,) = results(made, sum_plans=True, fractions=35).values()
    assert risks(course) == pytest.approx(whole(), abs=2e-4)
    assert (course.case.fractions, course.case.phases) == (35, 2)
    assert [plan.fractions for plan in course.case.plans] == ([30, 5] if len(places) == 1 else [None, None])


def test_a_plan_on_the_days_of_another_is_given_no_count():
    made = scale(uncounted(export(("Low neck", 25), ("HN", 10)), 1), 0, 45 / 50)
    relate(made.plans[1], made.plan, "CONCURRENT")
    (course,) = results(made, sum_plans=True, fractions=35).values()
    assert (course.case.fractions, statuses(course), course.case.first_phase) == (35, {"ok"}, None)


def test_a_replan_without_a_count_is_not_added_to_all_of_its_plan():
    made = uncounted(export(("HN", 30), ("Replan", 5, 40)), 1)
    (unsure,) = results(made, sum_plans=True, fractions=30).values()
    assert kinds(unsure) == {"delivered_unknown"}
    (told,) = results(made, sum_plans=True, fractions=30, delivered={"HN": 25}).values()
    assert risks(told) == pytest.approx(whole(30), abs=2e-4)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"fractions": 35, "delivered": {"Boost": 5}}, "states no number of fractions"),
        ({"fractions": 28}, "30 fractions"),
    ],
)
def test_counts_that_cannot_be_applied_are_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        results(uncounted(export(("HN", 30), ("Boost", 5, 1)), 1), sum_plans=True, **options)


def test_one_fraction_of_a_boost_does_not_fill_the_rest_of_the_course(tmp_path):
    scale(uncounted(export(("HN", 30), ("Boost", 5, 1)), 1), 1, 1 / 5).write(tmp_path)
    course = bridge.combine(bridge.load(tmp_path), {"HN": 30}, fractions=35)
    assert kinds(bridge.evaluate(course)) == {"dose_doubtful"}
