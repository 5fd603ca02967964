"""A model directory: ONNX graphs and the manifest that describes them."""

import hashlib
import json
import os
import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from dressform.errors import ModelError, OutputError, format_path
from dressform.files import open_atomic
from dressform.models.validation import parse_dataclass

FORMAT_VERSION = 1
MANIFEST_FILENAME = "manifest.json"
INT8_SUFFIX = "-int8"  # appended to a graph's name for its quantised version
WEIGHTS_DIRECTORY = Path(__file__).with_name("weights")
GRAPH_NAME_PATTERN = re.compile(r"[\w-]+", re.ASCII)  # no path separator, drive or dot


@dataclass(frozen=True)
class Manifest:
    architecture: str
    preprocessing: dict[str, Any]
    sha256: dict[str, str]  # of each graph, which is stored as NAME.onnx
    licence: str
    training_data: list[str]
    ancestors: list[str]  # the models that initialised its weights or labelled its training data
    commands: list[str]  # oldest first
    format_version: int = FORMAT_VERSION

    def __post_init__(self) -> None:
        if self.format_version != FORMAT_VERSION:
            raise ValueError(f"format_version: expected {FORMAT_VERSION}, got {self.format_version}")
        for name in self.sha256:
            if not GRAPH_NAME_PATTERN.fullmatch(name):
                raise ValueError(f"sha256: a graph name may contain only letters, digits, '_' and '-', got {name!r}")


@dataclass(frozen=True)
class Model:
    directory: Path
    manifest: Manifest

    @classmethod
    def open(cls, name_or_directory: str | os.PathLike[str], *architectures: str) -> Model:
        """Load and validate the manifest, whose architecture must be one of `architectures`.

        A string that names a shipped model selects that model. Any other value is the path of a model directory.
        """
        shipped_directories = (path for path in WEIGHTS_DIRECTORY.iterdir() if name_or_directory == path.name)
        directory = next(shipped_directories, Path(name_or_directory))
        manifest_name = format_path(directory / MANIFEST_FILENAME)
        try:
            fields = json.loads((directory / MANIFEST_FILENAME).read_bytes())
            if fields["format_version"] > FORMAT_VERSION:
                raise ModelError(
                    f"{manifest_name}: format {fields['format_version']} needs a later release of Dressform"
                )
            manifest = parse_dataclass(Manifest, fields)
        except OSError as error:
            raise ModelError(
                f"{format_path(directory)}: not a shipped model or a model directory ({error.strerror})"
            ) from error
        except (ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
            raise ModelError(f"{manifest_name}: the manifest is damaged ({error})") from error
        if manifest.architecture not in architectures:
            raise ModelError(
                f"{manifest_name}: expected a {' or '.join(architectures)} model, got a {manifest.architecture} model"
            )
        return cls(directory, manifest)

    @classmethod
    def write(cls, directory: Path, graphs: dict[str, bytes], **fields: Any) -> Model:
        """Write `graphs`, and a manifest of their hashes and `fields`, to `directory`."""
        manifest = Manifest(
            sha256={name: hashlib.sha256(graph).hexdigest() for name, graph in graphs.items()}, **fields
        )
        files = {f"{name}.onnx": graph for name, graph in graphs.items()}
        files[MANIFEST_FILENAME] = (json.dumps(asdict(manifest), indent=2) + "\n").encode()
        try:
            directory.mkdir(parents=True, exist_ok=True)
            for name, content in files.items():
                with open_atomic(directory / name) as file:
                    file.write(content)
        except OSError as error:
            raise OutputError(f"{format_path(directory)}: {error.strerror}") from error
        return cls(directory, manifest)

    @property
    def fingerprint(self) -> str:
        """A hash of the graphs and the preprocessing, which together determine the model's outputs."""
        identity = json.dumps([self.manifest.sha256, self.manifest.preprocessing], sort_keys=True)
        return hashlib.sha256(identity.encode()).hexdigest()[:24]

    def load_design[Design](self, design_type: type[Design], name: str = "design") -> Design:
        """Parse `preprocessing[name]` of the manifest as the dataclass `design_type`. Absent fields get defaults."""
        try:
            return parse_dataclass(design_type, self.manifest.preprocessing.get(name, {}))
        except (ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
            raise ModelError(
                f"{format_path(self.directory / MANIFEST_FILENAME)}: the manifest is damaged ({error})"
            ) from error

    def read_fastest_graph(self, name: str, device: str) -> bytes:
        """Read the int8 version of the graph `name` if `device` is "cpu" and one exists, or else the float version."""
        use_int8 = device == "cpu" and name + INT8_SUFFIX in self.manifest.sha256
        return self.read_graph(name + INT8_SUFFIX if use_int8 else name)

    def read_graph(self, name: str) -> bytes:
        """Return the serialised graph `name`, after verifying its SHA-256 against the manifest."""
        if name not in self.manifest.sha256:
            raise ModelError(
                f"{format_path(self.directory / MANIFEST_FILENAME)}: the manifest lists no graph named {name!r}"
            )
        path = self.directory / f"{name}.onnx"
        try:
            graph = path.read_bytes()
        except OSError as error:
            raise ModelError(f"{format_path(path)}: the weights cannot be read ({error.strerror})") from error
        if hashlib.sha256(graph).hexdigest() != self.manifest.sha256[name]:
            raise ModelError(f"{format_path(path)}: the weights are damaged (their SHA-256 differs from the manifest)")
        return graph
