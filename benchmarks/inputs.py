"""Generated inputs with text of realistic size and variety, and a scripted model for them."""

import json
import re
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from rankjudge.core.conversations import conversation
from rankjudge.core.records import Item, Label, items_table
from rankjudge.rating.simulate import simulate
from tests.support.benches import write_answers, write_rows
from tests.support.pairs import TYPES
from tests.support.panels import simulated_matches
from tests.support.scripted import builder, prompt_of

CATEGORIES = ["writing", "roleplay", "stem", "humanities", "extraction"]


@cache
def _vocabulary():
    """Made-up words, each repeated as Zipf's law has it. A few are figures, or not ASCII."""
    random = np.random.default_rng(0)
    syllables = [a + b for a in "bcdfghklmnprstvw" for b in ("a", "e", "i", "o", "u", "an", "er")]
    words = ["".join(random.choice(syllables, 1 + (n > 30) + n % 3)) for n in range(20_000)]
    words[50::40] = [f"{n * 7.3:.1f}%" for n in range(len(words[50::40]))]
    words[900::500] = [f"{word}é" for word in words[900::500]]
    return np.repeat(np.array(words, object), 20_000 // np.arange(1, 20_001))


class Writer:
    """Text that never repeats itself, in lengths that vary about the one asked for."""

    def __init__(self, seed=0):
        self.random = np.random.default_rng(seed)

    def prose(self, words):
        count = max(round(words * self.random.lognormal(-0.06, 0.35)), 3)
        drawn = _vocabulary()[self.random.integers(len(_vocabulary()), size=count)]
        drawn[17:-1:18] += "."
        drawn[107:-1:108] += "\n\n"
        return " ".join(drawn.tolist()) + "."

    def pick(self, options):
        return options[self.random.integers(len(options))]

    def conversation(self, rounds):
        return conversation(*([self.prose(words) for _ in range(rounds)] for words in (22, 70)))

    def diagnoses(self, count):
        drawn = self.random.integers((2, 3, len(TYPES)), size=(count, 3)).tolist()
        return [
            {"verdict": "AB"[side], "flawed_round": 1 + index, "failure_type": TYPES[kind]}
            for side, index, kind in drawn
        ]

    def judgment(self):
        return json.dumps({"analysis": self.prose(120), **self.diagnoses(1)[0]})

    def pairs(self, count, document_words=600):
        """Three pairs to a document, each of three to seven rounds."""
        return self.pairs_on(simulated_matches(1, count), document_words)

    def pairs_on(self, matches, document_words=600):
        """The pairs that simulated matches are about."""
        fields = ["pair_id", "domain", "user_behavior", "generator"]
        labels = ["label_verdict", "label_round", "label_type"]
        rows = matches.group_by([*fields, *labels], use_threads=False).aggregate([]).to_pylist()
        pairs = []
        for index, row in enumerate(sorted(rows, key=lambda row: row["domain"])):
            if index % 3 == 0:
                context = self.prose(document_words)
            verdict, flawed_round, failure_type = (row.pop(name) for name in labels)
            rounds = self.pick(range(max(3, flawed_round), 8))
            sides = self.conversation(rounds), self.conversation(rounds)
            pair_id, domain, *others = (row[name] for name in fields)
            label, document = (verdict, flawed_round, failure_type), f"document-{index // 3}"
            pairs.append(Item(pair_id, sides, Label(*label), context, domain, *others, document))
        return pairs

    def reply(self, body):
        """What a scripted server answers. The model's name begins with its role."""
        role, prompt = body["model"].partition("-")[0], prompt_of(body)
        if role == "builder":
            texts = r'("(?:user|answer|assistant|reason)": ")'
            return re.sub(
                texts, lambda key: key[0] + json.dumps(self.prose(45))[1:-1], builder(body)
            )
        if role == "auditor":
            return json.dumps(self._audit(prompt))
        if role == "chatbot":
            return self.prose(200)
        if role == "grader":
            mark = self.pick("ABC") if "Assistant B" in prompt else self.pick(range(1, 11))
            return f"{self.prose(120)} [[{mark}]]"
        return self.judgment()

    def _audit(self, prompt):
        if said := re.search(r"Assistant: (.{,60})", prompt):
            label = {"round": 1, "quote": said[1], "what_went_wrong": self.prose(25)}
            label["failure_type"] = self.pick([*TYPES, "new", "new", "single_turn"])
            label["proposed_name"] = f"{self.pick('uvwxyz')}_{self.pick(range(500))}"
            return {"failures": [label] * self.pick((0, 1, 1))}
        groups = {}
        for number, name in re.findall(r"^(\d+)\. ([u-z])[_:]", prompt, re.MULTILINE):
            groups.setdefault(name, []).append(int(number))
        texts = {name: self.prose(12) for name in ("description", "good", "planting")}
        new = [{"name": n, "proposals": p, "earliest_round": 2, **texts} for n, p in groups.items()]
        return {"new_types": new, "covered": [], "single_turn": []}


def write_pairs(path, pairs):
    pq.write_table(items_table(pairs), path)
    return path


def write_panel(folder, judges, pairs, seed=0, missing=0.0):
    """pairs.parquet, and matches.parquet with every column that the analyses read."""
    writer = Writer(seed)
    matches = simulated_matches(judges, pairs, seed=seed, mislabelled=0.03)
    replies = pa.array([writer.judgment() for _ in range(min(len(matches), 5000))])
    replies = replies.take(writer.random.integers(len(replies), size=len(matches)))
    matches = matches.set_column(matches.column_names.index("reply"), "reply", replies)
    folder.mkdir(exist_ok=True)
    kept = np.random.default_rng(seed).random(len(matches)) >= missing
    pq.write_table(matches.filter(kept), folder / "matches.parquet")
    write_pairs(folder / "pairs.parquet", writer.pairs_on(matches))


def write_documents(folder, count, writer):
    folder.mkdir()
    for number in range(count):
        (folder / f"{number}.md").write_text(writer.prose(900), encoding="utf-8")


def write_dialogues(path, count, writer):
    write_rows(
        path, ({"messages": writer.conversation(writer.pick(range(2, 8)))} for _ in range(count))
    )


def write_bench(folder, questions, models, writer):
    """An MT-Bench folder with questions of two turns, and the answers to them."""
    rows = [
        {
            "question_id": key,
            "category": writer.pick(CATEGORIES),
            "turns": [writer.prose(50), writer.prose(20)],
        }
        for key in range(questions)
    ]
    write_rows(folder / "question.jsonl", rows)
    for model in range(models):
        answers = {key: [writer.prose(200), writer.prose(200)] for key in range(questions)}
        write_answers(folder / "model_answer" / f"model-{model}.jsonl", answers)


def battles(count, models, seed=0):
    """Votes between models drawn at random, a fifth of them ties."""
    random = np.random.default_rng(seed)
    strength = random.normal(0, 0.8, models)
    first = random.integers(models, size=count)
    second = (first + random.integers(1, models, size=count)) % models
    won = random.random(count) < 1 / (1 + np.exp(strength[second] - strength[first]))
    outcome = np.where(random.random(count) < 0.2, 2, won)
    names = pa.array([f"model-{index}" for index in range(models)])
    winners = pa.array(["model_b", "model_a", "tie"]).take(outcome)
    return pa.table(
        {"model_a": names.take(first), "model_b": names.take(second), "winner": winners}
    )


def write_votes(path, questions, writer):
    """Forty votes a question, by experts and two models, as in MT-Bench's study of agreement."""
    voters = [*(f"expert_{n}" for n in range(58)), *["judge-a", "judge-b"] * 20]
    rows = battles(40 * questions, 6, writer.pick(range(1000))).to_pylist()
    for number, row in enumerate(rows):
        row |= {"question_id": number // 40, "turn": 1 + number % 2, "judge": writer.pick(voters)}
    write_rows(path, rows)


def results(judges, pairs, **design):
    """The smallest matches table, for a `design` that `simulate` takes."""
    credit = simulate(np.linspace(1950, 1050, judges), pairs, **design)
    pair, judge = np.nonzero(~np.isnan(credit))
    columns = {
        "judge": pa.array([f"judge-{index}" for index in range(judges)]).take(judge),
        "pair_id": pa.array([f"pair-{index}" for index in range(pairs)]).take(pair),
        "correct": credit[pair, judge],
    }
    return pa.table(columns)
