"""Finding items, and all that is known about one of them."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property
from itertools import chain, compress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rankjudge.analysis import Study
from rankjudge.analysis.style import Row
from rankjudge.core.conversations import transcript
from rankjudge.core.records import CREDIT_COLUMNS, DIAGNOSIS, Item
from rankjudge.judging.parsing import UnusableReply, final_object
from rankjudge.leaderboard.error_rates import THIRDS, third_of
from rankjudge.rating.arrays import Flags
from rankjudge.readers.audit_labels import LABELS
from rankjudge.space.address import Address
from rankjudge.space.outcomes import Outcomes
from rankjudge.space.releases import Release
from rankjudge.space.transcripts import laid_out

# No order depends on an audit label, so labelling never moves an item in its list.
ORDERS: dict[str, tuple[str, Callable[[Row], Any]]] = {
    "suspect": ("Most suspect", lambda row: -row.get("log_odds", -np.inf)),
    "hardest": ("Hardest", lambda row: row.get("accuracy", 2)),
    "easiest": ("Easiest", lambda row: -row.get("accuracy", -1)),
    "id": ("By id", lambda row: row["pair_id"]),
}
SUBSETS = {
    "rated": "Rated",
    "unrated": "Left out of the rating",
    "unlabelled": "With no label",
    "unaudited": "Not audited",
    **{label: f"Audited as {label}" for label in LABELS},
}
_ON_CHIPS = (*DIAGNOSIS, "passed", "score", "analysis")


class Explorer:
    def __init__(self, release: Release) -> None:
        self.release, self._searched = release, cache(self._text_of)
        blank = dict.fromkeys(("domain", "planted_failure_type", "position", "planted_verdict"))
        self._rows: dict[str, Row] = {
            name: blank | {"pair_id": name, "unlabelled": True} for name in release.pair_ids
        }
        for suspect in release.audit.suspects.to_pylist() if release.audit else ():
            self._rows[suspect["pair_id"]] |= suspect | {"unlabelled": False}
        self._kin: dict[str | None, list[Item]] = defaultdict(list)
        for name, item in release.items.items():
            self._rows[name] |= _facts(item)
            self._kin[_family(item)].append(item)
        self.outcomes = release.study and Outcomes(release.study.results, release.pair_ids)
        self.types = sorted({row["planted_failure_type"] for row in self._rows.values()} - {None})
        self.positions = [t for t in THIRDS if any(r["position"] == t for r in self._rows.values())]
        self.has_unlabelled = any(row["unlabelled"] for row in self._rows.values())

    def find(self, study: Study | None, at: Address) -> list[Row]:
        """The items that pass every filter. `search` looks in ids and conversations."""
        rows = list(self.rows(study).values())
        if study and self.outcomes and at.outcome:
            rows = list(compress(rows, self.outcomes.where(study, at.outcome, at.judge, at.other)))
        found = [
            row
            for row in rows
            if at.domain in ("", row["domain"])
            and at.type in ("", row["planted_failure_type"])
            and at.position in ("", row["position"])
            # The open item stays when its new label takes it out, or the next one would be lost.
            and (not at.show or at.show in row["subsets"] or row["pair_id"] == at.pair)
        ]
        if words := at.search.strip().casefold():
            found = [row for row in found if words in self._searched(row["pair_id"])]
        return sorted(found, key=ORDERS[at.order or "suspect"][1])

    def in_domain(self, domain: str) -> Flags:
        return np.array([domain in ("", row["domain"]) for row in self._rows.values()])

    def detail(self, study: Study | None, row: Row) -> dict[str, Any]:
        name = row["pair_id"]
        item = self.release.items.get(name)
        kin = self._kin[_family(item)] if item and _family(item) else []
        return {
            "row": row,
            "item": item,
            "layout": item and laid_out(item),
            "twins": [k for k in kin if item and _answer(k) != _answer(item)],
            "preferred": _diagnosis(row, "preferred"),
            "planted": _diagnosis(row, "planted"),
            "checks": self._checks(name),
            "matches": self._matches(study, name) if study else [],
            "note": self.release.note(name),
        }

    def rows(self, study: Study | None) -> dict[str, Row]:
        """Copies of the rows, with what depends on the rating and on the audit so far."""
        labels = self.release.labels()
        rows = {name: row | {"label": labels.get(name)} for name, row in self._rows.items()}
        if study:
            ratings, fates = study.ratings, list(study.ratings.fates)
            columns = (
                np.nansum(ratings.credit, axis=1),
                (~np.isnan(ratings.credit)).sum(axis=1),
                ratings.pair_elo,
                np.argmax(list(ratings.fates.values()), axis=0),
            )
            figures = zip(study.results.pair_ids, *(c.tolist() for c in columns), strict=True)
            by_elo = not study.results.only_singles  # every single is counted
            for name, right, scored, elo, fate in figures:
                if scored:
                    rows[name].update(right=right, scored=scored, accuracy=right / scored)
                if scored and by_elo:
                    rows[name].update(elo=None if elo != elo else elo, fate=fates[fate])
        for row in rows.values():
            rated = "scored" in row and row.get("fate", "kept") == "kept"
            standing = "unlabelled" if row["unlabelled"] else "rated" if rated else "unrated"
            row["subsets"] = standing, row["label"] or "unaudited"
        return rows

    def _matches(self, study: Study, name: str) -> list[Row]:
        """Best judge first."""
        assert self.outcomes
        results, replies = study.results, self.release.source.replies
        if name not in results.pair_ids:
            results = self.outcomes.everything.results
        if name not in results.pair_ids:
            return []
        own = results.matches.pairs.codes == results.pair_ids.index(name)
        rows = results.table.filter(own).to_pylist()
        for row in rows:
            row |= replies.of(row) if replies else {}
            row["credit"] = row[CREDIT_COLUMNS[study.ratings.criterion]]
            first = "On A" if row["reply_b"] else ""
            texts = {first: row["reply"], "On B": row["reply_b"], "Exchanged": row["reply_swapped"]}
            row["reasoning"] = {side: _reasoning(text) for side, text in texts.items() if text}
        place = {judge: index for index, judge in enumerate(study.ranked)}
        return sorted(rows, key=lambda row: place.get(row["judge"], len(place)))

    def _text_of(self, name: str) -> str:
        item = self.release.items.get(name)
        messages = chain(*item.conversations) if item else ()
        texts = (transcript([m]) if "tool_calls" in m else m["content"] for m in messages)
        return "\n".join(map(str.casefold, (name, *texts)))

    @cached_property
    def _verification(self) -> pa.Table | None:
        table, needed = self.release.source.verification, {"pair_id", "check", "passed"}
        if table is None or not needed <= set(table.column_names):
            return None
        shown = {*needed, "reason", "report", "verifier"}
        return table.select([name for name in table.column_names if name in shown])

    def _checks(self, pair_id: str) -> list[Row]:
        if self._verification is None:
            return []
        rows = self._verification.filter(pc.field("pair_id") == pair_id).to_pylist()
        return [row | {"findings": _findings(row)} for row in rows]


def _family(item: Item) -> str | None:
    """A pair has a twin. A log with a planted flaw has its sound original."""
    return item.twin_id or (None if item.is_pair else item.base_id)


def _answer(item: Item) -> str | None:
    passed = item.label.passed
    return item.label.verdict if passed is None else "pass" if passed else "fail"


def _facts(item: Item) -> Row:
    label, messages = item.label, item.conversations[0]
    opening = next((message for message in messages if message["role"] == "user"), messages[0])
    third = label.flawed_round and third_of(np.array(label.flawed_round), np.array(item.n_rounds))
    return {
        "domain": item.domain,
        "planted_verdict": _answer(item),
        "planted_flawed_round": label.flawed_round,
        "planted_failure_type": label.failure_type,
        "position": THIRDS[int(third or 0)] if label.flawed_round else None,
        "unlabelled": _answer(item) is None,
        "opening": opening["content"][:140],
    }


def _diagnosis(row: Row, side: str) -> str:
    verdict, number, failure_type = (row.get(f"{side}_{field}") for field in DIAGNOSIS)
    where = f" in round {number}" if number else ""
    if verdict in ("pass", "fail"):
        return f"it {verdict}ed{f', with {failure_type}' if failure_type else ''}{where}"
    flaw = (number or failure_type) and f"the other has {failure_type or 'its flaw'}{where}"
    return "; ".join(filter(None, [verdict and f"{verdict} is better", flaw]))


def _reasoning(reply: str) -> str:
    """Of a reply that is one object: its analysis, or else a line for each field."""
    if reply.strip().startswith(("{", "```")):
        with suppress(UnusableReply):
            fields = final_object(reply)
            rest = (f"{k}: {v}" for k, v in fields.items() if k not in _ON_CHIPS and v is not None)
            return str(fields.get("analysis") or "\n".join(rest))
    return reply


def _findings(check: Row) -> list[str]:
    """The verifier's own words, from a report of any of the three shapes."""
    findings = [check.get("reason")]
    with suppress(UnusableReply, LookupError, TypeError):
        report = final_object(check.get("report") or "")
        findings.append(report.get("reason"))
        for side in ("better", "worse"):
            if isinstance(part := report.get(side), dict):
                findings.append(f"The {side} conversation: {part['reason']}")
            elif part:
                supported = sum(len(claims["supported"]) for claims in part)
                rest = [f"{c} (round {r['round']})" for r in part for c in r["unsupported"]]
                doubts = f" Unsupported: {'; '.join(rest)}." if rest else ""
                findings.append(f"The {side} conversation: {supported} claims supported.{doubts}")
    return list(dict.fromkeys(filter(None, findings)))
