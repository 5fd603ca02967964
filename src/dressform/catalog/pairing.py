"""Match products with people by embedding similarity."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from dressform.arrays import Array
from dressform.catalog.executors import Executor
from dressform.catalog.failures import convert_exception
from dressform.catalog.jobs import JobStatus, TryOnJob
from dressform.catalog.worker import EmbeddingTask, InputImage, Role, Worker
from dressform.datasets.listings import ListingItem
from dressform.datasets.taxonomy import parse_gender
from dressform.errors import DataError, DressformError, GarmentScreeningError, NoPersonError, format_path
from dressform.matching.cache import make_cache_key, open_embedding_cache
from dressform.matching.matcher import EMBEDDING_SIZE, get_embedded_categories
from dressform.matching.ranking import EmbeddingSet, assign_with_capacity, search_top_k
from dressform.parsing.labels import Category


@dataclass(frozen=True)
class MatchOptions:
    top: int
    per_person: bool = False  # rank products for each person instead of people for each product
    max_per_person: int | None = None
    cache_parses: bool = False  # keep the parser's outputs for the try-ons that follow


class CompatibilityKey(NamedTuple):
    """The attributes that determine whether a product may be paired with a person."""

    group: str
    gender: str  # empty if unknown
    categories: frozenset[Category]  # a product's own, or those that a person may be offered for


class Candidate(NamedTuple):
    item: ListingItem
    embedding: Array  # (len(Category), EMBEDDING_SIZE)
    key: CompatibilityKey


def match_listings(
    products: list[ListingItem], people: list[ListingItem], options: MatchOptions, worker: Worker, executor: Executor
) -> Iterator[TryOnJob]:
    """Yield a job for each match, by descending score for each query, and one for each item without a match.

    The colors of a style are one query, with their mean embedding, so that they all get the same people.
    """
    listings: dict[Role, list[ListingItem]] = {"product": products, "person": people}
    candidates = {role: list[Candidate]() for role in listings}
    for role, items in listings.items():
        for item, embedding in zip(items, _embed_items(role, items, options, worker, executor), strict=True):
            try:
                candidates[role].append(_create_candidate(item, embedding))
            except DressformError as error:
                yield _create_unmatched_job(role, item, error)

    query_role, target_role = reversed(listings) if options.per_person else listings
    query_groups = _group_by_style(candidates[query_role], use_styles=not options.per_person)
    targets = candidates[target_role]
    query_set, query_keys = _stack_embeddings([_merge_candidates(group) for group in query_groups])
    target_set, target_keys = _stack_embeddings(targets)
    product_keys, person_keys = (target_keys, query_keys) if options.per_person else (query_keys, target_keys)
    allowed = np.array([[_is_compatible(product, person) for person in person_keys] for product in product_keys], bool)
    allowed = allowed.reshape(len(product_keys), len(person_keys))
    allowed = allowed.T if options.per_person else allowed
    rankings = (
        assign_with_capacity(query_set, target_set, allowed, options.top, options.max_per_person)
        if options.max_per_person
        else search_top_k(query_set, target_set, allowed, options.top)
    )
    for group, key_index, choices in zip(query_groups, query_set.group_indices, rankings, strict=True):
        for item, embedding, _ in group:
            for index, group_score in choices:
                target = targets[index]
                score = group_score if len(group) == 1 else float(np.vdot(embedding, target.embedding))
                yield TryOnJob(target.item, item, score) if options.per_person else TryOnJob(item, target.item, score)
            if not choices:
                cause = f"no {target_role}{f' in the group {item.group!r}' if item.group else ''} suits it"
                if allowed[key_index].any():
                    cause = "all who suit it have their --max-per-person"
                yield _create_unmatched_job(query_role, item, DataError(f"{format_path(item.path)}: {cause}"))


def _group_by_style(candidates: list[Candidate], use_styles: bool) -> list[list[Candidate]]:
    groups = dict[Hashable, list[Candidate]]()
    for index, candidate in enumerate(candidates):
        item, _, key = candidate
        group_key = (item.style, key.group, key.gender) if use_styles and item.style else index
        groups.setdefault(group_key, []).append(candidate)
    return list(groups.values())


def _merge_candidates(group: list[Candidate]) -> Candidate:
    """If the colors were detected as different categories, a person must be compatible with all of them."""
    if len(group) == 1:
        return group[0]
    categories = frozenset(category for candidate in group for category in candidate.key.categories)
    embedding = np.mean([candidate.embedding for candidate in group], axis=0)
    return Candidate(group[0].item, embedding, group[0].key._replace(categories=categories))


def _embed_items(
    role: Role, items: list[ListingItem], options: MatchOptions, worker: Worker, executor: Executor
) -> list[Array | DressformError]:
    fingerprint = worker.matcher.fingerprint + worker.image_parser.fingerprint
    images = [
        InputImage(role, item.path, item.category, item.mask) if role == "product" else InputImage(role, item.path)
        for item in items
    ]
    results: dict[InputImage, Array | DressformError] = {}
    with open_embedding_cache() as cache:
        missing = []
        for image in dict.fromkeys(image for image, item in zip(images, items, strict=True) if not item.error_message):
            try:
                key = make_cache_key(role, image.path, image.category, fingerprint, image.mask)
                if (embedding := cache.get(key)) is None:
                    missing.append((key, image))
                else:
                    results[image] = embedding
            except Exception as error:
                results[image] = convert_exception(error, image.path)
        outcomes = executor(worker, [EmbeddingTask(image, options.cache_parses) for _, image in missing])
        title = "Reading people" if role == "person" else "Reading products"
        for index, outcome in tqdm(outcomes, title, len(missing), unit="photo", mininterval=1, disable=not missing):
            key, image = missing[index]
            results[image] = outcome
            if not isinstance(outcome, DressformError):
                cache.put(key, outcome)
    return [
        DataError(item.error_message) if item.error_message else results[image]
        for item, image in zip(items, images, strict=True)
    ]


def _create_candidate(item: ListingItem, embedding: Array | DressformError) -> Candidate:
    if isinstance(embedding, DressformError):
        raise embedding
    categories = frozenset(
        filter(lambda category: item.category in (None, category), get_embedded_categories(embedding))
    )
    if not categories:
        cause = f"shows too little of the body for any {item.category or 'garment'}"
        raise NoPersonError(f"{format_path(item.path)}: {cause}")
    return Candidate(item, embedding, _create_key(item, categories))


def _create_key(item: ListingItem, categories: frozenset[Category]) -> CompatibilityKey:
    return CompatibilityKey(item.group, item.gender or parse_gender(item.group) or "", categories)


def is_audience_compatible(product: ListingItem, person: ListingItem) -> bool:
    """Return whether the groups and genders allow the pair, whatever the photos show."""
    return _is_compatible(_create_key(product, frozenset()), _create_key(person, frozenset()))


def _is_compatible(product: CompatibilityKey, person: CompatibilityKey) -> bool:
    is_other_gender = product.gender and person.gender and product.gender != person.gender
    return (
        product.group in ("", person.group, person.gender)
        and not is_other_gender
        and product.categories <= person.categories
    )


def _stack_embeddings(candidates: list[Candidate]) -> tuple[EmbeddingSet, list[CompatibilityKey]]:
    """Return the embeddings, and the distinct keys to which their `group_indices` refer."""
    key_indices = dict[CompatibilityKey, int]()
    group_indices = [key_indices.setdefault(candidate.key, len(key_indices)) for candidate in candidates]
    values = np.array([candidate.embedding for candidate in candidates], np.float32)
    values = values.reshape(len(candidates), len(Category) * EMBEDDING_SIZE)
    return EmbeddingSet(values, np.array(group_indices, int)), list(key_indices)


def _create_unmatched_job(role: Role, item: ListingItem, error: DressformError) -> TryOnJob:
    is_skipped = item.is_skipped or isinstance(error, NoPersonError | GarmentScreeningError)
    status = JobStatus.SKIPPED if is_skipped else JobStatus.FAILED
    return TryOnJob(item if role == "product" else None, item if role == "person" else None, None, status, str(error))
