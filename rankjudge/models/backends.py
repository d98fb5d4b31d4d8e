"""The back ends, by MODEL prefix. A new one is a class and a row in this table."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Kind:
    """Code is named as `module:name`, and imported only when a call needs it."""

    form: str
    opener: str | None = None  # Model -> Backend
    fingerprint: str | None = None  # Model -> str, where an ID can come to mean other weights
    width: int = 16  # asks in flight by default
    live: bool = True  # calls may cost money: they are bounded, and awaited on an interrupt
    url: str | None = None
    key_variable: str | None = None
    needs_prices: bool = False  # it charges, and its replies do not say how much
    writes: bool = True  # it answers a prompt with text
    answerer: str = "rankjudge.judging.kinds.prompted:PromptedModel"  # how it judges


_SERVICE = "rankjudge.models.service:ServiceBackend"

BACKENDS = {
    "openrouter": Kind(
        "openrouter:ID",
        _SERVICE,
        url="https://openrouter.ai/api/v1",
        key_variable="OPENROUTER_API_KEY",
    ),
    "openai": Kind(
        "openai:ID",
        _SERVICE,
        url="https://api.openai.com/v1",
        key_variable="OPENAI_API_KEY",
        needs_prices=True,
    ),
    "hf": Kind(
        "hf:ID",
        _SERVICE,
        url="https://router.huggingface.co/v1",
        key_variable="HF_TOKEN",
        needs_prices=True,
    ),
    "server": Kind("server:ID@URL", _SERVICE, key_variable="RANKJUDGE_API_KEY"),
    "local": Kind(
        "local:ID_OR_PATH",
        "rankjudge.models.local:LocalBackend",
        fingerprint="rankjudge.models.local:local_identity",
        width=256,
        live=False,
    ),
    "reward": Kind(
        "reward:ID_OR_PATH",
        "rankjudge.models.local:RewardBackend",
        fingerprint="rankjudge.models.local:local_identity",
        width=256,
        live=False,
        writes=False,
        answerer="rankjudge.judging.kinds.reward:RewardModel",
    ),
    "batch": Kind("batch:ID", width=256, live=False),
    "baseline": Kind(
        "baseline:random|first|longer",
        width=1,
        live=False,
        writes=False,
        answerer="rankjudge.judging.kinds.baseline:Baseline",
    ),
    "python": Kind(
        "python:FILE.py:NAME",
        width=1,  # a function may not be thread-safe
        writes=False,
        answerer="rankjudge.judging.kinds.function:Function",
    ),
}
