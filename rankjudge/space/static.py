"""The site as files. `static.js` finds an address's page among them, and filters the explorer."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from plotly.offline import get_plotlyjs

from rankjudge.readers.files import write_file
from rankjudge.space.address import Address
from rankjudge.space.pages import Pages, Visit

ITEMS_A_FILE = 25


def write_site(pages: Pages, folder: Path) -> None:
    index = []
    for number, name in enumerate(pages.releases.names):
        visit = pages.visit(Address(name if number else ""))
        criteria = list(dict.fromkeys([visit.at.criterion, *visit.menus["criterion"]]))
        domains = list(visit.menus["domain"]) if visit.release.domains[1:] else [""]
        index.append({"name": name, "domains": domains, "criteria": criteria})
        for file, content in _files(pages, Address(name if number else ""), domains, criteria):
            text = orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY)
            write_file(folder / "releases" / str(number) / f"{file}.json", text)
    write_file(folder / "index.html", pages.shell(site={"releases": index, "size": ITEMS_A_FILE}))
    write_file(folder / "plotly.js", get_plotlyjs())


def _files(
    pages: Pages, start: Address, domains: list[str], criteria: list[str]
) -> Iterator[tuple[str, Any]]:
    for (d, domain), (c, criterion) in product(enumerate(domains), enumerate(criteria)):
        at = replace(start, domain=domain, criterion=criterion if c else "")
        visit = pages.visit(at)
        tabs = {tab: pages.page(replace(at, tab=tab)) for tab in visit.menus["tab"]}
        judges = visit.release.judges if "judges" in tabs else []
        by_judge = [(name, pages.page(replace(at, tab="judges", judge=name))) for name in judges]
        yield f"pages-{d}-{c}", {"tabs": list(tabs.items()), "judges": by_judge}
        if not domain:
            yield f"outcomes-{c}", {"ids": visit.release.pair_ids, "judges": _records(pages, visit)}
    visit = pages.visit(start)
    rows = list(pages.explorer(visit.release).rows(visit.study).values())
    for first in range(0, len(rows), ITEMS_A_FILE):
        part = rows[first : first + ITEMS_A_FILE]
        yield f"items-{first // ITEMS_A_FILE}", [pages.item(visit, row, start.link) for row in part]


def _records(pages: Pages, visit: Visit) -> list[tuple[str, dict[str, Any]]]:
    outcomes, study = pages.explorer(visit.release).outcomes, visit.study
    if not outcomes or not study:
        return []
    records = ((judge, outcomes.record(study, judge)) for judge in visit.release.judges)
    return [
        (judge, {figure: values for figure, values in record.items() if not np.isnan(values).all()})
        for judge, record in records
    ]
