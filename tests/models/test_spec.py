import pytest

from rankjudge.core.errors import InputError
from rankjudge.models.spec import Model


@pytest.mark.parametrize(
    ("text", "model_id", "endpoint"),
    [
        ("openrouter:a/b:free", "a/b:free", "https://openrouter.ai/api/v1"),
        (" OpenAI: gpt-5 ", "gpt-5", "https://api.openai.com/v1"),
        ("hf:a/b:novita", "a/b:novita", "https://router.huggingface.co/v1"),
        ("server:llama3:8b@http://localhost:11434", "llama3:8b", "http://localhost:11434/v1"),
        ("server:a/b@main@http://[::1]:80/v1/", "a/b@main", "http://[::1]:80/v1"),
        ("server:@cf/m@https://h/api/chat/completions", "@cf/m", "https://h/api"),
    ],
)
def test_forms(text, model_id, endpoint):
    model = Model.parse(text)
    assert (model.model_id, model.endpoint) == (model_id, endpoint)


@pytest.mark.parametrize(
    "text",
    [
        "gpt-5",
        "openai:",
        "server:m",
        "server:m@localhost:8000",
        "server:m@http://h:port/v1",
        "local:m@https://me:SECRET@h/v1",
        "sever:m@https://me:SECRET@h/v1?key=SECRET",
        "server:m@me:SECRET@h/v1",
        "server:m@https://me:1/SECRET@h/v1",
        "server:m@https://h/v1?key=x@SECRET",
    ],
)
def test_a_bad_model_is_told_the_forms_and_no_secret(text):
    with pytest.raises(InputError, match="openrouter:ID, openai:ID") as caught:
        Model.parse(text)
    assert "SECRET" not in str(caught.value)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"temprature": 0}, "temprature"),
        ({"input_price": 1}, "both input_price and output_price"),
        ({"max_tokens": 0}, "max_tokens"),
        ({"reasoning": 2000}, "only openrouter"),
        ({"reasoning": "2000"}, "only openrouter"),
        *(({"reasoning": odd}, "true, false") for odd in (-1, 0.5, "", "disabled", ["low"])),
        ({"api_key_env": "sk-SECRET"}, "not the key"),
        ({"api_key": "SECRET"}, "api_key"),
        ({"extra_body": {"stream": True}}, "cannot set stream"),
        ({"extra_body": {"logit_bias": {5: 1}}}, "quoted keys"),
    ],
)
def test_bad_settings(settings, cause):
    with pytest.raises(InputError, match=cause) as caught:
        Model.parse({"model": "openai:m", **settings})
    assert "SECRET" not in str(caught.value)


@pytest.mark.parametrize(
    ("meant", "spellings"),
    [
        (False, [False, 0, "0", "false", "Off", " no "]),
        (True, [True, 1, "TRUE", "on"]),
        (2000, [2000, "2000"]),
        ("low", ["low", "Low"]),
    ],
)
def test_reasoning_as_people_type_it(meant, spellings):
    for typed in spellings:
        read = Model.parse({"model": "openrouter:m", "reasoning": typed}).reasoning
        assert (read, type(read)) == (meant, type(meant))


def test_a_url_gives_one_name_however_it_is_typed():
    paths = ("", "/", "/v1", "/v1/", "/v1/chat/completions")
    names = {Model.parse(f"server:m@http://h{path}").label for path in paths}
    assert names == {"server:m@http://h/v1"}


def test_url_secrets_stay_out_of_names():
    model = Model.parse("server:m@https://me:SECRET@h/v1?key=SECRET")
    assert model.label == model.public_model == "server:m@https://h/v1"
    assert "SECRET" not in f"{model} {model!r} {model.endpoint}"


def test_identity_holds_what_can_change_a_reply_and_nothing_else():
    class Judge(Model):
        protocol: str = "pairwise"

    def identity(**settings):
        return Judge.parse({"model": "server:m@http://h/v1"} | settings).identity()

    same = [
        identity(name="n", concurrency=3, timeout=1, api_key_env="KEY", protocol="pointwise"),
        identity(input_price=1, output_price=2),
        identity(model="server:m@http://me:pass@h/v1/?api_key=rotated"),
        Model.parse("server:m@http://h").identity(),
    ]
    different = [
        identity(model="server:n@http://h/v1"),
        identity(model="server:m@http://g/v1"),
        identity(model="server:m@http://h/v1?deployment=2"),
        identity(temperature=0),
        identity(max_tokens=9),
        identity(reasoning=False),
        identity(extra_body={"seed": 1}),
    ]
    assert set(same) == {identity()}
    assert len({*different, identity()}) == len(different) + 1


@pytest.mark.parametrize("name", ["api_key:SECRET", "key=SECRET", "server:m@http://u:SECRET@h"])
def test_a_value_that_ran_into_its_name_is_not_shown(name):
    with pytest.raises(InputError, match="space after the colon") as caught:
        Model.parse({"model": "openai:m", name: None})
    assert "SECRET" not in str(caught.value)
