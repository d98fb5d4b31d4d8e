"""`rankjudge mtbench answer|judge|results|agreement`, with FastChat's flags."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer.core import TyperCommand

from rankjudge.cli import options, output
from rankjudge.core.errors import InputError

if TYPE_CHECKING:
    from rankjudge.mtbench.row_files import RunResult

app = typer.Typer(help="Judge your own chatbots, as MT-Bench does.", no_args_is_help=True)


def _option(help: str, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, help=help, **settings)


Mode = Literal["single", "pairwise-baseline", "pairwise-all"]
Folder = Annotated[
    Path | None, typer.Argument(help="The folder with question.jsonl. Default: data/BENCH_NAME.")
]
BenchName = Annotated[str | None, _option("A folder under data/. Default: mt_bench.")]
ModelList = Annotated[list[str] | None, _option("Only these models.", metavar="NAME...")]
ApiBase = Annotated[str | None, _option("The server for a bare model name.", metavar="URL")]
Parallel = Annotated[int | None, _option("Calls in flight.", "--parallel", "--concurrency", min=1)]


class _TakesLists(TyperCommand):
    """Reads `--model-list a b` as `--model-list a --model-list b`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        lists = {name for option in self.params if option.multiple for name in option.opts}
        spread: list[str] = []
        flag = None
        for word in args:
            if word.startswith("-"):
                flag = word.partition("=")[0]
            elif flag in lists and spread[-1] != flag:
                spread.append(flag)
            spread.append(word)
        return super().parse_args(ctx, spread)


@app.command()
def answer(
    context: typer.Context,
    folder: Folder = None,
    bench_name: BenchName = None,
    model: Annotated[str | None, _option("A MODEL, or a bare name at OpenAI or a server.")] = None,
    model_path: Annotated[str | None, _option("The same as --model local:PATH.")] = None,
    model_id: Annotated[str | None, _option("The model's name in the folder.")] = None,
    answer_file: Annotated[Path | None, _option("Default: model_answer/NAME.jsonl.")] = None,
    system_message: Annotated[
        str | None, _option("'' for none. Default: FastChat's, or a local model's own.")
    ] = None,
    dtype: Annotated[str | None, _option("Local: float32, float16 or bfloat16.")] = None,
    revision: Annotated[str | None, _option("Local: a branch, tag or commit on the Hub.")] = None,
    num_choices: Annotated[int, _option("Answers to each question.", min=1)] = 1,
    force_temperature: Annotated[float | None, _option("Default: by category.", min=0)] = None,
    max_tokens: Annotated[
        int | None,
        _option("For each turn. Default: 1024.", "--max-tokens", "--max-new-token", min=1),
    ] = None,
    question_begin: Annotated[int | None, _option("The first position, from 0.")] = None,
    question_end: Annotated[int | None, _option("The position to stop before.")] = None,
    openai_api_base: ApiBase = None,
    concurrency: Parallel = None,
    max_cost: options.MaxCost = None,
    batch: options.Batch = False,
    wait: options.Wait = None,
    dry_run: options.DryRun = False,
    as_json: output.JsonFlag = False,
) -> None:
    """Put the questions to a model.

    The temperature is a question's `required_temperature`; else 0 for math, reasoning, coding and
    extraction, 0.1 for stem and humanities, and 0.7 for the rest. An answer that reaches the token
    limit is kept as cut, and a failed call writes no row. Of several choices, the first is judged.
    A `batch:` model needs a round of requests for each turn.

    A model whose stored answers had no system message goes on without one. Stored answers are
    reused if a server gets new weights under the old name, so give those a new `--model-id`.
    """
    from rankjudge import mtbench

    if bool(model) == bool(model_path):
        raise InputError("Give either --model or --model-path.")
    given = options.model_argument(model or f"local:{model_path}")
    result = mtbench.answer(**_keywords(context, "model", "model_path"), model=given)
    _finish(result, "answers", dry_run, as_json)


@app.command(cls=_TakesLists)
def judge(
    context: typer.Context,
    folder: Folder = None,
    bench_name: BenchName = None,
    judge_model: Annotated[str | None, _option("A MODEL, or a bare name.")] = None,
    mode: Annotated[Mode, _option("Grade each answer, or compare two.")] = "single",
    model_list: ModelList = None,
    baseline_model: Annotated[str, _option("For pairwise-baseline.")] = "gpt-3.5-turbo",
    first_n: Annotated[int | None, _option("Only the first N questions.", min=1)] = None,
    judge_file: Annotated[Path | None, _option("Your own judge_prompts.jsonl.")] = None,
    reference: Annotated[
        str | None, _option("A name in reference_answer/, a file, `self` or `none`.")
    ] = None,
    random_order: Annotated[
        bool, _option("Play one game in a random order, not both.", "--random-order")
    ] = False,
    few_shot: Annotated[bool, _option("Show the judge three examples.", "--few-shot")] = False,
    chain_of_thought: Annotated[
        bool, _option("Have the judge work out its own answer first.", "--chain-of-thought")
    ] = False,
    seed: options.Seed = 0,
    output_file: Annotated[Path | None, _option("Default: in model_judgment/.")] = None,
    max_tokens: Annotated[int | None, _option("For each of the judge's replies.", min=1)] = None,
    openai_api_base: ApiBase = None,
    concurrency: Parallel = None,
    max_cost: options.MaxCost = None,
    batch: options.Batch = False,
    wait: options.Wait = None,
    dry_run: options.DryRun = False,
    as_json: output.JsonFlag = False,
) -> None:
    """Grade the models' answers, or compare them in pairs.

    A later turn is judged with the whole conversation up to it, at temperature 0. The verdict is
    the last marker that the judge neither thinks nor quotes. A judge that gives none is asked once
    more; if that fails, or its reply is cut, the row has `score` -1 or the winner `error`. A higher
    limit asks again only for the cut ones.

    The pairwise modes also take a baseline or a reward model. A jury gives its median grade, or its
    commonest verdict; a split vote is a tie.

    References come from `reference_answer/` (the judge's own file, else `gpt-4.jsonl`, else the
    only one), and then from a question's `reference`. With `self`, the judge first answers alone.
    That and the question's field pass over writing, roleplay, extraction, stem and humanities.

    A `judge_prompts.jsonl` in the folder or its parent is used, unless `--few-shot` or
    `--chain-of-thought` is given. Rows have `name`, `system_prompt` and `prompt_template`. The
    names are `single-v1` and `pair-v2`, or with a reference `single-math-v1` and `pair-math-v1`,
    each with `-multi-turn` after turn 1. The variables are `{question}` and `{answer}`, or
    `{answer_a}` and `{answer_b}`, with `_1` and `_2` after turn 1, and `{ref_answer_1}` and
    `{ref_answer_2}`. From turn 3, `_2` is the judged turn and those between join the `_1` answers.
    """
    from rankjudge import mtbench

    given = judge_model and options.model_argument(judge_model)
    result = mtbench.judge(**_keywords(context, "judge_model"), judge_model=given)
    _finish(result, "judgments", dry_run, as_json)


@app.command(cls=_TakesLists)
def results(
    context: typer.Context,
    folder: Folder = None,
    bench_name: BenchName = None,
    input_file: Annotated[
        Path | None, _option("Judgments, or votes with model_a, model_b and winner.")
    ] = None,
    judge_model: Annotated[str | None, _option("Default: the only one, or gpt-4.")] = None,
    mode: Annotated[Mode | None, _option("Default: single if there are grades.")] = None,
    baseline_model: Annotated[str | None, _option("Count only this model's battles.")] = None,
    model_list: ModelList = None,
    length_control: Annotated[
        bool, _option("Rate as if both answers were equally long.", "--length-control")
    ] = False,
    chart: Annotated[Path | None, _option("Also write a chart.", metavar="FILE.html")] = None,
    column: options.Columns = None,
    as_json: output.JsonFlag = False,
) -> None:
    """Print mean scores, or win rates and Elo, by turn and category.

    Each judge and match counts once: the last usable judgment of the questions and answers that are
    in the folder now. FastChat's rows record no wording, so a reworded question does not show in
    them. `--model-list` chooses rows and changes no figure.

    Elo averages 1500, with a tie as half a win. `ci95` is the half-width of a sandwich interval,
    clustered by question. Where one side won every battle across a gap (`unbeaten`, `winless`,
    `unbounded`), those who met share one added draw. `disconnected` groups cannot be compared.

    `--length-control` adds (a - b) / (a + b) of the answers' lengths to the fit, with a weak prior;
    `length_elo` is the gain from being twice as long. Lengths are the columns `length_a` and
    `length_b`, or else the characters of the folder's answers.
    """
    from rankjudge import mtbench
    from rankjudge.cli.mtbench_tables import print_results

    columns = options.column_names(column)
    result = mtbench.results(**_keywords(context, "chart", "column"), columns=columns)
    if chart:
        result.write_chart(chart)
    output.print_json(result.to_dict()) if as_json else print_results(result)
    output.tell(*result.notes)
    if chart:
        output.tell(f"The chart is in {chart}.")


@app.command(cls=_TakesLists)
def agreement(
    votefiles: Annotated[list[Path], _option("Votes or judgments.", metavar="FILE...")],
    judges: Annotated[
        list[str] | None, _option("Only these kinds of voter.", metavar="KIND...")
    ] = None,
    humans: Annotated[
        list[str] | None, _option("Who is human. Default: 'expert_*'.", metavar="PATTERN...")
    ] = None,
    column: options.Columns = None,
    as_json: output.JsonFlag = False,
) -> None:
    """Print how often judges and humans choose the same winner.

    Files hold votes (`question_id`, `model_a`, `model_b`, `winner`, `judge`, `turn`) or judgments.
    Grades vote for the higher score, and a judgment without a verdict agrees with nobody. "Without
    ties" drops a comparison in which either voter tied.

    Humans are one kind of voter, as are `author_*` and `arena_user_*`; every other voter is its
    own, up to 200. Kappa is Cohen's, over both orders of the two models. The last table bands pairs
    of models by their win-rate gap in the second kind's votes.
    """
    from rankjudge import mtbench
    from rankjudge.cli.mtbench_tables import print_agreement

    result = mtbench.agreement(
        votefiles,
        judges=judges or (),
        humans=humans or mtbench.EXPERTS,
        columns=options.column_names(column),
    )
    output.print_json(result.to_dict()) if as_json else print_agreement(result)
    output.tell(*result.notes)


def _keywords(context: typer.Context, *own: str) -> dict[str, Any]:
    """The options that were given, each of which is a keyword of the command's function."""
    given = {name: value for name, value in context.params.items() if value is not None}
    if name := given.pop("bench_name", None):
        if "folder" in given:
            raise InputError("Give either a folder or --bench-name.")
        given["folder"] = Path("data", name)
    return {name: value for name, value in given.items() if name not in ("as_json", *own)}


def _finish(result: "RunResult", rows: str, dry_run: bool, as_json: bool) -> None:
    if result.rows and not as_json:
        total = result.rows + result.unfinished
        output.say(f"{result.rows:,} of {total:,} {rows} are in {result.file}.")
    output.conclude(result, dry_run, as_json)
