import json
import logging
import math
import os
import pickle
import re
import shutil
import tempfile
import threading
import unittest
from collections import deque
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from unittest import mock

from models import DATA, EXPECTED, GREEDY, ROOT, TINY, tiny

import cria

PROMPT, TOKENS = EXPECTED[0]["prompt"], EXPECTED[0]["tokens"][:8]


class Array:
    """Stands for an array or a scalar of NumPy's or PyTorch's."""

    def __init__(self, value):
        self.tolist = lambda: value


class Generating(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.engine = tiny()

    def test_gives_what_transformers_gives(self):
        result = self.engine.generate(PROMPT, **GREEDY, logprobs=2, echo=True)
        choice = result.choices[0]
        self.assertEqual((choice.tokens, choice.finish_reason), (TOKENS, "length"))
        self.assertEqual([top[0].token for top in choice.top_logprobs], TOKENS)
        self.assertIsNone(result.prompt_logprobs[0])
        for ours, theirs in zip(
            result.prompt_logprobs[1:], EXPECTED[0]["prompt_logprobs"], strict=True
        ):
            self.assertAlmostEqual(ours, theirs, delta=0.01)
        self.assertGreater(result.timings.total_seconds, 0)

    def test_a_list_of_ids_is_one_prompt(self):
        self.assertEqual(
            self.engine.generate(EXPECTED[0]["prompt_ids"], **GREEDY).choices[0].tokens, TOKENS
        )

    def test_an_array_or_any_sequence_counts_as_a_list(self):
        ids = EXPECTED[0]["prompt_ids"]
        for prompt in [Array(ids), [Array(one) for one in ids]]:
            self.assertEqual(self.engine.generate(prompt, **GREEDY).choices[0].tokens, TOKENS)
        for batch in [Array([ids, ids]), [Array(ids), Array(ids)], deque([PROMPT, PROMPT])]:
            results = self.engine.generate(batch, **GREEDY)
            self.assertEqual([one.choices[0].tokens for one in results], [TOKENS] * 2)
        result = self.engine.generate(PROMPT, **GREEDY, logit_bias={Array(5): Array(100.0)})
        self.assertEqual(result.choices[0].tokens[0], 5)

    def test_a_list_runs_as_one_batch_with_the_keywords_as_defaults(self):
        steps = self.engine.statistics().steps
        requests = [PROMPT, EXPECTED[0]["prompt_ids"], {"prompt": PROMPT, "max_tokens": 3}] * 10
        results = self.engine.generate(requests, **GREEDY)
        self.assertEqual(
            [one.choices[0].tokens for one in results], [TOKENS, TOKENS, TOKENS[:3]] * 10
        )
        self.assertLess(self.engine.statistics().steps - steps, 60)
        self.assertEqual(self.engine.generate([]), [])

    def test_a_list_reports_its_progress_and_may_be_cancelled(self):
        progress = []
        self.engine.generate(
            [PROMPT] * 3, **GREEDY, on_progress=lambda *both: progress.append(both)
        )
        self.assertEqual(progress[-1], (3, 3))
        [result] = self.engine.generate(
            [PROMPT], n=1000, ignore_eos=True, on_progress=lambda *_: False
        )
        self.assertEqual(result.choices[-1].finish_reason, "cancelled")
        self.assertRaises(TypeError, self.engine.generate, PROMPT, on_progress=print)

    def test_a_list_may_be_longer_than_the_queue(self):
        results = tiny(max_queue=2).generate([PROMPT] * 7, **GREEDY)
        self.assertEqual([one.choices[0].tokens for one in results], [TOKENS] * 7)

    def test_an_invalid_request_starts_none_and_one_that_fails_spares_the_rest(self):
        before = self.engine.statistics().prompt_tokens
        with self.assertRaisesRegex(cria.InvalidRequestError, "request 1: top_p"):
            self.engine.generate([PROMPT, {"prompt": PROMPT, "top_p": 2}])
        self.assertEqual(self.engine.statistics().prompt_tokens, before)
        nothing_left = {"prompt": "a", "allowed_token_ids": [5], "no_repeat_ngram_size": 1}
        failed, sound = self.engine.generate([nothing_left, PROMPT], **GREEDY)
        self.assertIsInstance(failed.error, cria.NumericalError)
        self.assertEqual((sound.error, sound.choices[0].tokens), (None, TOKENS))

    def test_an_id_comes_back_with_the_output(self):
        stream = self.engine.submit(PROMPT, **GREEDY, id="a")
        self.assertEqual((next(stream).id, stream.result().id), ("a", "a"))
        nothing_left = {"prompt": "a", "allowed_token_ids": [5], "no_repeat_ngram_size": 1}
        requests = [{"prompt": PROMPT, "id": [1]}, nothing_left | {"id": 2}, PROMPT]
        results = self.engine.generate(requests, **GREEDY)
        self.assertEqual([one.id for one in results], [[1], 2, None])

    def test_a_callback_sees_the_parts_and_may_cancel(self):
        parts = []
        self.engine.generate(PROMPT, **GREEDY, on_delta=parts.append)
        self.assertEqual([token for part in parts for token in part.tokens], TOKENS)
        result = self.engine.generate(PROMPT, n=1000, ignore_eos=True, on_delta=lambda _: False)
        self.assertEqual(result.choices[-1].finish_reason, "cancelled")

    def test_minus_infinity_bans_a_token(self):
        result = self.engine.generate(PROMPT, **GREEDY, logit_bias={TOKENS[0]: -math.inf, 0: 0})
        self.assertEqual(result.choices[0].tokens[0], EXPECTED[0]["runners_up"][0])

    def test_explains_a_token(self):
        explanation = self.engine.explain(PROMPT, count=3, top_k=2, top_p=1, temperature=1)
        self.assertEqual([one.cut_by for one in explanation.candidates], [None, None, "top_k"])
        likeliest = explanation.candidates[0].model_probability
        self.assertAlmostEqual(math.log(likeliest), EXPECTED[0]["logprobs"][0], delta=0.01)
        self.assertEqual(explanation.stages[-1].filter, "top_k")

    def test_errors_are_exceptions_with_their_data(self):
        with self.assertRaises(ValueError) as caught:
            self.engine.generate("a" * 600)
        error = pickle.loads(pickle.dumps(caught.exception))
        self.assertIsInstance(error, cria.InvalidRequestError)
        self.assertEqual(error.context_overflow, cria.ContextOverflow(600, 512))
        with self.assertRaises(cria.InvalidRequestError) as caught:
            self.engine.generate("a", temp=0)
        self.assertEqual(
            (caught.exception.code, caught.exception.parameter), ("invalid_request", "temp")
        )
        with self.assertRaisesRegex(TypeError, "of type bytes"):
            self.engine.generate(b"a")


class Loading(unittest.TestCase):
    def test_reports_progress_and_notices(self):
        progress, notices = [], []
        engine = tiny(
            kv_tokens=64, on_log=notices.append, on_progress=lambda *both: progress.append(both)
        )
        info = engine.info()
        self.assertEqual(progress[-1], (info.weight_bytes, info.weight_bytes))
        self.assertIn("the context is 64 tokens", notices[0])
        self.assertEqual(engine.status(), cria.Status(True, 0, None))

    def test_only_the_choice_of_a_device_is_no_warning(self):
        with self.assertLogs("cria", logging.INFO) as logs:
            cria.Engine(TINY, kv_tokens=64)
        levels = {record.message.split()[0]: record.levelno for record in logs.records}
        self.assertEqual((levels["using"], levels["the"]), (logging.INFO, logging.WARNING))

    def test_on_log_is_told_of_an_update_that_failed(self):
        class Hub(BaseHTTPRequestHandler):
            """It has a newer commit, and refuses its files."""

            def do_HEAD(self):
                self.send_response(200 if "/main/" in self.path else 403)
                self.send_header("X-Repo-Commit", "b" * 40)
                self.send_header("ETag", "c" * 40)
                self.send_header("Content-Length", "2")
                self.end_headers()

            def log_message(self, *_):
                pass

        server = self.enterContext(HTTPServer(("127.0.0.1", 0), Hub))
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        self.addCleanup(server.shutdown)
        home = Path(self.enterContext(tempfile.TemporaryDirectory()))
        cached = home / "hub" / "models--owner--tiny"
        shutil.copytree(TINY, cached / "snapshots" / ("a" * 40))
        (cached / "refs").mkdir()
        (cached / "refs" / "main").write_text("a" * 40)
        settings = {"HF_HOME": str(home), "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}"}
        notices = []
        with mock.patch.dict(os.environ, settings, clear=True):
            cria.Engine("owner/tiny", device="cpu", on_log=notices.append)
            with self.assertLogs("cria", logging.WARNING):
                cria.hub.preview("owner/tiny")
        self.assertIn("update failed", notices[0])

    def test_what_a_callback_raises_ends_the_load(self):
        with self.assertRaises(ZeroDivisionError):
            tiny(on_progress=lambda *_: 1 / 0)

    def test_failures_have_their_kinds(self):
        self.assertRaises(cria.NotFoundError, cria.Engine, "./absent")
        self.assertRaises(cria.InvalidOptionError, tiny, max_batch=0)
        self.assertRaises(cria.OutOfMemoryError, tiny, memory_budget=1000)
        self.assertRaises(cria.DeviceError, tiny, device="cuda:99")

    def test_an_estimate_says_what_the_engine_would(self):
        estimate = cria.estimate(TINY, device="cpu", threads=1, draft=TINY)
        self.assertTrue(estimate.fits)
        self.assertEqual(estimate.info.weight_bytes, tiny(draft=TINY).info().weight_bytes)
        self.assertIn(
            "memory_budget", cria.estimate(TINY, device="cpu", memory_budget=1000).problem
        )

    def test_a_closed_engine_refuses_and_its_tokenizer_lives_on(self):
        with tiny() as engine:
            stream = engine.submit(PROMPT, n=1000, ignore_eos=True)
        self.assertEqual(stream.result().choices[-1].finish_reason, "cancelled")
        self.assertRaisesRegex(ValueError, "closed", engine.generate, PROMPT)
        self.assertEqual(engine.tokenize(PROMPT), EXPECTED[0]["prompt_ids"])

    def test_a_tokenizer_loads_alone(self):
        template = "{% for m in messages %}<{{ m.content }}>{% endfor %}"
        tokenizer = cria.Tokenizer(TINY, chat_template=template)
        text = "a\0é"
        tokens = tokenizer.tokenize_plain(text)
        self.assertEqual(tokenizer.detokenize(tokens), text)
        self.assertEqual(b"".join(map(tokenizer.token_bytes, tokens)), text.encode())
        self.assertEqual(tokenizer.detokenize([]), "")
        self.assertEqual(tokenizer.render_chat([{"role": "user", "content": "Hi"}]).text, "<Hi>")
        self.assertFalse(cria.Tokenizer(TINY).has_chat_template())

    def test_embeds(self):
        engine = cria.Engine(DATA / "embedding" / "saved", device="cpu")
        case = json.loads((DATA / "embedding" / "last.json").read_text())["cases"][0]
        vectors = engine.embed(**case["request"]).vectors
        for ours, theirs in zip(vectors, case["vectors"], strict=True):
            self.assertLess(math.dist(ours, theirs), 0.01)
        self.assertEqual(engine.info().embedding.dimensions, len(vectors[0]))
        self.assertEqual(engine.embed(**case["request"], id=7).id, 7)


class Keywords(unittest.TestCase):
    def test_are_the_librarys(self):
        requests = (ROOT / "engine/api/request_keys.h").read_text()
        keys = re.findall(r'visit\("(\w+)"', requests)
        self.assertCountEqual(cria.Request.__annotations__, [*keys, "id"])
        reader = (ROOT / "engine/api/json_read.cpp").read_text()
        for kind, name in [(cria.EngineOptions, "options"), (cria.EmbeddingOptions, "request")]:
            self.assertCountEqual(
                kind.__annotations__.keys() - {"id"},
                re.findall(rf'read\("(\w+)", {name}\.', reader),
            )
