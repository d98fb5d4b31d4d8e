import json
from collections import Counter
from pathlib import Path

import pytest
import yaml

from rankjudge import InputError, run_recipe
from rankjudge.core.records import Document
from rankjudge.generation.sampling import sample_slots
from rankjudge.judging.roster import read_roster
from rankjudge.readers.taxonomy_files import default_taxonomy
from rankjudge.release.recipe import read_recipe
from tests.release.sources import files_in, rows
from tests.support.batches import answer_requests
from tests.support.chat_server import ChatServer, error
from tests.support.pairs import make_pairs, write_pairs
from tests.support.scripted import builder, perfect_judge, step_of


def recipe(generator, judge, *, build=(), release=(), **top):
    Path("project/docs").mkdir(parents=True, exist_ok=True)
    for n in range(2):
        Path(f"project/docs/{n}.md").write_text(f"Clause {n} runs for {n} years. " * 20)
    Path("project/roster.yaml").write_text(yaml.safe_dump([judge, "baseline:first"]))
    sections = {
        "build": {
            "docs": "docs",
            "generator": generator,
            "planting": "paper",
            "pairs": 4,
            "rounds": [3, 4],
            "out": "run",
        }
        | dict(build),
        "judge": {"roster": "roster.yaml"},
        "release": {"version": "1.0.0", "out": "release", "title": "Clauses"} | dict(release),
    }
    Path("project/recipe.yaml").write_text(yaml.safe_dump(sections | top))
    return "project/recipe.yaml"


def test_a_recipe_resumes_through_batches(cli):
    path, run = recipe("batch:writer", "batch:judge"), Path("project/run")
    assert "Estimate for 4 more pairs" in cli("recipe", path, "--dry-run").stdout
    assert not run.exists()
    waiting = cli("recipe", path, "--json")
    assert (waiting.returncode, json.loads(waiting.stdout)["stopped_at"]) == (1, "build")
    for stage, reply in [("build", builder)] * 5 + [("judge", perfect_judge)]:
        assert run_recipe(path).stopped_at == stage
        assert not Path("project/release").exists()
        answer_requests(run, reply)
        assert not run_recipe(path, dry_run=True).complete
    done = cli("recipe", path)
    assert done.returncode == 0
    assert "Version 1.0.0, with 4 pairs" in done.stdout
    assert len(rows("project/release", "matches")) == 8
    before = files_in("project/release")
    assert not run_recipe(path).release.written
    assert files_in("project/release") == before


def test_max_cost_bounds_all_stages_together():
    with ChatServer(builder, cost=0.01) as writer, ChatServer(perfect_judge, cost=0.05) as judge:
        path = recipe(writer.model(), judge.model(), accept_unscored=True)
        stopped = run_recipe(path, max_cost=0.36)
        assert stopped.stopped_at == "judge"
        assert 0.01 * len(writer.requests) + 0.05 * len(judge.requests) <= 0.36
        assert run_recipe(path, dry_run=True).judge.calls.planned
        assert run_recipe(path).complete
        assert (len(writer.requests), len(judge.requests)) == (24, 4)


def test_a_shortfall_and_unscored_matches_must_be_accepted():
    def strays_on_one_document(body):
        stray = step_of(body) == "render" and "Clause 1" in str(body)
        return builder(body).replace("Say", "STRAY") if stray else builder(body)

    with (
        ChatServer(strays_on_one_document) as writer,
        ChatServer(lambda body: error(400, "The prompt was flagged")) as judge,
    ):

        def run(**accepted):
            once = {"max_repairs": 0, "max_candidates": 1}
            return run_recipe(recipe(writer.model(), judge.model(), build=once, **accepted))

        assert "accept_shortfall" in run().notes[0]
        assert not judge.requests
        assert "accept_unscored" in run(accept_shortfall=True).notes[0]
        assert run(accept_shortfall=True, accept_unscored=True).complete
    assert len(rows("project/release", "pairs")) == 2


def test_a_recipe_may_start_from_pairs():
    write_pairs(Path("pairs.jsonl"), make_pairs(6))
    Path("r.yaml").write_text(
        "judge:\n  pairs: pairs.jsonl\n  out: run\n"
        "  judges: [baseline:first, {model: baseline:longer}]\n"
        "release:\n  version: 2.0.0\n  out: release\n  description:\n"
    )
    assert len(run_recipe("r.yaml").release.manifest["judges"]) == 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"build": {"pair": 3}}, "section build: pair is not one of its settings"),
        ({"build": {"pairs": "many"}}, "section build: pairs: Input should be a valid integer"),
        ({"build": {"docs": "project"}}, "paths count from"),
        ({"release": {"version": None}}, "section release: version: Field required"),
        ({"release": {"version": "one"}}, "three numbers"),
        ({"judge": "gpt-5"}, "is not a model"),
        ({"publish": {}}, "publish: Extra inputs"),
    ],
)
def test_a_slip_is_caught_before_any_call(change, message):
    with ChatServer(builder) as server, pytest.raises(InputError, match=message):
        run_recipe(recipe(server.model(), **{"judge": server.model()} | change))
    assert not server.requests


def test_the_papers_recipe_has_400_candidates_a_domain_and_21_judges():
    paper = read_recipe(Path(__file__).parents[2] / "dataset_builder" / "paper.yaml")
    documents = [Document(domain, domain, "Text.") for domain in paper.build["docs"]]
    slots = sample_slots(
        documents,
        default_taxonomy(),
        slots=paper.build["pairs"],
        candidates=paper.build["max_candidates"],
        generators=1,
        rounds=(3, 7),
        seed=0,
    )
    domains = Counter(candidate.document.domain for slot in slots for candidate in slot)
    assert domains == {"ml": 400, "med": 400, "fin": 400}
    assert len(read_roster(paper.judge["roster"])) == 21
    assert paper.accept_shortfall


def test_the_paths_of_a_jurys_members_count_from_the_recipe(tmp_path):
    (tmp_path / "recipes" / "rm").mkdir(parents=True)
    (path := tmp_path / "recipes" / "jury.yaml").write_text(
        "judge:\n  pairs: starter\n  out: run\n"
        "  judges:\n  - jury: ['reward:rm', {model: 'batch:x', prompt: p}]"
    )
    (jury,) = read_recipe(path).judge["judges"]
    folder = path.parent.resolve()
    assert jury["jury"] == [f"reward:{folder / 'rm'}", {"model": "batch:x", "prompt": folder / "p"}]
