"""python -m chaos.checker HISTORY judges a kept history again."""

import argparse
from pathlib import Path

from chaos.checker.report import judge

parser = argparse.ArgumentParser(prog="python -m chaos.checker", description="Judge the history of a fault campaign.")
parser.add_argument("history", type=Path, help="a run's history.jsonl")
try:
    raise SystemExit(judge(parser.parse_args().history))
except (OSError, ValueError) as error:
    parser.error(f"the history cannot be read: {error}")
