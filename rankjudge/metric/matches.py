"""Replies and labels as a matches table, by the reader and the rule of `rankjudge judge`."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rankjudge.core.columns import is_true
from rankjudge.core.records import (
    DIAGNOSIS,
    MATCH_SCHEMA,
    PASS_FAIL,
    VERDICT_ONLY,
    Form,
    Judgment,
    matches_table,
)
from rankjudge.core.scoring import award_credit
from rankjudge.core.taxonomy import Taxonomy
from rankjudge.judging.answers import AnswerReader, read_alike
from rankjudge.judging.judges import Reading
from rankjudge.judging.protocols import answer_columns
from rankjudge.metric.predictions import Said
from rankjudge.models.chat import Reply

_ANSWER = ("status", "error", *DIAGNOSIS, "passed", "score", "protocol")
_READ = pa.schema(map(MATCH_SCHEMA.field, _ANSWER))


def scored_replies(
    judge: str, replies: list[Said], labels: pa.Table, taxonomy: Taxonomy, reading: Reading
) -> pa.Table:
    """A reply is read once for each kind of item that it was given for: sides, rounds and types."""
    numbers = {said: number for number, said in enumerate(dict.fromkeys(replies))}
    texts = list(numbers)
    is_pair = is_true(labels["label_verdict"].is_valid())
    if not labels["label_passed"].null_count < len(labels):
        is_pair = np.ones(len(labels), bool)
    rounds = np.asarray(labels["n_rounds"].fill_null(0))
    own = np.zeros(len(labels), np.intp)  # into `readers`
    for number, (name, _) in enumerate(taxonomy.others, 1):
        own[is_true(pc.equal(labels["taxonomy"], name))] = number
    readers = [
        AnswerReader(one.type_names, reading) for one in (taxonomy, *dict(taxonomy.others).values())
    ]
    parts = np.fromiter(map(numbers.get, replies), np.intp, len(replies)), rounds, is_pair, own
    shape = len(texts), rounds.max() + 1, 2, len(readers)
    cases = pa.array(np.ravel_multi_index(parts, shape)).dictionary_encode()
    asked = np.transpose(np.unravel_index(cases.dictionary.to_numpy(), shape)).tolist()

    def read(case: int, form: Form | None) -> Judgment:
        number, n_rounds, pair, reader = asked[case]
        said: Any = texts[number]
        reply = Reply("complete", said) if isinstance(said, str) else Reply(*said)
        return readers[int(reader)].judgment(
            reply, form, n_rounds or None, (0, 1) if pair else (0,)
        )

    form, judgments = reading.answers, [read(case, reading.answers) for case in range(len(asked))]
    if not form:
        form, judgments = read_alike(judgments, read, reading, np.bincount(cases.indices).tolist())
    protocols = (
        ("pointwise", "pairwise") if form in (None, "diagnosis") else (PASS_FAIL, VERDICT_ONLY)
    )
    rows = [answer_columns(one) | {"protocol": protocols[len(one.sides) - 1]} for one in judgments]
    answers = pa.Table.from_pylist(rows, _READ).take(cases.indices)
    stated = {"judge": judge, "threshold": reading.threshold}
    stated["higher"] = "worse" if reading.higher == "worse" else None
    columns = {
        name: pa.repeat(value, len(labels)) for name, value in stated.items() if value is not None
    }
    for table in (labels, answers):
        columns |= dict(zip(table.column_names, table.columns, strict=True))
    return award_credit(matches_table(columns))
