"""`rankjudge publish`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rankjudge.cli import output
from rankjudge.cli.serve import Title
from rankjudge.core.errors import InputError

if TYPE_CHECKING:
    from rankjudge.release.upload import Published

app = typer.Typer(
    help="Upload to the Hugging Face Hub, privately by default.", no_args_is_help=True
)

Repo = Annotated[str, typer.Option(metavar="OWNER/NAME", help="The Hub repository.")]
Public = Annotated[bool, typer.Option("--public", help="Let everyone read what is uploaded.")]


@app.command()
def dataset(
    release: Annotated[str, typer.Argument(help="A release folder, or `starter`.")],
    repo: Repo,
    public: Public = False,
    as_json: output.JsonFlag = False,
) -> None:
    """Publish a release as one commit with the tag vX.Y.Z. It contains your documents.

    It needs a write token, from `hf auth login` or `HF_TOKEN`. It uploads only the manifest's
    files, after checking them, and removes those of the previous release that this one lacks. Your
    own files stay, and so do earlier versions under their tags: it says when those hold text that
    you have withdrawn.

    A new repository is private without `--public`, and a public one is refused. A private one stays
    private, since its history would be exposed too. Another dataset's repository is refused, as is
    a version that exists with other content. After an interruption, run it again.

    Offline, `load_dataset(revision=TAG)` gives whichever version was cached last. To be sure, pass
    it the folder from `huggingface_hub.snapshot_download`.
    """
    from rankjudge.release.publish import publish_dataset

    print_published(publish_dataset(release, repo, public=public), as_json)


@app.command()
def metric(repo: Repo, public: Public = False, as_json: output.JsonFlag = False) -> None:
    """Publish the metric as a free static Space, which `evaluate.load` opens from its id."""
    from rankjudge.metric.publish import publish_metric

    print_published(publish_metric(repo, public=public), as_json)


@app.command()
def space(
    releases: Annotated[
        list[str] | None,
        typer.Argument(
            help="Hub ids to point at, or release folders to copy.", show_default="starter"
        ),
    ] = None,
    repo: Annotated[str | None, typer.Option(metavar="OWNER/NAME", help="The Space.")] = None,
    stage: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write the Space's folder; upload nothing.")
    ] = None,
    static: Annotated[
        bool, typer.Option("--static", help="Publish files that need no server, and no paid plan.")
    ] = False,
    title: Title = None,
    public: Public = False,
    as_json: output.JsonFlag = False,
) -> None:
    """Publish the leaderboard as a Space. It shows the releases' pairs and documents."""
    from rankjudge.space.publish import publish_space, stage_leaderboard

    sources = releases or ["starter"]
    if repo and not stage:
        published = publish_space(sources, repo, title=title, public=public, static=static)
        return print_published(published, as_json)
    if repo or not stage:
        raise InputError("Give either --repo to upload the Space, or --stage to only write it.")
    notes = stage_leaderboard(sources, stage.expanduser(), title, static)
    if as_json:
        output.print_json({"staged": str(stage), "notes": notes})
    else:
        app = "pip install -r requirements.txt && python app.py"
        output.say(f"Staged in {stage}. There: {'python -m http.server' if static else app}")
    output.tell(*notes)
    return None


@app.command()
def adapter(
    folder: Annotated[Path, typer.Argument(help="A folder under a probe's adapters/.")],
    repo: Repo,
    public: Public = False,
    as_json: output.JsonFlag = False,
) -> None:
    """Publish a probe's LoRA adapter with its card. It has learnt from your documents."""
    from rankjudge.probe.card import publish_adapter

    print_published(publish_adapter(folder, repo, public=public), as_json)


def print_published(result: "Published", as_json: bool) -> None:
    if as_json:
        output.print_json(result.to_dict())
    else:
        state = "Published" if result.changed else "Already published"
        tag = f" as {result.tag}" if result.tag else ""
        output.say(f"{state}{tag}: {result.url} ({'private' if result.private else 'public'})")
    output.tell(*result.notes)
