"""A recipe: the model, the sizes and the training settings of one probe."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from rankjudge import PROJECT_FILES
from rankjudge.core.errors import InputError, explain
from rankjudge.readers.files import read_yaml

RECIPES = PROJECT_FILES / "training"

# Settings that cannot change what an adapter learns.
OPERATIONAL = {"memory_gb", "compile", "save_steps"}


class Recipe(BaseModel):
    """training/paper.yaml explains each setting and holds its default."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    model: str = Field(min_length=1)
    device: Literal["cuda", "cpu"]
    context: bool
    max_length: int = Field(ge=1)
    pairs_per_band: int = Field(ge=1)
    holdout: float = Field(gt=0, lt=1)
    max_evaluation: int | None = Field(ge=1)
    seed: int = Field(ge=0, lt=2**31)
    rank: int = Field(ge=1)
    alpha: int = Field(ge=1)
    learning_rate: float = Field(gt=0)
    warmup: float = Field(ge=0, lt=1)
    epochs: int = Field(ge=1)
    batch_size: int = Field(ge=1)
    seeds: int = Field(ge=1)
    match_types: bool
    corrupt: float = Field(ge=0, le=1)
    memory_gb: float | None = Field(gt=0)
    compile: bool
    save_steps: int = Field(ge=1)


def load_recipe(name_or_file: str | Path = "paper", **changes: Any) -> Recipe:
    """A built-in recipe or a YAML file over the paper's, with the `changes` that are not None."""
    built_in = {path.stem: path for path in sorted(RECIPES.glob("*.yaml"))}
    path = built_in.get(str(name_or_file), Path(name_or_file))
    if not path.is_file():
        raise InputError(f"{name_or_file} is not a recipe. Give {', '.join(built_in)} or a file.")
    own = read_yaml(path)
    if not isinstance(own, dict):
        raise InputError(f"{path} must be a YAML mapping of settings, such as 'epochs: 3'.")
    given = {name: value for name, value in changes.items() if value is not None}
    settings = read_yaml(built_in["paper"]) | own | given
    if unknown := sorted(map(str, settings.keys() - Recipe.model_fields.keys())):
        known = ", ".join(Recipe.model_fields)
        raise InputError(f"Recipe {name_or_file}: {unknown[0]} is not a setting. Use: {known}.")
    if isinstance(settings["model"], str):
        settings["model"] = settings["model"].removeprefix("local:")
    try:
        return Recipe.model_validate(settings)
    except ValidationError as error:
        raise InputError(f"Recipe {name_or_file}: {explain(error)}") from error
