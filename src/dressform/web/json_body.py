"""Accept a JSON object, with base64 photos, on every route that takes a multipart form."""

import base64
import io
import json
import re
from collections.abc import Callable, Coroutine
from typing import Any, get_origin

from fastapi import Request, Response, UploadFile
from fastapi.routing import APIRoute
from pydantic import BaseModel
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import FormData

from dressform.web.errors import ApiError

PHOTO_FIELDS = ("person", "garment", "mask", "garment_mask")
MAX_VALUE_COUNT = 1000  # Starlette's limit on the fields of a multipart form


class JsonOrFormRoute(APIRoute):
    """Presents a JSON body to FastAPI as form data, so that one model validates both encodings."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle_form = super().get_route_handler()
        form_class = self.body_field.field_info.annotation if self.body_field else None
        if not (isinstance(form_class, type) and issubclass(form_class, BaseModel)):
            return handle_form

        async def handle_request(request: Request) -> Response:
            if request.headers.get("content-type", "").partition(";")[0].strip().lower() == "application/json":
                request = _JsonRequest(request, form_class)
            return await handle_form(request)

        return handle_request


class _JsonRequest(Request):
    def __init__(self, request: Request, form_class: type[BaseModel]) -> None:
        super().__init__(request.scope, request.receive)
        self._form_class = form_class

    async def _get_form(self, **limits: float) -> FormData:
        return await run_in_threadpool(_parse_json_form, await self.body(), self._form_class)


def describe_json_body(form_class: type[BaseModel]) -> dict[str, Any]:
    """Return the `openapi_extra` that documents the JSON encoding of `form_class`."""
    schema, example = form_class.model_json_schema(), dict[str, Any]()
    for name in filter(schema["properties"].__contains__, PHOTO_FIELDS):
        is_list = _is_list_field(form_class, name)
        photo_schema = {"type": "string", "description": "An image file in base64, or a base64 `data:` URL"}
        schema["properties"][name] = {
            "description": schema["properties"][name]["description"],
            "anyOf": [photo_schema, {"type": "null"}] + [{"type": "array", "items": photo_schema}] * is_list,
        }
        if not name.endswith("mask"):
            example[name] = [""] if is_list else ""
    return {"requestBody": {"content": {"application/json": {"schema": schema, "example": example}}}}


def _is_list_field(form_class: type[BaseModel], name: str) -> bool:
    return name in form_class.model_fields and get_origin(form_class.model_fields[name].annotation) is list


def _parse_json_form(body: bytes, form_class: type[BaseModel]) -> FormData:
    try:
        fields = json.loads(body)
    except ValueError as error:
        raise ApiError(400, "bad_request", f"the body is not valid JSON: {error}") from None
    if not isinstance(fields, dict):
        raise ApiError(400, "bad_request", "the JSON body must be an object")
    items = list[tuple[str, Any]]()
    for name, field_value in fields.items():
        values = field_value if isinstance(field_value, list) and _is_list_field(form_class, name) else [field_value]
        if len(items) + len(values) > MAX_VALUE_COUNT:
            raise ApiError(400, "bad_request", f"the JSON body has more than {MAX_VALUE_COUNT} values")
        items += [
            (name, _decode_photo(value, name) if name in PHOTO_FIELDS else value)
            for value in values
            if value not in (None, "")
        ]
    return FormData(items)


def _decode_photo(value: object, field: str) -> UploadFile:
    if isinstance(value, str):
        encoded = re.sub(r"^data:[^,]*;base64,|\s+", "", value)  # the `base64` command wraps its lines
        try:
            return UploadFile(io.BytesIO(base64.b64decode(encoded, validate=True)), filename=field)
        except ValueError:
            pass
    message = f"`{field}` must be an image file in base64, or a base64 `data:` URL; the server fetches no URLs"
    raise ApiError(422, "invalid_request", message, field)
