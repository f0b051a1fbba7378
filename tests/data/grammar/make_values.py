"""Records values of schemas, and what the jsonschema package says of each.

    pip install hypothesis-jsonschema regress 'jsonschema[format-nongpl]'
    python make_values.py > values.jsonl

With a file of {"name", "schema"} lines as its argument, it takes those schemas instead.
"""

import json
import random
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import hypothesis
import jsonschema
import regress
from hypothesis import provisional, strategies
from hypothesis_jsonschema import from_schema

sys.path.append(str(Path(__file__).parents[2] / "engine" / "grammar"))
from cases import SCHEMAS

DRAWS = 25
LONGEST = 400
OTHERS = [None, True, 0, -1, 2.5, 1e3, 2**63, "", "a", "é\0", [], [None], {}, {"a": 1}]
FORMATS = {
    "uri": provisional.urls(),
    "uuid": strategies.uuids().map(str) | strategies.uuids().map(lambda u: str(u).upper()),
    "duration": strategies.from_regex(r"P([0-9]+Y)?([0-9]+D)?T([0-9]+H)?[0-9]+S", fullmatch=True),
}


def for_hypothesis(schema: Any, root: Any, depth: int = 0) -> Any:
    """The library knows only draft 7, without recursion."""
    if isinstance(schema, list):
        return [for_hypothesis(part, root, depth) for part in schema]
    if not isinstance(schema, dict):
        return schema
    new = {}
    for keyword, value in schema.items():
        if keyword in ("const", "enum"):
            new[keyword] = value
        elif keyword == "properties":
            new[keyword] = {k: for_hypothesis(part, root, depth) for k, part in value.items()}
        elif keyword not in ("$defs", "definitions", "$ref", "$schema", "$id", "id"):
            new[keyword] = for_hypothesis(value, root, depth)
    if "prefixItems" in new:
        new["additionalItems"], new["items"] = new.get("items", True), new.pop("prefixItems")
    if "$ref" in schema:
        target = depth < 3 and for_hypothesis(resolve(schema["$ref"], root), root, depth + 1)
        new["allOf"] = [*new.get("allOf", []), target]
    return new


def resolve(reference: str, root: Any) -> Any:
    for step in reference.split("/")[1:]:
        root = root[int(step) if isinstance(root, list) else step]
    return root


def draw(schema: Any) -> list[Any]:
    values = []

    @hypothesis.seed(1)
    @hypothesis.settings(
        max_examples=DRAWS,
        database=None,
        deadline=None,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(from_schema(for_hypothesis(schema, schema), custom_formats=FORMATS))
    def keep(value: Any) -> None:
        values.append(value)

    try:
        keep()
    except hypothesis.errors.Unsatisfiable:
        print(f"no value drawn for {schema}", file=sys.stderr)
    return values


def mutate(value: Any, chance: random.Random) -> Any:
    """A value with one change, which may or may not leave it valid."""
    if isinstance(value, dict | list) and value and chance.random() < 0.9:
        copy: Any = value.copy()
        key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
        if chance.random() < 0.2:
            del copy[key]
        else:
            copy[key] = mutate(copy[key], chance)
        return copy
    if isinstance(value, str) and chance.random() < 0.7:
        return chance.choice([value[1:], value + " x", value * 2])
    if type(value) in (int, float) and abs(value) < 1e300 and chance.random() < 0.7:
        return chance.choice([-value, value + 1, value - 1, value * 10, value / 2])
    return chance.choice(OTHERS)


class Judge:
    def __init__(self, schema: Any) -> None:
        def ecma_pattern(_: Any, pattern: str, value: Any, __: Any) -> Iterator[Exception]:
            if isinstance(value, str) and regress.Regex(pattern, "u").find(value) is None:
                yield jsonschema.ValidationError(pattern)

        self.root = schema
        draft = jsonschema.validators.validator_for(schema)
        formats = jsonschema.Draft202012Validator.FORMAT_CHECKER
        self.python = draft(schema, format_checker=formats)
        with_ecma = jsonschema.validators.extend(draft, {"pattern": ecma_pattern})
        bare = {**schema, "$schema": ""} if isinstance(schema, dict) else schema
        self.javascript = with_ecma(bare, format_checker=formats)

    def verdict(self, value: Any) -> bool | None:
        """None where it depends on the dialect of regexes."""
        is_valid: bool = self.python.is_valid(value)
        return is_valid if is_valid == self.javascript.is_valid(value) else None

    def applying(self, schemas: list[Any], value: Any) -> list[Any]:
        def follow(schema: Any) -> Iterator[Any]:
            if isinstance(schema, dict):
                yield schema
                if "$ref" in schema:
                    yield from follow(resolve(schema["$ref"], self.root))
                for part in schema.get("allOf", []):
                    yield from follow(part)

        found = [part for schema in schemas for part in follow(schema)]
        for schema in found[::-1]:
            for branches in filter(None, [schema.get("oneOf"), schema.get("anyOf")]):
                passed = [b for b in branches if self.python.evolve(schema=b).is_valid(value)]
                found += self.applying(passed[:1], value)
        return found

    def arrange(self, value: Any, schemas: list[Any]) -> Any:
        """Does what a mask may: orders the keys, and drops those that no schema asks for."""
        schemas = self.applying(schemas, value)
        for schema in schemas:
            listed = [schema["const"]] if "const" in schema else schema.get("enum", [])
            if isinstance(value, dict | list) and value in listed:
                return listed[listed.index(value)]
        if isinstance(value, list):
            return [self.arrange(v, [item(s, i) for s in schemas]) for i, v in enumerate(value)]
        if not isinstance(value, dict):
            return value
        names = [n for key in ("properties", "required") for s in schemas for n in s.get(key, [])]
        keywords = {keyword for schema in schemas for keyword in schema}
        if "additionalProperties" in keywords or "properties" not in keywords:
            names += value
        return {
            name: self.arrange(value[name], [member(schema, name) for schema in schemas])
            for name in dict.fromkeys(names)
            if name in value
        }


def item(schema: Any, index: int) -> Any:
    listed, rest = schema.get("prefixItems", []), schema.get("items")
    if isinstance(rest, list):
        listed, rest = rest, schema.get("additionalItems")
    return listed[index] if index < len(listed) else rest


def member(schema: Any, name: str) -> Any:
    return schema.get("properties", {}).get(name, schema.get("additionalProperties"))


def record(name: str, schema: Any) -> dict[str, Any]:
    judge = Judge(schema)
    chance = random.Random(1)
    drawn = draw(schema)
    valid, invalid = set(), set()
    for value in drawn:
        if judge.verdict(value) and judge.verdict(arranged := judge.arrange(value, [schema])):
            plain = json.dumps(arranged, ensure_ascii=False, separators=(",", ":"))
            valid.add(chance.choice([plain, json.dumps(arranged).replace("/", "\\/")]))
        if judge.verdict(changed := mutate(value, chance)) is False:
            invalid.add(json.dumps(changed))
    # The shortest are enough, and keep the file small.
    shortest = sorted(invalid, key=lambda text: (len(text), text))[:10]
    kept = sorted(text for text in valid if len(text) < LONGEST)
    return {"name": name, "schema": json.dumps(schema), "valid": kept, "invalid": shortest}


def main() -> None:
    warnings.filterwarnings("ignore", "Overriding standard format")
    schemas = SCHEMAS
    if len(sys.argv) > 1:
        lines = map(json.loads, Path(sys.argv[1]).read_text().splitlines())
        schemas = {line["name"]: line["schema"] for line in lines}
    for name, schema in schemas.items():
        print(json.dumps(record(name, schema)), flush=True)


if __name__ == "__main__":
    main()
