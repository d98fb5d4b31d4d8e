"""Score my judge: the questions going out, and a visitor's answers placed among the panel.

Batches go through `judge` in a scratch folder, so their ids and their reading are the command's.
Nothing here changes a release.
"""

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import orjson

from rankjudge.core.errors import InputError
from rankjudge.core.records import DIAGNOSIS
from rankjudge.judging.panel import among_panel
from rankjudge.judging.run import JudgeResult, judge
from rankjudge.leaderboard import Standing
from rankjudge.metric.predictions import ONLY_JUDGE
from rankjudge.metric.prompts import questions
from rankjudge.metric.uploads import check_judges, score_file
from rankjudge.readers.matchset import collect_matches
from rankjudge.readers.tables import read_table
from rankjudge.space.releases import Release


@dataclass(frozen=True)
class Placement:
    judges: Sequence[str]  # the visitor's
    board: Sequence[Standing]
    notes: Sequence[str]


def pair_lines(release: Release) -> Iterator[bytes]:
    """JSON Lines: each pair without its label, and the chat `messages` that ask about it."""
    asking = questions(release.source.taxonomy)
    for pair in release.source.pairs:
        row = {name: value for name, value in pair.row().items() if name not in DIAGNOSIS}
        row["messages"] = asking.first_request(pair).messages
        yield orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE)


def write_requests(release: Release, model: str, folder: Path) -> Path:
    """The OpenAI Batch requests for `model`: one file, or a zip where the limits call for more."""
    first, *rest = _batch(release, model, "", folder / "run").calls.request_files
    if not rest:
        return first
    return Path(shutil.make_archive(str(folder / "requests"), "zip", first.parent))


def place_upload(release: Release, files: Sequence[Path], name: str, model: str) -> Placement:
    name = name.strip()
    if not release.pairs:
        return _from_matches(release, files)
    if all(map(_holds_batch, files)):
        return _from_batch(release, files, name, model)
    if len(files) > 1:
        raise InputError("Upload one file of predictions, or any number of batch result files.")
    result = score_file(files[0], release.source, name or ONLY_JUDGE)
    board = [Standing(**row) for row in result["judges"]]
    return _placement(list(result.get("by_judge", [ONLY_JUDGE])), board, *result["notes"])


def _holds_batch(file: Path) -> bool:
    with file.open("rb") as lines:
        return any(b'"custom_id"' in line for line in lines.readlines(1 << 16))


def _batch(release: Release, model: str, name: str, folder: Path) -> JudgeResult:
    if not model.strip():
        raise InputError("Enter the model's id first: a batch's request ids depend on it.")
    entrant = {"model": f"batch:{model.strip()}", "name": name or model.strip()}
    return judge(release.source, entrant, out=folder, progress=False)


def _from_batch(release: Release, files: Sequence[Path], name: str, model: str) -> Placement:
    with TemporaryDirectory() as scratch:
        results = Path(scratch, "batch", "results")
        results.mkdir(parents=True)
        for number, file in enumerate(files):
            (results / str(number)).mkdir()
            shutil.copyfile(file, results / str(number) / file.with_suffix(".jsonl").name)
        result = _batch(release, model, name, Path(scratch))
    skipped = [
        note.removeprefix(f"{results}/").split("/", 1)[1]
        for note in result.calls.notes
        if note.startswith(str(results))
    ]
    if not result.ratings:
        cause = f"No answer here is to a request for {model.strip()!r} on this release."
        advice = "Upload the batch's results, with the model id that the requests were made for."
        raise InputError(" ".join([cause, *skipped[:1], *result.notes, advice]))
    notes = *result.notes, *skipped, *result.ratings.notes
    return _placement(result.judges, result.ratings.judges, *notes)


def _from_matches(release: Release, files: Sequence[Path]) -> Placement:
    """Without conversations there is nothing to score replies by, so the upload's credit stands."""
    entered = collect_matches([read_table(file, name=file.name) for file in files], {})
    check_judges(entered.judges.names)
    for pair_id in entered.pairs.names:
        release.check_pair(pair_id)
    ratings = among_panel(entered.table, release.source)
    return _placement(entered.judges.names, ratings.judges, *entered.notes, *ratings.notes)


def _placement(judges: Sequence[str], board: Sequence[Standing], *notes: str) -> Placement:
    return Placement(judges, board, list(dict.fromkeys(notes)))
