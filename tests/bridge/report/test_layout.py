import pytest

import bridge
from bridge.report import svg
from bridge.report.blocks import Table, Text
from bridge.report.bundle import build_reports
from bridge.report.comparison import comparison_blocks, comparison_pdf
from bridge.report.escalation import escalation_blocks, escalation_pdf
from bridge.report.pdf import report_blocks
from bridge.report.svg import FONTS
from bridge.report.typeset import typeset
from bridge.report.wording import TITLE
from bridge.synthetic import CLINICAL
from tests.bridge.report.layout import chart_faults, charts, font, pdf_faults
from tests.bridge.report.states import COMPARISONS, STATES, compared, phantom, reports, result


# A machine without Arial's shapes falls back on DejaVu Sans, which is an eighth wider.
@pytest.fixture(params=[FONTS, FONTS[FONTS.index("DejaVu Sans") :]], ids=["Arial", "DejaVu"])
def faults(request, program, monkeypatch):
    monkeypatch.setattr("bridge.report.typeset.FONTS", request.param)

    def find(pdf, blocks):
        face = font(request.param[0], program("fc-match"))
        in_charts = [fault for chart in charts(blocks) for fault in chart_faults(chart, face)]
        return pdf_faults(pdf, program("pdftotext")) + in_charts

    return find


@pytest.mark.parametrize("state", STATES)
def test_no_text_of_a_report_is_clipped_or_overlaps(state, faults):
    blocks, subject = report_blocks(result(state), result(state).to_dict(curves=True), reports(state).stamp)
    assert faults(typeset(TITLE, blocks, subject=subject), blocks) == []


def test_a_checksum_has_room_where_no_other_word_is_long(faults):
    without_doi = bridge.Settings(use_models=("lipp_xerostomia_g2", "lipp_dysphagia_g2"))
    found = bridge.evaluate(phantom(), settings=without_doi)
    blocks, subject = report_blocks(found, found.to_dict(curves=True), build_reports(found).stamp)
    assert faults(typeset(TITLE, blocks, subject=subject), blocks) == []


@pytest.mark.parametrize("name", COMPARISONS)
def test_no_text_of_a_comparison_is_clipped_or_overlaps(name, faults):
    assert faults(comparison_pdf(compared(name)), comparison_blocks(compared(name))) == []


def test_no_text_of_an_escalation_is_clipped_or_overlaps(faults):
    found = bridge.escalate(phantom(), {"lipp_dysphagia_g2": 0.25}, CLINICAL)
    assert faults(escalation_pdf(found), escalation_blocks(found)) == []


def test_the_search_finds_faults_in_a_chart(program):
    labels = [
        svg.text(100, 12, "Submandibular glands", "end"),
        svg.text(0, 30, "One"),
        svg.text(9, 33, "Two"),
    ]
    found = chart_faults(svg.picture(200, 40, "", labels), font("Arial", program("fc-match")))
    assert found == ["'Submandibular glands' is clipped", "'One' overlaps 'Two'"]


def test_the_search_finds_faults_on_a_page(program):
    wide = Text("W" * 9, size="large")
    table = Table([], [[wide, "Beside", "", wide]], "llll", (1, 3, 8, 1))
    found = " ".join(pdf_faults(typeset("T", [table]), program("pdftotext")))
    assert "overlaps" in found and "is clipped" in found
