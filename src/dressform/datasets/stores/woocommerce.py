"""WooCommerce's product CSV. A variation's row names its parent by SKU or as "id:N"."""

import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from itertools import count, takewhile
from pathlib import Path

from dressform.datasets.stores.table import (
    GENDER_NAMES,
    StoreHeader,
    StoreImage,
    StoreProduct,
    StoreVariant,
    get_gender_values,
    read_store_rows,
)

IMPORT_COLUMNS = ("ID", "Type", "SKU", "Name", "Images")


def is_export(header: StoreHeader) -> bool:
    return all(header.find_index(*names) is not None for names in (["Type"], ["Images"], ["ID", "SKU"]))


def read_products(path: Path, header: StoreHeader) -> list[StoreProduct]:
    find = header.find_index
    id_index, type_index, sku_index, name_index, images_index = map(find, IMPORT_COLUMNS)
    parent_index, categories_index, tags_index = find("Parent"), find("Categories"), find("Tags")
    gender_index = find(*GENDER_NAMES)
    attribute_indices = [
        (find(f"Attribute {index} name"), find(f"Attribute {index} value(s)"))
        for index in takewhile(lambda index: find(f"Attribute {index} name") is not None, count(1))
    ]

    products, parents, variations = [], dict[str, StoreProduct](), []
    for row in read_store_rows(path, header):
        sku, product_id = row.get_text(sku_index), row.get_text(id_index)
        types, urls = _split_values(row.get_text(type_index).casefold()), _split_values(row.get_text(images_index))
        options = tuple(
            (sys.intern(row.get_text(name)), sys.intern(row.get_text(value).replace("\\,", ",")))
            for name, value in attribute_indices
            if row.get_text(value)
        )
        if "variation" in types:
            variant = StoreVariant(sku, options, sys.intern(urls[0]) if urls else "")
            variations.append((sys.intern(row.get_text(parent_index)), row.line, variant))
            continue
        product = StoreProduct(
            sku or f"id:{product_id}",
            row.line,
            row.get_text(name_index),
            (sys.intern(row.get_text(categories_index)),),
            (get_gender_values(options), row.get_text(gender_index), row.get_text(tags_index)),
            list(map(StoreImage, urls)),
            [] if "variable" in types else [StoreVariant(sku, options, "")],
        )
        if not (sku or product_id):
            product.error_message = "has neither an ID nor a SKU"
        elif product.key in parents:
            product.error_message = f"repeats the product {product.key!r} of line {parents[product.key].line}"
        else:
            parents[product.key] = parents[f"id:{product_id}"] = product
        if skipped_type := next((name for name in ("grouped", "virtual") if name in types), None):
            product.skip_reason = f"a {skipped_type} product is not a garment"
        products.append(product)

    for parent_key, line, variant in variations:  # a variation may precede its parent
        if parent := parents.get(parent_key) or parents.get(f"id:{parent_key}" if parent_key else ""):
            parent.variants.append(variant)
        else:
            products.append(StoreProduct("", line, error_message=f"the parent {parent_key!r} is not in the table"))
    return products


def build_import_rows(
    path: Path, header: StoreHeader, products: Sequence[StoreProduct], new_images: Mapping[str, Sequence[StoreImage]]
) -> Iterator[list[str]]:
    """Yield a header, then a row for each product whose key is in `new_images`.

    An update changes only the columns in the file, and `Images` replaces the whole list, whose first entry is the
    featured image. The importer has no column for alt text.
    """
    indices = [index for name in IMPORT_COLUMNS if (index := header.find_index(name)) is not None]
    keys_by_line = {product.line: product.key for product in products if product.key in new_images}
    yield [header.names[index] for index in indices]
    for row in read_store_rows(path, header):
        if row.line in keys_by_line:
            *cells, existing_urls = (row.cells[index] for index in indices)
            new_urls = [image.url.replace(",", "%2C") for image in new_images[keys_by_line[row.line]]]
            yield [*cells, ", ".join(filter(None, [existing_urls.strip(", "), *new_urls]))]


def _split_values(cell: str) -> list[str]:
    """Split a list at its commas. A comma inside a value is escaped with a backslash."""
    return [value.strip().replace("\\,", ",") for value in re.split(r"(?<!\\),", cell) if value.strip()]
