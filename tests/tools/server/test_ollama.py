"""The official Ollama client. Expected values are those of `cria batch`."""

import json

import jsonschema
import ollama
from commands import MODEL
from serving import (
    CHAT_MODEL,
    WithServer,
    batch,
    batch_text,
    make_chat_model,
    post,
    serve,
    token_ids,
)

OPTIONS = {"temperature": 0.7, "top_k": 10, "top_p": 0.95, "num_predict": 20, "seed": 5}
AS_CRIA = {"temperature": 0.7, "top_k": 10, "top_p": 0.95, "max_tokens": 20, "seed": 5}
MESSAGES = [{"role": "system", "content": "Be brief"}, {"role": "user", "content": "Hi"}]


def continuation(prompt, **more):
    return batch_text(prompt=prompt, **AS_CRIA | more)


class Ollama(WithServer):
    FLAGS = ("--model-name", "llama:tiny")

    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.client = cls.enterClassContext(ollama.Client(host=cls.server.url))

    def generate(self, prompt="Hi", options=None, **fields):
        options = OPTIONS | (options or {})
        return self.client.generate(model="llama3", prompt=prompt, options=options, **fields)

    def chat(self, messages=MESSAGES, **fields):
        return self.client.chat(model="llama3", messages=messages, options=OPTIONS, **fields)

    def test_generate_streamed_and_not(self):
        (expected,) = batch({"prompt": "user:Hi|>", **AS_CRIA})["choices"]
        whole = self.generate()
        *parts, last = self.generate(stream=True)
        self.assertEqual(whole.response, expected["text"])
        self.assertEqual("".join(part.response for part in [*parts, last]), expected["text"])
        self.assertEqual({part.done for part in parts}, {False})
        for end in whole, last:
            self.assertEqual((end.model, end.done, end.done_reason), ("llama:tiny", True, "length"))
            self.assertEqual((end.prompt_eval_count, end.eval_count), (9, 20))
            self.assertEqual(end.context, token_ids("user:Hi|>") + expected["tokens"])
            self.assertEqual(end.total_duration, end.prompt_eval_duration + end.eval_duration)
            self.assertRegex(end.created_at, r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z$")

    def test_chat_streamed_and_not(self):
        expected = continuation("system:Be brief|user:Hi|>")
        message = self.chat().message
        self.assertEqual((message.role, message.content), ("assistant", expected))
        self.assertEqual("".join(p.message.content for p in self.chat(stream=True)), expected)

    def test_a_stream_is_the_default(self):
        body = b'{"prompt": "Hi", "options": {"num_predict": 9, "logit_bias": {"70": 100}}}'
        head = b"POST /api/generate HTTP/1.1\r\nContent-Length: %d\r\n\r\n" % len(body)
        self.assertEqual(len(self.server.ask(head + body)[1].splitlines()), 10)

    def test_unicode_line_ends_do_not_split_a_stream(self):
        bias = dict.fromkeys(token_ids("\x85"), 10000)
        options = {"logit_bias": bias, "temperature": 100}
        text = "".join(part.response for part in self.generate(options=options, stream=True))
        self.assertIn("\x85", text)
        self.assertEqual(text, self.generate(options=options).response)

    def test_what_the_model_is_given(self):
        empty_turn = [{"role": "user", "content": ""}]
        for text, prompt in (
            (self.generate(system="Be brief").response, "system:Be brief|user:Hi|>"),
            (self.generate(raw=True, think=False).response, "Hi"),
            (self.generate(think=False, keep_alive="5m").response, "user:Hi|!>"),
            (self.generate(context=token_ids("Before")).response, "Before|user:Hi|>"),
            (self.chat(empty_turn).message.content, "user:|>"),
        ):
            self.assertEqual(text, continuation(prompt), prompt)

    def test_a_context_is_the_chat_so_far(self):
        # The tokenizer's EOS, which the model's config does not name.
        (end,) = token_ids("~")
        tokenizer = json.loads((CHAT_MODEL / "tokenizer.json").read_text())
        tokenizer["added_tokens"] = [{"id": end, "content": "~", "special": True}]
        # One token for "gh", in place of a byte that the test does not use.
        vocabulary = tokenizer["model"]["vocab"]
        gh = vocabulary["gh"] = vocabulary.pop("Z")
        files = {
            "tokenizer.json": json.dumps(tokenizer),
            "tokenizer_config.json": '{"eos_token": "~"}',
            "chat_template.jinja": "{% if messages[0].role != 'system' %}system:Usual~;{% endif %}"
            "{% for m in messages %}{{ m.role }}:{{ m.content }}~;{% endfor %}assistant:",
        }
        with serve(model=make_chat_model(files)) as server, ollama.Client(server.url) as client:
            for system, opening in (None, "Usual"), ("Mine", "Mine"):
                context, text = None, f"system:{opening}"
                for options, reply in (
                    ({"logit_bias": {token_ids("g")[0]: 100}, "num_predict": 2}, "gg"),
                    ({"logit_bias": {end: 100}}, ""),
                    ({"logit_bias": {gh: 100}, "stop": ["h"]}, "g"),
                ):
                    fields = {"system": system, "context": context, "options": OPTIONS | options}
                    context = client.generate("x", "Hi", **fields).context
                    text += f"~;user:Hi~;assistant:{reply}"
                    self.assertEqual(context, token_ids(text), text)
            fields = {"system": "New", "context": context, "options": {"logit_bias": {end: 100}}}
            text += "~;system:New~;user:Hi~;assistant:"
            self.assertEqual(client.generate("x", "Hi", **fields).context, token_ids(text))

    def test_a_model_with_no_template_gets_the_prompt_as_it_is(self):
        with serve(model=MODEL) as server, ollama.Client(host=server.url) as client:
            reply = client.generate(model="x", prompt="Hi", options=OPTIONS)
            self.assertEqual((reply.model, reply.response), ("tiny_llama", continuation("Hi")))
            reply = client.chat(model="x", messages=MESSAGES, options=OPTIONS)
            self.assertEqual(reply.message.content, continuation("Be brief\n\nHi"))
            status, refusal = post(server, "/v1/chat/completions", {"messages": MESSAGES})
            self.assertEqual(status, 400)
            self.assertIn("no chat template", refusal["error"]["message"])
            call = {"role": "assistant", "tool_calls": [{"function": {"name": "f"}}]}
            status, refusal = post(server, "/api/chat", {"messages": [*MESSAGES, call]})
            self.assertEqual(status, 400)
            self.assertIn("messages[2].tool_calls", refusal["error"])
            with self.assertRaisesRegex(ollama.ResponseError, "tools is not supported"):
                client.chat("x", MESSAGES, tools=[{"function": {"name": "f"}}])
            self.assertEqual(client.show("x").capabilities, ["completion"])

    def test_a_message_spells_no_special_token_to_a_model_with_no_template(self):
        tokenizer = json.loads((MODEL / "tokenizer.json").read_text())
        vocabulary = tokenizer["model"]["vocab"]
        end = vocabulary["<end>"] = vocabulary.pop("Z")
        tokenizer["added_tokens"] = [{"id": end, "content": "<end>", "special": True}]
        folder = make_chat_model({"tokenizer.json": json.dumps(tokenizer)})
        (folder / "chat_template.jinja").unlink()
        with serve(model=folder) as server, ollama.Client(server.url) as client:
            raw = client.generate("x", "<end>", raw=True, options=OPTIONS)
            chat = client.chat("x", [{"role": "user", "content": "<end>"}], options=OPTIONS)
            plain = client.generate("x", "<end>", options=OPTIONS)
        self.assertEqual([reply.prompt_eval_count for reply in (raw, chat, plain)], [1, 5, 5])

    def test_suffix_here_and_in_completions(self):
        tokenizer = json.loads((MODEL / "tokenizer.json").read_text())
        vocabulary = tokenizer["model"]["vocab"]
        names = {"X": "<fim_prefix>", "Y": "<fim_suffix>", "Z": "<fim_middle>"}
        vocabulary.update({name: vocabulary.pop(letter) for letter, name in names.items()})
        tokenizer["added_tokens"] = [
            {"id": vocabulary[name], "content": name, "special": True} for name in names.values()
        ]
        model = make_chat_model({"tokenizer.json": json.dumps(tokenizer)})
        with serve(model=model) as server, ollama.Client(server.url) as client:
            self.assertIn("insert", client.show("x").capabilities)
            for prompt in "a", "":
                request = {"prompt": token_ids(f"X{prompt}YbZ"), **AS_CRIA}
                request["stop_token_ids"] = token_ids("XYZ")
                text = batch(request, model)["choices"][0]["text"]
                self.assertEqual(client.generate("x", prompt, "b", options=OPTIONS).response, text)
                body = {"prompt": prompt, "suffix": "b", **AS_CRIA}
                self.assertEqual(
                    post(server, "/v1/completions", body)[1]["choices"][0]["text"], text
                )

    def test_options_take_crias_names(self):
        defaults = {"num_ctx": 2048, "mirostat": 0, "mirostat_tau": 5.0, "tfs_z": 1.0}
        for given, meant in (
            ({"repeat_last_n": 64, "num_gpu": 99, **defaults}, {}),
            ({"draft_num_predict": 4, "warmth": 1, "stream": True, "id": 1}, {}),
            ({"seed": -2}, {"seed": 2**64 - 2}),
            ({"top_k": -1}, {"top_k": 0}),
            ({"num_predict": -1, "stop": ["e"]}, {"max_tokens": 503, "stop": ["e"]}),
            ({"no_repeat_ngram_size": 1}, {"no_repeat_ngram_size": 1}),
        ):
            with self.subTest(given):
                text = self.generate(options=given).response
                self.assertEqual(text, continuation("user:Hi|>", **meant))

    def test_repeat_last_n_is_the_window_of_every_penalty(self):
        prompt = "The quick brown fox jumps over the lazy dog. " + "0123456789" * 7
        for name, crias_name, value in (
            ("repeat_penalty", "repetition_penalty", 0.3),
            ("frequency_penalty", "frequency_penalty", -0.5),
            ("presence_penalty", "presence_penalty", -3),
        ):
            texts = set()
            for given, window in (None, 64), (64, 64), (8, 8), (-1, 512), (0, None):
                options = {name: value, "repeat_last_n": given}
                meant = {crias_name: value, "penalty_window": window} if window else {}
                text = self.generate(prompt, options, raw=True).response
                self.assertEqual(text, continuation(prompt, **meant), options)
                texts.add(text)
            self.assertEqual(len(texts), 4, name)

    def test_logprobs(self):
        (expected,) = batch({"prompt": "user:Hi|>", "logprobs": 2, **AS_CRIA})["choices"]
        whole = self.generate(logprobs=True, top_logprobs=2).logprobs
        self.assertEqual([entry.logprob for entry in whole], expected["logprobs"])
        self.assertEqual({len(entry.top_logprobs) for entry in whole}, {2})
        parts = self.generate(logprobs=True, top_logprobs=2, stream=True)
        self.assertEqual([entry for part in parts for entry in part.logprobs or ()], whole)

    def test_format(self):
        properties = {"z": {"type": "boolean"}, "a": {"enum": [1, "two"]}}
        schema = {"type": "object", "properties": properties, "required": ["z", "a"]}
        schema["additionalProperties"] = False
        value = json.loads(self.generate(format=schema, options={"num_predict": 99}).response)
        jsonschema.validate(value, schema)
        self.assertEqual(list(value), ["z", "a"])
        expected = continuation("system:Be brief|user:Hi|>", json_schema={"type": "object"})
        self.assertEqual(self.chat(format="json").message.content, expected)
        self.assertTrue(expected.startswith("{"), expected)

    def test_an_empty_request_asks_for_a_load(self):
        for reply in self.generate(""), self.chat([]), *self.generate("", stream=True):
            self.assertEqual((reply.done, reply.done_reason), (True, "load"))

    def test_the_model_is_listed_and_shown(self):
        (listed,) = self.client.list().models
        self.assertEqual((listed.model, listed.details.quantization_level), ("llama:tiny", "F16"))
        self.assertRegex(listed.digest, "^[0-9a-f]{64}$")
        self.assertEqual(self.client.ps().models[0].context_length, 512)
        shown = self.client.show("any")
        self.assertEqual(shown.modelinfo[f"{shown.details.family}.context_length"], 512)
        self.assertEqual(shown.capabilities, ["completion", "tools"])

    def test_unknown_keys_are_ignored_and_options_go_before_the_body(self):
        body = {"prompt": "Hi", "stream": False, "runner": "x", "top_k": 1, "options": OPTIONS}
        reply = post(self.server, "/api/generate", body)[1]
        self.assertEqual(reply["response"], continuation("user:Hi|>"))

    def test_the_version_is_one_that_editors_accept(self):
        version = json.loads(self.server.get("/api/version")[1])["version"]
        self.assertGreaterEqual([int(part) for part in version.split(".")], [0, 6, 4])

    def test_a_chat_that_outgrows_the_context_goes_on_unless_truncate_is_false(self):
        exchange = [{"role": "user", "content": "a" * 90}, {"role": "assistant", "content": "b"}]
        body = {"messages": MESSAGES[:1] + exchange * 20 + MESSAGES[1:], "options": OPTIONS}
        status, reply = post(self.server, "/api/chat", body | {"stream": False})
        self.assertEqual(status, 200)
        kept = body["messages"][1 + reply["dropped_messages"] :]
        self.assertEqual(
            reply["message"]["content"], self.chat(MESSAGES[:1] + kept).message.content
        )
        self.assertEqual(post(self.server, "/api/chat", body | {"truncate": False})[0], 400)

    def test_refusals(self):
        with_image = [{"role": "user", "content": "Hi", "images": [b"png"]}]
        for word, call in (
            ("exceeds the context length", lambda: self.generate("a" * 512)),
            ("messages[0].images", lambda: self.chat(with_image)),
            ("think", lambda: self.generate(raw=True, think=True)),
            ("images", lambda: self.generate(images=[b"png"])),
            ("suffix", lambda: self.generate(suffix="x")),
            ("template", lambda: self.generate(template="{{ .Prompt }}")),
            ("raw", lambda: self.generate(raw=True, system="x")),
            ("options.mirostat", lambda: self.generate(options={"mirostat": 2})),
            ("options.num_predict", lambda: self.generate(options={"num_predict": 1.5})),
            ("last_n", lambda: self.generate(options={"repeat_penalty": 2, "repeat_last_n": -2})),
            ("n is not", lambda: self.generate(options={"n": 2})),
            ("top_p", lambda: list(self.generate(options={"top_p": 2}, stream=True))),
        ):
            with self.subTest(word), self.assertRaises(ollama.ResponseError) as caught:
                call()
            self.assertEqual(caught.exception.status_code, 400)
            self.assertIn(word, caught.exception.error)

    def test_values_of_the_wrong_type(self):
        for key, value in ("stream", "yes"), ("context", 1), ("format", 1), ("options", []):
            status, refusal = post(self.server, "/api/generate", {"prompt": "Hi", key: value})
            self.assertEqual(status, 400)
            self.assertIn(f"{key} must be", refusal["error"])

    def test_a_failure_in_a_stream_is_raised(self):
        doomed = {"no_repeat_ngram_size": 1, "ignore_eos": True, "num_predict": -1}
        stream = self.generate(options=doomed, stream=True)
        next(stream)
        with self.assertRaises(ollama.ResponseError):
            list(stream)
