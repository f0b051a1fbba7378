"""The keys of vLLM and llama.cpp, and the bodies of load testers. Expected values are those of
`cria batch`, given cria's own keys."""

import json
import unittest

from client import encode
from commands import PARITY
from serving import WithServer, batch, batch_text, events, make_chat_model, post, serve, token_ids

PATH = "/v1/completions"
CHAT = "/v1/chat/completions"
MESSAGES = [{"role": "user", "content": "Hi"}]
BASE = {"prompt": "Hi", "max_tokens": 40, "temperature": 1.5, "top_p": 1, "seed": 3}
CHAT_BASE = BASE | {"prompt": None, "messages": MESSAGES}
(A,), (B,) = token_ids("a"), token_ids("b")

# What each server takes for a key that is absent. Clients with a settings page send them all.
VLLM_DEFAULTS = json.loads("""{
  "use_beam_search": false, "best_of": 1, "top_k": -1, "min_p": 0, "repetition_penalty": 1,
  "length_penalty": 1, "stop_token_ids": [], "include_stop_str_in_output": false, "min_tokens": 0,
  "ignore_eos": false, "skip_special_tokens": true, "spaces_between_special_tokens": true,
  "truncate_prompt_tokens": null, "allowed_token_ids": null, "bad_words": [], "priority": 0,
  "prompt_logprobs": null, "structured_outputs": null, "guided_decoding_backend": "xgrammar",
  "return_token_ids": false, "vllm_xargs": {}, "session_id": "s", "stream_interval": 1,
  "echo": false, "continue_final_message": false, "include_reasoning": true, "stop": [],
  "routed_experts_prompt_start": 0, "return_mm_kwargs": true, "response_format": {}}""")
LLAMA_CPP_DEFAULTS = json.loads("""{
  "cache_prompt": true, "n_keep": 0, "n_discard": 0, "n_cmpl": 1, "n_indent": 0, "id_slot": -1,
  "dynatemp_range": 0, "dynatemp_exponent": 1, "top_n_sigma": -1, "xtc_probability": 0,
  "xtc_threshold": 0.1, "typical_p": 1, "typ_p": 1, "repeat_last_n": 64, "repeat_penalty": 1,
  "dry_multiplier": 0, "dry_base": 1.75, "dry_allowed_length": 2, "dry_penalty_last_n": -1,
  "dry_sequence_breakers": ["\\n"], "mirostat": 0, "mirostat_tau": 5, "mirostat_eta": 0.1,
  "adaptive_target": -1, "adaptive_decay": 0.9, "logit_bias": [], "n_probs": 0, "min_keep": 0,
  "grammar": "", "grammar_lazy": false, "lora": [], "timings_per_token": true, "stop": ["", ""],
  "post_sampling_probs": false, "return_progress": true, "reasoning_format": "auto",
  "t_max_predict_ms": -1, "speculative.n_max": 16, "backend_sampling": false,
  "samplers": ["penalties", "dry", "top_n_sigma", "top_k", "typ_p", "top_p", "min_p", "xtc",
               "temperature"]}""")


def text_of(choice):
    return choice["message"]["content"] if "message" in choice else choice["text"]


def ask(server, body, path=PATH):
    status, reply = post(server, path, body)
    assert status == 200, reply
    return reply


def stream(server, body, path=PATH):
    status, answer = server.ask(encode(path, body | {"stream": True}))
    assert status == 200, answer
    *chunks, done = events(answer)
    assert done == "[DONE]", done
    return [json.loads(chunk) for chunk in chunks]


class Keys(WithServer):
    def texts(self, body, path=PATH):
        return [text_of(choice) for choice in ask(self.server, body, path)["choices"]]

    def assert_means(self, given, meant):
        """On both routes, `given` does what cria's keys `meant` do, and that is something."""
        for path, base in (PATH, BASE), (CHAT, CHAT_BASE):
            with self.subTest(given, path=path):
                texts = self.texts(base | given, path)
                self.assertEqual(texts, [c["text"] for c in batch(base | meant)["choices"]])
                self.assertNotEqual(texts, self.texts(base, path))

    def test_every_default_changes_nothing(self):
        for path, base in (PATH, BASE), (CHAT, CHAT_BASE):
            for defaults in VLLM_DEFAULTS, LLAMA_CPP_DEFAULTS, {"length_penalty": 2}:
                self.assertEqual(self.texts(base | defaults, path), [batch_text(**base)])

    def test_vllms_keys(self):
        schema = {"enum": ["x", "y"]}
        forms = {
            "json": (schema, {"json_schema": schema}),
            "regex": ("[0-9]{5}", {"regex": "[0-9]{5}"}),
            "grammar": ('root ::= "q"+', {"grammar": 'root ::= "q"+'}),
            "choice": (["yes", "no"], {"regex": "yes|no"}),
        }
        for name, (value, meant) in forms.items():
            self.assert_means({f"guided_{name}": value}, meant)
            self.assert_means({"structured_outputs": {name: value}}, meant)
        any_object = {"json_schema": {"type": "object"}}
        self.assert_means({"structured_outputs": {"json_object": True}}, any_object)
        search = {"use_beam_search": True, "top_k": 5, "max_tokens": 6}
        greedy = {"temperature": 0, "max_tokens": 6}
        self.assert_means(search | {"n": 3}, greedy | {"n": 3, "num_beams": 3})
        self.assert_means(search | {"best_of": 4}, greedy | {"num_beams": 4})
        self.assert_means(search | {"length_penalty": 2}, greedy)
        for same in (
            {"allowed_token_ids": [A, B], "stop_token_ids": [B]},
            {"allowed_token_ids": [A, B], "bad_words": ["aa"]},
            {"allowed_token_ids": [A, B], "stop": "ab", "include_stop_str_in_output": True},
            {"truncate_prompt_tokens": 1},
        ):
            self.assert_means(same, same)

    def test_a_choice_is_text_and_no_pattern(self):
        for choice in "a|b", ".*", "[", "\\d", '^"é$\n', "(?=", "":
            self.assertEqual(self.texts(BASE | {"guided_choice": [choice]}), [choice])

    def test_llama_cpps_keys(self):
        self.assert_means({"n_predict": 5}, {"max_tokens": 5})
        self.assert_means({"n_cmpl": 2}, {"n": 2})
        long = {"max_tokens": 200, "ignore_eos": True}
        for given, window in ({}, 64), ({"repeat_last_n": 4}, 4), ({"repetition_penalty": 3}, 64):
            meant = {"repetition_penalty": 3, "penalty_window": window}
            self.assert_means(long | {"repeat_penalty": 3} | given, long | meant)
        biases = {"logit_bias": {A: 100, B: 100}}
        for given in [[A, 100], ["b", 100]], {"ab": 100}, [["ab", 50], [A, 50], [B, 50]]:
            self.assert_means({"logit_bias": given}, biases)
        self.assert_means({"logit_bias": [["ab", 100], [A, False]]}, {"logit_bias": {B: 100}})
        filters = {"top_k": 3, "top_p": 0.5}
        last = filters | {"temperature_last": True}
        self.assert_means(filters | {"samplers": "edskypmxt"}, last)
        self.assert_means(filters | {"samplers": ["temperature", "top_k"]}, {"top_k": 3})
        self.assert_means(filters | {"samplers": ["top_p"]}, {"top_p": 0.5, "temperature": 1})
        schema = {"enum": [1, 2]}
        format_ = {"type": "json_object", "schema": schema}
        self.assert_means({"response_format": format_}, {"json_schema": schema})

    def test_a_prompt_may_mix_ids_and_text(self):
        self.assertEqual(
            self.texts(BASE | {"prompt": [A, "Hi", B]}), self.texts(BASE | {"prompt": "aHib"})
        )

    def test_minus_one_is_no_limit(self):
        limits = [{key: -1} for key in ("max_tokens", "max_completion_tokens", "n_predict")]
        for limit in [*limits, {"n_predict": -2}]:
            body = {"prompt": "Hi", "logit_bias": {A: 100}} | limit
            self.assertEqual(self.texts(body), ["a" * 510])

    def test_continuations_are_scored_in_order_for_each_prompt(self):
        asked = {"continuations": [" yes", [A], " no"]}
        expected = [c for p in ("Hi", "Oh") for c in batch(asked | {"prompt": p})["choices"]]
        choices = ask(self.server, asked | {"prompt": ["Hi", "Oh"]})["choices"]
        self.assertEqual([choice["index"] for choice in choices], list(range(6)))
        for found, wanted in zip(choices, expected, strict=True):
            self.assertEqual((found["text"], found["score"]), (wanted["text"], wanted["score"]))
        status, reply = post(self.server, "/api/chat", {"messages": MESSAGES} | asked)
        self.assertEqual((status, reply["error"].split()[0]), (400, "continuations"))

    def test_the_last_message_may_be_continued_and_is_by_ollamas_route(self):
        chat = {"messages": [*MESSAGES, {"role": "assistant", "content": "One,"}], "max_tokens": 1}
        shown = chat | {"return_prompt_text": True, "continue_final_message": True}
        reply = post(self.server, "/v1/chat/completions", shown)[1]
        self.assertTrue(reply["prompt_text"].endswith("|assistant:One,"), reply)
        ollamas = post(self.server, "/api/chat", chat | {"stream": False})[1]
        self.assertEqual(ollamas["prompt_eval_count"], reply["usage"]["prompt_tokens"])

    def test_cache_prompt_false_computes_it_all(self):
        body = {"prompt": "y" * 40, "max_tokens": 1}
        usages = [
            ask(self.server, body | {"cache_prompt": on})["usage"] for on in (True, False, True)
        ]
        self.assertEqual([u["prompt_tokens_details"]["cached_tokens"] for u in usages], [0, 0, 32])

    def test_best_of_gives_the_likeliest(self):
        choices = batch(BASE | {"n": 6, "logprobs": 0})["choices"]
        ranked = sorted(choices, key=lambda c: -sum(c["logprobs"]) / len(c["logprobs"]))
        self.assertNotEqual(ranked[:2], choices[:2])
        reply = ask(self.server, BASE | {"n": 2, "best_of": 6})
        self.assertEqual(
            [(c["index"], c["text"], c["logprobs"]) for c in reply["choices"]],
            [(i, c["text"], None) for i, c in enumerate(ranked[:2])],
        )
        self.assertEqual(
            reply["usage"]["completion_tokens"], sum(len(c["tokens"]) for c in choices)
        )

    def test_ids_in_the_reply(self):
        for path, base, prompt in (PATH, BASE, "Hi"), (CHAT, CHAT_BASE, "user:Hi|>"):
            (expected,) = batch(base)["choices"]
            body = base | {"return_token_ids": True, "request_id": "mine"}
            for parts in [ask(self.server, body, path)], stream(self.server, body, path):
                holder = parts[0] if path == CHAT else parts[0]["choices"][0]
                self.assertEqual(holder["prompt_token_ids"], token_ids(prompt))
                ids = [id_ for part in parts for id_ in part["choices"][0]["token_ids"]]
                self.assertEqual(ids, expected["tokens"])
                self.assertRegex(parts[0]["id"], "cmpl-mine$")
        body = BASE | {"n_probs": 1, "return_tokens_as_token_ids": True}
        spelt = ask(self.server, body)["choices"][0]["logprobs"]["tokens"]
        self.assertEqual(spelt, [f"token_id:{id_}" for id_ in batch(BASE)["choices"][0]["tokens"]])

    def test_prompt_logprobs_are_apart_from_the_outputs(self):
        body = BASE | {"prompt": "Hello there", "max_tokens": 3}
        expected = batch(body | {"echo": True, "logprobs": 3})
        (choice,) = ask(self.server, body | {"prompt_logprobs": 3, "logprobs": 0})["choices"]
        self.assertEqual(choice["text"], expected["choices"][0]["text"])
        self.assertEqual([len(top) for top in choice["logprobs"]["top_logprobs"]], [1] * 3)
        self.assertIsNone(choice["prompt_logprobs"][0])
        for i, id_ in list(enumerate(token_ids(body["prompt"])))[1:]:
            found = choice["prompt_logprobs"][i]
            self.assertEqual(found[str(id_)]["logprob"], expected["prompt_logprobs"][i])
            ranks = [found[str(top["token"])]["rank"] for top in expected["prompt_top_logprobs"][i]]
            self.assertEqual(ranks, [1, 2, 3])

    def test_keys_for_the_template(self):
        template = "{{ messages[-1].content }}{{ documents[0].text }}{{ add_generation_prompt }}"
        template += "{{ enable_thinking }}"
        body = {
            "messages": [{"role": "assistant", "content": [{"type": "refusal", "refusal": "No"}]}],
            "documents": [{"text": "Doc"}],
            "add_generation_prompt": False,
            "reasoning": {"effort": "none"},
            "return_prompt_text": True,
            "max_tokens": 1,
        }
        with serve(model=make_chat_model({"chat_template.jinja": template})) as server:
            self.assertEqual(ask(server, body, CHAT)["prompt_text"], "NoDocFalseFalse")

    def test_what_cria_cannot_do_is_refused_by_name(self):
        refused = {
            "typical_p": 0.9,
            "dry_multiplier": 0.8,
            "xtc_probability": 0.5,
            "mirostat": 2,
            "top_n_sigma": 1,
            "samplers": ["top_p", "top_k"],
            "lora": [{"id": 0, "scale": 1}],
            "logprob_token_ids": [1],
            "chat_template": "{{ 1 }}",
            "guided_choice": [],
            "prompt_logprobs": 21,
            "best_of": 2000,
        }
        later = {"suffix": "a"}
        for key, value in (refused | later).items():
            status, reply = post(self.server, PATH, BASE | {key: value})
            self.assertEqual((status, reply.get("error", {}).get("param")), (400, key))
        for key, value in later.items():
            status, reply = post(self.server, "/api/chat", {"messages": MESSAGES, key: value})
            self.assertEqual((status, reply["error"].split()[0]), (400, key))
        for fields, words in (
            ({"best_of": 2, "stream": True}, "best_of cannot be streamed"),
            ({"repeat_penalty": 2, "repetition_penalty": 3}, "cannot differ"),
            ({"guided_regex": "a", "regex": "b"}, "cannot both"),
        ):
            self.assertIn(words, post(self.server, PATH, BASE | fields)[1]["error"]["message"])


class LoadTesters(WithServer):
    def test_each_gets_the_tokens_that_it_asks_for(self):
        usage = {"stream_options": {"include_usage": True}, "ignore_eos": True, "model": "m"}
        parts = [{"role": "user", "content": [{"type": "text", "text": "Hi"}]}]
        text = {"prompt": "Hi", "max_tokens": 30}
        for name, path, body in (
            ("vllm bench", PATH, text | {"repetition_penalty": 1.0, "logprobs": None}),
            ("vllm bench", CHAT, {"messages": parts, "max_completion_tokens": 30}),
            ("benchmark_serving", PATH, text | {"best_of": 1, "use_beam_search": False}),
            ("genai-perf", PATH, text | {"prompt": ["Hi"], "min_tokens": 30}),
            ("llmperf", CHAT, {"messages": [{"role": "system", "content": ""}, *MESSAGES]}),
        ):
            chunks = stream(self.server, {"max_tokens": 30} | body | usage, path)
            self.assertEqual(chunks[-1]["usage"]["completion_tokens"], 30, name)

    def test_guidellm_gets_usage_in_every_chunk(self):
        options = {"include_usage": True, "continuous_usage_stats": True}
        body = {"stream_options": options, "stop": None, "ignore_eos": True, "max_tokens": 3}
        body |= {"logit_bias": {A: 100}}
        for path, fields, prompt, counts in (
            (PATH, {"prompt": "Hi"}, 2, [1, 2, 3, 3]),
            (CHAT, {"messages": MESSAGES}, 9, [0, 1, 2, 3, 3, 3]),
        ):
            usages = [chunk["usage"] for chunk in stream(self.server, body | fields, path)]
            self.assertEqual(
                [(u["prompt_tokens"], u["completion_tokens"], u["total_tokens"]) for u in usages],
                [(prompt, count, prompt + count) for count in counts],
            )


def make_pieces_model():
    """A tokenizer like Llama 2's, which adds BOS and a space, and with few enough tokens."""
    tokenizer = json.loads((PARITY.parent / "tokenizer" / "metaspace.json").read_text())
    pieces = ["<unk>", "<s>", "</s>", "<m>", "▁", "▁a", "é", *"abc<>/:"]
    tokenizer["model"] |= {
        "vocab": {piece: id_ for id_, piece in enumerate(pieces)},
        "merges": [["▁", "a"]],
        "byte_fallback": False,
        "unk_token": "<unk>",
    }
    marker = tokenizer["added_tokens"][1] | {"id": 3, "content": "<m>", "rstrip": True}
    tokenizer["added_tokens"].append(marker)
    tokenizer["normalizer"] = {"type": "NFC"}
    template = "{% for m in messages %}{{ m.content }}:{% endfor %}"
    return make_chat_model(
        {"tokenizer.json": json.dumps(tokenizer), "chat_template.jinja": template}
    )


class SpecialTokens(unittest.TestCase):
    SPACE_A = 5

    @classmethod
    def setUpClass(cls):
        cls.server = cls.enterClassContext(serve(model=make_pieces_model()))

    def echo(self, prompt, **fields):
        body = {"prompt": prompt, "echo": True, "logprobs": 0, "max_tokens": 0} | fields
        (choice,) = ask(self.server, body)["choices"]
        found = choice["logprobs"]
        return choice["text"], list(zip(found["tokens"], found["text_offset"], strict=True))

    def test_each_token_has_its_spelling_and_its_place(self):
        bos = [("<s>", 0)]
        for prompt, expected in (
            ("ab</s>c a", [(" a", 0), ("b", 1), ("</s>", 2), ("c", 6), (" a", 7)]),
            ("<s>b", [("<s>", 0), ("b", 3)]),
            ("é<m> \n b", [(" ", 0), ("é", 0), ("<m>", 1), ("b", 7)]),
            ("ae\u0301b?c", [(" a", 0), ("é", 1), ("b", 3), ("<unk>", 4), ("c", 5)]),
        ):
            self.assertEqual(self.echo(prompt), (prompt, bos + expected))
            self.assertEqual(self.echo(prompt, add_special_tokens=False), (prompt, expected))

    def test_ids_are_echoed_with_their_special_tokens(self):
        expected = [("<s>", 0), (" a", 3), ("</s>", 5), (" a", 9)]
        self.assertEqual(self.echo([1, self.SPACE_A, 2, self.SPACE_A]), ("<s> a</s> a", expected))

    def test_a_generated_one_has_width_only_if_the_text_shows_it(self):
        fields = {"allowed_token_ids": [3], "max_tokens": 2, "echo": False}
        self.assertEqual(self.echo("a", **fields), ("", [("<m>", 1), ("<m>", 1)]))
        shown = self.echo("a", skip_special_tokens=False, **fields)
        self.assertEqual(shown, ("<m><m>", [("<m>", 1), ("<m>", 4)]))

    def test_a_reply_starts_without_a_space_on_every_route(self):
        body = {"allowed_token_ids": [self.SPACE_A], "max_tokens": 2, "stream": False}
        chat = body | {"messages": [{"role": "user", "content": "b"}]}
        body |= {"prompt": "b"}
        first = ask(self.server, body, "/api/generate")
        replies = [
            text_of(ask(self.server, chat, CHAT)["choices"][0]),
            text_of(ask(self.server, chat, "/api/chat")),
            first["response"],
            ask(self.server, body | {"context": first["context"]}, "/api/generate")["response"],
        ]
        self.assertEqual(replies, ["a a"] * 4)
        self.assertEqual(text_of(ask(self.server, body)["choices"][0]), " a a")
        self.assertEqual(
            ask(self.server, body | {"raw": True}, "/api/generate")["response"], " a a"
        )
