"""Hash what a result depends on. The user's choices are hashed apart from the release, which changes on upgrade."""

from collections.abc import Iterable
from functools import cache
from importlib.metadata import version

from dressform.catalog.job_state import OutputRecord
from dressform.catalog.jobs import TryOnJob
from dressform.catalog.storage import hash_bytes
from dressform.catalog.worker import Worker
from dressform.imaging.reading import hash_photo
from dressform.models.manifest import WEIGHTS_DIRECTORY, Model
from dressform.parsing.image_parser import DEFAULT_SCREENER
from dressform.tryon.registry import PREDICTORS

# Job state 1 first hashed this version and its models' fingerprints into `OutputRecord.key`. They remain the
# identifiers of the shipped models in every release, so that the key of unchanged inputs survives an upgrade.
KEY_VERSION = "0.5.0"
SHIPPED_MODEL_IDS = {
    "default": "4489b613975a4ec01eff3d44",
    "cp-vton": "ae2447c8485db74fc6416aec",
    "multi-warp": "445d43e17eefcd8a7bb438ea",
    "parser": "4a97a70283d4b179ca6452e8",
}


class ResultKeys:
    """Computes `OutputRecord.key` and `OutputRecord.release_key` for the results of `worker`."""

    def __init__(self, worker: Worker) -> None:
        config, image_parser = worker.config, worker.image_parser
        model = Model.open(config.model, *PREDICTORS)
        model_ids = [KEY_VERSION, _get_model_id(model), _get_model_id(image_parser.model)]
        if (screener_id := _get_model_id(image_parser.screener_model)) != DEFAULT_SCREENER:  # job state 1 had none
            model_ids.append(screener_id)
        self._common_parts = [*model_ids, str(config.raw)]
        self._common_parts += [repr(option) for option in (config.framing, config.quality) if option]
        self._annotations = worker.annotations
        self._default_release_key = _hash_parts(model_ids)  # of a record that has none
        self.release_key = _hash_parts([version("dressform"), model.fingerprint, image_parser.fingerprint])
        self.hash_photo = cache(hash_photo)

    def compute_key(self, job: TryOnJob) -> str:
        assert job.person
        parts = list(self._common_parts)
        for product, category, length in zip(job.outfit, job.categories, job.lengths, strict=True):
            parts += [str(category), *map(self.hash_photo, self._annotations.list_garment_files(product.path))]
            parts += ["mask", self.hash_photo(product.mask)] if product.mask else []
            parts += ["length", length] if length else []
        return _hash_parts([*parts, *map(self.hash_photo, self._annotations.list_person_files(job.person.path))])

    def is_from_other_release(self, record: OutputRecord) -> bool:
        return (record.release_key or self._default_release_key) != self.release_key


def _get_model_id(model: Model) -> str:
    if model.directory.resolve().parent != WEIGHTS_DIRECTORY.resolve():
        return model.fingerprint
    return SHIPPED_MODEL_IDS.get(model.directory.name, model.directory.name)


def _hash_parts(parts: Iterable[str]) -> str:
    return hash_bytes(" ".join(parts).encode())
