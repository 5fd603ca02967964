"""Start the fitting room and the HTTP API."""

import argparse
import os
import sys
from pathlib import Path

from dressform.cli.jobs import add_matcher_option
from dressform.cli.options import (
    add_model_options,
    add_parser_option,
    add_screener_option,
    make_positive_parser,
    require_extra,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_address_options(parser)
    parser.add_argument(
        "--allow-origin",
        action="append",
        default=[],
        metavar="ORIGIN",
        help="let pages from this origin, such as https://shop.example, call the API; can be repeated",
    )
    parser.add_argument("--products", type=Path, help="a shop's product photos: a directory or a CSV")
    parser.add_argument("--people", type=Path, help="the shop's photos of people, to match the products with")
    parser.add_argument(
        "--max-megabytes", type=make_positive_parser(float), metavar="N", help="maximum size of a request (default: 32)"
    )
    parser.add_argument(
        "--max-megapixels", type=make_positive_parser(float), metavar="N", help="maximum size of a photo (default: 25)"
    )
    add_model_options(parser)
    add_parser_option(parser)
    add_screener_option(parser)
    add_matcher_option(parser)


def add_address_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--host", default="127.0.0.1", help="any address but loopback needs a token (default: %(default)s)"
    )
    parser.add_argument("--port", type=int, default=8000, help="0 selects a free port (default: %(default)s)")
    parser.add_argument(
        "--token",
        default=os.environ.get("DRESSFORM_TOKEN") or None,
        help="default: DRESSFORM_TOKEN, or a random token if the host needs one",
    )


def run_command(args: argparse.Namespace) -> None:
    require_extra("web", "serving")
    from dressform.catalog.worker import WorkerConfig
    from dressform.datasets.listings import read_listing
    from dressform.web.app import create_app
    from dressform.web.guard import parse_origin
    from dressform.web.limits import Limits
    from dressform.web.samples import create_demo_samples, create_shop_samples
    from dressform.web.server import open_listener, resolve_token, run_server
    from dressform.web.service import Service

    token = resolve_token(args.host, args.token)
    allowed_origins = [parse_origin(origin) for origin in args.allow_origin]
    limits_in_millions = {"request_bytes": args.max_megabytes, "photo_pixels": args.max_megapixels}
    limits = Limits(**{name: round(value * 1e6) for name, value in limits_in_millions.items() if value})
    products, people = (read_listing(source) if source else [] for source in (args.products, args.people))
    with open_listener(args.host, args.port) as listener:
        shop_samples, unmatched_rows = create_shop_samples(
            products,
            people,
            WorkerConfig(Path(), matcher=args.matcher, parser=args.parser, screener=args.screener, device=args.device),
        )
        for row in unmatched_rows:
            print(f"dressform: note: {row.reason}", file=sys.stderr)
        service = Service(
            args.model,
            args.device,
            args.matcher,
            create_demo_samples() | shop_samples,
            limits,
            args.parser,
            args.screener,
        )
        app = create_app(service, token, allowed_origins)
        run_server(app, listener, token, "The fitting room", "The API's docs are at /docs")
