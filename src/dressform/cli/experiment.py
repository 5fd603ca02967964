"""Run one of the papers' experiments. The same command resumes an interrupted experiment."""

import argparse
from importlib import import_module
from pathlib import Path

from dressform.cli.options import add_overwrite_option, add_parser_option, make_positive_parser, require_extra
from dressform.errors import OutputError, format_path
from dressform.files import open_atomic
from dressform.imaging.writing import check_replaceable

# For each experiment NAME, the module of `evaluation.experiments` that defines `run_NAME`.
EXPERIMENT_MODULES = {
    "warps": "cp_vton",
    "ablations": "cp_vton",
    "misalignment": "cp_vton",
    "cascade": "multi_warp",
    "matching": "matching",
}
EXPERIMENTS_WITH_PLOT = {"misalignment"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", choices=EXPERIMENT_MODULES)
    parser.add_argument(
        "training", type=Path, help="a directory with image/ and cloth/, or a CSV of ground-truth pairs"
    )
    parser.add_argument("test", type=Path, help="held-out pairs, in either format")
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="DIR", help="for the reports and the shared training runs"
    )
    parser.add_argument(
        "--budget",
        type=make_positive_parser(float),
        default=1.0,
        help="the scale factor of all step counts and sample sizes (default: %(default)s)",
    )
    parser.add_argument("--street", type=Path, metavar="DIR", help="for cascade: photos, some of open outerwear")
    parser.add_argument("--device", default="auto", help="for training: cpu, cuda or mps (default: the best available)")
    add_overwrite_option(parser)
    add_parser_option(parser)


def run_command(args: argparse.Namespace) -> None:
    require_extra("train", "an experiment")
    from dressform.evaluation.experiments.report import is_own_experiment_report, is_own_plot
    from dressform.evaluation.experiments.runner import ExperimentRunner

    if not args.overwrite:
        check_replaceable(args.output / f"{args.name}.md", is_own_experiment_report)
        if args.name in EXPERIMENTS_WITH_PLOT:
            check_replaceable(args.output / f"{args.name}.png", is_own_plot)
    module = import_module(f"dressform.evaluation.experiments.{EXPERIMENT_MODULES[args.name]}")
    run_experiment = getattr(module, f"run_{args.name}")
    runner = ExperimentRunner(
        args.training, args.test, args.output, args.budget, args.street, args.device, args.overwrite, args.parser
    )
    report = run_experiment(runner)
    print(report)
    for suffix, content in ((".md", f"{report}\n".encode()), (".png", report.plot)):
        if content:
            path = args.output / f"{args.name}{suffix}"
            try:
                with open_atomic(path) as file:
                    file.write(content)
            except OSError as error:
                raise OutputError(f"{format_path(path)}: {error.strerror}") from error
