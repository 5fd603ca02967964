"""Stream a store's CSV export, and the platform-independent form of its products."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from dressform.datasets.tables import MAX_HEADER_ROWS, check_table_size
from dressform.errors import DataError, format_path

MAX_CELL_LENGTH = 1 << 24  # a description may embed images as data URLs
MAX_HEADER_LENGTH = 1 << 18
SEPARATORS = ",;\t"  # the platforms write commas; a spreadsheet may save the others
GENDER_NAMES = ("Target gender", "Gender", "Sex")  # of a column, an option or an attribute


class StoreImage(NamedTuple):
    url: str
    alt_text: str = ""
    position: int = 0  # from 1 in Shopify; 0 if the table has none


class StoreVariant(NamedTuple):
    sku: str
    options: tuple[tuple[str, str], ...]  # each option's name and value
    image_url: str


@dataclass(slots=True)
class StoreProduct:
    key: str  # Shopify's handle; WooCommerce's SKU, or "id:N" without one
    line: int  # the first line of its first row
    title: str = ""
    category_labels: tuple[str, ...] = ()  # most reliable first
    gender_labels: tuple[str, ...] = ()
    images: list[StoreImage] = field(default_factory=list)  # in display order
    variants: list[StoreVariant] = field(default_factory=list)
    skip_reason: str = ""
    error_message: str = ""
    last_line: int = 0  # the first line of its last row


class StoreHeader:
    """Finds columns by name, ignoring case and punctuation."""

    def __init__(self, names: list[str], line: int = 1, separator: str = ",") -> None:
        self.names, self.line, self.separator = names, line, separator
        self._indices = {_normalize_name(name): index for index, name in reversed(list(enumerate(names)))}

    def find_index(self, *names: str) -> int | None:
        return next((self._indices[name] for name in map(_normalize_name, names) if name in self._indices), None)


class StoreRow(NamedTuple):
    line: int
    cells: list[str]  # verbatim, as many as the header has

    def get_text(self, index: int | None) -> str:
        """Return a cell's value, without the apostrophe that the platforms put before numeric SKUs and formulas."""
        text = "" if index is None else self.cells[index].strip()
        return text[1:] if text[:1] == "'" and text[1:2] in tuple("=+-@0123456789") else text


def get_gender_values(options: Iterable[tuple[str, str]]) -> str:
    """Return the values of the `options` that are named like a gender, as one label."""
    return ",".join(value for name, value in options if name.capitalize() in GENDER_NAMES)


def iterate_header_candidates(path: Path) -> Iterator[StoreHeader]:
    """Yield each of the first lines of `path` as a header, since titles may precede it. Stop at any read error."""
    with (
        suppress(OSError, ValueError, csv.Error),
        path.open(encoding="utf-8-sig", errors="replace", newline="") as file,
    ):
        for line in range(1, MAX_HEADER_ROWS + 1):
            text = file.readline(MAX_HEADER_LENGTH)
            separator = max(SEPARATORS, key=text.count)
            yield StoreHeader(next(csv.reader([text], delimiter=separator)), line, separator)


def read_store_rows(path: Path, header: StoreHeader) -> Iterator[StoreRow]:
    """Yield the rows after `header`, except blank ones and its repetitions. Only one row is in memory at a time."""
    line, column_count = header.line + 1, len(header.names)
    try:
        check_table_size(path)
        with path.open(encoding="utf-8-sig", newline="") as file, _set_cell_limit(MAX_CELL_LENGTH):
            reader = csv.reader(islice(file, header.line, None), delimiter=header.separator, strict=True)
            for cells in reader:
                if any(cells[column_count:]):
                    raise csv.Error(f"{len(cells)} cells, but the header has {column_count}")
                if any(map(str.strip, cells)) and cells != header.names:
                    yield StoreRow(line, cells[:column_count] + [""] * (column_count - len(cells)))
                line = header.line + reader.line_num + 1
    except OSError as error:
        raise DataError(f"{format_path(path)}: {error.strerror}") from error
    except UnicodeError as error:
        raise DataError(f"{format_path(path)}: not UTF-8 text; in a spreadsheet, save it as CSV UTF-8") from error
    except csv.Error as error:
        raise DataError(f'{format_path(path)}, line {line}: invalid CSV ({error}); check its quotes (")') from error


@contextmanager
def _set_cell_limit(length: int) -> Iterator[None]:
    previous_length = csv.field_size_limit(length)
    try:
        yield
    finally:
        csv.field_size_limit(previous_length)


def _normalize_name(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())
