"""Read a listing of products or people: a directory of photos, a table, a store's export, or a single photo."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from dressform.datasets.image_urls import UNRESOLVED_URL_MESSAGE, ImageResolver
from dressform.datasets.stores.colorways import list_colorways
from dressform.datasets.stores.platforms import detect_export
from dressform.datasets.stores.table import StoreProduct
from dressform.datasets.tables import Column, Row, read_table, resolve_image_path
from dressform.datasets.taxonomy import (
    find_gender,
    find_title_gender,
    get_title_noun,
    is_non_garment,
    normalize_label,
    parse_category,
    parse_gender,
    parse_length_label,
)
from dressform.errors import DataError, format_path
from dressform.imaging.discovery import IMAGE_SUFFIXES, find_input_photos
from dressform.parsing.labels import Category
from dressform.parsing.lengths import Length

PATH_COLUMN = Column(
    "path", ("file", "filename", "file name", "image", "photo", "picture", "product", "person", "model"), True
)
SKU_COLUMN = Column("sku", ("id", "product id", "article"))
CATEGORY_COLUMN = Column("category", ("type", "garment type", "product type"))
GROUP_COLUMN = Column("group", ("gender", "department"))
STYLE_COLUMN = Column("style", ("style id", "style code", "style number", "handle"), allow_duplicates=True)
COLOR_COLUMN = Column("color", ("colour",), allow_duplicates=True)
MASK_COLUMN = Column("garment mask", ("product mask", "cloth mask"))
LENGTH_COLUMN = Column("length", ("garment length", "hem length"), allow_duplicates=True)
# Columns of shops' exports. They are fallbacks for those above, and a value that is not understood is ignored.
VARIANT_SKU_COLUMN = Column("variant sku", allow_duplicates=True)
TAXONOMY_COLUMNS = tuple(
    Column(name, allow_duplicates=True) for name in ("product category", "categories", "google product category")
)
GENDER_COLUMNS = (
    Column("sex", allow_duplicates=True),
    Column(
        "target gender",
        ("target gender product metafields shopify target gender", "google shopping gender"),
        allow_duplicates=True,
    ),
)
PRODUCT_COLUMNS = (SKU_COLUMN, VARIANT_SKU_COLUMN, CATEGORY_COLUMN, MASK_COLUMN, LENGTH_COLUMN, *TAXONOMY_COLUMNS)


@dataclass(frozen=True, slots=True)
class ListingItem:
    path: Path
    sku: str = ""
    category: Category | None = None
    group: str = ""
    error_message: str = ""  # why it cannot be used, if that is known without opening the photo
    gender: str = ""  # where `group` is not one; it excludes only those known to be of the other gender
    style: str = ""  # shared by the colors of one product; from a store, its `StoreProduct.key`
    color: str = ""
    title: str = ""
    is_from_store: bool = False  # identified by `style` and `color`, since its image's URL may change
    is_skipped: bool = False  # `error_message` is a reason to skip it, and not a failure
    mask: Path | None = None  # an image that is white on a product's garment
    length: Length | None = None

    @property
    def paths(self) -> tuple[Path, ...]:
        return (self.path, self.mask) if self.mask else (self.path,)


def read_listing(source: Path, resolver: ImageResolver | None = None) -> list[ListingItem]:
    if source.is_dir():
        items = [ListingItem(path) for path in find_input_photos(source)]
    elif source.name.lower().endswith(IMAGE_SUFFIXES):
        items = [ListingItem(source)]
    else:
        items = list(dict.fromkeys(_read_items(source, resolver or ImageResolver())))
        check_resolved_urls(source, (item.error_message for item in items))
    if not items:
        raise DataError(f"{format_path(source)}: holds no pictures, not counting Dressform's own outputs")
    return items


def check_resolved_urls(table: Path, error_messages: Iterable[str]) -> None:
    """Raise if `table` has no usable row because its URLs cannot be resolved. A usable row's message is empty."""
    messages = set(error_messages)
    if UNRESOLVED_URL_MESSAGE in messages and "" not in messages:
        raise DataError(f"{format_path(table)}: {UNRESOLVED_URL_MESSAGE}")


def apply_file_errors(items: list[ListingItem], errors: Mapping[Path, str]) -> list[ListingItem]:
    messages = (next(filter(None, map(errors.get, item.paths)), "") for item in items)
    return [
        replace(item, error_message=message) if message else item for item, message in zip(items, messages, strict=True)
    ]


def get_sku(row: Row) -> str:
    return row.cells[SKU_COLUMN.name] or row.cells[VARIANT_SKU_COLUMN.name]


def get_row_category(row: Row, column: Column = CATEGORY_COLUMN) -> Category | None:
    """Return the category in `column`. The taxonomy columns are fallbacks for `CATEGORY_COLUMN` only."""
    label = row.cells[column.name]
    sources = (CATEGORY_COLUMN, *TAXONOMY_COLUMNS) if column is CATEGORY_COLUMN else (column,)
    for source in sources:
        if row.cells[source.name] and (category := parse_category(row.cells[source.name])):
            return category
    if normalize_label(label):
        raise DataError(f"{row.location}: the category {label!r} is none of {', '.join(Category)}")
    return None


def get_mask_cell(row: Row, column: Column = MASK_COLUMN) -> str:
    """Return the name of the mask in `column`, or "" if the cell is blank, a dash or "auto"."""
    cell = row.cells[column.name]
    return cell if any(map(str.isalnum, cell)) and cell.casefold() != "auto" else ""


def get_row_length(row: Row, column: Column = LENGTH_COLUMN) -> Length | None:
    """Return the length in `column`, or None if the cell names no hem position, as "regular" and "72 cm" do not."""
    label = row.cells[column.name]
    if normalize_label(label) in ("", "auto", "na", "regular") or any(map(str.isdigit, label)):
        return None
    if length := parse_length_label(label):
        return length
    raise DataError(f"{row.location}: the length {label!r} is none of {', '.join(Length)}")


def _parse_audience(row: Row) -> tuple[str, str]:
    """Return the row's `ListingItem.group` and `ListingItem.gender`."""
    label = row.cells[GROUP_COLUMN.name]
    if (group := parse_gender(label)) is not None:
        return group, ""
    group = normalize_label(label)
    for column in GENDER_COLUMNS:
        if (gender := parse_gender(row.cells[column.name])) is not None:
            return (group, gender) if group else (gender, "")
    columns = (*GENDER_COLUMNS, CATEGORY_COLUMN, *TAXONOMY_COLUMNS)
    return group, find_gender(",".join(row.cells[column.name] for column in columns))


def _read_items(table: Path, resolver: ImageResolver) -> Iterator[ListingItem]:
    platform, header = detect_export(table)
    if header and platform and replace(PATH_COLUMN, allow_duplicates=True).find_index(header.names, "") is None:
        for product in platform.read_products(table, header):
            yield from _convert_store_product(product, table, resolver)
        return
    columns = (PATH_COLUMN, *PRODUCT_COLUMNS, GROUP_COLUMN, *GENDER_COLUMNS, STYLE_COLUMN, COLOR_COLUMN)
    for row in read_table(table, columns):
        cell, sku = row.cells[PATH_COLUMN.name], get_sku(row)
        path = resolve_image_path(table.parent, cell)
        group, gender = _parse_audience(row)
        style, color = row.cells[STYLE_COLUMN.name], row.cells[COLOR_COLUMN.name]
        try:
            if not cell:
                raise DataError(f"{row.location}: names no image")
            category, length = get_row_category(row), get_row_length(row)
            path = resolver.resolve_cell(table.parent, cell)
            mask = resolver.resolve_cell(table.parent, mask_cell) if (mask_cell := get_mask_cell(row)) else None
            yield ListingItem(
                path, sku, category, group, gender=gender, style=style, color=color, mask=mask, length=length
            )
        except DataError as error:
            yield ListingItem(path, sku, error_message=str(error))


def _convert_store_product(product: StoreProduct, table: Path, resolver: ImageResolver) -> Iterator[ListingItem]:
    """Yield an item for each color. An item without a usable image has `table` as its path."""
    location = f"{format_path(table)}, line {product.line}" + (f", {product.title!r}" if product.title else "")
    category, skip_reason = None, product.skip_reason
    for label in filter(None, (*product.category_labels, get_title_noun(product.title))):
        if is_non_garment(label):
            skip_reason = skip_reason or f"not a garment ({label!r})"
        if skip_reason or (category := parse_category(label)):
            break
    genders = map(find_gender, (*product.gender_labels, *product.category_labels))
    is_unisex = any("unisex" in label.casefold() for label in product.gender_labels)
    gender = "" if is_unisex else next(filter(None, genders), find_title_gender(product.title))
    item = ListingItem(table, "", category, gender=gender, style=product.key, title=product.title, is_from_store=True)
    if cause := product.error_message or skip_reason:
        sku = product.variants[0].sku if product.variants else ""
        yield replace(item, sku=sku, error_message=f"{location}: {cause}", is_skipped=not product.error_message)
        return
    for color, sku, url in list_colorways(product):
        color_item = replace(item, sku=sku, color=color)
        if not url:
            cause = f"no front view of the colour {color!r}" if color else "no front view among its images"
            yield replace(color_item, error_message=f"{location}: {cause}", is_skipped=True)
            continue
        try:
            yield replace(color_item, path=resolver.resolve_cell(table.parent, url))
        except DataError as error:
            yield replace(color_item, error_message=str(error))
