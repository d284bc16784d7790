"""What the benchmarks share: load, the stub gateway, processes, and the report."""
