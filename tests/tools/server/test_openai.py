"""The official OpenAI client. Expected values are transformers' or those of `cria batch`."""

import json
from typing import Literal

import jsonschema
import openai
import pydantic
from commands import EXPECTED
from openai.types.chat import ChatCompletionChunk
from serving import WithServer, batch, batch_text, post, token_ids

PROMPT = EXPECTED["prompt"]
MESSAGES = [{"role": "system", "content": "Be brief"}, {"role": "user", "content": "Héllo"}]
RENDERED = "system:Be brief|user:Héllo|>"
SAMPLED = {"max_tokens": 24, "seed": 7, "temperature": 1.5, "top_p": 0.9}


class WithClient(WithServer):
    FLAGS = ("--api-key", "sesame")

    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        url = f"{cls.server.url}/v1"
        cls.client = cls.enterClassContext(
            openai.OpenAI(base_url=url, api_key="sesame", max_retries=0)
        )

    def complete(self, prompt=PROMPT, **fields):
        return self.client.completions.create(model="any", prompt=prompt, **fields)

    def chat(self, messages=MESSAGES, **fields):
        return self.client.chat.completions.create(model="any", messages=messages, **fields)

    def assert_valid(self, reply):
        """The client builds its objects without checking them against its own types."""
        type(reply).model_validate(reply.to_dict(), strict=True)

    def assert_refused(self, call, *words, **fields):
        with self.subTest(fields), self.assertRaises(openai.BadRequestError) as caught:
            call(**fields)
        self.assertEqual(caught.exception.type, "invalid_request_error")
        for word in words:
            self.assertIn(word, caught.exception.body["message"])
        return caught.exception


class Completions(WithClient):
    def test_greedy_logprobs_and_usage_are_those_of_transformers(self):
        reply = self.complete(temperature=0, max_tokens=24, logprobs=2)
        self.assert_valid(reply)
        (choice,) = reply.choices
        self.assertEqual((reply.model, choice.finish_reason), ("tiny-chat", "length"))
        self.assertEqual(choice.text, batch_text(prompt=PROMPT, temperature=0, max_tokens=24))
        usage = reply.usage
        self.assertEqual((usage.prompt_tokens, usage.completion_tokens), (17, 24))
        self.assertEqual(usage.total_tokens, 41)
        found = choice.logprobs
        self.assertEqual(found.tokens[:3], ["\\", "bytes:\\xad", "5"])
        self.assertEqual(found.text_offset[:4], [17, 18, 18, 19])
        for i, top in enumerate(found.top_logprobs):
            best, second = top.values()
            self.assertEqual((top[found.tokens[i]], found.token_logprobs[i]), (best, best))
            self.assertAlmostEqual(best, EXPECTED["logprobs"][i], delta=0.003)
            self.assertAlmostEqual(best - second, EXPECTED["margins"][i], delta=0.005)

    def test_echo_scores_the_prompt(self):
        fields = {"echo": True, "logprobs": 0, "max_tokens": 0}
        (streamed,) = self.complete(EXPECTED["prompt_ids"], stream=True, **fields)
        for reply in self.complete(**fields), streamed:
            found = reply.choices[0].logprobs
            self.assertEqual((reply.choices[0].text, found.tokens), (PROMPT, list(PROMPT)))
            self.assertEqual(found.text_offset, list(range(17)))
            first, *rest = found.token_logprobs
            self.assertIsNone(first)
            for logprob, expected in zip(rest, EXPECTED["prompt_logprobs"], strict=True):
                self.assertAlmostEqual(logprob, expected, delta=0.003)

    def test_echo_tells_whether_each_token_was_the_likeliest(self):
        ids = EXPECTED["prompt_ids"]
        greedy = batch({"prompt": ids, "temperature": 0, "max_tokens": 6})["choices"][0]["tokens"]
        found = self.complete(ids + greedy, echo=True, logprobs=1, max_tokens=1).choices[0].logprobs
        self.assertIsNone(found.top_logprobs[0])
        pairs = zip(found.token_logprobs[1:-1], found.top_logprobs[1:-1], strict=True)
        likeliest = [logprob == max(top.values()) for logprob, top in pairs]
        self.assertEqual(likeliest[-6:], [True] * 6)
        self.assertIn(False, likeliest)

    def test_spellings_that_ask_for_nothing(self):
        plain = self.complete(**SAMPLED).choices[0].text
        for field in {"stop": ""}, {"stop": [""]}, {"logprobs": False}, {"top_k": -1}:
            self.assertEqual(self.complete(extra_body=field, **SAMPLED).choices[0].text, plain)

    def test_a_huge_reply_is_refused(self):
        self.assert_refused(self.complete, "11010048 logprobs", n=1024, logprobs=20, max_tokens=512)

    def test_several_prompts_with_several_choices_streamed_and_not(self):
        prompts = ["One", "Twö"]
        expected = [
            prompt + choice["text"]
            for prompt in prompts
            for choice in batch({"prompt": prompt, "n": 2, **SAMPLED})["choices"]
        ]
        self.assertEqual(len(set(expected)), 4)
        fields = {"n": 2, "echo": True, **SAMPLED}
        whole = self.complete([token_ids(prompt) for prompt in prompts], **fields)
        self.assertEqual([(c.index, c.text) for c in whole.choices], list(enumerate(expected)))

        *chunks, last = self.complete(
            prompts, stream=True, stream_options={"include_usage": True}, **fields
        )
        texts, reasons = [""] * 4, [None] * 4
        for (choice,) in (chunk.choices for chunk in chunks):
            self.assertIsNone(reasons[choice.index])
            texts[choice.index] += choice.text
            reasons[choice.index] = choice.finish_reason
        self.assertEqual((texts, reasons), (expected, [c.finish_reason for c in whole.choices]))
        self.assertEqual((last.choices, last.usage), ([], whole.usage))

    def test_streamed_logprobs_join_up(self):
        whole = self.complete(logprobs=3, **SAMPLED).choices[0].logprobs.to_dict()
        parts = [c.choices[0].logprobs for c in self.complete(logprobs=3, stream=True, **SAMPLED)]
        for name, column in whole.items():
            self.assertEqual([item for part in parts for item in getattr(part, name)], column)

    def test_each_option_reaches_the_engine(self):
        base = {"max_tokens": 40, "temperature": 0.7, "top_p": 1, "seed": 3}
        plain = self.complete(**base).choices[0].text
        for option in (
            {"frequency_penalty": 2},
            {"presence_penalty": -2},
            {"logit_bias": {"70": 100}},
            {"stop": next(letter for letter in plain[3:] if letter.isascii())},
            {"top_p": 0.1},
            {"seed": 2**64 - 1},
            {"top_k": 2},
            {"min_p": 0.8},
            {"repetition_penalty": 0.5},
        ):
            with self.subTest(option):
                text = self.complete(extra_body=base | option).choices[0].text
                self.assertEqual(text, batch_text(prompt=PROMPT, **base | option))
                self.assertNotEqual(text, plain)

    def test_values_that_only_openai_allows(self):
        for given, meant in ({"seed": -2}, {"seed": 2**64 - 2}), ({"top_p": 0}, {"top_k": 1}):
            text = self.complete(**SAMPLED | given).choices[0].text
            self.assertEqual(text, batch_text(prompt=PROMPT, **SAMPLED | meant))

    def test_the_reported_seed_repeats_a_reply(self):
        first = self.complete(max_tokens=20, temperature=2, extra_body={"id": "mine"})
        again = self.complete(max_tokens=20, temperature=2, seed=first.seed)
        self.assertEqual((first.id, first.choices), ("mine", again.choices))
        self.assertRegex(again.id, "^cmpl-[0-9a-f]{24}$")

    def test_usage_counts_cached_tokens(self):
        replies = [self.complete("z" * 40, max_tokens=1) for _ in range(2)]
        self.assertEqual([r.usage.prompt_tokens_details.cached_tokens for r in replies], [0, 32])

    def test_refusals(self):
        self.assert_refused(self.complete, "suffix", suffix="x")
        self.assert_refused(self.complete, "best_of", best_of=2, n=3)
        self.assert_refused(self.complete, "top_p", "1.5", top_p=1.5, stream=True)
        self.assert_refused(self.complete, "temprature", extra_body={"temprature": 1})
        self.assert_refused(self.complete, "stream_options.often", stream_options={"often": 1})
        self.assert_refused(self.complete, "513 prompts", prompt=["a"] * 513)
        self.assert_refused(self.complete, "empty", prompt=["a", ""])
        error = self.assert_refused(
            self.complete, "513", "maximum context length is 512", prompt="a" * 513
        )
        self.assertEqual(error.code, "context_length_exceeded")

    def test_a_failure_while_running_is_an_error_streamed_or_not(self):
        # By the 257th token, each of the 256 has been used.
        doomed = {"no_repeat_ngram_size": 1, "ignore_eos": True}
        with self.assertRaises(openai.InternalServerError) as whole:
            self.complete(extra_body=doomed)
        stream = self.complete(stream=True, extra_body=doomed)
        with self.assertRaises(openai.APIError) as streamed:
            list(stream)
        self.assertEqual((whole.exception.code, streamed.exception.code), ("numerical",) * 2)
        self.assertEqual(self.server.get("/health")[0], 200)
        metrics = self.server.metrics("Authorization: Bearer sesame\r\n")
        self.assertEqual(metrics['requests_total{outcome="failed"}'], 2)


class Chats(WithClient):
    def test_a_reply_continues_the_rendered_chat(self):
        reply = self.chat(n=2, **SAMPLED)
        self.assert_valid(reply)
        expected = batch({"prompt": RENDERED, "n": 2, **SAMPLED})["choices"]
        self.assertEqual(
            [(c.message.role, c.message.content, c.finish_reason) for c in reply.choices],
            [("assistant", c["text"], c["finish_reason"]) for c in expected],
        )

    def test_the_clients_own_accumulator_gives_the_unstreamed_reply(self):
        fields = {"n": 3, "logprobs": True, "top_logprobs": 2, "seed": 7, "temperature": 1.5}
        fields |= {"logit_bias": {"2": 4}, "stop": ["55"]}  # 2 is EOS
        whole = self.chat(**fields)
        with self.client.chat.completions.stream(
            model="any", messages=MESSAGES, stream_options={"include_usage": True}, **fields
        ) as stream:
            for event in stream:
                if event.type == "chunk":
                    ChatCompletionChunk.model_validate(event.chunk.to_dict(), strict=True)
            joined = stream.get_final_completion()

        def gist(reply):
            choices = [(c.message.content, c.finish_reason, c.logprobs) for c in reply.choices]
            return choices, reply.usage.total_tokens

        self.assertEqual(gist(joined), gist(whole))

    def test_logprobs_spell_the_text(self):
        reply = self.chat(logprobs=True, top_logprobs=3, **SAMPLED)
        self.assert_valid(reply)
        (expected,) = batch({"prompt": RENDERED, "logprobs": 3, **SAMPLED})["choices"]
        entries = reply.choices[0].logprobs.content
        self.assertEqual([entry.logprob for entry in entries], expected["logprobs"])
        self.assertEqual(
            [[top.logprob for top in entry.top_logprobs] for entry in entries],
            [[top["logprob"] for top in tops] for tops in expected["top_logprobs"]],
        )
        spelt = bytes(byte for entry in entries for byte in entry.bytes)
        self.assertEqual(spelt.decode(errors="replace"), expected["text"])

    def test_other_spellings_and_harmless_fields_change_nothing(self):
        parts = [{"type": "text", "text": "Héllo"}]
        reply = self.chat(
            [{"role": "developer", "content": "Be brief"}, {"role": "user", "content": parts}],
            max_completion_tokens=24,
            top_p=0.9,
            seed=7,
            temperature=1.5,
            user="someone",
            metadata={"a": "b"},
            store=False,
            tools=[],
            tool_choice="auto",
            parallel_tool_calls=True,
            logprobs=False,
            modalities=["text"],
            response_format={"type": "text"},
            extra_body={"unheard_of": None},
        )
        self.assertEqual(reply.choices[0].message.content, batch_text(prompt=RENDERED, **SAMPLED))
        self.assertIsNone(reply.choices[0].logprobs)

    def test_template_arguments_keep_their_order(self):
        extra = {"z": [1.5, None, {"y": 'é"', "b": True}], "a": {}}
        reply = self.chat(
            reasoning_effort="none",
            extra_body={"chat_template_kwargs": {"extra": extra}},
            **SAMPLED,
        )
        prompt = f"{RENDERED[:-1]}!{json.dumps(extra, ensure_ascii=False)}>"
        self.assertEqual(reply.usage.prompt_tokens, len(prompt.encode()))
        self.assertEqual(reply.choices[0].message.content, batch_text(prompt=prompt, **SAMPLED))

    def test_refusals(self):
        error = self.assert_refused(self.chat, "modalities", modalities=["text", "audio"])
        self.assertEqual((error.param, error.code), ("modalities", "unsupported_parameter"))
        self.assert_refused(self.chat, "tool_choice", tool_choice="required")
        self.assert_refused(self.chat, "top_logprobs", top_logprobs=2)
        self.assert_refused(self.chat, "top_logprobs", logprobs=True, top_logprobs=21)
        self.assert_refused(self.chat, "response_format.type", response_format={"type": "xml"})
        self.assert_refused(self.chat, "messages", messages=[])
        self.assert_refused(self.chat, "messages[0]", messages=["Hello"])
        image = {"type": "image_url", "image_url": {"url": "data:,"}}
        self.assert_refused(self.chat, "content", messages=[{"role": "user", "content": [image]}])


class Strategies(WithClient):
    def test_parse_gives_the_model_with_its_fields_in_order(self):
        class Answer(pydantic.BaseModel):
            sure: bool
            animal: Literal["llama", "alpaca"]

        for seed in range(4):
            (choice,) = self.client.chat.completions.parse(
                model="any", messages=MESSAGES, response_format=Answer, seed=seed
            ).choices
            self.assertIsInstance(choice.message.parsed, Answer)
            self.assertEqual(list(json.loads(choice.message.content)), ["sure", "animal"])

    def test_json_object_is_any_object(self):
        bias = dict.fromkeys(token_ids('":,}'), 4)
        fields = {"n": 8, "max_tokens": 400, "seed": 1, "logit_bias": bias}
        reply = self.chat(response_format={"type": "json_object"}, **fields)
        texts = [c.message.content for c in reply.choices if c.finish_reason == "stop"]
        for text in texts:
            jsonschema.validate(json.loads(text), {"type": "object"})
        self.assertTrue(any(json.loads(text) for text in texts), texts)

    def test_crias_own_constraints(self):
        chunks = self.complete(stream=True, extra_body={"regex": "[0-9]{3}-[a-f]{2}"})
        self.assertRegex("".join(c.choices[0].text for c in chunks), r"^[0-9]{3}-[a-f]{2}\Z")
        self.assert_refused(self.complete, "grammar", stream=True, extra_body={"grammar": "root ("})
        both = {"response_format": {"type": "json_object"}, "extra_body": {"json_schema": {}}}
        self.assert_refused(self.chat, "response_format and json_schema", **both)

    def test_beams_have_scores_and_may_be_fewer_than_asked_for(self):
        for more, count in ({"max_tokens": 6}, 3), ({"regex": "yes|no"}, 2):
            fields = {"num_beams": 4, "n": 3, **more}
            beams = batch({"prompt": RENDERED, **fields})["choices"]
            expected = [(beam["text"], beam["score"]) for beam in beams]
            self.assertEqual(len(expected), count)
            whole = self.chat(extra_body=fields)
            self.assertEqual([(c.message.content, c.score) for c in whole.choices], expected)
            parts = [chunk.choices[0] for chunk in self.chat(stream=True, extra_body=fields)]
            joined = [""] * count
            for part in parts:
                joined[part.index] += part.delta.content or ""
            scores = [part.score for part in parts if part.finish_reason]
            self.assertEqual(list(zip(joined, scores, strict=True)), expected)


class Models(WithClient):
    def test_any_name_is_the_one_model(self):
        (listed,) = self.client.models.list()
        self.assert_valid(listed)
        self.assertEqual(listed.id, "tiny-chat")
        self.assertEqual(self.client.models.retrieve("some/other"), listed)

    def test_errors_become_the_clients_exceptions(self):
        with self.assertRaises(openai.AuthenticationError) as caught:
            self.client.with_options(api_key="wrong").models.list()
        self.assertEqual(caught.exception.code, "invalid_api_key")
        with self.assertRaises(openai.NotFoundError):
            self.client.embeddings.create(model="any", input="text")
        self.assertEqual(post(self.server, "/v1/completions", {"prompt": "a"})[0], 401)
