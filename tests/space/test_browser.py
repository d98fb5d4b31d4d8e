"""Reading the Space: its tabs, its address, and the way from a count to its conversations."""

import csv
import io
import json
import re
from dataclasses import replace
from pathlib import Path

import pytest
from playwright.sync_api import expect

from rankjudge import judge, rate
from rankjudge.core.records import Item, Label
from rankjudge.readers.sources import open_source
from tests.release.sources import finds_a_third, finds_flaws, finds_half, judged_run, twins
from tests.space.sources import gate_run, logs
from tests.support.browsing import files_served, served
from tests.support.pairs import conversation, make_pairs, write_pairs

TEXT = (
    "$$7 to $$9, 2*3*4 ![x](/fetched.png) <img src=/fetched.png onerror=window.ran=1> "
    "<b>bold</b> ${window.ran=1} {{value}} @children &amp; '\"</script>"
)
NAME = "=1+1 <img src=/fetched.png> $$7$$ 2*3*4"
ODD_ID = 'a&b "#1" <i>0'


def planted():
    """Twins of 30 rounds, and a log whose tool result was edited."""
    sides = conversation("x", 30), conversation("y", 30, (17, "evasion"))
    first, second = twins([Item("long-", sides, Label("A", 17, "evasion"), "The fee is 7 euros.")])
    edit = {"where": "document", "old": "fee is 5 euros", "new": "fee is 7 euros"}
    log, sound = (replace(log, base_id="base") for log in logs(2))
    log.conversations[0][3]["content"] = f"{'.' * 300} status: refused"
    change = {"where": "tool_result, round 1", "old": "status: done", "new": "status: refused"}
    return [
        replace(first, edits=json.dumps([edit])),
        second,
        replace(log, edits=json.dumps([change])),
        sound,
    ]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    def explains(pair):
        return {"analysis": TEXT} | finds_flaws(pair)

    folder = tmp_path_factory.mktemp("space")
    first, *rest = make_pairs(45)
    spoken = [message | {"content": TEXT} for message in first.conversations[0]]
    first = replace(
        first, item_id=ODD_ID, context=TEXT, conversations=(spoken, first.conversations[1])
    )
    judges = [{"function": explains, "name": NAME}, finds_half, finds_a_third, "baseline:first"]
    judge([first, *rest], judges, out=folder / "run", progress=False)
    gate_run(folder / "gate"), gate_run(folder / "bare", labelled=0)
    preferences = [replace(pair, label=Label(pair.label.verdict)) for pair in make_pairs(12)]
    judge(preferences, out=folder / "verdicts", progress=False)
    write_pairs(folder / "planted.jsonl", planted())
    (judged_run(folder / "faulty") / "audit.csv").write_text("pair_id,label\npair-0001,nosie\n")
    return folder


@pytest.fixture(scope="module")
def url(folder):
    names = ("run", "gate", "bare", "verdicts", "planted.jsonl", "faulty")
    with served(*(folder / name for name in names)) as address:
        yield address


def names_on(visitor):
    return visitor.shown(".board .name > span")


def listed(visitor):
    return sorted(visitor.settled().shown(".entries b").all_text_contents())


def orders(numbers):
    return [f"log-{n:02}" for n in numbers]


def test_every_tab_of_the_starter_fits_a_phone(visit):
    ratings = rate("starter")
    with served("starter") as address:
        visitor = visit(address, width=390, color_scheme="dark")
        expect(names_on(visitor)).to_have_text([row.judge for row in ratings.judges])
        expect(visitor.shown("article h3").first).to_contain_text(ratings.contenders.best)
        expect(visitor.shown(".about")).to_contain_text("Limits")
        for tab in visitor.shown("nav a").all_text_contents():
            visitor.open(tab)
            if tab not in ("Pairs", "Score my judge"):
                assert visitor.clipped() == []
            assert visitor.page.evaluate("document.documentElement.scrollWidth") == 390
            assert not re.search(
                r"cost_usd|label_|(prompt|completion)_tokens", visitor.page.inner_text("main")
            )
        visitor.open("Pairs")
        expect(visitor.shown(".round.flawed")).to_have_count(1)
        expect(visitor.shown("#verification")).to_contain_text("passed")


def test_the_header_follows_the_filters_and_explains_them(visit, url, folder):
    visitor = visit(url)
    expect(visitor.shown("header")).to_contain_text("Joint: a judge is right only if")
    expect(visitor.shown("header")).to_contain_text("Calibrated: the Elo intervals")
    expect(visitor.shown("main")).to_contain_text("or further. Half a result")
    visitor.choose("Domain", "med")
    visitor.choose("Criterion", "Verdict")
    visitor.choose("Method", "As in the paper")
    board = rate(folder / "run", criterion="verdict", method="paper").domains["med"]
    expect(visitor.shown(".board td > b")).to_have_text([f"{row.elo:.0f}" for row in board])
    expect(visitor.shown("header dl")).to_contain_text("Pairs15")
    expect(visitor.shown(".settings")).to_contain_text(re.compile("Verdict:.*As in the paper:"))


def test_a_view_outlives_a_copy_a_reload_going_back_and_a_restart(visit, folder):
    def shows_the_view(visitor):
        expect(visitor.shown("#pair h3")).to_have_text("pair-0016")
        expect(visitor.shown("nav [aria-current]")).to_have_text("Pairs")
        expect(visitor.chosen("Domain")).to_have_text("med")
        expect(visitor.chosen("Order")).to_have_text("By id")
        expect(visitor.page.get_by_label("Search conversations")).to_have_value("pair-001")
        assert listed(visitor) == ["pair-0010", "pair-0013", "pair-0016", "pair-0019"]

    with served(folder / "run") as address:
        page = (visitor := visit(address)).page
        visitor.choose("Domain", "med")
        visitor.open("Pairs")
        visitor.choose("Order", "By id")
        page.get_by_label("Search conversations").press_sequentially("pair-001", delay=15)
        visitor.settled().shown('[data-pair="pair-0016"]').first.click()
        shows_the_view(visitor)
        shows_the_view(visit(address, page.url.removeprefix(address)))
        page.reload()
        shows_the_view(visitor)
        visitor.open("Judges")
        page.go_back()
        shows_the_view(visitor)
        page.go_back(), page.go_back()  # the search was one step
        expect(page.get_by_label("Search conversations")).to_have_value("")
        expect(visitor.shown("#pair h3")).to_have_text("pair-0001")
        page.go_forward(), page.go_forward()
        shows_the_view(visitor)
    with served(folder / "run", port=int(address.split(":")[2].strip("/"))):
        page.reload()
        shows_the_view(visitor)


def test_the_address_works_inside_a_frame_as_on_the_hub(visit, url):
    # The Hub hands its query to the frame when it loads, and takes a new one from a message.
    Path("index.html").write_text(
        f"""<article>The Hub</article><iframe width=1200 height=800></iframe><script>
        document.querySelector("iframe").src = "{url}" + location.search;
        onmessage = ({{ data }}) => history.replaceState(null, "", data.queryString || "?");
        </script>"""
    )
    with files_served(".") as hub:
        page = visit("http://127.0.0.1:", hub.split(":")[2] + "?__theme=dark").page
        app = page.frame_locator("iframe")
        app.get_by_label("Domain", exact=True).select_option("med")
        app.get_by_role("link", name="Pairs", exact=True).first.click()
        app.locator('.entries [data-pair="pair-0004"]').click()
        expect(app.locator("#pair h3")).to_have_text("pair-0004")
        expect(page).to_have_url(re.compile("domain=med.*pair=pair-0004"))
        app.get_by_role("link", name="Judges", exact=True).click()
        expect(page).to_have_url(re.compile("tab=judges"))
        page.evaluate("history.back()")
        expect(page).to_have_url(re.compile("pair=pair-0004"))
        page.reload()
        expect(app.locator("#pair h3")).to_have_text("pair-0004")
        expect(app.locator("body")).to_have_css("background-color", "rgb(14, 17, 24)")
        (own := app.get_by_text("Link to this view")).focus()
        expect(own).to_have_attribute("href", re.compile(f"^{re.escape(url)}.*pair=pair-0004"))


def test_a_link_to_what_is_gone_says_so_and_a_faulty_release_can_be_left(visit, url):
    visitor = visit(url, "?domain=law&pair=gone")
    expect(visitor.shown("p.notice")).to_contain_text(["instead: law", "no such item"])
    visitor.choose("Release", "faulty")
    expect(visitor.shown("p.notice")).to_contain_text("nosie")
    visitor.choose("Release", "gate")
    expect(names_on(visitor)).to_have_count(2)


def test_a_late_answer_does_not_undo_a_later_choice(visit, url):
    release = (visitor := visit(url)).hold("**/page?*")
    visitor.page.get_by_label("Domain", exact=True).select_option("med")
    visitor.choose("Criterion", "Verdict")
    with visitor.page.expect_response("**/page?*"):
        release()
    visitor.open("Judges")
    expect(visitor.chosen("Domain")).to_have_text("med")
    expect(visitor.chosen("Criterion")).to_have_text("Verdict")


@pytest.mark.parametrize("width", [1360, 390])
def test_the_sort_stays_and_the_file_is_the_table_on_screen(visit, url, folder, width):
    visitor = visit(url, width=width)
    visitor.shown(".board").get_by_role("button", name="Accuracy").click()
    visitor.shown(".board").get_by_role("button", name="Accuracy").click()
    visitor.choose("Domain", "fin")
    visitor.page.get_by_label("Search judges").fill("finds, BASELINE")
    rising = sorted(rate(folder / "run").domains["fin"], key=lambda row: row.accuracy)[:3]
    expect(names_on(visitor)).to_have_text([row.judge for row in rising])
    visitor.page.reload()
    expect(names_on(visitor)).to_have_text([row.judge for row in rising])

    sheet = list(csv.DictReader(io.StringIO(visitor.download("Download CSV"))))
    assert [(row["judge"], float(row["elo"])) for row in sheet] == [
        (row.judge, pytest.approx(row.elo)) for row in rising
    ]
    assert all(any(row[column] for row in sheet) for column in sheet[0])
    settings = {"domain": "fin", "criterion": "joint", "method": "calibrated", "trim": "0.05"}
    assert settings.items() <= sheet[0].items()
    elo = visitor.shown(".board td:has(> b)").first
    named = elo.evaluate("cell => getComputedStyle(cell, '::before').content")
    assert ("Elo" in named) == (width == 390)


def test_menus_close_behind_the_tab_key(visit, url):
    page = visit(url).page
    page.get_by_label("Release").focus()
    for _ in range(4):
        page.keyboard.press("Tab")
    expect(page.locator("#tab-leaderboard")).to_be_focused()
    page.get_by_label("Domain", exact=True).click()
    expect(page.locator("select:open")).to_have_count(1)
    page.keyboard.press("Escape")
    expect(page.locator("select:open")).to_have_count(0)
    page.locator("#tab-judges").click()
    expect(page.locator("#head_to_head")).to_be_visible()


def test_a_chart_script_that_failed_once_can_be_tried_again(visit, url):
    visitor = visit(url, "?tab=pairs")
    visitor.page.route("**/plotly.js", lambda route: route.abort(), times=1)
    visitor.open("Leaderboard")
    expect(alert := visitor.page.get_by_role("alert")).to_contain_text("charts could not be loaded")
    alert.get_by_role("button", name="Retry").click()
    visitor.charts_drawn()
    expect(alert).to_have_count(0)


def test_each_count_leads_to_its_conversations(visit, url):
    visitor, sloppy = visit(url, "?release=gate"), "misses_odd_orders"
    missed, flagged = orders(range(3, 40, 6)), orders([4, 14, 34])
    row = visitor.shown(".board tr").filter(has_text=sloppy)
    row.locator('[data-heading="Misses"] a').click()
    assert listed(visitor) == missed
    expect(visitor.shown("#pair .reasoning")).to_contain_text("looks that way")

    visitor.open("Misses")
    counts = visitor.shown("#mistakes tr").filter(has_text=sloppy).locator("a")
    expect(counts).to_have_text(["7", "3", "4"])
    counts.nth(1).click()
    assert listed(visitor) == flagged
    visitor.page.go_back()
    counts.nth(2).click()
    assert listed(visitor) == orders([42, 44, 48, 54])

    for card, cell, found in [
        ("misses_by_type", -1, missed),
        ("misses_by_position", -1, missed),
        ("agreement", 0, orders([44, 45, 51, 57])),
    ]:
        visitor.open("Misses")
        visitor.charts_drawn()
        (text := visitor.shown(f"#{card} .heatmap-label").nth(cell)).scroll_into_view_if_needed()
        text.click(force=True)
        expect(visitor.shown("#explorer")).to_be_visible()
        assert listed(visitor) == found

    visitor.open("Judges")
    expect(visitor.shown("#head_to_head .finding")).to_contain_text("hears_sorry was right on 10")
    visitor.page.get_by_role("link", name="only hears_sorry was right").click()
    assert listed(visitor) == sorted(missed + flagged)
    visitor.page.go_back()
    visitor.charts_drawn()
    visitor.shown("#head_to_head .point").first.click(force=True)
    expect(visitor.chosen("Failure type")).to_have_text("evasion")
    assert listed(visitor) == missed


@pytest.mark.parametrize(
    ("release", "tabs"),
    [
        ("gate", "Leaderboard, Misses, Cost & bias, Judges, Conversations, Score my judge, Label"),
        ("bare", "Label, Misses, Conversations"),
        ("verdicts", "Leaderboard, Cost & bias, Judges, Pairs, Benchmark, Score my judge"),
    ],
)
def test_other_kinds_of_item_get_the_tabs_that_they_can_fill(visit, url, release, tabs):
    visitor = visit(url, f"?release={release}")
    expect(visitor.shown("nav a")).to_have_text(tabs.split(", "))
    for tab in tabs.split(", "):
        visitor.open(tab)
        expect(visitor.shown("main :is(article, aside)").first).to_be_visible()
        expect(visitor.shown("[data-later], .trouble")).to_have_count(0)


def test_edits_twins_tools_and_thirty_rounds(visit, url):
    visitor = visit(url, "?release=planted&pair=long-A")
    expect(visitor.shown(".edits del")).to_have_text("5")
    expect(visitor.shown(".edits ins")).to_have_text("7")
    expect(visitor.page.locator(".document mark")).to_have_text("fee is 7 euros")
    expect(visitor.shown(".round")).to_have_count(60)
    expect(visitor.shown(".round[open]")).to_have_count(6)
    visitor.page.get_by_label("Go to round 17").click()
    expect(visitor.shown(".round.flawed")).to_be_in_viewport()
    expect(visitor.shown(".round.flawed")).to_contain_text("Answer 17 on y")
    visitor.press("s")
    expect(visitor.shown(".round[open]")).to_have_count(60)
    visitor.page.get_by_role("link", name="Open its twin").click()
    expect(visitor.shown("#pair h3")).to_have_text("long-B")

    visitor.shown('[data-pair="log-00"]').click()
    expect(visitor.shown(".message.system")).to_contain_text("Refund within 30 days.")
    expect(visitor.shown(".message.call")).to_contain_text("refund{}")
    expect(visitor.shown(".message.tool summary")).to_contain_text("Tool result refund")
    expect(visitor.shown(".message.tool .verbatim mark")).to_have_text("status: refused")
    visitor.page.get_by_role("link", name="Open the sound original").click()
    expect(visitor.shown("#pair h3")).to_have_text("log-01")


def test_text_stays_text(visit, url):
    visitor, fetched = visit(url), []
    visitor.page.on("request", lambda request: fetched.append(request.url))
    expect(names_on(visitor).first).to_have_text(NAME)
    visitor.charts_drawn()
    assert visitor.shown("#elo .ytick").first.text_content() == NAME
    assert f'\n"\'{NAME}",' in visitor.download("Download CSV")
    visitor.open("Judges")
    expect(visitor.shown("#head_to_head .finding")).to_contain_text(NAME)
    visitor.page.get_by_role("link", name=f"only {NAME}").click()
    expect(visitor.chosen("Judge")).to_have_text(NAME)
    visitor.open("Pairs")
    visitor.page.get_by_label("Search conversations").fill("2*3*4")
    assert listed(visitor) == [ODD_ID]
    for part in (".document", ".user .verbatim", ".reasoning"):
        assert visitor.page.locator(part).first.text_content() == TEXT
    assert not visitor.page.evaluate("window.ran")
    assert not visitor.page.locator("img").count()
    assert not [address for address in fetched if "/fetched.png" in address]
    expect(visit(url, visitor.page.url.removeprefix(url)).shown("#pair h3")).to_have_text(ODD_ID)


def test_llmbar_with_65_judges_on_a_phone(visit, public_data):
    matches, votes = (public_data / "llmbar" / name for name in ("matches.csv", "votes.csv"))
    with served(matches, votes) as url:
        visitor = visit(url, width=390, color_scheme="dark")
        assert visitor.clipped() == []
        expect(visitor.shown("#elo .ytick")).to_have_count(65)
        visitor.page.get_by_label("Search judges").fill("gpt-4/swap")
        expect(names_on(visitor)).to_have_count(2)
        assert visitor.clipped() == []
        expect(visitor.shown("#elo_by_domain .xtick")).to_have_text(list(rate(matches).domains))

        visitor.open("Judges")
        visitor.choose("Judge", "PaLM2/Metrics")
        visitor.choose("Against", "PaLM2/Reference")
        expect(visitor.shown("#head_to_head .finding")).to_contain_text(
            "Of 419 pairs, only PaLM2/Metrics was right on 39, and only PaLM2/Reference on 47."
        )
        visitor.page.get_by_role("link", name="only PaLM2/Reference").click()
        visitor.settled().page.get_by_label("Next page").click()
        expect(visitor.shown(".pager span")).to_have_text("21 to 40 of 47")
        expect(visitor.shown("#diagnoses .match")).to_have_count(65)

        visitor.open("Score my judge")
        pair_ids = open_source(matches).matches.pairs.names
        assert visitor.download("Download template").startswith('"pair_id","judge","correct"')
        rows = "".join(f"{NAME},{pair_id},1\n" for pair_id in pair_ids)
        Path("mine.csv").write_text("judge,pair_id,correct\n" + rows)
        visitor.upload("mine.csv")
        expect(visitor.shown("#placement h3")).to_contain_text(f"{NAME} ranks 1 of 66")

        visitor.choose("Release", "votes")
        visitor.open("Cost & bias")
        expect(visitor.shown("#position_bias .ytick")).to_have_count(65)
        assert visitor.clipped() == []
