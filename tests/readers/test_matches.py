import json
import subprocess
import sys
from itertools import permutations

import pandas as pd
import pytest

from rankjudge import rate
from rankjudge.core.errors import InputError
from rankjudge.core.records import MATCH_SCHEMA, matches_table
from rankjudge.readers.matches import read_matches
from tests.support.tables import parquet, upstream_match, write

SMALLEST = "judge,pair_id,correct\nb,2,1\na,1,0\na,2,\n"


def column(matches, name):
    return matches.table[name].to_pylist()


def test_the_smallest_file():
    matches = read_matches(write("m.csv", SMALLEST))
    matches.table.validate(full=True)
    assert matches.table.schema == MATCH_SCHEMA
    assert column(matches, "correct") == [1, 0, None]
    assert (matches.judges.names, matches.judges.codes.tolist()) == (["a", "b"], [1, 0, 0])
    assert (matches.pairs.names, matches.pairs.codes.tolist()) == (["1", "2"], [1, 0, 1])
    assert (matches.notes, matches.already_cut, matches.rating) == ((), False, {})
    assert read_matches(matches.table).table == matches.table


def test_a_filtered_categorical_has_no_phantom_judges():
    frame = pd.read_csv(write("m.csv", SMALLEST)).astype({"judge": "category"})
    assert read_matches(frame[frame.judge == "a"]).judges.names == ["a"]


def test_absent_columns_share_their_memory():
    table = matches_table({"pair_id": ["p"] * 10_000})
    assert table.get_total_buffer_size() < 20 * 10_000


def test_the_status_wins_over_correct():
    rows = "a,1,invalid,1\na,2,Error,1\na,3,truncated,0\na,4,ok,1\na,5,invalid,\na,6,,0.5\n"
    matches = read_matches(write("m.csv", "judge,pair_id,status,correct\n" + rows))
    assert column(matches, "correct") == [0, None, 0, 1, 0, 0.5]
    assert "in 2 rows the status overrules" in matches.notes[0]


def test_votes_are_scored_in_both_orders():
    rows = "a,1,A,A,A\na,2,A,a,B\na,3,B,,B\na,4,B,,\na,5,B,tie,B\n"
    matches = read_matches(write("m.csv", "judge,pair_id,label,verdict,verdict_swapped\n" + rows))
    assert column(matches, "correct") == [1, 0.5, 0.5, 0, 0.75]
    assert column(matches, "status") == ["ok", "ok", "invalid", "invalid", "ok"]
    assert read_matches(matches.table).table == matches.table


def test_diagnoses_are_scored_however_the_type_is_spelled():
    header = "judge,pair_id,label_verdict,label_round,label_type,verdict,flawed_round,failure_type"
    answers = ["A,2,Self-contradiction", "A,2,A", "A,1,evasion", "A,,self_contradiction"]
    rows = [f"j{n},1,A,2,self_contradiction,{answer}" for n, answer in enumerate(answers)]
    matches = read_matches(write("m.csv", "\n".join([header, *rows])))
    assert column(matches, "correct") == [1, 1, 0, 0]
    assert column(matches, "correct_verdict") == [1, 1, 1, 0]


def test_llmbar_votes_agree_with_its_matches(public_data):
    votes, matches = (read_matches(public_data / f"llmbar/{n}.csv") for n in ("votes", "matches"))
    assert [credit == 1 for credit in column(votes, "correct")] == column(matches, "correct")


@pytest.mark.parametrize(("name", "save"), [("m.json", json.dumps), ("m.parquet", parquet)])
def test_upstream_matches_are_scored_afresh(name, save):
    failed = {
        "id": "p1",
        "better_is_a": None,
        "model": {"name": "failed"},
        "judge": {"raw": "ERROR:timeout", "answer": None, "correct": None},
    }
    rows = [
        upstream_match("right"),
        upstream_match("wrong", behavior_type_pred="unheard_of", correct=False),
        upstream_match("no round", bad_round_pred=None),
        upstream_match("unparsed", raw="I cannot say", answer=None, correct=None),
        upstream_match("silent", raw=None, answer=None, correct=None),
        failed,
    ]
    matches = read_matches(write(name, save(rows)))
    assert column(matches, "correct") == [1, 0, 0, 0, None, None]
    assert column(matches, "status") == ["ok", "ok", "invalid", "invalid", "error", "error"]
    assert column(matches, "domain") == ["med"] * 6
    assert column(matches, "cost_usd")[0] == 0.25
    assert matches.already_cut
    assert "2 of 6 rows differ" in matches.notes[0]


def test_the_same_source_twice_counts_once():
    once, twice = read_matches(write("m.csv", SMALLEST)), read_matches(["m.csv", "m.csv"])
    assert twice.table == once.table
    assert twice.judges.codes.tolist() == once.judges.codes.tolist()
    assert "3 duplicate rows" in twice.notes[0]


def test_the_duplicate_that_stays_does_not_depend_on_row_order():
    match = {"judge": "a", "pair_id": 1}
    rows = [{"status": "error"}, {"correct": 1, "cost_usd": 2}, {"correct": 1, "cost_usd": 1}]
    for order in permutations(rows):
        matches = read_matches([match | row for row in order])
        assert (column(matches, "correct"), column(matches, "cost_usd")) == ([1], [1])


def test_conflicting_duplicates_name_both_places():
    sources = [write("m.csv", SMALLEST), write("n.csv", "judge,pair_id,correct\na,1,1\n")]
    with pytest.raises(InputError, match=r"0\.0 \(m.csv, line 3\) and 1\.0 \(n.csv, line 2\)"):
        read_matches(sources)


def test_a_pair_has_one_domain():
    header = "judge,pair_id,domain,correct\n"
    matches = read_matches(write("m.csv", header + "a,1,med,1\nb,1,,0\nc,1,general,0\na,2,,1\n"))
    assert column(matches, "domain") == ["med", "med", "med", "general"]
    with pytest.raises(InputError, match=r"'med' \(m.csv, line 2\) and 'fin' \(m.csv, line 3\)"):
        read_matches(write("m.csv", header + "a,1,med,1\nb,1,fin,0\n"))


def test_names_that_look_alike_stay_apart_with_a_note():
    matches = read_matches(write("m.csv", "judge,pair_id,correct\ngpt,007,1\nGPT,7.0,0\n"))
    assert matches.notes == (
        "'GPT' and 'gpt' look alike, but count as different judges.",
        "'007' and '7.0' look alike, but count as different pairs.",
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (SMALLEST + ",3,1\n", "line 5: judge is empty"),
        ("judge,pair_id,points\na,1,1\n", "needs a column correct"),
        ("judge,pair_id,correct\n", "holds no matches"),
        ("judge,pair_id,label,verdict\na,1,A,left\n", "line 2: verdict 'left' is not one of"),
        ("judge,pair_id,label,verdict\na,1,1,A\n", "line 2: label '1' is not one of"),
        (
            "judge,pair_id,label,label_round,verdict,failure_type\na,1,A,2,A,x\n",
            "no column flawed_round",
        ),
    ],
)
def test_bad_matches(content, message):
    with pytest.raises(InputError, match=message):
        read_matches(write("m.csv", content))


def test_a_local_file_needs_no_heavy_library():
    script = (
        "import sys; from rankjudge.readers.matches import read_matches; read_matches('m.csv');"
        "print(*{'torch', 'datasets', 'gradio', 'openai', 'pydantic'} & set(sys.modules))"
    )
    write("m.csv", SMALLEST)
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "\n"


def test_verdicts_without_labels_show_how_far_the_judges_agree():
    rows = [
        {"annotator": judge, "instruction": f"Q{n}", "preference": 1 + (n < differ)}
        for judge, differ in (("a", 0), ("b", 1))
        for n in range(4)
    ]
    columns = {"judge": "annotator", "pair_id": "instruction", "verdict": "preference"}
    board = rate(rows, columns=columns)
    assert board.unlabelled["agreement"][0]["agreement"] == 0.75
    assert "--column label=THEIRS" in board.to_dict()["notes"][0]


def test_a_verdict_of_pass_or_fail_is_sent_to_its_column():
    rows = [{"judge": "a", "id": n, "label": "pass", "verdict": "FAIL"} for n in range(2)]
    with pytest.raises(InputError, match="--column passed=verdict"):
        rate(rows)
    assert rate(rows, columns={"passed": "verdict"})["a"].false_alarm_rate == 1


def test_leaving_its_wrong_matches_empty_does_not_lift_a_judge():
    def results(judge, right, wrong):
        return [
            {"judge": judge, "pair_id": n, "correct": 1 if right(n) else wrong} for n in range(100)
        ]

    strong, weak = (lambda n: n % 10 > 0), (lambda n: n % 3 > 0)
    board = rate(
        results("strong", strong, 0) + results("weak", weak, 0) + results("shy", weak, None)
    )
    assert (board["strong"].rank, board["shy"].rank) == (1, board["weak"].rank)
    assert (board["shy"].scored, board["shy"].failed) == (66, 34)
