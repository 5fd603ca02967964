"""Write a CSV with which Shopify or WooCommerce adds a job's approved results to their products."""

import argparse
import sys
from pathlib import Path

from dressform.cli.options import add_overwrite_option
from dressform.cli.review import add_job_arguments, import_approval_table
from dressform.errors import DataError, format_path
from dressform.imaging.writing import check_output_path

SHOPIFY_MAX_BYTES = 15_000_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_job_arguments(parser)
    parser.add_argument("--format", choices=("shopify", "woocommerce"), required=True)
    parser.add_argument("--base-url", required=True, metavar="URL", help="where you will upload the approved images")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="CSV")
    parser.add_argument(
        "--products", type=Path, metavar="CSV", help="a current export of the store (default: the job's product table)"
    )
    parser.add_argument(
        "--copy-to", type=Path, metavar="DIR", help="also copy the images to upload into this directory"
    )
    add_overwrite_option(parser)


def run_command(args: argparse.Namespace) -> None:
    from dressform.catalog.job_record import read_job_record
    from dressform.catalog.store_export import (
        build_store_import,
        check_export_paths,
        copy_results,
        delete_rejected_copies,
        list_approved_results,
        write_export_file,
    )
    from dressform.datasets.result_names import MANIFEST_FILENAME

    directory = args.directory.resolve()
    record = read_job_record(directory)
    if not (table := args.products or record.product_table):
        raise DataError(f"{format_path(args.directory)}: not generated from a store's export; pass one with --products")
    inputs = filter(None, (table, record.product_table, args.approvals, directory / MANIFEST_FILENAME))
    check_output_path(args.output, inputs, suffixes=[".csv"])
    if args.approvals:
        import_approval_table(args.approvals, directory)
    if not (jobs := list_approved_results(record, directory)):
        raise DataError(
            f"{format_path(args.directory)}: no current result is approved; run `dressform review`, "
            "or pass the approved.csv from gallery.html with --approvals"
        )
    content, outputs, product_count, notes = build_store_import(jobs, table, args.format, args.base_url)
    if args.format == "shopify" and len(content) > SHOPIFY_MAX_BYTES:
        notes.append("Shopify imports at most 15 MB at a time; pass --products an export of fewer products")
    for note in notes:
        print(f"dressform: note: {note}", file=sys.stderr)
    if not outputs:
        raise DataError(f"{format_path(args.output)}: not written, as it would add no image")
    check_export_paths(args.output, args.copy_to, outputs, directory, args.overwrite)
    if args.copy_to:
        copy_results(outputs, directory, args.copy_to)
        for path in delete_rejected_copies(directory, args.copy_to):
            print(f"dressform: note: {format_path(path)}: deleted, as this result is now rejected", file=sys.stderr)
    write_export_file(content, args.output, directory)  # last, so that it never lists an image that was not copied
    print(f"Wrote {format_path(args.output)}: {len(outputs)} image(s) for {product_count} product(s)")
    print(f"Upload the images to {args.base_url} before you import it")
