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
    """Put the questions to a model."""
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
    """Grade the models' answers, or compare them in pairs."""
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
    """Print mean scores, or win rates and Elo, by turn and category."""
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
    """Print how often judges and humans choose the same winner."""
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
