"""The layouts of Layer 6 AI's RankJudge code and dataset. Its rounds count from 1, like ours."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rankjudge.core.columns import is_true, nullable
from rankjudge.readers.match_columns import SIDES, scored
from rankjudge.readers.tables import Table


def is_upstream(table: Table) -> bool:
    return "better_is_a" in table and "pair_id" not in table


def upstream_columns(table: Table) -> tuple[dict[str, Any], list[str]]:
    """Unnested upstream matches, scored afresh: every column but `judge` and `pair_id`."""
    table.require("judge.answer")
    label, raw = pc.if_else(table.flags("better_is_a"), "A", "B"), table.text("judge.raw")
    # Upstream records no answer both for a failed call and for a reply that it could not parse.
    replied = is_true(pc.invert(pc.match_substring_regex(raw, r"^\s*$|^ERROR:")))
    answered = is_true(table.names("judge.answer").is_valid())
    failed = is_true(label.is_null()) | ~(answered | replied)
    columns = scored(
        {
            "domain": table.names("domain"),
            "status": pc.if_else(failed, "error", None),
            "verdict": table.choices("judge.answer", SIDES, strict=False),
            "flawed_round": table.integers("judge.bad_round_pred", pa.int32()),
            "failure_type": table.names("judge.behavior_type_pred"),
            "reply": pc.if_else(failed, None, raw),
            "error": pc.if_else(failed, raw, None),
            "label_verdict": label,
            "label_round": table.integers("judge.bad_round_gt", pa.int32()),
            "label_type": pc.coalesce(
                table.names("judge.behavior_type_gt"), table.names("pair.assistant_behavior_type")
            ),
            "user_behavior": table.names("pair.user_behavior_type"),
            "prompt_tokens": table.integers("usage.prompt_tokens"),
            "completion_tokens": table.integers("usage.completion_tokens"),
            "cost_usd": nullable(table.decimals("usage.cost")),
            "model": table.names("model.openrouter_name"),
        },
        len(table),
    )
    ours, theirs = np.asarray(columns["correct"]), table.credits("judge.correct")
    differing = int((~np.isclose(ours, theirs, equal_nan=True)).sum())
    note = f"{table.name}: {differing:,} of {len(table):,} rows differ from upstream's own marks"
    why = ": a reply without a complete diagnosis counts as wrong here." if differing else "."
    cut = f"{table.name} is in upstream's layout, and is taken to be already trimmed."
    return columns, [note + why, cut]
