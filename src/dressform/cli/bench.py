"""Time Dressform on this machine."""

import argparse
import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from dressform.cli.options import add_model_options, make_positive_parser, require_extra
from dressform.demo.person import draw_person
from dressform.demo.tops import draw_tops
from dressform.imaging.reading import read_photo

if TYPE_CHECKING:
    from dressform.metrics.timing import Timing

SUITES = ("try-on", "cp-vton", "catalog", "store", "http")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "suite", nargs="?", choices=SUITES, default=SUITES[0], help="what to time (default: %(default)s)"
    )
    parser.add_argument("--person", type=Path, help="a photo to use instead of the demo's person")
    parser.add_argument("--garment", type=Path, help="a photo to use instead of the demo's T-shirt")
    parser.add_argument(
        "--seconds", type=make_positive_parser(float), default=1.0, help="spent on each row (default: %(default)s)"
    )
    parser.add_argument(
        "--jobs",
        type=make_positive_parser(int),
        nargs="+",
        default=[1000, 10_000],
        help="the catalogues' sizes; `store` uses the first (default: 1000 10000)",
    )
    parser.add_argument(
        "--rows", type=make_positive_parser(int), default=100_000, help="of the store's export (default: %(default)s)"
    )
    parser.add_argument(
        "--load-seconds", type=make_positive_parser(float), default=120.0, help="of 32 clients (default: %(default)s)"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object for each row")
    add_model_options(parser)


def run_command(args: argparse.Namespace) -> None:
    for timing in _run_suite(args):
        fields = {name: value for name, value in asdict(timing).items() if value is not None}
        print(json.dumps(fields) if args.json else timing, flush=True)


def _run_suite(args: argparse.Namespace) -> Iterator[Timing]:
    person = read_photo(args.person).pixels if args.person else draw_person()
    garment = read_photo(args.garment).pixels if args.garment else draw_tops()[0]
    if args.suite == "cp-vton":
        require_extra("train", "timing CP-VTON beside PyTorch")
        from dressform.benchmarks.cp_vton import benchmark_cp_vton

        yield from benchmark_cp_vton(person, garment, args.device, args.seconds)
    elif args.suite == "catalog":
        from dressform.benchmarks.catalog import benchmark_catalog, benchmark_search

        yield from benchmark_search(args.seconds)
        yield from benchmark_catalog(person, garment, args.model, args.device, [max(count, 2) for count in args.jobs])
    elif args.suite == "store":
        from dressform.benchmarks.catalog import benchmark_framing
        from dressform.benchmarks.store_export import benchmark_store_export

        yield benchmark_store_export(args.rows)
        yield benchmark_framing(person, garment, args.model, args.device, args.jobs[0])
    elif args.suite == "http":
        require_extra("web", "timing the server")
        from dressform.benchmarks.server import benchmark_server

        yield from benchmark_server(person, garment, args.model, args.device, args.seconds, args.load_seconds)
    else:
        from dressform.benchmarks.try_on import benchmark_try_on

        yield from benchmark_try_on(person, garment, args.model, args.device, args.seconds)
