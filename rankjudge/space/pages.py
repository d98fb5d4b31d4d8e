"""The page at each address, as HTML with all text escaped."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from rankjudge.analysis import ANALYSES, Exhibit, Study, masthead
from rankjudge.analysis.board import board, study_board
from rankjudge.analysis.report import templates
from rankjudge.analysis.style import Row
from rankjudge.core.errors import InputError
from rankjudge.metric.uploads import MOST_MEGABYTES
from rankjudge.space import entries
from rankjudge.space.address import Address
from rankjudge.space.explorer import ORDERS, SUBSETS, Explorer
from rankjudge.space.releases import Release, Releases
from rankjudge.space.transcripts import laid_out

PAGE_SIZE = 20

_TEMPLATES = templates(Path(__file__).with_name("page"))
# The sections of each tab of analyses. Those that refit many times follow the rest of their tab.
_SECTIONS = {
    "errors": ("Errors",),
    "bias": ("Cost", "Failures", "Biases"),
    "judges": ("Judges",),
    "benchmark": ("Pairs", "Stability"),
}
_SLOW = ("Biases", "Stability")

Menus = dict[str, dict[str, str]]  # for a field of the address, the name of each of its values


class Visit(NamedTuple):
    """An address with its defaults filled in, and what it names."""

    at: Address
    release: Release
    study: Study | None
    menus: Menus
    strays: list[str]  # what the address asked for and this release lacks


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(f"{template}.html.jinja").render(**values)


class Pages:
    """`static` pages are saved as files, so they offer nothing that needs a server."""

    def __init__(self, releases: Releases, title: str | None = None, static: bool = False) -> None:
        self.releases, self.title, self.static = releases, title, static
        self.explorer = cache(Explorer)
        self._slow = lru_cache(32)(self._slow_section)
        self._tabs = {
            "leaderboard": self._leaderboard,
            "pairs": self._pairs,
            "label": self._label,
            "score": self._score,
        }

    def shell(self, **values: Any) -> str:
        """What a browser opens first. Its script then asks for the page at its address."""
        labelling = self.releases.labelling
        return render("shell", title=self.title, static=self.static, labelling=labelling, **values)

    def page(self, asked: Address) -> str:
        """Trouble is told in place of the tab, under the menus that lead away from it."""
        names = self.releases.names
        frame: dict[str, Any] = {"menus": {"release": _named(names)}, "at": asked, "release": None}
        try:
            visit = self.visit(asked)
            frame = visit._asdict() | {"counts": _counts(visit), "link": asked.shared.link}
            tab = self._tabs.get(visit.at.tab, self._analyses)
            values: dict[str, Any] = frame | {
                "explore": asked.shared.link(tab="pairs"),
                "static": self.static,
            }
            values |= tab(visit, asked)
            frame["body"] = render(values.pop("template"), **values)
        except InputError as error:
            frame["body"] = render("notice", message=str(error))
        return render("page", **frame, title=self.title, name=frame["at"].release or names[0])

    def visit(self, asked: Address) -> Visit:
        known = asked.release in self.releases.names
        release = self.releases[asked.release if known else None]
        menus = self._menus(release)
        chosen = {name: getattr(asked, name) for name in menus}
        strays = [value for name, value in chosen.items() if value and value not in menus[name]]
        chosen = {name: value if value in menus[name] else "" for name, value in chosen.items()}
        study = release.view(**{name: chosen[name] for name in ("domain", "criterion", "method")})
        judge = chosen["judge"] or next(iter(release.judges), "")
        defaults = {
            "release": self.releases.names[0],
            "tab": "pairs" if asked.pair else next(iter(menus["tab"])),
            "criterion": study.ratings.criterion if study else "",
            "judge": judge,
            "other": next((other for other in release.judges if other != judge), judge),
        }
        at = replace(asked, **{name: chosen[name] or defaults.get(name, "") for name in menus})
        return Visit(at, release, study, menus, strays)

    def later(self, asked: Address) -> str:
        """Kept for as long as the ratings are, which an audit label ends."""
        visit = self.visit(asked)
        return self._slow(asked, visit.study.ratings) if visit.study else ""

    def item(self, visit: Visit, row: Row, link: Callable[..., str]) -> str:
        detail = self.explorer(visit.release).detail(visit.study, row)
        return render("pair", **detail, release=visit.release, at=visit.at, link=link)

    def placement(self, release: Release, placed: entries.Placement) -> str:
        own = [row for row in placed.board if row.judge in placed.judges]
        table = board(placed.board, singles=release.only_singles)
        return render("placement", board=table, own=own, placed=placed)

    def _menus(self, release: Release) -> Menus:
        explorer, study = self.explorer(release), release.view()
        scored = bool(release.criteria)
        tabs = {
            "leaderboard": scored and "Leaderboard",
            "errors": study and (study.results.decisions or study.results.log) and "Misses",
            "bias": scored and "Cost & bias",
            "judges": scored and "Judges",
            "pairs": "Conversations" if release.only_singles else "Pairs",
            "benchmark": scored and not release.only_singles and "Benchmark",
            "score": scored and not self.static and "Score my judge",
        }
        if release.queue:  # with nothing to rank yet, labelling is where to start
            tabs = tabs | {"label": "Label"} if scored else {"label": "Label"} | tabs
        by_elo = scored and not release.only_singles and not self.static
        outcomes = explorer.outcomes.offered if study and explorer.outcomes else {}
        subsets = {
            name: text
            for name, text in SUBSETS.items()
            if (explorer.has_unlabelled if name == "unlabelled" else scored or "rated" not in name)
        }
        return {
            "release": _named(self.releases.names),
            "domain": _named(release.domains, "All domains"),
            "criterion": {name: masthead.CRITERIA[name][0] for name in release.criteria},
            "method": {key: name for key, (name, _) in masthead.METHODS.items() if by_elo},
            "tab": {key: str(name) for key, name in tabs.items() if name},
            "type": _named(explorer.types, "All types"),
            "position": _named(explorer.positions, "Anywhere"),
            "outcome": {"": "Any"} | {key: way.name for key, way in outcomes.items()},
            "judge": _named(release.judges),
            "other": _named(release.judges),
            "show": {"": "All"} | subsets,
            "order": {key: name for key, (name, _) in ORDERS.items() if scored and not self.static},
        }

    def _leaderboard(self, visit: Visit, asked: Address) -> dict[str, Any]:
        study = visit.study
        assert study
        # Commas separate alternatives, so that a few judges can be compared.
        terms = [term.strip() for term in asked.search.casefold().split(",") if term.strip()] or [
            ""
        ]
        found = [row for row in study.board if any(term in row.judge.casefold() for term in terms)]
        elo, by_domain, value = (ANALYSES[k](study) for k in ("elo", "elo_by_domain", "best_value"))
        charts = (elo, by_domain) if len(visit.release.domains) > 1 else (elo,)
        return {
            "template": "leaderboard",
            "board": study_board(study, found),
            "elo": elo,
            "best_value": value,
            "exhibits": [
                _narrowed(shown, {row.judge for row in found}) for shown in charts if found
            ],
        }

    def _analyses(self, visit: Visit, asked: Address) -> dict[str, Any]:
        at, sections = visit.at, _SECTIONS[visit.at.tab]
        now = [section for section in sections if self.static or section not in _SLOW]
        return {
            "template": "analyses",
            "exhibits": _exhibits(visit, now),
            "mistakes": self._mistakes(visit) if at.tab == "errors" else {},
            "later": len(now) < len(sections) and f"later{asked.shared.link(tab=at.tab)}",
        }

    def _slow_section(self, asked: Address, _: object) -> str:
        visit = self.visit(asked)
        slow = [section for section in _SECTIONS.get(visit.at.tab, ()) if section in _SLOW]
        return render("cards", exhibits=_exhibits(visit, slow), explore="")

    def _mistakes(self, visit: Visit) -> dict[str, dict[str, int]]:
        """For each judge, how many conversations the explorer lists under each outcome."""
        explorer, study = self.explorer(visit.release), visit.study
        assert study and explorer.outcomes
        here = explorer.in_domain(visit.at.domain)
        keys = [k for k in ("miss", "false_alarm", "flagged") if k in explorer.outcomes.offered]
        return {
            judge: {
                k: int(explorer.outcomes.where(study, k, judge, judge)[here].sum()) for k in keys
            }
            for judge in visit.release.judges
            if judge in explorer.outcomes.everything.results.decisions
        }

    def _pairs(self, visit: Visit, asked: Address) -> dict[str, Any]:
        """The part of the list that holds the open item. A static page has all of the list."""
        explorer, name = self.explorer(visit.release), asked.pair
        found = explorer.find(visit.study, visit.at)
        ids, size = [row["pair_id"] for row in found], len(found) if self.static else PAGE_SIZE
        name = name or next(iter(ids), "")
        index = ids.index(name) if name in ids else -1
        start = max(index, 0) // (size or 1) * size

        def link(position: int) -> str:
            return asked.link(tab="pairs", pair=ids[position]) if 0 <= position < len(ids) else ""

        detail = ""
        if name in visit.release and not self.static:
            row = found[index] if index >= 0 else explorer.rows(visit.study)[name]
            detail = self.item(visit, row, asked.shared.link)
        return {
            "template": "explorer",
            "rows": [(found[n], link(n)) for n in range(start, min(start + size, len(ids)))],
            "start": start,
            "total": len(found),
            "steps": [link(n) for n in (start - size, index - 1, index + 1, start + size)],
            "chosen": name,
            "detail": detail,
        }

    def _label(self, visit: Visit, asked: Address) -> dict[str, Any]:
        """No judge's answer and no filter, so that those labelled are a fair sample."""
        queue, saved = visit.release.queue, visit.release.labelled
        ids = [item.item_id for item in queue]
        done = saved.done(visit.release.items)
        waiting = [n for n, name in enumerate(ids) if name not in done]
        if asked.pair and asked.pair not in ids:
            raise InputError(f"{asked.pair!r} is not among the items to label.")
        index = ids.index(asked.pair) if asked.pair else next(iter(waiting), 0)
        skip = next((n for n in [*(n for n in waiting if n > index), *waiting] if n != index), -1)
        steps = (index - 1, index + 1, skip)
        return {
            "template": "label",
            "layout": laid_out(queue[index], blind=True),
            "saved": saved.of(queue[index]),
            "index": index,
            "command": _judge_command(visit.release),
            "done": len(done),
            "steps": [0 <= n < len(ids) and asked.link(tab="label", pair=ids[n]) for n in steps],
        }

    def _score(self, visit: Visit, asked: Address) -> dict[str, Any]:
        columns = entries.answer_columns(visit.release)
        return {"template": "score", "columns": columns, "megabytes": MOST_MEGABYTES}


def _named(values: Sequence[str], everything: str = "") -> dict[str, str]:
    return ({"": everything} if everything else {}) | {value: value for value in values}


def _counts(visit: Visit) -> list[tuple[str, int]]:
    if visit.study and visit.at.tab != "label":
        return masthead.counts(visit.study)
    here = [i for i in visit.release.items.values() if visit.at.domain in ("", i.domain)]
    return [(visit.menus["tab"]["pairs"], len(here))]


def _judge_command(release: Release) -> str:
    """A run's stored replies serve again, so a judge that has run there costs nothing more."""
    words = ["rankjudge", "judge", str(release.labelled.path), "--judge", "MODEL"]
    words += ["--taxonomy", str(release.taxonomy)] if release.taxonomy else []
    return shlex.join(words + ["--out", release.source.given] * release.source.is_run)


def _exhibits(visit: Visit, sections: Sequence[str]) -> list[Exhibit]:
    """The explorer takes the place of the report's list of mistakes."""
    study = visit.study
    assert study
    judges = [judge for judge in (visit.at.judge, visit.at.other) if judge in study.ranked]
    chosen = (a for a in ANALYSES.values() if a.section in sections and a.key != "mistakes")
    return [analysis(study, *judges) for analysis in chosen]


def _narrowed(exhibit: Exhibit, judges: set[str]) -> Exhibit:
    """The chart of these judges alone, without the finding."""
    if exhibit.table is None:
        return exhibit
    table = exhibit.table.filter([judge in judges for judge in exhibit.table["judge"].to_pylist()])
    if not len(table):
        return Exhibit(exhibit.analysis, absent="None of these judges has an Elo.")
    return Exhibit(exhibit.analysis, table)
