"""A release's tables, as the configs that `load_dataset` offers."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from rankjudge.core.conversations import Message
from rankjudge.core.records import CONVERSATION, Item, items_table
from rankjudge.core.text import digest
from rankjudge.leaderboard import Ratings
from rankjudge.readers.audit_labels import AUDIT_COLUMN, EXCLUDED
from rankjudge.release.contents import Contents

SPLIT = "test"
_RESERVED = ("default", "pairs", "matches", "verification", "preference")
_CURATION_SCHEMA = pa.schema(
    [
        ("elo", pa.float64()),
        ("kept", pa.bool_()),
        ("left_out_as", pa.string()),
        (AUDIT_COLUMN, pa.string()),
    ]
)
_PREFERENCE_SCHEMA = pa.schema(
    [
        ("chosen", CONVERSATION),
        ("rejected", CONVERSATION),
        ("pair_id", pa.string()),
        ("domain", pa.string()),
        ("failure_type", pa.string()),
        ("flawed_round", pa.int32()),
    ]
)


@dataclass(frozen=True)
class Config:
    name: str
    tables: dict[str, pa.Table]  # by path in the release
    domain: str | None = None

    @property
    def rows(self) -> int:
        return sum(table.num_rows for table in self.tables.values())

    @property
    def features(self) -> list[dict[str, Any]]:
        """Its columns, as a card's front matter declares them."""
        return [_feature(field) for field in next(iter(self.tables.values())).schema]


def release_configs(contents: Contents, ratings: Ratings | None) -> list[Config]:
    """`pairs` first, made of the domains' files. `datasets` cannot open an empty config."""
    pairs = _rated_pairs(contents.pairs, ratings, contents.labels)
    names = _domain_configs({pair.domain for pair in contents.pairs})
    domains = [
        Config(name, {f"pairs/{name}.parquet": pairs.filter(pc.field("domain") == domain)}, domain)
        for domain, name in names.items()
    ]
    others = {
        "matches": contents.matches.table if contents.matches else None,
        "verification": contents.verification,
        "preference": _preference(
            [pair for pair in contents.pairs if contents.labels.get(pair.item_id) not in EXCLUDED]
        ),
    }
    return [
        Config("pairs", dict(sorted(item for config in domains for item in config.tables.items()))),
        *domains,
        *(Config(n, {f"{n}/{SPLIT}.parquet": table}) for n, table in others.items() if table),
    ]


def parquet_bytes(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    # Row groups stay small enough for the Hub's viewer, which reads a whole one at a time.
    pq.write_table(table.combine_chunks(), sink, compression="zstd", row_group_size=2000)
    return bytes(sink.getvalue())


def _domain_configs(domains: Collection[str]) -> dict[str, str]:
    """A config's name is also a file name and part of a URL, on any system."""

    def usable(domain: str) -> str:
        letters = unicodedata.normalize("NFKD", domain).encode("ascii", "ignore").decode()
        name = "-".join(re.findall(r"[A-Za-z0-9]+(?:_[A-Za-z0-9]+)*", letters))[:40]
        return f"domain-{name or digest(domain)[:8]}" if name.lower() in ("", *_RESERVED) else name

    names = {domain: usable(domain) for domain in sorted(domains)}
    claims = Counter(name.lower() for name in names.values())
    return {
        domain: name if claims[name.lower()] == 1 else f"{name}-{digest(domain)[:8]}"
        for domain, name in names.items()
    }


def _rated_pairs(
    pairs: Sequence[Item], ratings: Ratings | None, labels: dict[str, str]
) -> pa.Table:
    # Rounding keeps a solver's last digits, which vary between machines, out of the bytes.
    rated = {
        row["pair_id"]: {
            "elo": row["elo"] and round(row["elo"], 2),
            "kept": row["kept"],
            "left_out_as": row["reason"],
        }
        for row in (ratings.pairs if ratings else ())
    }
    unrated = {"kept": False, "left_out_as": "too_few_judges"} if ratings else {}
    for pair_id, label in labels.items():
        rejected = {"kept": False, "left_out_as": label} if label in EXCLUDED else {}
        rated[pair_id] = rated.get(pair_id, unrated) | rejected | {AUDIT_COLUMN: label}
    rows = [rated.get(pair.item_id, unrated) for pair in pairs]
    table, curation = items_table(pairs), pa.Table.from_pylist(rows, _CURATION_SCHEMA)
    for field, column in zip(curation.schema, curation.columns, strict=True):
        table = table.append_column(field, column)
    return table


def _preference(pairs: Sequence[Item]) -> pa.Table:
    """TRL's form with an implicit prompt: the two sides share the document, not the questions."""
    rows = []
    for pair in pairs:
        document = [Message(role="system", content=pair.context)] if pair.context else []
        sides = {"chosen": document + pair.better, "rejected": document + pair.worse}
        rows.append(pair.row() | sides)
    return pa.Table.from_pylist(rows, _PREFERENCE_SCHEMA)


def _feature(field: pa.Field) -> dict[str, Any]:
    if pa.types.is_list(field.type):
        return {"name": field.name, "list": [_feature(inner) for inner in field.type.value_type]}
    return {"name": field.name, "dtype": str(field.type).replace("double", "float64")}
