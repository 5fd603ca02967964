"""Dress a person in a garment or an outfit."""

import argparse
import sys
from itertools import zip_longest
from pathlib import Path

from dressform.cli.options import add_model_options, add_overwrite_option, add_parser_option, add_screener_option
from dressform.errors import OutfitError, OutputError, format_path
from dressform.imaging.writing import check_output_path, check_replaceable
from dressform.parsing.labels import Category
from dressform.parsing.lengths import Length
from dressform.results import Garment
from dressform.studio import Studio


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("person", type=Path, help="a photo of the person")
    parser.add_argument(
        "garments", type=Path, nargs="+", metavar="garment", help="a photo of each garment, in any order"
    )
    parser.add_argument(
        "--category",
        action="append",
        choices=[*Category, "auto"],
        default=[],
        metavar="TYPE",
        help="top, bottom, outerwear, dress or auto; give one for each garment, in their order",
    )
    parser.add_argument(
        "--length",
        action="append",
        choices=[*Length, "auto"],
        default=[],
        metavar="LENGTH",
        help=f"where the hem is: {', '.join(Length)} or auto; give one for each garment, in their order",
    )
    parser.add_argument(
        "--garment-mask",
        action="append",
        type=lambda text: None if text == "auto" else Path(text),
        default=[],
        metavar="FILE",
        help="an image of the garment photo's size, white on the garment, or auto; one for each garment, in order",
    )
    parser.add_argument("--tuck", action="store_true", help="tuck the top into the new bottom")
    parser.add_argument("--closed", action="store_true", help="close outerwear, even where a top could show")
    parser.add_argument("-o", "--output", type=Path, required=True, help="the result: .jpg, .png, .webp or .avif")
    parser.add_argument("--mask", type=Path, help="an image of the person photo's size, white in the region to replace")
    parser.add_argument("--explain", type=Path, metavar="SHEET", help="also write an image of the intermediate stages")
    add_overwrite_option(parser)
    add_model_options(parser)
    add_parser_option(parser)
    add_screener_option(parser)


def run_command(args: argparse.Namespace) -> None:
    # Validate both output paths before writing either, so that an error leaves no partial output.
    for output_path in filter(None, (args.output, args.explain)):
        check_output_path(output_path, filter(None, (args.person, *args.garments, args.mask, *args.garment_mask)))
        if not args.overwrite:
            check_replaceable(output_path)
    if args.explain and args.explain.resolve() == args.output.resolve():
        raise OutputError(f"{format_path(args.explain)}: --explain and --output need different names")

    for option, values in (
        ("--category", args.category),
        ("--length", args.length),
        ("--garment-mask", args.garment_mask),
    ):
        if values and len(values) != len(args.garments):
            raise OutfitError(f"give {option} once for each of the {len(args.garments)} garments; auto detects one")

    studio = Studio(args.model, args.device, parser=args.parser, screener=args.screener)
    categories, lengths = (
        [None if name == "auto" else name for name in names] for names in (args.category, args.length)
    )

    def prepare_garments() -> list[Garment]:
        return [
            studio.garment(path, category=category, length=length, mask=mask, ahead=False)
            for path, category, length, mask in zip_longest(args.garments, categories, lengths, args.garment_mask)
        ]

    if args.mask:
        person = studio.person(args.person, mask=args.mask)
        garments = prepare_garments()
    else:
        person, garments = studio.preprocess_concurrently(args.person, prepare_garments)
    result = studio.try_on(person, *garments, tuck=args.tuck, closed=args.closed)
    result.save(args.output)
    if args.explain:
        result.explain(args.explain)
    for path, garment in zip(args.garments, garments, strict=True):
        subtype = "" if garment.category == Category.DRESS else f" ({garment.subtype})"  # a dress has one subtype
        print(f"{format_path(path)}: {garment.category}{subtype}")
    for note in result.notes:
        print(f"dressform: note: {note}", file=sys.stderr)
