"""The HTTP interface of a user study."""

import unicodedata
from typing import Annotated

from fastapi import FastAPI, Path
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel

from dressform.evaluation.studies.study import Question, Study
from dressform.imaging.discovery import STUDY_IMAGE_DIRNAME
from dressform.web.app import NO_TELEMETRY, configure_app
from dressform.web.errors import ApiError
from dressform.web.limits import Limits

LIMITS = Limits(request_bytes=10_000, requests_per_worker=50)
MAX_GROUP_LENGTH = 40


class ParticipantRequest(BaseModel):
    group: str


class VoteRequest(BaseModel):
    first: bool


def create_study_app(study: Study, token: str | None) -> FastAPI:
    app = FastAPI(openapi_url=None, telemetry=NO_TELEMETRY)
    configure_app(app, "study.html", token, LIMITS)
    app.mount("/v1/pictures", StaticFiles(directory=study.directory / STUDY_IMAGE_DIRNAME))

    @app.post("/v1/participants")
    def add_participant(request: ParticipantRequest) -> str:
        group = unicodedata.normalize("NFC", " ".join(request.group.split()))
        if not (0 < len(group) <= MAX_GROUP_LENGTH and group.isprintable()):
            message = f"the group name in this link must have 1 to {MAX_GROUP_LENGTH} printable characters"
            raise ApiError(422, "invalid_request", f"{message}; ask the study's organiser for a new link", "group")
        return study.add_participant(group)

    @app.get("/v1/participants/{participant_id}/question")
    def get_question(participant_id: str) -> Question | None:
        try:
            return study.get_next_question(participant_id)
        except KeyError:
            raise ApiError(404, "unknown_id", "no participant has this id") from None

    @app.post("/v1/participants/{participant_id}/votes/{number}", status_code=204)
    def record_vote(participant_id: str, number: Annotated[int, Path(ge=1, le=10**9)], vote: VoteRequest) -> None:
        try:
            study.record_answer(participant_id, number, vote.first)
        except KeyError:
            raise ApiError(404, "unknown_id", "this study has no such question; reload the page") from None

    return app
