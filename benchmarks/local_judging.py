"""Time `local:` judging beside transformers' continuous batching and llama.cpp's server.

All get the starter's pairs under the built-in prompt, with the same model, threads, schema and
token limit, and decode greedily. Loading is not timed, and nothing is cached beforehand.

llama.cpp needs the same model as a GGUF, from its `convert_hf_to_gguf.py`; a quantised one does
other arithmetic. Build it for your processor, as a packaged one may lack AVX2.
"""

import argparse
import asyncio
import json
import shlex
import shutil
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import psutil
import torch
from llguidance import LLMatcher
from llguidance.hf import from_tokenizer
from transformers import ContinuousBatchingConfig, GenerationConfig
from transformers.generation.continuous_batching.cb_logits_processors import (
    ContinuousBatchingLogitsProcessor,
    ContinuousBatchingLogitsProcessorList,
)

from benchmarks.measuring import print_header, print_row, stopwatch
from rankjudge.judging.selection import sample_with_twins
from rankjudge.metric.prompts import questions
from rankjudge.models.chat import Request, object_schema
from rankjudge.models.local import LocalBackend
from rankjudge.models.local.encoding import encode_chat
from rankjudge.models.local.grammar import JSON_LAYOUT
from rankjudge.models.local.loading import load_model
from rankjudge.models.spec import Model
from rankjudge.readers.sources import open_items

# The fastest that were found for each peer on a CPU.
LLAMA_OPTIONS = (
    "--flash-attn on --parallel 3 --ctx-size 24576 "
    "--spec-type ngram-simple --spec-ngram-simple-size-n 3 --spec-ngram-simple-size-m 6"
)
BATCHING = {"page_size": 32, "max_batch_tokens": 256, "max_requests_per_batch": 1}

OPENING = '{"analysis":'  # of every reply; the peers read it with the prompt, as `local:` does
WARM_UP = Request([{"role": "user", "content": "Hi"}], object_schema({"analysis": {"enum": [""]}}))


def starter_requests(pairs, whole_documents):
    """The pairs of `--limit`, or else the first that a run over the whole starter comes to."""
    starter = open_items("starter", None, None)
    items = starter.items if whole_documents else sample_with_twins(starter.items, pairs, 0)
    items = sorted(items, key=lambda item: (item.context, item.item_id))[:pairs]
    return list(map(questions(starter.taxonomy).first_request, items))


def with_local(loaded, requests, limit):
    async def run():
        backend = LocalBackend(Model(model="local:benchmark", max_tokens=limit), loaded=loaded)
        await backend.complete(WARM_UP)
        with stopwatch() as cost:
            replies = await asyncio.gather(*map(backend.complete, requests))
        await backend.close()
        return cost, [reply.text for reply in replies]

    return asyncio.run(run())


class SchemaKeeper(ContinuousBatchingLogitsProcessor):
    """Holds each request to its schema, which continuous batching cannot do by itself."""

    supported_kwargs, ignored_kwargs = {"matcher": LLMatcher}, ()

    def fill_defaults(self, int32_tensor):
        pass

    def prepare_tensor_args(self, requests_with_new_token):
        self.states = [request.state for request in requests_with_new_token]
        return torch.zeros(len(self.states), dtype=torch.int32)

    def __call__(self, scores, tensor_arg):
        for row, state in zip(scores, self.states, strict=False):
            matcher = state.logit_processor_kwargs["matcher"]
            bias = torch.frombuffer(bytearray(matcher.compute_logit_bias()), dtype=torch.uint8)
            row.masked_fill_(bias.to(row.device) == 0, -torch.inf)
            matcher.consume_token(int(row.argmax()))
        return scores


def with_batching(loaded, requests, prompts, limit, settings):
    model, tokenizer = loaded
    vocabulary = from_tokenizer(tokenizer, n_vocab=model.config.vocab_size)
    blocks = sum((len(prompt) + limit) // settings["page_size"] + 2 for prompt in prompts)
    manager = model.init_continuous_batching(
        GenerationConfig(
            max_new_tokens=limit, do_sample=False, eos_token_id=tokenizer.eos_token_id
        ),
        ContinuousBatchingConfig(num_blocks=2 * blocks, **settings),
    )
    manager.logit_processor = ContinuousBatchingLogitsProcessorList([SchemaKeeper()])
    manager.logit_processor.tensors_required = 1

    def ask(requests, prompts):
        names = []
        for request, prompt in zip(requests, prompts, strict=True):
            grammar = LLMatcher.grammar_from_json_schema(request.schema, overrides=JSON_LAYOUT)
            matcher = LLMatcher(vocabulary, grammar)
            matcher.consume_tokens(vocabulary.tokenize_str(OPENING))
            names.append(manager.add_request(prompt, matcher=matcher))
        results = {result.request_id: result for result in (manager.get_result() for _ in names)}
        if errors := [result.error for result in results.values() if result.error]:
            sys.exit(f"Continuous batching failed: {errors[0]}")
        tokens = [results[name].generated_tokens for name in names]
        return tokenizer.batch_decode(tokens, skip_special_tokens=True)

    manager.start()
    try:
        ask([WARM_UP], [encode_chat(tokenizer, WARM_UP.messages)])
        with stopwatch() as cost:
            texts = ask(requests, prompts)
    finally:
        manager.stop(block=True)
    return cost, [OPENING + text for text in texts]


def as_gbnf(schema):
    """In the others' layout. llama.cpp's own translation lets the model spend tokens on spaces."""

    def literal(value):
        return json.dumps(json.dumps(value))

    string = r'"\"" ([^"\\\x00-\x1F\x7F] | "\\" (["\\bfnrt] | "u" [0-9a-fA-F]{4}))* "\""'
    fields = [
        f'{literal(name)} ": " ({" | ".join(map(literal, field.get("enum", []))) or string})'
        for name, field in schema["properties"].items()
    ]
    after_opening = ' ", " '.join(fields).removeprefix(f'{literal("analysis")} ": "')
    return f'root ::= " " {after_opening} "}}"'


def with_llama(command, requests, prompts, limit):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url, opener = f"http://127.0.0.1:{port}", build_opener(ProxyHandler({}))

    def fetch(path, **body):
        with opener.open(url + path, json.dumps(body).encode() if body else None) as response:
            return json.load(response)

    def ask(slot):
        """Each slot gets prompts that are neighbours, so that its cache serves the next."""
        greedy = {"temperature": 0, "samplers": ["top_k"], "top_k": 1, "n_predict": limit}
        cached = {"cache_prompt": True, "id_slot": slot}
        return [
            fetch("/completion", prompt=prompts[n], grammar=grammars[n], **greedy, **cached)
            for n in range(len(prompts) * slot // slots, len(prompts) * (slot + 1) // slots)
        ]

    grammars = [as_gbnf(request.schema) for request in requests]
    line = [*command, "--host", "127.0.0.1", "--port", str(port), "--log-disable"]
    with psutil.Popen(line, stdout=subprocess.DEVNULL) as server:
        try:
            slots = None
            while not slots:
                if server.poll() is not None:
                    sys.exit(f"{shlex.join(line)} failed.")
                time.sleep(0.2)
                with suppress(OSError):
                    slots = fetch("/props")["total_slots"]
            fetch("/completion", prompt="Hello", n_predict=4)
            before = sum(server.cpu_times()[:2])
            with stopwatch() as cost, ThreadPoolExecutor(slots) as pool:
                replies = [reply for run in pool.map(ask, range(slots)) for reply in run]
            cost.cpu += sum(server.cpu_times()[:2]) - before
        finally:
            server.terminate()
    return cost, [OPENING + reply["content"] for reply in replies]


def answer(text):
    """A reply without its analysis, if it is whole."""
    with suppress(ValueError):
        return json.loads(text) | {"analysis": None}
    return None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    add("--pairs", type=int, default=6)
    add("--whole-documents", action="store_true", help="as in a full run, where more is shared")
    add("--max-tokens", type=int, default=160)
    add("--threads", type=int, default=torch.get_num_threads())
    add("--gguf", type=Path, nargs="*", default=[], help="each is timed in llama.cpp")
    add("--llama-server", default=shutil.which("llama-server"))
    add("--llama-options", type=shlex.split, default=LLAMA_OPTIONS)
    add("--batching", type=json.loads, default={}, help="of ContinuousBatchingConfig, in JSON")
    options = parser.parse_args()

    torch.set_num_threads(options.threads)
    loaded = model, tokenizer = load_model(options.model)
    limit, requests = options.max_tokens, starter_requests(options.pairs, options.whole_documents)
    # The peers get their prompts tokenised, and in the order that suits a prompt cache best.
    by_tokens = sorted(requests, key=lambda request: encode_chat(tokenizer, request.messages))
    opening = tokenizer.encode(OPENING, add_special_tokens=False)
    prompts = [encode_chat(tokenizer, request.messages) + opening for request in by_tokens]
    print(
        f"{options.model}, {model.dtype} on {model.device}, {options.threads} threads: "
        f"{len(prompts)} pairs with {sum(map(len, prompts)):,} prompt tokens.\n"
    )
    if not (options.llama_server and options.gguf):
        print("llama.cpp is skipped: give --gguf, and --llama-server unless it is on PATH.\n")
        options.gguf = []
    figures = "Reply tokens", "Same text", "Same answer", "Times as long"
    print_header("Way", "Seconds", "CPU seconds", *figures)
    ours, own_texts = with_local(loaded, by_tokens, limit)

    def report(name, cost, texts):
        both = list(zip(texts, own_texts, strict=True))
        print_row(
            name,
            *cost.cells()[:2],
            sum(len(tokenizer.encode(text, add_special_tokens=False)) for text in texts),
            f"{sum(text == own for text, own in both)}/{len(both)}",
            f"{sum(answer(text) == answer(own) for text, own in both)}/{len(both)}",
            f"{cost.seconds / ours.seconds:.2f}",
        )

    report("`local:`", ours, own_texts)
    settings = BATCHING | options.batching
    report("transformers", *with_batching(loaded, by_tokens, prompts, limit, settings))
    for gguf in options.gguf:
        command = [options.llama_server, "--model", str(gguf), "--threads", str(options.threads)]
        report(
            f"llama.cpp, {gguf.name}",
            *with_llama([*command, *options.llama_options], by_tokens, prompts, limit),
        )


if __name__ == "__main__":
    main()
