"""The file format of the screener's training examples.

A data directory holds `examples.jsonl`, with one `ScreeningExample` on each line, and the files that those name.
"""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from dressform.errors import DataError, format_path
from dressform.parsing.labels import Category, Joint
from dressform.parsing.screening_labels import Subtype

INDEX_FILENAME = "examples.jsonl"
ContentName = Literal["unworn", "worn", "detail", "non_garment", "overlapping"]


class ScreeningExample(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    image: str  # a path relative to the data directory
    content: ContentName
    source: str = ""  # examples are sampled evenly across sources, so that no source stands for a class
    is_back: bool | None = None  # None if unknown
    # The subtypes of the visible garments. Several of one category mean that it is any one of them.
    subtypes: tuple[Subtype, ...] = ()
    labels: str | None = None  # the path of a greyscale PNG of `ParseLabel` values that spans the image
    # For a person who can be reframed: (18, 3), indexed by `Joint`, with x and y in image pixels, and confidence.
    pose: tuple[tuple[float, float, float], ...] | None = Field(
        default=None, min_length=len(Joint), max_length=len(Joint)
    )

    @property
    def categories(self) -> set[Category]:
        return {subtype.category for subtype in self.subtypes}


def read_examples(directory: Path) -> list[ScreeningExample]:
    path = directory / INDEX_FILENAME
    try:
        lines = path.read_text("utf-8-sig").splitlines()
    except (OSError, ValueError) as error:
        raise DataError(f"{format_path(path)}: cannot be read; tools/screener_data.py writes it ({error})") from error
    examples = []
    for line_number, line in enumerate(lines, start=1):
        try:
            examples += [ScreeningExample.model_validate_json(line)] if line.strip() else []
        except ValidationError as error:
            first_error = error.errors()[0]
            cause = ": ".join([*map(str, first_error["loc"][:1]), first_error["msg"]])
            raise DataError(f"{format_path(path)}, line {line_number}: {cause}") from None
    if not examples:
        raise DataError(f"{format_path(path)}: lists no examples")
    for name in (name for example in examples for name in (example.image, example.labels) if name):
        if not (directory / name).is_file():
            raise DataError(f"{format_path(directory / name)}: is listed in {INDEX_FILENAME}, but is not a file")
    return examples


def write_examples(directory: Path, examples: list[ScreeningExample]) -> None:
    lines = (example.model_dump_json(exclude_defaults=True) + "\n" for example in examples)
    (directory / INDEX_FILENAME).write_text("".join(lines), "utf-8")
