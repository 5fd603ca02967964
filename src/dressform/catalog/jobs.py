"""One requested result and its status."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from dressform.datasets.listings import ListingItem
from dressform.datasets.result_names import Outfit, hash_item
from dressform.parsing.labels import Category
from dressform.parsing.lengths import Length


class JobStatus(StrEnum):
    WAITING = "waiting"
    DONE = "done"
    FAILED = "failed"
    SKIPPED = "skipped"  # a valid input that is not applicable, such as a photo without a person


@dataclass(slots=True)
class TryOnJob:
    """A row of the manifest. If `product` or `person` is None, the row reports why the other was not used."""

    product: ListingItem | None
    person: ListingItem | None
    score: float | None = None
    status: JobStatus = JobStatus.WAITING
    reason: str = ""  # the error message, or the notes of a finished result
    output: str = ""
    digest: str = ""  # of the result file
    thumbnail: str = ""
    confidence: float | None = None
    extra_products: Outfit = ()  # the outfit's garments after the first
    is_edited: bool = False  # the user changed the result, and it was kept
    category_override: Category | None = None  # the reviewer's choice for `product`
    length_override: Length | None = None  # likewise
    origin: str = ""  # if the reviewer redid this row, its `hash_inputs` before the first redo
    result_categories: Sequence[str] = ()  # of each item of `outfit` in the result, as given or detected
    result_subtypes: Sequence[str] = ()  # like `result_categories`

    @property
    def outfit(self) -> Outfit:
        return (self.product, *self.extra_products) if self.product else ()

    @property
    def categories(self) -> list[Category | None]:
        """The category to use for each item of `outfit`; None to detect it."""
        return [self.category_override or self.outfit[0].category, *(item.category for item in self.extra_products)]

    @property
    def lengths(self) -> list[Length | None]:
        """The requested length of each item of `outfit`, or None."""
        return [self.length_override or self.outfit[0].length, *(item.length for item in self.extra_products)]

    def hash_inputs(self, directory: Path) -> str:
        return "+".join(hash_item(item, directory) for item in (*self.outfit, self.person) if item)
