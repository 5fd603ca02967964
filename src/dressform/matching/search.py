"""Rank people for one garment, or garments for one person."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dressform.arrays import Array
from dressform.errors import GarmentScreeningError, NoPersonError
from dressform.matching.cache import EmbeddingCache, make_cache_key, open_embedding_cache
from dressform.matching.matcher import Matcher, get_embedded_categories
from dressform.matching.ranking import select_top_k
from dressform.parsing.image_parser import ImageParser


@dataclass(frozen=True, eq=False)
class Match:
    photo: Any = field(repr=False)  # the object that the caller passed
    index: int  # its index among the candidates
    score: float  # cosine similarity, in [-1, 1]


class Candidate(NamedTuple):
    original: object
    source: object  # an `ImageSource`, `ParsedPerson` or `SegmentedGarment`


class _EmbeddedCandidate(NamedTuple):
    input_index: int
    original: object
    embedding: Array


class MatchSearch:
    def __init__(self, model: str | os.PathLike[str], image_parser: ImageParser, device: str) -> None:
        self._matcher = Matcher(model, device)
        self._image_parser = image_parser

    def rank_people(self, garment: object, people: Iterable[Candidate], top: int) -> list[Match]:
        """Rank `people` for `garment`, skipping photos with no person or without the body part that it covers."""
        candidates = []
        with open_embedding_cache() as cache:
            query = self._get_embedding("product", garment, cache)
            for index, (original, source) in enumerate(people):
                with suppress(NoPersonError):
                    candidates.append(_EmbeddedCandidate(index, original, self._get_embedding("person", source, cache)))
        return _rank_candidates(query, candidates, top)

    def rank_garments(self, person: object, garments: Iterable[Candidate], top: int) -> list[Match]:
        """Rank `garments` for `person`, skipping photos that fail screening."""
        candidates = []
        with open_embedding_cache() as cache:
            query = self._get_embedding("person", person, cache)
            for index, (original, source) in enumerate(garments):
                with suppress(GarmentScreeningError):
                    candidates.append(
                        _EmbeddedCandidate(index, original, self._get_embedding("product", source, cache))
                    )
        return _rank_candidates(query, candidates, top)

    def _get_embedding(self, role: str, photo: Any, cache: EmbeddingCache) -> Array:
        """Use `cache` only if `photo` is a path, so that nothing derived from an in-memory image is written to disk."""
        if not isinstance(photo, str | os.PathLike):
            return self._compute_embedding(role, photo)
        key = make_cache_key(role, Path(photo), None, self._matcher.fingerprint + self._image_parser.fingerprint)
        if (embedding := cache.get(key)) is None:
            embedding = self._compute_embedding(role, photo)
            cache.put(key, embedding)
        return embedding

    def _compute_embedding(self, role: str, photo: Any) -> Array:
        if role == "person":
            return self._matcher.embed_person(self._image_parser.parse_person(photo))
        return self._matcher.embed_garment(self._image_parser.segment_garment(photo))


def _rank_candidates(query: Array, candidates: list[_EmbeddedCandidate], top: int) -> list[Match]:
    if top < 1:
        raise ValueError(f"top must be at least 1, got {top}")
    categories = get_embedded_categories(query)
    candidates = [candidate for candidate in candidates if get_embedded_categories(candidate.embedding) & categories]
    scores = np.reshape([candidate.embedding for candidate in candidates], (-1, query.size)) @ query.ravel()
    return [
        Match(candidates[index].original, candidates[index].input_index, score)
        for index, score in select_top_k(scores, top)
    ]
