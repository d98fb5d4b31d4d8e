"""New matches on one leaderboard with the judges that their source already has."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from rankjudge.core.columns import with_column
from rankjudge.core.errors import InputError
from rankjudge.core.records import CREDIT_COLUMNS, DIAGNOSIS, Item
from rankjudge.leaderboard import Ratings, place, rate
from rankjudge.readers.cells import coded
from rankjudge.readers.matches import read_matches
from rankjudge.readers.matchset import MatchSet
from rankjudge.readers.sources import Source

_RESULT = ["pair_id", "status", *DIAGNOSIS, "correct"]


def among_panel(
    matches: pa.Table, source: Source | None, same_items: bool = False, items: Sequence[Item] = ()
) -> Ratings:
    """A namesake on the panel is the same judge if its results are; else it is marked (panel).

    With `same_items`, the panel's matches on other items stay out.
    """

    def with_items(table: pa.Table) -> MatchSet:
        return replace(
            read_matches(table),
            items=lambda: {item.item_id: item for item in items},
            places=lambda: source.collected.unnamed if source and items else {},
        )

    def alone(reason: str) -> Ratings:
        own = rate(with_items(matches))
        return replace(own, notes=(*own.notes, f"The panel is not shown: {reason}"))

    answered = matches["correct"].filter(matches["correct_verdict"].is_valid())
    undiagnosed = answered.null_count or not pc.count(matches["correct"]).as_py()
    verdicts: dict[str, Any] = {"criterion": "verdict"} if undiagnosed else {}
    try:
        recorded = source.matches if source else None
    except InputError as error:
        if not items:
            raise
        return alone(str(error))  # the items are judged by now, and nobody asked for a panel
    if recorded is None:
        return rate(with_items(matches))
    panel, rating = recorded.table, recorded.rating | verdicts
    if same_items:
        panel = panel.filter(pc.is_in(panel["pair_id"], matches["pair_id"].unique()))
    if not pc.count(panel[CREDIT_COLUMNS[rating.get("criterion", "joint")]]).as_py():
        if verdicts or not pc.count(panel["correct_verdict"]).as_py():
            return alone("it has no score that compares with these.")
        rating["criterion"] = "verdict"
    for name in set(matches["judge"].unique().to_pylist()) & set(recorded.judges.names):
        if _results(matches, name).equals(_results(panel, name)):
            matches = matches.filter(pc.field("judge") != name)
        else:
            renamed = pc.if_else(pc.equal(panel["judge"], name), f"{name} (panel)", panel["judge"])
            panel = with_column(panel, "judge", renamed)
    recorded = replace(
        recorded, table=panel, judges=coded(panel["judge"]), pairs=coded(panel["pair_id"])
    )
    if not matches.num_rows:
        return rate(recorded, **rating)
    ratings = place(with_items(matches), recorded, **rating)
    return replace(ratings, notes=(*ratings.notes, *_prompt_notes(matches, panel)))


def _results(matches: pa.Table, judge: str) -> pa.Table:
    return matches.filter(pc.field("judge") == judge).select(_RESULT).sort_by("pair_id")


def _prompted(matches: pa.Table) -> pa.Table:
    """Baselines and reward models read no prompt."""
    baseline = pc.starts_with(pc.coalesce(matches["model"], matches["judge"]), "baseline:")
    scores = pc.starts_with(matches["model"], "reward:").fill_null(False)
    return matches.select(["judge", "prompt_hash"]).filter(pc.invert(pc.or_(baseline, scores)))


def _prompt_notes(matches: pa.Table, panel: pa.Table) -> list[str]:
    matches, panel = _prompted(matches), _prompted(panel)
    if not panel.num_rows:
        return []
    used = set(panel["prompt_hash"].drop_null().unique().to_pylist())
    notes = []
    setups = matches.group_by(["judge", "prompt_hash"]).aggregate([]).sort_by("judge")
    for judge, prompt_hash in zip(*setups.to_pydict().values(), strict=True):
        if prompt_hash in used:
            continue
        if not used:
            fact = "The panel's prompts are not recorded, and may differ from that of"
        elif prompt_hash is None:
            fact = "The panel's prompts may differ from the unstated one of"
        else:
            fact = "No judge on the panel used the same prompt as"
        notes.append(f"{fact} {judge}. A gap in Elo may be due to the prompt.")
    return list(dict.fromkeys(notes))  # a judge has a prompt for each taxonomy
