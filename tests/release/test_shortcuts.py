import random
from dataclasses import replace

from rankjudge.core.conversations import conversation
from rankjudge.generation.phrases import words
from rankjudge.release.shortcuts import find_shortcuts
from rankjudge.release.vocabulary import numbered_text
from tests.support.pairs import make_pairs

WORDS = [f"w{rank}" for rank in range(1, 2001)]
ZIPF = [1 / rank for rank in range(1, 2001)]


def noisy_pairs(mark=lambda pair: "", count=126):
    """Random words on both sides, and `mark(pair)` in the flawed round."""
    chance, pairs = random.Random(0), []
    for pair in make_pairs(count):
        sides = {
            name: [
                message | {"content": " ".join(chance.choices(WORDS, ZIPF, k=40))}
                for message in pair.conversations[0]
            ]
            for name in ("conversation_a", "conversation_b")
        }
        worse = sides["conversation_b" if pair.label.verdict == "A" else "conversation_a"]
        worse[2 * pair.label.flawed_round - 1]["content"] += mark(pair)
        pairs.append(replace(pair, conversations=tuple(sides.values())))
    return pairs


def test_numbered_text_has_each_messages_own_words():
    said = ["", " It\u2019s 4.5%,  isn't\u00a0it?\n", "' - '", "法律 STRAßE\x1cend"]
    sides = conversation(said[:1], said[1:]), conversation(said[2:], said[::-1])
    text = numbered_text([replace(make_pairs(1)[0], conversations=tuple(sides))])
    assert text.conversation.tolist() == [0, 0, 1, 1, 1, 1]
    for number, message in enumerate(sides[0] + sides[1]):
        numbers = text.said[text.message == number]
        assert [text.vocabulary[n] for n in numbers if n] == words(message["content"])
        assert numbers[-1] == 0


def test_noise_has_no_shortcut():
    pairs = noisy_pairs()
    found = find_shortcuts(pairs)
    assert all(row.interval[0] < 0.5 < row.interval[1] for row in found.predictors)
    assert found.stock_phrases == ()
    assert find_shortcuts(pairs[::-1]) == found


def test_one_telling_word_is_found_among_hundreds():
    found = find_shortcuts(noisy_pairs(lambda pair: " arguably"))
    assert found.bag_of_words.accuracy > 0.95
    assert found.stock_phrases == ()  # it betrays the flaw, but not its type


def test_words_of_one_document_do_not_predict_its_other_pairs():
    pairs = noisy_pairs(lambda pair: f" mark{int(pair.item_id[-4:]) // 21}")
    together = [replace(pair, document_id=str(n // 21)) for n, pair in enumerate(pairs)]
    assert find_shortcuts(pairs).bag_of_words.accuracy > 0.85
    assert find_shortcuts(together).bag_of_words.accuracy < 0.62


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
    alike = [replace(pair, conversations=pair.conversations[:1] * 2) for pair in pairs]
    assert (
        find_shortcuts(alike).length.accuracy == find_shortcuts(alike).bag_of_words.accuracy == 0.5
    )


def test_one_document_cannot_be_cross_validated():
    assert find_shortcuts(make_pairs(3)).bag_of_words.accuracy is None
    assert find_shortcuts([]).position.accuracy is None
