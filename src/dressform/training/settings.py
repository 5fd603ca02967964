"""Typed settings for a run, from a recipe's defaults, a file and the command line."""

import json
import tomllib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
)

from dressform.errors import DataError, format_path

UnitFraction = Annotated[float, Field(ge=0, le=1)]
SettingsDict = dict[str, Any]


class Settings(BaseModel):
    """Settings common to all recipes. `docs/training.md` describes each."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)

    steps: PositiveInt = 8000
    minutes: PositiveFloat | None = None  # a time limit that replaces `steps`
    batch_size: PositiveInt = 16  # summed over all processes
    optimiser: Literal["muon", "adam"] = "muon"
    learning_rate: PositiveFloat = 2.5e-3
    warm_up_steps: NonNegativeInt = 40
    steady_share: Annotated[float, Field(ge=0, lt=1)] = 0.3
    gradient_limit: NonNegativeFloat = 5
    seed: NonNegativeInt = 0
    held_out: NonNegativeInt = 32
    validate_every: PositiveInt = 250
    save_every_seconds: NonNegativeFloat = 60
    workers: NonNegativeInt | None = None
    restart: tuple[str, ...] = ()  # graphs that are not initialised from the base model

    def get_identity(self) -> SettingsDict:
        """Return the flattened settings that must not change when a run is resumed."""
        mutable_keys = {"steps", "minutes", "validate_every", "save_every_seconds", "workers", "perceptual_weights"}
        return dict(flatten_settings(self.model_dump(mode="json", exclude=mutable_keys)))


def read_recipe_file(path: Path) -> SettingsDict:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise DataError(f"{format_path(path)}: not a recipe's name or a recipe file ({error.strerror})") from error
    except ValueError as error:
        raise DataError(f"{format_path(path)}: not a TOML file ({error})") from error


def parse_assignments(assignments: Iterable[str]) -> SettingsDict:
    """Parse `key=value` and `table.key=value` into nested settings. A value that is not TOML is a string."""
    fields: SettingsDict = {}
    for assignment in assignments:
        key, separator, value = assignment.partition("=")
        if not separator:
            raise DataError(f"--set {assignment!r}: expected KEY=VALUE")
        try:
            parsed = tomllib.loads(f"value = {value}")["value"]
        except tomllib.TOMLDecodeError:
            parsed = value.strip()
        for part in reversed(key.strip().split(".")):
            parsed = {part: parsed}
        fields = merge_settings(fields, parsed)
    return fields


def merge_settings(fields: SettingsDict, overrides: SettingsDict) -> SettingsDict:
    table_keys = [key for key in overrides if isinstance(overrides[key], dict) and isinstance(fields.get(key), dict)]
    return fields | overrides | {key: merge_settings(fields[key], overrides[key]) for key in table_keys}


def flatten_settings(fields: SettingsDict, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in fields.items():
        yield from flatten_settings(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]


def validate_settings[SettingsT: Settings](
    settings_type: type[SettingsT], fields: SettingsDict, recipe_name: str
) -> SettingsT:
    try:
        # Validate as JSON, where strict mode accepts a list for a tuple and an object for a dataclass.
        return settings_type.model_validate_json(json.dumps(fields, default=str))
    except ValidationError as error:
        first_error = error.errors()[0]
        key = ".".join(map(str, first_error["loc"]))
        cause = first_error["msg"].removeprefix("Value error, ")
        if first_error["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
            known_keys = ", ".join(name for name, _ in flatten_settings(settings_type().model_dump()))
            raise DataError(f"the {recipe_name} recipe has no setting {key!r}; it has {known_keys}") from None
        raise DataError(f"setting {key!r}: {cause[0].lower()}{cause[1:]} (given {first_error['input']!r})") from None
