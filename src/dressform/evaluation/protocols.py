"""The paired and unpaired protocols: which images an evaluation generates or reads, and their ground truth.

Images are (H, W, 3) uint8 RGB.
"""

import sys
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from tempfile import gettempdir

import numpy as np

from dressform.arrays import Array
from dressform.catalog.cache import SpillCache
from dressform.datasets.annotations import Annotations, check_aspect_ratio
from dressform.datasets.pairs import ImagePair
from dressform.errors import DressformError
from dressform.imaging.crops import Box, Crop, resize_image
from dressform.imaging.morphology import dilate_mask
from dressform.imaging.reading import read_photo
from dressform.matching.matcher import Matcher
from dressform.matching.ranking import EmbeddingSet, search_top_k
from dressform.parsing.image_parser import DEFAULT_PARSER, ImageParser
from dressform.parsing.person import ParsedPerson
from dressform.studio import Studio
from dressform.tryon.rules.regions import Region, RegionMap
from dressform.tryon.skeleton import Skeleton

EVALUATION_HEIGHT = 512  # taller images are downscaled to this height before they are compared
MATCH_COUNT = 25  # people per garment in the matched protocol
FILL_COLORS = np.array([(200, 50, 50), (40, 140, 70), (50, 70, 190), (220, 190, 40)], np.uint8)
REGIONS_BY_CATEGORY = {"bottom": [Region.BOTTOM], "dress": [Region.SOURCE_GARMENT, Region.BOTTOM]}

type IndexPair = tuple[int, int]  # the indices of the pairs that supply the person and the garment


@dataclass(frozen=True, eq=False)
class PairedCase:
    """A generated image and its ground truth, both at the evaluation size."""

    pair: ImagePair
    generated: Array
    target: Array
    garment_mask: Array  # (H, W) bool: the garment in `target`


class SkipLog(list[str]):
    """The error message of each skipped image."""

    def record_error(self, error: DressformError) -> None:
        """Append the message of `error`, and print it to stderr on its first occurrence."""
        if str(error) not in self:
            print(f"dressform: left out: {error}", file=sys.stderr)
        self.append(str(error))


def generate_paired_cases(
    pairs: Sequence[ImagePair],
    annotations: Annotations,
    source: Studio | dict[ImagePair, Path],
    skip_log: SkipLog,
    parser: str = DEFAULT_PARSER,
) -> Iterator[PairedCase]:
    """Yield each person in their ground-truth garment. `source` generates the images, or maps pairs to image files.

    A `Studio` receives the person image with the garment filled in, so that copying the input cannot score well.
    `parser` finds the garment in the ground truth unless `source` is a `Studio`, which has its own.
    """
    image_parser = source.image_parser if isinstance(source, Studio) else ImageParser(parser=parser)
    for pair in pairs:
        try:
            parsed_person = image_parser.parse_person(annotations.load_person(pair.person))
            target = parsed_person.photo.pixels
            garment_mask = _compute_garment_mask(parsed_person, pair.category or "top")
            if isinstance(source, Studio):
                garment = source.garment(pair.garment, category=pair.category, mask=pair.garment_mask)
                generated = np.asarray(source.try_on(_fill_garment(target, garment_mask), garment).image)
            else:
                generated = check_aspect_ratio(read_photo(source[pair]).pixels, source[pair], target)
        except DressformError as error:
            skip_log.record_error(error)
            continue
        height = min(EVALUATION_HEIGHT, len(generated), len(target))
        size = Crop.from_scale(Box.from_image(target), height / len(target)).size
        resized_mask = resize_image(garment_mask.astype(np.float32), size) > 0.5
        yield PairedCase(pair, resize_image(generated, size), resize_image(target, size), resized_mask)


def select_unpaired_indices(
    pairs: Sequence[ImagePair], max_count: int, matcher: Matcher | None, image_parser: ImageParser, skip_log: SkipLog
) -> list[IndexPair]:
    """Return up to `max_count` distinct combinations of a person and another pair's garment, in seeded random order.

    With a `matcher`, each garment is combined only with its `MATCH_COUNT` best matches.
    """
    rng = np.random.default_rng(0)
    if matcher is None:
        pair_count = len(pairs)
        combination_count = pair_count * (pair_count - 1)
        flat_indices = rng.choice(combination_count, min(max_count, combination_count), replace=False).tolist()
        offsets_and_indices = (divmod(flat_index, pair_count) for flat_index in flat_indices)
        return [(index, (index + 1 + offset) % pair_count) for offset, index in offsets_and_indices]
    matches = _find_matches(pairs, matcher, image_parser, skip_log)
    return [matches[index] for index in rng.permutation(len(matches))[:max_count]]


def generate_try_ons(
    studio: Studio, pairs: Sequence[ImagePair], index_pairs: list[IndexPair], skip_log: SkipLog
) -> Iterator[tuple[IndexPair, Array]]:
    """Yield each of `index_pairs` with its try-on image. Each person and garment is preprocessed once."""
    use_counts = [np.bincount(indices, minlength=len(pairs)).tolist() for indices in zip(*index_pairs, strict=True)]
    with closing(SpillCache(Path(gettempdir()))) as cache:

        def generate_image(person_index: int, garment_index: int) -> Array:
            person_pair, garment_pair = pairs[person_index], pairs[garment_index]
            person = cache.get_or_create(
                ("person", person_index), use_counts[0][person_index], lambda: studio.person(person_pair.person)
            )
            garment = cache.get_or_create(
                ("garment", garment_index),
                use_counts[1][garment_index],
                lambda: studio.garment(
                    garment_pair.garment, category=garment_pair.category, mask=garment_pair.garment_mask
                ),
            )
            return np.asarray(studio.try_on(person, garment).image)

        for index_pair in index_pairs:
            try:
                yield index_pair, generate_image(*index_pair)
            except DressformError as error:
                skip_log.record_error(error)


def read_images(paths: Sequence[Path], skip_log: SkipLog) -> Iterator[Array]:
    for path in paths:
        try:
            yield read_photo(path).pixels
        except DressformError as error:
            skip_log.record_error(error)


def _find_matches(
    pairs: Sequence[ImagePair], matcher: Matcher, image_parser: ImageParser, skip_log: SkipLog
) -> list[IndexPair]:
    valid_indices, person_embeddings, garment_embeddings = [], [], []
    for index, pair in enumerate(pairs):
        try:
            person_embedding = matcher.embed_person(image_parser.parse_person(pair.person))
            garment_embedding = matcher.embed_garment(
                image_parser.segment_garment(pair.garment, pair.category, pair.garment_mask)
            )
        except DressformError as error:
            skip_log.record_error(error)
            continue
        valid_indices.append(index)
        person_embeddings.append(person_embedding.ravel())
        garment_embeddings.append(garment_embedding.ravel())
    group_indices = np.zeros(len(valid_indices), int)
    queries = EmbeddingSet(np.array(garment_embeddings), group_indices)
    keys = EmbeddingSet(np.array(person_embeddings), group_indices)
    # One extra neighbor replaces the garment's ground-truth person, who is excluded.
    rankings = search_top_k(queries, keys, np.ones((1, 1), bool), MATCH_COUNT + 1)
    return [
        (valid_indices[key_index], valid_indices[query_index])
        for query_index, ranking in enumerate(rankings)
        for key_index in [index for index, _ in ranking if index != query_index][:MATCH_COUNT]
    ]


def _compute_garment_mask(parsed_person: ParsedPerson, category: str) -> Array:
    """Return the (H, W) bool mask of the person's garment of `category`, at the size of the photo."""
    image = parsed_person.photo.pixels
    regions = REGIONS_BY_CATEGORY.get(category, [Region.SOURCE_GARMENT])
    region_map = RegionMap.from_parsed_person(parsed_person, Skeleton.from_pose(parsed_person.pose))
    return region_map.compute_matte(Crop.from_scale(Box.from_image(image), 1), image, *regions) > 0.5


def _fill_garment(image: Array, garment_mask: Array) -> Array:
    """Fill the dilated `garment_mask` with the one of `FILL_COLORS` that is farthest from its median color."""
    median_color = np.median(image[garment_mask], axis=0) if garment_mask.any() else 0
    fill_color = FILL_COLORS[np.linalg.norm(FILL_COLORS - median_color, axis=1).argmax()]
    fill_mask = dilate_mask(garment_mask.view(np.uint8), max(len(image) / 500, 1)) > 0
    return np.where(fill_mask[..., None], fill_color, image)
