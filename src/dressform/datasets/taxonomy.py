"""Parse garment categories and genders from the labels in a shop's tables."""

import re

from dressform.parsing.labels import Category
from dressform.parsing.lengths import Length

CATEGORY_WORDS = {
    Category.TOP: "top shirt tshirt tee blouse sweater jumper hoodie sweatshirt polo tank upperbody",
    Category.BOTTOM: "bottom trouser pant jean short skirt legging lowerbody",
    Category.OUTERWEAR: "outerwear coat jacket blazer cardigan",
    Category.DRESS: "dress dresse allbody jumpsuit",
}
NON_GARMENT_WORDS = (
    "accessory accessorie belt bag handbag backpack tote purse wallet hat cap beanie scarf scarve glove mitten tie "
    "sock shoe footwear boot sneaker sandal slipper heel jewelry jewellery necklace bracelet earring ring brooch "
    "watch watche sunglasse eyewear headband umbrella giftcard"
)
GENDER_WORDS = {
    "men": "m man men mens menswear male",
    "women": "w f woman women womens womenswear female ladies",
    "": "unisex any all",
}
_CATEGORY_BY_WORD = {
    word + plural: category
    for category, words in CATEGORY_WORDS.items()
    for word in words.split()
    for plural in ("", "s")
}
_NON_GARMENT_WORDS = {word + plural for word in NON_GARMENT_WORDS.split() for plural in ("", "s")}
_GENDER_BY_WORD = {word: gender for gender, words in GENDER_WORDS.items() for word in words.split()}
_LENGTH_BY_WORD = {length.value: length for length in Length} | {
    "crop": Length.CROPPED,
    "mini": Length.THIGH,
    "midi": Length.CALF,
    "maxi": Length.ANKLE,
}


def normalize_label(label: str) -> str:
    return re.sub(r"[\W_]", "", label.casefold())


def parse_category(label: str) -> Category | None:
    """Parse a word, or a list of paths such as "Women > Pants & Shorts, Sale". None if unknown or ambiguous."""
    categories = set[Category]()
    for path in re.split("[,;|]", label):
        # The deepest level that names a category is the most specific: "Tops > Cardigans" is outerwear.
        categories |= next(filter(None, map(_find_categories, reversed(path.split(">")))), set())
    return categories.pop() if len(categories) == 1 else None


def is_non_garment(label: str) -> bool:
    """Return whether a list of category paths names accessories, shoes or the like, and no garment."""
    paths = re.split("[,;|]", label)
    # A level counts only if all its phrases do: "Apparel & Accessories" is the root of every garment's path.
    other_paths = [
        path
        for path in paths
        if not any(
            (phrases := _split_phrases(level)) and all(_NON_GARMENT_WORDS.intersection(words) for words in phrases)
            for level in path.split(">")
        )
    ]
    return len(other_paths) < len(paths) and not any(map(parse_category, other_paths))


def get_title_noun(title: str) -> str:
    """Return the phrase that names the product: "Midi Dress" in "Midi Dress with Belt - Red"."""
    return re.split(r" (?:with|in|for|[-\u2013\u2014|/]) |[,(]", title, maxsplit=1, flags=re.IGNORECASE)[0]


def parse_length_label(label: str) -> Length | None:
    """Parse a word such as "knee", "Knee-length" or "Midi". None if unknown."""
    return _LENGTH_BY_WORD.get(normalize_label(label).removesuffix("length"))


def parse_gender(label: str) -> str | None:
    """Return "men", "women", "" for unisex, or None if `label` is not a gender."""
    return _GENDER_BY_WORD.get(normalize_label(label))


def find_gender(label: str) -> str:
    """Return the one gender that a category path such as "Men's Clothing > Shirts" names, or ""."""
    words = [word for word in re.findall(r"\w\w+", label.casefold()) if word not in ("any", "all")]
    genders = {_GENDER_BY_WORD[word] for word in words if word in _GENDER_BY_WORD}
    return genders.pop() if len(genders) == 1 else ""


def find_title_gender(title: str) -> str:
    """Like `find_gender`, for possessives only: "Men's Shirt" names a gender, and "X-Men Shirt" does not."""
    return find_gender(" ".join(re.findall(r"\b(?:(?:wo)?men['\u2019]?s|ladies|unisex)\b", title, re.IGNORECASE)))


def _find_categories(level: str) -> set[Category]:
    return {_CATEGORY_BY_WORD[word] for words in _split_phrases(level) for word in words if word in _CATEGORY_BY_WORD}


def _split_phrases(level: str) -> list[tuple[str, str]]:
    """Return each phrase and its last word, which decides: "Dress Shirts" are tops, and "Shirt Dresses" dresses."""
    phrases = filter(str.strip, re.split(r"[&/]|\band\b", level.casefold()))
    return [(normalize_label(phrase), normalize_label(phrase.split()[-1])) for phrase in phrases]
