"""Try on every pair in a list. The same command finishes a job that was stopped."""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

from dressform.cli.jobs import add_job_options, create_resolver, create_worker_config, open_executor, print_summary
from dressform.errors import DressformError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "pairs",
        type=Path,
        help="a CSV with the columns person and garment (for outfits, also garment2 and garment3, "
        "or top, bottom, outerwear and dress), or a CP-VTON pair list",
    )
    parser.add_argument(
        "--dataset",
        type=Path,
        metavar="SPLIT",
        help="the split that contains the listed images; its annotations are used",
    )
    parser.add_argument(
        "--raw", action="store_true", help="the networks' own output, without compositing or a confidence"
    )
    parser.add_argument(
        "--warp-cloth", action="store_true", help="with --raw, also the warped garments, in warp-cloth/"
    )
    add_job_options(parser)


def run_command(args: argparse.Namespace) -> int:
    from dressform.catalog.jobs import JobStatus
    from dressform.catalog.run import open_worker, read_jobs, run_jobs

    if args.warp_cloth and not args.raw:
        raise DressformError("--warp-cloth needs --raw")
    if args.raw and (args.size or args.background):
        raise DressformError("--raw writes the networks' own output, so it takes neither --size nor --background")
    config = replace(
        create_worker_config(args), dataset_directory=args.dataset, raw=args.raw, save_warps=args.warp_cloth
    )
    resolver = create_resolver(args)
    jobs, executor_context = read_jobs(args.pairs, args.dataset, resolver), open_executor(args)
    with open_worker(config, tables=[args.pairs]) as (worker, job_state), executor_context as executor:
        if args.dataset:
            print(worker.annotations.describe_sources(), file=sys.stderr)
        errors = resolver.complete_files()
        for job in jobs if errors else ():
            for item in (job.person, *job.outfit):
                for path in errors.keys() & item.paths if item else ():
                    job.status, job.reason = JobStatus.FAILED, errors[path]
        run_jobs(jobs, worker, job_state, executor)
    return print_summary(jobs, args.output)
