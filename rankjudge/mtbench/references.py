"""Which reference answer, if any, the judge sees with each question."""

from collections.abc import Sequence
from pathlib import Path

from rankjudge.core.errors import InputError
from rankjudge.core.text import counted, digest
from rankjudge.mtbench.folder import Bench
from rankjudge.mtbench.names import find_name
from rankjudge.readers.fastchat import Answers, BenchQuestion
from rankjudge.readers.table_files import local_path

_GUIDED = ("math", "reasoning", "coding")
_UNGUIDED = ("writing", "roleplay", "extraction", "stem", "humanities")
# Hashes of the GPT-4 references that FastChat's users report as wrong (its pull request 3158).
_REPORTED_WRONG = {"d24ed53d", "7ec1b780", "d0bd39d8", "3e777727", "d364e563", "f9adbdad"}
_REPORTED_WRONG |= {"d2a170a8", "af4e6877", "5060a8c4", "f9dce17c", "dd464300", "fb788778"}
_REPORTED_WRONG |= {"aac8a3b2"}


def takes_reference(question: BenchQuestion) -> bool:
    """All questions do, apart from those in MT-Bench's five categories that go without."""
    return (question.category or "").lower() not in _UNGUIDED


def find_references(
    bench: Bench, questions: Sequence[BenchQuestion], judge: str, chosen: str | Path | None = None
) -> tuple[Answers, list[str]]:
    """References by question key, and notes.

    The `chosen` name or file comes first, then the folder's file, then a question's own field.
    """
    files = bench.files("reference_answer")
    usual = files.get(judge) or files.get("gpt-4")
    if not usual and len(files) == 1:
        (usual,) = files.values()
    if files and not usual and not chosen:
        raise InputError(f"Choose the references with --reference: {', '.join(files)} or none.")
    paths = [usual] if usual else []
    if chosen and local_path(chosen).is_file():
        paths.append(local_path(chosen))
    elif chosen and (not files or str(chosen).endswith(".jsonl")):
        raise InputError(f"--reference {chosen}: no such file.")
    elif chosen:
        paths.append(files[find_name(str(chosen), files, "references")])

    found = {q.key: q.reference for q in questions if q.reference and takes_reference(q)}
    for path in paths:
        found |= {key: turns for key, turns in bench.read_answers(path).items() if turns}
    notes = []
    if wrong := [q.key for q in questions if digest(found.get(q.key))[:8] in _REPORTED_WRONG]:
        notes.append(
            f"FastChat's references are reported to be wrong for question {', '.join(wrong)}. "
            "--reference FILE replaces those that FILE has."
        )
    guided = (q for q in questions if (q.category or "").lower() in _GUIDED)
    if lacking := sum(len(found.get(q.key, ())) < len(q.turns) for q in guided):
        notes.append(
            f"A reference is lacking for {counted(lacking, 'question')} on math, reasoning or "
            "coding. With --reference self, the judge first solves them alone."
        )
    return found, notes
