"""The official OpenAI and Ollama clients. Expected vectors are sentence-transformers'."""

import base64
import json
import math
import struct
import unittest

import ollama
import openai
from commands import MODEL, PARITY, failure_line, run
from serving import WithServer, post, serve

EMBEDDER = PARITY.parent / "embedding" / "saved"
PLAIN, QUERY, SHORTENED, CUT = json.loads((EMBEDDER.parent / "last.json").read_text())["cases"]
TEXTS = PLAIN["request"]["input"]
TOO_LONG = CUT["request"]["input"]


def dot(a, b):
    return sum(x * y for x, y in zip(a, b, strict=True))


class Embeddings(WithServer):
    FLAGS = ("--embedding-model", EMBEDDER)

    def setUp(self):
        self.openai = openai.OpenAI(base_url=f"{self.server.url}/v1", api_key="a", max_retries=0)
        self.addCleanup(self.openai.close)
        self.ollama = ollama.Client(host=self.server.url)

    def expect(self, vectors, case):
        for found, expected in zip(vectors, case["vectors"], strict=True):
            self.assertAlmostEqual(dot(found, found), 1, places=5)
            self.assertGreater(dot(found, expected) / math.hypot(*expected), 0.9999)

    def create(self, **keys):
        return self.openai.embeddings.create(model="any", **keys)

    def test_openais_client_gets_the_same_floats_in_both_encodings(self):
        reply = self.create(input=TEXTS)  # which asks for base64, and decodes it
        self.expect([item.embedding for item in reply.data], PLAIN)
        self.assertEqual([item.index for item in reply.data], [0, 1, 2, 3])
        tokens = sum(len(text.encode()) + 2 for text in TEXTS)
        self.assertEqual((reply.usage.prompt_tokens, reply.usage.total_tokens), (tokens, tokens))
        self.assertEqual(reply.model, "saved")

        floats = self.create(input=TEXTS[0], encoding_format="float").data[0].embedding
        packed = self.create(input=TEXTS[0], encoding_format="base64").data[0].embedding
        self.assertEqual(base64.b64decode(packed, validate=True), struct.pack("<40f", *floats))

    def test_prompts_dimensions_and_cutting_reach_the_engine(self):
        for case in QUERY, SHORTENED, CUT:
            extra = dict(case["request"])
            reply = self.create(input=extra.pop("input"), extra_body=extra)
            self.expect([item.embedding for item in reply.data], case)
            self.expect(post(self.server, "/api/embed", case["request"])[1]["embeddings"], case)

    def test_ids_are_one_input_or_several(self):
        text = self.create(input="!").data[0].embedding
        ids = [256, 0, 257]
        self.assertEqual([item.embedding for item in self.create(input=ids).data], [text])
        self.assertEqual([item.embedding for item in self.create(input=[ids] * 2).data], [text] * 2)

    def test_ollamas_client_embeds(self):
        reply = self.ollama.embed(model="any", input=TEXTS, options={"num_ctx": 9}, keep_alive=0)
        self.expect(reply.embeddings, PLAIN)
        self.assertEqual(reply.prompt_eval_count, self.create(input=TEXTS).usage.prompt_tokens)
        self.assertEqual(len(self.ollama.embed("any", "a", dimensions=8).embeddings[0]), 8)
        self.assertEqual(self.ollama.embed("any").embeddings, [])

        raw = self.ollama.embeddings(model="any", prompt=TEXTS[0]).embedding
        self.assertGreater(math.hypot(*raw), 2)
        self.assertAlmostEqual(dot(raw, reply.embeddings[0]), math.hypot(*raw), places=4)

    def test_a_long_text_is_refused_by_openais_route_and_cut_by_ollamas(self):
        with self.assertRaises(openai.BadRequestError) as caught:
            self.create(input=TOO_LONG[::-1])
        error = caught.exception
        self.assertEqual((error.code, error.param), ("context_length_exceeded", "input[1]"))
        cut = self.create(input=TOO_LONG[0], extra_body={"truncate_prompt_tokens": -1})
        self.assertEqual(cut.usage.prompt_tokens, 176)
        self.assertEqual(self.ollama.embed("any", TOO_LONG[0]).prompt_eval_count, 176)
        with self.assertRaisesRegex(ollama.ResponseError, "exceeds the context length"):
            self.ollama.embed("any", TOO_LONG[0], truncate=False)

    def test_a_reply_lists_the_texts_that_were_cut(self):
        long, short = TOO_LONG
        for path, body, cut in [
            ("/api/embed", {"input": [long, short, long]}, [0, 2]),
            ("/api/embed", {"input": short}, None),
            ("/api/embeddings", {"prompt": long}, [0]),
            ("/api/embeddings", {"prompt": short}, None),
            ("/v1/embeddings", {"input": [short, long], "truncate": True}, [1]),
        ]:
            status, reply = post(self.server, path, body)
            self.assertEqual((status, reply.get("truncated")), (200, cut), path)

    def test_a_fault_is_a_400_that_names_its_key(self):
        for key, body in [
            ("input", {}),
            ("input", {"input": []}),
            ("input[0]", {"input": [[258]]}),
            ("dimensions", {"input": "a", "dimensions": 2**30}),
            ("encoding_format", {"input": "a", "encoding_format": "int8"}),
            ("truncate_prompt_tokens", {"input": "a", "truncate_prompt_tokens": 5}),
            ("stream", {"input": "a", "stream": True}),
            ("input", {"input": ["a"] * 200, "prompt": "b" * 60_000, "truncate": True}),
            ("input", {"input": ["a"] * 700_000}),
        ]:
            status, reply = post(self.server, "/v1/embeddings", body)
            self.assertEqual((status, reply["error"]["param"]), (400, key), reply)

    def test_both_models_are_listed_and_the_other_still_generates(self):
        names = ["tiny-chat", "saved"]
        self.assertEqual([model.id for model in self.openai.models.list()], names)
        self.assertEqual([model.model for model in self.ollama.list().models], names)
        self.assertEqual(self.ollama.show("saved").capabilities, ["embedding"])
        self.assertIn("completion", self.ollama.show("any").capabilities)
        self.assertEqual(post(self.server, "/v1/completions", {"prompt": "a"})[0], 200)


class OtherServers(unittest.TestCase):
    def test_the_main_model_may_be_the_embedding_one(self):
        with serve(model=EMBEDDER, context=64) as server:
            status, reply = post(server, "/api/embed", {"input": TEXTS[0]})
            self.assertGreater(dot(reply["embeddings"][0], PLAIN["vectors"][0]), 0.9999)
            status, reply = post(server, "/v1/completions", {"prompt": "a"})
            self.assertEqual(status, 400)
            self.assertIn("embedding model", reply["error"]["message"])

    def test_a_model_that_does_not_embed_is_refused(self):
        done = run("cria", "serve", "-m", MODEL, "--port=0", "--embedding-model", MODEL)
        self.assertIn("is not an embedding model", failure_line(self, done))
