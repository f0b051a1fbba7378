"""Each keyword, alone and in random mixtures, held to Python's jsonschema.

CRIA_RANDOM_SCHEMAS sets how many random schemas are tried.
"""

import itertools
import json
import os
import random
import unittest

from driver import ask, judge_of

COUNT = int(os.environ.get("CRIA_RANDOM_SCHEMAS", "200"))
DRAFT_4, DRAFT_7 = ({"$schema": f"http://json-schema.org/draft-0{n}/schema#"} for n in (4, 7))
DRAFT_2019 = {"$schema": "https://json-schema.org/draft/2019-09/schema"}
INTEGER, STRING, OBJECT = ({"type": name} for name in ("integer", "string", "object"))
NAMES = ["a", "b", "ab"]
ABC = {"properties": dict.fromkeys(NAMES, True)}
SCALARS = [None, True, False, -3, 0, 1, 2, 6, 12, 0.5, 1.25, "", "a", "b", "ab", "ba1", "xa"]


def objects_of(keys, values):
    for size in range(len(keys) + 1):
        for chosen in itertools.combinations(keys, size):
            for held in itertools.product(values, repeat=size):
                yield dict(zip(chosen, held, strict=True))


def arrays_of(values, longest):
    for size in range(longest + 1):
        yield from map(list, itertools.product(values, repeat=size))


VALUES = [*SCALARS, *arrays_of([1, 2, "a"], 3), *objects_of(NAMES, [1, 2, "a"])]

# Masks decide these alone.
EXACT = [
    {"type": "boolean", "javaType": "Flag", "maxlength": -1},
    {"type": "string", "format": "iban", "required": None},
    {"enum": ["a", "ab", 1, 12, [1, 1]], "minLength": 2, "maximum": 5, "uniqueItems": True},
    {"minItems": 3, "maxItems": 2, "minLength": 2, "maxLength": 1},
    *({"multipleOf": divisor} for divisor in (2, 3, 12, 0.25, 1.5)),
    {"type": "integer", "multipleOf": 6, "minimum": 1, "maximum": 11},
    {"minProperties": 1},
    ABC | {"minProperties": 2},
    ABC | {"maxProperties": 1},
    ABC | {"minProperties": 2, "maxProperties": 2, "required": ["b"]},
    {"patternProperties": {"^a": INTEGER}},
    {"patternProperties": {"^a": INTEGER, "b$": {"enum": [1, "a"]}}, "additionalProperties": False},
    {"properties": {"a": {"const": 1}}, "patternProperties": {".*": INTEGER}},
    {"properties": {"a": {"minimum": 2}}, "patternProperties": {"^[ab]+$": INTEGER}},
    ABC | {"propertyNames": {"maxLength": 1}},
    {"required": ["a"], "propertyNames": {"enum": ["a", "b"]}},
    ABC | {"dependencies": {"a": ["b"], "ab": {"properties": {"b": STRING}}}} | DRAFT_7,
    ABC | {"dependentRequired": {"a": ["b"], "b": ["ab"]}},
    {"dependentSchemas": {"a": {"maxProperties": 1}}},
    {"oneOf": [INTEGER, {"minimum": 2}]},
    {"oneOf": [INTEGER, {"type": "number"}]},
    {"oneOf": [{"pattern": "^a"}, {"pattern": "b"}]},
    {"oneOf": [STRING, {"enum": ["a", 1]}]},
    ABC | {"oneOf": [{"required": ["a"]}, {"required": ["b"]}]},
    ABC | {"oneOf": [{"properties": {"a": INTEGER}}, {"properties": {"b": INTEGER}}]},
    {"oneOf": [{"items": INTEGER}, {"items": STRING}]},
    {"not": {"enum": [1, "a", True, None]}},
    {"not": {"type": ["string", "null"]}},
    {"not": {"not": {"maxLength": 1, "exclusiveMinimum": 1}}},
    ABC | {"not": {"required": ["a", "b"]}},
    ABC | {"not": {"anyOf": [{"required": ["a"]}, {"minProperties": 2}]}},
    {"if": INTEGER, "then": {"minimum": 2}, "else": STRING},
    ABC | {"if": {"properties": {"a": {"const": 1}}}, "then": {"required": ["b"]}},
    {"items": {"enum": [1, 2, "a"]}, "uniqueItems": True, "minItems": 1},
    {"contains": STRING},
    {"contains": INTEGER, "minContains": 2, "maxContains": 2},
    {"allOf": [{"prefixItems": [INTEGER]}], "unevaluatedItems": STRING},
    {"allOf": [{"properties": {"a": INTEGER}}], "unevaluatedProperties": STRING},
    {
        "anyOf": [{"properties": {name: INTEGER}, "required": [name]} for name in "ab"],
        "unevaluatedProperties": False,
    },
    # Each draft has its own keywords.
    {"minimum": 1, "exclusiveMinimum": True, "const": 6} | DRAFT_4,
    {"$ref": "#/definitions/n", "minimum": 6, "definitions": {"n": INTEGER}} | DRAFT_7,
    {"$ref": "#/$defs/n", "minimum": 6, "$defs": {"n": INTEGER}},
    {"type": "string", "nullable": True, "prefixItems": 3} | DRAFT_7,
    # Ids and anchors.
    {"items": {"$ref": "#n"}, "definitions": {"n": {"id": "#n"} | INTEGER}} | DRAFT_4,
    {"items": {"$ref": "#n"}, "$defs": {"n": {"$anchor": "n"} | INTEGER}},
    {
        "$id": "https://example.org/a/root.json",
        "items": {"$ref": "../b/n.json"},
        "$defs": {
            "n": STRING,
            "inner": {"$id": "/b/n.json", "$ref": "#/$defs/n", "$defs": {"n": INTEGER}},
        },
    },
    {
        "$id": "urn:example:root",
        "$ref": "urn:example:list",
        "$defs": {
            "item": {"$dynamicAnchor": "item"} | INTEGER,
            "list": {
                "$id": "urn:example:list",
                "items": {"$dynamicRef": "#item"},
                "$defs": {"item": {"$dynamicAnchor": "item"}},
            },
        },
    },
    {"$recursiveAnchor": True, "items": {"$recursiveRef": "#"}, "minimum": 2} | DRAFT_2019,
]

# Here the validator has the last word.
CHECKED = [
    {"uniqueItems": True},
    {"not": {"multipleOf": 2}},
    {"multipleOf": 0.0625},
    {"pattern": r"\ba"},
    {"pattern": r"(?<!x)a\B"},
    {"pattern": "b(?=a)"},
    {"contains": INTEGER, "unevaluatedItems": False},
    {"patternProperties": {"^a": INTEGER, "b": {"const": 1}, "^b": True, "c": False}},
]


def orders_of(value):
    """The value with its keys in every order, since masks fix one."""
    if isinstance(value, dict):
        for keys in itertools.permutations(value):
            for held in itertools.product(*(orders_of(value[key]) for key in keys)):
                yield dict(zip(keys, held, strict=True))
    elif isinstance(value, list):
        yield from map(list, itertools.product(*map(orders_of, value)))
    else:
        yield value


def random_value(chance, depth=2):
    kind = chance.randrange(3) if depth > 0 else 0
    if kind == 0:
        return chance.choice(SCALARS)
    if kind == 1:
        return [random_value(chance, chance.randrange(depth)) for _ in range(chance.randrange(4))]
    keys = chance.sample([*NAMES, "xa"], chance.randrange(depth + 2))
    return {key: random_value(chance, chance.randrange(depth)) for key in keys}


def random_schema(chance, depth=3, is_inside=False):
    """Its objects ask for every key that is valid, so that masks may rule out none."""

    def same():
        return random_schema(chance, depth - 1, is_inside)

    def inner():
        return random_schema(chance, depth - 1, is_inside=True)

    def some(items):
        return chance.sample(items, chance.randint(1, 2))

    def several(make):
        return [make() for _ in range(chance.randint(1, 3))]

    def count():
        return chance.randrange(4)

    if chance.random() < 0.05:
        return chance.random() < 0.7
    types = ["null", "boolean", "integer", "number", "string", "array", "object"]
    patterns = ["^a", "b$", "^[ab]+$", ".*", "a|1", "^x"]
    makers = {
        "type": lambda: some(types),
        "enum": lambda: [random_value(chance, chance.randrange(2)) for _ in range(4)],
        "const": lambda: chance.choice(SCALARS),
        "multipleOf": lambda: chance.choice([2, 3, 0.5, 0.25]),
        "pattern": lambda: chance.choice(patterns),
        "uniqueItems": lambda: True,
        "required": lambda: some(NAMES),
        "dependentRequired": lambda: {name: some(NAMES) for name in some(NAMES)},
    }
    for keyword in ("imum", "Length", "Items", "Properties"):
        makers |= {"min" + keyword: count, "max" + keyword: count}
    makers |= dict.fromkeys(["exclusiveMinimum", "exclusiveMaximum"], count)
    if is_inside:
        makers["$ref"] = lambda: "#"
    if depth > 0 and chance.random() < 0.8:
        makers = dict(chance.sample(sorted(makers.items()), 4))
        makers |= dict.fromkeys(["allOf", "anyOf", "oneOf"], lambda: several(same))
        makers |= dict.fromkeys(["not", "if"], same)
        makers |= dict.fromkeys(["items", "contains", "unevaluatedItems", "propertyNames"], inner)
        makers |= {
            "prefixItems": lambda: several(inner),
            "properties": lambda: {name: inner() for name in some(NAMES)},
            "patternProperties": lambda: {pattern: inner() for pattern in some(patterns)},
            "dependentSchemas": lambda: {name: same() for name in some(NAMES)},
            "unevaluatedProperties": inner,
        }
    schema = {key: makers[key]() for key in chance.sample(sorted(makers), chance.randint(1, 3))}
    if "if" in schema:
        schema |= {keyword: same() for keyword in some(["then", "else"])}
    if "contains" in schema:
        schema |= {keyword: count() for keyword in some(["minContains", "maxContains", "x"])}
    if "properties" in schema:
        schema[chance.choice(["additionalProperties", "unevaluatedProperties"])] = inner()
    return schema


class Keywords(unittest.TestCase):
    def check(self, schemas, values, is_exact=False):
        """Returns how many verdicts were `valid`."""
        spellings = [[json.dumps(order) for order in orders_of(value)] for value in values]
        texts = list(itertools.chain(*spellings))
        passed = 0
        for schema, reply in zip(schemas, ask((s, texts, 4) for s in schemas), strict=True):
            is_valid = judge_of(schema)
            with self.subTest(json.dumps(schema)):
                if "error" in reply:
                    self.assertRegex(reply["error"], "no text of finite length|is above")
                    self.assertEqual([each[0] for each in spellings if is_valid(each[0])], [])
                    continue
                by_text = {answer["text"]: answer for answer in reply["texts"]}
                for each in spellings:
                    expected = is_valid(each[0])
                    passed += expected
                    self.assertEqual(by_text[each[0]]["passes"], expected, each[0])
                    if expected or is_exact:
                        is_allowed = any(by_text[text]["is_allowed"] for text in each)
                        self.assertEqual(is_allowed, expected, f"the masks on {each[0]}")
                for walk in reply["walks"]:
                    self.assertEqual(walk["passes"], is_valid(walk["text"]), walk["text"])
        return passed

    def test_masks_allow_the_valid_values_and_no_others(self):
        self.check(EXACT, VALUES, is_exact=True)

    def test_the_validator_rejects_what_masks_let_through(self):
        self.check(CHECKED, VALUES)

    def test_numbers_are_compared_as_python_does(self):
        numbers = [0.07, 0.25, 19.99, 100, 2**53 + 1, 2**64, 2**64 + 1, 10**30 + 2, -(2**63) - 1]
        schemas = [{"multipleOf": 0.01}, {"multipleOf": 3}, {"enum": [2**64 + 1, 2**53]}]
        schemas += [{"maximum": 2**64}, {"exclusiveMinimum": 2.0**53}, {"minimum": -(2**63)}]
        self.check(schemas, numbers)
        pairs = [[1, 1.0], [1, True], [[0], [False]], [2**64, 2**64 + 1], ["1", 1]]
        pairs += [[{"a": 1, "b": 2}, {"b": 2, "a": 1}], [["a,", "b"], ["a", ",b"]]]
        self.check([{"uniqueItems": True}], pairs)

    def test_random_schemas_rule_out_no_valid_value(self):
        chance = random.Random(1)
        values = SCALARS + [random_value(chance) for _ in range(100)]
        passed = self.check([random_schema(chance) for _ in range(COUNT)], values)
        self.assertTrue(0.2 < passed / (COUNT * len(values)) < 0.8, passed)

    def test_the_looser_masks_of_a_large_schema_rule_out_no_valid_value(self):
        chance = random.Random(2)
        too_large = STRING | {"pattern": "^x.{0,600}a$"}
        schemas = [{"anyOf": [too_large, random_schema(chance)]} for _ in range(COUNT // 10)]
        values = [*SCALARS, "x" * 601 + "a", "x" * 602 + "a"]
        self.check(schemas, values + [random_value(chance) for _ in range(100)])
