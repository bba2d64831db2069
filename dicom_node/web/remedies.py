"""What the pages and the API each tell their users to do about a reason."""

from bridge.reasons import Remedies

# A page names no key and no option. These serve the comparison too, so they say where the form is.
PAGE_REMEDIES: Remedies = {
    "organ_missing": "Contour it, or in the case's form choose its structure or say that it was removed.",
    "organ_estimated": "For one number, contour it, or correct the draft from the case's page.",
    "course_undecided": "Say how the plans relate, at the top of the case's page.",
    "plan_absent": "If that dose is no part of the course, say so at the top of the case's page.",
    "delivered_unknown": "Give the fractions delivered, at the top of the case's page.",
    "organ_ambiguous": "Choose one in the case's form.",
    "covariate_unknown": "For one number, enter the values in the case's form or in the clinical table.",
    "fractions_unknown": "Enter the number in the case's form.",
    "rbe_unstated": "If this dose includes the RBE, the node's administrator can state that in its settings.",
}
# The keys `organs` and `covariates` are the same in an edit and in a posted plan.
API_REMEDIES: Remedies = {
    "organ_missing": "Contour it, or give its ROI's name as organs.{subject}.",
    "organ_estimated": "For one number, contour it.",
    "course_undecided": "Say how the plans relate, with POST /courses or POST /answers.",
    "plan_absent": "If that dose is no part of the course, say so with POST /answers.",
    "delivered_unknown": "Give each plan's delivered with POST /courses.",
    "organ_ambiguous": "Give one of them as organs.{subject}.",
    "covariate_unknown": "Give in covariates: {subject}.",
    "fractions_unknown": "Give the number with PUT /cases/{id}/fractions.",
    "rbe_unstated": "If this dose includes the RBE, set ion_dose_includes_rbe in the node's settings.",
}
