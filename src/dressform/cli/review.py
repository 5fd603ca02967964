"""Review a job's results in a browser. Decisions are saved in the job's directory."""

import argparse
import sys
from pathlib import Path

from dressform.cli.options import require_extra
from dressform.errors import format_path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_job_arguments(parser)
    parser.add_argument("--port", type=int, default=8000, help="on loopback; 0 selects a free one (default: 8000)")


def add_job_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", type=Path, metavar="DIR", help="the output directory of catalog or batch")
    parser.add_argument(
        "--approvals", type=Path, metavar="CSV", help="first import an approved.csv that gallery.html exported"
    )


def run_command(args: argparse.Namespace) -> None:
    require_extra("web", "reviewing")
    from dressform.web.review import create_review_app
    from dressform.web.server import open_listener, run_server

    directory = args.directory.resolve()
    app = create_review_app(directory)
    with open_listener("127.0.0.1", args.port) as listener:
        if args.approvals:
            import_approval_table(args.approvals, directory)
        run_server(app, listener, None, "Review", "A approves, R rejects, and the arrow keys move. Ctrl+C stops.")


def import_approval_table(table: Path, directory: Path) -> None:
    from dressform.catalog.decisions import import_approvals
    from dressform.catalog.job_record import read_job_record

    valid_count, invalid_count = import_approvals(table, directory, read_job_record(directory).get_results())
    ignored = f"; ignored {invalid_count} whose result or decision has changed" if invalid_count else ""
    print(f"dressform: {format_path(table)}: imported {valid_count} approvals{ignored}", file=sys.stderr)
