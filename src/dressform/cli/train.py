"""Train a model. The same command resumes an interrupted run."""

import argparse
from pathlib import Path

from dressform.cli.options import (
    add_overwrite_option,
    add_parser_option,
    add_terms_options,
    make_positive_parser,
    require_extra,
)
from dressform.errors import format_path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "data",
        type=Path,
        help="a directory with image/ and cloth/, a list of pairs, or the examples of the parser or the screener",
    )
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="RUN", help="the run directory, which becomes a model"
    )
    parser.add_argument("--dataset", type=Path, metavar="SPLIT", help="the split whose images the list names")
    parser.add_argument(
        "--recipe",
        help="default, renderer, shader, cp-vton[-compact], multi-warp[-compact], matcher, parser, screener, "
        "or a TOML file",
    )
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="override a recipe setting; repeatable",
    )
    parser.add_argument(
        "--from", dest="base_model", metavar="MODEL", help="the name or directory of a model to fine-tune"
    )
    duration_options = parser.add_mutually_exclusive_group()
    duration_options.add_argument("--steps", type=make_positive_parser(int), help="the total number of training steps")
    duration_options.add_argument("--minutes", type=make_positive_parser(float), help="the total training time")
    parser.add_argument("--device", default="auto", help="cpu, cuda or mps (default: the best available)")
    add_terms_options(parser)
    add_overwrite_option(parser)
    add_parser_option(parser)


def run_command(args: argparse.Namespace) -> None:
    require_extra("train", "training")
    from dressform.training.jobs import TrainingJob, run_training_job
    from dressform.training.provenance import DataTerms
    from dressform.training.recipe import DataSource
    from dressform.training.settings import parse_assignments

    duration = {key: value for key in ("steps", "minutes") if (value := getattr(args, key))}
    source = DataSource(args.data, args.dataset, args.output, parser=args.parser)
    data_terms = DataTerms(args.credit, args.licence)
    overrides = parse_assignments(args.set) | duration
    job = TrainingJob(source, args.recipe, overrides, args.base_model, data_terms, args.device, args.overwrite)
    if run_training_job(job):
        print(f"Wrote {format_path(args.output)}")
