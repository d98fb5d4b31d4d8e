"""A folder's answers as items, and a judge made ready to judge them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from rankjudge.core.conversations import conversation
from rankjudge.core.errors import InputError
from rankjudge.core.records import Answer, Item, Judgment
from rankjudge.core.text import counted
from rankjudge.judging.judges import Judge, Jury
from rankjudge.judging.kinds.jury import JuryVote
from rankjudge.judging.runner import answerer
from rankjudge.mtbench.folder import Bench
from rankjudge.mtbench.names import file_name
from rankjudge.mtbench.references import find_references, takes_reference
from rankjudge.mtbench.wording import BenchWording
from rankjudge.readers.fastchat import BenchQuestion


@dataclass(frozen=True, kw_only=True)
class BenchItem(Item):
    """A question up to one turn, with the answers of one model or of two."""

    question: BenchQuestion
    turn: int
    models: tuple[str, ...]


class BenchJury(JuryVote):
    """The median grade, or the commonest verdict. A tie is a vote, and a split is a tie."""

    def authors(self, item: Item) -> Sequence[str]:
        assert isinstance(item, BenchItem)
        return item.models

    def vote(self, ballots: Sequence[Judgment]) -> Judgment:
        if not (answers := [ballot.answer for ballot in ballots if ballot.answer.verdict]):
            return super().vote(ballots)
        (leader, votes), *others = Counter(one.verdict for one in answers).most_common()
        return Judgment("ok", Answer("tie" if others and others[0][1] == votes else leader))


class BenchJudging:
    """What `mtbench judge` and `bias` share, so that they make the same requests."""

    def __init__(
        self,
        bench: Bench,
        judge: Judge | Jury,
        questions: Sequence[BenchQuestion],
        reference: str | Path | None = None,
        judge_file: str | Path | None = None,
        **variants: bool,
    ) -> None:
        self.bench, self.judge, self.name = bench, judge, file_name(judge)
        self._questions, self.notes = questions, list[str]()
        reads = any(member.kind.writes for member in judge.members)
        if reference == "self" and (isinstance(judge, Jury) or not reads):
            raise InputError("--reference self needs one language model as the judge.")
        if reads and not judge_file and not any(variants.values()):
            paths = ((bench.path / up / "judge_prompts.jsonl").resolve() for up in (".", ".."))
            judge_file = next(filter(Path.is_file, paths), None)
            self.notes += [f"The prompts are those of {judge_file}."] * bool(judge_file)
        self.wording = BenchWording(judge_file, **variants)
        self.reference = reference if reads else "none"
        if self.reference == "self":  # stand-ins, until the judge has solved them
            unsolved = filter(takes_reference, questions)
            self.wording.references = {q.key: ("...",) * len(q.turns) for q in unsolved}
        elif self.reference != "none":
            self.wording.references, notes = find_references(bench, questions, self.name, reference)
            self.notes += notes
        self.answerer = answerer(judge, lambda _: self.wording, BenchJury)

    def items(self, lineups: Sequence[tuple[str, ...]]) -> list[BenchItem]:
        """One for each turn that all of a line-up answered, if the judge may judge it."""
        items = []
        for question in self._questions:
            for models in lineups:
                answers = [self.bench.answers(model).get(question.key, ()) for model in models]
                items += [
                    BenchItem(
                        repr((question.key, turn, models)),
                        tuple(conversation(question.turns[:turn], side) for side in answers),
                        document_id=question.key,
                        question=question,
                        turn=turn,
                        models=models,
                    )
                    for turn in range(1, min(len(question.turns), *map(len, answers)) + 1)
                ]
        notes = []
        for model in sorted({model for models in lineups for model in models}):
            answered = self.bench.answers(model)
            if count := sum(len(q.turns[len(answered.get(q.key, ())) :]) for q in self._questions):
                notes.append(
                    f"Not judged: {counted(count, 'turn')} for which {model} has no answer, a "
                    "failed one, or one to an earlier wording."
                )
        judge = self.judge
        kept = [item for item in items if isinstance(judge, Judge) or judge.seated(item.models)]
        if left := len(items) - len(kept):
            notes.append(
                f"Not judged: {counted(left, 'turn')} with a model of every jury member's family."
            )
        self.notes[:0] = [note for note in notes if note not in self.notes]
        return kept

    def check(self, items: Iterable[BenchItem]) -> None:
        """So that a fault in a user's prompt shows before anything is paid."""
        for item in items if self.wording.file else ():
            self.answerer.check(item)

    def stores(self, *beside: Path) -> list[Path]:
        """Every judge's replies: a judge under another name, or on a jury, has paid for some."""
        folders = {self.bench.path / "model_judgment", *beside}
        return sorted(store for folder in folders for store in folder.glob("replies/*/"))


def unusable_notes(judged: Sequence[tuple[Item, Sequence[Judgment]]]) -> list[str]:
    counts = Counter(status for _, all_ in judged for status in {one.status for one in all_})
    causes = {
        "truncated": "did not fit the judge's limits. Raise its max_tokens or its context length; "
        "only these are then asked again",
        "invalid": "gave no usable verdict",
    }
    return [
        f"{counted(n, 'judgment')} {causes[s]}." for s, n in sorted(counts.items()) if s in causes
    ]
