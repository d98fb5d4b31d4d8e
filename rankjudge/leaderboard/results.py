"""A matches table laid out as arrays of pairs by judges, in an order that its rows cannot sway."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rankjudge.core.columns import is_true, with_column
from rankjudge.core.errors import InputError
from rankjudge.core.parts import Part
from rankjudge.core.records import CREDIT_COLUMNS, DEFAULT_DOMAIN, Criterion
from rankjudge.core.related import linked
from rankjudge.leaderboard.decisions import Decisions, decisions_of, with_threshold_credit
from rankjudge.leaderboard.subsets import in_part, only_rows, unlabelled_rows
from rankjudge.rating.arrays import Flags, Floats, Indices
from rankjudge.rating.estimates import few_documents
from rankjudge.rating.sheet import Layout, Sheet
from rankjudge.readers.cells import Coded, coded
from rankjudge.readers.matchset import MatchSet

FAILED = -1.0  # in place of credit, where the service failed
_NO_CREDIT = "Judges are ranked on labelled items, by calls that did not fail."


@dataclass(frozen=True, eq=False)
class Results:
    """Judges and pairs are both in order of name."""

    matches: MatchSet
    log: "Results | None" = None  # these and the matches on unlabelled items, if there are any
    decided: dict[str, Decisions] | None = field(default=None, repr=False)  # saves finding them

    @classmethod
    def of(cls, matches: MatchSet, part: Part | None = None) -> "Results":
        """What judges are ranked on: the labelled items of `part`, with every score decided."""
        matches, log = in_part(matches, part), None
        if (unlabelled := unlabelled_rows(matches)).any():
            log = cls(matches)
            if not unlabelled.all():
                matches = only_rows(matches, np.flatnonzero(~unlabelled))
        found = cls(matches, log)
        credited = with_threshold_credit(matches, found.decisions)
        return found if credited is matches else cls(credited, log, found.decisions)

    @cached_property
    def decisions(self) -> dict[str, Decisions]:
        """Of each judge that saw conversations one at a time."""
        return self.decided or decisions_of(self.matches, lambda: self.independent)

    def check_labelled(self, purpose: str) -> None:
        if not any(map(self.knows, ("label_verdict", "label_passed", *CREDIT_COLUMNS.values()))):
            raise InputError(
                f"{purpose} takes labelled items, and these have no label. "
                "`rankjudge rank` shows how far judges agree without labels."
            )

    def singles_as_verdicts(self) -> "Results":
        """With "pass" or "fail" as the verdict on a single, so that it votes as a pair does."""
        if not self.knows("label_passed"):
            return self
        table = self.table
        for verdict, passed in (("verdict", "passed"), ("label_verdict", "label_passed")):
            share = table[passed].cast(pa.float64())
            said = pc.if_else(
                pc.equal(share, 0.5), "tie", pc.if_else(pc.less(share, 0.5), "fail", "pass")
            )
            table = with_column(table, verdict, pc.coalesce(table[verdict], said))
        return Results(replace(self.matches, table=table))

    @property
    def independent(self) -> Indices:
        """`clusters`, as numbers also where each pair stands alone."""
        return np.arange(len(self.pair_ids)) if self.clusters is None else self.clusters

    @property
    def only_singles(self) -> bool:
        return self.knows("label_passed") and not self.knows("label_verdict")

    @property
    def verdicts_alone(self) -> bool:
        """Whether the labels ask for no more than the verdict."""
        diagnosed = any(map(self.knows, ("label_round", "label_type")))
        return not diagnosed and self.table["correct"].equals(self.table["correct_verdict"])

    @property
    def table(self) -> pa.Table:
        return self.matches.table

    @property
    def judges(self) -> list[str]:
        return self.matches.judges.names

    @property
    def pair_ids(self) -> list[str]:
        return self.matches.pairs.names

    def knows(self, column: str) -> bool:
        return bool(self.table[column].null_count < self.table.num_rows)

    @cached_property
    def layout(self) -> Layout:
        pairs, judges = self.matches.pairs, self.matches.judges
        return Layout(pairs.codes, judges.codes, len(pairs.names), len(judges.names))

    def sheet(self, values: pa.ChunkedArray) -> Sheet:
        """One number for each row of the table, as pairs by judges."""
        return self.layout.sheet(np.asarray(values.cast(pa.float64(), safe=False)))

    def criterion(self, chosen: Criterion | None = None) -> Criterion:
        """The `chosen` one if it can be used, or else the strictest that all the judges answer."""
        usable = [name for name, column in CREDIT_COLUMNS.items() if self.knows(column)]
        if chosen:
            check_criterion(chosen)
        if not usable and (self.log or self.decisions):
            return chosen or "verdict"  # nobody is ranked, but there are other things to tell
        if not usable or (chosen and chosen not in usable):
            name = chosen or "joint"
            advice = f"They can be rated by: {', '.join(usable)}." if usable else _NO_CREDIT
            raise InputError(
                f"No match is scored under the criterion '{name}' "
                f"(the column '{CREDIT_COLUMNS[name]}' is missing or empty). {advice}"
            )
        if chosen:
            return chosen
        if self.only_singles and "verdict" in usable:
            return "verdict"  # passing or failing, which is what a gate does
        if self.verdicts_alone:
            return "verdict"
        credit = self.table.select(CREDIT_COLUMNS.values())
        if unranked := self.matches.unranked:  # their release has put them beside its board
            ranked = np.array([judge not in unranked for judge in self.judges])
            credit = credit.filter(ranked[self.matches.judges.codes])
        return min(usable, key=lambda name: credit[CREDIT_COLUMNS[name]].null_count)

    def has_status(self, status: str) -> Flags:
        """The matches that have this status in either order."""
        found = np.zeros(self.table.num_rows, bool)
        for column in filter(self.knows, ("status", "status_swapped")):
            found |= is_true(pc.equal(self.table[column], status))
        return found

    def credit_sheet(self, column: str) -> Sheet:
        return self.layout.sheet(self._credit(column))

    def asked_sheet(self, column: str) -> Sheet | None:
        """The credit with `FAILED` for each failed call; None if no scored judge has one."""
        if not (failed := self.has_status("error")).any():
            return None
        credit, judge = self._credit(column), self.matches.judges.codes
        failed &= np.isnan(credit) & (np.bincount(judge, ~np.isnan(credit)) > 0)[judge]
        return self.layout.sheet(np.where(failed, FAILED, credit)) if failed.any() else None

    def _credit(self, column: str) -> Floats:
        credit = np.asarray(self.table[column], float)
        whole = np.rint(credit)
        # Rounding error in someone's mean, such as 0.9999999, is not an upset.
        return np.where(abs(credit - whole) >= 1e-6, credit, whole)

    def grid(self, values: pa.ChunkedArray) -> Floats:
        """`sheet` as one array, with NaN in the gaps."""
        return self.sheet(values).dense()

    def credit(self, column: str) -> Floats:
        return self.credit_sheet(column).dense()

    def of_pair(self, column: str) -> Coded:
        """A column that describes the pair, with one value for each."""
        values, rows = self.table[column], np.zeros(len(self.pair_ids), np.intp)
        pair, known = self.matches.pairs.codes, np.arange(len(values))
        rows[pair] = known
        if values.null_count:
            known = known[is_true(values.is_valid())]
            rows[pair[known]] = known
        return coded(values.take(rows))

    @cached_property
    def domains(self) -> dict[str, Indices]:
        """The positions of each domain's pairs."""
        if not self.knows("domain"):
            return {DEFAULT_DOMAIN: np.arange(len(self.pair_ids))}
        domain = self.of_pair("domain")
        ends = np.cumsum(np.bincount(domain.codes))[:-1]
        parts = np.split(np.argsort(domain.codes, kind="stable"), ends)
        return dict(zip(domain.names, parts, strict=True))

    @cached_property
    def twins(self) -> Indices:
        """A number for each pair, which only its twin shares."""
        return self._groups("twin_id")

    @cached_property
    def documents(self) -> Indices:
        """A number for each pair's document. Twins share one, whatever their ids say."""
        document = self._groups("document_id")
        return linked(document, self.twins) if self.knows("twin_id") else document

    @cached_property
    def clusters(self) -> Indices | None:
        """What intervals and tests take as independent; None if that is each pair."""
        if not self.knows("document_id") and not self.knows("twin_id"):
            return None
        clusters = self.documents if self.documents.any() else self.twins
        return clusters if clusters.max() + 1 < len(clusters) else None

    @cached_property
    def passes(self) -> Flags | None:
        """Each item's label, if the labelled items are singles of which some pass and some fail."""
        if not self.only_singles:
            return None
        label = self.of_pair("label_passed")
        return np.asarray(label.codes == 1) if len(label.names) == 2 else None

    def caveats(self, pairs: Flags | slice = slice(None)) -> list[str]:
        """What intervals can mean, if these pairs are about very few documents."""
        if not self.knows("document_id"):
            return []
        caveat = few_documents(int(np.count_nonzero(np.bincount(self.documents[pairs]))))
        return [caveat] if caveat else []

    def _groups(self, column: str) -> Indices:
        if not self.knows(column):
            return np.arange(len(self.pair_ids))
        found = self.of_pair(column)
        unknown = found.codes < 0
        return np.where(unknown, len(found.names) + np.cumsum(unknown) - 1, found.codes)


def check_criterion(name: str) -> None:
    if name not in CREDIT_COLUMNS:
        raise InputError(f"criterion must be one of {', '.join(CREDIT_COLUMNS)}, not {name!r}.")
