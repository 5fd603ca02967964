"""Try three drawn tops on a drawn person. Needs no input files."""

import argparse
from pathlib import Path

from dressform.cli.options import add_model_options, add_overwrite_option, add_parser_option, add_screener_option
from dressform.demo import draw_demo_sheet
from dressform.errors import format_path
from dressform.imaging.writing import check_output_path, check_replaceable, write_image
from dressform.studio import Studio


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", type=Path, default=Path("dressform-demo.jpg"), help="default: %(default)s")
    add_overwrite_option(parser)
    add_model_options(parser)
    add_parser_option(parser)
    add_screener_option(parser)


def run_command(args: argparse.Namespace) -> None:
    check_output_path(args.output, [])
    if not args.overwrite:
        check_replaceable(args.output)
    write_image(
        draw_demo_sheet(Studio(args.model, args.device, parser=args.parser, screener=args.screener)), args.output
    )
    print(f"Wrote {format_path(args.output)}")
