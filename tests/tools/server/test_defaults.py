"""What each route makes of a request that says little. Expected values are `cria batch`'s, given
the defaults of OpenAI's API reference and of `DefaultOptions` in Ollama's api/types.go."""

import json
import unittest

from serving import CHAT_MODEL, WithServer, batch, encode, make_chat_model, post, serve

MESSAGES = [{"role": "user", "content": "Hi"}]
OPENAI = {"temperature": 1, "top_k": 0, "top_p": 1}
OLLAMA = {"temperature": 0.8, "top_k": 40, "top_p": 0.9, "penalty_window": 64}
ROUTES = {
    "/v1/completions": ({"prompt": "user:Hi|>"}, OPENAI),
    "/v1/chat/completions": ({"messages": MESSAGES}, OPENAI),
    "/api/generate": ({"prompt": "Hi"}, OLLAMA),
    "/api/chat": ({"messages": MESSAGES}, OLLAMA),
}
# Long enough that a small change to any filter changes a draw.
LONG = {"max_tokens": 400, "ignore_eos": True, "seed": 1}


def ask(server, path, **fields):
    status, reply = post(server, path, ROUTES[path][0] | {"stream": False} | fields)
    assert status == 200, reply
    return reply


def text_of(reply):
    choice = reply.get("choices", [reply])[0]
    if "message" in choice:
        return choice["message"]["content"]
    return choice.get("text", choice.get("response"))


def expected_text(model=CHAT_MODEL, **fields):
    return text_of(batch({"messages": MESSAGES} | LONG | fields, model))


class Defaults(WithServer):
    def test_each_route_has_its_own_apis(self):
        for path, (_, defaults) in ROUTES.items():
            self.assertEqual(
                text_of(ask(self.server, path, **LONG)), expected_text(**defaults), path
            )

    def test_a_value_that_fails_its_schema_is_an_error_on_every_route(self):
        # The mask forces 64 letters, and a label of a host name has at most 63.
        schema = {"type": "string", "format": "hostname", "pattern": "^a{64}$"}
        for path, (fields, _) in ROUTES.items():
            body = fields | {"json_schema": schema, "max_tokens": 400}
            status, reply = post(self.server, path, body | {"stream": False})
            self.assertEqual(status, 500, path)
            self.assertIn("fails its JSON schema", str(reply["error"]))
            _, stream = self.server.ask(encode(path, body | {"stream": True}))
            self.assertIn(b"fails its JSON schema", stream, path)
            self.assertNotRegex(stream, rb'(finish|done)_reason": ?"')

    def test_the_library_keeps_metas(self):
        self.assertEqual(expected_text(), expected_text(temperature=0.6, top_k=0, top_p=0.9))

    def test_a_seed_of_minus_one_is_fresh_and_is_reported(self):
        for path in ROUTES:
            one, other = (ask(self.server, path, **LONG | {"seed": -1}) for _ in range(2))
            self.assertNotEqual(text_of(one), text_of(other), path)
            again = ask(self.server, path, **LONG | {"seed": one["seed"]})
            self.assertEqual(text_of(again), text_of(one), path)

    def test_only_a_plain_completion_ends_after_16_tokens(self):
        def length(path="/v1/completions", **fields):
            reply = ask(self.server, path, logit_bias={"70": 100}, **fields)
            return len(text_of(reply))

        self.assertEqual((length(), length(max_tokens=17), length(regex="g{30}")), (16, 17, 30))
        to_the_end = [length(min_tokens=20), length(ignore_eos=True), *map(length, [*ROUTES][1:])]
        self.assertEqual(to_the_end, [512 - len("user:Hi|>")] * 5)

    def test_beams_take_none(self):
        beams = {"num_beams": 2, "max_tokens": 5}
        expected = text_of(batch({"messages": MESSAGES, **beams}))
        for path in ROUTES:
            self.assertEqual(text_of(ask(self.server, path, **beams)), expected, path)


class Checkpoints(unittest.TestCase):
    def test_the_request_goes_before_the_checkpoint_and_that_before_the_api(self):
        stated = {"temperature": 1.7, "top_k": 9, "repetition_penalty": 1.5}
        model = make_chat_model(
            {"generation_config.json": json.dumps(stated | {"max_new_tokens": 21})}
        )
        with serve(model=model) as server:
            reply = ask(server, "/v1/completions", logit_bias={"70": 100})
            self.assertEqual(text_of(reply), "g" * 21)
            for path in "/v1/completions", "/api/chat":
                for asked in {}, {"temperature": 1, "top_k": 0}:
                    expected = expected_text(**ROUTES[path][1] | stated | asked)
                    self.assertEqual(text_of(ask(server, path, **LONG | asked)), expected, path)
            off = ask(server, "/api/chat", options={"repeat_last_n": 0}, **LONG)
            self.assertEqual(
                text_of(off), expected_text(**OLLAMA | stated | {"repetition_penalty": 1})
            )

    def test_messages_and_ids_reach_the_engine_as_written(self):
        template = "{% for m in messages %}{{ m.role }}{{ m | tojson }}{% endfor %}"
        model = make_chat_model({"chat_template.jinja": template})
        huge = 89014103211118510721
        calls = [
            {"function": {"name": "f", "arguments": given}} for given in ('{"a": 1}', {"a": huge})
        ]
        messages = [
            {"role": "developer", "content": "Be brief"},
            {"role": "User", "content": "Hi"},
            {"role": "assistant", "content": None, "tool_calls": calls},
            {"role": "function", "name": "f", "content": "1"},
        ]
        fields = {"messages": messages, "max_tokens": 30, "temperature": 0, "id": huge}
        expected = batch(fields, model)
        with serve(model=model) as server:
            for path in "/v1/chat/completions", "/api/chat":
                reply = ask(server, path, **fields)
                count = reply.get("prompt_eval_count") or reply["usage"]["prompt_tokens"]
                self.assertEqual((reply["id"], count), (huge, expected["prompt_tokens"]), path)
                self.assertEqual(text_of(reply), text_of(expected), path)

    def test_an_id_keeps_its_spelling(self):
        with serve() as server:
            for path in "/v1/completions", "/api/generate":
                body = b'{"prompt": "Hi", "max_tokens": 1, "stream": false, "id": [1.10, 1e2]}'
                _, reply = server.ask(encode(path, body))
                self.assertIn(b'"id":[1.10,1e2]', reply)
