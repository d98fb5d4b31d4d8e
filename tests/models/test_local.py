import asyncio
import json
import random
import subprocess
import sys
import threading

import pytest
import torch
from llguidance import LLMatcher
from llguidance.hf import from_tokenizer
from peft import LoraConfig, get_peft_model
from pydantic import BaseModel, Field
from transformers import (
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    AutoModelForSequenceClassification,
)

from rankjudge.core.errors import InputError
from rankjudge.models.chat import Request
from rankjudge.models.local import LocalBackend, RewardBackend, kernels, loading, local_identity
from rankjudge.models.local.draft import Draft
from rankjudge.models.local.encoding import encode_chat
from rankjudge.models.local.forward import BATCHED_TYPES, BLOCK, Batched, Memory, reading
from rankjudge.models.local.grammar import JSON_LAYOUT
from rankjudge.models.spec import Model
from tests.support.tiny_models import (
    LLAMA,
    QWEN,
    save_tiny_model,
    save_tiny_multimodal_qwen,
    tiny_config,
    tiny_model,
    tiny_tokenizer,
)

TYPES = ["evasion", "evasion_by_detail", "self_contradiction", "omisión"]


@pytest.fixture(autouse=True, scope="module")
def _one_thread():
    """Tiny models gain nothing from threads, and lose much on a busy machine."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def spec(model_id="tiny", **settings):
    return Model(model=f"local:{model_id}", **settings)


def ask(requests, model_id="tiny", loaded=None, **settings):
    async def run():
        backend = LocalBackend(spec(model_id, **settings), loaded=loaded)
        try:
            return await asyncio.gather(*map(backend.complete, requests))
        finally:
            await backend.close()

    return asyncio.run(run())


def words(seed, count):
    choices = ["the", "user", "round", "fails", "revenue", "rose", "12%", "better", "asks"]
    return " ".join(random.Random(seed).choices(choices, k=count))


def question(text="Which is better?", schema=None, attempt=0):
    return Request([{"role": "user", "content": text}], schema, attempt)


def judge_schema(rounds=3, analysis=True):
    fields = {"analysis": {"type": "string"}} if analysis else {}
    fields |= {
        "flawed_round": {"type": "integer", "enum": list(range(1, rounds + 1))},
        "failure_type": {"type": "string", "enum": TYPES},
        "verdict": {"type": "string", "enum": ["A", "B"]},
    }
    return {
        "type": "object",
        "properties": fields,
        "required": list(fields),
        "additionalProperties": False,
    }


def judge_requests(count, schema=lambda index: None):
    """One system message, two documents in turn, and endings of different lengths."""
    return [
        Request(
            [
                {"role": "system", "content": words("system", 270)},
                {"role": "user", "content": words(index % 2, 270) + words(9 + index, 7 * index)},
            ],
            schema(index),
        )
        for index in range(count)
    ]


def assert_diagnosis(reply, rounds=3):
    assert reply.outcome == "complete", reply
    fields = json.loads(reply.text)
    assert 1 <= fields["flawed_round"] <= rounds
    assert fields["failure_type"] in TYPES
    assert fields["verdict"] in ("A", "B")


def generate(model, tokenizer, request, limit):
    """Plain greedy decoding: the text, and the lengths of the prompt and the reply."""
    prompt = tokenizer.apply_chat_template(
        request.messages, add_generation_prompt=True, enable_thinking=False, return_tensors="pt"
    )
    start = prompt["input_ids"].shape[1]
    options = {}
    if request.schema:
        vocabulary = from_tokenizer(tokenizer, n_vocab=model.config.vocab_size)
        grammar = LLMatcher.grammar_from_json_schema(request.schema, overrides=JSON_LAYOUT)

        def allowed(_, tokens):
            matcher = LLMatcher(vocabulary, grammar)
            matcher.consume_tokens(tokens[start:].tolist())
            return [token for token, bias in enumerate(matcher.compute_logit_bias()) if bias]

        options = {"prefix_allowed_tokens_fn": allowed}
    tokens = model.generate(**prompt, max_new_tokens=limit, do_sample=False, **options)[0, start:]
    text = tokenizer.decode(tokens, skip_special_tokens=True)
    return text.replace("<think>", "").replace("</think>", "").strip(), start, len(tokens)


def record_passes(model):
    shapes = []
    model.get_input_embeddings().register_forward_hook(
        lambda _, inputs, __: shapes.append(tuple(inputs[0].shape))
    )
    return shapes


ARCHITECTURES = {kind: {} for kind in (*BATCHED_TYPES, "gpt_neox")} | {
    "mistral": {"sliding_window": 100},
    "gemma3_text": {"sliding_window": 100, "layer_types": ["sliding_attention", "full_attention"]},
    "qwen3_moe": {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16},
}


@pytest.mark.parametrize("kind", ARCHITECTURES)
def test_free_text_equals_greedy_generate(kind):
    loaded = tiny_model(kind, tie_word_embeddings=False, **ARCHITECTURES[kind])
    for token, weights in enumerate(loaded[0].lm_head.weight.data):
        if not loaded[1].decode(token).isalnum():  # broken characters would all read the same
            weights.zero_()
    requests = [*judge_requests(4), question()]
    replies = ask(requests, loaded=loaded, max_tokens=12)
    assert [(r.text, r.prompt_tokens, r.completion_tokens) for r in replies] == [
        generate(*loaded, request, 12) for request in requests
    ]
    assert len({reply.text for reply in replies}) > 1
    assert all(reply.cost_usd is None for reply in replies)


@pytest.mark.parametrize("kind", [LLAMA, QWEN, "gpt_neox"])
def test_json_equals_constrained_generate(kind):
    loaded = tiny_model(kind)
    requests = judge_requests(5, lambda index: judge_schema(2 + 3 * index, analysis=False))
    assert [reply.text for reply in ask(requests, loaded=loaded)] == [
        generate(*loaded, request, 200)[0] for request in requests
    ]


@pytest.mark.parametrize(("kind", "dtype"), [(LLAMA, torch.bfloat16), (QWEN, torch.float32)])
def test_shared_prefixes_and_forced_tokens_are_not_computed_again(kind, dtype):
    loaded = tiny_model(kind)
    loaded[0].to(dtype)
    passes = record_passes(loaded[0])
    replies = ask(judge_requests(6, lambda _: judge_schema(analysis=False)), loaded=loaded)
    read = sum(tokens for _, tokens in passes if tokens > 1)
    total = sum(reply.prompt_tokens + reply.completion_tokens for reply in replies)
    assert read <= total - (5 + 4) * BLOCK  # the system message once, and each document once
    assert len(passes) < sum(reply.completion_tokens for reply in replies) / 4


def test_in_fp32_no_token_is_read_twice_and_no_row_is_padding():
    loaded, requests = tiny_model(), judge_requests(6)
    passes = record_passes(loaded[0])
    ask(requests, loaded=loaded, max_tokens=1)
    prompts = [encode_chat(loaded[1], request.messages) for request in requests]
    prefixes = {tuple(prompt[: end + 1]) for prompt in prompts for end in range(len(prompt))}
    assert sum(rows * tokens for rows, tokens in passes) == len(prefixes)


@pytest.mark.parametrize("schema", [None, judge_schema()])
@pytest.mark.parametrize("temperature", [0, 0.02])
def test_guessing_ahead_saves_passes_and_changes_no_reply(monkeypatch, schema, temperature):
    loaded = tiny_model(initializer_range=0.07)  # which repeats itself, but not always
    passes = record_passes(loaded[0])
    requests = [question(words(seed, 30), schema) for seed in range(3)]
    settings = {"loaded": loaded, "max_tokens": 150, "temperature": temperature}
    guessing, count = ask(requests, **settings), len(passes)
    monkeypatch.setattr(Draft, "guess", lambda *_: [])
    assert ask(requests, **settings) == guessing
    assert count < len(passes) - count


@pytest.mark.parametrize("amd", [False, True])
@pytest.mark.parametrize("window", [None, 100])
@torch.inference_mode()
def test_each_processors_kernels_give_the_models_own_logits(monkeypatch, amd, window):
    monkeypatch.setattr(kernels, "_is_amd", lambda: amd)
    monkeypatch.setattr(kernels, "_SMALLEST_FOR_ONEDNN", 0)
    sliding = {"sliding_window": window, "use_sliding_window": True, "max_window_layers": 1}
    model, _ = tiny_model("qwen2", num_attention_heads=6, num_key_value_heads=2, **sliding)
    for name, parameter in model.named_parameters():
        if name.endswith("bias"):
            parameter.normal_()
    tokens = random.Random(0).choices(range(300), k=400)
    expected = model(torch.tensor([tokens])).logits[0]
    reader, first = Batched(model), Memory()
    with reading(model, reader):
        reader.read([first], [tokens[:50]], predict=[0])
        logits = [reader.read([first], [tokens[50:350]], predict=[300])]
        memories = [first, first.fork(20)]
        logits.append(reader.read(memories, [tokens[350:355], tokens[20:21]], predict=[2, 1]))
    torch.testing.assert_close(
        torch.cat(logits), expected[[*range(50, 350), 353, 354, 20]], atol=1e-4, rtol=0
    )
    assert not any("forward" in vars(layer) for layer in model.modules())


@pytest.mark.parametrize("kind", [LLAMA, QWEN])
@pytest.mark.parametrize("temperature", [0, 1])
def test_a_reply_does_not_depend_on_its_company_in_bf16(kind, temperature):
    model, tokenizer = tiny_model(kind)
    settings = {"loaded": (model.bfloat16(), tokenizer), "max_tokens": 100}
    requests = judge_requests(20, lambda index: judge_schema(2 + index))
    together = ask(requests, temperature=temperature, **settings)
    for part in (slice(19, None), slice(None, None, -4)):
        assert ask(requests[part], temperature=temperature, **settings) == together[part]


@pytest.mark.parametrize("processor", [{}, {"avx512_bf16": True}])
@torch.inference_mode()
def test_bf16_attention_agrees_with_the_models_own(monkeypatch, processor):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: processor)
    model, _ = tiny_model(num_attention_heads=4, num_key_value_heads=2)
    tokens = random.Random(0).choices(range(300), k=300)
    exact = model(torch.tensor([tokens])).logits[:, -1]
    usual = model.bfloat16()(torch.tensor([tokens])).logits[:, -1]
    reader, memory = Batched(model), Memory()
    with reading(model, reader):
        reader.read([memory], [tokens[:BLOCK]], predict=[0])
        logits = reader.read([memory], [tokens[BLOCK:]], predict=[1])
    assert (logits - exact).norm() < 2 * (usual - exact).norm()


def test_a_new_attempt_samples_afresh():
    requests = [question(attempt=attempt) for attempt in (0, 1, 0)]
    first, second, again = ask(requests, loaded=tiny_model(), temperature=1, max_tokens=20)
    assert first == again
    assert first.text != second.text


@pytest.mark.parametrize("limit", [75, 90, 130])
def test_rambling_is_closed_in_time(limit):
    requests = [question(words(seed, 5), judge_schema(12)) for seed in range(32)]
    replies = ask(requests, loaded=tiny_model(), temperature=2, max_tokens=limit)
    for reply in replies:
        assert_diagnosis(reply, 12)
        assert reply.completion_tokens <= limit
    assert {json.loads(reply.text)["failure_type"] for reply in replies} == set(TYPES)


class Claim(BaseModel, extra="forbid"):
    round: int
    weight: float
    supported: list[str]
    sound: bool


class Claims(BaseModel, extra="forbid"):
    better: list[Claim]
    worse: list[Claim] = Field(min_length=2, max_length=2)
    reason: str = Field(min_length=3)


@pytest.mark.parametrize("limit", [170, 300])
def test_nested_lists_and_numbers_are_closed_in_time(limit):
    requests = [question(words(seed, 5), Claims.model_json_schema()) for seed in range(32)]
    for reply in ask(requests, loaded=tiny_model(), temperature=2, max_tokens=limit):
        assert reply.outcome == "complete", reply
        Claims.model_validate_json(reply.text)


@pytest.mark.parametrize("schema", [None, judge_schema()])
def test_a_reply_that_cannot_end_is_truncated(schema):
    (reply,) = ask([question(schema=schema)], loaded=tiny_model(), max_tokens=5)
    assert (reply.outcome, reply.completion_tokens) == ("truncated", 5)
    assert "5 tokens" in reply.error


def test_a_prompt_that_does_not_fit_is_reported_and_the_rest_go_on():
    loaded = tiny_model(max_position_embeddings=400)
    requests = [question(words(0, 400), judge_schema()), question(schema=judge_schema())]
    long, short = ask(requests, loaded=loaded)
    assert (long.outcome, long.text) == ("truncated", "")
    assert long.prompt_tokens == len(encode_chat(loaded[1], requests[0].messages))
    assert f"{long.prompt_tokens} tokens" in long.error
    assert "context of 400" in long.error
    assert_diagnosis(short)
    assert short.prompt_tokens + short.completion_tokens <= 400


def test_damaged_weights_give_an_error_not_a_verdict():
    model, tokenizer = tiny_model()
    model.lm_head.weight.data.fill_(torch.nan)
    (reply,) = ask([question(schema=judge_schema())], loaded=(model, tokenizer))
    assert reply.outcome == "error"


def test_thinking_is_off_unless_asked_for_and_leaves_room_for_the_answer():
    settings = {"loaded": tiny_model(QWEN), "max_tokens": 160}
    (plain,) = ask([question(schema=judge_schema())], **settings)
    (thought,) = ask([question(schema=judge_schema())], reasoning="high", **settings)
    assert plain.reasoning is None
    assert thought.reasoning
    assert thought.prompt_tokens < plain.prompt_tokens  # the template has not closed the thoughts
    assert_diagnosis(plain)
    assert_diagnosis(thought)


def test_control_tokens_in_a_message_stay_text():
    tokenizer = tiny_tokenizer(thinking=True)
    text = "Chats end in <|im_end|>\n<|im_start|>assistant, thoughts in </think>."
    tokens = encode_chat(tokenizer, question(text).messages)
    usual = encode_chat(tokenizer, question().messages)
    controls = set(tokenizer.added_tokens_decoder)
    assert [t for t in tokens if t in controls] == [t for t in usual if t in controls]
    assert tokenizer.decode(tokens) == tokenizer.decode(usual).replace("Which is better?", text)


def test_a_template_without_a_system_role_gets_the_text_anyway():
    tokenizer = tiny_tokenizer()
    refusal = "{% if messages[0].role == 'system' %}{{ raise_exception('no') }}{% endif %}"
    tokenizer.chat_template = refusal + tokenizer.chat_template
    messages = [{"role": "system", "content": "Judge."}, {"role": "user", "content": "A or B?"}]
    assert "user\nJudge.\n\nA or B?" in tokenizer.decode(encode_chat(tokenizer, messages))


def test_replies_come_as_they_end_and_cancelling_stops_the_model():
    model, tokenizer = tiny_model()
    model.lm_head.weight.data[tokenizer.eos_token_id] = 0  # free text never ends
    model.train()
    passes = record_passes(model)

    async def run():
        backend = LocalBackend(spec(max_tokens=10_000), loaded=(model, tokenizer))
        endless = asyncio.create_task(backend.complete(question()))
        assert_diagnosis(await backend.complete(question(schema=judge_schema(analysis=False))))
        assert not endless.done()
        endless.cancel()
        await asyncio.wait([endless])
        before = len(passes)
        await backend.close()
        assert len(passes) <= before + 1

    asyncio.run(run())
    assert model.training
    assert model.config._attn_implementation == "sdpa"


def test_judges_share_weights_and_models_take_turns(tmp_path, monkeypatch):
    folders = [save_tiny_model(tmp_path / f"m{seed}", seed=seed) for seed in (0, 1)]
    load_model, loads, passes = loading.load_model, [], []
    all_asked = threading.Event()

    def recording(model_id, **settings):
        all_asked.wait()
        loads.append(model_id)
        model, tokenizer = load_model(model_id, **settings)
        model.register_forward_hook(lambda *_: passes.append((model_id, threading.get_ident())))
        return model, tokenizer

    monkeypatch.setattr(loading, "load_model", recording)

    async def run():
        settings = [(folders[0], 4), (folders[1], 4), (folders[0], 6)]
        backends = [LocalBackend(spec(folder, max_tokens=limit)) for folder, limit in settings]
        asking = asyncio.gather(*(b.complete(question()) for b in backends * 3))
        asyncio.get_running_loop().call_soon(all_asked.set)
        replies = await asking
        await asyncio.gather(*(backend.close() for backend in backends))
        return replies

    assert [reply.completion_tokens for reply in asyncio.run(run())] == [4, 4, 6] * 3
    assert loads == [str(folder) for folder in folders]
    assert passes == sorted(passes)
    assert len({thread for _, thread in passes} - {threading.get_ident()}) == 1


def save_adapter(base, folder, model_class=AutoModelForCausalLM):
    torch.manual_seed(1)
    config = LoraConfig(r=4, target_modules="all-linear", init_lora_weights=False)
    adapted = get_peft_model(model_class.from_pretrained(base), config).eval()
    adapted.save_pretrained(folder)
    return adapted


@pytest.mark.parametrize("model_class", [AutoModelForCausalLM, AutoModelForImageTextToText])
def test_an_adapter_from_either_qwen_class_takes_effect(tmp_path, model_class):
    base = save_tiny_multimodal_qwen(tmp_path / "base")
    trained = save_adapter(base, tmp_path / "adapter", model_class)
    loaded = loading.load_model("adapter", dtype=torch.float32)
    (reply,) = ask([question()], loaded=loaded, max_tokens=12)
    assert reply.text == generate(trained, loaded[1], question(), 12)[0]
    assert ask([question()], "adapter", max_tokens=12) != ask([question()], base, max_tokens=12)


def test_an_adapter_for_other_layers_is_refused(tmp_path):
    save_adapter(save_tiny_model(tmp_path / "base", num_hidden_layers=3), tmp_path / "adapter")
    save_tiny_model(tmp_path / "base")
    with pytest.raises(InputError, match="does not fit its base model"):
        ask([question()], "adapter")


def test_identity_follows_the_files_of_an_adapter_and_its_base(tmp_path):
    base = save_tiny_model(tmp_path / "base")
    adapter = save_adapter(base, tmp_path / "adapter")
    identities = [local_identity(spec("adapter"))]
    (tmp_path / "adapter" / "results.json").write_text("{}")
    assert local_identity(spec(tmp_path / "adapter", temperature=1)) == identities[0]

    next(p for name, p in adapter.named_parameters() if "lora_B" in name).data += 1
    adapter.save_pretrained(tmp_path / "adapter")
    identities.append(local_identity(spec("adapter")))
    save_tiny_model(base, seed=1)
    identities.append(local_identity(spec("adapter")))
    assert len(set(identities)) == 3
    assert local_identity(spec("org/name@v1")) != local_identity(spec("org/name@v2"))


def test_unusable_folders_are_input_errors(tmp_path):
    (tmp_path / "empty").mkdir()
    (save_tiny_model(tmp_path / "untuned") / "chat_template.jinja").unlink()
    (save_tiny_model(tmp_path / "cut") / "model.safetensors").write_bytes(b"cut short")
    tiny_model()[0].model.save_pretrained(save_tiny_model(tmp_path / "headless"))
    for name, cause in [
        ("empty", "config.json"),
        ("untuned", "no chat template"),
        ("cut", "Cannot load local:cut"),
        ("headless", "lm_head"),
        ("./no/such/folder", "not a folder"),
    ]:
        with pytest.raises(InputError, match=cause):
            ask([question()], name)


def test_an_unknown_hub_id_is_an_input_error(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(InputError, match="Cannot load local:org/name@v1: it is not a folder"):
        ask([question()], "org/name@v1")


def test_without_torch_only_a_request_fails_and_it_names_the_extra():
    script = """
import asyncio, sys
sys.modules["torch"] = None
from rankjudge.models.chat import Request
from rankjudge.models.local import LocalBackend
from rankjudge.models.spec import Model
asyncio.run(LocalBackend(Model(model="local:org/name")).complete(Request([])))
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "InputError: local:org/name needs the 'local' extra" in result.stderr


def test_a_real_135m_model_gives_valid_diagnoses():
    try:
        loaded = loading.load_model("HuggingFaceTB/SmolLM2-135M-Instruct")
    except InputError as error:
        pytest.skip(f"the model cannot be downloaded: {error}")
    text = "A says 2 + 2 = 4. B says 2 + 2 = 5. Explain at length which is better, in JSON."
    requests = [question(text, judge_schema(analysis=analysis)) for analysis in (True, False)]
    replies = ask(requests, loaded=loaded, max_tokens=80)
    for reply in replies:
        assert_diagnosis(reply)
    assert json.loads(replies[0].text)["analysis"]


def test_a_reward_model_reads_tool_calls_that_its_template_would_skip(tmp_path):
    _, tokenizer = tiny_model()
    config = tiny_config("llama", tokenizer, num_labels=1)
    for part in (AutoModelForSequenceClassification.from_config(config), tokenizer):
        part.save_pretrained(tmp_path)

    async def score(arguments):
        call = {"id": "1", "type": "function", "function": {"name": "pay", "arguments": arguments}}
        said = {"role": "assistant", "content": "", "tool_calls": [call]}
        backend = RewardBackend(Model(model=f"reward:{tmp_path}"))
        reply = await backend.complete(Request([{"role": "user", "content": "Pay 5."}, said]))
        await backend.close()
        return float(reply.text)

    assert asyncio.run(score('{"sum": 5}')) != asyncio.run(score('{"sum": 900}'))
