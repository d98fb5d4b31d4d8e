from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from rankjudge.core.records import Document
from rankjudge.generation.sampling import sample_slots
from rankjudge.readers.taxonomy_files import default_taxonomy


def draw(slots, domains=3, generators=1, seed=0, candidates=1):
    documents = [Document(f"{d}-{n}", f"d{d}", "text") for d in range(domains) for n in range(4)]
    return sample_slots(
        documents,
        default_taxonomy(),
        slots=slots,
        candidates=candidates,
        generators=generators,
        rounds=(3, 7),
        seed=seed,
    )


def unevenness(values, kinds):
    counts = [*Counter(values).values()]
    return max(counts) - (min(counts) if len(counts) == kinds else 0)


@given(st.integers(1, 200), st.integers(1, 14), st.integers(1, 4), st.integers(0, 99))
def test_any_number_of_slots_is_balanced(slots, domains, generators, seed):
    first = [slot[0] for slot in draw(slots, domains, generators, seed)]
    assert unevenness((c.failure.name for c in first), 7) <= 1
    assert unevenness((c.document.domain for c in first), domains) <= 1
    assert unevenness(((c.failure.name, c.document.domain) for c in first), 7 * domains) <= 1
    assert unevenness((c.verdict for c in first), 2) <= 2
    for name in {c.failure.name for c in first}:
        of_type = [c for c in first if c.failure.name == name]
        assert unevenness((c.verdict for c in of_type), 2) <= 1
        assert unevenness((c.generator for c in of_type), generators) <= 1
    assert all(c.failure.earliest_round <= c.flawed_round <= c.n_rounds <= 7 for c in first)


def test_flawed_rounds_are_even_for_each_length():
    first = [slot[0] for slot in draw(700) if slot[0].failure.earliest_round == 1]
    for n_rounds in range(3, 8):
        assert unevenness((c.flawed_round for c in first if c.n_rounds == n_rounds), n_rounds) <= 1


def test_more_slots_or_candidates_keep_the_earlier_draws():
    larger = draw(50, candidates=3)
    assert [slot[:2] for slot in larger[:20]] == draw(20, candidates=2)
    assert draw(20, seed=1) != draw(20)


def test_a_replacement_keeps_the_label():
    for slot in draw(21, candidates=3):
        assert len({(c.failure, c.document.domain, c.verdict, c.flawed_round) for c in slot}) == 1
