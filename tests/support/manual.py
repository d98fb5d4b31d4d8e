"""Follows a page of the manual as a reader would: saves its files and runs its commands."""

import re
import shlex
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.M | re.S)


def follow(page, cli, swaps=(), env=None, check_output=True):
    """`swaps` maps patterns to what stands in for the reader's models and repositories."""

    def swapped(text):
        for pattern, stand_in in dict(swaps).items():
            text = re.sub(pattern, stand_in, text)
        return text

    ran = []
    for language, text in BLOCK.findall((CHECKOUT / page).read_text(encoding="utf-8")):
        if name := re.match(r"# (\w+\.(?:py|yaml))\n", text):
            Path(name[1]).write_text(swapped(text))
        elif language == "sh":
            for line in re.findall(r"^rankjudge (.*)", swapped(text), re.M):
                done = cli(*shlex.split(line, comments=True), env=env)
                assert done.returncode == 0, f"{line}\n{done.stderr}"
                ran.append(line.split()[0])
        elif language == "console":
            line, *shown = text.removeprefix("$ rankjudge ").splitlines()
            done = cli(*shlex.split(swapped(line)), env=env)
            assert done.returncode == (3 if "Gate failed." in shown else 0), done.stderr
            if check_output:
                printed = _plain(done.stdout)
                for row in shown:
                    assert _plain(row.removesuffix("…")) in printed, f"{row}\n{done.stdout}"
            ran.append(line.split()[0])
    return ran


def _plain(text):
    """Without the columns' widths, or prices, which change with their list."""
    return " ".join(re.sub(r"\$[\d.]+|─+", " ", text).split())
