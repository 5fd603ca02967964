"""Put every product on the people who suit it best. The same command finishes a job that was stopped."""

import argparse
from dataclasses import replace

from dressform.cli.jobs import (
    add_job_options,
    add_matching_options,
    create_resolver,
    create_worker_config,
    open_executor,
    print_summary,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_matching_options(parser, top=3)
    add_job_options(parser)


def run_command(args: argparse.Namespace) -> int:
    from dressform.catalog.pairing import MatchOptions, match_listings
    from dressform.catalog.run import open_worker, run_jobs
    from dressform.catalog.upgrade import restore_finished_pairs
    from dressform.datasets.listings import apply_file_errors, read_listing

    config, resolver = replace(create_worker_config(args), matcher=args.matcher), create_resolver(args)
    products, people = read_listing(args.products, resolver), read_listing(args.people, resolver)
    product_table = args.products if any(item.is_from_store for item in products) else None
    options = MatchOptions(args.top, max_per_person=args.max_per_person, cache_parses=True)
    executor_context = open_executor(args)
    with open_worker(config, [args.products, args.people]) as (worker, job_state), executor_context as executor:
        errors = resolver.complete_files()
        products, people = apply_file_errors(products, errors), apply_file_errors(people, errors)
        jobs = list(match_listings(products, people, options, worker, executor))
        jobs = restore_finished_pairs(jobs, people, worker, job_state)
        run_jobs(jobs, worker, job_state, executor, products, people, product_table)
    return print_summary(jobs, args.output)
