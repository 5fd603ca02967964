"""Options and checks that several commands share."""

import argparse
import importlib.util
import math
from collections.abc import Callable
from contextlib import suppress

from dressform.errors import DressformError
from dressform.parsing.image_parser import DEFAULT_PARSER, DEFAULT_SCREENER

MODULES_BY_EXTRA = {
    "train": (
        "accelerate",
        "huggingface_hub",
        "matplotlib",
        "onnxscript",
        "pydantic",
        "safetensors",
        "skimage",
        "tensorboard",
        "torch",
        "torchmetrics",
    ),
    "ray": ("ray", "pyarrow"),
    "web": ("cachetools", "fastapi_offline", "httpx", "psutil", "python_multipart", "segno", "uvicorn"),
}


def add_model_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model", default="default", help="default, cp-vton, multi-warp or a model directory (default: %(default)s)"
    )
    add_device_option(parser)


def add_parser_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--parser", default=DEFAULT_PARSER, help="the directory of a retrained parser (default: the shipped one)"
    )


def add_screener_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--screener", default=DEFAULT_SCREENER, help="the directory of a retrained screener (default: the shipped one)"
    )


def add_device_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", default="cpu", help="cpu or cuda (default: %(default)s)")


def add_overwrite_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--overwrite", action="store_true", help="replace existing output files that Dressform did not write"
    )


def make_positive_parser[Number: (int, float)](number_type: type[Number]) -> Callable[[str], Number]:
    """Return an argparse `type` that accepts finite values of `number_type` above 0."""

    def parse_positive_number(text: str) -> Number:
        with suppress(ValueError):
            if 0 < (value := number_type(text)) < math.inf:
                return value
        expected = "an integer" if number_type is int else "a number"
        raise argparse.ArgumentTypeError(f"expected {expected} above 0, got {text}")

    return parse_positive_number


def add_terms_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--credit", action="append", default=[], help="a source of the training data, for the manifest; repeatable"
    )
    parser.add_argument("--licence", help="the training data's licence, for the manifest")


def require_extra(extra: str, purpose: str) -> None:
    """Raise `DressformError`, naming `purpose`, unless the optional dependencies of `extra` are installed."""
    if not all(map(importlib.util.find_spec, MODULES_BY_EXTRA[extra])):
        raise DressformError(
            f"{purpose} needs the `{extra}` extra: in a clone, run uv run --extra {extra} dressform ..., "
            f"or install 'dressform[{extra}]' from the clone or a wheel"
        )
