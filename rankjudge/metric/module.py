"""The `evaluate` module.

`evaluate` checks only a batch's first row, retypes the others, and encodes them one by one. So each
batch is handed to it whole, as one opaque row, which still gathers batches across processes.
"""

from inspect import signature
from typing import Any

import datasets
import evaluate
import orjson

from rankjudge.core.errors import InputError
from rankjudge.metric.inputs import Batch, joined, read_batch
from rankjudge.metric.matches import open_panel
from rankjudge.metric.scoring import score, score_batch

_CITATION = """@misc{tang2026rankjudge,
  title = {RankJudge}, author = {Tang and others}, eprint = {2605.21748}, archivePrefix = {arXiv}
}"""


class DiagnosisMetric(evaluate.Metric):  # type: ignore[misc]
    _added = 0

    def _info(self) -> Any:
        packed = datasets.Value("large_binary")
        return evaluate.MetricInfo(
            description="Scores an LLM judge on verdict, flawed round and failure type together.",
            citation=_CITATION,
            inputs_description=score.__doc__ or "",
            features=datasets.Features(predictions=packed, references=packed),
            license="MIT",
        )

    def __len__(self) -> int:
        return self._added

    def add(self, *, prediction: Any = None, reference: Any = None, **plural: Any) -> None:
        """Add one prediction and its reference."""
        # `evaluate` lets `add` take the plural names too, and `evaluate.combine` relies on that.
        self.add_batch(
            predictions=[plural.pop("predictions", prediction)],
            references=[plural.pop("references", reference)],
            **plural,
        )

    def add_batch(self, *, predictions: Any = None, references: Any = None) -> None:
        """Add predictions and their references."""
        batch = read_batch(predictions, references)
        super().add(prediction=_pack(batch.replies), reference=_pack(batch.labels))
        self._added += len(batch)

    def compute(
        self, *, predictions: Any = None, references: Any = None, panel: Any = None, **options: Any
    ) -> dict[str, Any] | None:
        """Score these predictions and all that were added. Only process 0 gets the result."""
        # Checked first, so that a mistyped option costs none of the added predictions.
        signature(score).bind(predictions, references, **options)
        options["panel"] = open_panel(panel)
        if self.num_process == 1 and self.writer is None:
            return score(predictions, references, **options)
        if predictions is not None or references is not None:
            self.add_batch(predictions=predictions, references=references)
        elif self.writer is None:  # a process with nothing to add must still meet the others
            self.add_batch(predictions=[], references=[])
        self._added = 0
        gathered = super().compute()
        return gathered and score_batch(gathered["batch"], **options)

    def _compute(self, *, predictions: list[bytes], references: list[bytes]) -> dict[str, Any]:
        batches = [
            Batch(orjson.loads(replies), orjson.loads(labels))
            for replies, labels in zip(predictions, references, strict=True)
        ]
        return {"batch": joined([batch for batch in batches if len(batch)] or batches[:1])}


def _pack(columns: dict[str, list[Any]]) -> bytes:
    try:
        return orjson.dumps(columns, option=orjson.OPT_SERIALIZE_NUMPY)
    except TypeError as error:
        raise InputError(f"Predictions and references must be plain data: {error}.") from error
