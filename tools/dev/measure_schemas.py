#!/usr/bin/env python3
"""Counts the schemas that `cria batch` accepts, and how its outputs for them end.

Needs the jsonschema package. Fails if an output that ends with `stop` is not valid.
"""

import argparse
import json
import lzma
import subprocess
import sys
from collections import Counter

import jsonschema

MESSAGES = [{"role": "user", "content": "Write a short, realistic example record as JSON."}]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("schemas", help='an .xz file of {"name", "schema"} lines')
    parser.add_argument("--cria", default="cria", help="the command")
    parser.add_argument("--max-tokens", type=int, default=256)
    arguments, engine_flags = parser.parse_known_args()
    with lzma.open(arguments.schemas) as lines:
        entries = [json.loads(line) for line in lines]

    request = {"messages": MESSAGES, "max_tokens": arguments.max_tokens}
    requests = "".join(
        json.dumps(request | {"json_schema": entry["schema"], "seed": seed}) + "\n"
        for seed, entry in enumerate(entries)
    )
    command = [arguments.cria, "batch", *engine_flags, "-"]
    done = subprocess.run(command, input=requests.encode(), stdout=subprocess.PIPE, check=False)

    counts: Counter[str] = Counter()
    for entry, line in zip(entries, done.stdout.splitlines(), strict=True):
        result, schema = json.loads(line), entry["schema"]
        if "error" in result:
            ending, detail = "refused", result["error"]["message"]
        else:
            ending, detail = (result["choices"][0][key] for key in ("finish_reason", "text"))
        validator = jsonschema.validators.validator_for(schema)(schema)
        if ending == "stop" and not validator.is_valid(json.loads(detail)):
            ending = "stop, but not valid"
        counts[ending] += 1
        if ending not in ("stop", "length"):
            print(f"{entry['name']}: {ending}: {detail}")
    for ending, count in counts.most_common():
        print(f"{count:5} {count / len(entries):6.1%}  {ending}")
    return 1 if counts["stop, but not valid"] else 0


if __name__ == "__main__":
    sys.exit(main())
