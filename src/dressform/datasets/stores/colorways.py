"""Select the front view of each color of a product, from its images' order, alt text and file names."""

import re
from itertools import pairwise
from pathlib import PurePosixPath
from typing import NamedTuple

from dressform.datasets.image_urls import get_url_path
from dressform.datasets.stores.table import StoreImage, StoreProduct, StoreVariant

COLOR_OPTION_PATTERN = re.compile(r"colou?r|couleur|farbe|kleur|färg|farve|farge|kolor|shade|\bwash\b|\bcor\b", re.I)
SIZE_OPTION_PATTERN = re.compile(r"size|length|waist|inseam|taille|größe|grösse|talla|taglia|maat|storlek", re.I)
OTHER_VIEW_WORDS = frozenset(
    {"back", "backs", "backside", "rear", "side", "detail", "details", "closeup", "swatch", "swatches", "chart"}
)
# Alt text is prose: "with a tie at the back" describes the garment, and "back view" or ", back" the image.
_VIEW = "(?:back|rear|side|detail)"
OTHER_VIEW_ALT_PATTERN = re.compile(
    rf"\b{_VIEW} (?:view|shot|of)\b|from (?:behind|the {_VIEW})|close.?up|size (?:chart|guide)|\bswatch"
    rf"|(?:^|[-\u2013\u2014,:|(/] ?){_VIEW}\W*$",
    re.IGNORECASE,
)
GENERATED_ALT_SUFFIX = "(virtual try-on)"  # marks the images that `export` added, which are never used as inputs


class Colorway(NamedTuple):
    color: str  # empty if the product has no color option, or its images cannot be attributed to colors
    sku: str  # of its first variant
    image_url: str  # empty if it has no front view


def list_colorways(product: StoreProduct) -> list[Colorway]:
    """Return one entry for each color, however many sizes it has. Colors that share an image are merged."""
    variants_by_color = _group_variants(product.variants)
    images = {image.url: image for image in product.images if not image.alt_text.endswith(GENERATED_ALT_SUFFIX)}
    variant_colors = dict[str, set[str]]()
    for color, variants in variants_by_color.items():
        for url in filter(None, (variant.image_url for variant in variants)):
            variant_colors.setdefault(url, set()).add(color)
            images.setdefault(url, StoreImage(url))

    title_pairs = set(pairwise(_split_words(product.title)))
    color_words = {color: set(_split_words(color)) for color in variants_by_color if color}
    fronts_by_color, fronts, has_attributed_image = dict[str, list[str]](), [], False
    # A variant's own image has priority over one that only names the color. Otherwise the display order is kept.
    for url, image in sorted(images.items(), key=lambda entry: entry[0] not in variant_colors):
        path = PurePosixPath(get_url_path(url))
        name_words = _find_non_title_words(path.stem, title_pairs) | {path.parent.name.casefold()}
        words = name_words | _find_non_title_words(image.alt_text, title_pairs)
        colors = variant_colors.get(url) or _find_named_colors(words, color_words)
        has_attributed_image |= bool(colors)
        alt_text = image.alt_text.replace(product.title, "", 1)
        if "front" in name_words or not (OTHER_VIEW_WORDS & name_words or OTHER_VIEW_ALT_PATTERN.search(alt_text)):
            fronts.append(url)
            for color in colors:
                fronts_by_color.setdefault(color, []).append(url)

    if len(variants_by_color) <= 1 or not has_attributed_image:
        color = next(iter(variants_by_color)) if len(variants_by_color) == 1 else ""
        return [Colorway(color, product.variants[0].sku if product.variants else "", fronts[0] if fronts else "")]
    colorways = dict[tuple[str, str], Colorway]()
    for color, variants in variants_by_color.items():
        url = next(iter(fronts_by_color.get(color, [])), "")
        key = url, "" if url else color
        shared = colorways.get(key)
        colorways[key] = (
            shared._replace(color=f"{shared.color} / {color}") if shared else Colorway(color, variants[0].sku, url)
        )
    return list(colorways.values())


def _group_variants(variants: list[StoreVariant]) -> dict[str, list[StoreVariant]]:
    """Group by the color option. Without one, variants that have images are grouped by every option but the size."""
    names = dict.fromkeys(name for variant in variants for name, _ in variant.options)
    color_names = [name for name in names if COLOR_OPTION_PATTERN.search(name)]
    if not color_names and len({variant.image_url for variant in variants} - {""}) > 1:
        color_names = [name for name in names if not SIZE_OPTION_PATTERN.search(name)]
    groups = dict[str, list[StoreVariant]]()
    for variant in variants:
        color = " ".join(value for name, value in variant.options if name in color_names)
        groups.setdefault(color, []).append(variant)
    return groups


def _find_named_colors(words: set[str], color_words: dict[str, set[str]]) -> set[str]:
    """Return the one color that `words` names, if any. "Light blue" has priority over "blue"."""
    named = {color: needed for color, needed in color_words.items() if needed and needed <= words}
    specific = {color for color, needed in named.items() if not any(needed < other for other in named.values())}
    return specific if len(specific) == 1 else set()


def _find_non_title_words(text: str, title_pairs: set[tuple[str, str]]) -> set[str]:
    """Omit words that have a neighbor from the title: for "Open Back Dress", open-back.jpg is not a back view."""
    pairs = pairwise(["", *_split_words(text), ""])
    return {before[1] for before, after in pairwise(pairs) if before not in title_pairs and after not in title_pairs}


def _split_words(text: str) -> list[str]:
    text = re.sub("(?<=[a-z])(?=[A-Z])", " ", text).casefold()
    return re.findall(r"[^\W\d_]+|\d+", re.sub("close[ _-]up", "closeup", text))
