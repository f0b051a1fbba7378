"""Constrained outputs of `cria batch`, held to validators that share nothing with it.

CRIA_CONSTRAINTS_MODEL names another model to try.
"""

import datetime
import json
import os
import re
import sqlite3
import unittest
from contextlib import closing

import jsonschema
from cases import LATER_SCHEMAS, REGEXES, SCHEMAS, SQL, SQL_TABLE
from commands import MODEL, run
from driver import read_strictly

OTHER_MODEL = os.environ.get("CRIA_CONSTRAINTS_MODEL")
REQUEST = {"prompt": "Here it is:", "temperature": 1.5, "seed": 1, "n": 16, "max_tokens": 200}
if OTHER_MODEL:
    REQUEST |= {"n": 4, "max_tokens": 120}
else:
    # The tiny model's weights are random, so it needs a push to close what it opens.
    vocabulary = json.loads((MODEL / "tokenizer.json").read_text())["model"]["vocab"]
    pushes = {'"': 6, "'": 5, "]": 1, "}": 1, ";": 2, ")": 2, "a": 4, "1": 4, "@": 3, ".": 3}
    REQUEST["logit_bias"] = {str(vocabulary[text]): push for text, push in pushes.items()}

# jsonschema would pass any text for a format whose package is missing.
FORMATS = jsonschema.Draft202012Validator.FORMAT_CHECKER
for name, kind in [("date-time", datetime.datetime), ("time", datetime.time)]:
    FORMATS.checks(name, ValueError)(
        lambda text, kind=kind: kind.fromisoformat(text.upper()).tzinfo
    )
# Its own check of an address only looks for the "@".
FORMATS.checks("email")(lambda text: re.fullmatch(r"(?=.{,254}$).{1,64}@(?!.*[^.]{64})[^@]+", text))
assert {"duration", "hostname", "uri"} <= set(FORMATS.checkers)


def batch(constraints):
    lines = "".join(json.dumps(REQUEST | constraint) + "\n" for constraint in constraints)
    model = OTHER_MODEL or MODEL
    done = run("cria", "batch", "-m", model, "--device", "cpu", "-", stdin=lines.encode())
    return [json.loads(line) for line in done.stdout.split("\n")[:-1]]


def texts_of(result, reason):
    return [choice["text"] for choice in result["choices"] if choice["finish_reason"] == reason]


class Outputs(unittest.TestCase):
    def finished(self, result):
        self.assertNotIn("error", result)
        texts = texts_of(result, "stop")
        self.assertTrue(texts, result["choices"][0]["text"])
        return texts

    def test_json_passes_its_schema_and_has_no_loose_space(self):
        schemas = SCHEMAS | LATER_SCHEMAS
        results = batch({"json_schema": schema} for schema in schemas.values())
        for (name, schema), result in zip(schemas.items(), results, strict=True):
            with self.subTest(name):
                draft = jsonschema.validators.validator_for(schema)
                validator = draft(schema, format_checker=FORMATS)
                for text in texts_of(result, "invalid"):
                    with self.assertRaises((ValueError, jsonschema.ValidationError), msg=text):
                        validator.validate(read_strictly(text))
                for text in self.finished(result):
                    validator.validate(read_strictly(text))
                    outside_strings = re.sub(r'"([^"\\]|\\.)*"', '""', text)
                    self.assertNotRegex(outside_strings, r"^ | $|  |[\t\r\n]")

    def test_text_matches_its_regex(self):
        for regex, result in zip(REGEXES, batch({"regex": r} for r in REGEXES), strict=True):
            with self.subTest(regex):
                for text in self.finished(result):
                    self.assertTrue(re.fullmatch(regex, text), text)

    def test_sqlite_runs_each_statement(self):
        (result,) = batch([{"grammar": SQL, "n": 48}])
        statements = self.finished(result)
        self.assertTrue(any(" WHERE " in statement for statement in statements))
        with closing(sqlite3.connect(":memory:")) as database:
            database.execute(SQL_TABLE)
            for statement in statements:
                database.execute(statement)

    def test_a_bad_constraint_fails_its_line_alone(self):
        good = {"regex": "yes|no"}
        bad = {
            '"uniqueItems" at "#/items"': {"json_schema": {"items": {"uniqueItems": "yes"}}},
            "a backreference": {"regex": r"(a)\1"},
            'the rule "a" is not defined': {"grammar": "root ::= a"},
            "too complex": {"regex": "((a{1000}){1000}){1000}"},
        }
        first, *failures, last = batch([good, *bad.values(), good])
        for cause, failure in zip(bad, failures, strict=True):
            self.assertEqual(failure["error"]["code"], "invalid_request")
            self.assertIn(cause, failure["error"]["message"])
        for result in (first, last):
            self.assertLessEqual(set(self.finished(result)), {"yes", "no"})
