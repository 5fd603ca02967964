"""Run the Shape Matching Net.

An embedding is (len(Category), EMBEDDING_SIZE) float32, and each row has unit length or is zero. A garment has one
non-zero row, so the dot product with a person's flattened embedding is the cosine similarity in its category.
"""

import os
from typing import NamedTuple

import numpy as np

from dressform.arrays import Array
from dressform.errors import ModelError
from dressform.matching.inputs import MatcherDesign, build_garment_input, build_person_input, is_body_part_visible
from dressform.models.manifest import Model
from dressform.models.session import TypedGraph
from dressform.parsing.garment import SegmentedGarment
from dressform.parsing.labels import Category
from dressform.parsing.person import ParsedPerson

ARCHITECTURE = "shape-matching"
# Stored in manifests and hashed into fingerprints. It denotes `build_person_input` and `build_garment_input`.
PREPROCESSING = {"input": "matching.views.person_view and matching.views.product_view"}
EMBEDDING_SIZE = 32


class EmbeddingOutputs(NamedTuple):
    """The fields of `networks.matcher.Embedding`, for one sample."""

    shape_embeddings: Array  # (categories, EMBEDDING_SIZE), unit length
    visual_embeddings: Array
    attention: Array


class Matcher:
    def __init__(self, model: str | os.PathLike[str] = "matcher", device: str = "cpu") -> None:
        opened_model = Model.open(model, ARCHITECTURE)
        self._design = opened_model.load_design(MatcherDesign)
        self.fingerprint = opened_model.fingerprint + ("" if device == "cpu" else f"-{device}")
        self._person_graph, self._garment_graph = (
            TypedGraph(opened_model.read_graph(name), EmbeddingOutputs, device) for name in ("person", "product")
        )

    def embed_person(self, person: ParsedPerson) -> Array:
        """Embed the shape of the person's clothing, for each category whose body part is visible."""
        embeddings = self._person_graph(build_person_input(person, self._design.person_input_size)).shape_embeddings
        rows = zip(self._design.categories, embeddings, strict=True)
        return _stack_embeddings({category: row for category, row in rows if is_body_part_visible(person, category)})

    def embed_garment(self, garment: SegmentedGarment) -> Array:
        if (category := garment.garment_class.category) not in self._design.categories:
            supported = ", ".join(self._design.categories)
            raise ModelError(
                f"{garment.photo.name}: this matcher does not support the category {category}, only {supported}"
            )
        return _stack_embeddings({category: self._garment_graph(build_garment_input(garment)).shape_embeddings[0]})


def get_embedded_categories(embedding: Array) -> frozenset[Category]:
    return frozenset(category for category, row in zip(Category, embedding, strict=True) if row.any())


def _stack_embeddings(embeddings: dict[Category, Array]) -> Array:
    return np.array([embeddings.get(category, np.zeros(EMBEDDING_SIZE)) for category in Category], np.float32)
