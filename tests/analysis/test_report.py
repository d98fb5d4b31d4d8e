import json
from pathlib import Path

import pytest
from playwright.sync_api import expect

from rankjudge.analysis import open_study
from rankjudge.analysis.report import write_report
from rankjudge.readers.sources import open_source
from tests.support.panels import simulated_matches

NAMES = ["<b>bold</b>", "$$7 2*3*4 $x$", "%{x} &amp;", "007", "</script><img src=x>", "2024-01-01"]


def opened(visit, **settings):
    return visit(Path("report.html").resolve().as_uri(), offline=True, **settings)


def test_names_stay_text_and_a_judge_can_be_chosen(visit):
    write_report(open_study(simulated_matches(NAMES, 200)), "report.html", title="<i>Ours</i>")
    (visitor := opened(visit)).charts_drawn()
    page = visitor.page
    assert page.inner_text("h1") == "<i>Ours</i>"
    for place in (".board .name > span", "#elo .ytick", "#class_bias .ytick", "option"):
        assert sorted(page.locator(place).all_text_contents()) == sorted(NAMES)
    assert not page.locator("img").count()
    page.select_option("select", label=NAMES[0])
    visitor.charts_drawn()
    assert f"pairs, only {NAMES[0]} was" in page.inner_text("#head_to_head .finding")
    assert f"Only {NAMES[0]}" in page.locator("#head_to_head .legendtext").all_text_contents()


def test_the_judge_and_the_sort_are_the_same_after_going_back(visit):
    write_report(open_study(simulated_matches(4, 100)), "report.html")
    Path("report.html.other.html").write_text("Elsewhere")
    page = opened(visit).page
    last = page.locator("option").last.text_content()
    page.select_option("select", last)
    page.get_by_role("button", name="Judge").click()
    page.goto(Path("report.html.other.html").resolve().as_uri())
    page.go_back()
    expect(page.locator("select")).to_have_value(last)
    expect(page.locator("#head_to_head .finding")).to_contain_text(f"pairs, only {last} was right")
    expect(page.locator(".board .name > span").first).to_have_text("judge-00")


def test_a_releases_report_says_what_it_is_about(visit):
    write_report(open_study("starter"), "report.html")
    page, manifest = opened(visit).page, open_source("starter").record
    about = manifest["about"]
    for text in (about["title"], f"v{manifest['version']}", "A judge must", "Calibrated:"):
        assert text in page.text_content("header")
    for text in (about["description"], *about["provenance"], *about["limits"]):
        assert text in page.text_content("#About")


@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (360, "dark")])
def test_65_judges_fit_and_follow_the_colour_scheme(visit, public_data, width, scheme):
    write_report(open_study(public_data / "llmbar" / "matches.csv"), "report.html")
    visitor = opened(visit, width=width, color_scheme=scheme)
    page = visitor.page
    assert visitor.clipped() == []
    assert page.locator("#elo .ytick").count() == 65
    assert page.evaluate("document.documentElement.scrollWidth") == width
    for table in page.locator("table").all():
        assert table.evaluate("table => table.offsetWidth <= table.parentElement.offsetWidth")
    ink = page.locator("#elo .ytick text").first.evaluate("text => getComputedStyle(text).fill")
    assert (int(ink[4:].split(",")[0]) > 128) == (scheme == "dark")
    assert "record no cost." in page.inner_text("#Absent")


def test_the_command_names_what_is_absent_and_spares_its_source(cli):
    source = Path("matches.csv")
    source.write_text(content := "judge,pair_id,correct\na,1,1\na,2,0\nb,1,0\nb,2,0\n")
    result = json.loads(cli("report", source, "--out", "new/report.html", "--json").stdout)
    assert "class_bias" in result["absent"] and "elo" not in result["absent"]
    assert Path(result["out"]).read_text().startswith("<!doctype html>")
    assert cli("report", source, "--out", source).returncode == 2
    assert source.read_text() == content
