"""Score a model, or a directory of another system's result images."""

import argparse
from pathlib import Path

from dressform.cli.options import (
    add_model_options,
    add_overwrite_option,
    add_parser_option,
    make_positive_parser,
    require_extra,
)
from dressform.errors import DressformError
from dressform.imaging.writing import check_output_path, check_replaceable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path, help="a directory with image/ and cloth/, or a CSV of ground-truth pairs")
    parser.add_argument("--pictures", type=Path, metavar="DIR", help="score the images in DIR instead of a model")
    parser.add_argument("--unpaired", action="store_true", help="skip the paired metrics")
    parser.add_argument("--limit", type=make_positive_parser(int), metavar="N", help="use only the first N pairs")
    parser.add_argument(
        "--pairs",
        type=make_positive_parser(int),
        metavar="N",
        help="generate N unpaired try-ons, up to 50,000, and add FID∞",
    )
    parser.add_argument("--matcher", help="pair each garment with this matcher's top 25 people, not at random")
    parser.add_argument(
        "--real", type=Path, metavar="DIR", help="real photos for FID and KID (default: the person photos in data)"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object instead of the table")
    parser.add_argument(
        "--html", type=Path, metavar="FILE", help="also write a report with plots and the best and worst cases"
    )
    add_overwrite_option(parser)
    add_model_options(parser)
    add_parser_option(parser)


def run_command(args: argparse.Namespace) -> None:
    require_extra("train", "evaluation")
    if args.html:
        check_output_path(args.html, [], suffixes=[".html"])
    if args.pictures and args.matcher:
        raise DressformError(
            "--matcher cannot be combined with --pictures: it selects the pairs that a model generates"
        )
    from dressform.evaluation.reporting import format_json, format_table, is_own_report, write_html
    from dressform.evaluation.scoring import EvaluationConfig, run_evaluation

    if args.html and not args.overwrite:
        check_replaceable(args.html, is_own_report)
    config = EvaluationConfig(
        data_path=args.data,
        model=args.model,
        parser=args.parser,
        device=args.device,
        results_directory=args.pictures,
        unpaired_only=args.unpaired,
        limit=args.limit,
        pair_count=args.pairs,
        matcher=args.matcher,
        reference_directory=args.real,
    )
    report = run_evaluation(config)
    print(format_json(report) if args.json else format_table(report))
    if args.html:
        write_html(report, args.html)
