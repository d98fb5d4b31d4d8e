"""The one runner: judges and items in, judgments out."""

import uuid
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pkgutil import resolve_name

from rankjudge.core.records import Item, Judgment
from rankjudge.core.taxonomy import Taxonomy
from rankjudge.judging.adapters import unseen_by
from rankjudge.judging.judges import Judge, Jury
from rankjudge.judging.kinds.base import Answerer, Judged, OneJudge
from rankjudge.judging.kinds.jury import JuryVote
from rankjudge.judging.selection import sample_with_twins
from rankjudge.judging.wording import JudgePrompts, Recent, Wording
from rankjudge.models.blocking import for_each, run_blocking
from rankjudge.models.caller import Caller
from rankjudge.models.running import Work, working

TRIAL = 10  # items on which a judge shows that its replies can be read


@dataclass(frozen=True)
class Outcome:
    """One judge's judgments. An item that still awaits a reply is not among them."""

    answerer: Answerer
    judged: Judged
    unreadable: Judgment | None = None  # one of the first replies, if most were so and it stopped


def answerer(
    judge: Judge | Jury, wording: Callable[[Judge], Wording], jury: type[JuryVote] = JuryVote
) -> Answerer:
    def of_kind(one: Judge) -> OneJudge:
        found: OneJudge = resolve_name(one.kind.answerer)(one, wording(one))
        return found

    return (
        jury(judge, list(map(of_kind, judge.members)))
        if isinstance(judge, Jury)
        else of_kind(judge)
    )


def answerers(
    judges: Iterable[Judge | Jury], taxonomy: Taxonomy, items: Iterable[Item]
) -> list[Answerer]:
    """With our prompts or their own, and checked so that a fault shows before any is paid."""
    recent, run_id = Recent(), uuid.uuid4().hex
    ready = [answerer(j, lambda one: JudgePrompts(one, taxonomy, recent, run_id)) for j in judges]
    for item in {(item.generator, item.is_pair): item for item in items}.values():
        for one in ready:
            one.check(item)
    return ready


def items_for(judge: Judge | Jury, items: Sequence[Item], seed: int) -> list[Item]:
    """Those that it was not trained on, or a sample of them if it has a `limit`."""
    limit = min((one.limit for one in judge.members if one.limit), default=None)
    return sample_with_twins(unseen_by(judge.members, items), limit, seed)


def run_judges(
    judges: Sequence[Answerer],
    items: Sequence[Item],
    caller: Caller,
    *,
    progress: bool = False,
    keep_going: bool = False,
    seed: int = 0,
) -> list[Outcome]:
    """In the order of `judges`, each with its items in order of id."""
    # Items on one document go together, which prompt caches reward.
    asked = [
        sorted(items_for(one.judge, items, seed), key=lambda item: (item.context, item.item_id))
        for one in judges
    ]
    outcomes: dict[int, Outcome] = {}

    async def run() -> None:
        async with working(caller, "Judging", sum(map(len, asked)), progress) as work:

            async def run_one(number: int) -> None:
                outcomes[number] = await judge_items(
                    work, judges[number], asked[number], keep_going
                )

            await for_each(range(len(judges)), run_one, len(judges))

    run_blocking(run())
    return [outcomes[number] for number in range(len(judges))]


async def judge_items(
    work: Work, judge: Answerer, items: Sequence[Item], keep_going: bool = True
) -> Outcome:
    """For a stage that has other work under the same caller."""

    async def judged(item: Item) -> tuple[Item, list[Judgment]]:
        return item, await judge.judgments(item, work.caller)

    on_trial = not keep_going and len(items) > TRIAL and judge.is_unproven(items[0])
    first = TRIAL if on_trial else 0
    done = (await work.each(items[:first], judged, judge.judge.members)).done
    replies = [one for _, judgments in done for one in judgments if one.status != "error"]
    unreadable = [one for one in replies if one.status == "invalid"]
    stops = 2 * len(unreadable) > max(len(replies), TRIAL // 2)
    if not stops:
        done += (await work.each(items[first:], judged, judge.judge.members)).done
    done.sort(key=lambda one: one[0].item_id)
    return Outcome(judge, judge.settled(done), unreadable[0] if stops else None)


def stopped_note(judge: str, example: Judgment) -> str:
    reply = " ".join((example.reply or "").split())
    shown = reply if len(reply) <= 400 else f"{reply[:150]} … {reply[-250:]}"
    return (
        f"{judge} was stopped, because most of its first replies cannot be read. In this one, "
        f"{example.error}: {shown!r}. Give its own words for pass and fail, as in --judge "
        "'{model: MODEL, pass_fail: [SAFE, UNSAFE]}'; or a `pattern` that finds the answer, its "
        "`scale`, or what it `answers` (pass_fail, score, verdict or diagnosis). Stored replies "
        "are then read again."
    )
