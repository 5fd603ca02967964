"""The names of a job's files, for the commands that write them and those that look them up."""

import hashlib
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from dressform.datasets.listings import ListingItem
from dressform.errors import DataError

MAX_NAME_BYTES = 96
MAX_OUTFIT_NAME_BYTES = 128
MAX_STEM_BYTES = 240  # leaves room for a hash and a suffix within a file system's 255
MANIFEST_FILENAME, GALLERY_FILENAME = "manifest.csv", "gallery.html"
DEFAULT_NAME_TEMPLATE = "{product}__{person}"
TEMPLATE_FIELDS = ("product", "person", "sku", "style", "color", "index")
FIELD_PATTERN = re.compile(r"\{(\w*)\}")
type Outfit = tuple[ListingItem, ...]
type NameClaims = dict[str, str]  # from "NAMESPACE/name" to the hash of the identity that has that name


def check_name_template(template: str) -> None:
    fields, literal_text = FIELD_PATTERN.findall(template), FIELD_PATTERN.sub("x", template)
    if not fields or set(fields) - set(TEMPLATE_FIELDS):
        expected = ", ".join(f"{{{field}}}" for field in TEMPLATE_FIELDS)
        raise DataError(f"--name expects one or more of the fields {expected}; got {template!r}")
    if not re.fullmatch(r"\w[\w+-]*", literal_text):
        raise DataError(
            "--name may contain only fields, letters, digits, _, + and -, and starts with none of the last two; "
            f"--format sets the suffix; got {template!r}"
        )


def build_result_names(
    pairs: Collection[tuple[Outfit, ListingItem]],
    directory: Path,
    template: str = DEFAULT_NAME_TEMPLATE,
    claims: NameClaims | None = None,
) -> dict[tuple[Outfit, ListingItem], str]:
    """Return the stem of each pair's result. `claims` has the names of earlier runs, which are kept, and is updated."""
    claims = {} if claims is None else claims
    product_names = _build_item_names({item for outfit, _ in pairs for item in outfit}, "product", directory, claims)
    person_names = _build_item_names({person for _, person in pairs}, "person", directory, claims)
    stems, result_counts = {}, Counter[Outfit]()
    for outfit, person in dict.fromkeys(pairs):
        result_counts[outfit] += 1
        name, first = "+".join(product_names[product] for product in outfit), outfit[0]
        if len(name.encode()) > MAX_OUTFIT_NAME_BYTES:
            name = f"{product_names[first]}+~{hash_text(name)}"
        values = {
            "product": name,
            "person": person_names[person],
            "sku": _create_slug(first.sku) or name,
            "style": _create_slug(first.style) or name,
            "color": _create_slug(first.color),
            "index": result_counts[outfit],
        }
        # An empty color takes one adjacent separator with it.
        stem = (template if values["color"] else re.sub(r"[_+-]\{color\}|\{color\}[_+-]?", "", template)).format(
            **values
        )
        stems[outfit, person] = _truncate_text(stem, MAX_STEM_BYTES) or "unnamed"
    if template == DEFAULT_NAME_TEMPLATE:  # unique by construction
        return stems
    identities = {
        (outfit, person): hash_text(" ".join([*map(product_names.__getitem__, outfit), person_names[person]]))
        for outfit, person in stems
    }
    return _make_names_unique(stems, identities, "result", claims)


def hash_item(item: ListingItem, directory: Path) -> str:
    """Return a short hash that identifies `item` across the runs of the job in `directory`."""
    if item.is_from_store:
        return hash_text(f"{item.style}\n{item.color}")
    paths = (format_relative_path(directory, path) for path in item.paths)
    return hash_text("\n".join([item.sku, str(item.category), *paths, *([item.length] if item.length else [])]))


def hash_text(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:8]


def format_relative_path(directory: Path, path: Path) -> str:
    """Return `path` relative to the resolved `directory`, with forward slashes."""
    try:
        return Path(os.path.relpath(path.parent.resolve() / path.name, directory)).as_posix()
    except ValueError:  # on another drive, or an invalid name
        return str(path.absolute())


def _build_item_names(
    items: Iterable[ListingItem], namespace: str, directory: Path, claims: NameClaims
) -> dict[ListingItem, str]:
    slugs = {
        item: _create_slug(f"{item.style}-{item.color}" if item.is_from_store else item.sku or item.path.stem)
        or "unnamed"
        for item in items
    }
    return _make_names_unique(slugs, {item: hash_item(item, directory) for item in slugs}, namespace, claims)


def _make_names_unique[Key](
    names: Mapping[Key, str], identities: Mapping[Key, str], namespace: str, claims: NameClaims
) -> dict[Key, str]:
    """Append its identity to each name that several identities share, except to the one that claimed it earlier."""

    def get_claim_key(name: str) -> str:
        return f"{namespace}/{name.casefold()}"  # some file systems are case-insensitive

    counts = Counter(claim_key for claim_key, _ in {(get_claim_key(names[key]), identities[key]) for key in names})
    unique_names = {}
    for key, name in names.items():
        hashed_name = f"{name}~{identities[key]}"
        is_available = counts[get_claim_key(name)] == 1 or claims.get(get_claim_key(name)) == identities[key]
        unique_names[key] = name if is_available and get_claim_key(hashed_name) not in claims else hashed_name
    claims |= {get_claim_key(name): identities[key] for key, name in unique_names.items()}
    return unique_names


def _create_slug(text: str) -> str:
    words = re.sub(r"[^\w-]+", "-", unicodedata.normalize("NFC", text))
    return _truncate_text(re.sub("_+", "_", words), MAX_NAME_BYTES).strip("_-")


def _truncate_text(text: str, max_bytes: int) -> str:
    return text.encode()[:max_bytes].decode(errors="ignore")
