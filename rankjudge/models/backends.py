"""The back ends, by MODEL prefix. A new one is a class and a row in this table."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Kind:
    """Code is named as `module:name`, and imported only when a call needs it."""

    form: str
    opener: str | None = None  # Model -> Backend
    extra: str | None = None  # what must be installed to import it
    fingerprint: str | None = None  # Model -> str, where an ID can come to mean other weights
    width: int = 16  # calls in flight by default
    live: bool = True  # its calls are bounded by `concurrency`, and awaited on an interrupt
    free: bool = False  # `--max-cost` leaves it alone, unless it is given prices
    writes: bool = True  # it answers a prompt with text
    answerer: str = "rankjudge.judging.kinds.prompted:PromptedModel"  # how it judges

    # For a service, which can also be named as ID@URL:
    url: str | None = None  # "" where the user must say
    url_variable: str | None = None  # the user's way to say
    own_path: str | None = None  # where the paths begin that the client adds to the URL itself
    key_variable: str | None = None
    rival_variable: str | None = None  # other tools send the key to the URL that this names
    price_list: str | None = None  # the provider's name in genai-prices
    needs_prices: bool = False  # it charges, and its replies do not say how much
    caches: bool = False  # it charges less for the start of a prompt that it has just seen
    batches: bool = False  # it takes `--batch`


_SERVICES = "rankjudge.models.services"
_COMPATIBLE = f"{_SERVICES}.base:Service"

BACKENDS = {
    "openrouter": Kind(
        "openrouter:ID",
        _COMPATIBLE,
        url="https://openrouter.ai/api/v1",
        key_variable="OPENROUTER_API_KEY",
        price_list="openrouter",
        caches=True,
    ),
    "openai": Kind(
        "openai:ID",
        f"{_SERVICES}.openai:OpenAIService",
        url="https://api.openai.com/v1",
        key_variable="OPENAI_API_KEY",
        rival_variable="OPENAI_BASE_URL",
        price_list="openai",
        needs_prices=True,
        caches=True,
        batches=True,
    ),
    "anthropic": Kind(
        "anthropic:ID",
        f"{_SERVICES}.anthropic:AnthropicService",
        extra="anthropic",
        url="https://api.anthropic.com",
        own_path="/v1",
        key_variable="ANTHROPIC_API_KEY",
        rival_variable="ANTHROPIC_BASE_URL",
        price_list="anthropic",
        needs_prices=True,
        caches=True,
        batches=True,
    ),
    "gemini": Kind(
        "gemini:ID",
        f"{_SERVICES}.gemini:GeminiService",
        extra="gemini",
        url="https://generativelanguage.googleapis.com",
        own_path="/v1beta",
        key_variable="GEMINI_API_KEY",
        rival_variable="GOOGLE_GEMINI_BASE_URL",
        price_list="google",
        needs_prices=True,
        caches=True,
    ),
    "azure": Kind(
        "azure:DEPLOYMENT",
        f"{_SERVICES}.azure:AzureService",
        extra="azure",
        url="",
        url_variable="AZURE_OPENAI_ENDPOINT",
        own_path="/openai",
        key_variable="AZURE_OPENAI_API_KEY",
        price_list="azure",
        needs_prices=True,
        caches=True,
    ),
    "hf": Kind(
        "hf:ID",
        _COMPATIBLE,
        url="https://router.huggingface.co/v1",
        key_variable="HF_TOKEN",
        price_list="huggingface",
        needs_prices=True,
    ),
    "ollama": Kind(
        "ollama:ID",
        f"{_SERVICES}.ollama:OllamaService",
        width=4,  # Ollama queues the rest, and their time-outs would run
        free=True,
        url="http://localhost:11434",
        url_variable="OLLAMA_HOST",
        own_path="/(v1|api)",
    ),
    "litellm": Kind(
        "litellm:PROVIDER/ID",
        f"{_SERVICES}.litellm:LiteLLMService",
        extra="litellm",
        url="",
        price_list="litellm",
        needs_prices=True,
        caches=True,
    ),
    "server": Kind("server:ID@URL", _COMPATIBLE, url=""),
    "local": Kind(
        "local:ID_OR_PATH",
        "rankjudge.models.local:LocalBackend",
        fingerprint="rankjudge.models.local:local_identity",
        width=256,
        live=False,
        free=True,
    ),
    "reward": Kind(
        "reward:ID_OR_PATH",
        "rankjudge.models.local:RewardBackend",
        fingerprint="rankjudge.models.local:local_identity",
        width=256,
        live=False,
        free=True,
        writes=False,
        answerer="rankjudge.judging.kinds.reward:RewardModel",
    ),
    "batch": Kind("batch:ID", width=256, live=False, free=True),
    "baseline": Kind(
        "baseline:random|first|longer",
        width=1,
        live=False,
        free=True,
        writes=False,
        answerer="rankjudge.judging.kinds.baseline:Baseline",
    ),
    "python": Kind(
        "python:FILE.py:NAME",
        width=1,  # a function may not be thread-safe
        free=True,
        writes=False,
        answerer="rankjudge.judging.kinds.function:Function",
    ),
}
