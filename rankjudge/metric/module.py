"""The `evaluate` module.

`evaluate` checks only a batch's first row, retypes the others, and encodes them one by one. So each
batch is handed to it whole, as one opaque row, which still gathers batches across processes.
"""

from typing import Any

import datasets
import evaluate
import orjson

from rankjudge.core.errors import InputError
from rankjudge.metric.references import REFERENCE_COLUMNS, open_panel
from rankjudge.metric.scoring import Batch, checked_reading, read_batch, score, score_batch

_CITATION = """@misc{tang2026rankjudge,
  title = {RankJudge}, author = {Tang and others}, eprint = {2605.21748}, archivePrefix = {arXiv}
}"""


class DiagnosisMetric(evaluate.Metric):  # type: ignore[misc]
    _added = 0

    def _info(self) -> Any:
        packed = datasets.Value("large_binary")
        return evaluate.MetricInfo(
            description="Scores an LLM judge against labels: verdicts, diagnoses or pass and fail.",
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

    def add_batch(
        self, *, predictions: Any = None, references: Any = None, columns: Any = None
    ) -> None:
        """Add predictions and their references."""
        batch = read_batch(predictions, references, columns)
        labels = {name: batch.labels.get(name) or [None] * len(batch) for name in REFERENCE_COLUMNS}
        super().add(prediction=_pack(batch.replies), reference=_pack(labels))
        self._added += len(batch)

    def compute(
        self,
        *,
        predictions: Any = None,
        references: Any = None,
        panel: Any = None,
        prompt: Any = None,
        taxonomy: Any = None,
        columns: Any = None,
        **reading: Any,
    ) -> dict[str, Any] | None:
        """Score these predictions and all that were added. Only process 0 gets the result."""
        # Checked first, so that a mistyped option costs none of the added predictions.
        options = checked_reading(reading), open_panel(panel), prompt, taxonomy
        if self.num_process == 1 and self.writer is None:
            return score_batch(read_batch(predictions, references, columns), *options)
        if predictions is not None or references is not None:
            self.add_batch(predictions=predictions, references=references, columns=columns)
        elif self.writer is None:  # a process with nothing to add must still meet the others
            self.add_batch(predictions=[], references=[])
        self._added = 0
        gathered = super().compute()
        return gathered and score_batch(gathered["batch"], *options)

    def _compute(self, *, predictions: list[bytes], references: list[bytes]) -> dict[str, Any]:
        joined = Batch({}, {name: [] for name in REFERENCE_COLUMNS})
        for replies, labels in zip(predictions, references, strict=True):
            batch = Batch(orjson.loads(replies), orjson.loads(labels))
            if not len(batch):
                continue
            if len(joined) and batch.replies.keys() != joined.replies.keys():
                raise InputError("Every batch of predictions must come from the same judges.")
            for judge, said in batch.replies.items():
                unpacked = (one if isinstance(one, str) else (one[0], one[1]) for one in said)
                joined.replies.setdefault(judge, []).extend(unpacked)
            for name, cells in batch.labels.items():
                joined.labels[name] += cells
        return {"batch": joined}


def _pack(columns: dict[str, list[Any]]) -> bytes:
    try:
        return orjson.dumps(columns, option=orjson.OPT_SERIALIZE_NUMPY)
    except TypeError as error:
        raise InputError(f"Predictions and references must be plain data: {error}.") from error
