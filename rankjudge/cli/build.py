"""`rankjudge build`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from rankjudge.cli import options, output
from rankjudge.cli.tables import print_table

if TYPE_CHECKING:
    from rankjudge.generation.results import BuildResult

_CALLS = {
    "mirrored": "A base takes four calls, and each of its pairs one. A repair adds two or more.",
    "paper": "A new pair takes six calls. A repair adds two to four, a replacement six.",
    "logs": "A log takes one call, a sound one a second, and each flaw one more. "
    "This counts every log as sound, and no repair.",
}


def build(
    docs: Annotated[
        list[str],
        typer.Argument(help="Files, folders, Hub datasets, or `ml`, `med` and `fin`; or logs."),
    ],
    generators: Annotated[
        list[str], typer.Option("--generator", metavar="MODEL", help="Repeat to mix several.")
    ],
    out: Annotated[Path, typer.Option(help="The run folder.")],
    pairs: Annotated[
        int | None,
        typer.Option(min=1, help="Verified pairs to make. With --logs: stop at this many flaws."),
    ] = None,
    logs: Annotated[
        bool, typer.Option("--logs", help="The files are real conversations: plant flaws in them.")
    ] = False,
    planting: Annotated[
        Literal["mirrored", "paper"] | None,
        typer.Option(
            help="Edit sound conversations into twins, or write each flaw as the paper does.",
            show_default="mirrored, or what the folder was begun with",
        ),
    ] = None,
    pairs_per_base: Annotated[
        int | None,
        typer.Option(
            min=1,
            help="Pairs from two sound conversations, or flaws from one log. More is cheaper.",
            show_default="6, or 3 with --logs",
        ),
    ] = None,
    language: Annotated[
        str | None, typer.Option(help="Of the conversations.", show_default="the document's")
    ] = None,
    verifier: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Default: the first generator.")
    ] = None,
    taxonomy: Annotated[
        Path | None,
        typer.Option(
            help="A file of your own failure types, or `agent` or `default`.",
            show_default="agent for logs with tool calls",
        ),
    ] = None,
    column: Annotated[
        list[str] | None,
        typer.Option(help="The text column of tables. With --logs: OURS=THEIRS, repeatable."),
    ] = None,
    domain: Annotated[
        str | None, typer.Option(help="One domain name for all documents or logs.")
    ] = None,
    passage_words: Annotated[
        int | None,
        typer.Option(
            min=50,
            help="Split longer documents into passages.",
            show_default="12000, or 1500 with --planting paper",
        ),
    ] = None,
    rounds: Annotated[
        tuple[int, int], typer.Option(help="The fewest and the most rounds in a conversation.")
    ] = (3, 7),
    max_repairs: Annotated[int, typer.Option(min=0, help="Repairs of one candidate.")] = 2,
    max_candidates: Annotated[int, typer.Option(min=1, help="Candidates tried for one pair.")] = 3,
    avoid: Annotated[
        list[str] | None,
        typer.Option(metavar="TYPE=PHRASE", help="Reject a flaw of that type that says this."),
    ] = None,
    seed: options.Seed = 0,
    concurrency: options.Concurrency = None,
    max_cost: options.MaxCost = None,
    batch: options.Batch = False,
    wait: options.Wait = None,
    dry_run: options.DryRun = False,
    as_json: output.JsonFlag = False,
) -> None:
    """Turn documents or real logs into conversations with one planted, verified flaw.

    Documents are text, Markdown, reStructuredText, PDF, DOCX or HTML files (200 MB each; a scan
    needs OCR first), or the rows of a table or Hub dataset (2 GB). One may hold 50 million
    characters. A row's text is in `text`, `content`, `document`, `body` or `context`; rows that
    share a `document_id`, `doc_id` or `id` are passages of one document. Other ids are paths inside
    the given folder, so moving it changes nothing. A local path wins over a Hub id or a corpus.
    Passages have up to 12,000 words (1,500 with the paper's planting), and 8 bytes count as at
    least one word.

    Documents go to the models' services, so a folder's hidden files, lock files, runs, releases,
    dependency folders, linked folders and links that lead outside are never read. Empty documents
    and duplicates are skipped, and an unreadable file stops the command.

    A domain is the first of `--domain`, the row's `domain`, the corpus, the first sub-folder, the
    folder's name if several are given, and `general`. Domains get equal shares of the pairs, but
    one with little text gets only its proportion.

    `ml`, `med` and `fin` are the paper's corpora, which are never split: RPC-Bench (abstracts with
    ten questions), `qiaojin/PubMedQA` and `jlohding/sp500-edgar-10k` (the starts of items 1, 1A and
    7). Their downloads have been tested against a stand-in only.
    A local table with a corpus's columns is read as that corpus, unless `--column` names one.

    Building again in the same folder makes only what is missing:

    - A larger `--pairs` adds pairs, also on added documents; a smaller one removes the later pairs.
    - An edited or removed document has its pairs made anew. With the paper's planting, adding or
      removing one remakes most of its domain.
    - Another verifier, or more repairs, redoes the checks that change. Another seed, generator,
      taxonomy or `--pairs-per-base` may remake every pair.
    - Pairs that leave take their matches along, and the earlier tables stay under `replaced/`.
      `--dry-run` says how many may leave, and a stopped build removes none.
    """
    from rankjudge.generation import run

    stock: dict[str, list[str]] = {}
    for entry in avoid or ():
        failure_type, _, phrase = entry.partition("=")
        stock.setdefault(failure_type.strip(), []).append(phrase)
    result = run.build(
        () if logs else docs,
        logs=docs if logs else (),
        generator=[options.model_argument(model) for model in generators],
        verifier=options.model_argument(verifier) if verifier else None,
        pairs=pairs,
        out=out,
        taxonomy=taxonomy,
        planting=planting,
        pairs_per_base=pairs_per_base,
        language=language,
        column=column[-1] if column and not logs else None,
        columns=options.column_names(column) if logs else None,
        domain=domain,
        passage_words=passage_words,
        rounds=rounds,
        max_repairs=max_repairs,
        max_candidates=max_candidates,
        avoid=stock,
        seed=seed,
        concurrency=concurrency,
        max_cost=max_cost,
        batch=batch,
        wait=wait,
        dry_run=dry_run,
    )
    if not as_json:
        (print_estimate if dry_run else print_cascade)(result)
    output.conclude(result, dry_run, as_json)


def print_cascade(result: "BuildResult") -> None:
    from rankjudge.generation.cascade import cascade

    groups = (None, "domain", "failure_type")
    if rows := [row for by in groups for row in cascade(result.verification, by)]:
        print_table(
            "Candidates that passed each check" + " so far" * bool(result.unfinished),
            ["", *(name.capitalize() for name in list(rows[0])[1:])],
            (list(row.values()) for row in rows),
        )
    output.say(result.summary())


def print_estimate(result: "BuildResult") -> None:
    wanted = "flaws" if result.planting == "logs" else "pairs"
    print_table(
        f"Estimate for {result.unfinished} more {wanted}",
        ["Model", "Calls", "Prompt tokens", "Completion tokens", "Cost"],
        (
            [
                model,
                *(f"{plan[name]:,}" for name in ("calls", "prompt_tokens", "completion_tokens")),
                "no price given" if plan["cost_usd"] is None else f"${plan['cost_usd']:,.2f}",
            ]
            for model, plan in (result.estimate or {}).items()
        ),
    )
    output.say(f"{_CALLS[result.planting]} A model's thinking adds completion tokens.")
