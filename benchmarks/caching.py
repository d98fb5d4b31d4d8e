"""The share of prompt tokens that `build` and `judge` read from a provider's cache.

The provider is a loopback stand-in (tests/support/prompt_cache.py) with scripted replies, so the
conversations are shorter than real ones. `build` makes pairs from documents of 1,500 words, and
`judge` judges those pairs once each.
"""

import argparse
import os
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import rankjudge
from benchmarks.measuring import print_header, print_row
from rankjudge.models.backends import BACKENDS
from tests.support.chat_server import ChatServer
from tests.support.planting import planter
from tests.support.prompt_cache import PromptCache
from tests.support.scripted import builder, perfect_judge

DELAY = 0.1
MODELS = {
    "marks": "openrouter:anthropic/claude-sonnet-5.6",
    "breakpoints": "openai:gpt-6.1-terra",
    "automatic": "openai:gpt-5.4-mini",
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--documents", type=int, default=12)
    parser.add_argument("--pairs", type=int, default=72)
    options = parser.parse_args()
    print_header("Command", "Cache rules", "Read from the cache", "Cost of the prompts")
    with TemporaryDirectory() as name, ChatServer(delay=DELAY) as server:
        for backend in ("openai", "openrouter"):
            BACKENDS[backend] = replace(BACKENDS[backend], url=server.url)
            os.environ[BACKENDS[backend].key_variable] = "none"
        (documents := Path(name, "documents")).mkdir()
        for number in range(options.documents):
            sentences = (f"Fact {number}.{n} holds for this document. " for n in range(250))
            (documents / f"{number}.md").write_text("".join(sentences))

        def measure(command, script, rules, function, *arguments, **settings):
            server.reply = cache = PromptCache(script, rules, DELAY)
            result = function(*arguments, **settings, progress=False)
            assert not result.unfinished, result.messages()
            print_row(command, rules, f"{cache.share_read:.0%}", f"{cache.relative_cost:.0%}")

        for rules, model in MODELS.items():
            for planting, script in (("mirrored", planter), ("paper", builder)):
                out = Path(name, f"{rules}-{planting}")
                settings = {"generator": model, "pairs": options.pairs, "planting": planting}
                command = f"`build --planting {planting}`"
                measure(command, script, rules, rankjudge.build, documents, out=out, **settings)
            measure("`judge`", perfect_judge, rules, rankjudge.judge, out, model)


if __name__ == "__main__":
    main()
