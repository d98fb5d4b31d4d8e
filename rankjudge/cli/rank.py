"""`rankjudge rank`."""

from typing import Annotated

import typer

from rankjudge.cli import board, error_rates, options, output


def rank(
    sources: options.Sources,
    method: options.Method = "calibrated",
    trim: options.Trim = None,
    criterion: options.Criterion = None,
    labels: options.Labels = None,
    domains: Annotated[bool, typer.Option("--domains", help="Add a table per domain.")] = False,
    eip: Annotated[bool, typer.Option("--eip", help="Add the EIP cross-check.")] = False,
    part: options.Part = None,
    mistakes: options.Mistakes = False,
    column: options.Columns = None,
    as_json: output.JsonFlag = False,
) -> None:
    """Rank judges by Bradley-Terry Elo, or on singles by their error rates.

    A judge meets an item once across all the sources. Rows that agree count once, a scored row
    replaces an unscored one, and scored rows that disagree are refused. A run and its release may
    be given together: a judge whose URL the release removed is known by its results.

    A judge's `flags` come with a `reason` in words, and what cannot be estimated is null:

    - `unbeaten`, `winless`, `separated`: its results against all or some judges go one way. It is
      given one drawn match (40-0 counts as 40.5-0.5), so read its Elo as "this far out, or
      further". It neither shifts the other judges nor widens their intervals.
    - `disconnected`: no rated pair links the groups, so Elo and rank hold inside a `group` only.
    - `few_pairs`: asked under 100 pairs, and under half as many as another judge. It is called the
      best, or put on a Pareto front, only if a test shows it.
    - `failed_calls`, `truncated`: it has such matches.
    - `alone`, `no_informative_pair`, `unscored`: it has no Elo.

    Each domain's table has its own origin, so compare gaps across domains, not Elo. EIP is the
    paper's PageRank of judges and pairs, from 0 to 100, on the rated pairs that every judge was
    asked.
    """
    from rankjudge.leaderboard import rate

    ratings = rate(
        sources,
        method=method,
        trim=trim,
        criterion=criterion,
        labels=labels,
        part=part,
        columns=options.column_names(column),
    )
    wrong = error_rates.mistakes_in(ratings) if mistakes else {}
    if as_json:
        output.print_json(ratings.to_dict() | wrong)
        return
    board.print_board(ratings)
    if domains:
        board.print_domains(ratings)
    if eip:
        board.print_eip(ratings)
    if wrong:
        error_rates.print_mistakes(**wrong)
