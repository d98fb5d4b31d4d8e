import json
import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sklearn.feature_extraction.text import CountVectorizer

import rankjudge
from rankjudge.core.records import Label
from rankjudge.generation.phrases import words
from rankjudge.release import shortcuts
from rankjudge.release.shortcuts import find_shortcuts
from rankjudge.release.vocabulary import numbered_text
from tests.release.sources import card, twins
from tests.support.pairs import make_pairs, write_pairs

WORDS = [f"w{rank}" for rank in range(1, 2001)]
KANJI = [chr(0x4E00 + rank) for rank in range(2000)]
THAI = [chr(0x0E01 + rank % 40) + chr(0x0E01 + rank // 50) for rank in range(2000)]
ZIPF = [1 / rank for rank in range(1, 2001)]


def noisy_pairs(mark=lambda pair: "", count=126, vocabulary=WORDS, space=" "):
    """Random words on both sides, and `mark(pair)` in the flawed round."""
    chance, pairs = random.Random(0), []
    for pair in make_pairs(count):
        sides = tuple(
            [m | {"content": space.join(chance.choices(vocabulary, ZIPF, k=40))} for m in side]
            for side in pair.conversations
        )
        pairs.append(replace(pair, conversations=sides))
        pairs[-1].worse[2 * pair.label.flawed_round - 1]["content"] += mark(pair)
    return pairs


def beyond_chance(found):
    return {(name, p.name) for name, row in found.rows for p in row.predictors if p.beats_chance}


def test_a_guessable_type_is_shown(cli):
    pairs = noisy_pairs()
    for pair in pairs:
        pair.better[1]["content"] += "?" * (pair.label.failure_type == "no_clarification")
    write_pairs(Path("pairs.jsonl"), pairs)
    verdicts = {pair.item_id: pair.label.verdict for pair in pairs}
    blind = {"function": lambda pair_id: verdicts[pair_id], "name": "blind", "context": False}
    rankjudge.judge("pairs.jsonl", [blind], out="run")
    made = cli("release", "run", "--version", "9.0.0", "--out", "release", "--json")
    found = json.loads(made.stdout)["shortcuts"]
    asks = found["by_type"]["no_clarification"]["question_marks"]
    assert (asks["accuracy"], asks["scored"], asks["beats_chance"]) == (1, 18, True)
    assert found["bag_of_words"]["accuracy"] < 0.7
    (blind,) = found["no_document"]
    assert (blind["name"], blind["beats_chance"]) == ("blind", True)
    assert any(
        "clarification | 18 |" in line and "**100.0%**" in line
        for line in card("release").split("\n")
    )
    assert find_shortcuts(pairs).length.accuracy == found["length"]["accuracy"]


def test_terms_are_those_of_scikit_learns_vectoriser():
    texts = [
        " It\u2019s 4.5%,  isn't\u00a0it?\n",
        "' - '",
        "法律 STRAßE\x1cend it's 4",
        "律法律 strasse",
    ]
    ours = numbered_text([[text] for text in texts]).terms()
    theirs = CountVectorizer(
        tokenizer=words, token_pattern=None, ngram_range=(1, 2), min_df=2, binary=True
    ).fit_transform(texts)
    assert np.array_equal((ours @ ours.T).toarray(), (theirs @ theirs.T).toarray())


def test_noise_has_no_shortcut():
    pairs = noisy_pairs()
    found = find_shortcuts(pairs)
    assert not beyond_chance(found)
    assert found.stock_phrases == ()
    assert find_shortcuts(pairs[::-1]) == found


@pytest.mark.parametrize(
    ("vocabulary", "space", "mark"),
    [
        (WORDS, " ", " in a sense"),
        (KANJI, "", "あいにく"),
        (THAI, "", "\u0e40\u0e2d\u0e2e\u0e30"),
    ],
)
def test_a_telling_expression_is_found_in_any_script(vocabulary, space, mark):
    found = find_shortcuts(noisy_pairs(lambda pair: mark, vocabulary=vocabulary, space=space))
    assert found.bag_of_words.accuracy > 0.95
    assert found.stock_phrases == ()  # it betrays the flaw, but not its type


@pytest.mark.parametrize(
    ("mark", "rule", "accuracy"),
    [("?", "question_marks", 0), ("\uff1f", "question_marks", 0), (" Perhaps.", "hedges", 1)],
)
def test_a_count_that_solves_one_type_is_not_lost_in_the_mean(mark, rule, accuracy):
    found = find_shortcuts(noisy_pairs(lambda pair: mark * (pair.label.failure_type == "evasion")))
    assert getattr(found.by_type["evasion"], rule).accuracy == accuracy
    assert getattr(found.by_type["evasion"], rule).beats_chance
    assert getattr(found.by_type["disorganized"], rule).accuracy == 0.5


def test_words_of_one_document_do_not_predict_its_other_pairs():
    pairs = noisy_pairs(lambda p: "".join(f" {c}{int(p.item_id[-4:]) // 21}" for c in "abcdefgh"))
    together = [replace(pair, document_id=str(n // 21)) for n, pair in enumerate(pairs)]
    assert find_shortcuts(pairs).bag_of_words.accuracy > 0.85
    assert find_shortcuts(together).bag_of_words.accuracy < 0.62


def test_twins_share_a_fold_and_so_are_at_chance():
    # Were one twin trained on, the other would be guessed wrong every time.
    pairs = [replace(pair, document_id=None) for pair in twins(noisy_pairs())]
    assert {row.accuracy for row in find_shortcuts(pairs).predictors} == {0.5}


def test_singles_are_at_chance_whatever_the_share_that_passes():
    def singles(mark):
        return [
            replace(p, conversations=(p.better,), label=Label(passed=True))
            if n % 4
            else replace(p, conversations=(p.worse,), label=Label(passed=False))
            for n, p in enumerate(noisy_pairs(lambda pair: mark, count=240))
        ]

    assert not beyond_chance(find_shortcuts(singles("")))
    found = find_shortcuts(singles(" Perhaps that is so."))
    assert (found.hedges.accuracy, found.hedges.scored, found.position.accuracy) == (1, 60, None)
    assert found.bag_of_words.accuracy > 0.9


def test_a_stock_sentence_is_one_finding_for_its_type():
    sentence = " I'm afraid I cannot really say."
    pairs = noisy_pairs(lambda pair: sentence * (pair.label.failure_type == "evasion"))
    (found,) = find_shortcuts(pairs).stock_phrases
    assert (found.failure_type, found.phrase) == ("evasion", "afraid i cannot really")
    assert (found.flawed_rounds, found.of_flawed_rounds, found.other_rounds) == (18, 18, 0)


def test_length_and_position_are_plain_shares():
    pairs = make_pairs(8)
    found = find_shortcuts([pair for pair in pairs if pair.label.verdict == "A"] + pairs[1:2])
    assert found.position.accuracy == 0.8
    padded = noisy_pairs(lambda pair: " and so on" * 50, count=10)
    assert find_shortcuts(padded).length.accuracy == 0
    alike = find_shortcuts([replace(p, conversations=(p.better, p.better)) for p in pairs])
    assert alike.length.accuracy == alike.bag_of_words.accuracy == 0.5


def test_words_are_read_from_a_sample_of_a_large_source(monkeypatch):
    monkeypatch.setattr(shortcuts, "MOST_CHARACTERS", 100_000)
    found = find_shortcuts(noisy_pairs())
    assert 0 < found.bag_of_words.scored < found.length.scored == 126


def test_too_little_to_measure():
    assert find_shortcuts(make_pairs(3)).bag_of_words.accuracy is None
    assert find_shortcuts([]).position.accuracy is None
    assert find_shortcuts([replace(p, label=Label()) for p in make_pairs(9)]).length.scored == 0
