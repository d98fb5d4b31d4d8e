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
    """Rank judges by Bradley-Terry Elo, or on singles by their error rates."""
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
