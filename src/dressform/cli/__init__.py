"""The `dressform` command: argument parsing, dispatch and error reporting."""

import argparse
import io
import sys
import warnings
from collections.abc import Sequence

from dressform.cli import (
    batch,
    bench,
    catalog,
    demo,
    evaluate,
    experiment,
    export,
    import_checkpoint,
    match,
    review,
    serve,
    study,
    train,
    try_on,
)
from dressform.errors import DressformError, is_out_of_memory

COMMANDS = {
    "try": try_on,
    "demo": demo,
    "batch": batch,
    "match": match,
    "catalog": catalog,
    "review": review,
    "export": export,
    "serve": serve,
    "train": train,
    "import-checkpoint": import_checkpoint,
    "evaluate": evaluate,
    "experiment": experiment,
    "study": study,
    "bench": bench,
}


class _VersionAction(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version  # slow to import, and no other command needs it

        print(f"dressform {version('dressform')}")
        parser.exit()


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a console's encoding may lack a name's characters
    parser = argparse.ArgumentParser("dressform", description="Virtual try-on from two photos.")
    parser.add_argument("--version", action=_VersionAction, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, module in COMMANDS.items():
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__, allow_abbrev=False)
        module.add_arguments(command)
        command.set_defaults(run=module.run_command)
    args = parser.parse_args(arguments)
    try:
        # Pillow warns about malformed metadata, and about image sizes that `read_photo` already limits.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="PIL")
            return int(args.run(args) or 0)
    except Exception as error:
        if is_out_of_memory(error):
            print(
                "dressform: out of memory; free some, or use smaller images, batches or fewer workers", file=sys.stderr
            )
        elif isinstance(error, DressformError):
            print(f"dressform: {error}", file=sys.stderr)
        else:
            raise
        return 1
    except KeyboardInterrupt:
        return 130
