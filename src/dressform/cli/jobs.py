"""Options and reporting shared by `batch`, `match` and `catalog`."""

import argparse
import re
import sys
from collections import Counter
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from dressform.cli.options import (
    add_model_options,
    add_overwrite_option,
    add_parser_option,
    add_screener_option,
    make_positive_parser,
    require_extra,
)
from dressform.errors import DressformError, format_path

if TYPE_CHECKING:
    from dressform.catalog.executors import Executor
    from dressform.catalog.jobs import TryOnJob
    from dressform.catalog.worker import WorkerConfig
    from dressform.datasets.image_urls import ImageResolver

MAX_PRINTED_REASONS = 10
MIN_OUTPUT_SIDE, MAX_OUTPUT_SIDE = 128, 8192


def add_job_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR", help="the output directory")
    parser.add_argument("--format", choices=("jpg", "png", "webp"), default="jpg", help="default: %(default)s")
    parser.add_argument("--size", type=_parse_size, metavar="WxH", help="frame every person alike, at this size")
    parser.add_argument(
        "--background", type=_parse_color, metavar="COLOR", help="replace the background, as in white or '#f4f1ec'"
    )
    parser.add_argument("--quality", type=int, metavar="N", help="of jpg or webp, from 1 to 100 (default: 95)")
    parser.add_argument(
        "--name",
        metavar="TEMPLATE",
        help="of {product}, {person}, {sku}, {style}, {color} and {index} (default: {product}__{person})",
    )
    add_images_option(parser)
    parser.add_argument("--download", action="store_true", help="download the tables' image URLs that --images lacks")
    parser.add_argument(
        "--allow-private-addresses", action="store_true", help="let --download reach this machine and private networks"
    )
    add_overwrite_option(parser)
    add_model_options(parser)
    add_parser_option(parser)
    add_screener_option(parser)
    add_engine_options(parser)


def add_images_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--images", type=Path, metavar="DIR", help="where the files of the tables' image URLs are")


def add_engine_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--engine", choices=("local", "ray"), default="local", help="default: %(default)s")
    parser.add_argument("--address", help="of a Ray cluster to join; without it, Ray is started on this machine")


def add_matching_options(parser: argparse.ArgumentParser, top: int) -> None:
    parser.add_argument(
        "products",
        type=Path,
        help="a directory of product photos, a CSV with a path column, or a Shopify or WooCommerce export",
    )
    parser.add_argument("people", type=Path, help="a directory of photos of people, or a CSV with a path column")
    parser.add_argument("--top", type=make_positive_parser(int), default=top, metavar="K", help="default: %(default)s")
    parser.add_argument(
        "--max-per-person",
        type=make_positive_parser(int),
        metavar="N",
        help="use each person for at most N products or styles",
    )
    add_matcher_option(parser)


def add_matcher_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--matcher", default="matcher", help="matcher, matcher-grey or a model directory (default: %(default)s)"
    )


def create_worker_config(args: argparse.Namespace) -> WorkerConfig:
    from dressform.catalog.framing import Framing
    from dressform.catalog.worker import WorkerConfig
    from dressform.datasets.result_names import DEFAULT_NAME_TEMPLATE, check_name_template

    if args.quality is not None and not 1 <= args.quality <= 100:
        raise DressformError(f"--quality expects a number from 1 to 100; got {args.quality}")
    if args.quality is not None and args.format == "png":
        raise DressformError("--quality applies to --format jpg or webp; png is lossless")
    name_template = DEFAULT_NAME_TEMPLATE if args.name is None else args.name
    check_name_template(name_template)
    return WorkerConfig(
        args.output,
        args.model,
        parser=args.parser,
        screener=args.screener,
        device=args.device,
        suffix=f".{args.format}",
        overwrite=args.overwrite,
        framing=Framing(args.size, args.background) if args.size or args.background else None,
        quality=args.quality,
        name_template=name_template,
    )


def create_resolver(args: argparse.Namespace) -> ImageResolver:
    from dressform.datasets.image_urls import DOWNLOAD_DIRNAME, ImageResolver

    if args.allow_private_addresses and not args.download:
        raise DressformError("--allow-private-addresses needs --download")
    download_directory = args.output / DOWNLOAD_DIRNAME if args.download else None
    return ImageResolver(args.images, download_directory, args.allow_private_addresses)


def open_executor(args: argparse.Namespace) -> AbstractContextManager[Executor]:
    from dressform.catalog.executors import execute_locally
    from dressform.catalog.ray_executor import open_ray_executor

    if args.engine == "ray":
        require_extra("ray", "--engine ray")
        return open_ray_executor(args.address)
    if args.address:
        raise DressformError("--address needs --engine ray")
    return nullcontext(execute_locally)


def print_summary(jobs: list[TryOnJob], output: Path) -> int:
    """Print the errors and the count of each status, and return the exit status."""
    from dressform.catalog.jobs import JobStatus
    from dressform.catalog.run import OTHER_RELEASE_NOTE
    from dressform.datasets.result_names import GALLERY_FILENAME, MANIFEST_FILENAME

    reasons = list(dict.fromkeys(job.reason for job in jobs if job.status == JobStatus.FAILED))
    for reason in reasons[:MAX_PRINTED_REASONS]:
        print(f"dressform: {reason}", file=sys.stderr)
    edited = {job.output: job.reason for job in jobs if job.is_edited}
    for name, note in list(edited.items())[:MAX_PRINTED_REASONS]:
        print(f"dressform: note: {format_path(output / name)}: {note}", file=sys.stderr)
    if kept_count := sum(job.reason.endswith(OTHER_RELEASE_NOTE) for job in jobs):
        print(f"dressform: note: {kept_count} of the results: {OTHER_RELEASE_NOTE}", file=sys.stderr)
    counts = ", ".join(f"{count} {status}" for status, count in sorted(Counter(job.status for job in jobs).items()))
    print(f"{counts}; see {format_path(output / GALLERY_FILENAME)} and {format_path(output / MANIFEST_FILENAME)}")
    return 1 if reasons else 0


def _parse_size(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+) ?[x\u00d7] ?(\d+)", text, re.IGNORECASE)
    if not match or not all(MIN_OUTPUT_SIDE <= int(side) <= MAX_OUTPUT_SIDE for side in match.groups()):
        expected = f"WIDTHxHEIGHT, each from {MIN_OUTPUT_SIDE} to {MAX_OUTPUT_SIDE}"
        raise argparse.ArgumentTypeError(f"expected {expected}, got {text!r}")
    return int(match[1]), int(match[2])


def _parse_color(text: str) -> tuple[int, ...]:
    from PIL import ImageColor

    with suppress(ValueError):
        color = ImageColor.getrgb(f"#{text}" if re.fullmatch("[0-9a-fA-F]{6}", text) else text)
        if len(color) == 3 and max(color) <= 255:
            return color
    raise argparse.ArgumentTypeError(f"expected an opaque CSS colour, such as white or '#f4f1ec', got {text!r}")
