"""What goes into a release: its sources merged, redacted, and in an order of their own."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from rankjudge.core.columns import is_among, is_true, with_column
from rankjudge.core.errors import InputError
from rankjudge.core.records import MATCH_ORDER, WHOLE_LABEL, Item, items_table
from rankjudge.core.redaction import public_name, public_names, redacted_matches, redactions
from rankjudge.core.taxonomy import Taxonomy
from rankjudge.core.text import digest, plain_name
from rankjudge.generation.cascade import edited_since_built, merged_verification
from rankjudge.judging.folders import check_current
from rankjudge.readers.audit_labels import chosen_labels, merge_labels, read_details
from rankjudge.readers.matches import read_matches
from rankjudge.readers.matchset import MatchSet
from rankjudge.readers.runs import RunFolder
from rankjudge.readers.sources import Source
from rankjudge.readers.taxonomy_files import BUILT_IN, default_taxonomy, fitted

T = TypeVar("T")

# The fields of an item that its matches repeat, and the columns that hold them.
_REPEATED = WHOLE_LABEL | {
    n: n for n in ("domain", "user_behavior", "generator", "twin_id", "n_rounds")
}


@dataclass(frozen=True)
class Contents:
    items: list[Item]
    matches: MatchSet | None
    verification: pa.Table
    taxonomy: Taxonomy
    builds: list[dict[str, Any]]  # the settings of each `build`
    judges: dict[str, dict[str, Any]]  # each judge's settings
    labels: dict[str, str]  # audit labels, by item id
    audit: dict[str, dict[str, str]]  # each of `AUDIT_DETAILS`, by item id
    notes: list[str]

    @property
    def no_document(self) -> dict[str, dict[str, float]]:
        """Credit for the verdict on items with a document, for each judge that was not shown it."""
        documented = {item.item_id for item in self.items if item.context}
        credit = {}
        for judge, settings in self.judges.items():
            if self.matches and documented and settings.get("context") is False:
                table = self.matches.table.select(["judge", "pair_id", "correct_verdict"])
                _, ids, earned = table.filter(pc.field("judge") == judge).drop_null().columns
                scored = zip(ids.to_pylist(), earned.to_pylist(), strict=True)
                credit[judge] = {key: value for key, value in scored if key in documented}
        return credit


def gather(sources: Sequence[Source], labels: Any = None, language: str | None = None) -> Contents:
    with_items = [source for source in sources if source.has_pairs]
    if not with_items:
        raise InputError(
            "A release needs pairs or singles, and no source has any; `rankjudge build` makes them."
        )
    for source in with_items:
        check_current(source)
    documents = _public_documents([item for source in with_items for item in source.items])
    found = (
        (i.item_id, _public(i, documents, language), s.given) for s in with_items for i in s.items
    )
    by_id = _agreed(found, "Item", "Give different items different ids.")
    items = [item for _, item in sorted(by_id.items())]
    audit, notes = chosen_labels(labels, lambda: merge_labels(s.labels for s in sources), by_id)
    sheets = [sheet for s in sources for sheet in s.audit_sheets()] if labels is None else [labels]
    details = {
        name: {item_id: public_name(cell) for item_id, cell in cells.items() if item_id in audit}
        for name, cells in read_details(sheets).items()
    }
    notes += [note for source in with_items for note in source.collected.notes]
    builds = _builds(sources)
    if waiting := sum(build.get("unfinished", 0) for build in builds):
        notes.append(f"Still being built, and so not in this release: {waiting:,} of the items.")
    twins = Counter(item.twin_id for item in items)
    if lone := [i.item_id for i in items if i.is_pair and i.twin_id and twins[i.twin_id] == 1]:
        notes.append(
            f"The twin is missing for {len(lone):,} of the pairs, such as {lone[0]!r}. Twins share "
            "their conversations, so to withdraw one's text, withdraw both."
        )
    taxonomy = fitted(
        shared_taxonomy(with_items), ((i.taxonomy, i.label.failure_type) for i in items)
    )
    verification = merged_verification(
        (source.verification for source in sources if not _repeats_checks(source, sources)),
        lambda document: documents.get(document) or public_name(document),
    )
    if edited := edited_since_built(verification, items):
        items = [replace(item, edits=None) if item.item_id in edited else item for item in items]
        notes.append(
            f"Edited since they were built: {len(edited):,} of the items, such as {min(edited)!r}. "
            "Their `edits` and the checks on their documents are left out, as these quote them."
        )
    verification = _without_withdrawn(verification, items, edited)
    # Format 1 kept no hash of what it judged, and only a build's ids tell which item was edited.
    for source in with_items:
        is_judged_only = source.is_run and "build" not in source.record
        if is_judged_only and source.folder and RunFolder(source.folder).is_rewritten("pairs"):
            edited = edited | {item.item_id for item in source.items}
    matches, judges = _matches(sources, items, edited, notes)
    return Contents(items, matches, verification, taxonomy, builds, judges, audit, details, notes)


def _repeats_checks(source: Source, sources: Sequence[Source]) -> bool:
    """The pairs from logs carry the checks of their build, whose folder may be given too."""
    folder = source.folder and source.folder.resolve()
    builds = [other.folder.resolve() for other in sources if other.is_run and other.folder]
    return any(build / "paired" == folder for build in builds)


def _public(item: Item, documents: dict[str, str], language: str | None) -> Item:
    return replace(
        item,
        language=item.language or language,
        generator=item.generator and public_name(item.generator),
        labelled_by=item.labelled_by and public_name(item.labelled_by),
        document_id=documents.get(item.document_id or ""),
    )


def _without_withdrawn(verification: pa.Table, items: Sequence[Item], edited: set[str]) -> pa.Table:
    """Checks quote their text, and so do those of rejected candidates with that document or base.

    All checks on one of these go once it has lost all its items, or one of them is edited.
    """
    ids = verification["pair_id"]
    present = is_among(ids, {item.item_id for item in items})
    gone = is_true(ids.is_valid()) & ~present
    bases = pc.replace_substring_regex(verification["candidate_id"], r"\..*", "")
    left_out = gone.copy()
    for field, shared in (("document_id", verification["document_id"]), ("base_id", bases)):
        emptied, held, changed = (
            set(shared.filter(rows).to_pylist()) for rows in (gone, present, is_among(ids, edited))
        )
        changed |= {getattr(item, field) for item in items if item.item_id in edited}
        left_out |= is_among(shared, ((emptied - held) | changed) - {None})
    return verification.filter(~left_out)


def _public_documents(items: Sequence[Item]) -> dict[str, str]:
    """A document keeps the id that an earlier release of one of its items gave it."""
    ids = defaultdict(set)
    for item in items:
        ids[item.item_id].add(item.document_id)
    released = dict(
        sorted(r for found in ids.values() if len(found) > 1 for r in redactions(found))
    )
    return public_names({item.document_id for item in items} - released.keys()) | released


def _agreed(found: Iterable[tuple[str, T, str]], what: str, advice: str) -> dict[str, T]:
    """Values by name, from triples of name, value and source."""
    first: dict[str, tuple[T, str]] = {}
    for name, value, source in found:
        known, where = first.setdefault(name, (value, source))
        if known != value:
            raise InputError(f"{what} {name!r} differs between {where} and {source}. {advice}")
    return {name: value for name, (value, _) in first.items()}


def shared_taxonomy(sources: Sequence[Source]) -> Taxonomy:
    """That of the items which name none of their own."""
    plain = [s for s in sources if any(item.taxonomy not in BUILT_IN for item in s.items)]
    recorded = [source for source in plain or sources if source.record.get("taxonomy")]
    if not recorded:
        return default_taxonomy()
    recorded.sort(key=lambda source: digest(source.record["taxonomy"]))
    merged = {}
    for section in ("failure_types", "user_behaviors"):
        entries = [(entry, s.given) for s in recorded for entry in getattr(s.taxonomy, section)]
        meanings = ((e.name, e.description, given) for e, given in entries if e.description)
        described = _agreed(meanings, "The description of", "Release them separately.")
        merged[section] = list(
            {e.name: e for e, _ in entries if e.description or e.name not in described}.values()
        )
    return Taxonomy.model_validate(merged)


def _builds(sources: Sequence[Source]) -> list[dict[str, Any]]:
    builds = [build for source in sources for build in source.record.get("builds", ())]
    for build in (source.record["build"] for source in sources if "build" in source.record):
        public = {
            "generators": [public_name(name) for name in build["generators"]],
            "verifier": public_name(build["verifier"]),
            "models": {public_name(n): public_name(m) for n, m in build.get("models", {}).items()},
        }
        builds.append(build | public)
    return [build for _, build in sorted({digest(build): build for build in builds}.items())]


def _matches(
    sources: Sequence[Source], items: Sequence[Item], edited: set[str], notes: list[str]
) -> tuple[MatchSet | None, dict[str, dict[str, Any]]]:
    if not (sources := [source for source in sources if source.has_matches]):
        return None, {}
    merged, of_items = read_matches(sources), items_table(items, ("pair_id", *_REPEATED))
    of_items = of_items.append_column("cluster", pa.array([i.cluster for i in items], pa.string()))
    notes += merged.notes
    at = pc.index_in(merged.table["pair_id"], of_items["pair_id"])
    if at.null_count:
        notes.append(
            f"{at.null_count:,} matches are left out, because no source holds their items."
        )
    # A reply may quote text that has since been redacted.
    hashes = pa.array([item.content_hash for item in items]).take(at)
    outdated = is_true(pc.not_equal(merged.table["item_hash"], hashes))
    unhashed = is_true(merged.table["item_hash"].is_null())  # as in format 1
    outdated = outdated | (unhashed & is_among(merged.table["pair_id"], edited))
    if outdated.any():
        notes.append(
            f"{outdated.sum():,} matches are left out, because their items have changed since they "
            "were judged. Judge them again."
        )
    table = merged.table.filter(is_true(at.is_valid()) & ~outdated)
    if not table.num_rows:
        return None, {}
    of_items = of_items.take(pc.index_in(table["pair_id"], of_items["pair_id"]))
    for field, column in _REPEATED.items():
        if field in WHOLE_LABEL:
            for pair_id in table["pair_id"].filter(pc.not_equal(table[column], of_items[field])):
                raise InputError(
                    f"Item {pair_id.as_py()!r} was judged against another {field} than it has "
                    "now. Judge it again."
                )
        table = with_column(table, column, of_items[field])
    table = with_column(table, "document_id", of_items["cluster"])

    names = public_names(table["judge"].unique().to_pylist())
    notes += [f"The judge {old} is released as {new}." for old, new in names.items() if old != new]
    recorded = (
        (names[name], settings | {"model": public_name(settings.get("model") or name)}, s.given)
        for s in sources
        for written, settings in s.record.get("judges", {}).items()
        if (name := plain_name(written)) in names and settings
    )
    settings = _agreed(recorded, "The set-up of judge", "Give each set-up its own `name`.")
    table = redacted_matches(table, names)
    table = table.sort_by(MATCH_ORDER)
    matches = replace(
        read_matches(table),
        rating=merged.rating,
        already_cut=merged.already_cut,
        unranked=merged.unranked,
    )
    return matches, {name: settings.get(name, {}) for name in matches.judges.names}
