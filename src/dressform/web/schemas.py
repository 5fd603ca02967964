"""The API's request and response models."""

from typing import Annotated, Any, Literal

from fastapi import UploadFile
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

MAX_CANDIDATE_COUNT = 100
MAX_GARMENT_COUNT = 3
CategoryName = Literal["auto", "top", "bottom", "outerwear", "dress"]
LengthName = Literal["auto", "cropped", "waist", "hip", "thigh", "knee", "calf", "ankle", "floor"]
MEDIA_TYPES = {"jpg": "image/jpeg", "png": "image/png", "webp": "image/webp"}
# A blank input is sent as "". FastAPI treats that as absent in a scalar field, but not in a list.
DROP_BLANKS = BeforeValidator(lambda values: [value for value in values if value != ""])
# Swagger UI prefills each input with its example, and invents a value such as "string" where there is none.
BLANK: list[Any] = [""]
BLANK_LIST: list[Any] = [[""]]
EMPTY_LIST: list[Any] = [[]]


class BaseForm(BaseModel):
    model_config = ConfigDict(extra="forbid")

    model: str | None = Field(None, examples=BLANK, description="A model from `GET /v1/info`; by default the first")


class PersonForm(BaseForm):
    person: UploadFile | None = Field(None, description="A photo of the person")
    person_id: str | None = Field(None, examples=BLANK, description="The id of a prepared person, instead of a photo")
    mask: UploadFile | None = Field(
        None, description="An image of the upright photo's size. White marks the region to replace"
    )
    confine: bool = Field(
        True, description="If false, `mask` only marks the source top, and the new garment may extend past it"
    )


class GarmentForm(BaseForm):
    garment: UploadFile | None = Field(None, description="A photo of the garment")
    garment_id: str | None = Field(None, examples=BLANK, description="The id of a prepared garment, instead of a photo")
    category: CategoryName = "auto"
    length: LengthName = Field("auto", description="Where the hem is on the body")
    garment_mask: UploadFile | None = Field(
        None, description="An image of the upright garment photo's size. White marks the garment"
    )

    @property
    def garment_inputs(self) -> tuple[list[UploadFile], list[str], list[str], list[str], list[UploadFile]]:
        """The uploads, ids, categories, lengths and masks for `Service.prepare_garments`."""
        uploads, masks = ([upload] if upload else [] for upload in (self.garment, self.garment_mask))
        return uploads, [self.garment_id] if self.garment_id else [], [self.category], [self.length], masks


class TryOnForm(PersonForm):
    garment: Annotated[list[UploadFile], DROP_BLANKS] = Field(
        [], examples=BLANK_LIST, description="A photo of each garment, in any order"
    )
    garment_id: Annotated[list[str], DROP_BLANKS] = Field(
        [], examples=EMPTY_LIST, description="The ids of prepared garments, instead of photos or in addition to them"
    )
    category: Annotated[list[CategoryName], DROP_BLANKS] = Field(
        [], examples=EMPTY_LIST, description="One for each garment, photos before ids; by default they are detected"
    )
    length: Annotated[list[LengthName], DROP_BLANKS] = Field(
        [], examples=EMPTY_LIST, description="Where each garment's hem is on the body, photos before ids, or none"
    )
    garment_mask: Annotated[list[UploadFile], DROP_BLANKS] = Field(
        [], examples=BLANK_LIST, description="White marks the garment. One for each `garment` photo, in order, or none"
    )
    tuck: bool = Field(False, description="Tuck the top into the new bottom")
    closed: bool = Field(False, description="Close outerwear, even where a top could be visible")
    format: Literal["jpg", "png", "webp"] = "jpg"
    longest_side: int | None = Field(
        None, ge=32, examples=BLANK, description="Downscale the result to this many pixels, for a preview"
    )
    stages: bool = Field(False, description="Return a sheet of the intermediate stages instead")


class MatchForm(GarmentForm):
    person: Annotated[list[UploadFile], DROP_BLANKS] = Field(
        [], examples=BLANK_LIST, description="Photos of the candidate people"
    )
    person_id: Annotated[list[str], DROP_BLANKS] = Field(
        [], examples=EMPTY_LIST, description="The ids of prepared candidate people"
    )
    top: int = Field(5, ge=1, description="The maximum number of matches")


class PreparedResponse(BaseModel):
    id: str
    width: int
    height: int
    chest: list[float] | None = Field(description="For a person: x and y, as fractions of the photo's size")
    category: str | None = Field(description="For a garment: its type, as given or detected")
    subtype: str | None = Field(description="For a garment: its detected subtype within `category`, such as `skirt`")
    length: str | None = Field(description="For a garment: its length, if given or measured on the person who wears it")
    notes: list[str] = Field(description="Automatic choices, such as which of several people is dressed")
    expires_in: float = Field(description="Seconds after its last use; sooner if the cache is full")


class MatchResponse(BaseModel):
    index: int = Field(description="The person's index among the candidates, photos before ids, or among the samples")
    score: float = Field(description="From -1 to 1")


class SampleMatchResponse(MatchResponse):
    name: str


class SampleResponse(BaseModel):
    index: int
    name: str
    matches: list[SampleMatchResponse] = Field(description="For a shop's product: its best-matching people")


class InfoResponse(BaseModel):
    models: list[str]
    samples: dict[str, int] = Field(description="The number of photos in each collection")
    request_bytes: int
    photo_pixels: int


def describe_image_response(*formats: str) -> dict[int | str, dict[str, Any]]:
    return {200: {"description": "The image", "content": {MEDIA_TYPES[name]: {} for name in formats}}}
