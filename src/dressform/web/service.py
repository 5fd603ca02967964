"""The blocking operations behind the API's routes. They run on worker threads."""

import io
import threading
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import numpy as np
from fastapi import UploadFile
from PIL import Image

from dressform.arrays import Array
from dressform.errors import ImageTooLargeError
from dressform.imaging.crops import Box, Crop, limit_image_size
from dressform.imaging.reading import count_pixels
from dressform.imaging.writing import ENCODER_OPTIONS, encode_output_image
from dressform.parsing.image_parser import DEFAULT_PARSER, DEFAULT_SCREENER
from dressform.results import Garment, Person
from dressform.studio import Studio
from dressform.web.errors import ApiError, map_errors_to_field
from dressform.web.limits import Limits
from dressform.web.samples import Collection, Sample, Samples
from dressform.web.store import PreparedStore

SHIPPED_MODELS = ("default", "cp-vton", "multi-warp")
CUSTOM_MODEL_NAME = "custom"
MAX_MASK_SIDE = 1280


class Service:
    def __init__(
        self,
        model: str,
        device: str,
        matcher: str,
        samples: Samples,
        limits: Limits,
        parser: str = DEFAULT_PARSER,
        screener: str = DEFAULT_SCREENER,
    ) -> None:
        # Clients select a model by name, never by path.
        default_name = model if model in SHIPPED_MODELS else CUSTOM_MODEL_NAME
        self.models = {default_name: model} | {name: name for name in SHIPPED_MODELS}
        self.samples = samples
        self.limits = limits
        self.store = PreparedStore(limits)
        self._device = device
        self._matcher = matcher
        self._parser = parser
        self._screener = screener
        self._studios = dict[str, Studio]()
        self._studios_lock = threading.Lock()
        self.get_studio(None)

    def get_studio(self, name: str | None) -> Studio:
        """Return the studio of the model `name`, or of the default model, and load it on first use."""
        name = name or next(iter(self.models))
        if name not in self.models:
            raise ApiError(422, "invalid_request", f"this server's models are {', '.join(self.models)}", "model")
        with self._studios_lock:
            if name not in self._studios:
                self._studios[name] = Studio(
                    self.models[name], self._device, matcher=self._matcher, parser=self._parser, screener=self._screener
                )
            return self._studios[name]

    def read_upload(self, upload: UploadFile, field: str) -> bytes:
        content = upload.file.read()
        role = field.replace("_", " ") if field.endswith("mask") else f"{field} photo"
        with map_errors_to_field(field):
            if count_pixels(content, role) > self.limits.photo_pixels:
                message = f"the {role}: is over the limit of {self.limits.photo_pixels / 1e6:g} megapixels"
                raise ApiError(413, "too_large", message, field)
        return content

    def prepare_person(
        self,
        studio: Studio,
        upload: UploadFile | None,
        person_id: str | None,
        mask: UploadFile | None = None,
        confine: bool = True,
    ) -> Person:
        (source,) = self.collect_inputs("person", [upload] if upload else [], [person_id] if person_id else [], 1)
        mask_content = self.read_upload(mask, "mask") if mask else None
        with map_errors_to_field("person"):
            if mask_content is None:
                return studio.person(source)
            parsed_person = source.parsed if isinstance(source, Person) else studio.image_parser.parse_person(source)
        with map_errors_to_field("mask"):
            return studio.person(parsed_person, mask=mask_content, confine=confine)

    def prepare_garments(
        self,
        studio: Studio,
        uploads: Sequence[UploadFile],
        garment_ids: Sequence[str],
        categories: Sequence[str] = (),
        lengths: Sequence[str] = (),
        masks: Sequence[UploadFile] = (),
        max_count: int = 1,
        ahead: bool = True,
    ) -> list[Garment]:
        sources = self.collect_inputs("garment", uploads, garment_ids, max_count)
        for field, values in (("category", categories), ("length", lengths)):
            if values and len(values) != len(sources):
                raise ApiError(422, "invalid_request", f"give one `{field}` for each garment, or none", field)
        if masks and len(masks) != (len(uploads) or len(sources)):
            message = "give one `garment_mask` for each `garment`, or none; to mask only some, prepare them first"
            raise ApiError(422, "invalid_request", message, "garment_mask")
        mask_contents = [self.read_upload(mask, "garment_mask") for mask in masks]
        with map_errors_to_field("garment"):
            return [
                studio.garment(
                    source,
                    category=None if category == "auto" else category,
                    length=None if length == "auto" else length,
                    mask=mask,
                    ahead=ahead,
                )
                for source, category, length, mask in zip_longest(sources, categories, lengths, mask_contents)
            ]

    def collect_inputs(
        self, field: str, uploads: Sequence[UploadFile], prepared_ids: Sequence[str], max_count: int
    ) -> list[Any]:
        """Return the bytes of each of `uploads`, followed by the person or garment of each of `prepared_ids`."""
        if not 0 < len(uploads) + len(prepared_ids) <= max_count:
            expected_count = "exactly one" if max_count == 1 else f"from 1 to {max_count}"
            raise ApiError(422, "invalid_request", f"give {expected_count} of `{field}` and `{field}_id`", field)
        prepared = [
            self.store.get_entry(key, Person) if field == "person" else self.store.get_entry(key, Garment)
            for key in prepared_ids
        ]
        return [*(self.read_upload(upload, field) for upload in uploads), *prepared]

    def get_sample(self, collection: Collection, index: int) -> Sample:
        if index >= len(self.samples[collection]):
            raise ApiError(404, "not_found", f"the collection {collection} has no photo at this index")
        return self.samples[collection][index]


def encode_result_image(image: Image.Image, file_format: str, max_side: int | None = None) -> bytes:
    """Encode a try-on, with the metadata that marks it as synthetic."""
    if max_side:
        image = Image.fromarray(limit_image_size(np.asarray(image), max_side))
    try:
        return encode_output_image(image, f".{file_format}")
    except ImageTooLargeError as error:
        raise ApiError(422, "unsupported", f"the image is too large for {file_format}", "format") from error


def encode_source_image(pixels: Array, file_format: str, max_side: int | None = None) -> bytes:
    """Encode an input photo or a mask, (H, W, 3) or (H, W) uint8, with no metadata: it is not synthetic."""
    image = Image.fromarray(limit_image_size(pixels, max_side) if max_side else pixels)
    image.save(buffer := io.BytesIO(), **ENCODER_OPTIONS[f".{file_format}"])
    return buffer.getvalue()


def render_erase_mask(person: Person) -> Array:
    """Return (H, W) uint8 over the whole photo, at most `MAX_MASK_SIDE` a side: 255 on the erased top, else 0."""
    pixels = person.parsed.photo.pixels
    crop = Crop.from_scale(Box.from_image(pixels), min(1, MAX_MASK_SIDE / max(pixels.shape)))
    erase_mask = person.preprocessed.upper_body.resample_erase_mask(crop)
    return np.asarray(np.uint8(255) * (erase_mask > 0.9))
