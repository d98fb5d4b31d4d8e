"""Each tab as HTML, with all text escaped. Gradio's Markdown would rewrite it and fetch images."""

from collections.abc import Callable, Collection
from dataclasses import asdict, dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from rankjudge.analysis import ANALYSES, Exhibit, Study, ranking
from rankjudge.analysis.board import board
from rankjudge.analysis.report import templates
from rankjudge.readers.spreadsheets import csv_bytes
from rankjudge.space.entries import Placement
from rankjudge.space.explorer import Explorer
from rankjudge.space.releases import Release, Releases

PAGE_SIZE = 20

_TEMPLATES = templates(Path(__file__).with_name("page"))


@dataclass(frozen=True)
class Filters:
    """What applies to every tab. Empty means the release's default."""

    release: str = ""
    domain: str = ""
    criterion: str = ""
    method: str = ""

    def query(self, **more: str) -> str:
        return urlencode({name: value for name, value in (asdict(self) | more).items() if value})


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(**values)


def notice(message: str) -> str:
    return render("notice.html.jinja", message=message)


class Views:
    def __init__(self, releases: Releases, title: str | None = None) -> None:
        self.releases, self.title = releases, title
        self.explorer = cache(Explorer)
        self._section = lru_cache(32)(lambda filters, name, _: self.analyses(filters, [name]))

    def study(self, filters: Filters) -> Study:
        return self.releases[filters.release].view(
            domain=filters.domain, criterion=filters.criterion, method=filters.method
        )

    def header(self, name: str = "") -> str:
        release = self.releases[name]
        name = name or self.releases.names[0]
        return render("header.html.jinja", title=self.title, release=release, name=name)

    def leaderboard(self, filters: Filters, search: str = "") -> str:
        study = self.study(filters)
        found = [row for row in study.board if _named(row.judge, search)]
        names = {row.judge for row in found}
        elo, by_domain, value = (ANALYSES[k](study) for k in ("elo", "elo_by_domain", "best_value"))
        return render(
            "leaderboard.html.jinja",
            study=study,
            about=self.releases[filters.release].about,
            board=board(study.board, found, study.results.only_singles),
            elo=elo,
            best_value=value,
            exhibits=[_narrowed(shown, names) for shown in (elo, by_domain)] if found else [],
            download=f"download/leaderboard.csv?{filters.query(search=search)}",
        )

    def leaderboard_csv(self, filters: Filters, search: str = "") -> bytes:
        table = ranking.leaderboard(self.study(filters))
        rows = [row for row in table.to_pylist() if _named(row["judge"], search)]
        return csv_bytes(table.column_names, rows)

    def analyses(
        self, filters: Filters, sections: Collection[str], *judges: str, later: str = ""
    ) -> str:
        """`later` is one more section, too slow to wait for, which the page then asks for."""
        study, named = self.study(filters), list(filter(None, judges))
        chosen = [analysis for analysis in ANALYSES.values() if analysis.section in sections]
        return render(
            "analyses.html.jinja",
            exhibits=[analysis(study, *named) for analysis in chosen],
            later=later and f"analyses/section?{filters.query(name=later)}",
        )

    def section(self, filters: Filters, name: str) -> str:
        """Kept for as long as the ratings are, which an audit label ends."""
        return self._section(filters, name, self.study(filters).ratings)

    def pair_list(
        self, filters: Filters, page: int = 0, pair_id: str = "", **wanted: str
    ) -> tuple[str, str]:
        """One page of the pairs found, and the pair to show: `pair_id`, or else the first."""
        release = self.releases[filters.release]
        study = self._study_if_any(release, filters)
        found = self.explorer(release).find(study, domain=filters.domain, **wanted)
        ids = [row["pair_id"] for row in found]
        last = max(len(found) - 1, 0) // PAGE_SIZE
        page = ids.index(pair_id) // PAGE_SIZE if pair_id in ids else max(0, min(page, last))
        start = page * PAGE_SIZE
        pair_id = pair_id or next(iter(ids[start:]), "")
        html = render(
            "pair_list.html.jinja",
            rows=found[start : start + PAGE_SIZE],
            start=start,
            total=len(found),
            page=page,
            last=last,
            chosen=pair_id,
            link=self._link(filters),
        )
        return html, pair_id

    def pair(self, filters: Filters, pair_id: str) -> str:
        if not pair_id:
            return notice("No pair passes these filters.")
        release = self.releases[filters.release]
        detail = self.explorer(release).detail(self._study_if_any(release, filters), pair_id)
        link = self._link(filters)(pair_id)
        return render("pair.html.jinja", **detail, release=release, filters=filters, link=link)

    def instructions(self, name: str, model: str) -> str:
        query = Filters(name).query(model=model.strip())
        release = self.releases[name]
        return render("instructions.html.jinja", release=release, query=query, model=model.strip())

    def placement(self, placed: Placement) -> str:
        own = [row for row in placed.board if row.judge in placed.judges]
        table = board(placed.board)
        return render("placement.html.jinja", board=table, own=own, notes=placed.notes)

    def _study_if_any(self, release: Release, filters: Filters) -> Study | None:
        return self.study(filters) if release.criteria else None

    def _link(self, filters: Filters) -> Callable[[str], str]:
        place = Filters(filters.release if len(self.releases.names) > 1 else "")
        return lambda pair_id: f"?{place.query(pair=pair_id)}"


def _named(judge: str, search: str) -> bool:
    """Commas separate alternatives, so that a few judges can be compared."""
    terms = [term.strip() for term in search.casefold().split(",") if term.strip()]
    return not terms or any(term in judge.casefold() for term in terms)


def _narrowed(exhibit: Exhibit, judges: set[str]) -> Exhibit:
    """The chart of these judges alone, without the finding."""
    if exhibit.table is None:
        return exhibit
    table = exhibit.table.filter([judge in judges for judge in exhibit.table["judge"].to_pylist()])
    if not len(table):
        return Exhibit(exhibit.analysis, absent="None of these judges has an Elo.")
    return Exhibit(exhibit.analysis, table)
