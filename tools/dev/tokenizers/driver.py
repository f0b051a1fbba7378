"""Runs cria's tokenizer through cria-tokenizer-driver, whose protocol driver.cpp describes."""

import argparse
import io
import subprocess
import sys
from pathlib import Path


def make_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER")
    default = Path(__file__).resolve().parents[3] / "build/bin/cria-tokenizer-driver"
    parser.add_argument("--driver", type=Path, default=default, help="default: %(default)s")
    return parser


def run(driver: Path, mode: str, folder: Path, texts: list[str]) -> list[str]:
    if not driver.exists():
        sys.exit(f"{driver} does not exist; run `make build`, or pass --driver")
    request = b"".join(b"%d\n%s" % (len(data), data) for data in map(str.encode, texts))
    command = [str(driver.resolve()), mode, str(folder)]
    result = subprocess.run(command, input=request, stdout=subprocess.PIPE, check=False)
    if result.returncode != 0:
        sys.exit(f"{driver.name} failed with status {result.returncode}")
    reply = io.BytesIO(result.stdout)
    return [reply.read(int(size)).decode() for size in iter(reply.readline, b"")]


def encode(driver: Path, folder: Path, texts: list[str]) -> list[tuple[list[int], str]]:
    """The ids of each text as a prompt, and what they decode to."""
    records = run(driver, "encode", folder, texts)
    pairs = zip(records[::2], records[1::2], strict=True)
    return [([int(token) for token in ids.split()], decoded) for ids, decoded in pairs]


def cpu_seconds(driver: Path, folder: Path, texts: list[str]) -> float:
    return float(run(driver, "time", folder, texts)[0])
