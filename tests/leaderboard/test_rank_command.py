import json

import pandas as pd
import pytest

from rankjudge import rate
from rankjudge.cli.board import print_board
from rankjudge.rating.simulate import simulate
from tests.support.frames import frame


@pytest.fixture
def matches():
    table = frame(simulate([1900, 1500, 1490], 200), ["[bold]big", "mid\x1b[2J", "NA"])
    table["domain"] = ["med" if int(pair[1:]) % 2 else "fin" for pair in table.pair_id]
    table.to_csv("matches.csv", index=False)
    return table


@pytest.mark.parametrize(
    ("method", "columns"),
    [("calibrated", {"elo": "elo"}), ("paper", {"elo": "paper_elo", "ci95": "paper_ci95"})],
)
def test_llmbar_gives_the_known_ratings(cli, public_data, method, columns):
    folder = public_data / "llmbar"
    done = cli("rank", folder / "matches.csv", "--trim", 0, "--method", method, "--json")
    result = json.loads(done.stdout)
    expected = pd.read_csv(folder / "expected.csv", index_col="judge")
    board = pd.DataFrame(result["judges"]).set_index("judge").loc[expected.index]
    assert result["curation"]["kept"] == 406
    assert (board.accuracy - expected.accuracy).abs().max() < 1e-4
    for ours, theirs in columns.items():
        assert (board[ours] - expected[theirs]).abs().max() < 0.02
    assert board.elo.corr(pd.DataFrame(result["eip"]["judges"]).set_index("judge").eip) > 0.9


def test_json_is_the_python_result_and_no_heavy_library_is_loaded(cli, matches):
    done = cli("rank", "matches.csv", "--json", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert json.loads(done.stdout) == rate(matches).to_dict()
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "numpy" in imported
    assert not imported & {"torch", "datasets", "gradio", "openai", "scipy"}


def test_the_board_shows_tests_domains_and_eip_and_names_stay_text(cli, matches):
    done = cli("rank", "matches.csv", "--domains", "--eip")
    assert done.returncode == 0
    for text in ("[bold]big", "yes, p<0.001", "no, p=", "Domain: fin", "Domain: med", "EIP on"):
        assert text in done.stdout
    assert "\x1b" not in done.stdout


def test_a_bad_setting_exits_2_without_a_traceback(cli, matches):
    done = cli("rank", "matches.csv", "--criterion", "verdict")
    assert (done.returncode, done.stdout) == (2, "")
    assert "correct_verdict" in done.stderr and "Traceback" not in done.stderr


def test_groups_get_their_own_tables_and_flags_are_explained(capsys):
    parts = [
        frame([[1, 0]] * 3),
        frame([[1, 0], [0, 1]], ["a", "b"], "q"),
        frame([[1]], ["z"], "r"),
    ]
    print_board(rate(pd.concat(parts), trim=0), highlight=["j0"])
    shown = capsys.readouterr().out
    for text in (
        "group 1",
        "group 2",
        "not rated",
        "→ 1",
        "this far out or further",
        "inside its group",
    ):
        assert text in shown


@pytest.mark.parametrize(
    ("arguments", "said"), [(["nothing.csv"], "no such file"), (["--trim", "x"], "no result")]
)
def test_an_error_under_json_is_one_object_too(cli, arguments, said):
    done = cli("rank", *arguments, "--json")
    assert done.returncode == 2
    assert said in json.loads(done.stdout)["error"]


@pytest.mark.parametrize("trim", [0, 0.05])
def test_an_order_that_the_cut_made_is_explained(capsys, trim):
    print_board(rate(frame([[1, 0], [0, 1]] * 10), trim=trim))
    assert ("its order can differ" in capsys.readouterr().out) == bool(trim)
