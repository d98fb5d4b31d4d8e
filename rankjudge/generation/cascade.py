"""The verification table, and the cascade: how many candidates get past each check."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import pyarrow as pa

from rankjudge.core.records import CONVERSATION, Item
from rankjudge.core.redaction import public_name, renamed
from rankjudge.core.text import digest

# What a candidate must pass in turn, by planting. Logs are planted in the mirrored way.
CHECKS = {
    "paper": {
        "coherence": "its blueprints fit the document",
        "adherence": "its conversations hold the one intended flaw",
        "grounding": "every other claim is supported by the document",
    },
    "mirrored": {
        "soundness": "no failure is found before the edit",
        "edit": "the edit is small and exact",
        "blind": "a verifier that knows nothing of the edit finds that flaw and no other",
    },
}
_STAGES = {check: stage for checks in CHECKS.values() for stage, check in enumerate(checks, 1)}

# One row for each check that was made.
VERIFICATION_SCHEMA = pa.schema(
    [
        ("candidate_id", pa.string()),
        ("pair_id", pa.string()),  # null unless the candidate was verified in the end
        ("domain", pa.string()),
        ("document_id", pa.string()),
        ("failure_type", pa.string()),
        ("flawed_round", pa.int32()),
        ("user_behavior", pa.string()),
        ("generator", pa.string()),
        ("verifier", pa.string()),
        ("repairs", pa.int32()),  # made before this check
        ("check", pa.string()),  # of CHECKS, or "format", "wording" or "twin", which only fail
        ("passed", pa.bool_()),
        ("reason", pa.string()),
        ("report", pa.string()),  # the verifier's reply, as JSON
        ("blueprints", pa.string()),  # or the proposed edit, as JSON
        ("rejected_better", CONVERSATION),
        ("rejected_worse", CONVERSATION),
        # Spent on this candidate since its previous row.
        ("calls", pa.int32()),
        ("prompt_tokens", pa.int64()),
        ("completion_tokens", pa.int64()),
        ("cost_usd", pa.float64()),
    ]
)


def named(item: Item, slot: int | None = None) -> Item:
    """With an id that changes with its text, and shows no twin and no verdict.

    The paper's planting gives the candidate's `slot`.
    """
    mirrored = [item.context, item.conversations, vars(item.label)]
    content = digest(mirrored if slot is None else [slot, item.context, *item.conversations])
    return replace(item, item_id=f"{item.domain}-{content[:12]}")


def edited_since_built(verification: pa.Table, items: Iterable[Item]) -> set[str]:
    """The built items whose ids no longer fit them, as after a redaction by hand."""
    checked = verification.select(["pair_id", "candidate_id"]).drop_null()
    origins = dict(zip(*checked.to_pydict().values(), strict=True))
    edited = set()
    for item in items:
        origin = item.base_id or origins.get(item.item_id, "").partition(".")[0]
        if origin and re.search(r"-[0-9a-f]{12}$", item.item_id):
            built = named(item, int(origin) if origin.isdigit() else None)
            if built.item_id[-12:] != item.item_id[-12:]:
                edited.add(item.item_id)
    return edited


def merged_verification(
    tables: Iterable[pa.Table | None], public_document: Callable[[str], str]
) -> pa.Table:
    """Each candidate's checks once, under public names, so that a run and its release agree.

    Builds with one seed number their candidates alike; a mark then tells them apart.
    """
    public = {"generator": public_name, "verifier": public_name, "document_id": public_document}
    histories: dict[str, dict[str, list[dict[str, Any]]]] = defaultdict(dict)
    for table in tables:
        if table is None or not set(VERIFICATION_SCHEMA.names) <= set(table.column_names):
            continue
        table = table.select(VERIFICATION_SCHEMA.names).cast(VERIFICATION_SCHEMA)
        for column, rename in public.items():
            names = table[column].unique().drop_null().to_pylist()
            table = renamed(table, column, {name: rename(name) for name in names})
        candidates = defaultdict(list)
        for row in table.to_pylist():
            candidates[row["candidate_id"]].append(row)
        for candidate, rows in candidates.items():
            unmarked = re.sub(r"~[0-9a-f]{8}$", "", candidate)  # from an earlier release
            history = [row | {"candidate_id": unmarked} for row in rows]
            histories[unmarked][digest(history)[:8]] = history
    rows = [
        row | {"candidate_id": f"{candidate}~{mark}"} if len(versions) > 1 else row
        for candidate, versions in sorted(histories.items())
        for mark, history in sorted(versions.items())
        for row in history
    ]
    return pa.Table.from_pylist(rows, schema=VERIFICATION_SCHEMA)


def cascade(verification: pa.Table, by: str | None = None) -> list[dict[str, Any]]:
    """Candidates, how many passed each check, and how many verified pairs needed a repair.

    One row for each value of the column `by`, or a single row for all. The three checks go by
    their planting's names, joined by a slash where the table holds both plantings.
    """
    made = set(verification["check"].unique().to_pylist())
    used = [checks for checks in CHECKS.values() if made & {*checks}] or [CHECKS["paper"]]
    names = ["candidates", *map(" / ".join, zip(*used, strict=True)), "repaired"]
    groups: dict[str, list[set[str]]] = defaultdict(lambda: [set() for _ in names])
    columns = ["candidate_id", "check", "passed", "repairs", *([by] if by else [])]
    for row in verification.select(columns).to_pylist():
        candidate, past = row["candidate_id"], groups[row[by] if by else "all"]
        past[0].add(candidate)
        if row["passed"]:
            past[stage := _STAGES[row["check"]]].add(candidate)
            if stage == 3 and row["repairs"]:
                past[4].add(candidate)
        elif row["check"] == "twin":
            past[3].discard(candidate)
            past[4].discard(candidate)
    return [
        {"group": group} | dict(zip(names, map(len, groups[group]), strict=True))
        for group in sorted(filter(None, groups))
    ]
