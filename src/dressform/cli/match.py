"""List the people whose clothes are nearest to each product's cut."""

import argparse
import sys
from functools import cache, partial
from pathlib import Path

from dressform.cli.jobs import add_engine_options, add_images_option, add_matching_options, open_executor
from dressform.cli.options import add_device_option, add_overwrite_option, add_parser_option, add_screener_option
from dressform.errors import DressformError, format_path
from dressform.imaging.writing import check_output_path, check_replaceable, has_csv_header

COLUMNS = ("product", "person", "rank", "score")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_matching_options(parser, top=5)
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="CSV", help="product, person, rank and score"
    )
    parser.add_argument("--for-people", action="store_true", help="list the best products for each person instead")
    add_images_option(parser)
    add_overwrite_option(parser)
    add_parser_option(parser)
    add_screener_option(parser)
    add_device_option(parser)
    add_engine_options(parser)


def run_command(args: argparse.Namespace) -> int:
    from dressform.catalog.jobs import JobStatus
    from dressform.catalog.pairing import MatchOptions, match_listings
    from dressform.catalog.worker import Worker, WorkerConfig
    from dressform.datasets.image_urls import ImageResolver
    from dressform.datasets.listings import apply_file_errors, read_listing
    from dressform.datasets.result_names import format_relative_path
    from dressform.datasets.tables import open_table_writer

    if args.for_people and args.max_per_person:
        raise DressformError("with --for-people, --top already says how many products each person gets")
    check_output_path(args.output, [args.products, args.people], suffixes=[".csv"])
    if not args.overwrite:
        check_replaceable(args.output, partial(has_csv_header, columns=COLUMNS))
    resolver = ImageResolver(args.images)
    listings = read_listing(args.products, resolver), read_listing(args.people, resolver)
    errors = resolver.complete_files()
    products, people = (apply_file_errors(items, errors) for items in listings)
    directory = args.output.parent.resolve()
    worker = Worker(
        WorkerConfig(directory, matcher=args.matcher, parser=args.parser, screener=args.screener, device=args.device)
    )
    options = MatchOptions(args.top, args.for_people, args.max_per_person)
    format_item_path = cache(partial(format_relative_path, directory))
    has_failures, rank, previous_query = False, 0, None
    with open_executor(args) as executor, open_table_writer(args.output, COLUMNS) as write_row:
        for job in match_listings(products, people, options, worker, executor):
            if job.product and job.person and job.score is not None:
                query = job.person if args.for_people else job.product
                rank, previous_query = rank + 1 if query is previous_query else 1, query
                write_row(
                    [format_item_path(job.product.path), format_item_path(job.person.path), rank, round(job.score, 4)]
                )
            else:
                has_failures |= job.status == JobStatus.FAILED
                print(f"dressform: {'note: ' * (job.status == JobStatus.SKIPPED)}{job.reason}", file=sys.stderr)
    print(f"Wrote {format_path(args.output)}")
    return int(has_failures)
