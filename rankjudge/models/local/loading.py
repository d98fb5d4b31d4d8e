"""Loading a model, or an adapter on its base, with its tokenizer."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil
import torch
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError
from safetensors import SafetensorError
from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification, AutoTokenizer

from rankjudge.core.errors import InputError
from rankjudge.models.local.checkpoints import ADAPTER_CONFIG, adapter_base, locate


def best_device() -> torch.device:
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def best_dtype(device: torch.device) -> torch.dtype:
    """bf16 where the hardware computes in it. Emulated, it is slower than fp32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    elif device.type == "cpu":
        native = any(map(torch.cpu.get_capabilities().get, ("avx512_bf16", "amx_bf16", "bf16")))
    else:
        native = True
    return torch.bfloat16 if native else torch.float32


def free_bytes(device: torch.device) -> int:
    if device.type != "cuda":
        return int(psutil.virtual_memory().available)
    unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + unused


def load_model(
    model_id: str, *, device: torch.device | None = None, dtype: torch.dtype | None = None
) -> tuple[Any, Any]:
    """The text model and tokenizer of a Hub id, a folder or a PEFT adapter, in eval mode."""
    device = device or best_device()
    dtype = dtype or best_dtype(device)
    with _loading(model_id):
        tokenizer = load_tokenizer(model_id)
        base = _base_of(model_id)
        model = _load_weights(base or model_id, device, dtype)
        return (with_adapter(model, model_id) if base else model).eval(), tokenizer


def load_reward_model(model_id: str, dtype: torch.dtype | None = None) -> tuple[Any, Any]:
    """A sequence-classification model with one output, in eval mode, and its tokenizer."""
    device = best_device()
    with _loading(model_id, "reward"):
        tokenizer = _tokenizer(model_id)
        # bf16 would round close scores into ties, so it is kept for where memory is short.
        dtype = dtype or (torch.float32 if device.type == "cpu" else best_dtype(device))
        model = _load_weights(model_id, device, dtype, "reward")
    if model.config.num_labels != 1:
        raise InputError(
            f"reward:{model_id} has {model.config.num_labels} outputs; a reward model has one."
        )
    return model.eval(), tokenizer


def load_tokenizer(model_id: str) -> Any:
    """A chat model's tokenizer, without its weights."""
    with _loading(model_id):
        tokenizer = _tokenizer(model_id)
    if not tokenizer.chat_template:
        raise InputError(f"local:{model_id} has no chat template. Use an instruction-tuned model.")
    return tokenizer


@contextmanager
def _loading(model_id: str, backend: str = "local") -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        reason = " ".join(str(error).split())[:400]
        if not Path(locate(model_id)[0]).is_dir():
            reason = f"it is not a folder, and as a Hub id: {reason}"
        raise InputError(f"Cannot load {backend}:{model_id}: {reason}") from error


def _tokenizer(model_id: str) -> Any:
    """An adapter that has none uses its base's."""
    base = _base_of(model_id)
    if base is None and _file(model_id, "config.json") is None:
        raise OSError("it has neither config.json nor an adapter_config.json naming a base")
    own = base is None or _file(model_id, "tokenizer_config.json")
    source, revision = locate(model_id if own else str(base))
    return AutoTokenizer.from_pretrained(source, revision=revision, trust_remote_code=False)


def _file(model_id: str, name: str) -> Path | None:
    source, revision = locate(model_id)
    if Path(source).is_dir():
        return path if (path := Path(source, name)).is_file() else None
    try:
        return Path(hf_hub_download(source, name, revision=revision))
    except EntryNotFoundError as error:
        # Offline, an optional file that is not in the cache counts as absent.
        if name == "config.json" and isinstance(error, LocalEntryNotFoundError):
            raise
        return None


def _base_of(model_id: str) -> str | None:
    config_file = _file(model_id, ADAPTER_CONFIG)
    return adapter_base(config_file) if config_file else None


def _load_weights(
    model_id: str, device: torch.device, dtype: torch.dtype, backend: str = "local"
) -> Any:
    source, revision = locate(model_id)
    kind = "reward" if backend == "reward" else "chat"
    auto = AutoModelForSequenceClassification if kind == "reward" else AutoModelForCausalLM
    loaded: Any = auto.from_pretrained(
        source,
        revision=revision,
        dtype=dtype,
        device_map=device,
        trust_remote_code=False,
        output_loading_info=True,
    )
    model, report = loaded
    if missing := sorted(report["missing_keys"]):  # they would be left at random values
        raise InputError(
            f"{backend}:{model_id} is not a complete {kind} model: it lacks {len(missing)} "
            f"weights, such as {missing[0]}."
        )
    return model


def with_adapter(model: Any, model_id: str) -> Any:
    """PEFT only warns when an adapter's weights fit no layer, and then changes nothing."""
    from peft import PeftConfig, get_peft_model, load_peft_weights, set_peft_model_state_dict

    source, revision = locate(model_id)
    config = PeftConfig.from_pretrained(source, revision=revision)
    if config.is_prompt_learning:
        raise InputError(f"local:{model_id}: prompt-learning adapters are not supported.")
    config.inference_mode = True
    weights = load_peft_weights(source, device="cpu", revision=revision)
    # An adapter trained on a multimodal class names the same text layers by a longer path.
    weights = {
        name.replace(".model.language_model.", ".model."): weight
        for name, weight in weights.items()
        if ".visual." not in name
    }
    if isinstance(targets := getattr(config, "target_modules", None), set):
        targets = {name.replace("language_model.", "") for name in targets}
        setattr(config, "target_modules", targets)  # noqa: B010
    adapted = get_peft_model(model, config)
    report: Any = set_peft_model_state_dict(adapted, weights)
    unfilled = [name for name in report.missing_keys if ".default" in name]
    if strays := [*report.unexpected_keys, *unfilled]:
        raise InputError(
            f"The adapter local:{model_id} does not fit its base model: {len(strays)} weights "
            f"have no counterpart, such as {strays[0]}."
        )
    return adapted
