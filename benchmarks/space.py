"""What the Space costs with 50 judges and 20,000 pairs: seconds and bytes, over HTTP.

Each change of a filter is made once, on a server that has just started. The analyses that refit
many times follow their tab in a request of their own, which is timed apart.
"""

import argparse
import html
import re
import time
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

from benchmarks.inputs import write_panel
from benchmarks.measuring import RANKJUDGE, Cost, metered, print_header, print_row
from tests.support.browsing import serving

JUDGES, PAIRS = 50, 20_000
CHANGES = [
    ("tab", "leaderboard"),
    ("domain", "med"),
    ("criterion", "verdict"),
    ("method", "paper"),
    ("search", "judge-1"),
    ("tab", "bias"),
    ("criterion", "verdict-round"),
    ("domain", ""),
    ("tab", "judges"),
    ("judge", "judge-07"),
    ("method", "calibrated"),
    ("tab", "benchmark"),
    ("criterion", "joint"),
    ("tab", "pairs"),
    ("method", "paper"),
    ("order", "hardest"),
    ("outcome", "wrong"),
    ("search", "ba ke"),
]


@dataclass
class Visit:
    start: float = 0.0  # seconds, as is `upload`
    upload: float = 0.0
    changes: list = field(default_factory=list)  # the tab, the change, seconds and bytes
    refits: list = field(default_factory=list)  # likewise
    server: Cost = field(default_factory=Cost)


def checked(answer):
    if b"<article" not in answer.raise_for_status().content:
        raise SystemExit(f"{answer.url} gave no view: {answer.text[-500:]}")
    return answer.content


def visit(folder):
    """Serve what `write_panel` wrote, make every change, and score any predictions beside it."""
    seen, start = Visit(), time.perf_counter()
    with (
        metered([*RANKJUDGE, "serve", folder]) as (command, seen.server),
        serving(command=command, cwd=folder) as url,
        httpx.Client(base_url=url, timeout=600, trust_env=False) as client,
    ):
        seen.start, query = time.perf_counter() - start, {}
        for name, value in CHANGES:
            query |= {"search": "", name: value}
            start = time.perf_counter()
            view, change = checked(client.get("page", params=query)), f"{name} = {value or 'all'}"
            tab, drawn = query["tab"], time.perf_counter()
            seen.changes.append((tab, change, drawn - start, len(view)))
            if later := re.search(rb'<p [^>]*data-later="(.*?)"', view):
                rest = checked(client.get(html.unescape(later[1].decode())))
                seen.refits.append(
                    (tab, f"{change}: refits", time.perf_counter() - drawn, len(rest))
                )
        if (predictions := folder.with_name("predictions.jsonl")).exists():
            start, file = time.perf_counter(), (predictions.name, predictions.read_bytes())
            checked(client.post("place", files={"answers": file}))
            seen.upload = time.perf_counter() - start
    return seen


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--missing", type=float, default=0, help="the share of matches left out")
    missing = parser.parse_args().missing
    with TemporaryDirectory() as folder:
        write_panel(Path(folder, "panel"), JUDGES, PAIRS, missing=missing)
        seen = visit(Path(folder, "panel"))
    print_header("Tab", "Change", "Seconds", "kB, uncompressed", left=2)
    for tab, change, seconds, size in seen.changes + seen.refits:
        print_row(tab, change, f"{seconds:.2f}", f"{size / 1000:.0f}")
    print(f"\nIt started in {seen.start:.1f} s, and its peak was {seen.server.megabytes:,.0f} MB.")


if __name__ == "__main__":
    main()
