"""Asks cria-schema-driver about schemas, and Python's jsonschema about the same texts."""

import json
import math

import jsonschema
from commands import run


def ask(questions):
    """Each question is a schema, texts to judge, and how many random outputs to write."""
    lines = "".join(
        json.dumps({"schema": json.dumps(schema), "texts": texts, "walks": walks}) + "\n"
        for schema, texts, walks in questions
    )
    done = run("cria-schema-driver", stdin=lines.encode())
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.split("\n")[:-1]]


def read_strictly(text):
    def once_each(pairs):
        if len(dict(pairs)) < len(pairs):
            raise ValueError("a key is repeated")
        return dict(pairs)

    def finite(digits):
        if not math.isfinite(float(digits)):
            raise ValueError("a number is beyond a double")
        return float(digits)

    return json.loads(text, object_pairs_hook=once_each, parse_float=finite, parse_constant=finite)


def judge_of(schema):
    """A function that says whether a text is valid. It checks no format."""
    validator = jsonschema.validators.validator_for(schema)(schema)

    def is_valid(text):
        try:
            return validator.is_valid(read_strictly(text))
        except ValueError:
            return False

    return is_valid
