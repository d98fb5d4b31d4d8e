from dataclasses import replace

import pytest

import rankjudge
from rankjudge import InputError, mtbench
from tests.support.benches import read_rows, write_bench
from tests.support.pairs import make_pairs, write_pairs

torch = pytest.importorskip("torch")


def save_reward_model(folder, kind="llama", template=True, **settings):
    from transformers import AutoModelForSequenceClassification

    from tests.support.tiny_models import tiny_config, tiny_tokenizer

    tokenizer = tiny_tokenizer()
    tokenizer.chat_template = tokenizer.chat_template if template else None
    torch.manual_seed(0)
    config = tiny_config(kind, tokenizer, **{"num_labels": 1} | settings)
    model = AutoModelForSequenceClassification.from_config(config).eval()
    for part in (model, tokenizer):
        part.save_pretrained(folder)
    return model, tokenizer


@pytest.fixture(scope="module")
def reward(tmp_path_factory):
    save_reward_model(folder := tmp_path_factory.mktemp("reward"))
    return f"reward:{folder}"


@pytest.mark.parametrize(
    "settings", [{}, {"pad_token_id": None}, {"kind": "bert", "template": False}]
)
def test_batched_scores_are_those_of_each_conversation_alone(tmp_path, settings):
    model, tokenizer = save_reward_model(tmp_path / "m", **settings)
    pairs = make_pairs(5)
    matches = rankjudge.judge(pairs, "reward:m", context=False).matches.to_pylist()
    for pair, row in zip(pairs, matches, strict=True):
        *asked, answer = (message["content"] for message in pair.conversations[1])
        inputs = (
            tokenizer.apply_chat_template(pair.conversations[1], return_tensors="pt")
            if tokenizer.chat_template
            else tokenizer("\n\n".join(asked), answer, return_tensors="pt")
        )
        assert row["score_b"] == pytest.approx(model(**inputs).logits.item(), abs=1e-4)
        assert row["verdict"] == "AB"[row["score_b"] > row["score_a"]]


def test_an_adapter_without_a_tokenizer_uses_its_bases(tmp_path):
    from peft import LoraConfig, get_peft_model

    model, _ = save_reward_model(base := tmp_path / "base")
    model.name_or_path = str(base)
    get_peft_model(model, LoraConfig(task_type="SEQ_CLS")).save_pretrained("adapter")
    plain, adapted = (
        rankjudge.judge(make_pairs(2), f"reward:{folder}", context=False).matches["score_a"]
        for folder in (base, "adapter")
    )
    assert adapted.to_pylist() == pytest.approx(plain.to_pylist(), abs=1e-4)  # it is untrained


def test_it_is_scored_on_verdicts_and_stored(reward, tmp_path):
    path = write_pairs(tmp_path / "pairs.jsonl", make_pairs(12))
    for source, calls in ((path, 24), ("run", 0)):
        result = rankjudge.judge(source, reward, out="run")
        assert (result.complete, result.calls.calls) == (True, calls)
        assert (result.ratings.criterion, result.ratings[reward].scored) == ("verdict", 12)
    with pytest.raises(InputError, match="rated by: verdict"):
        rankjudge.rate("run", criterion="joint")
    assert rankjudge.judge(path, reward, out="run", context=False).calls.calls == 24

    mixed = rankjudge.judge("run", [reward, "baseline:first", "baseline:longer"])
    assert (mixed.complete, mixed.ratings.criterion, mixed.ratings[reward].scored) == (
        True,
        "verdict",
        12,
    )
    placed = rankjudge.judge("run", f"jury:{reward},baseline:first,baseline:longer", out="other")
    assert (placed.ratings.criterion, len(placed.ratings.judges)) == ("verdict", 5)
    assert placed.matches["correct"].null_count == 12
    assert rankjudge.best_jury("run", criterion="verdict").candidates == 4


def test_it_is_rated_beside_a_judge_whose_calls_all_failed(reward):
    rankjudge.judge(make_pairs(3), lambda pair: 1 / 0, out="run")
    result = rankjudge.judge("run", reward)
    assert (result.ratings.criterion, result.ratings[reward].scored) == ("verdict", 3)


def test_a_long_conversation_is_not_cut(tmp_path):
    save_reward_model(tmp_path / "m", max_position_embeddings=600)
    short, long = make_pairs(2)
    result = rankjudge.judge([short, replace(long, context="word " * 600)], "reward:m")
    assert result.matches["status"].to_pylist() == ["ok", "truncated"]
    assert "do not fit a context of 600" in result.notes[0]


def test_other_models_and_uses_are_refused(reward, tmp_path):
    from tests.support.tiny_models import save_tiny_model

    save_tiny_model(tmp_path / "chat")
    save_reward_model(tmp_path / "two", num_labels=2)
    for judge, message in (
        ("reward:chat", "not a complete reward model"),
        ("reward:two", "2 outputs"),
        ({"model": reward, "protocol": "pointwise"}, "reads no prompt"),
    ):
        with pytest.raises(InputError, match=message):
            rankjudge.judge(make_pairs(1), judge)
    bench = write_bench(tmp_path / "bench")
    with pytest.raises(InputError, match="pairwise-all"):
        mtbench.judge(bench, judge_model=reward)
    with pytest.raises(InputError, match="language model"):
        mtbench.answer(bench, model=reward)


def test_on_mtbench_and_under_the_bias_probes(reward, tmp_path):
    bench = write_bench(tmp_path / "bench")
    result = mtbench.judge(bench, judge_model=reward, mode="pairwise-all")
    assert (result.rows, result.calls.calls) == (18, 18)
    assert all(row["g1_winner"] == row["g2_winner"] != "error" for row in read_rows(result.file))
    for source in (bench, make_pairs(4)):
        assert rankjudge.measure_bias(source, reward).position.shares["consistent"].value == 1


def test_matches_of_weights_that_were_replaced_leave_the_table(tmp_path):
    for count, spread in ((6, 0.2), (2, 0.1)):
        save_reward_model(tmp_path / "m", initializer_range=spread)
        rankjudge.judge(make_pairs(6), "Reward:m", out="run", limit=count)
        assert rankjudge.rate("run", criterion="verdict").judges[0].scored == count
