"""Constraints whose outputs test_outputs.py validates, and whose values make_values.py draws."""


def record(required=None, **properties):
    names = list(properties) if required is None else required
    return {"type": "object", "properties": properties, "required": names}


def array(items, **keywords):
    return {"type": "array", "items": items, **keywords}


def string(**keywords):
    return {"type": "string", **keywords}


def ref(name):
    return {"$ref": f"#/$defs/{name}"}


INTEGER, NUMBER, BOOLEAN, NULL = ({"type": t} for t in ("integer", "number", "boolean", "null"))
DRAFT_7 = "http://json-schema.org/draft-07/schema#"

SCHEMAS = {
    "any": {},
    "true": True,
    "any object": {"type": "object"},
    "flat": record(name=string(), age=INTEGER, height=NUMBER, alive=BOOLEAN, spouse=NULL),
    "nested": record(a=record(b=record(c=array(record(d=BOOLEAN))))),
    "all optional": record([], a=INTEGER, ab=BOOLEAN, abc=NULL, b=string(maxLength=3)),
    "some optional": record(["b", "d"], a=NULL, b=NULL, c=NULL, d=NULL, e=NULL),
    "required but undeclared": {"required": ["x"], "additionalProperties": BOOLEAN},
    "forbidden property": record([], never=False, fine=True),
    "enum": {"enum": ["red", "green", 1, 2.5, None, True, [1, {"a": []}]]},
    "enum with escapes": {"enum": ['a"b', "back\\slash", "line\nbreak\t", "\x00\x1f\x7f", ""]},
    "enum narrowed by type": {"type": "integer", "enum": ["1", 2, 3.5, True]},
    "const": record(version={"const": {"major": 1, "tags": ["x", None]}}),
    "non-ASCII": record(**{"größe": {"enum": ["klein", "groß"]}, "名前": {"const": "猫 🐈"}}),
    "odd keys": record(**{'q"uote': NULL, "a/b~c": NULL, "": NULL, "new\nline": NULL}),
    "type list": array({"type": ["integer", "null", "string"], "minimum": 3, "maxLength": 2}),
    "counted array": array(BOOLEAN, minItems=2, maxItems=5),
    "matrix": array(array({"enum": [0, 1]}, minItems=2, maxItems=2), minItems=1),
    "tuple": array(False, prefixItems=[INTEGER, string(maxLength=4), NULL], minItems=2),
    "tuple with rest": array(NULL, prefixItems=[BOOLEAN], minItems=3, maxItems=4),
    "old tuple": array([BOOLEAN, NULL], additionalItems=INTEGER) | {"$schema": DRAFT_7},
    "map": {"propertyNames": {"pattern": "^[a-c]{1,2}$"}, "additionalProperties": BOOLEAN},
    "lengths": record(a=string(minLength=2, maxLength=3), b=string(minLength=6, maxLength=9)),
    "minimum length": string(minLength=7),
    "pattern": record(
        zip=string(pattern=r"^\d{5}(-\d{4})?$"), has=string(pattern=r"a\d", maxLength=20)
    ),
    "pattern with escapes": string(pattern=r'^["\\\n\x01é]{2,8}$'),
    "pattern with lengths": record(
        a=string(pattern="^[a-z]+$", minLength=3, maxLength=7),
        b=string(pattern="^(ab|c)+x?$", minLength=4, maxLength=6),
    ),
    "lookahead": string(pattern=r"^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$"),
    "times": record(**{f: string(format=f) for f in ("date", "time", "date-time", "duration")}),
    "addresses": record(**{f: string(format=f) for f in ("ipv4", "ipv6", "uuid", "hostname")}),
    "contacts": record(
        site=string(format="uri", minLength=1, maxLength=2083), mail=string(format="email")
    ),
    "integer bounds": array({"type": "integer", "exclusiveMinimum": -12, "maximum": 105.5}),
    "number bounds": record(
        p={"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1},
        t={"type": "number", "minimum": -273.15, "maximum": -0.05},
    ),
    "positive": NUMBER | {"minimum": 0},
    "tiny bounds": NUMBER | {"exclusiveMinimum": 1e-40, "maximum": 2.5e-7},
    "huge bounds": NUMBER | {"minimum": -1.7976931348623157e308, "exclusiveMaximum": -1e22},
    "64 bits": INTEGER | {"minimum": -(2**63), "maximum": 2**63 - 2},
    "listed numbers": {"enum": [1e-5, 0.5, 1, 1.5, -300, 1e16]},
    "no type": {"minimum": 3, "maxLength": 1, "required": ["a"]},
    "other keys": record(["b"], a=INTEGER, b=NULL, bé=BOOLEAN) | {"additionalProperties": True},
    "typed other keys": record([], name=string()) | {"additionalProperties": INTEGER},
    "classes": record(
        any=string(pattern=r"^[\w\W]{1,4}$"),
        rest=string(pattern=r"^\W\s\D\S.$"),
    ),
    "email": string(format="email"),
    "uri": string(format="uri"),
    "ipv6": string(format="ipv6"),
    "hostname": string(format="hostname"),
    "oneOf without types": {
        "oneOf": [{"required": ["a"], "properties": {"a": {"const": i}}} for i in (1, 2)]
    },
    "ref": record(a=ref("Point"), b=array(ref("Point"))) | {"$defs": {"Point": record(x=INTEGER)}},
    "ref with siblings": ref("n") | {"maximum": 7, "$defs": {"n": INTEGER | {"minimum": 5}}},
    "tree": record(["leaf"], leaf=BOOLEAN, children=array({"$ref": "#"}, maxItems=2)),
    "linked list": ref("Node") | {"$defs": {"Node": record(next={"anyOf": [ref("Node"), NULL]})}},
    "anyOf with siblings": record([], a=NULL, b=NULL)
    | {"anyOf": [{"required": ["a"]}, {"required": ["b"]}]},
    "allOf": {"allOf": [record(a=INTEGER | {"minimum": 1}), record(a={"maximum": 3}, b=NULL)]},
    "oneOf by type": {"oneOf": [INTEGER, string(maxLength=1), array(NULL), {"const": 0.5}]},
    "oneOf by tag": {
        "oneOf": [ref("Cat"), ref("Dog")],
        "discriminator": {"propertyName": "kind"},
        "$defs": {
            "Cat": record([], kind={"const": "cat", "default": "cat"}, lives=INTEGER),
            "Dog": record([], kind={"enum": ["dog", "wolf"], "title": "Kind"}, good=BOOLEAN),
        },
    },
}

# make_values.py cannot draw values for these. test_keywords.py has their valid values.
LATER_SCHEMAS = {
    "unknown words": BOOLEAN | {"javaType": "Flag", "format": "flag"},
    "patterns": record(id=INTEGER) | {"patternProperties": {"^x[ab]$": NULL}, "minProperties": 2},
    "dependency": record([], a=NULL, b=NULL) | {"dependentRequired": {"a": ["b"]}},
    "one key": record([], a=NULL, b=NULL) | {"oneOf": [{"required": [key]} for key in "ab"]},
    "condition": record(["a"], a=BOOLEAN, b=NULL)
    | {"if": record(a={"const": True}), "then": {"not": {"required": ["b"]}}},
    "unique": array(INTEGER | {"minimum": 0, "maximum": 9, "multipleOf": 3}, uniqueItems=True),
}

REGEXES = [
    r"(yes|no)",
    r"^\(\d{3}\) \d{3}-\d{4}$",
    r"[a-z]{2,12}@[a-z]{2,12}\.(com|org)",
    r"(?:[A-Z][a-z]{0,3} ){1,3}\w\.",
    r"[^\n]{5,9}\n",
    r".{0,7}x",
    r"[β-ω]{2}[一-龥][😀-🙏]é?",
    r"\D\W\S[^\d\s][\]\-^]",
    r"(b*)*a(|c)(?P<name>d+?){2,}\.",
    r"(?=.*\d)(?!.*aa)[a1]{3,6}",
]

SQL_TABLE = "CREATE TABLE people (name TEXT, age INTEGER, city TEXT)"
SQL = r"""# A small SELECT
root      ::= "SELECT " columns " FROM people" where? order? limit? ";"
columns   ::= "*" | "COUNT(*)" | column (", " column)*
column    ::= "name" | "age" | "city"
where     ::= " WHERE " condition
condition ::= term ((" AND " | " OR ") term)*
term      ::= column " " operator " " value |
              "(" condition ")"
operator  ::= "=" | "<>" | "<" | ">=" | "LIKE"
value     ::= [0-9]{1,3} | "'" [^'\x00]* "'"  # SQLite ends a statement at NUL
order     ::= " ORDER BY " column " DESC"?
limit     ::= " LIMIT " [1-9] [0-9]?
"""
