import csv
import io
import json
from dataclasses import replace
from pathlib import Path

import pytest
from playwright.sync_api import expect

from rankjudge import judge, rate
from rankjudge.metric.uploads import MOST_MEGABYTES
from rankjudge.readers.audit_labels import read_labels, read_notes, save_label
from rankjudge.readers.sources import open_source
from tests.release.sources import finds_a_third, finds_flaws, finds_half, judged_run
from tests.support.browsing import serving
from tests.support.chat_server import completion
from tests.support.pairs import make_pairs

TEXT = (
    "$$7 to $$9, 2*3*4 ![x](/fetched.png) <img src=/fetched.png onerror=window.ran=1> "
    "<b>bold</b> ${window.ran=1} {{value}} @children &amp; '\"</script>"
)
NAME = "=1+1 <img src=/fetched.png> $$7$$ 2*3*4"
ODD_ID = 'a&b "#1" <i>'
# A toast goes by itself, perhaps before a busy machine has looked.
KEEP_TOASTS = """() => {
  window.toasts = "";
  new MutationObserver(() => toasts += document.querySelector(".toast-body")?.textContent ?? "")
    .observe(document.body, { childList: true, subtree: true });
}"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    def explains(pair):
        return {"analysis": TEXT} | finds_flaws(pair)

    first, *rest = make_pairs(45)
    spoken = [message | {"content": TEXT} for message in first.conversations[0]]
    first = replace(
        first, item_id=ODD_ID + "0", context=TEXT, conversations=(spoken, first.conversations[1])
    )
    judges = [{"function": explains, "name": NAME}, finds_half, finds_a_third, "baseline:first"]
    folder = tmp_path_factory.mktemp("space") / "run"
    judge([first, *rest], judges, out=folder, progress=False)
    return folder


@pytest.fixture(scope="module")
def url(run):
    with serving(cwd=run.parent) as address:
        yield address


@pytest.fixture(scope="module")
def run_url(run):
    with serving(run, cwd=run.parent) as address:
        yield address


def names_on(visitor):
    return visitor.shown(".board .name > span")


def label_of(pair):
    return {name: getattr(pair.label, name) for name in ("verdict", "flawed_round", "failure_type")}


def test_every_tab_of_the_starter(visit, url):
    visitor, starter, ratings = visit(url), open_source("starter"), rate("starter")
    assert url.startswith("http://127.0.0.1:")
    expect(names_on(visitor)).to_have_text([row.judge for row in ratings.judges])
    visitor.charts_drawn()
    visitor.shown(".board").get_by_role("button", name="Judge").click()
    expect(names_on(visitor)).to_have_text(sorted(ratings.results.judges, key=str.lower))

    pair = next(pair for pair in starter.pairs if pair.item_id in ratings.results.pair_ids)
    domain = pair.domain
    visitor.choose("Domain", domain)
    visitor.choose("Criterion", "Verdict")
    visitor.choose("Method", "As in the paper")
    board = rate("starter", criterion="verdict", method="paper").domains[domain]
    elos = [f"{row.elo:.0f}" for row in board if row.elo is not None]
    expect(visitor.shown(".board td > b")).to_have_text(elos)
    sheet = list(csv.DictReader(io.StringIO(visitor.download("Download CSV"))))
    assert [row["judge"] for row in sheet] == [row.judge for row in board]
    assert float(sheet[0]["elo"]) == pytest.approx(board[0].elo)

    for tab, card in [("Cost & bias", "class_bias"), ("Benchmark", "cascade_by_type")]:
        visitor.open(tab)
        expect(visitor.shown(f"#{card} .xtick").first).to_be_visible()
    visitor.open("Judges")
    visitor.choose("Against", ratings.judges[-1].judge)
    expect(visitor.shown("#head_to_head .finding")).to_contain_text(ratings.judges[-1].judge)
    visitor.charts_drawn()

    visitor.open("Pairs")
    visitor.page.get_by_label("Search pairs").fill(pair.item_id)
    expect(visitor.shown("#pair h3")).to_have_text(pair.item_id)
    expect(visitor.shown(".round.flawed")).to_contain_text(f"Round {pair.label.flawed_round} ")
    expect(visitor.shown(".round")).to_have_count(2 * pair.n_rounds)
    expect(visitor.shown("#verification")).to_contain_text("Grounding")
    expect(visitor.shown("#diagnoses .match").first).to_be_visible()


def test_uploads_on_the_starter_are_rescored_and_private(visit, url):
    visitor, pairs = visit(url), open_source("starter").pairs
    panel = [row.judge for row in rate("starter").judges]
    visitor.open("Score my judge")
    rows = [json.loads(line) for line in visitor.download("Download pairs").split("\n")[:-1]]
    assert [row["pair_id"] for row in rows] == [pair.item_id for pair in pairs]
    assert "verdict" not in rows[0]

    visitor.page.get_by_label("Model id").fill("my-model")
    requests = [json.loads(line) for line in visitor.download("Download requests").splitlines()]
    truth = {str(row["messages"]): label_of(pair) for row, pair in zip(rows, pairs, strict=True)}
    with Path("results.jsonl").open("w") as results:
        for request in requests:
            body = completion(json.dumps(truth[str(request["body"]["messages"])])).body
            print(
                json.dumps({"custom_id": request["custom_id"], "response": {"body": body}}),
                file=results,
            )
    visitor.upload("results.jsonl")
    expect(visitor.shown("#placement h3")).to_contain_text(f"my-model ranks 1 of {len(panel) + 1}")

    claims = [f'{pair.item_id},"{NAME}",No idea.,1\n' for pair in pairs]
    Path("claims.csv").write_text("pair_id,judge,reply,correct\n" + "".join(claims))
    visitor.clear_upload()
    visitor.upload("claims.csv")
    expect(visitor.shown(".own .name > span")).to_have_text(NAME)
    expect(visitor.shown('.own [data-heading="Accuracy"]')).to_have_text("0.0%")
    expect(names_on(visit(url))).to_have_text(panel)

    Path("wrong.csv").write_text("pair_id,reply\n<img src=/fetched.png>,A\n")
    visitor.clear_upload()
    visitor.upload("wrong.csv")
    expect(visitor.shown("p.notice")).to_contain_text("'<img src=/fetched.png>'")
    with Path("large.csv").open("wb") as large:
        large.truncate((MOST_MEGABYTES << 20) + 1)
    visitor.clear_upload()
    visitor.page.evaluate(KEEP_TOASTS)
    visitor.upload("large.csv")
    visitor.page.wait_for_function("limit => toasts.includes(limit)", arg=f"of {MOST_MEGABYTES}")


def test_a_chart_fits_a_window_that_changed_while_its_tab_was_closed(visit, url):
    (visitor := visit(url)).charts_drawn()
    visitor.open("Pairs")
    expect(visitor.shown("#pair")).to_be_visible()
    visitor.page.set_viewport_size({"width": 700, "height": 900})
    visitor.open("Leaderboard")
    assert visitor.clipped() == []


def test_text_stays_text(visit, run_url):
    visitor, fetched = visit(run_url), []
    visitor.page.on("request", lambda request: fetched.append(request.url))
    expect(names_on(visitor).first).to_have_text(NAME)
    visitor.charts_drawn()
    assert visitor.shown("#elo .ytick").first.text_content() == NAME
    assert f'\n"\'{NAME}",' in visitor.download("Download CSV")
    visitor.open("Judges")
    expect(visitor.shown("#head_to_head .finding")).to_contain_text(NAME)
    visitor.open("Pairs")
    visitor.page.get_by_label("Search pairs").fill("2*3*4")
    expect(visitor.shown(".entries a")).to_have_count(1)
    expect(visitor.shown("#pair h3")).to_have_text(ODD_ID + "0")
    for part in (".document", ".round .user", ".reasoning"):
        assert visitor.page.locator(part).first.text_content() == TEXT
    assert not visitor.page.evaluate("window.ran")
    assert not visitor.page.locator(".rj img").count()
    assert not [address for address in fetched if "fetched.png" in address]

    link = visitor.page.get_by_role("link", name="Link to this pair").get_attribute("href")
    expect(visit(run_url, link).shown("#pair h3")).to_have_text(ODD_ID + "0")


def test_a_label_is_saved_at_once_and_leaves_the_rating(visit, run_url, run):
    visitor = visit(run_url, "?pair=pair-0007")
    expect(visitor.shown("[aria-current] b")).to_have_text("pair-0007")
    visitor.page.get_by_label("Noise", exact=True).check()
    expect(visitor.shown("[aria-current] .audit")).to_have_text("noise")
    assert read_labels(run / "audit.csv") == {"pair-0007": "noise"}

    # Leaving for another pair must save the note under the pair that it was typed for.
    visitor.page.get_by_label("Audit note").fill("=two flaws")
    other = visitor.shown(".entries a:not([aria-current])").first
    other_id = other.get_attribute("data-pair")
    other.click()
    expect(visitor.shown("#pair h3")).to_have_text(other_id)
    expect(visitor.page.get_by_label("No label")).to_be_checked()
    visitor.choose("Show", "Audited as noise")
    expect(visitor.shown("#pair")).to_contain_text("not rated: noise")
    expect(visitor.page.get_by_label("Audit note")).to_have_value("=two flaws")
    assert read_notes(run / "audit.csv") == {"pair-0007": "=two flaws"}
    visitor.open("Benchmark")
    expect(visitor.shown("#noise_over_elo")).to_be_visible()


def test_nothing_outdated_stays_on_the_page(visit):
    sheet, faulty = (judged_run(Path(name)) / "audit.csv" for name in ("run", "faulty"))
    faulty.write_text("pair_id,label\npair-0001,nosie\n")
    pairs = make_pairs(30)
    rows = [{"pair_id": pair.item_id} | label_of(pair) for pair in pairs]
    Path("mine.jsonl").write_text("\n".join(map(json.dumps, rows)))
    with serving("run", "faulty") as url:
        visitor = visit(url, "?release=faulty")
        visitor.choose("Release", "run")
        expect(names_on(visitor)).to_have_count(4)
        visitor.choose("Release", "faulty")
        expect(visitor.shown("p.notice")).to_contain_text("nosie")
        visitor.choose("Release", "run")
        expect(names_on(visitor)).to_have_count(4)

        visitor.open("Pairs")
        visitor.page.get_by_label("Clean", exact=True).check()
        expect(visitor.shown("[aria-current] .audit")).to_have_text("clean")
        visitor.open("Score my judge")
        visitor.upload("mine.jsonl")
        placed = visitor.shown("#placement h3").text_content()
        save_label(sheet, *read_labels(sheet), None)
        visitor.open("Pairs")
        expect(visitor.page.get_by_label("No label")).to_be_checked()
        expect(visitor.shown("[aria-current]")).not_to_contain_text("clean")

        for pair in pairs[:15]:
            save_label(sheet, pair.item_id, "noise")
        visitor.open("Score my judge")
        expect(visitor.shown("#placement h3")).not_to_have_text(placed)
        visitor.page.close()  # before its server goes


def test_a_change_that_waited_behind_another_release_is_drawn(visit, run):
    with serving(run, judged_run(Path("other"))) as url:
        visitor, held = visit(url), []
        visitor.page.evaluate(KEEP_TOASTS)
        visitor.page.route("**/queue/data*", lambda route: held.append(route), times=1)
        with visitor.page.expect_request("**/queue/data*"):
            visitor.choose("Release", "other")
        visitor.open("Judges")
        held[0].continue_()
        expect(visitor.shown("#head_to_head .finding")).to_contain_text("finds_flaws")
        assert not visitor.page.evaluate("toasts")
        visitor.page.close()  # before its server goes


def test_llmbar_with_65_judges_on_a_phone(visit, public_data):
    matches, votes = (public_data / "llmbar" / name for name in ("matches.csv", "votes.csv"))
    with serving(matches, votes) as url:
        visitor = visit(url, width=390, color_scheme="dark")
        expect(names_on(visitor)).to_have_count(65)
        assert visitor.clipped() == []
        expect(visitor.shown("#elo .ytick")).to_have_count(65)
        assert visitor.page.evaluate("document.documentElement.scrollWidth") == 390
        expect(visitor.page.get_by_role("tab", name="Score my judge")).to_be_in_viewport(ratio=0.9)
        visitor.page.get_by_label("Search judges").fill("gpt-4/swap, FALCON")
        wanted = [
            r.judge for r in rate(matches).judges if r.judge.startswith(("GPT-4/Swap", "Falcon"))
        ]
        expect(names_on(visitor)).to_have_text(wanted)

        visitor.open("Cost & bias")
        expect(visitor.shown("aside")).to_contain_text(["no verdict", "no cost_usd"])
        visitor.choose("Release", "votes")
        expect(visitor.shown("#position_bias .ytick")).to_have_count(65)
        assert visitor.clipped() == []
        for tab, card in [("Judges", "head_to_head"), ("Benchmark", "subsample_stability")]:
            visitor.open(tab)
            expect(visitor.shown(f"#{card} .xtick").first).to_be_visible()
        visitor.open("Pairs")
        expect(visitor.shown("#diagnoses .match")).to_have_count(65)
        visitor.page.get_by_label("Next page").click()
        expect(visitor.shown(".pager")).to_contain_text("21 to 40 of 419")

        visitor.open("Score my judge")
        pair_ids = open_source(matches).matches.pairs.names
        rows = "".join(f"{NAME},{pair_id},1\n" for pair_id in pair_ids)
        Path("mine.csv").write_text("judge,pair_id,correct\n" + rows)
        visitor.upload("mine.csv")
        expect(visitor.shown("#placement h3")).to_contain_text(f"{NAME} ranks 1 of 66")
        visitor.page.close()  # before its server goes
