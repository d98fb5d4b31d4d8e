from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rankjudge import InputError
from rankjudge.core.records import Label
from rankjudge.probe.plan import make_plan
from rankjudge.probe.recipe import load_recipe
from rankjudge.readers.taxonomy_files import default_taxonomy
from tests.support.pairs import TYPES, make_pairs

PAIRS = make_pairs(210)
DIFFICULTY = np.random.default_rng(0).permutation(len(PAIRS))
ELO = {pair.item_id: 1000.0 + rank for pair, rank in zip(PAIRS, DIFFICULTY, strict=True)}


def plan_of(pairs=PAIRS, elo=ELO, labels=None, length=lambda pair: 100, **settings):
    return make_plan(pairs, elo, labels or {}, load_recipe(**settings), length, default_taxonomy())


def ids(pairs):
    return [pair.item_id for pair in pairs]


def test_the_default_recipe_is_the_papers():
    recipe = load_recipe()
    assert (recipe.model, recipe.rank, recipe.alpha) == ("Qwen/Qwen3.5-4B", 16, 32)
    assert (recipe.learning_rate, recipe.warmup, recipe.epochs) == (1e-4, 0.1, 5)
    assert (recipe.pairs_per_band, recipe.batch_size, recipe.max_length) == (100, 4, 8192)


def test_a_recipe_file_overrides_the_papers_and_names_its_faults(tmp_path):
    file = tmp_path / "mine.yaml"
    file.write_text("learning_rate: 3e-4")  # which YAML reads as text
    assert load_recipe(file, epochs=2) == load_recipe(learning_rate=0.0003, epochs=2)
    for text, cause in (("epoch: 3", "epoch"), ("corrupt: 30", "corrupt"), ("- a", "mapping")):
        file.write_text(text)
        with pytest.raises(InputError, match=cause):
            load_recipe(file)
    with pytest.raises(InputError, match="cpu, paper"):
        load_recipe("laptop")


def test_bands_are_shares_of_the_informative_pairs_and_give_equal_samples():
    informative = dict(list(ELO.items())[::2])
    plan = plan_of(elo=informative)
    top, middle, rest = ([ELO[i] for i in ids(band)] for band in plan.bands.values())
    total = len(top + middle + rest)
    assert total == len(set(ids(plan.split.rest)) & set(informative))
    assert min(top) > max(middle) and min(middle) > max(rest)
    assert abs(len(top) - total / 5) < 1 and abs(len(middle) - total / 5) < 1
    size = min(len(top), len(middle))
    for arm in plan.arms[1:]:
        assert len(set(ids(arm.pairs)) & set(ids(plan.bands[arm.band]))) == size == len(arm.pairs)
    assert f"gives {size} pairs, not 100" in plan.notes[0]


@given(st.integers(0, 1000), st.sampled_from(["id", "text", "mixed"]), st.sampled_from([0, 9, 1]))
def test_no_document_is_on_both_sides(seed, known_by, clean_every):
    def disguised(index, pair):
        if known_by == "id":
            return replace(pair, context=f"Passage {index}")
        if known_by == "text" or index % 3 == 0:
            return replace(pair, document_id=None)
        return replace(pair, context="Another passage " + pair.context) if index % 3 == 1 else pair

    pairs = [disguised(index, pair) for index, pair in enumerate(PAIRS[:90])]
    labels = dict.fromkeys(ids(pairs[::clean_every]), "clean") if clean_every else {}
    plan = plan_of(pairs, labels=labels, seed=seed)
    document = {pair.item_id: pair.document_id for pair in PAIRS}
    trained = {document[i] for band in plan.bands.values() for i in ids(band)}
    assert trained and not trained & {document[i] for i in ids(plan.split.evaluation)}


@pytest.mark.parametrize("link", ["twin_id", "base_id"])
def test_twins_and_pairs_of_one_base_stay_on_one_side(link):
    pairs = [
        replace(pair, context=f"Text {index}", document_id=None, **{link: f"g{index % 105}"})
        for index, pair in enumerate(PAIRS)
    ]
    split = plan_of(pairs).split
    held, rest = ({getattr(pair, link) for pair in part} for part in (split.evaluation, split.rest))
    assert held and rest and not held & rest


def test_items_that_are_not_fully_labelled_pairs_are_left_out_with_a_note():
    others = [
        replace(PAIRS[0], conversations=PAIRS[0].conversations[:1], label=Label(passed=True)),
        replace(PAIRS[1], label=Label("A")),
        replace(PAIRS[2], label=Label()),
    ]
    mixed, clean = plan_of(others + PAIRS[3:]).to_dict(), plan_of(PAIRS[3:]).to_dict()
    assert mixed["notes"].pop(0).startswith("3 items are singles or lack")
    assert mixed == clean


def test_the_hold_out_is_seeded_stratified_and_stated():
    first, other = plan_of().split, plan_of(seed=1).split
    assert ids(first.evaluation) != ids(other.evaluation)
    assert "stratified by failure type" in first.description and "no audit" in first.description
    counts = Counter(pair.label.failure_type for pair in first.evaluation)
    assert counts.total() == 42 and all(5 <= counts[name] <= 7 for name in TYPES)


def test_clean_pairs_are_evaluated_and_noisy_ones_stay_in_training():
    labels = dict.fromkeys(ids(PAIRS[:30]), "clean") | dict.fromkeys(ids(PAIRS[-9:]), "noise")
    plan = plan_of(labels=labels)
    assert plan.split.method == "audit" and plan.split.evaluation == PAIRS[:30]
    assert set(ids(PAIRS[-9:])) <= {i for band in plan.bands.values() for i in ids(band)}


def test_an_audit_without_clean_pairs_still_keeps_noise_out_of_the_hold_out():
    labels = dict.fromkeys(ids(PAIRS[::3]), "noise")
    split = plan_of(labels=labels).split
    assert split.method == "hold-out" and not set(ids(split.evaluation)) & set(labels)


def test_ties_are_banded_whatever_the_order_of_the_file():
    coarse = {pair_id: elo // 70 for pair_id, elo in ELO.items()}
    plan = plan_of(elo=coarse)
    assert plan.to_dict() == plan_of(PAIRS[::-1], coarse).to_dict()
    assert any("tie in Elo" in note for note in plan.notes)
    assert not any("tie in Elo" in note for note in plan_of().notes)


def test_matched_bands_have_the_same_types_in_every_seed():
    plan = plan_of(match_types=True, seeds=2, pairs_per_band=14)
    mixes = [Counter(pair.label.failure_type for pair in arm.pairs) for arm in plan.arms[1:]]
    assert len(mixes) == 6 and mixes[0].total() == 14 and all(mix == mixes[0] for mix in mixes)
    assert set(ids(plan.arms[3].pairs)) != set(ids(plan.arms[6].pairs))


def test_the_control_is_the_easiest_sample_with_a_known_share_of_wrong_labels():
    *_, twin, control = plan_of(corrupt=0.3, pairs_per_band=20).arms
    assert ids(twin.pairs) == ids(control.pairs)
    changed = [(a, b) for a, b in zip(twin.pairs, control.pairs, strict=True) if a != b]
    assert len(changed) == control.corrupted == 6
    for right, wrong in changed:
        assert (
            right.label.verdict != wrong.label.verdict
            and right.label.failure_type != wrong.label.failure_type
        )
        assert right.label.flawed_round != wrong.label.flawed_round <= right.n_rounds


def test_long_pairs_are_left_out_openly():
    plan = plan_of(length=lambda pair: 9000 if pair.n_rounds == 7 else 100)
    assert "42 pairs are over 8,192 tokens" in plan.notes[0]
    assert all(pair.n_rounds < 7 for pair in plan.split.evaluation + plan.split.rest)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"pairs": PAIRS[:9]}, "too few pairs"),
        ({"pairs": [replace(pair, context="One") for pair in PAIRS]}, "on 1 documents"),
        ({"max_length": 10}, "over 10 tokens"),
        ({"elo": {}}, "add judges"),
        ({"elo": dict.fromkeys(ELO, 1500.0)}, "same Elo"),
    ],
)
def test_what_cannot_be_probed_is_refused(given, cause):
    with pytest.raises(InputError, match=cause):
        plan_of(**given)
