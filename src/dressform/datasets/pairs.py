"""Read person and garment pairs from a list, or from the file names in a split."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from dressform.datasets.image_urls import URL_PATTERN, ImageResolver
from dressform.datasets.listings import (
    CATEGORY_COLUMN,
    LENGTH_COLUMN,
    MASK_COLUMN,
    PRODUCT_COLUMNS,
    ListingItem,
    get_mask_cell,
    get_row_category,
    get_row_length,
    get_sku,
)
from dressform.datasets.result_names import MANIFEST_FILENAME, build_result_names
from dressform.datasets.tables import Column, Row, is_image_name, read_table, resolve_image_path
from dressform.errors import DataError, format_path
from dressform.imaging.discovery import JOB_STATE_FILENAME, find_images, find_input_photos
from dressform.parsing.labels import Category
from dressform.parsing.lengths import Length

PERSON_COLUMN = Column("person", ("model", "image", "im", "people", "human", "wearer"), required=True)
TYPED_COLUMN_NAMES = {
    Category.TOP: "top,tops,shirt,shirts,t shirt,tshirt,tee,blouse,sweater,jumper,hoodie,sweatshirt,upper,upper body",
    Category.DRESS: "dress,dresses,jumpsuit",
    Category.BOTTOM: "bottom,bottoms,trousers,pants,jeans,shorts,skirt,skirts,leggings,lower,lower body",
    Category.OUTERWEAR: "outerwear,outer,jacket,jackets,coat,coats,blazer,cardigan",
}
TYPED_COLUMNS = {Column(name): category for category, names in TYPED_COLUMN_NAMES.items() for name in names.split(",")}
GARMENT_SYNONYMS = ("product", "cloth", "clothes", "clothing")


def _create_numbered_column(index: int) -> Column:
    names = [f"{word}{space}{index}" for word in ("garment", *GARMENT_SYNONYMS) for space in ("", " ")]
    return Column(names[0], tuple(names[1:]))


# Each maps to the column of its category. No outfit has four garments, but a fourth is reported, not ignored.
NUMBERED_COLUMNS = {
    _create_numbered_column(index): Column(f"category{index}", (f"category {index}",), allow_duplicates=True)
    for index in (2, 3, 4)
}
GARMENT_COLUMN = Column(
    "garment",
    (*GARMENT_SYNONYMS, "c"),
    required=True,
    alternatives=("garment1", *(column.name for column in TYPED_COLUMNS)),
)
FIRST_GARMENT_COLUMN = _create_numbered_column(1)
GARMENT_COLUMNS = (GARMENT_COLUMN, FIRST_GARMENT_COLUMN, *TYPED_COLUMNS, *NUMBERED_COLUMNS)


def _create_attribute_column(garment_column: Column, attribute: str) -> Column:
    """Return the column `top_mask` for `top`, and `garment2_mask` for `garment2`. A length may also be in `length2`."""
    names = [f"{name} {attribute}" for name in (garment_column.name, *garment_column.synonyms)]
    if attribute == "length" and (index := garment_column.name.removeprefix("garment")).isdigit():
        names += [f"{attribute}{index}", f"{attribute} {index}"]
    return Column(names[0], tuple(names[1:]))


# For each attribute, its column for each garment column.
ATTRIBUTE_COLUMNS = {
    attribute: {GARMENT_COLUMN: first}
    | {column: _create_attribute_column(column, attribute) for column in GARMENT_COLUMNS[1:]}
    for attribute, first in (("mask", MASK_COLUMN), ("length", LENGTH_COLUMN))
}


@dataclass(frozen=True, slots=True)
class ImagePair:
    person: Path
    garment: Path
    error_message: str = ""  # why it cannot be used, if that is known without opening the photos
    sku: str = ""
    category: Category | None = None
    extra_garments: tuple[ListingItem, ...] = ()  # the outfit's garments after the first
    garment_mask: Path | None = None
    length: Length | None = None

    @property
    def outfit(self) -> tuple[ListingItem, ...]:
        return ListingItem(
            self.garment, self.sku, self.category, mask=self.garment_mask, length=self.length
        ), *self.extra_garments


class Split:
    """A directory that contains `image/` and `cloth/`."""

    def __init__(self, directory: Path) -> None:
        if not self.is_split_directory(directory):
            child_splits = [child.name for child in sorted(directory.glob("*/")) if self.is_split_directory(child)]
            hint = f"; did you mean its folder {format_path(Path(child_splits[-1]))}?" if child_splits else ""
            raise DataError(f"{format_path(directory)}: expected the folders image/ and cloth/{hint}")
        self.directory = directory
        self._people, self._products = (_list_split_images(directory / name) for name in ("image", "cloth"))
        self._by_stem: dict[tuple[str, str], list[Path]] = {}
        for subdirectory, files in (("image", self._people), ("cloth", self._products)):
            for file in files:
                stem = _strip_suffix(file.relative_to(directory / subdirectory))
                self._by_stem.setdefault((subdirectory, stem), []).append(file)

    @staticmethod
    def is_split_directory(directory: Path) -> bool:
        return (directory / "image").is_dir() and (directory / "cloth").is_dir()

    def resolve_image(self, subdirectory: str, name: str) -> Path:
        """Return the image that a list names. Its suffix may differ, since data sets get converted and lists do not."""
        name = name.removeprefix(f"{subdirectory}/")
        path = resolve_image_path(self.directory / subdirectory, name)
        same_stem_paths = self._by_stem.get((subdirectory, _strip_suffix(Path(name))), [])
        return same_stem_paths[0] if len(same_stem_paths) == 1 else path

    def find_worn_garments(self, person: Path) -> list[Path]:
        """Return the garments with the stem of `person` or, as in CP-VTON, with `_1` in place of its `_0`."""
        if not person.is_relative_to(self.directory / "image"):
            return []
        stem = _strip_suffix(person.relative_to(self.directory / "image"))
        cp_vton_paths = self._by_stem.get(("cloth", stem[:-1] + "1"), []) if stem.endswith("_0") else []
        return self._by_stem.get(("cloth", stem), cp_vton_paths)

    def iterate_ground_truth_pairs(self) -> Iterator[ImagePair]:
        return (_create_ground_truth_pair(person, self.find_worn_garments(person)) for person in self._people)


def _list_split_images(directory: Path) -> list[Path]:
    """A split may consist of synthetic images, so only the outputs of a job that wrote into it are excluded."""
    paths = find_images(directory)
    parents = {parent for path in {path.parent for path in paths} for parent in (path, *path.parents)}
    job_directories = [
        parent for parent in parents if parent.is_relative_to(directory) and (parent / JOB_STATE_FILENAME).exists()
    ]
    inputs = {path for job in job_directories for path in find_input_photos(job)}
    return [path for path in paths if path in inputs or not any(map(path.is_relative_to, job_directories))]


def read_pairs(path: Path, split: Split | None = None, resolver: ImageResolver | None = None) -> Iterator[ImagePair]:
    """Read a CSV or a CP-VTON pair list. Paths are relative to `split` if given, else to the list's directory."""

    def resolve_cell(subdirectory: str | None, cell: str, errors: list[DataError]) -> Path:
        if split and subdirectory and not URL_PATTERN.match(cell):
            return split.resolve_image(subdirectory, cell)
        try:
            if resolver and cell:
                return resolver.resolve_cell(path.parent, cell)
        except DataError as error:
            errors.append(error)
        return resolve_image_path(path.parent, cell)

    garment_attribute_columns = (column for columns in ATTRIBUTE_COLUMNS.values() for column in columns.values())
    attribute_columns = dict.fromkeys((*NUMBERED_COLUMNS.values(), *garment_attribute_columns, *PRODUCT_COLUMNS))
    for row in read_table(path, (PERSON_COLUMN, *GARMENT_COLUMNS, *attribute_columns)):
        columns, errors = _find_garment_columns(row), list[DataError]()
        person, sku = resolve_cell("image", row.cells[PERSON_COLUMN.name], errors), get_sku(row)
        garment, *extra_paths = (
            resolve_cell("cloth", row.cells[column.name], errors) for column in columns or [GARMENT_COLUMN]
        )
        try:
            mask_cells = _get_attribute_values(row, columns, "mask", get_mask_cell)
            masks = [resolve_cell(None, cell, errors) if cell else None for cell in mask_cells]
            lengths = _get_attribute_values(row, columns, "length", get_row_length)
            if errors:
                raise errors[0]
            if not (row.cells[PERSON_COLUMN.name] and columns):
                raise DataError(f"{row.location}: names no {'garment' if row.cells[PERSON_COLUMN.name] else 'person'}")
            category, *extra_categories = (_get_column_category(row, column) for column in columns)
            extras = (
                ListingItem(file, "", extra, mask=mask, length=length)
                for file, extra, mask, length in zip(extra_paths, extra_categories, masks[1:], lengths[1:], strict=True)
            )
            yield ImagePair(person, garment, "", sku, category, tuple(extras), masks[0], lengths[0])
        except DataError as error:
            yield ImagePair(person, garment, str(error), sku, None, tuple(map(ListingItem, extra_paths)))


def _find_garment_columns(row: Row) -> list[Column]:
    """Return the columns that name an image in `row`. Beside `garment`, a column such as `top` may hold other data."""
    return [
        column
        for column in GARMENT_COLUMNS
        if (cell := row.cells[column.name])
        and any(map(str.isalnum, cell))  # a dash is a placeholder for no garment
        and (column is GARMENT_COLUMN or GARMENT_COLUMN.name not in row.column_names or is_image_name(cell))
    ]


def _get_attribute_values[T](
    row: Row, columns: list[Column], attribute: str, get_value: Callable[[Row, Column], T | None]
) -> list[T | None]:
    """Return the `attribute` ("mask" or "length") of each of the garment `columns`. Raise if one belongs to none."""
    attribute_columns = ATTRIBUTE_COLUMNS[attribute]
    values = {
        column: value
        for column, attribute_column in attribute_columns.items()
        if attribute_column.name in row.column_names and (value := get_value(row, attribute_column))
    }
    # The column without a prefix belongs to the row's first garment, whichever column names that.
    if (value := values.pop(GARMENT_COLUMN, None)) and columns:
        is_unambiguous = len(columns) == 1 or columns[0] in (GARMENT_COLUMN, FIRST_GARMENT_COLUMN)
        if not is_unambiguous or columns[0] in values:
            name = attribute_columns[GARMENT_COLUMN].name.replace(" ", "_")
            raise DataError(
                f"{row.location}: {name!r} is ambiguous; use a column such as '{columns[0].name}_{attribute}'"
            )
        values[columns[0]] = value
    for column in values:
        if column not in columns:
            raise DataError(
                f"{row.location}: '{column.name}_{attribute}' names a {attribute}, but {column.name!r} names no garment"
            )
    return [values.get(column) for column in columns]


def _get_column_category(row: Row, column: Column) -> Category | None:
    if column not in TYPED_COLUMNS:
        return get_row_category(row, NUMBERED_COLUMNS.get(column, CATEGORY_COLUMN))
    # As a table's only garment column, `top` is a synonym of `garment`.
    if [other.name for other in GARMENT_COLUMNS if other.name in row.column_names] == ["top"]:
        return get_row_category(row)
    return TYPED_COLUMNS[column]


def read_ground_truth_pairs(source: Path, split: Split | None = None) -> Iterator[ImagePair]:
    """Yield each person with each garment that they wear, from a split directory or a pair list.

    In a split, file names take precedence over the list, because VITON-HD shuffles even its training list.
    """
    if source.is_dir():
        yield from (split or Split(source)).iterate_ground_truth_pairs()
        return
    for pair in read_pairs(source, split):
        worn_garments = split.find_worn_garments(pair.person) if split else []
        if pair.error_message:
            yield pair
        elif not worn_garments or any(item.path in worn_garments for item in pair.outfit):
            yield from (
                ImagePair(pair.person, item.path, "", item.sku, item.category, (), item.mask) for item in pair.outfit
            )
        else:
            yield _create_ground_truth_pair(pair.person, worn_garments)


def _create_ground_truth_pair(person: Path, products: list[Path]) -> ImagePair:
    if len(products) == 1:
        return ImagePair(person, products[0])
    count = "several photos" if products else "no photo"
    return ImagePair(person, Path(), f"{format_path(person)}: cloth/ has {count} of this name")


def find_result_images(pairs: Iterable[ImagePair], directory: Path) -> dict[ImagePair, Path]:
    """Find each pair's result in `directory`: under the name that `batch` gives, else PERSON_PRODUCT or PERSON."""
    by_name, result_paths = {file.stem: file for file in find_images(directory) if file.parent == directory}, {}
    inputs = {pair: (pair.outfit, ListingItem(pair.person)) for pair in pairs}
    batch_names = build_result_names(inputs.values(), directory.resolve())
    manifest_names = _read_result_names(directory)
    for pair, (outfit, person_item) in inputs.items():
        person, product = pair.person.stem, pair.garment.stem
        names = [
            manifest_names.get(tuple(os.path.realpath(item.path) for item in (person_item, *outfit))),
            batch_names[outfit, person_item],
            *([] if pair.extra_garments else [f"{pair.sku or product}__{person}"]),
            f"{person}_{product}",
            person,
        ]
        if file := next((by_name[name] for name in names if name in by_name), None):
            result_paths[pair] = file
    return result_paths


def _read_result_names(directory: Path) -> dict[tuple[str, ...], str]:
    """Read each result's stem from the job's manifest, if any, keyed by the real paths of its person and garments."""
    columns, names = (PERSON_COLUMN, GARMENT_COLUMN, *NUMBERED_COLUMNS), {}
    with suppress(DataError):
        for row in read_table(directory / MANIFEST_FILENAME, (*columns, Column("output"))):
            cells = filter(None, (row.cells[column.name] for column in columns))
            names[tuple(os.path.realpath(directory / cell) for cell in cells)] = Path(row.cells["output"]).stem
    return names


def _strip_suffix(path: Path) -> str:
    return path.with_name(path.stem).as_posix() if path.name else ""
