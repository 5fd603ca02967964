"""The resource limits of a server."""

from dataclasses import dataclass

from dressform.studio import WORKER_COUNT


@dataclass(frozen=True)
class Limits:
    request_bytes: int = 32_000_000
    photo_pixels: int = 25_000_000
    upload_seconds: float = 60
    workers: int = WORKER_COUNT
    requests_per_worker: int = 6  # uploading, queued or running
    prepared_bytes: int = 400_000_000
    prepared_seconds: float = 30 * 60  # since a prepared photo's last use
