"""The supported store platforms, and the detection of their exports."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from dressform.datasets.stores import shopify, woocommerce
from dressform.datasets.stores.table import StoreHeader, StoreImage, StoreProduct, iterate_header_candidates


class Platform(NamedTuple):
    name: str
    is_export: Callable[[StoreHeader], bool]
    read_products: Callable[[Path, StoreHeader], list[StoreProduct]]
    build_import_rows: Callable[
        [Path, StoreHeader, Sequence[StoreProduct], Mapping[str, Sequence[StoreImage]]], Iterator[list[str]]
    ]


PLATFORMS = (
    Platform("shopify", shopify.is_export, shopify.read_products, shopify.build_import_rows),
    Platform("woocommerce", woocommerce.is_export, woocommerce.read_products, woocommerce.build_import_rows),
)


def detect_export(path: Path) -> tuple[Platform, StoreHeader] | tuple[None, None]:
    """Return the platform and the header of the table at `path`, if it is a readable export."""
    for header in iterate_header_candidates(path):
        for platform in PLATFORMS:
            if platform.is_export(header):
                return platform, header
    return None, None
