"""Rosters, taxonomies, recipes, prompts, logs, predictions and votes, as people type them."""

import json
import os
from pathlib import Path

import pytest

import rankjudge
from rankjudge.cli.options import model_argument
from rankjudge.core.errors import InputError
from rankjudge.core.text import name_key
from rankjudge.judging.prompt import Prompt
from rankjudge.judging.roster import read_roster, resolve_judges
from rankjudge.mtbench.votes import VoteTable
from rankjudge.readers.documents import read_documents
from rankjudge.readers.fastchat import read_questions
from rankjudge.readers.files import read_yaml
from rankjudge.readers.logs import read_logs
from rankjudge.readers.runs import RunFolder
from rankjudge.readers.taxonomy_files import read_taxonomy
from rankjudge.release.recipe import read_recipe
from tests.support.chat_server import ChatServer
from tests.support.pairs import make_pairs, write_pairs

ALIASES = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(30))
GUESS = {"verdict": "A", "flawed_round": 1, "failure_type": "evasion"}


def saved(text, name="file"):
    Path(name).write_text(text)
    return Path(name)


def judges(text):
    return resolve_judges(read_roster(saved(text)), {})


@pytest.mark.parametrize("name", ["NA", "no", "on", "true", "007", "1.10", "12:30", "2026-01-02"])
def test_yaml_names_stay_as_typed(name):
    assert judges(f"- model: openai:m\n  name:\t{name}")[0].label == name
    assert model_argument(f"{{model: openai:m, name: {name}}}")["name"] == name
    taxonomy = read_taxonomy(saved(f"failure_types: [{{name: {name}, description: {name}}}]"))
    assert taxonomy.type_names == (name,)
    recipe = read_recipe(saved(f"release: {{sources: a, version: 1.0.0, out: b, title: {name}}}"))
    assert recipe.release["title"] == name


def test_yaml_settings_get_their_types_and_merge():
    first, second = judges(
        "- &base {model: openai:m, context: no, reasoning: Off, temperature: 0.50, max_tokens: ~}\n"
        "- <<: *base\n"
        "  context: TRUE\n"
        "  extra_body: {min_p: 1e-3, echo: no, user: 007, stop: ['1'], logit_bias: {5: -100}}\n"
    )
    assert (first.context, first.reasoning, first.max_tokens) == (False, False, None)
    assert (second.context, second.temperature) == (True, 0.5)
    extra = {"min_p": 0.001, "echo": False, "user": "007", "stop": ["1"], "logit_bias": {"5": -100}}
    assert second.extra_body == extra


def test_json_is_read_with_tabs_and_escaped_emoji():
    assert read_yaml(saved(json.dumps({"a": ["😀"]}, indent="\t"))) == {"a": ["😀"]}


REFUSED = {
    "repeated key": (read_yaml, "a: 1\nb: 2\na: 3", "line 3: 'a' is given twice"),
    "tab": (read_yaml, "a:\n\tb: 1", "line 2: .*spaces, not tabs"),
    "no-break space": (read_yaml, "a: 1\nb:\u00a02\nc: 3", "no-break spaces"),
    "colon in text": (read_yaml, "a: b: c", "line 1: .*put quotes"),
    "fence": (read_yaml, "```yaml\na: 1\n```", "delete the lines of ```"),
    "tag": (read_yaml, "a: !important", "line 1: put quotes"),
    "NUL": (read_yaml, 'a: "\\0"', "NUL"),
    "exploding aliases": (read_yaml, ALIASES, "over the limit"),
    "alias of itself": (read_yaml, "&a [*a]", "50 levels"),
    "deep YAML": (read_yaml, "- " * 100_000 + "a", "50 levels"),
    "huge YAML": (read_yaml, "- a\n" * 300_000, "over the limit"),
    "huge max_tokens": (read_roster, f"- {{model: openai:m, max_tokens: {10**30}}}", "max_tokens"),
    "list of pairs files": (read_recipe, "judge: {pairs: [a, b], out: c}", "takes one file"),
    "text outside blocks": (Prompt, "Be strict.\n{% block user %}a{% endblock %}", "never be sent"),
    "deep prompt": (Prompt, "{{" + "(" * 5000 + ")" * 5000 + "}}", "too deeply"),
    "failing prompt": (lambda path: Prompt(path).messages(), "{{ 1 / 0 }}", "division by zero"),
    "null question": (read_questions, '{"question_id": 1, "turns": ["a", null]}', "none empty"),
    "huge number": (read_questions, '{"question_id": ' + "9" * 5000 + "}", "number is too long"),
    "deep log": (
        lambda path: read_logs([path]),
        json.dumps({"messages": "[" * 100_000}),
        "list of messages",
    ),
    "side or model": (
        lambda path: VoteTable(path).battles,
        "model_a,model_b,winner\nA,B,A\nB,A,A\n",
        "line 3: winner 'A' may be a side or a model",
    ),
}


@pytest.mark.parametrize(("read", "text", "cause"), REFUSED.values(), ids=REFUSED)
def test_what_cannot_be_read_is_refused_with_its_cause(read, text, cause):
    with pytest.raises(InputError, match=f"^file.*{cause}"):
        read(saved(text))


def test_a_log_sheet_keeps_its_sessions_apart():
    rows = "1,Customer,a\n1,Agent,b\n2,user,c\n2,assistant,e\n"
    logs, _ = read_logs([saved(f"Export\n\nSession ID,Role,Content\n{rows}")])
    assert sorted(log.conversations[0][1]["content"] for log in logs.values()) == ["b", "e"]


def test_names_that_differ_in_a_vowel_sign_stay_apart():
    assert name_key("कमी") != name_key("काम")
    assert name_key("Pair-ID ") == name_key("pair_id")


@pytest.mark.parametrize(
    ("typed", "name"), [("my\u00a0law", "my law"), ("sante\u0301", "sant\u00e9")]
)
def test_what_cannot_be_seen_in_a_name_makes_no_second_judge_or_domain(typed, name):
    sheet = saved(f"judge,pair_id,correct\n{typed},1,1\n{name},2,0\n")
    assert [(row.judge, row.scored) for row in rankjudge.rate(sheet).judges] == [(name, 2)]
    assert rankjudge.score({typed: [GUESS]}, [GUESS])["by_judge"][typed]["joint_accuracy"] == 1

    Path("docs", typed).mkdir(parents=True)
    saved("A document.", f"docs/{typed}/one.txt")
    assert read_documents("docs").documents[0].domain == name

    rankjudge.judge(make_pairs(2), {"model": "baseline:first", "name": typed}, out="run")
    release = rankjudge.make_release("run", version="1.0.0", out="release")
    assert release.manifest["judges"][name]["model"] == "baseline:first"


@pytest.mark.parametrize("odd", ["\ud83d", "\0", 10**30, {(1, 2): 3}], ids=ascii)
def test_no_result_of_a_function_ends_the_run(odd):
    result = rankjudge.judge(make_pairs(2), lambda _: GUESS | {"analysis": odd}, progress=False)
    assert result.matches["status"].to_pylist() == ["ok", "ok"]


def test_half_surrogates_and_nuls_in_replies_and_pairs_reach_parquet_and_the_terminal(cli):
    pairs = make_pairs(4, domains=("a\0\x1b[2J",))
    write_pairs(Path("pairs.jsonl"), pairs)
    with ChatServer(lambda _: "\ud83d\0" + json.dumps(GUESS)) as server:
        done = cli("judge", "pairs.jsonl", "--judge", server.model(), "--out", "run")
    assert done.returncode == 0 and not {"\0", "\x1b"} & set(done.stdout + done.stderr)
    matches = RunFolder(Path("run")).table("matches").to_pylist()
    assert {(row["reply"][:2], row["status"], row["domain"]) for row in matches} == {
        ("?\0", "ok", pairs[0].domain)
    }


def test_names_that_no_file_can_hold_are_refused_before_any_call(cli):
    latin = os.fsdecode(b"caf\xe9")
    with pytest.raises(InputError, match="name"):
        rankjudge.judge(make_pairs(1), {"function": pytest.fail, "name": latin})
    assert "not UTF-8" in cli("judge", "starter", "--out", latin).stderr
    saved("Some facts.", f"{latin}.md")
    with pytest.raises(InputError, match="rename it"):
        read_documents(["."])


def test_fastchat_s_answers_as_logs_lose_thinking_failures_and_earlier_rows():
    Path("model_answer").mkdir()
    saved(json.dumps({"question_id": 1, "turns": ["One?", "Two?"]}), "question.jsonl")
    tries = (["An old try.", "Two."], ["<think>Hm.</think>\nOne.", " $ERROR$\n"])
    rows = (json.dumps({"question_id": 1, "choices": [{"turns": turns}]}) for turns in tries)
    saved("\n".join(rows), "model_answer/m.jsonl")
    (log,) = read_logs(".")[0].values()
    assert [message["content"] for message in log.conversations[0]] == ["One?", "One."]
