"""What the commands tell their users to do about each kind of reason."""

from dataclasses import replace

from bridge.errors import InputProblem
from bridge.reasons import Remedies

REMEDIES: Remedies = {
    "organ_missing": "Contour it, or choose its structure with --organ {subject}=NAME. "
    "If it was taken out, give --organ {subject}=removed.",
    "organ_ambiguous": "Choose one with --organ {subject}=NAME.",
    "organ_estimated": "For one number, contour it, or correct the draft-structures.dcm that --out writes.",
    "covariate_unknown": "Give {subject} with --set KEY=VALUE, or in a table with --clinical.",
    "choice_needed": "Use --{subject}.",
    "fractions_unknown": "Give the number of fractions with --fractions.",
    "rbe_unstated": "If this dose does include the RBE, set ion_dose_includes_rbe in the settings.",
    "course_undecided": "If they are one course, give --sum, and --delivered LABEL=N for a plan that was "
    "cut short, with 0 for one that is not given.",
    "plan_absent": "If that dose is no part of the course, move it out of the folder.",
    "delivered_unknown": "Give them with --sum --delivered LABEL=N. For alternatives, leave out --sum.",
    "plan_unlinked": "To pair the dose with a structure set, use --dose and --structures.",
}


def with_remedy(problem: InputProblem) -> InputProblem:
    """A problem with the option that mends it. An argument such as lkb_n is the option --lkb-n."""
    if problem.kind == "choice_needed":
        problem = replace(problem, subject=problem.subject.replace("_", "-"))
    return problem.with_remedy(REMEDIES)
