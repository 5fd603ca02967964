"""Shopify's product CSV. Rows share a handle; each may hold a variant, an image, or both, unrelated to each other."""

import sys
from collections.abc import Iterator, Mapping, Sequence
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
from dressform.errors import DataError, format_path

MAX_IMAGE_COUNT = 250  # Shopify's limit for one product
# Each column's older name, then its newer one.
HANDLE_NAMES = ("Handle", "URL handle")
IMAGE_NAMES = ("Image Src", "Product image URL")
CATEGORY_COLUMNS = (
    ("Product Category", "Standardized Product Type", "Standard Product Type"),
    ("Type", "Custom Product Type"),
    ("Google Shopping / Google Product Category",),
)
GENDER_COLUMNS = (
    ("Target gender (product.metafields.shopify.target-gender)",),
    GENDER_NAMES,
    ("Google Shopping / Gender",),
    ("Tags",),
)
QUANTITY_NAMES = ("Variant Inventory Qty", "Inventory quantity")


def is_export(header: StoreHeader) -> bool:
    return header.find_index(*HANDLE_NAMES) is not None and header.find_index(*IMAGE_NAMES) is not None


def read_products(path: Path, header: StoreHeader) -> list[StoreProduct]:
    find = header.find_index
    handle_index, title_index, status_index = find(*HANDLE_NAMES), find("Title"), find("Status")
    image_index, position_index, alt_index = find(*IMAGE_NAMES), find("Image Position"), find("Image Alt Text")
    sku_index, variant_image_index = find("Variant SKU", "SKU"), find("Variant Image", "Variant image URL")
    option_indices = [(find(f"Option{index} Name"), find(f"Option{index} Value")) for index in (1, 2, 3)]
    category_indices = [find(*names) for names in CATEGORY_COLUMNS]
    gender_indices = [find(*names) for names in GENDER_COLUMNS]
    gift_card_index = find("Gift Card")

    products, option_names, invalid_rows = dict[str, StoreProduct](), dict[str, list[str]](), []
    for row in read_store_rows(path, header):
        if not (handle := row.get_text(handle_index)):
            invalid_rows.append(StoreProduct("", row.line, error_message="has no handle"))
            continue
        if not (product := products.get(handle)):
            product = products[handle] = StoreProduct(handle, row.line)
        product.last_line = row.line
        # The product's own fields are on one row, which is not the first if the table was sorted.
        if not product.title and (row.get_text(title_index) or handle not in option_names):
            product.title = row.get_text(title_index)
            product.category_labels = tuple(sys.intern(row.get_text(index)) for index in category_indices)
            product.gender_labels = tuple(row.get_text(index) for index in gender_indices)
            option_names[handle] = [sys.intern(row.get_text(index)) for index, _ in option_indices]
            if row.get_text(status_index).casefold() == "archived":
                product.skip_reason = "the product is archived"
            elif row.get_text(gift_card_index).casefold() == "true":
                product.skip_reason = "a gift card is not a garment"
            elif ">" in (taxonomy := product.category_labels[0]) and not taxonomy.startswith(("Apparel", "Clothing")):
                product.skip_reason = f"not a garment ({taxonomy!r})"
        if url := row.get_text(image_index):
            position = row.get_text(position_index)
            product.images.append(
                StoreImage(url, row.get_text(alt_index), int(position[:9]) if position.isdecimal() else 0)
            )
        options = tuple(("", sys.intern(row.get_text(index))) for _, index in option_indices)
        variant = StoreVariant(row.get_text(sku_index), options, sys.intern(row.get_text(variant_image_index)))
        if variant.sku or variant.image_url or any(value for _, value in options):
            product.variants.append(variant)

    for handle, product in products.items():
        product.images.sort(key=lambda image: image.position or sys.maxsize)
        for index, variant in enumerate(product.variants):
            named_values = zip(option_names[handle], (value for _, value in variant.options), strict=True)
            product.variants[index] = variant._replace(options=tuple(option for option in named_values if option[1]))
        if label := get_gender_values(option for variant in product.variants for option in variant.options):
            product.gender_labels = (label, *product.gender_labels)
    return [*products.values(), *invalid_rows]


def build_import_rows(
    path: Path, header: StoreHeader, products: Sequence[StoreProduct], new_images: Mapping[str, Sequence[StoreImage]]
) -> Iterator[list[str]]:
    """Yield a header, then every row of each product whose key is in `new_images`, then a row for each new image.

    An import replaces a product's variants and images with those in the file, so its rows are copied verbatim. The
    inventory quantity is omitted: it changes with every sale, and Shopify keeps the value of an absent column.
    For the same reason no column is added: its blank cells would clear the existing images' values.
    """
    handle_index, quantity_index = header.find_index(*HANDLE_NAMES), header.find_index(*QUANTITY_NAMES)
    image_indices = [header.find_index(*names) for names in (IMAGE_NAMES, ["Image Position"], ["Image Alt Text"])]
    kept_indices = [index for index in range(len(header.names)) if index != quantity_index]
    selected_products = {product.key: product for product in products if product.key in new_images}
    if header.find_index("Title") is None or header.find_index("Option1 Value") is None:
        raise DataError(
            f"{format_path(path)}: has no Title or no Option1 Value column, without which an import would fail or "
            "delete the variants; pass a complete export with --products"
        )

    yield [header.names[index] for index in kept_indices]
    for row in read_store_rows(path, header):
        if not (product := selected_products.get(row.get_text(handle_index))):
            continue
        cells = row.cells
        yield [cells[index] for index in kept_indices]
        if row.line != product.last_line:
            continue
        if (image_count := len(product.images) + len(new_images[product.key])) > MAX_IMAGE_COUNT:
            raise DataError(f"{product.key!r} would have {image_count} images; Shopify allows {MAX_IMAGE_COUNT}")
        last_position = max([len(product.images), *(image.position for image in product.images)])
        for position, image in enumerate(new_images[product.key], last_position + 1):
            values = dict(zip(image_indices, (image.url, str(position), image.alt_text), strict=True))
            yield [cells[index] if index == handle_index else values.get(index, "") for index in kept_indices]
