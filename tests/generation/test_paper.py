import json
from collections import Counter
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import rankjudge
from rankjudge.core.conversations import transcript
from rankjudge.core.records import Document
from rankjudge.generation.cascade import cascade
from tests.support.batches import answer_requests, requests_in
from tests.support.chat_server import FINAL, ChatServer, completion, error
from tests.support.scripted import builder, flaws_in, perfect_judge, prompt_of, step_of

DOCUMENTS = [
    Document(f"{domain}-{n}", domain, f"Facts {n} about {domain}. " * 20)
    for domain in ("fin", "med", "ml")
    for n in range(3)
]


@pytest.fixture
def server():
    with ChatServer(builder) as server:
        yield server


def build(server, pairs=1, out="run", **options):
    options.setdefault("generator", server.model())
    return rankjudge.build(DOCUMENTS, pairs=pairs, out=out, planting="paper", **options)


def steps(server):
    return [step_of(body) for body in server.requests]


def spoiling(step, old, new, always=False):
    """The scripted builder, with its first drafts of one step edited."""

    def reply(body):
        spoil = step_of(body) == step and (always or "<rejected>" not in prompt_of(body))
        return builder(body).replace(old, new) if spoil else builder(body)

    return reply


def test_pairs_are_balanced_and_their_labels_true(server):
    result = build(server, 21, generator=[server.model("one"), server.model("two")])
    assert result.complete
    assert len({(pair.domain, pair.label.failure_type) for pair in result.pairs}) == 21
    assert sorted(Counter(pair.generator for pair in result.pairs).values()) == [10, 11]
    assert len(server.requests) == 6 * 21 == sum(result.verification["calls"].to_pylist())
    for pair in result.pairs:
        sides = {"A": pair.conversations[0], "B": pair.conversations[1]}
        assert not flaws_in(transcript(sides.pop(pair.label.verdict)))
        [worse] = sides.values()
        assert flaws_in(transcript(worse)) == [(pair.label.flawed_round, pair.label.failure_type)]
        assert len(worse) == 2 * pair.n_rounds


def test_each_rendering_sees_only_its_own_blueprint(server):
    build(server, verifier=server.model("checker"))
    prompts = [prompt_of(body) for body in server.requests if step_of(body) == "render"]
    seen = {("better ask" in text, "worse ask" in text, "slips" in text) for text in prompts}
    assert seen == {(True, False, False), (False, True, True)}
    checked = {step_of(body) for body in server.requests if body["model"] == "checker"}
    assert checked == {"coherence", "adherence", "grounding"}


def test_concurrency_changes_nothing(server):
    build(server, 14, out="one", concurrency=1)
    build(server, 14, out="many", concurrency=32)
    for table in ("pairs.parquet", "verification.parquet"):
        assert Path("one", table).read_bytes() == Path("many", table).read_bytes()


def test_a_rerun_is_free_and_more_pairs_cost_only_their_own_calls(server):
    first = build(server, 7)
    assert build(server, 7).pairs == first.pairs
    assert len(server.requests) == 42
    assert all(pair in build(server, 9).pairs for pair in first.pairs)
    assert len(server.requests) == 54


def test_incoherent_blueprints_are_repaired_before_any_rendering(server):
    server.reply = spoiling("blueprint", "worse ask", "STRAY")
    assert build(server).complete
    assert steps(server)[:5] == ["blueprint", "coherence", "blueprint", "coherence", "render"]
    assert "Failed: fits_document. checked" in prompt_of(server.requests[2])


def test_only_the_failing_side_is_repaired_and_then_verified_afresh(server):
    server.reply = spoiling("render", "FLAW", "nothing")
    result = build(server)
    assert steps(server)[4:] == ["adherence", "render", "adherence", "grounding"]
    assert "shows no self_contradiction" in prompt_of(server.requests[5])
    assert "shows no" not in prompt_of(server.requests[6])
    rejection = result.verification.to_pylist()[1]
    assert rejection["reason"].startswith("worse: ")
    assert "nothing" in transcript(rejection["rejected_worse"])
    assert cascade(result.verification)[0]["repaired"] == 1


def test_a_stock_phrase_is_rewritten_and_other_pairs_stay(server):
    server.reply = spoiling("render", " FLAW", " And, while FLAW")
    before = build(server, 7).pairs
    after = build(server, 7, avoid={"evasion": ["and while", "whil"]}).pairs
    assert steps(server)[42:] == ["render", "adherence", "grounding"]
    assert "uses 'and while', which" in prompt_of(server.requests[42])
    assert [pair.label.failure_type for pair in after if pair not in before] == ["evasion"]


def test_an_unsupported_claim_fails_except_in_the_flawed_round(server):
    server.reply = spoiling("render", " FLAW", " FALSE FLAW")
    assert len(build(server, out="flawed round").verification) == 3
    server.reply = spoiling("render", "Say", "FALSE")
    checks = build(server).verification.select(["check", "passed"]).to_pylist()
    assert [tuple(row.values()) for row in checks[2:]] == [
        ("grounding", False),
        ("adherence", True),
        ("grounding", True),
    ]


def test_a_second_flaw_is_rejected_and_the_shortfall_explained(server):
    server.reply = spoiling("render", " FLAW", " FLAW:1:evasion FLAW", always=True)
    result = build(server, max_repairs=1, max_candidates=2)
    assert (result.pairs, result.unfinished, result.complete) == ([], 0, False)
    assert "grounding" not in steps(server)
    [counts] = cascade(result.verification)
    assert (counts["candidates"], counts["coherence"], counts["adherence"]) == (2, 2, 0)
    assert "1 fin self_contradiction at adherence" in result.notes[-1]
    assert "Round 1 has an unplanned evasion" in result.notes[-1]


@pytest.mark.parametrize(
    ("step", "reply"),
    [
        ("render", '{"rounds": [{"user": "One?", "assistant": "Only."}]}'),
        ("coherence", "It looks fine."),
        ("grounding", '{"better": [], "worse": []}'),
        ("blueprint", completion(None, refusal="No.")),
    ],
)
def test_a_malformed_reply_never_passes(server, step, reply):
    server.reply = lambda body: reply if step_of(body) == step else builder(body)
    result = build(server, max_candidates=1)
    assert not result.pairs
    assert result.verification["check"][-1].as_py() == "format"


def test_a_failed_call_rejects_nothing(server):
    cut = completion("")
    server.reply = lambda body: cut if step_of(body) == "adherence" else builder(body)
    result = build(server)
    assert result.unfinished == 1
    assert all(result.verification["passed"].to_pylist())
    server.reply = builder
    assert build(server).pairs == build(server, out="clean").pairs


def test_a_custom_taxonomy_reaches_the_judges(server):
    Path("types.yaml").write_text("failure_types:\n- {name: rudeness, description: It is curt.}\n")
    result = build(server, 3, taxonomy="types.yaml")
    assert {pair.label.failure_type for pair in result.pairs} == {"rudeness"}
    server.reply = perfect_judge
    judged = rankjudge.judge(result, [server.model(), "baseline:first"])
    assert judged.ratings[server.model()].accuracy == 1
    system = server.requests[-1]["messages"][0]["content"]
    assert "It is curt." in system
    assert "evasion" not in system
    assert rankjudge.rate(result).to_dict() == judged.ratings.to_dict()


def test_a_dry_run_estimates_and_leaves_nothing(server):
    priced = {"model": server.model(), "input_price": 1, "output_price": 2}
    [plan] = build(server, 10, generator=priced, dry_run=True).estimate.values()
    assert plan["calls"] == 60
    assert plan["cost_usd"] == (plan["prompt_tokens"] + 2 * plan["completion_tokens"]) / 1e6
    assert not server.requests
    assert not Path("run").exists()


def test_someone_elses_table_is_not_overwritten(server):
    Path("pairs.parquet").write_text("mine")
    with pytest.raises(rankjudge.InputError, match="not a run folder"):
        build(server, out=".")
    assert Path("pairs.parquet").read_text() == "mine"


def test_the_command_goes_through_batches(cli):
    Path("notes.md").write_text(DOCUMENTS[0].text)
    command = ("build", "notes.md", "--generator", "batch:m", "--pairs", 2, "--out", "run")
    command += ("--planting", "paper")
    batches = []
    while (done := cli(*command)).returncode == 1 and len(batches) < 6:
        assert "run this command again" in done.stderr
        batches.append([name.removeprefix("batch_m-") for name in requests_in(Path("run"))])
        answer_requests(Path("run"), builder)
    assert batches == [
        ["blueprint.jsonl"],
        ["coherence.jsonl"],
        ["render_a.jsonl", "render_b.jsonl"],
        ["adherence.jsonl"],
        ["grounding.jsonl"],
    ]
    assert "2 of 2 pairs are verified" in done.stdout
    assert json.loads(cli(*command, "--json").stdout)["cascade"]["domain"][0]["grounding"] == 2


def test_pairs_that_a_new_build_leaves_out_are_kept_but_not_rated(server):
    first = build(server, 4)
    rankjudge.judge(first, perfect_judge)
    build(server, 5)
    assert not Path("run/replaced").exists()

    second = build(server, 2)
    assert rankjudge.rate(second).judges[0].scored == 2
    assert pq.read_table("run/judgments.parquet").num_rows == 2
    [kept] = Path("run/replaced").iterdir()
    assert str(kept) in second.notes[-1]
    assert rankjudge.rate(kept).judges[0].scored == 4
    assert rankjudge.judge(kept, out="again").ratings.curation["pairs"] == 5


@pytest.mark.parametrize("fault", [FINAL["unknown_model"], error(400, "No"), None])
def test_a_build_that_goes_wrong_or_waits_leaves_the_tables_alone(server, fault):
    first = build(server, 4)
    rankjudge.judge(first, perfect_judge)
    tables = {path: path.read_bytes() for path in Path("run").glob("*.parquet")}
    server.reply = lambda body: fault
    other = {"verifier": server.model("typo") if fault else "batch:other"}
    assert "would leave out up to 4 pairs" in build(server, 4, dry_run=True, **other).notes[-1]
    assert "stay as they were" in build(server, 4, **other).notes[-1]
    assert {path: path.read_bytes() for path in tables} == tables
    assert build(server, 4).pairs == first.pairs
    assert rankjudge.rate("run").judges[0].scored == 4


def test_the_advice_on_a_shortfall_keeps_the_verified_pairs(server):
    spoiled = spoiling("render", "FLAW", "nothing")
    server.reply = lambda body: spoiled(body) if "Facts 0" in str(body) else builder(body)
    short = build(server, 7, max_repairs=0, max_candidates=1)
    assert 0 < len(short.pairs) < 7
    assert "Raise --max-candidates to" in short.notes[-1]
    more = build(server, 7, max_repairs=0, max_candidates=4)
    assert {p.item_id for p in short.pairs} < {p.item_id for p in more.pairs}


@pytest.mark.parametrize("avoid", [{"evasion": ["--"]}, {"evasoin": ["well"]}])
def test_a_phrase_that_could_never_be_found_is_refused(server, avoid):
    with pytest.raises(rankjudge.InputError, match="--avoid"):
        build(server, avoid=avoid)


def test_a_dry_run_midway_counts_only_the_calls_to_come(server):
    for calls in (12, 10, 8, 4, 2):
        [plan] = build(server, 2, generator="batch:m", dry_run=True).estimate.values()
        assert plan["calls"] == calls
        build(server, 2, generator="batch:m")
        answer_requests(Path("run"), builder)
    assert build(server, 2, generator="batch:m", dry_run=True).estimate == {}


def test_an_expired_batch_request_takes_no_pair_out(server):
    first = build(server, 2)
    for step in range(3):
        build(server, 2, verifier="batch:v")
        if step < 2:
            answer_requests(Path("run"), builder)
    [[done, late]] = requests_in(Path("run")).values()
    rows = [
        {"custom_id": late["custom_id"], "error": {"code": "batch_expired"}},
        {
            "custom_id": done["custom_id"],
            "response": {"body": completion(builder(done["body"])).body},
        },
    ]
    Path("run/batch/results/last.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert "stay as they were" in build(server, 2, verifier="batch:v").notes[-1]
    assert rankjudge.judge("run", "baseline:first").matches.num_rows == len(first.pairs)
