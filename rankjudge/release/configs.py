"""A release's tables, as the configs that `load_dataset` offers."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from rankjudge.core.conversations import Message
from rankjudge.core.records import (
    CONVERSATION,
    CONVERSATION_WITH_TOOLS,
    ITEM_SCHEMA,
    SIDES,
    Item,
    Label,
)
from rankjudge.core.text import digest
from rankjudge.leaderboard import Ratings
from rankjudge.readers.audit_labels import AUDIT_COLUMN, AUDIT_DETAILS, EXCLUDED
from rankjudge.readers.sources import SINGLES_FILE
from rankjudge.release.contents import Contents

Row = dict[str, Any]

SPLIT = "test"
TABLES = ("pairs", "singles", "matches", "verification", "preference")  # also the folders' names
_CURATION = {
    "elo": pa.float64(),
    "kept": pa.bool_(),
    "left_out_as": pa.string(),
    **dict.fromkeys((AUDIT_COLUMN, *AUDIT_DETAILS), pa.string()),
}
_OF_A_PREFERENCE = (
    *("pair_id", "domain", "failure_type", "flawed_round", "document_id", "twin_id", "taxonomy"),
)
# The Hub's viewer reads a whole row group at a time, and we hold one in memory.
_GROUP_ROWS = 250


@dataclass(frozen=True)
class Config:
    name: str
    schema: pa.Schema
    files: dict[str, int]  # the rows of each, by path in the release
    domain: str | None = None

    @property
    def rows(self) -> int:
        return sum(self.files.values())

    @property
    def features(self) -> list[dict[str, Any]]:
        """Its columns, as a card's front matter declares them."""
        return [_feature(field) for field in self.schema]


def write_configs(contents: Contents, ratings: Ratings | None, folder: Path) -> list[Config]:
    """The default config comes first. `datasets` cannot open an empty one, so none is listed."""
    items = contents.items
    has_tools = any(len(m) > 2 for item in items for side in item.conversations for m in side)
    conversation = CONVERSATION_WITH_TOOLS if has_tools else CONVERSATION
    types = {f.name: conversation if f.type == CONVERSATION else f.type for f in ITEM_SCHEMA}
    types["document_words"] = pa.int32()
    curation = _curation(contents, ratings)

    def layout(*without: str, **further: pa.DataType) -> pa.Schema:
        return pa.schema({n: t for n, t in types.items() if n not in without} | further | _CURATION)

    def rows(chosen: Iterable[Item]) -> Iterator[Row]:
        return (_row(item) | curation[item.item_id] for item in chosen)

    def write(
        name: str, schema: pa.Schema, files: Mapping[str, Iterator[Row] | pa.Table]
    ) -> Config:
        counts = {path: _write(folder / path, schema, content) for path, content in files.items()}
        return Config(name, schema, {path: count for path, count in counts.items() if count})

    pairs, of_pairs = [item for item in items if item.is_pair], layout("messages", "passed")
    domains = []
    for domain, name in _domain_configs({pair.domain for pair in pairs}).items():
        own = rows(pair for pair in pairs if pair.domain == domain)
        domains.append(
            replace(write(name, of_pairs, {f"pairs/{name}.parquet": own}), domain=domain)
        )
    trusted = _trusted(pairs, contents.labels)
    singles = {
        SINGLES_FILE: rows(item for item in items if not item.is_pair),
        "singles/sides.parquet": (r for p in trusted if p.label.locates_flaw for r in _sides(p)),
    }
    tables = {"matches": contents.matches and contents.matches.table}
    tables["verification"] = contents.verification
    of_preference = dict.fromkeys(("chosen", "rejected"), conversation)
    of_preference |= {name: types[name] for name in _OF_A_PREFERENCE}
    preference = {f"preference/{SPLIT}.parquet": map(_preference, trusted)}
    configs = [
        Config("pairs", of_pairs, dict(sorted(f for c in domains for f in c.files.items()))),
        *domains,
        write("singles", layout(*SIDES, "verdict", side_of=pa.string()), singles),
        *(write(n, t.schema, {f"{n}/{SPLIT}.parquet": t}) for n, t in tables.items() if t),
        write("preference", pa.schema(of_preference), preference),
    ]
    return [config for config in configs if config.files]


def _row(item: Item) -> Row:
    return item.row() | {"document_words": document_words(item)}


def document_words(item: Item) -> int:
    """Words between spaces. In a script without them, two characters count as one."""
    words = len(item.context.split())
    return words if len(item.context) < 20 * words else len(item.context) // 2


def _write(path: Path, schema: pa.Schema, content: Iterator[Row] | pa.Table) -> int:
    """Returns the number of rows."""
    path.parent.mkdir(exist_ok=True)
    with pq.ParquetWriter(path, schema, compression="zstd") as writer:
        if isinstance(content, pa.Table):
            writer.write_table(content.combine_chunks(), row_group_size=2000)
        else:
            while group := list(islice(content, _GROUP_ROWS)):
                writer.write_table(pa.Table.from_pylist(group, schema))
    return int(pq.read_metadata(path).num_rows)


def _domain_configs(domains: Collection[str]) -> dict[str, str]:
    """A config's name is also a file name and part of a URL, on any system."""

    def usable(domain: str) -> str:
        letters = unicodedata.normalize("NFKD", domain).encode("ascii", "ignore").decode()
        name = "-".join(re.findall(r"[A-Za-z0-9]+(?:_[A-Za-z0-9]+)*", letters))[:40]
        taken = name.lower() in ("", "default", *TABLES)
        return f"domain-{name or digest(domain)[:8]}" if taken else name

    names = {domain: usable(domain) for domain in sorted(domains)}
    claims = Counter(name.lower() for name in names.values())
    return {
        domain: name if claims[name.lower()] == 1 else f"{name}-{digest(domain)[:8]}"
        for domain, name in names.items()
    }


def _curation(contents: Contents, ratings: Ratings | None) -> dict[str, dict[str, Any]]:
    """Each item's difficulty, and whether it is kept for rating."""
    unrated = {"kept": False, "left_out_as": "too_few_judges"} if ratings else {}
    cells: dict[str, dict[str, Any]] = {item.item_id: unrated for item in contents.items}
    for row in ratings.pairs if ratings else ():
        # Rounding keeps a solver's last digits, which vary between machines, out of the bytes.
        elo = row["elo"] and round(row["elo"], 2)
        cells[row["pair_id"]] = {"elo": elo, "kept": row["kept"], "left_out_as": row["reason"]}
    for item_id, label in contents.labels.items():
        rejected = {"kept": False, "left_out_as": label} if label in EXCLUDED else {}
        cells[item_id] = cells[item_id] | rejected | {AUDIT_COLUMN: label}
        cells[item_id] |= {name: known.get(item_id) for name, known in contents.audit.items()}
    return cells


def _trusted(pairs: list[Item], audit: dict[str, str]) -> list[Item]:
    """The pairs with a verdict that stands. A twin goes with its twin, or the text would tell."""
    doubted = {p.twin_id or p.item_id for p in pairs if audit.get(p.item_id) in EXCLUDED}
    return [p for p in pairs if p.label.verdict and (p.twin_id or p.item_id) not in doubted]


def _sides(pair: Item) -> Iterator[Row]:
    """A planted pair as two labelled singles."""
    for side, conversation in zip("AB", pair.conversations, strict=True):
        flawed = replace(pair.label, verdict=None, passed=False)
        single = replace(
            pair,
            item_id=f"{pair.item_id}:{side}",
            conversations=(conversation,),
            label=Label(passed=True) if side == pair.label.verdict else flawed,
            base_id=pair.base_id if pair.cluster else pair.item_id,
        )
        yield _row(single) | {"side_of": pair.item_id}


def _preference(pair: Item) -> Row:
    """TRL's form with an implicit prompt: the two sides share the document, not the questions."""
    document = [Message(role="system", content=pair.context)] if pair.context else []
    return pair.row() | {"chosen": document + pair.better, "rejected": document + pair.worse}


def _feature(field: pa.Field) -> dict[str, Any]:
    if pa.types.is_list(field.type):
        return {"name": field.name, "list": [_feature(inner) for inner in field.type.value_type]}
    if pa.types.is_struct(field.type):
        return {"name": field.name, "struct": [_feature(inner) for inner in field.type]}
    return {"name": field.name, "dtype": str(field.type).replace("double", "float64")}
