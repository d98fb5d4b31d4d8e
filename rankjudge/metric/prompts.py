"""The prompt that `rankjudge judge` uses, for people who call their judge themselves."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rankjudge.core.conversations import Message
from rankjudge.core.taxonomy import Taxonomy
from rankjudge.judging.judges import Judge
from rankjudge.judging.wording import JudgePrompts
from rankjudge.readers.sources import open_items


def judge_messages(
    pairs: Any, *, taxonomy: str | Path | None = None, columns: Mapping[str, str] | None = None
) -> list[list[Message]]:
    """The chat messages that ask a judge about each pair or single of a table or a SOURCE."""
    opened = open_items(pairs, taxonomy, columns)
    wording = questions(opened.taxonomy)
    return [wording.first_request(item).messages for item in opened.items]


def questions(taxonomy: Taxonomy, prompt: str | Path = "default") -> JudgePrompts:
    file = None if prompt == "default" else Path(prompt)
    return JudgePrompts(Judge(model="python:predictions", prompt=file), taxonomy)
