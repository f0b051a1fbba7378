#!/usr/bin/env python3
"""Checks and times cria on this machine's GPU, and prints a table last.

With no PART, it runs the short form of the first seven, the most valuable first, within 9 minutes.
A part that is named runs in full, within 8 minutes. Results are saved as they come.
"""

import argparse
import shutil
import sys
import time
from collections.abc import Callable
from pathlib import Path

import checks
import timings
from part import BUNDLE, Part, Row, Size

PARTS: dict[str, Callable[[Part], None]] = {
    "check": checks.check,
    "parity": checks.parity,
    "hash": checks.hashes,
    "headline": timings.headline,
    "attention": timings.attention,
    "sweep": timings.sweep,
    "sanitizer": checks.sanitizer,
    "tests": checks.tests,
    "bench": timings.bench,
    "kernels": timings.kernels,
    "peers": timings.peers,
}
# Seconds from the start by which each part of the default run must end. Time that one does not use
# goes to the next.
DEFAULT_RUN = {
    "check": 75,
    "parity": 165,
    "hash": 235,
    "headline": 370,
    "attention": 410,
    "sweep": 470,
    "sanitizer": 530,
}
FULL_SECONDS = 460


def run_part(part: Part) -> list[Row]:
    try:
        PARTS[part.name](part)
    except Exception as error:  # on a rented card, the other parts must still get their turn
        part.add(part.name, False, repr(error))
    return part.rows


def main() -> int:
    start = time.monotonic()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--out", type=Path, default=BUNDLE / "results", help="for logs and figures")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to try the script itself")
    arguments = parser.parse_args()
    for name in set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part {name}; choose from {', '.join(PARTS)}")
    arguments.out.mkdir(parents=True, exist_ok=True)
    shutil.unpack_archive(BUNDLE / "programs.tar.xz", BUNDLE)

    size = Size.QUICK if arguments.quick else Size.FULL if arguments.parts else Size.BRIEF
    rows: list[Row] = []
    for name in arguments.parts or DEFAULT_RUN:
        deadline = time.monotonic() + FULL_SECONDS if arguments.parts else start + DEFAULT_RUN[name]
        rows += run_part(Part(name, arguments.out, size, deadline))

    print()
    for row in rows:
        print(f"{'ok  ' if row.passed else 'FAIL'}  {row.name:44}  {row.detail}")
    print(f"\n{time.monotonic() - start:.0f} s; the figures are in {arguments.out}/results.json")
    return 0 if all(row.passed for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
