#!/usr/bin/env python3
"""Checks and times cria on this machine's GPU, and prints a table last.

Each part stops within 8 minutes. Where a command may run for only 10, give one part at a time.
"""

import argparse
import json
import shutil
import sys
from collections.abc import Callable, Iterator
from dataclasses import asdict
from pathlib import Path

import checks
import timings
from part import BUNDLE, Part, Row

PARTS: dict[str, Callable[[Part], Iterator[Row]]] = {
    "tests": checks.tests,
    "logits": checks.logits,
    "bench": timings.bench,
    "kernels": timings.kernels,
    "peers": timings.peers,
    "sweep": timings.sweep,
    "sanitizer": checks.sanitizer,
}


def run_part(name: str, out: Path, quick: bool) -> list[Row]:
    """Replaces the part's entry in results.json, and keeps those of earlier runs' other parts."""
    part = Part(name, out, quick)
    rows = [*PARTS[name](part), *part.failures]
    file = out / "results.json"
    results = json.loads(file.read_text()) if file.exists() else {}
    results[name] = {"rows": [asdict(row) for row in rows], "figures": part.figures}
    file.write_text(json.dumps(results, indent=1) + "\n")
    return rows


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)}; default all")
    parser.add_argument("--out", type=Path, default=BUNDLE / "results", help="for logs and figures")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to try the script itself")
    arguments = parser.parse_args()
    for name in set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part {name}; choose from {', '.join(PARTS)}")
    arguments.out.mkdir(parents=True, exist_ok=True)
    if not (BUNDLE / "lib").exists():
        shutil.unpack_archive(BUNDLE / "lib.tar.gz", BUNDLE)

    rows: list[Row] = []
    for name in arguments.parts or PARTS:
        rows += run_part(name, arguments.out, arguments.quick)

    width = max(len(row.name) for row in rows)
    print()
    for row in rows:
        print(f"{row.name:{width}}  {'ok  ' if row.passed else 'FAIL'}  {row.detail}")
    return 0 if all(row.passed for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
