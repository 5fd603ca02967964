"""Serve a job's review page, on loopback only, and save its decisions in the job's directory."""

import io
import json
import os
import threading
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, HTMLResponse
from PIL import Image
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from dressform.catalog.decisions import Decision, ReviewLog, get_current_digest, record_decisions
from dressform.catalog.gallery import SCRIPT_NAMES, build_gallery_data, read_asset, render_served_page
from dressform.catalog.job_record import RECORD_FILENAME, JobRecord, read_job_record
from dressform.catalog.jobs import JobStatus, TryOnJob
from dressform.catalog.redo import redo_result
from dressform.catalog.storage import hash_bytes
from dressform.datasets.result_names import MANIFEST_FILENAME
from dressform.errors import DressformError
from dressform.imaging.crops import limit_image_size
from dressform.imaging.reading import read_photo
from dressform.parsing.labels import Category
from dressform.parsing.lengths import Length
from dressform.web.app import NO_TELEMETRY
from dressform.web.errors import ApiError, handle_error
from dressform.web.guard import GuardMiddleware
from dressform.web.limits import Limits

LIMITS = Limits(request_bytes=10_000, requests_per_worker=100)
MAX_PREVIEW_SIDE = 2400
ASSET_TYPES = {"gallery.css": "text/css"} | dict.fromkeys(SCRIPT_NAMES, "text/javascript")


class DecisionRequest(BaseModel):
    output: str
    digest: str
    decision: Decision


class RedoRequest(BaseModel):
    output: str
    digest: str
    person: str
    category: Category | None = None
    length: Length | None = None


class Snapshot(NamedTuple):
    """The only files that are served are the results and the inputs that it lists."""

    record: JobRecord
    write_time: float
    results: dict[str, TryOnJob]
    input_paths: dict[str, Path]  # by `_get_input_id`


def create_review_app(directory: Path) -> FastAPI:
    """`directory` is resolved. Each request sees its current state, so a job may run again while this serves."""
    _get_snapshot(directory)
    app, redo_lock = FastAPI(openapi_url=None, telemetry=NO_TELEMETRY), threading.Lock()
    app.add_middleware(GuardMiddleware, token=None, limits=LIMITS)
    app.add_exception_handler(HTTPException, handle_error)
    app.add_exception_handler(RequestValidationError, handle_error)

    @app.exception_handler(DressformError)
    def report_error(request: Request, error: DressformError) -> Response:
        return ApiError(422, "unsupported", f"cannot do that: {error}").to_response()

    def check_result(output: str, digest: str) -> None:
        if output not in _get_snapshot(directory).results or get_current_digest(directory / output) != digest:
            raise ApiError(409, "stale", f"the result {output!r} has changed since it was shown; review it again")

    @app.get("/")
    def get_page() -> Response:
        return HTMLResponse(render_served_page())

    @app.get("/assets/{name}")
    def get_asset(name: str) -> Response:
        if name not in ASSET_TYPES:
            raise HTTPException(404)
        return Response(read_asset(name), media_type=ASSET_TYPES[name])

    @app.get("/v1/review")
    def get_review() -> Response:
        snapshot, decisions = _get_snapshot(directory), ReviewLog(directory).decisions
        jobs = [_refresh_digest(job, directory, snapshot.write_time) for job in snapshot.record.jobs]
        record = replace(snapshot.record, jobs=jobs)
        data = build_gallery_data(record, directory, lambda path: f"/v1/inputs/{_get_input_id(path)}", "/v1/results/")
        for result in data["results"]:
            result["decision"] = decisions.get((result["output"], result["digest"]), "undecided")
        return Response(json.dumps(data | {"canRedo": record.config is not None}), media_type="application/json")

    @app.get("/v1/results/{output}")
    def get_result(output: str, v: str) -> Response:
        check_result(output, v)
        return FileResponse(directory / output)

    @app.get("/v1/inputs/{input_id}")
    def get_input(input_id: str) -> Response:
        if not (path := _get_snapshot(directory).input_paths.get(input_id)):
            raise HTTPException(404)
        file = io.BytesIO()  # browsers do not decode every input format
        Image.fromarray(limit_image_size(read_photo(path).pixels, MAX_PREVIEW_SIDE)).save(file, "JPEG", quality=92)
        return Response(file.getvalue(), media_type="image/jpeg")

    @app.post("/v1/decisions")
    def save_decision(request: DecisionRequest) -> Decision:
        check_result(request.output, request.digest)
        record_decisions(directory, [(request.output, request.digest)], request.decision)
        return request.decision

    @app.post("/v1/redo")
    def regenerate_result(request: RedoRequest) -> str:
        with redo_lock:
            check_result(request.output, request.digest)
            return redo_result(directory, request.output, request.person, request.category, request.length)

    return app


def _get_snapshot(directory: Path) -> Snapshot:
    statuses = [path.stat() for name in (RECORD_FILENAME, MANIFEST_FILENAME) if (path := directory / name).exists()]
    return _read_snapshot(directory, tuple((status.st_mtime, status.st_ino) for status in statuses))


@lru_cache(1)
def _read_snapshot(directory: Path, versions: tuple[tuple[float, int], ...]) -> Snapshot:
    record = read_job_record(directory)
    results = {output: job for output, job in record.get_results().items() if Path(output).name == output}
    items = {*record.people, *(item for job in results.values() for item in (job.person, *job.outfit) if item)}
    return Snapshot(record, versions[0][0], results, {_get_input_id(item.path): item.path for item in items})


def _refresh_digest(job: TryOnJob, directory: Path, write_time: float) -> TryOnJob:
    """Rehash a result that changed after `write_time`, so that a retouched file can be approved as it is now."""
    if job.status != JobStatus.DONE:
        return job
    try:
        status = (directory / job.output).stat()
    except OSError as error:
        return replace(job, status=JobStatus.FAILED, reason=f"{job.output}: {error.strerror}")
    if max(status.st_mtime, status.st_ctime) < write_time:
        return job
    return replace(job, digest=get_current_digest(directory / job.output) or "")


def _get_input_id(path: Path) -> str:
    return hash_bytes(os.fsencode(path))
