"""Resumable batch jobs: matching, execution, job state and reports."""
