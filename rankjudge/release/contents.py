"""What goes into a release: its sources merged, redacted, and in an order of their own."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from rankjudge.core.columns import with_column
from rankjudge.core.errors import InputError
from rankjudge.core.records import LABEL_COLUMNS, MATCH_ORDER, Item, items_table
from rankjudge.core.redaction import public_name, public_names, redacted_matches, redactions
from rankjudge.core.taxonomy import Taxonomy
from rankjudge.core.text import digest, plain_name
from rankjudge.generation.cascade import merged_verification
from rankjudge.readers.audit_labels import chosen_labels, merge_labels
from rankjudge.readers.matches import read_matches
from rankjudge.readers.matchset import MatchSet
from rankjudge.readers.sources import Source
from rankjudge.readers.taxonomy_files import default_taxonomy

T = TypeVar("T")

# The fields of a pair that its matches repeat, and the columns that hold them.
_REPEATED = LABEL_COLUMNS | {name: name for name in ("domain", "user_behavior", "generator")}


@dataclass(frozen=True)
class Contents:
    pairs: list[Item]
    matches: MatchSet | None
    verification: pa.Table
    taxonomy: Taxonomy
    builds: list[dict[str, Any]]  # the settings of each `build`
    judges: dict[str, dict[str, Any]]  # each judge's settings
    labels: dict[str, str]  # audit labels, by pair id
    notes: list[str]


def gather(sources: Sequence[Source], labels: Any = None) -> Contents:
    with_pairs = [source for source in sources if source.has_pairs]
    if not with_pairs:
        raise InputError(
            "A release needs pairs, and no source has any; `rankjudge build` makes them."
        )
    documents = _public_documents([pair for source in with_pairs for pair in source.pairs])
    found = ((p.item_id, _public(p, documents), s.given) for s in with_pairs for p in s.pairs)
    by_id = _agreed(found, "Pair", "Give different pairs different ids.")
    pairs = [pair for _, pair in sorted(by_id.items())]
    audit, notes = chosen_labels(labels, lambda: merge_labels(s.labels for s in sources), by_id)
    builds = _builds(sources)
    if waiting := sum(build.get("unfinished", 0) for build in builds):
        notes.append(f"Still being built, and so not in this release: {waiting:,} of the pairs.")
    matches, judges = _matches(sources, pairs, notes)
    taxonomy = _taxonomy(with_pairs).covering(pair.label.failure_type for pair in pairs)
    verification = merged_verification(
        (source.verification for source in sources),
        lambda document: documents.get(document) or public_name(document),
    )
    return Contents(pairs, matches, verification, taxonomy, builds, judges, audit, notes)


def _public(pair: Item, documents: dict[str, str]) -> Item:
    generator = pair.generator and public_name(pair.generator)
    return replace(pair, generator=generator, document_id=documents.get(pair.document_id or ""))


def _public_documents(pairs: Sequence[Item]) -> dict[str, str]:
    """A document keeps the id that an earlier release of one of its pairs gave it."""
    ids = defaultdict(set)
    for pair in pairs:
        ids[pair.item_id].add(pair.document_id)
    released = dict(
        sorted(r for found in ids.values() if len(found) > 1 for r in redactions(found))
    )
    return public_names({pair.document_id for pair in pairs} - released.keys()) | released


def _agreed(found: Iterable[tuple[str, T, str]], what: str, advice: str) -> dict[str, T]:
    """Values by name, from triples of name, value and source."""
    first: dict[str, tuple[T, str]] = {}
    for name, value, source in found:
        known, where = first.setdefault(name, (value, source))
        if known != value:
            raise InputError(f"{what} {name!r} differs between {where} and {source}. {advice}")
    return {name: value for name, (value, _) in first.items()}


def _taxonomy(sources: Sequence[Source]) -> Taxonomy:
    recorded = [source for source in sources if source.record.get("taxonomy")]
    if not recorded:
        return default_taxonomy()
    recorded.sort(key=lambda source: digest(source.record["taxonomy"]))
    merged = {}
    for section in Taxonomy.model_fields:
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
    sources: Sequence[Source], pairs: Sequence[Item], notes: list[str]
) -> tuple[MatchSet | None, dict[str, dict[str, Any]]]:
    if not (sources := [source for source in sources if source.has_matches]):
        return None, {}
    merged, of_pairs = read_matches(sources), items_table(pairs, ("pair_id", *_REPEATED))
    table = merged.table.filter(pc.is_in(merged.table["pair_id"], of_pairs["pair_id"]))
    notes += merged.notes
    if strays := merged.table.num_rows - table.num_rows:
        notes.append(f"{strays:,} matches are left out, because no source holds their pairs.")
    if not table.num_rows:
        return None, {}
    of_pairs = of_pairs.take(pc.index_in(table["pair_id"], of_pairs["pair_id"]))
    for field, column in _REPEATED.items():
        if field in LABEL_COLUMNS:
            for pair_id in table["pair_id"].filter(pc.not_equal(table[column], of_pairs[field])):
                raise InputError(
                    f"Pair {pair_id.as_py()!r} was judged against another {field} than it has "
                    "now. Judge it again."
                )
        table = with_column(table, column, of_pairs[field])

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
    matches = replace(read_matches(table), rating=merged.rating, already_cut=merged.already_cut)
    return matches, {name: settings.get(name, {}) for name in matches.judges.names}
