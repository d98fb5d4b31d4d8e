"""Judge prompts: our own templates, or those of a user's `judge_prompts.jsonl`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from string import Formatter

from rankjudge.core.conversations import Message, conversation
from rankjudge.core.errors import InputError
from rankjudge.core.text import digest
from rankjudge.judging.prompt import Prompt
from rankjudge.mtbench.folder import Bench, Turns
from rankjudge.readers.tables import read_table

_TEMPLATES = Path(__file__).with_name("prompts")


@dataclass(frozen=True)
class JudgePrompt:
    name: str
    messages: list[Message]
    conversations: list[list[Message]]  # what it shows, for judges that read no prompt


class Prompts:
    """Ours, or with `judge_file` the user's."""

    def __init__(
        self,
        judge_file: str | Path | None = None,
        *,
        few_shot: bool = False,
        chain_of_thought: bool = False,
    ) -> None:
        self._variants = {"few_shot": few_shot, "chain_of_thought": chain_of_thought}
        self._ours = {kind: Prompt(_TEMPLATES / f"{kind}.jinja") for kind in ("single", "pair")}
        self._file = judge_file
        if judge_file and (few_shot or chain_of_thought):
            raise InputError(
                "--few-shot and --chain-of-thought change rankjudge's own prompts; "
                "with --judge-file, write them into that file."
            )
        self._theirs = _read(judge_file) if judge_file else {}
        sources = self._theirs or [prompt.hash for prompt in self._ours.values()]
        self.hash = digest([sources, self._variants])[:16]

    def render(self, turns: Turns, answers: Sequence[Turns], reference: Turns = ()) -> JudgePrompt:
        """The prompt for the last of `turns`: to grade one model's answers, or to compare two."""
        turn = len(turns)
        kind = "single" if len(answers) == 1 else "pair"
        guide = reference[turn - 1].strip() if len(reference) >= turn else ""
        multi = "-multi-turn" * (turn > 1)
        shown = [conversation(turns, side) for side in answers]
        if self._file:
            version = "math-v1" if guide else "v1" if kind == "single" else "v2"
            name = f"{kind}-{version}{multi}"
            return JudgePrompt(name, self._fill(name, turns, answers, reference), shown)
        speakers = ["Assistant"] if kind == "single" else ["Assistant A", "Assistant B"]
        messages = self._ours[kind].messages(
            turns=turns,
            conversations=[
                _transcript(turns, *side) for side in zip(answers, speakers, strict=True)
            ],
            reference=guide,
            **self._variants,
        )
        return JudgePrompt(f"{kind}-rankjudge{'-reference' * bool(guide)}{multi}", messages, shown)

    def _fill(
        self, name: str, turns: Turns, answers: Sequence[Turns], reference: Turns
    ) -> list[Message]:
        if name not in self._theirs:
            raise InputError(f"{self._file} has no prompt named {name}, which this run needs.")
        system, template, output_format = self._theirs[name]
        expected = "[[rating]]" if len(answers) == 1 else "[[A]]"
        if output_format not in (None, expected):
            raise InputError(f"{self._file}: the output_format of {name} must be {expected}.")
        values = _variables(turns, answers, reference)
        try:
            for _, field, _, _ in Formatter().parse(template):
                if field is not None and field not in values:
                    raise ValueError(f"{{{field}}} is not one of {', '.join(values)}")
            user = Message(role="user", content=template.format_map(values))
        except (ValueError, LookupError) as error:
            raise InputError(
                f"{self._file}, prompt {name}: {error}. Write a literal brace twice."
            ) from None
        return [Message(role="system", content=system), user] if system else [user]


def folder_prompts(bench: Bench) -> tuple[Path | None, list[str]]:
    """The `judge_prompts.jsonl` in the folder or its parent, if there is one, and a note."""
    for place in (bench.path, bench.path / ".."):
        if (path := (place / "judge_prompts.jsonl").resolve()).is_file():
            return path, [f"The prompts are those of {path}."]
    return None, []


def _read(path: str | Path) -> dict[str, tuple[str | None, str, str | None]]:
    table = read_table(path)
    table.require("name", "prompt_template")
    table.coded("prompt_template", required=True)
    columns = ("system_prompt", "prompt_template", "output_format")
    prompts = zip(*(table.text(column).to_pylist() for column in columns), strict=True)
    return dict(zip(table.names("name", required=True).to_pylist(), prompts, strict=True))


def _transcript(turns: Turns, answers: Turns, speaker: str) -> str:
    return "\n\n".join(
        f"[Turn {number}]\nUser: {turn}\n\n{speaker}: {answer}"
        for number, (turn, answer) in enumerate(zip(turns, answers, strict=False), 1)
    )


def _variables(turns: Turns, answers: Sequence[Turns], reference: Turns) -> dict[str, str]:
    """FastChat's templates have room for two turns, so any in between join the first answer."""
    last = len(turns) - 1
    values = {"question_1": turns[0], "question_2": turns[last]} if last else {"question": turns[0]}
    sides = dict(
        zip(["answer"] if len(answers) == 1 else ["answer_a", "answer_b"], answers, strict=True)
    )
    if len(reference) > last:
        sides["ref_answer"] = reference
    for name, side in sides.items():
        between = (f"\n\nUser: {turns[i]}\n\nAssistant: {side[i]}" for i in range(1, last))
        if last or name == "ref_answer":
            values |= {f"{name}_1": side[0] + "".join(between), f"{name}_2": side[last]}
        else:
            values[name] = side[0]
    return values
