"""Validate an outfit and sort its garments into compositing order."""

from collections.abc import Sequence

from dressform.errors import OutfitError
from dressform.parsing.garment import SegmentedGarment
from dressform.parsing.labels import Category, ParseLabel
from dressform.tryon.prediction import TryOnOptions

# In compositing order. A bottom follows the top, because it is drawn under or over that top's hem.
LAYER_LABELS = {
    Category.TOP: ParseLabel.TOP,
    Category.DRESS: ParseLabel.DRESS,
    Category.BOTTOM: ParseLabel.BOTTOM,
    Category.OUTERWEAR: ParseLabel.OUTERWEAR,
}
CATEGORY_PHRASES = {
    Category.TOP: "a top",
    Category.DRESS: "a dress",
    Category.BOTTOM: "a bottom",
    Category.OUTERWEAR: "outerwear",
}


def order_layers(garments: Sequence[SegmentedGarment], options: TryOnOptions) -> list[int]:
    """Return the indices of `garments` in compositing order. Raise `OutfitError` if they or `options` conflict."""
    categories = [garment.garment_class.category for garment in garments]
    for second_index, second in enumerate(categories):
        for first_index, first in enumerate(categories[:second_index]):
            if first == second or (Category.DRESS in (first, second) and Category.OUTERWEAR not in (first, second)):
                raise OutfitError(
                    f"{garments[first_index].photo.name} ({CATEGORY_PHRASES[first]}) and"
                    f" {garments[second_index].photo.name} ({CATEGORY_PHRASES[second]}) cannot be worn together;"
                    " if a type is wrong, give its category"
                )
    if options.tuck and Category.BOTTOM not in categories:
        raise OutfitError("tucking needs a bottom among the garments, to tuck the top into")
    return sorted(range(len(categories)), key=lambda index: list(LAYER_LABELS).index(categories[index]))
