"""One judge on one pair: ask, read the replies, and lay the result out as a match."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from rankjudge.core.records import (
    CREDIT_COLUMNS,
    MATCH_ORDER,
    MATCH_SCHEMA,
    VERDICT_ONLY,
    Criterion,
    Item,
)
from rankjudge.core.scoring import award_credit
from rankjudge.core.taxonomy import Taxonomy
from rankjudge.core.text import digest
from rankjudge.judging.answers import AnswerReader
from rankjudge.judging.baselines import baseline
from rankjudge.judging.functions import FunctionCall, as_reply
from rankjudge.judging.protocols import pairwise, pointwise
from rankjudge.judging.questions import Question, Questions, Recent
from rankjudge.judging.rewards import by_score, score_each
from rankjudge.judging.roster import Judge
from rankjudge.models.blocking import all_finished
from rankjudge.models.caller import Caller
from rankjudge.models.chat import Reply
from rankjudge.models.local.checkpoints import local_identity
from rankjudge.models.totals import total

# Settings that cannot change a reply.
_OPERATIONAL = {"name", "concurrency", "timeout", "api_key_env", "input_price", "output_price"}


@dataclass(frozen=True)
class Shared:
    """What the matchers of one run have in common."""

    run_id: uuid.UUID = field(default_factory=uuid.uuid4)  # for a function that has no version
    requests: Recent = field(default_factory=Recent)


class Matcher:
    def __init__(self, judge: Judge, taxonomy: Taxonomy, shared: Shared | None = None) -> None:
        shared = shared or Shared()
        self.judge = judge
        self._questions = Questions(judge, taxonomy, shared.requests)
        self._reader = AnswerReader(taxonomy.type_names)
        self._baseline = baseline(judge.model_id) if judge.backend == "baseline" else None
        # Nothing tells us that a function is still the same, unless its owner does.
        self._function_version = judge.version or f"{shared.run_id} {id(judge.function)}"
        self._weights = local_identity(judge) if judge.kind.fingerprint else judge.model_id
        self._scores = judge.backend == "reward"
        self._identity = {
            "judge": judge.label,
            "model": judge.public_model,
            "protocol": VERDICT_ONLY if self._scores else judge.protocol,
            "prompt_hash": None if self._baseline or self._scores else self._questions.prompt_hash,
        }

    def settings(self) -> dict[str, Any]:
        """All that makes this judge the one it is, for the run record."""
        settings = self.judge.model_dump(
            mode="json",
            exclude=_OPERATIONAL | {"prompt", "extra_body", "family"},
            exclude_none=True,
        )
        if self.judge.extra_body:
            settings["extra_body_hash"] = digest(self.judge.extra_body)[:16]
        if self._weights != self.judge.model_id:  # a folder, whose weights can change
            settings["weights_hash"] = self._weights[:16]
        return settings | {name: self._identity[name] for name in ("model", "prompt_hash")}

    def check(self, pair: Item) -> None:
        """Fill the prompt in once, so that a fault in it shows before any judge is paid."""
        self._questions.first_request(pair)

    async def match(self, pair: Item, caller: Caller) -> dict[str, Any]:
        """The match's columns before credit. Raises `Deferred` while a reply is still to come."""
        if self._scores:
            sides = pair.conversations[0], pair.conversations[1]
            document = pair.context if self.judge.context else ""
            replies = await score_each(caller, self.judge, sides, document)
            found = by_score(replies)
        else:
            questions = self._questions.about(pair)
            replies = await all_finished(self._ask(pair, one, caller) for one in questions)
            if self.judge.protocol == "pairwise":
                found = pairwise(replies, self._reader, pair.n_rounds)
            else:
                found = pointwise(replies, self._reader, pair)
        return self._identity | pair_labels(pair) | found | total(replies)

    async def _ask(self, pair: Item, question: Question, caller: Caller) -> Reply:
        if self._baseline:
            return as_reply(self._baseline(question.view))
        request = self._questions.shared_request(pair, question)
        backend = None
        if self.judge.function:
            backend = FunctionCall(self.judge.function, question.view)
            attempt = int(digest([self._function_version, pair.item_id])[:15], 16)
            request = replace(request, attempt=attempt)
        return await caller.ask(self.judge, request, backend=backend)


def pair_labels(pair: Item) -> dict[str, Any]:
    return {
        "pair_id": pair.item_id,
        "domain": pair.domain,
        "label_verdict": pair.label.verdict,
        "label_round": pair.label.flawed_round,
        "label_type": pair.label.failure_type,
        "user_behavior": pair.user_behavior,
        "generator": pair.generator,
        "document_id": pair.cluster,
        "item_hash": pair.content_hash,
        "twin_id": pair.twin_id,
        "n_rounds": pair.n_rounds,
    }


def scored_matches(rows: Sequence[dict[str, Any]]) -> pa.Table:
    table = pa.Table.from_pylist(rows, schema=MATCH_SCHEMA)
    return award_credit(table.sort_by(MATCH_ORDER))


def strictest_criterion(matches: pa.Table) -> Criterion | None:
    """Of those under which any match is scored."""
    scored = (name for name, column in CREDIT_COLUMNS.items() if pc.count(matches[column]).as_py())
    return next(scored, None)
