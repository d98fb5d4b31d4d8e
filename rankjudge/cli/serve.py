"""`rankjudge serve`."""

from pathlib import Path
from typing import Annotated

import typer

from rankjudge.cli import options, output
from rankjudge.core.errors import needs_extra

Title = Annotated[str | None, typer.Option(help="The page's heading.")]


def serve(
    sources: Annotated[
        list[str] | None,
        typer.Argument(help="A SOURCE, or several for the Release menu.", show_default="starter"),
    ] = None,
    host: Annotated[
        str, typer.Option(help="The address to listen on. Off loopback, labelling is off.")
    ] = "127.0.0.1",
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="Default: the first free one from 7860.")
    ] = None,
    labels: options.Labels = None,
    title: Title = None,
    taxonomy: Annotated[
        Path | None, typer.Option(help="Failure types to label with: a file, or `agent`.")
    ] = None,
    column: options.Columns = None,
) -> None:
    """Serve the leaderboard, the analyses and the explorer, and label conversations."""
    with needs_extra("space", "Serving the leaderboard"):
        from rankjudge.space import app

    page = app.serve(
        sources or ["starter"],
        host=host,
        port=port,
        labels=labels,
        title=title,
        columns=options.column_names(column),
        taxonomy=taxonomy,
    )
    if host not in app.LOOPBACK:
        output.tell("Whoever can reach this address can read the pairs and their documents.")
    output.tell(f"Serving at {page.local_url} (Ctrl+C stops it)")
    page.block_thread()
