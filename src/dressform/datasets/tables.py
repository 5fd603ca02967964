"""Read hand-typed and spreadsheet-exported tables, and write tables whose cells are never formulas."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice, tee
from pathlib import Path
from typing import Protocol

from dressform.errors import DataError, OutputError, format_path
from dressform.files import open_atomic
from dressform.imaging.discovery import IMAGE_SUFFIXES

MAX_BYTES = 256 * 2**20
SEPARATORS = ",;\t| "
MAX_HEADER_ROWS = 50  # the header, or the first image names, must be within this many rows
# A spreadsheet runs a cell that starts with one of these as a formula, unless an apostrophe comes first.
FORMULA_PATTERN = re.compile(r"'*(?:[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20])")


@dataclass(frozen=True)
class Column:
    name: str
    synonyms: tuple[str, ...] = ()
    required: bool = False  # required columns hold image names, and come in this order in a table without a header
    alternatives: tuple[str, ...] = ()  # names of columns, any of which can replace this required one
    allow_duplicates: bool = False  # use the first of several matching columns instead of raising

    def find_index(self, header: list[str], location: str) -> int | None:
        """Return this column's index in `header`. `name` takes precedence over `synonyms`, so `model` is the person
        column only if there is no `person`.
        """
        words = [re.sub(r"[\W_]+", " ", cell).strip().casefold() for cell in header]
        stems = [re.sub(r" ?(file ?name|file|path|name|photo|image)$", "", word) for word in words]
        for cells, names in (
            (words, [self.name]),
            (stems, [self.name]),
            (words, self.synonyms),
            (stems, self.synonyms),
        ):
            matches = [index for index, cell in enumerate(cells) if cell in names]
            if len(matches) > 1 and not self.allow_duplicates:
                duplicates = " and ".join(repr(header[index]) for index in matches)
                raise DataError(
                    f"{location}: the columns {duplicates} could each be {self.name!r}; give only one that name"
                )
            if matches:
                return matches[0]
        return None


@dataclass(frozen=True)
class Row:
    location: str  # the file and line, for messages
    cells: dict[str, str]  # by column name; empty where the table has nothing
    column_names: frozenset[str]  # of the requested columns that the table has


def read_table(path: Path, columns: Sequence[Column]) -> Iterator[Row]:
    """Yield the rows of a table with or without a header, skipping empty rows and titles above the header."""
    name, text = format_path(path), _read_text(path)
    try:
        separator, first_line, column_indices = _detect_header_layout(text, columns, name) or _detect_headerless_layout(
            text, columns, name
        )
        _check_quotes(text, separator, name)
        header, column_names = None, frozenset(column_indices)
        empty_cells = {column.name: "" for column in columns}
        for line, cells in _iterate_rows(text, separator):
            if line < first_line:
                header = cells
            elif cells != header:
                values = {column: cells[index] for column, index in column_indices.items() if index < len(cells)}
                yield Row(f"{name}, line {line}", empty_cells | values, column_names)
    except csv.Error as error:
        _check_quotes(text, ",", name)
        raise DataError(f"{name}: not a table ({error})") from error


def resolve_image_path(directory: Path, cell: str) -> Path:
    """Return the path in `cell` relative to `directory`. Backslashes are separators."""
    return directory / cell.replace("\\", "/")


class RowWriter(Protocol):
    def __call__(self, cells: Iterable[object], /) -> None: ...


@contextmanager
def open_table_writer(path: Path, header: Sequence[str]) -> Iterator[RowWriter]:
    """Write a CSV atomically. `read_table` returns its cells unchanged."""
    try:
        with open_atomic(path) as file:
            text = io.TextIOWrapper(file, "utf-8", "backslashreplace", newline="", write_through=True)
            writer = csv.writer(text)
            writer.writerow(header)
            yield lambda cells: writer.writerow(map(escape_formula, cells))
            text.detach()
    except OSError as error:
        raise OutputError(f"{format_path(path)}: {error.strerror}") from error


def escape_formula(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and FORMULA_PATTERN.match(cell) else cell


def check_table_size(path: Path) -> None:
    if path.stat().st_size > MAX_BYTES:
        raise DataError(f"{format_path(path)}: larger than the limit of {MAX_BYTES >> 20} MB for a table")


def _read_text(path: Path) -> str:
    try:
        check_table_size(path)
        text = path.read_text("utf-8-sig")
    except OSError as error:
        raise DataError(f"{format_path(path)}: {error.strerror}") from error
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise DataError(f"{format_path(path)}: not UTF-8 text; in a spreadsheet, save it as CSV UTF-8")
    return text


def _split_lines(text: str, separator: str) -> Iterator[str]:
    return (line.replace("\t", " ").strip() + "\n" if separator == " " else line for line in io.StringIO(text))


def _check_quotes(text: str, separator: str, name: str) -> None:
    """Raise if an unclosed quote merges rows. A properly quoted cell may span lines, and a stray quote may not."""
    if '"' not in text:
        return
    parse = partial(csv.reader, delimiter=separator, skipinitialspace=True)
    lines, consumed = tee(_split_lines(text, separator))
    reader, line_count, column_count = parse(lines), 0, 0
    try:
        for row in reader:
            record = list(islice(consumed, reader.line_num - line_count))
            if any(line.strip() for line in record[1:]):
                next(parse(record, strict=True))
                if _has_merged_rows(row, separator, column_count or len(row)):
                    raise csv.Error("a quoted cell contains a row")
            line_count, column_count = reader.line_num, max(column_count, len(row))
    except csv.Error as error:
        raise DataError(
            f'{name}, line {line_count + 1}: a quote (") is not closed, or a cell is too long; close or remove it'
        ) from error


def _has_merged_rows(row: list[str], separator: str, column_count: int) -> bool:
    """Two stray quotes form a valid cell. Its row is then too wide, or it holds a row's separators and a file name."""
    if len(row) > column_count > 1:
        return True
    return any(
        cell.count(separator) >= column_count - 1
        and any(is_image_name(value.strip('" ')) for value in cell.replace("\n", separator).split(separator))
        for cell in row
        if "\n" in cell
    )


def _iterate_rows(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(_split_lines(text, separator), delimiter=separator, skipinitialspace=True)
    for row in reader:
        cells = [(cell[1:] if cell[:1] == "'" and FORMULA_PATTERN.match(cell) else cell).strip() for cell in row]
        if any(cells) and not _is_comment(cells, separator):
            yield reader.line_num, cells


def is_image_name(cell: str) -> bool:
    return (cell.partition("?")[0] if "://" in cell else cell).lower().endswith(IMAGE_SUFFIXES)


def _is_comment(cells: list[str], separator: str) -> bool:
    """A file name, a SKU or a header may start with # too, and is not a comment."""
    if cells[0].startswith("```"):
        return True
    if separator == " ":
        return cells[0].startswith("#") and not is_image_name(cells[0])
    return cells[0].startswith("# ") and not any(cells[1:])


Layout = tuple[str, int, dict[str, int]]  # the separator, the first line of data, and each column's index


def _detect_header_layout(text: str, columns: Sequence[Column], name: str) -> Layout | None:
    for separator in SEPARATORS:
        header = None
        for line, cells in islice(_iterate_rows(text, separator), MAX_HEADER_ROWS):
            if any(map(is_image_name, cells)):
                break
            column_indices = {column.name: column.find_index(cells, f"{name}, line {line}") for column in columns}
            if all(
                any(column_indices[option] is not None for option in (column.name, *column.alternatives))
                for column in columns
                if column.required
            ):
                header = (
                    separator,
                    line + 1,
                    {column: index for column, index in column_indices.items() if index is not None},
                )
        if header:
            return header
    return None


def _detect_headerless_layout(text: str, columns: Sequence[Column], name: str) -> Layout:
    required = [column.name for column in columns if column.required]

    def find_image_lines(separator: str) -> list[int]:
        """Return the lines that, split at `separator`, start with an image name for each required column."""
        rows = islice(_iterate_rows(text, separator), MAX_HEADER_ROWS)
        return [line for line, cells in rows if sum(map(is_image_name, cells[: len(required)])) == len(required)]

    separator = max(SEPARATORS, key=lambda separator: len(find_image_lines(separator)))
    column_indices, header = {column: index for index, column in enumerate(required)}, list[str]()
    for first_line, cells in _iterate_rows(text, separator) if find_image_lines(separator) else ():
        if any(map(is_image_name, cells)):
            # A header that lacks a required name can still name further image columns, such as an outfit's.
            for column in columns:
                index = None if column.required else replace(column, allow_duplicates=True).find_index(header, name)
                if index is not None and len(required) <= index < len(cells) and is_image_name(cells[index]):
                    column_indices[column.name] = index
            return separator, first_line, column_indices
        header = cells
    _check_quotes(text, ",", name)
    names = " and ".join(map(repr, required))
    raise DataError(f"{name}: expected a header with {names}, or lines that start with those images' names")
