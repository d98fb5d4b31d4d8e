"""Tables in terminals of any width."""

import re
import sys

import pytest

from rankjudge.cli.tables import print_table

HEADER = ["#", "Judge", "Misses", "False alarms", "Balanced accuracy", "Cost"]
ROWS = [
    [
        1,
        "a judge with a very long name " * 3,
        "1.5% (0 to 22)",
        "2.5% (1 to 33)",
        "98% (9 to 99)",
        "",
    ],
    [2, "判定者 [bold]", "3.5% (2 to 44)", "4.5% (3 to 55)", "96% (8 to 97)", "$1,234.5678"],
]


@pytest.mark.parametrize("width", [50, 60, 80, 100, 250])
def test_no_figure_is_split_or_lost_in_a_terminal(width, monkeypatch, capsys):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", str(width))
    print_table("Judges", HEADER, ROWS, left=(1,))
    shown = re.sub(r"\x1b\[[\d;]*m", "", capsys.readouterr().out)
    assert max(map(len, shown.splitlines())) <= width
    for number, name, *figures in ROWS:
        for figure in filter(None, figures):
            assert re.search(rf"(?m)^ +{number} +{name[:3]}.* {re.escape(figure)}", shown)


def test_in_a_pipe_a_row_is_one_line(monkeypatch, capsys):
    monkeypatch.setenv("COLUMNS", "40")
    print_table("Judges", HEADER, ROWS, left=(1,))
    lines = capsys.readouterr().out.strip().splitlines()
    assert len(lines) == 5 and all(line == line.rstrip() for line in lines)
    assert lines[-1].split() == " ".join(map(str, ROWS[-1])).split()


def test_a_new_judge_gets_the_breakdown_and_the_panel_only_its_rows(cli, tmp_path):
    (tmp_path / "mine.py").write_text("def short(transcript): return len(transcript) < 3000")
    shown = cli("judge", "starter", "--judge", f"python:{tmp_path}/mine.py:short").stdout
    assert re.search(r"Misses by type\n +Failure type +short\n", shown)
    assert "figure check (rule)" in shown.partition("One conversation at a time")[2]
    assert "max_tokens" not in shown and "Suggested thresholds" not in shown
