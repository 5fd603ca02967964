"""Convert every error to a JSON response with a stable code and a message."""

from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from typing import Any

from fastapi import HTTPException, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException as RoutingError

from dressform.errors import (
    DressformError,
    ExposureError,
    GarmentMaskError,
    LengthError,
    NoGarmentError,
    NoPersonError,
    OutfitError,
    PhotoError,
)

ERROR_CODES = {
    PhotoError: "bad_photo",
    GarmentMaskError: "bad_photo",
    NoPersonError: "no_person",
    NoGarmentError: "no_garment",
    ExposureError: "exposure",
    OutfitError: "bad_outfit",
}
STATUS_DESCRIPTIONS = {
    400: "`bad_request`: the body cannot be parsed",
    401: "`unauthorized`: the server requires a token, and the request's is missing or wrong",
    403: "`forbidden`: the request's origin or host is not allowed",
    404: "`unknown_id`: the id was never issued, was deleted or has expired; prepare the photo again. Or `not_found`",
    408: "`too_slow`: the upload timed out",
    413: "`too_large`: the request exceeds the byte limit or the pixel limit",
    422: "`invalid_request`, `bad_photo`, `no_person`, `no_garment`, `exposure`, `bad_outfit` or `unsupported`",
    503: "`busy`: retry after `Retry-After` seconds",
}


class ErrorResponse(BaseModel):
    code: str = Field(description="A stable, machine-readable identifier")
    message: str = Field(description="A human-readable sentence")
    field: str | None = Field(None, description="The request field that caused the error")


ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {
    status: {"model": ErrorResponse, "description": description} for status, description in STATUS_DESCRIPTIONS.items()
}


class ApiError(HTTPException):
    """Subclasses `HTTPException`, the only type that FastAPI propagates unchanged from its body parser."""

    def __init__(self, status: int, code: str, message: str, field: str | None = None, **headers: str) -> None:
        super().__init__(status, message, {name.replace("_", "-"): value for name, value in headers.items()})
        self.body = ErrorResponse(code=code, message=f"{message[:1].upper()}{message[1:].rstrip('.')}.", field=field)

    def to_response(self) -> JSONResponse:
        return JSONResponse(self.body.model_dump(), self.status_code, self.headers)


@contextmanager
def map_errors_to_field(field: str) -> Iterator[None]:
    """Convert a `DressformError` to a 422 response that names `field`."""
    try:
        yield
    except DressformError as error:
        error_field = "person" if isinstance(error, NoPersonError) and field == "garment" else field
        error_field = "garment_mask" if isinstance(error, GarmentMaskError) else error_field
        error_field = "length" if isinstance(error, LengthError) else error_field
        code = next((ERROR_CODES[base] for base in type(error).__mro__ if base in ERROR_CODES), "unsupported")
        raise ApiError(422, code, str(error), error_field) from error


async def handle_error(request: Request, error: Exception) -> JSONResponse:
    if isinstance(error, RequestValidationError):
        first_error = error.errors()[0]
        field = ascii(str(first_error["loc"][:2][-1]))[1:-1][:64]
        error = ApiError(422, "invalid_request", f"`{field}`: {first_error['msg']}", field)
    elif not isinstance(error, ApiError):
        assert isinstance(error, RoutingError)
        code = HTTPStatus(error.status_code).name.lower()
        error = ApiError(error.status_code, code, error.detail, None, **(error.headers or {}))
    return error.to_response()
