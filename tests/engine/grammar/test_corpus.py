"""Real schemas are accepted, and what passes the validator passes Python's jsonschema.

CRIA_SCHEMAS names an .xz file of {"name", "schema"} lines, such as a sample of JSONSchemaBench.
"""

import json
import lzma
import os
import sys
import unittest

from driver import ask, judge_of

if "CRIA_SCHEMAS" not in os.environ:
    print("SKIPPED: CRIA_SCHEMAS is not set")
    sys.exit(77)


def without_nullable(schema):
    """jsonschema does not know OpenAPI's keyword, which would let null through."""
    return json.loads(json.dumps(schema).replace('"nullable": true', '"nullable": false'))


class Corpus(unittest.TestCase):
    def test_each_is_accepted_and_its_random_outputs_are_valid(self):
        with lzma.open(os.environ["CRIA_SCHEMAS"]) as lines:
            schemas = {e["name"]: without_nullable(e["schema"]) for e in map(json.loads, lines)}
        replies = ask((schema, [], 2) for schema in schemas.values())
        verdicts = []
        for (name, schema), reply in zip(schemas.items(), replies, strict=True):
            with self.subTest(name):
                self.assertNotIn("error", reply)
                is_valid = judge_of(schema)
                for walk in reply["walks"]:
                    verdicts.append(walk["passes"])
                    self.assertTrue(is_valid(walk["text"]) or not walk["passes"], walk["text"])
        self.assertGreater(len(verdicts), len(schemas))
        self.assertLess(verdicts.count(False) / len(verdicts), 0.03)
