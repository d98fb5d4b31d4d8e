"""Finding pairs, and all that is known about one of them."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rankjudge.analysis import Study
from rankjudge.analysis.style import Row
from rankjudge.core.records import CREDIT_COLUMNS, DIAGNOSIS, Item
from rankjudge.judging.parsing import UnusableReply, final_object
from rankjudge.readers.audit_labels import LABELS
from rankjudge.space.releases import Release
from rankjudge.space.replies import Replies


def _is_labelled(label: str, row: Row) -> bool:
    return bool(row["label"] == label)


ORDERS: dict[str, Callable[[Row], Any]] = {
    "Most suspect": lambda row: -row.get("log_odds", -np.inf),
    "Hardest": lambda row: (row.get("accuracy", 2), -(row.get("elo") or 0)),
    "Easiest": lambda row: (-row.get("accuracy", -1), row.get("elo") or 0),
    "Pair id": lambda row: row["pair_id"],
}
SUBSETS: dict[str, Callable[[Row], bool]] = {
    "All pairs": lambda row: True,
    "Rated": lambda row: row.get("fate") == "kept",
    "Left out of the rating": lambda row: row.get("fate") != "kept",
    "Not audited": lambda row: not row["label"],
    **{f"Audited as {label}": partial(_is_labelled, label) for label in LABELS},
}


class Explorer:
    def __init__(self, release: Release) -> None:
        self.release = release
        self._rows: dict[str, Row] = {
            pair_id: {"pair_id": pair_id, "domain": None, "planted_failure_type": None}
            for pair_id in release.pair_ids
        }
        for suspect in release.audit.suspects.to_pylist() if release.audit else ():
            self._rows[suspect["pair_id"]] |= suspect
        for pair_id, pair in release.pairs.items():
            self._rows[pair_id] |= {
                "domain": pair.domain,
                "planted_verdict": pair.label.verdict,
                "planted_flawed_round": pair.label.flawed_round,
                "planted_failure_type": pair.label.failure_type,
                "opening": pair.conversations[0][0]["content"][:140],
            }
        self.types = sorted({row["planted_failure_type"] for row in self._rows.values()} - {None})

    def find(
        self,
        study: Study | None,
        *,
        domain: str = "",
        search: str = "",
        failure_type: str = "",
        missed_by: str = "",
        subset: str = "All pairs",
        order: str = "Pair id",
    ) -> list[Row]:
        """The pairs that pass every filter. `search` looks in ids and conversations."""
        rows = self._rated(study)
        if study and missed_by:
            wrong = np.flatnonzero(study.ratings.credit[:, study.column_of(missed_by)] < 1)
            rows = {name: rows[name] for name in map(study.results.pair_ids.__getitem__, wrong)}
        words = search.strip().casefold()
        found = [
            row
            for name, row in rows.items()
            if domain in ("", row["domain"])
            and failure_type in ("", row["planted_failure_type"])
            and SUBSETS[subset](row)
            and (words in name.casefold() or words in self._texts.get(name, ""))
        ]
        return sorted(found, key=ORDERS[order])

    def detail(self, study: Study | None, pair_id: str) -> dict[str, Any]:
        self.release.check_pair(pair_id)
        row = self._rated(study, pair_id)[pair_id]
        return {
            "row": row,
            "pair": self.release.pairs.get(pair_id),
            "preferred": _diagnosis(row, "preferred"),
            "planted": _diagnosis(row, "planted"),
            "checks": self._checks(pair_id),
            "matches": _matches(study, pair_id, self.release.source.replies) if study else [],
            "note": self.release.note(pair_id),
        }

    def _rated(self, study: Study | None, only: str | None = None) -> dict[str, Row]:
        """Copies of the rows, with what depends on the filters and on the audit so far."""
        labels, names = self.release.labels(), [only] if only else self._rows
        rows = {name: self._rows[name] | {"label": labels.get(name)} for name in names}
        if study:
            ratings, fates = study.ratings, list(study.ratings.fates)
            columns = (
                np.nansum(ratings.credit, axis=1),
                (~np.isnan(ratings.credit)).sum(axis=1),
                ratings.pair_elo,
                np.argmax(list(ratings.fates.values()), axis=0),
            )
            figures = zip(study.results.pair_ids, *(c.tolist() for c in columns), strict=True)
            for name, right, scored, elo, fate in figures:
                if scored and (row := rows.get(name)):
                    row.update(right=right, scored=scored, accuracy=right / scored)
                    row.update(elo=None if elo != elo else elo, fate=fates[fate])
        return rows

    @cached_property
    def _texts(self) -> dict[str, str]:
        return {pair_id: _text(pair) for pair_id, pair in self.release.pairs.items()}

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


def _diagnosis(row: Row, side: str) -> str:
    verdict, number, failure_type = (row.get(f"{side}_{field}") for field in DIAGNOSIS)
    flaw = f"the other has {failure_type or 'its flaw'}{f' in round {number}' if number else ''}"
    parts = verdict and f"{verdict} is better", (number or failure_type) and flaw
    return "; ".join(filter(None, parts))


def _text(pair: Item) -> str:
    messages = (*pair.conversations[0], *pair.conversations[1])
    return "\n".join(message["content"].casefold() for message in messages)


def _matches(study: Study, pair_id: str, replies: Replies | None) -> list[Row]:
    """Best judge first."""
    pairs = study.results.matches.pairs
    if pair_id not in pairs.names:
        return []
    rows = study.results.table.filter(pairs.codes == pairs.names.index(pair_id)).to_pylist()
    place = {judge: index for index, judge in enumerate(study.ranked)}
    for row in rows:
        row |= replies.of(row) if replies else {}
        row["credit"] = row[CREDIT_COLUMNS[study.ratings.criterion]]
        first = "On A" if row["reply_b"] else ""
        texts = {first: row["reply"], "On B": row["reply_b"], "Exchanged": row["reply_swapped"]}
        row["reasoning"] = {name: _reasoning(reply) for name, reply in texts.items() if reply}
    return sorted(rows, key=lambda row: place[row["judge"]])


def _reasoning(reply: str) -> str:
    """The analysis where the reply is nothing but the requested object, else all of the reply."""
    if reply.strip().startswith(("{", "```")):
        with suppress(UnusableReply):
            return str(final_object(reply).get("analysis") or "")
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
