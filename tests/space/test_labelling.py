"""Labelling logs and auditing pairs in the browser. Nothing that was entered may be lost."""

import json
import shutil
import socket
from dataclasses import replace
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect

from rankjudge import InputError, compare, judge, rate
from rankjudge.core.records import Label
from rankjudge.readers.audit_labels import read_labels
from rankjudge.readers.items import read_items
from rankjudge.space.audit_sheet import read_notes
from rankjudge.space.labelling import Change, LabelledFile
from tests.release.sources import judged_run
from tests.space.sources import gate_run, hears_sorry, logs, misses_odd_orders
from tests.support.browsing import served, serving
from tests.support.pairs import make_pairs, write_pairs


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("labelling")
    judged_run(folder / "run", make_pairs(45))
    write_pairs(folder / "logs.jsonl", logs(30, labelled=0))
    write_pairs(folder / "pairs.jsonl", [replace(p, label=Label()) for p in make_pairs(4)])
    with served(*(folder / name for name in ("run", "logs.jsonl", "pairs.jsonl"))) as url:
        yield folder, url


@pytest.fixture(params=["audit", "label"])
def desk(request, site):
    """Either kind of labelling: its page, an item's id, a choice, and what is saved."""
    folder, url = site
    audit, labelled = folder / "run" / "audit.csv", folder / "logs-labelled.jsonl"
    audit.unlink(missing_ok=True), labelled.unlink(missing_ok=True)

    class Audit:
        link, pair, choice, key, file = (url, "?pair=pair-0007"), "pair-0007", "Noise", "3", audit

        def saved(self):
            labels, notes = read_labels(audit), read_notes(audit)
            return {n: (labels.get(n) == "noise", notes.get(n)) for n in labels | notes}

    class Labels:
        link = url, "?release=logs&tab=label&pair=log-07"
        pair, choice, key, file = "log-07", "Fail", "f", labelled

        def saved(self):
            rows = map(json.loads, labelled.read_text().splitlines())
            return {row["pair_id"]: (row["passed"] is False, row.get("note")) for row in rows}

    return Audit() if request.param == "audit" else Labels()


def note_of(visitor):
    return visitor.page.get_by_label("Note", exact=True)


def test_a_note_outlives_a_reload(visit, desk):
    visitor = visit(*desk.link)
    note_of(visitor).press_sequentially("=two flaws, ")
    visitor.page.reload()
    expect(note_of(visitor)).to_have_value("=two flaws,")
    assert desk.saved() == {desk.pair: (False, "=two flaws,")}


def test_two_tabs_keep_each_others_work(visit, desk):
    one, other = visit(*desk.link), visit(*desk.link)
    one.page.get_by_label(desk.choice, exact=True).check()
    one.press(["ArrowDown"])  # scrolls, and leaves the label alone
    one.settled()
    note_of(other).press_sequentially("late")
    other.settled()
    assert desk.saved() == {desk.pair: (True, "late")}
    note_of(one).press_sequentially("also this")
    one.settled()
    assert desk.saved() == {desk.pair: (True, "late / also this")}


@pytest.mark.parametrize("by_key", [True, False])
def test_a_label_given_before_the_next_item_shows_goes_to_that_item(visit, desk, by_key):
    release = (visitor := visit(*desk.link)).hold("**/page?*")
    visitor.press("j")
    if by_key:
        visitor.press(desk.key + "nhm")
    else:
        visitor.page.get_by_label(desk.choice, exact=True).click()
        note_of(visitor).click()
        visitor.press("hm")
    release()
    opened = visitor.settled().shown("#pair h3").text_content()
    assert opened != desk.pair
    assert desk.saved() == {opened: (True, "hm")}


def test_a_failed_save_is_shown_and_tried_again(visit, desk):
    visitor = visit(*desk.link)
    (lock := desk.file.with_name(f".{desk.file.name}.lock")).unlink(missing_ok=True)
    lock.mkdir()
    visitor.press(desk.key)
    expect(alert := visitor.page.get_by_role("alert")).to_contain_text("Not saved. Cannot write")
    expect(visitor.shown("output")).to_have_text("Not saved")
    visitor.page.reload()
    expect(visitor.page.get_by_label(desk.choice, exact=True)).to_be_checked()
    expect(alert).to_be_visible()
    lock.rmdir()
    visitor.page.locator("#unsaved button").dispatch_event("click")  # it may have retried by itself
    expect(alert).to_have_count(0)
    assert desk.saved() == {desk.pair: (True, None)}


def test_labelling_down_the_unaudited_list_meets_every_pair(visit, site):
    folder, url = site
    (sheet := folder / "run" / "audit.csv").unlink(missing_ok=True)
    visitor = visit(url, "?tab=pairs&show=unaudited&order=hardest")
    visitor.press("3j" * 44 + "1")
    visitor.settled()
    assert sorted(read_labels(sheet).values()) == ["clean"] + ["noise"] * 44
    visitor.open("Leaderboard")
    expect(visitor.shown("main")).to_contain_text("Pairs with an audit label: 45")


def test_unlabelled_pairs_take_a_verdict(visit, site):
    folder, url = site
    visitor = visit(url, "?release=pairs")
    visitor.press("ajbjax")
    expect(visitor.settled().shown(".progress")).to_have_text("2 of 4 labelled")
    assert [p.label for p in read_items(folder / "pairs-labelled.jsonl")] == [
        Label("A"),
        Label("B"),
    ]


def test_labels_join_a_run_that_was_judged_without_them(visit):
    with served(gate_run(Path("run"), labelled=0)) as url:
        visitor, seen = visit(url), []
        for _ in range(24):
            seen.append(visitor.settled().shown("#pair h3").text_content())
            text = visitor.page.content()
            assert "hears_sorry" not in text and "looks that way" not in text
            visitor.press("f." if "No, sorry" in text else "p.")
        assert len(set(seen)) == 24 and seen != sorted(seen)
        expect(visitor.settled().shown("#labelled")).to_contain_text(
            "rankjudge judge run/labelled.jsonl --judge MODEL --out run"
        )
    judge("run/labelled.jsonl", [hears_sorry, misses_odd_orders], out="run", progress=False)
    ratings = rate("run")
    assert (ratings["hears_sorry"].accuracy, ratings["hears_sorry"].scored) == (1, 24)
    assert ratings.unlabelled["items"] == 36 and ratings.unlabelled["judges"][0]["failure_rate"]
    wrong = [
        name for name in seen if int(name[4:]) % 6 == 3 or name[4:] in ("04", "14", "34", "44")
    ]
    gate = compare("run", base="hears_sorry", new="misses_odd_orders").to_dict()
    assert sorted(gate["broken"]) == sorted(wrong)


def test_twenty_tau_bench_logs_by_keyboard_across_a_reload_and_a_restart(visit, public_data, cli):
    shutil.copy(public_data / "tau_bench" / "gpt-4o-airline.json", "logs.json")
    items, given = {item.item_id: item for item in read_items("logs.json")}, {}

    def label(count):
        for _ in range(count):
            item = items[visitor.settled().shown("#pair h3").text_content()]
            fails = "transfer_to_human" in str(item.conversations[0][1:]) or len(given) % 5 == 0
            given[item.item_id] = Label(passed=True)
            if fails:
                given[item.item_id] = Label(None, item.n_rounds, first_type, False)
            visitor.press([*f"f{item.n_rounds}qn", *"bad", "Enter"] if fails else "p")
            visitor.press("j")

    with socket.socket() as free:  # another test would take a default port during the restart
        free.bind(("127.0.0.1", 0))
        arguments = "logs.json", "--taxonomy", "agent", "--port", free.getsockname()[1]
    with serving(*arguments) as url:
        visitor = visit(url)
        first_type = visitor.page.locator('[data-key="q"]').input_value()
        label(7)
        visitor.settled().page.reload()
        label(6)
        last = items[visitor.settled().shown("#pair h3").text_content()]
    visitor.press("f")  # while no server runs
    given[last.item_id] = Label(passed=False)
    expect(visitor.page.locator("#unsaved")).to_contain_text("The server did not answer")
    visitor.press("j")
    expect(visitor.shown("#page .trouble")).to_contain_text("could not be loaded")
    with serving(*arguments):
        visitor.page.reload()
        label(6)
        expect(visitor.settled().shown(".progress")).to_have_text("20 of 100 labelled")

    saved = read_items("logs-labelled.jsonl")
    assert saved == [replace(items[name], label=label) for name, label in given.items()]
    failed = [item for item in saved if not item.label.passed]
    assert Path("logs-labelled.jsonl").read_text().count('"note":"bad"') == len(failed) - 1
    assert max(item.label.flawed_round or 0 for item in failed) > 9
    Path("mine.py").write_text(
        "def judge(conversation):\n    return 'transfer_to_human' not in str(conversation[1:])\n"
    )
    done = cli("judge", "logs-labelled.jsonl", "--judge", "python:mine.py:judge", "--json")
    (row,) = json.loads(done.stdout)["judges"]
    missed = sum("transfer_to_human" not in str(item.conversations[0][1:]) for item in failed)
    assert (row["scored"], row["false_alarm_rate"]) == (20, 0)
    assert row["miss_rate"] == pytest.approx(missed / len(failed))


def test_only_this_page_may_save_and_only_to_its_own_source(visit, desk):
    form = visit(*desk.link).shown(".labelling").evaluate("form => ({ ...form.dataset })")
    change = {"pair": form.pop("pair"), "field": "note", "value": "x"}

    def status(headers=None, **other):
        address = f"{desk.link[0]}save"
        return httpx.post(
            address, params=form | other, json=change, headers=headers, trust_env=False
        ).status_code

    assert status({"Origin": "http://127.0.0.1:1"}) == 400
    assert status(token="another source") == 409
    assert not desk.file.exists()
    assert status() == 200


def test_the_labelled_file_holds_only_what_judge_can_read():
    (item,), file = logs(1, labelled=0), LabelledFile(path := Path("labelled.jsonl"))
    file.save(item, Change(item.item_id, "flawed_round", "1"))
    assert read_items(path)[0].label == Label(flawed_round=1, passed=False)
    with pytest.raises(InputError, match="has rounds 1 to 1"):
        file.save(item, Change(item.item_id, "flawed_round", "2"))
    file.save(item, Change(item.item_id, "passed", "pass"))
    assert read_items(path)[0].label == Label(passed=True)
    assert file.done({item.item_id: item}) == {item.item_id}
    assert not file.done({item.item_id: replace(item, context="Another log.")})

    path.write_text(damaged := path.read_text() + "{cut")
    with pytest.raises(InputError, match="line 2: not valid JSON"):
        file.save(item, Change(item.item_id, "passed", "fail"))
    assert path.read_text() == damaged


def test_a_labelled_file_that_was_edited_by_hand_keeps_its_meaning():
    (item,) = read_items([{"id": 7, "prompt": "q", "completion": "a"}])
    Path("labelled.jsonl").write_text('{"pair_id": 7, "passed": "FALSE", "flawed_round": "1"}\n')
    saved = LabelledFile(Path("labelled.jsonl")).of(item)
    assert (saved["passed"], saved["flawed_round"]) == (False, 1)
