"""The photos that the server provides: the demo's drawings, and a shop's products and people."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cache, partial
from pathlib import Path

from dressform.arrays import Array
from dressform.catalog.executors import execute_locally
from dressform.catalog.jobs import TryOnJob
from dressform.catalog.pairing import MatchOptions, match_listings
from dressform.catalog.worker import Worker, WorkerConfig
from dressform.datasets.listings import ListingItem
from dressform.demo.garments import draw_other_garments
from dressform.demo.person import draw_person
from dressform.demo.tops import draw_tops
from dressform.errors import PhotoError
from dressform.imaging.reading import Photo, read_photo
from dressform.parsing.garment_mask import binarize_mask

MAX_MATCH_COUNT = 12
DEMO_GARMENT_CATEGORIES = {
    "T-shirt": "top",
    "Long-sleeved top": "top",
    "Tank top": "top",
    "Trousers": "bottom",
    "Skirt": "bottom",
    "Dress": "dress",
    "Jacket": "outerwear",
}


class Collection(StrEnum):
    PEOPLE = "people"
    PRODUCTS = "products"
    DEMO_PEOPLE = "demo-people"
    DEMO_PRODUCTS = "demo-products"


@dataclass(frozen=True)
class Sample:
    name: str
    load_pixels: Callable[[], Array]
    category: str | None = None
    matches: list[tuple[int, float]] = field(default_factory=list)  # a product's (person index, score), best first
    load_mask: Callable[[], Array] | None = None  # returns (H, W) uint8, 255 on the garment
    length: str | None = None


Samples = dict[Collection, list[Sample]]


def create_demo_samples() -> Samples:
    draw_garments = cache(lambda: [*draw_tops(), *draw_other_garments().values()])
    return {collection: [] for collection in Collection} | {
        Collection.DEMO_PEOPLE: [Sample("Drawn figure", cache(draw_person))],
        Collection.DEMO_PRODUCTS: [
            Sample(name, partial(lambda index: draw_garments()[index], index), category)
            for index, (name, category) in enumerate(DEMO_GARMENT_CATEGORIES.items())
        ],
    }


def create_shop_samples(
    products: list[ListingItem], people: list[ListingItem], config: WorkerConfig
) -> tuple[Samples, list[TryOnJob]]:
    """Return the samples, matched if there are both `products` and `people`, and a row for each unmatched photo."""
    rows = []
    if products and people:
        rows = list(match_listings(products, people, MatchOptions(MAX_MATCH_COUNT), Worker(config), execute_locally))
    unmatched_rows = [row for row in rows if row.score is None]
    unusable_people = {row.person for row in unmatched_rows}
    person_samples = _create_samples(item for item in people if item not in unusable_people)
    product_samples = _create_samples(item for item in products if not item.error_message)
    person_indices = {item: index for index, item in enumerate(person_samples)}
    for row in rows:
        if row.product and row.person and row.score is not None:
            product_samples[row.product].matches.append((person_indices[row.person], row.score))
    samples = {Collection.PRODUCTS: list(product_samples.values()), Collection.PEOPLE: list(person_samples.values())}
    return samples, unmatched_rows


def _create_samples(items: Iterable[ListingItem]) -> dict[ListingItem, Sample]:
    """Number repeated names, as in "front (2)", because the page names its downloads after them."""
    samples, name_counts = dict[ListingItem, Sample](), Counter[str]()
    for item in dict.fromkeys(items):
        name = (item.sku or item.path.stem).encode(errors="replace").decode()
        name_counts[name] += 1
        unique_name = name if name_counts[name] == 1 else f"{name} ({name_counts[name]})"
        load_mask = partial(_read_mask, item.mask) if item.mask else None
        samples[item] = Sample(
            unique_name, partial(_read_pixels, item.path), item.category, load_mask=load_mask, length=item.length
        )
    return samples


def _read_pixels(path: Path) -> Array:
    return _read_shop_photo(path).pixels


def _read_mask(path: Path) -> Array:
    return binarize_mask(_read_shop_photo(path))


def _read_shop_photo(path: Path) -> Photo:
    try:
        return read_photo(path)
    except PhotoError as error:
        raise PhotoError("the shop's photo cannot be read") from error  # the original message contains `path`
