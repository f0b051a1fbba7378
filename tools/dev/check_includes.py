#!/usr/bin/env python3
"""Checks that includes point one way: check_includes.py FILE..., from the repository's root."""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

PUBLIC = "engine/include"
FLOOR = ["engine/base", PUBLIC]
# In these two lists, a folder may include those that come after it.
ENGINE = [
    "engine/api",
    "engine/runtime",
    "engine/scheduler",
    "engine/decoding",
    "engine/output",
    "engine/request",
    "engine/grammar",
    "engine/cache",
    "engine/backend",
    "engine/checkpoint",
    "engine/hub",
    "engine/model",
]
TOKENIZER = [
    "tokenizer/folder.cpp",
    "tokenizer/gguf.cpp",
    "tokenizer/chat",
    "tokenizer/readers",
    "tokenizer/algorithms",
    "tokenizer",
]
BELOW_ENGINE = ["kernels", *TOKENIZER, *FLOOR]

# What each part may include besides itself. A file belongs to the longest name that holds it.
MAY_INCLUDE = {
    "tools/cli": ["tools/server", "tools/console", "tools/check/check.h", *FLOOR],
    "tools/server": ["tools/console", *FLOOR],
    "tools/console": FLOOR,
    "tools/dev": ["tokenizer", *FLOOR],
    "tools/examples": [PUBLIC],
    "tools/check/check.h": [PUBLIC],
    "tools/check": ["tools/check/check.h", "tools/bench", *ENGINE, *BELOW_ENGINE],
    "tools/bench": ["tools/console", *ENGINE, *BELOW_ENGINE],
    **{part: ENGINE[i + 1 :] + BELOW_ENGINE for i, part in enumerate(ENGINE)},
    **{part: TOKENIZER[i + 1 :] + FLOOR for i, part in enumerate(TOKENIZER)},
    "kernels": [f"{PUBLIC}/cria/error.h"],
    "engine/base": [PUBLIC],
    PUBLIC: [],
}


def part_of(file: Path) -> str | None:
    return next((str(path) for path in (file, *file.parents) if str(path) in MAY_INCLUDE), None)


def find_header(name: str, source: Path) -> Path | None:
    """Searches as the compiler does. A library's header is not found."""
    places = (
        Path(os.path.relpath(folder / name)) for folder in (source.parent, Path(), Path(PUBLIC))
    )
    return next((path for path in places if path.is_file()), None)


def faults(source: Path) -> Iterator[str]:
    part = part_of(source)
    if part is None:
        yield f"{source}: its folder has no place in tools/dev/check_includes.py"
        return
    allowed = {part, *MAY_INCLUDE[part]}
    for number, line in enumerate(source.read_text(encoding="utf-8").splitlines(), 1):
        directive = re.match(r'\s*#\s*include\s*["<](.+?)[">]', line)
        header = find_header(directive[1], source) if directive else None
        if header and allowed.isdisjoint({str(header), part_of(header)}):
            yield f"{source}:{number}: {part} may not include {header}"


def main() -> int:
    found = [fault for name in sys.argv[1:] for fault in faults(Path(name))]
    for fault in found:
        print(fault)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
