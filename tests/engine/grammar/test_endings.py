"""How constrained outputs end, and what `cria generate` says of an ending."""

import json
import unittest

from commands import MODEL, run

# The masks allow "a" and "bb", since they do not count the letters of a host.
ONE_OF_TWO = {"type": "string", "format": "hostname", "pattern": "^(a|bb)$", "maxLength": 1}
NEVER_VALID = {"type": "string", "format": "hostname", "pattern": "^a{64}$"}
TOKENS = json.loads((MODEL / "tokenizer.json").read_text())["model"]["vocab"]


def endings(**request):
    line = json.dumps({"prompt": "Go:", "seed": 1} | request).encode()
    done = run("cria", "batch", "-m", MODEL, "--device", "cpu", "-", stdin=line)
    return [(c["text"], c["finish_reason"]) for c in json.loads(done.stdout)["choices"]]


def generate(*flags):
    done = run("cria", "generate", "-m", MODEL, "--device", "cpu", *flags, "Go:")
    return done.returncode, done.stderr


class Endings(unittest.TestCase):
    def test_each_choice_is_validated(self):
        found = endings(json_schema=ONE_OF_TWO, n=16, temperature=100, top_p=1)
        self.assertEqual(set(found), {('"a"', "stop"), ('"bb"', "invalid")})

    def test_a_valid_beam_comes_before_a_likelier_invalid_one(self):
        found = endings(json_schema=ONE_OF_TWO, num_beams=2, n=2, logit_bias={TOKENS["b"]: 50})
        self.assertEqual(found, [('"a"', "stop"), ('"bb"', "invalid")])

    def test_a_stop_string_inside_json_is_data(self):
        for beams in (1, 2):
            found = endings(json_schema={"const": "a,b"}, stop=[",", '"'], num_beams=beams)
            self.assertEqual(found, [('"a,b"', "stop")])
        self.assertEqual(endings(json_schema={"const": 12}, stop=["2"]), [("12", "stop")])

    def test_a_stop_string_gives_stop_only_after_a_whole_match(self):
        for beams in (1, 2):
            request = {"stop": ["cd"], "num_beams": beams}
            self.assertEqual(endings(regex="abcde", **request), [("ab", "invalid")])
            self.assertEqual(endings(grammar='root ::= "abcd"', **request), [("ab", "invalid")])
        whole = endings(regex="ab(cde)?", stop=["cd"], logit_bias={TOKENS["c"]: 100})
        self.assertEqual(whole, [("ab", "stop")])

    def test_generate_fails_unless_its_json_is_whole_and_valid(self):
        word = ["--json-schema", '{"const": "word"}']
        self.assertEqual(generate(*word), (0, ""))
        cut = "cria: the JSON is unfinished: max_tokens (2) ended the text\n"
        self.assertEqual(generate(*word, "--max-tokens=2"), (1, cut))
        self.assertEqual(generate(*word, "--max-tokens=2", "--json"), (1, cut))
        fails = "cria: choice {}: the JSON fails its schema\n"
        both = generate("--json-schema", json.dumps(NEVER_VALID), "--n=2")
        self.assertEqual(both, (1, fails.format(0) + fails.format(1)))
        self.assertEqual(generate("--regex=abc", "--stop=b")[0], 1)

    def test_generate_says_which_limit_ended_the_text(self):
        limit = generate("--ignore-eos", "--max-tokens=3")
        self.assertEqual(limit, (0, "cria: max_tokens (3) ended the text\n"))
        full = generate("--ignore-eos", "--max-tokens=99", "--max-context=32")
        self.assertEqual(full, (0, "cria: a full context (32 tokens) ended the text\n"))
        self.assertEqual(generate("--echo", "--max-tokens=0"), (0, ""))
