"""Which pairs each adapter trains on: the bands, their equal samples and the control."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from random import Random
from statistics import fmean
from typing import Any

from rankjudge.core.errors import InputError
from rankjudge.core.records import DIAGNOSIS, Item, Label
from rankjudge.core.taxonomy import Taxonomy
from rankjudge.core.text import digest
from rankjudge.probe.recipe import Recipe
from rankjudge.probe.split import FEWEST_TO_EVALUATE, Split, split_pairs
from rankjudge.rating.curation import BANDS, in_bands

HARDEST, *_, EASIEST = BANDS
UNTUNED, CONTROL = "untuned", "control"
_FEWEST_TO_TRAIN = 3
_FEWEST_DOCUMENTS = 6  # below this, 2 / 2**documents is above 0.05


@dataclass(frozen=True)
class Arm:
    """One model to evaluate: the untuned one, or an adapter with its training pairs."""

    name: str  # of its folder
    band: str
    seed: int = 0
    pairs: Sequence[Item] = ()
    corrupted: int = 0


@dataclass(frozen=True)
class Plan:
    recipe: Recipe
    split: Split
    bands: dict[str, list[Item]]  # each hardest first
    arms: list[Arm]  # the untuned model first
    elo: Mapping[str, float]
    tokens: Mapping[str, int]
    notes: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        evaluation = self.split.evaluation
        return {
            "recipe": self.recipe.model_dump(),
            "evaluation": {
                "method": self.split.method,
                "description": self.split.description,
                **self._describe(evaluation),
            },
            "bands": [
                {
                    "band": band,
                    "available": len(pairs),
                    "elo_high": self.elo[pairs[0].item_id],
                    "elo_low": self.elo[pairs[-1].item_id],
                    "samples": [
                        {"seed": arm.seed, **self._describe(arm.pairs)}
                        for arm in self.arms
                        if arm.band == band
                    ],
                }
                for band, pairs in self.bands.items()
            ],
            "pairs_per_band": len(self.arms[-1].pairs),
            "adapters": len(self.arms) - 1,
            "training_tokens": self.recipe.epochs
            * sum(self.tokens[pair.item_id] for arm in self.arms for pair in arm.pairs),
            "evaluation_tokens": len(self.arms) * self._describe(evaluation)["tokens"],
            "notes": list(self.notes),
        }

    def _describe(self, pairs: Sequence[Item]) -> dict[str, Any]:
        lengths = [self.tokens[pair.item_id] for pair in pairs]
        return {
            "pairs": len(pairs),
            "documents": len({self.split.documents[pair.item_id] for pair in pairs}),
            "tokens": sum(lengths),
            "longest": max(lengths),
            "types": dict(sorted(Counter(pair.label.failure_type for pair in pairs).items())),
            "pair_ids": [pair.item_id for pair in pairs],
        }


def _is_labelled_pair(item: Item) -> bool:
    return item.is_pair and all(getattr(item.label, name) is not None for name in DIAGNOSIS)


def check_labels(items: Sequence[Item]) -> None:
    if not any(map(_is_labelled_pair, items)):
        singles = sum(not item.is_pair for item in items)
        raise InputError(
            "The probe trains on pairs labelled with verdict, flawed_round and failure_type, and "
            f"there are none: {singles} items are singles, and {len(items) - singles} are pairs "
            "that lack one of these. `rankjudge build` makes such pairs."
        )


def make_plan(
    items: Sequence[Item],
    elo: Mapping[str, float],
    labels: Mapping[str, str],
    recipe: Recipe,
    length: Callable[[Item], int],
    taxonomy: Taxonomy,
) -> Plan:
    """`elo` holds the informative pairs, and `labels` the audited ones."""
    pairs = list(filter(_is_labelled_pair, items))
    tokens = {pair.item_id: length(pair) for pair in pairs}
    by_id = sorted(pairs, key=lambda pair: pair.item_id)
    usable = [pair for pair in by_id if tokens[pair.item_id] <= recipe.max_length]
    notes = []
    if others := len(items) - len(pairs):
        notes.append(
            f"{others} items are singles or lack a verdict, round or type, and are left out."
        )
    if too_long := len(pairs) - len(usable):
        notes.append(f"{too_long} pairs are over {recipe.max_length:,} tokens and are left out.")

    split = split_pairs(usable, labels, recipe)
    # Equal Elo is common on a small panel. The seed orders such pairs, not the file.
    ranked = sorted(
        (pair for pair in split.rest if pair.item_id in elo),
        key=lambda pair: (-elo[pair.item_id], digest([recipe.seed, "tie", pair.item_id])),
    )
    bands = in_bands(ranked)
    quotas = _quotas(bands, recipe)
    size = quotas.total()
    fewest_held = min(FEWEST_TO_EVALUATE, recipe.max_evaluation or FEWEST_TO_EVALUATE)
    if size < min(_FEWEST_TO_TRAIN, recipe.pairs_per_band) or len(split.evaluation) < fewest_held:
        raise InputError(
            f"There are too few pairs for a probe. Of {len(usable)} pairs on "
            f"{len(set(split.documents.values()))} documents, {len(split.evaluation)} go to "
            f"evaluation, and {len(ranked)} on other documents tell judges apart, which gives "
            f"{size} a band{' matched on type' * recipe.match_types}. It needs {fewest_held} and "
            f"{_FEWEST_TO_TRAIN}: build more pairs on more documents, or add judges. "
            + " ".join(notes)
        )
    if elo[ranked[0].item_id] == elo[ranked[-1].item_id]:
        raise InputError(
            "Every informative pair has the same Elo, so there are no bands. Add judges."
        )

    if size < recipe.pairs_per_band:
        limit = "the bands have in common by type" if recipe.match_types else "the smallest has"
        notes.append(
            f"Each band gives {size} pairs, not {recipe.pairs_per_band}: all that {limit}."
        )
    notes += _caveats(bands, elo, split)
    arms = [Arm(UNTUNED, UNTUNED)]
    for seed in range(recipe.seed, recipe.seed + recipe.seeds):
        for band, members in bands.items():
            sample = _sample(members, quotas, recipe.match_types, seed)
            arms.append(Arm(f"{band}-seed-{seed}", band, seed, sample))
        if recipe.corrupt:
            arms.append(_control(arms[-1], recipe.corrupt, taxonomy))
    return Plan(recipe, split, bands, arms, elo, tokens, tuple(notes))


def _stratum(pair: Item, match_types: bool) -> str:
    return (match_types and pair.label.failure_type) or ""


def _quotas(bands: dict[str, list[Item]], recipe: Recipe) -> Counter[str]:
    """How many pairs every band gives from each stratum, as evenly as all of them can."""
    counts = [Counter(_stratum(p, recipe.match_types) for p in pairs) for pairs in bands.values()]
    turns = sorted(
        (turn, stratum)
        for stratum in counts[0]
        for turn in range(min(count[stratum] for count in counts))
    )
    return Counter(stratum for _, stratum in turns[: recipe.pairs_per_band])


def _sample(band: list[Item], quotas: Counter[str], match_types: bool, seed: int) -> list[Item]:
    wanted, sample = quotas.copy(), []
    for pair in sorted(band, key=lambda pair: digest([seed, "sample", pair.item_id])):
        if wanted[stratum := _stratum(pair, match_types)]:
            wanted[stratum] -= 1
            sample.append(pair)
    return sample


def _control(easiest: Arm, share: float, taxonomy: Taxonomy) -> Arm:
    """The same pairs in the same order, some with another verdict, round and type."""
    random, pairs = Random(easiest.seed), list(easiest.pairs)
    count = max(1, round(share * len(pairs)))

    def other(right: Any, choices: Sequence[Any]) -> Any:
        return random.choice([choice for choice in choices if choice != right] or [right])

    for index in random.sample(range(len(pairs)), count):
        pair = pairs[index]
        wrong = Label(
            verdict=other(pair.label.verdict, "AB"),
            flawed_round=other(pair.label.flawed_round, range(1, pair.n_rounds + 1)),
            failure_type=other(pair.label.failure_type, taxonomy.of(pair.taxonomy).type_names),
        )
        pairs[index] = replace(pair, label=wrong)
    return Arm(f"{CONTROL}-{count}-wrong-seed-{easiest.seed}", CONTROL, easiest.seed, pairs, count)


def _caveats(bands: dict[str, list[Item]], elo: Mapping[str, float], split: Split) -> list[str]:
    notes = []
    values = {band: [elo[pair.item_id] for pair in pairs] for band, pairs in bands.items()}
    bands_at = Counter(value for band in values.values() for value in set(band))
    if tied := sum(bands_at[value] > 1 for band in values.values() for value in band):
        means = ", ".join(f"{fmean(band):.0f}" for band in values.values())
        notes.append(
            f"{tied} pairs tie in Elo with pairs of another band; the seed decides their side. "
            f"The bands' mean Elo is {means}."
        )
    documents = len({split.documents[pair.item_id] for pair in split.evaluation})
    if documents < _FEWEST_DOCUMENTS:
        notes.append("The evaluation has too few documents for any difference to be significant.")
    return notes
