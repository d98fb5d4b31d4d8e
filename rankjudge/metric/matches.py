"""Reply texts and labels as a scored matches table, by the rules of `rankjudge judge`."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rankjudge.core.columns import is_true
from rankjudge.core.errors import InputError
from rankjudge.core.records import (
    DIAGNOSIS,
    LABEL_COLUMNS,
    MATCH_SCHEMA,
    items_table,
    matches_table,
)
from rankjudge.core.scoring import award_credit
from rankjudge.core.taxonomy import Taxonomy
from rankjudge.core.text import name_key
from rankjudge.judging.answers import AnswerReader
from rankjudge.judging.protocols import answer_columns
from rankjudge.models.chat import Reply
from rankjudge.readers.match_columns import SIDES
from rankjudge.readers.sources import Source, is_source, open_source
from rankjudge.readers.tables import read_table

_READ = pa.schema([MATCH_SCHEMA.field(name) for name in ("status", *DIAGNOSIS)])
_NO_SUCH_ROUND = {"status": "invalid"}


def checked_labels(columns: dict[str, list[Any]], taxonomy: Taxonomy) -> pa.Table:
    table = read_table(columns, name="references")
    if not len(table):
        raise InputError("There are no predictions to score.")
    types = table.coded("failure_type", required=True)
    spelling = {name_key(name): name for name in taxonomy.type_names}
    names = [spelling.setdefault(name_key(name), name) for name in types.names]
    labels = pa.table(
        {
            "verdict": table.choices("verdict", SIDES),
            "flawed_round": table.integers("flawed_round", pa.int32()),
            "failure_type": pa.array(names).take(types.codes),
            "pair_id": table.names("pair_id"),
            "n_rounds": table.integers("n_rounds", pa.int32()),
            "domain": table.names("domain"),
        }
    )
    rounds = labels["flawed_round"]
    last = pc.coalesce(labels["n_rounds"], rounds)
    for faulty, cause in (
        (labels["verdict"].is_null(), "verdict is empty"),
        (rounds.is_null(), "flawed_round is empty"),
        (pc.or_(pc.less(rounds, 1), pc.greater(rounds, last)), "there is no such flawed_round"),
    ):
        if (row := pc.index(faulty, True).as_py()) >= 0:
            raise table.error(row, cause)
    return labels


def open_panel(panel: Any) -> Source | None:
    if panel is None:
        return None
    if not is_source(panel):
        raise InputError(
            "A panel is 'starter', a matches file, a run or release folder or a Hub id, "
            f"not a {type(panel).__name__}."
        )
    source = open_source(panel)
    if source.matches is None:
        raise InputError(f"{source.given} has no matches, so it cannot be a panel.")
    return source


def on_panel(labels: pa.Table, panel: Source) -> pa.Table:
    """The panel's own rows for these labels, which must be about its pairs and agree with it."""
    assert panel.matches is not None
    if labels["pair_id"].null_count:
        raise InputError("With a panel, every reference needs its pair_id.")
    theirs = items_table(panel.pairs, labels.column_names) if panel.has_pairs else None
    known = theirs["pair_id"] if theirs else pa.array(panel.matches.pairs.names)
    at = pc.index_in(labels["pair_id"], known)
    if at.null_count:
        unknown = labels["pair_id"].filter(at.is_null())
        raise InputError(
            f"{len(unknown):,} references are not pairs of {panel.given}, such as "
            f"{unknown[0].as_py()!r}. Use the release that the references came from as the panel."
        )
    if not theirs:
        return labels
    theirs = theirs.take(at)
    for name in DIAGNOSIS:
        if (row := pc.index(pc.not_equal(labels[name], theirs[name]), True).as_py()) >= 0:
            raise InputError(
                f"Pair {labels['pair_id'][row].as_py()!r} has {name} {labels[name][row].as_py()!r} "
                f"in the references and {theirs[name][row].as_py()!r} in {panel.given}."
            )
    return theirs


def scored_replies(
    judge: str, replies: list[str], labels: pa.Table, reader: AnswerReader, prompt_hash: str | None
) -> pa.Table:
    texts = pa.array(replies, pa.large_string()).dictionary_encode()
    # Each distinct reply is read once. Only its round depends on the pair that it was given for.
    spelled = texts.dictionary.to_pylist()
    readings = [
        answer_columns(reader.judgment(Reply("complete", text), "diagnosis", None))
        for text in spelled
    ]
    distinct = pa.Table.from_pylist([*readings, _NO_SUCH_ROUND], schema=_READ)
    beyond = pc.greater(distinct["flawed_round"].take(texts.indices), labels["n_rounds"])
    read = distinct.take(np.where(is_true(beyond), len(readings), texts.indices))
    columns = {
        "judge": pa.repeat(judge, len(replies)),
        "prompt_hash": pa.repeat(pa.scalar(prompt_hash, pa.string()), len(replies)),
        "pair_id": labels["pair_id"],
        "domain": labels["domain"],
        **{column: labels[field] for field, column in LABEL_COLUMNS.items()},
    }
    return award_credit(matches_table(columns | {name: read[name] for name in _READ.names}))
