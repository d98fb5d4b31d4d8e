"""What a call costs: by the user's prices, or else by the list that genai-prices installs."""

from dataclasses import dataclass, replace
from functools import cache

from rankjudge.models.chat import Reply
from rankjudge.models.spec import Model

BATCH_SHARE = 0.5  # of the price, at both OpenAI and Anthropic


@dataclass(frozen=True)
class Rates:
    """USD per million tokens, and the shares of `prompt` that the cache's tokens cost."""

    prompt: float
    completion: float
    cache_read: float = 1
    cache_write: float = 1


def rates(model: Model, prompt_tokens: int = 0) -> Rates | None:
    """For a prompt of this length, since some models charge more for long ones."""
    # The lists' steps are at whole thousands.
    listed = _listed(model.model, max(-(-prompt_tokens // 1000), 1) * 1000)
    if model.input_price is None or model.output_price is None:
        return listed
    return replace(listed or Rates(0, 0), prompt=model.input_price, completion=model.output_price)


def cost(
    model: Model, prompt: int, completion: int, *, read: int = 0, written: int = 0, batched: bool
) -> float | None:
    """USD. Of the `prompt` tokens, some were `read` from the cache and some `written` to it."""
    if not (rate := rates(model, prompt)):
        return None
    billed = prompt + min(read, prompt) * (rate.cache_read - 1) + written * (rate.cache_write - 1)
    dollars = (billed * rate.prompt + completion * rate.completion) / 1e6
    return dollars * BATCH_SHARE if batched else dollars


def priced(model: Model, reply: Reply) -> Reply:
    """With a cost, unless the service stated one or it cannot be known."""
    prompt, completion = reply.prompt_tokens, reply.completion_tokens
    if reply.cost_usd is not None or prompt is None or completion is None:
        return reply
    read, written = reply.cache_read_tokens or 0, reply.cache_write_tokens or 0
    dollars = cost(model, prompt, completion, read=read, written=written, batched=reply.batched)
    return reply if dollars is None else replace(reply, cost_usd=dollars)


def _listing(model: Model) -> tuple[str | None, str]:
    """The provider, by name or by URL, and its name for the model."""
    provider, name = model.kind.price_list, model.model_id
    if provider == "huggingface":
        name, _, pinned = name.partition(":")
        return f"huggingface_{pinned}" if pinned else None, name
    if model.backend == "server" and "@https://" in model.model:
        return model.endpoint, name
    return provider, name


@cache
def _listed(model: str, tokens: int) -> Rates | None:
    provider, name = _listing(Model(model=model))
    if not provider:
        return None
    from genai_prices import Usage, calc_price

    def per_million(**more: int) -> float:
        usage = Usage(input_tokens=tokens, **more)
        if "://" in provider:
            price = calc_price(usage, name, provider_api_url=provider)
        else:
            price = calc_price(usage, name, provider_id=provider)
        return float(
            (price.output_price if "output_tokens" in more else price.input_price) * 10**6 / tokens
        )

    try:
        prompt = per_million()
    except LookupError:
        return None
    return Rates(
        prompt,
        per_million(output_tokens=tokens),
        per_million(cache_read_tokens=tokens) / (prompt or 1),
        per_million(cache_write_tokens=tokens) / (prompt or 1),
    )
