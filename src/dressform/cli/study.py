"""Build, serve and score a user study."""

import argparse
import json
from dataclasses import asdict
from pathlib import Path

from dressform.cli.options import require_extra
from dressform.cli.serve import add_address_options
from dressform.errors import DataError, format_path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    steps = parser.add_subparsers(required=True, metavar="STEP", dest="step")
    pairwise = steps.add_parser("ab", help="build a study that compares two systems' results")
    pairwise.add_argument("directories", type=Path, nargs=2, metavar="DIR", help="the results of A, then of B")
    realism = steps.add_parser("real", help="build a study of whether a system's results are taken for real photos")
    realism.add_argument("directory", type=Path, metavar="DIR", help="the system's results")
    realism.add_argument(
        "--real", type=Path, required=True, metavar="DATA", help="a split or a CSV of ground-truth pairs"
    )
    for step in (pairwise, realism):
        step.add_argument("--pairs", type=Path, required=True, help="the pair list that the results were made from")
        step.add_argument("--dataset", type=Path, metavar="SPLIT", help="the split whose images the list names")
        step.add_argument("-o", "--output", dest="study", type=Path, required=True, metavar="STUDY")
    serve = steps.add_parser("serve", help="collect votes")
    score = steps.add_parser("score", help="report the results")
    for step in (serve, score):
        step.add_argument("study", type=Path)
    add_address_options(serve)
    score.add_argument("--json", action="store_true", help="print one JSON object for each row")


def run_command(args: argparse.Namespace) -> None:
    {"serve": _serve_study, "score": _print_scores}.get(args.step, _build_study)(args)


def _build_study(args: argparse.Namespace) -> None:
    from dressform.datasets.pairs import Split, read_ground_truth_pairs, read_pairs
    from dressform.evaluation.studies.building import build_pairwise_study, build_realism_study

    pairs = list(read_pairs(args.pairs, Split(args.dataset) if args.dataset else None))
    if error_message := next((pair.error_message for pair in pairs if pair.error_message), None):
        raise DataError(error_message)
    if args.step == "ab":
        build_pairwise_study(pairs, args.directories[0], args.directories[1], args.study)
    else:
        real_pairs = [pair for pair in read_ground_truth_pairs(args.real) if not pair.error_message]
        build_realism_study(pairs, args.directory, real_pairs, args.study)
    print(f"Wrote {format_path(args.study)}")


def _serve_study(args: argparse.Namespace) -> None:
    require_extra("web", "serving")
    from dressform.evaluation.studies.study import Study
    from dressform.web.server import open_listener, resolve_token, run_server
    from dressform.web.study import create_study_app

    token = resolve_token(args.host, args.token)
    app = create_study_app(Study(args.study), token)
    with open_listener(args.host, args.port) as listener:
        run_server(app, listener, token, "The study", "For a group, put ?group=NAME after the last /")


def _print_scores(args: argparse.Namespace) -> None:
    require_extra("train", "scoring a study")
    from dressform.evaluation.studies.results import score_study
    from dressform.evaluation.studies.study import Study

    study = Study(args.study)
    sample_unit = "pairs" if study.is_pairwise else "participants"
    if not args.json:
        print("A is {}, and B is {}".format(*study.systems) if study.is_pairwise else f"Of {study.systems[0]}")
    for result in score_study(study):
        estimate = result.estimate
        interval = "{:.2f} to {:.2f}".format(*estimate.interval) if estimate.interval else "no interval"
        row = f"{result.group or '(everyone)':<15} {result.name:<26}{estimate.value:.2f} ({interval})"
        counts = f"{result.votes} votes, {estimate.samples} {sample_unit}"
        print(json.dumps(asdict(result)) if args.json else f"{row}  {counts}")
