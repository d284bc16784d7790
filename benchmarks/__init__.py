"""Tillwatch and its peers on the same workloads. Each module here that defines `BENCHMARK` is one benchmark."""
