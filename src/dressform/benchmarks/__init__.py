"""Latency, throughput and memory benchmarks."""
