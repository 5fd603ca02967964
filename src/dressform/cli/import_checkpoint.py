"""Convert a CP-VTON or CP-VTON+ checkpoint into a model directory."""

import argparse
from pathlib import Path

from dressform.cli.options import add_overwrite_option, add_terms_options, require_extra
from dressform.errors import format_path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("gmm", type=Path, help="the Geometric Matching Module's .pth file")
    parser.add_argument("tom", type=Path, help="the Try-On Module's .pth file")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="MODEL", help="the model directory")
    parser.add_argument(
        "--no-align-corners",
        dest="align_corners",
        action="store_false",
        help="for weights that were trained on PyTorch 1.3 or later with the authors' code unchanged",
    )
    add_terms_options(parser)
    add_overwrite_option(parser)


def run_command(args: argparse.Namespace) -> None:
    require_extra("train", "importing a checkpoint")
    from dressform.training.checkpoint_import import import_checkpoint
    from dressform.training.provenance import DataTerms

    data_terms = DataTerms(args.credit, args.licence)
    model = import_checkpoint(args.gmm, args.tom, args.output, data_terms, args.align_corners, args.overwrite)
    variant = "CP-VTON+" if model.manifest.preprocessing["design"]["plus"] else "CP-VTON"
    print(f"Wrote {format_path(args.output)}, a {variant} model")
