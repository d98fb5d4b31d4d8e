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
import pyarrow.compute as pc

from rankjudge.core.errors import InputError
from rankjudge.core.records import SIDES, WRONG, Label
from rankjudge.judging.panel import among_panel
from rankjudge.judging.run import JudgeResult, judge
from rankjudge.leaderboard import Standing
from rankjudge.metric.predictions import ONLY_JUDGE
from rankjudge.metric.prompts import questions
from rankjudge.metric.uploads import check_judges, check_size, score_file
from rankjudge.readers.matchset import collect_matches
from rankjudge.readers.spreadsheets import csv_bytes
from rankjudge.readers.table_files import TABLE_SUFFIXES, table_suffix
from rankjudge.readers.tables import read_table
from rankjudge.space.releases import Release

# Nothing else of an item is given out: its other fields may tell where the flaw is.
_GIVEN = (
    *("pair_id", "domain", "context", "reference", *SIDES, "n_rounds"),
    *("user_behavior", "generator", "document_id"),
)
_BATCH_RESULTS = (
    "Upload the batch's result files, with the model id that the requests were made for."
)


@dataclass(frozen=True)
class Placement:
    judges: Sequence[str]  # the visitor's
    board: Sequence[Standing]
    notes: Sequence[str]
    unusable: Sequence[tuple[str, str]] = ()  # the place and the cause of each


def item_lines(release: Release) -> Iterator[bytes]:
    """JSON Lines: each item without its label, and the chat `messages` that ask about it."""
    wording = questions(release.source.taxonomy)
    for item in release.items.values():
        row = {name: value for name, value in item.row().items() if name in _GIVEN}
        row |= {} if item.is_pair else {"conversation": item.conversations[0]}
        row["messages"] = wording.first_request(item).messages
        yield orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE)


def answer_columns(release: Release) -> list[str]:
    """What an upload has to fill in: the fields that the labels have."""
    if not release.items:
        return ["judge", "correct"]
    labels = [vars(item.label) for item in release.items.values()]
    fields = ("verdict", "passed", "flawed_round", "failure_type")
    return [name for name in fields if any(label[name] is not None for label in labels)]


def template(release: Release) -> bytes:
    labelled = [name for name, item in release.items.items() if item.label != Label()]
    rows = [{"pair_id": name} for name in labelled or release.pair_ids]
    return csv_bytes(["pair_id", *answer_columns(release)], rows)


def write_requests(release: Release, model: str, folder: Path) -> Path:
    """The OpenAI Batch requests for `model`: one file, or a zip where the limits call for more."""
    first, *rest = _batch(release, model, "", folder / "run").calls.request_files
    if not rest:
        return first
    return Path(shutil.make_archive(str(folder / "requests"), "zip", first.parent))


def place_upload(release: Release, files: Sequence[Path], name: str, model: str) -> Placement:
    name = name.strip()
    for file in files:
        if table_suffix(file) not in TABLE_SUFFIXES:
            raise InputError(f"{file.name} is not a table. Upload CSV, JSON Lines or Parquet.")
        check_size(file)
    if not release.items:
        return _from_matches(release, files)
    if all(map(_holds_batch, files)):
        return _from_batch(release, files, name, model)
    if len(files) > 1:
        raise InputError("Upload one file of answers, or any number of batch result files.")
    result = score_file(files[0], release.source, name or ONLY_JUDGE)
    board = [Standing(**row) for row in result["judges"]]
    judges = list(result.get("by_judge", [ONLY_JUDGE]))
    return Placement(judges, board, result["notes"], result["unusable"])


def _holds_batch(file: Path) -> bool:
    with file.open("rb") as lines:
        first = [line for line in lines.readlines(1 << 16) if b'"custom_id"' in line]
    if first and all(b'"url"' in line and b'"response"' not in line for line in first):
        raise InputError(f"{file.name} holds requests, not their results. {_BATCH_RESULTS}")
    return bool(first)


def _batch(release: Release, model: str, name: str, folder: Path) -> JudgeResult:
    if not model.strip():
        raise InputError("Enter the model's id first: a batch's request ids depend on it.")
    entrant = {"model": f"batch:{model.strip()}", "name": name or model.strip()}
    return judge(release.source, entrant, out=folder, keep_going=True, progress=False)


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
        errors = result.matches["error"].drop_null().to_pylist()
        if errors:
            raise InputError(f"Every request in these results failed. One reason: {errors[0]}")
        raise InputError(f"No answer here is to a request for {model.strip()!r}. {_BATCH_RESULTS}")
    wrong = result.matches.filter(pc.field("status").isin(WRONG)).to_pylist()
    unusable = [(row["pair_id"], row["error"] or "the reply was cut short") for row in wrong]
    notes = [*skipped, *result.ratings.notes]
    return Placement(result.judges, result.ratings.judges, notes, unusable)


def _from_matches(release: Release, files: Sequence[Path]) -> Placement:
    """Without conversations there is nothing to score replies by, so the upload's credit stands."""
    entered = collect_matches([read_table(file, name=file.name) for file in files], {})
    check_judges(entered.judges.names)
    for pair_id in entered.pairs.names:
        release.check_pair(pair_id)
    ratings = among_panel(entered.table, release.source)
    notes = list(dict.fromkeys([*entered.notes, *ratings.notes]))
    return Placement(entered.judges.names, ratings.judges, notes)
