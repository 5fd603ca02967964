"""Execute one task: compute an image's embedding, or generate one result."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

from PIL import Image

from dressform.arrays import Array
from dressform.catalog.cache import SpillCache
from dressform.catalog.failures import convert_exception
from dressform.catalog.framing import Framing, frame_person
from dressform.catalog.storage import has_content, store_image
from dressform.datasets.annotations import Annotations
from dressform.datasets.result_names import DEFAULT_NAME_TEMPLATE
from dressform.errors import DressformError, OutfitError, OutputError, format_path
from dressform.imaging.crops import limit_image_size
from dressform.imaging.reading import read_photo
from dressform.matching.matcher import Matcher
from dressform.models.session import share_cpu_cores
from dressform.parsing.image_parser import DEFAULT_PARSER, DEFAULT_SCREENER, ImageParser
from dressform.parsing.labels import Category
from dressform.parsing.lengths import Length
from dressform.studio import Studio
from dressform.tryon.registry import AnyRawPredictor, load_raw_predictor

Role = Literal["person", "product"]
WARP_DIRNAME, THUMBNAIL_DIRNAME = "warp-cloth", "thumbnails"
THUMBNAIL_SIDE = 320


@dataclass(frozen=True)
class WorkerConfig:
    """The picklable configuration from which another process can create a `Worker`."""

    output_directory: Path
    model: str | Path = "default"
    matcher: str | Path = "matcher"
    parser: str | Path = DEFAULT_PARSER
    screener: str | Path = DEFAULT_SCREENER
    device: str = "cpu"
    dataset_directory: Path | None = None
    raw: bool = False
    save_warps: bool = False
    suffix: str = ".jpg"
    overwrite: bool = False  # replace files that are not unchanged outputs, except inputs
    framing: Framing | None = None
    quality: int | None = None  # of JPEG and WebP results; None for the encoder's default
    name_template: str = DEFAULT_NAME_TEMPLATE


class InputImage(NamedTuple):
    role: Role
    path: Path
    category: Category | None = None  # overrides the detected category
    mask: Path | None = None  # overrides the detected garment
    length: Length | None = None  # has no effect on parsing or on the embedding


class EmbeddingTask(NamedTuple):
    image: InputImage
    cache_parse: bool  # keep the parser's output for a later `TryOnTask`


class GarmentRequest(NamedTuple):
    image: InputImage
    use_count: int
    thumbnail: str


class TryOnTask(NamedTuple):
    person: InputImage
    person_use_count: int
    products: tuple[GarmentRequest, ...]
    output: str
    replaceable_digests: tuple[str, ...]  # of the existing result
    replaceable_warp_digests: tuple[str, ...]


class TryOnOutcome(NamedTuple):
    digest: str
    note: str
    confidence: float | None
    categories: list[str]  # of each garment, as given or detected
    subtypes: list[str]  # of each garment; "" if it was not classified


class Worker:
    """Thread-safe. Errors are returned instead of raised, and only an `OutputError` should end the job."""

    def __init__(self, config: WorkerConfig) -> None:
        self.config, self.annotations = config, Annotations(config.dataset_directory)
        self.image_parser = ImageParser(config.device, config.parser, config.screener)
        self._cached_images = set[InputImage]()

    @cached_property
    def studio(self) -> Studio | AnyRawPredictor:
        with share_cpu_cores():
            if self.config.raw:
                return load_raw_predictor(self.config.model, self.config.device)
            return Studio(
                self.config.model, self.config.device, parser=self.config.parser, screener=self.config.screener
            )

    @cached_property
    def matcher(self) -> Matcher:
        return Matcher(self.config.matcher, self.config.device)

    @cached_property
    def cache(self) -> SpillCache:
        try:
            return SpillCache(self.config.output_directory)
        except OSError as error:
            raise OutputError(f"{format_path(self.config.output_directory)}: {error.strerror}") from error

    def __call__(self, task: EmbeddingTask | TryOnTask) -> Array | TryOnOutcome | DressformError:
        try:
            return self._compute_embedding(task) if isinstance(task, EmbeddingTask) else self._run_try_on(task)
        except Exception as error:
            images = (
                [task.image]
                if isinstance(task, EmbeddingTask)
                else [task.person, *(product.image for product in task.products)]
            )
            return convert_exception(error, *(image.path for image in images))

    def close(self) -> None:
        if "cache" in vars(self):
            self.cache.close()

    def _compute_embedding(self, task: EmbeddingTask) -> Array:
        image, parsed = task.image, self._parse_image(task.image)
        # Cache it without the pixels, which dominate its size and are cheap to decode again.
        if task.cache_parse and not getattr(parsed, "is_from_person", False):
            self.cache.get_or_create(("parsed", image), 2, lambda: replace(parsed, photo=None))
            self._cached_images.add(image)
        return self.matcher.embed_person(parsed) if image.role == "person" else self.matcher.embed_garment(parsed)

    def _parse_image(self, image: InputImage) -> Any:
        def parse_file() -> Any:
            if image.role == "person":
                return self.image_parser.parse_person(self.annotations.load_person(image.path))
            return self.image_parser.segment_garment(
                self.annotations.load_garment(image.path), image.category, image.mask
            )

        if image not in self._cached_images:
            return parse_file()
        return replace(self.cache.get_or_create(("parsed", image), 1, parse_file), photo=read_photo(image.path))

    def _load_person(self, image: InputImage) -> Any:
        parsed_person = self._parse_image(image)
        return frame_person(parsed_person, self.config.framing) if self.config.framing else parsed_person

    def _run_try_on(self, task: TryOnTask) -> TryOnOutcome:
        studio = self.studio
        store_output = partial(
            store_image,
            directory=self.config.output_directory,
            overwrite=self.config.overwrite,
            quality=self.config.quality,
        )
        if self.config.raw and len(task.products) > 1:
            raise OutfitError(
                f"{format_path(task.person.path)}: --raw takes one garment a row, got {len(task.products)}"
            )
        prepare_person = studio.person if isinstance(studio, Studio) else studio.preprocess_raw_person
        person: Any = self.cache.get_or_create(
            task.person, task.person_use_count, lambda: prepare_person(self._load_person(task.person))
        )
        categories, subtypes, garments = zip(
            *(
                self.cache.get_or_create(product.image, product.use_count, partial(self._preprocess_garment, product))
                for product in task.products
            ),
            strict=True,
        )
        if not isinstance(studio, Studio):
            (output_image, warps), note, confidence = studio.predict_raw(person, garments[0]), "", None
            if self.config.save_warps:
                store_output(
                    warps, name=f"{WARP_DIRNAME}/{task.output}", replaceable_digests=task.replaceable_warp_digests
                )
        else:
            result = studio.try_on(person, *garments)
            output_image, note, confidence = result.image, "; ".join(result.notes), round(result.confidence, 2)
        return TryOnOutcome(
            store_output(output_image, name=task.output, replaceable_digests=task.replaceable_digests),
            note,
            confidence,
            list(categories),
            list(subtypes),
        )

    def _preprocess_garment(self, product: GarmentRequest) -> tuple[Category, str, Any]:
        image, name = product.image, f"{THUMBNAIL_DIRNAME}/{product.thumbnail}"
        segmented_garment = self._parse_image(image._replace(length=None)).apply_length(image.length)
        # A thumbnail is named by the photo's digest, so an existing one is never stale.
        if not has_content(self.config.output_directory / name):
            thumbnail = Image.fromarray(limit_image_size(segmented_garment.photo.pixels, THUMBNAIL_SIDE))
            store_image(thumbnail, self.config.output_directory, name, (), overwrite=True)
        studio = self.studio
        return (
            segmented_garment.garment_class.category,
            segmented_garment.subtype or "",
            (
                studio.garment(segmented_garment)
                if isinstance(studio, Studio)
                else studio.preprocess_garment(segmented_garment)
            ),
        )
