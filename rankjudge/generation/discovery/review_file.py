"""The taxonomy file that the user reviews."""

from collections.abc import Sequence
from itertools import count
from pathlib import Path
from textwrap import wrap

import yaml
from pydantic import BaseModel

from rankjudge.core.taxonomy import Taxonomy
from rankjudge.generation.discovery.proposals import Proposal
from rankjudge.readers.files import write_file

EXAMPLES = 5
_INTRODUCTION = (
    "The types marked PROPOSED were labelled and merged by a model. Read the evidence, delete or "
    "reword them as you see fit, then pass this file to: rankjudge build --taxonomy"
)


def write_review_file(folder: Path, taxonomy: Taxonomy, proposals: Sequence[Proposal]) -> Path:
    """An earlier file that differs may hold the user's review, so it stays beside the new one."""
    parts = [_comment(_INTRODUCTION), "failure_types:\n", *map(_entry, taxonomy.failure_types)]
    for proposal in proposals:
        # Evidence goes in comments, so that no log reaches a release through its taxonomy.
        parts += ["\n", _comment(f"PROPOSED, from {proposal.dialogues} dialogues:")]
        for finding in proposal.evidence[:EXAMPLES]:
            quote = f' "{finding.quote}"' if finding.quote else ""
            place = f"{finding.dialogue}, round {finding.round}"
            parts.append(_comment(f"* {place}: {finding.what_went_wrong}{quote}"))
        parts.append(_entry(proposal.failure))
    parts += ["\nuser_behaviors:\n", *map(_entry, taxonomy.user_behaviors)]
    content = "".join(parts).encode()
    paths = (folder / f"taxonomy{'' if n == 1 else f'-{n}'}.yaml" for n in count(1))
    path = next(path for path in paths if not path.exists() or path.read_bytes() == content)
    write_file(path, content)
    return path


def _entry(entry: BaseModel) -> str:
    fields = entry.model_dump(mode="json", exclude_defaults=True)
    return yaml.safe_dump([fields], sort_keys=False, allow_unicode=True, width=96)


def _comment(text: str) -> str:
    printable = "".join(character if character.isprintable() else " " for character in text)
    return "".join(f"# {line}\n" for line in wrap(printable, 98, subsequent_indent="  "))
