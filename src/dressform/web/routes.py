"""The API's routes. Each runs its computation on a worker thread, so that the event loop stays responsive."""

import asyncio
import json
from collections.abc import Callable
from concurrent.futures import Executor
from functools import partial
from typing import Annotated

import numpy as np
from fastapi import APIRouter, Depends, Form, Path, Query, Request, Response

from dressform.arrays import Array
from dressform.imaging.crops import get_image_size
from dressform.results import Garment, Person
from dressform.tryon.skeleton import Skeleton
from dressform.web.errors import ERROR_RESPONSES, map_errors_to_field
from dressform.web.json_body import JsonOrFormRoute, describe_json_body
from dressform.web.samples import Collection
from dressform.web.schemas import (
    MAX_CANDIDATE_COUNT,
    MAX_GARMENT_COUNT,
    MEDIA_TYPES,
    GarmentForm,
    InfoResponse,
    MatchForm,
    MatchResponse,
    PersonForm,
    PreparedResponse,
    SampleMatchResponse,
    SampleResponse,
    TryOnForm,
    describe_image_response,
)
from dressform.web.service import Service, encode_result_image, encode_source_image, render_erase_mask

THUMBNAIL_SIDE = 320
CHEST_TORSO_COORDINATES = (0, 0.4)
MULTIPART = "multipart/form-data"
router = APIRouter(prefix="/v1", responses=ERROR_RESPONSES, route_class=JsonOrFormRoute)


class ServiceExecutor:
    """A service, and the thread pool that runs its methods."""

    def __init__(self, service: Service, thread_pool: Executor) -> None:
        self.service = service
        self._thread_pool = thread_pool

    async def run_task[T](self, task: Callable[[Service], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread_pool, task, self.service)


async def _get_executor(request: Request) -> ServiceExecutor:
    executor: ServiceExecutor = request.app.state.executor
    return executor


ExecutorDependency = Annotated[ServiceExecutor, Depends(_get_executor)]
# The examples, which Swagger UI prefills, name a sample that every server has.
CollectionParameter = Annotated[Collection, Path(openapi_examples={"demo": {"value": Collection.DEMO_PEOPLE}})]
IndexParameter = Annotated[int, Path(ge=0, openapi_examples={"first": {"value": 0}})]


@router.post(
    "/try-on",
    response_class=Response,
    responses=describe_image_response(*MEDIA_TYPES),
    openapi_extra=describe_json_body(TryOnForm),
    tags=["Try on"],
)
async def try_on(form: Annotated[TryOnForm, Form(media_type=MULTIPART)], executor: ExecutorDependency) -> Response:
    """Returns the person in the garments, at the person photo's size. The same request returns the same bytes.

    The header `Dressform-Notes` is a JSON list of the automatic choices, and `Dressform-Confidence` is the estimated
    probability that the result looks right. `Dressform-Categories` is a JSON list of each garment's type, as given or
    detected, photos before ids, and `Dressform-Subtypes` lists their subtypes.
    """

    def create_response(service: Service) -> Response:
        studio = service.get_studio(form.model)
        prepare_garments = partial(
            service.prepare_garments,
            studio,
            form.garment,
            form.garment_id,
            form.category,
            form.length,
            form.garment_mask,
            MAX_GARMENT_COUNT,
            ahead=False,
        )
        if form.person and not (form.person_id or form.mask):
            person_content = service.read_upload(form.person, "person")
            with map_errors_to_field("person"):
                person, garments = studio.preprocess_concurrently(person_content, prepare_garments)
        else:
            person = service.prepare_person(studio, form.person, form.person_id, form.mask, form.confine)
            garments = prepare_garments()
        with map_errors_to_field("garment"):
            result = studio.try_on(person, *garments, tuck=form.tuck, closed=form.closed)
        image = result.draw_stages() if form.stages else result.image
        return Response(
            encode_result_image(image, form.format, form.longest_side),
            media_type=MEDIA_TYPES[form.format],
            headers={
                "dressform-categories": json.dumps([garment.category for garment in garments]),
                "dressform-subtypes": json.dumps([garment.subtype for garment in garments]),
                "dressform-notes": json.dumps(result.notes),
                "dressform-confidence": f"{result.confidence:.2f}",
            },
        )

    return await executor.run_task(create_response)


@router.post("/match", openapi_extra=describe_json_body(MatchForm), tags=["Try on"])
async def match_people(
    form: Annotated[MatchForm, Form(media_type=MULTIPART)], executor: ExecutorDependency
) -> list[MatchResponse]:
    """Ranks the people by how similar the cut of their clothing is to the garment's, best first."""

    def rank_people(service: Service) -> list[MatchResponse]:
        studio = service.get_studio(None)
        people = service.collect_inputs("person", form.person, form.person_id, MAX_CANDIDATE_COUNT)
        (garment,) = service.prepare_garments(studio, *form.garment_inputs)
        with map_errors_to_field("person"):
            matches = studio.match(garment, people, form.top)
        return [MatchResponse(index=match.index, score=match.score) for match in matches]

    return await executor.run_task(rank_people)


@router.post("/people", status_code=201, openapi_extra=describe_json_body(PersonForm), tags=["Prepare"])
async def prepare_person(
    form: Annotated[PersonForm, Form(media_type=MULTIPART)], executor: ExecutorDependency
) -> PreparedResponse:
    """Prepares a person once, for many try-ons. With `person_id` and `mask`, makes a copy that uses that mask."""

    def store_person(service: Service) -> PreparedResponse:
        studio = service.get_studio(form.model)
        person = service.prepare_person(studio, form.person, form.person_id, form.mask, form.confine)
        return _store_prepared(service, person)

    return await executor.run_task(store_person)


@router.post("/garments", status_code=201, openapi_extra=describe_json_body(GarmentForm), tags=["Prepare"])
async def prepare_garment(
    form: Annotated[GarmentForm, Form(media_type=MULTIPART)], executor: ExecutorDependency
) -> PreparedResponse:
    """Prepares a garment once, for many try-ons. With `garment_id` and `category` or `length`, changes a copy."""

    def store_garment(service: Service) -> PreparedResponse:
        (garment,) = service.prepare_garments(service.get_studio(form.model), *form.garment_inputs)
        return _store_prepared(service, garment)

    return await executor.run_task(store_garment)


@router.delete("/people/{person_id}", status_code=204, tags=["Prepare"])
async def delete_person(person_id: str, executor: ExecutorDependency) -> None:
    executor.service.store.get_entry(person_id, Person, remove=True)


@router.delete("/garments/{garment_id}", status_code=204, tags=["Prepare"])
async def delete_garment(garment_id: str, executor: ExecutorDependency) -> None:
    executor.service.store.get_entry(garment_id, Garment, remove=True)


@router.get(
    "/people/{person_id}/photo", response_class=Response, responses=describe_image_response("jpg"), tags=["Prepare"]
)
async def get_person_photo(person_id: str, executor: ExecutorDependency) -> Response:
    """Returns the person's photo as decoded: upright, in sRGB and without metadata."""
    person = executor.service.store.get_entry(person_id, Person)
    return await _create_source_response(executor, lambda: person.parsed.photo.pixels)


@router.get(
    "/people/{person_id}/mask", response_class=Response, responses=describe_image_response("png"), tags=["Prepare"]
)
async def get_person_mask(person_id: str, executor: ExecutorDependency) -> Response:
    """Returns a mask that is white on the source top, at up to 1280 pixels a side."""
    person = executor.service.store.get_entry(person_id, Person)
    with map_errors_to_field("person_id"):
        return await _create_source_response(executor, partial(render_erase_mask, person), "png")


@router.get(
    "/garments/{garment_id}/thumbnail",
    response_class=Response,
    responses=describe_image_response("jpg"),
    tags=["Prepare"],
)
async def get_garment_thumbnail(garment_id: str, executor: ExecutorDependency) -> Response:
    garment = executor.service.store.get_entry(garment_id, Garment)
    return await _create_source_response(executor, lambda: garment.segmented.photo.pixels, "jpg", THUMBNAIL_SIDE)


@router.get("/info", tags=["Server"])
async def get_info(executor: ExecutorDependency) -> InfoResponse:
    """Returns this server's models, sample counts and limits."""
    service = executor.service
    return InfoResponse(
        models=list(service.models),
        samples={collection.value: len(samples) for collection, samples in service.samples.items()},
        request_bytes=service.limits.request_bytes,
        photo_pixels=service.limits.photo_pixels,
    )


@router.get("/samples/{collection}", tags=["Samples"])
async def list_samples(
    collection: CollectionParameter,
    executor: ExecutorDependency,
    offset: Annotated[int, Query(ge=0)] = 0,
    limit: Annotated[int, Query(ge=1, le=500)] = 100,
) -> list[SampleResponse]:
    """Lists the demo's drawings, or the shop's photos that the server was started with."""
    people = executor.service.samples[Collection.PEOPLE]
    return [
        SampleResponse(
            index=index,
            name=sample.name,
            matches=[
                SampleMatchResponse(index=person_index, name=people[person_index].name, score=score)
                for person_index, score in sample.matches
            ],
        )
        for index, sample in enumerate(executor.service.samples[collection][offset : offset + limit], offset)
    ]


@router.get(
    "/samples/{collection}/{index}/thumbnail",
    response_class=Response,
    responses=describe_image_response("jpg"),
    tags=["Samples"],
)
async def get_sample_thumbnail(
    collection: CollectionParameter, index: IndexParameter, executor: ExecutorDependency
) -> Response:
    sample = executor.service.get_sample(collection, index)
    with map_errors_to_field("index"):
        return await _create_source_response(executor, sample.load_pixels, "jpg", THUMBNAIL_SIDE)


@router.post("/samples/{collection}/{index}", status_code=201, tags=["Samples"])
async def prepare_sample(
    collection: CollectionParameter, index: IndexParameter, executor: ExecutorDependency
) -> PreparedResponse:
    """Prepares a sample, as if it had been uploaded."""

    def store_sample(service: Service) -> PreparedResponse:
        studio, sample = service.get_studio(None), service.get_sample(collection, index)
        if collection in (Collection.PEOPLE, Collection.DEMO_PEOPLE):
            with map_errors_to_field("person"):
                return _store_prepared(service, studio.person(sample.load_pixels()))
        with map_errors_to_field("garment"):
            mask = sample.load_mask() if sample.load_mask else None
            return _store_prepared(
                service, studio.garment(sample.load_pixels(), category=sample.category, length=sample.length, mask=mask)
            )

    return await executor.run_task(store_sample)


async def _create_source_response(
    executor: ServiceExecutor, load_pixels: Callable[[], Array], file_format: str = "jpg", max_side: int | None = None
) -> Response:
    content = await executor.run_task(lambda _: encode_source_image(load_pixels(), file_format, max_side))
    return Response(content, media_type=MEDIA_TYPES[file_format])


def _store_prepared(service: Service, prepared: Person | Garment) -> PreparedResponse:
    photo = prepared.parsed.photo if isinstance(prepared, Person) else prepared.segmented.photo
    width, height = get_image_size(photo.pixels)
    chest = None
    if isinstance(prepared, Person):
        x, y = Skeleton.from_pose(prepared.parsed.pose).from_torso_coordinates(np.array([CHEST_TORSO_COORDINATES]))[0]
        chest = [x / width, y / height]
    return PreparedResponse(
        id=service.store.add_entry(prepared),
        width=width,
        height=height,
        chest=chest,
        category=prepared.category if isinstance(prepared, Garment) else None,
        subtype=prepared.subtype if isinstance(prepared, Garment) else None,
        length=prepared.length if isinstance(prepared, Garment) else None,
        notes=list(prepared.notes),
        expires_in=service.limits.prepared_seconds,
    )
