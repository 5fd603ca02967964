"""The provenance fields of a model's manifest: licences, credits, ancestors and commands."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dressform.errors import ModelError
from dressform.models.manifest import Manifest, Model

UNSTATED_LICENCE = "LicenseRef-data-terms-not-stated"


def read_manifest(model_directory: Path, architecture: str) -> Manifest | None:
    """Return None unless `model_directory` holds a valid manifest of that `architecture`."""
    try:
        return Model.open(model_directory, architecture).manifest
    except ModelError:
        return None


@dataclass(frozen=True)
class DataTerms:
    """The credits and the licence that the user states for the training data."""

    credits: list[str] = field(default_factory=list)
    licence: str | None = None

    def merge_previous(self, previous: DataTerms) -> DataTerms:
        """Add the terms that a run already has. A stated licence replaces only `UNSTATED_LICENCE`."""
        licence = self.licence or previous.licence
        if self.licence and previous.licence:
            previous_licences = set(previous.licence.split(" AND ")) - {UNSTATED_LICENCE}
            licence = " AND ".join(sorted(previous_licences | set(self.licence.split(" AND "))))
        return DataTerms(list(dict.fromkeys([*previous.credits, *self.credits])), licence)

    def build_provenance(
        self, data_name: str, command: str, ancestors: dict[str, str], base_model: Model | None
    ) -> dict[str, Any]:
        """Return manifest fields. A model inherits every licence and credit of its data and its ancestors."""
        base = base_model.manifest if base_model else None
        licences = [self.licence or UNSTATED_LICENCE, *ancestors.values(), *([base.licence] if base else [])]
        credits = [*(base.training_data if base else []), *(self.credits or [data_name])]
        return {
            "licence": " AND ".join(sorted({term for licence in licences for term in licence.split(" AND ")})),
            "training_data": list(dict.fromkeys(credits)),
            "ancestors": list(dict.fromkeys([*(base.ancestors if base else []), *ancestors])),
            "commands": [*(base.commands if base else []), command],
        }
