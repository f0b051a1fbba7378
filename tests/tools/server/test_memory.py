"""What a reply, and all requests together, may hold. Each server has a cap on its memory."""

import gzip
import json
import select
import unittest

from client import PATIENCE, encode, receive
from serving import ENDLESS, MIB, events, post, serve_capped

PATH = "/v1/completions"
SHORT = {"prompt": "Hi", "max_tokens": 2}


def code_of(answer):
    status, reply = answer
    return status, reply.get("error", {}).get("code")


class Replies(unittest.TestCase):
    def test_there_is_one_limit_whatever_fills_them(self):
        echoed = {"n": 1024, "max_tokens": 0, "echo": True}
        with serve_capped() as server:
            for body in (
                echoed | {"prompt": "a" * 131072, "return_token_ids": True},
                echoed | {"prompt": "a" * 131072, "return_token_ids": True, "stream": True},
                # This is found only while writing: each byte becomes the six of an escape.
                echoed | {"prompt": "\x01" * 30000},
            ):
                self.assertEqual(code_of(post(server, PATH, body)), (400, "reply_too_large"))
            reply = post(server, PATH, echoed | {"prompt": "a" * 10000})[1]
            self.assertEqual(len(reply["choices"]), 1024)

    def test_none_is_written_for_a_client_that_has_hung_up(self):
        large = {"prompt": [5] * 500, "max_tokens": 1, "n": 512, "echo": True, "logprobs": 2}
        with serve_capped() as server:
            connections = [server.send(encode(PATH, large)) for _ in range(12)]
            server.await_metrics(generated_tokens_total=12 * 512)
            for connection in connections:
                connection.close()
            self.assertGreater(server.await_idle()['requests_total{outcome="cancelled"}'], 0)

    def test_what_every_event_repeats_is_short(self):
        with serve_capped() as server:
            for path, key in (PATH, "id"), (PATH, "request_id"), ("/api/generate", "id"):
                status, reply = post(server, path, SHORT | {key: "x" * 1025})
                self.assertEqual(status, 400)
                self.assertIn(f"{key} is longer than 1024", str(reply))

    def test_a_list_of_prompts_does_not_multiply_its_options(self):
        stops = [f"{i:4096}" for i in range(256)]
        with serve_capped() as server:
            status, reply = post(server, PATH, SHORT | {"prompt": ["a"] * 512, "stop": stops})
            self.assertEqual((status, reply["error"]["param"]), (400, "prompt"))
            self.assertEqual(
                post(server, PATH, SHORT | {"prompt": ["a"] * 2, "stop": stops})[0], 200
            )


class Sum(unittest.TestCase):
    def test_bodies_that_never_end_hold_only_the_budget(self):
        unfinished = encode(PATH, b" " * 8 * MIB)[:-1]
        with serve_capped("--max-buffered", "64MiB") as server:
            waiting = [self.enterContext(server.send(unfinished)) for _ in range(100)]
            # Half of the budget has room for four.
            while len(waiting) > 4:
                refused = select.select(waiting, [], [], PATIENCE)[0][0]
                waiting.remove(refused)
                with receive(refused) as response:
                    self.assertEqual((response.status, response.headers["Retry-After"]), (429, "1"))
            self.assertEqual(post(server, PATH, SHORT)[0], 200)
            for connection in waiting:
                connection.close()
            padded = encode(PATH, json.dumps(SHORT).encode().ljust(8 * MIB))
            while (status := server.ask(padded)[0]) == 429:
                pass
            self.assertEqual(status, 200)

    def test_a_length_that_is_only_declared_holds_nothing(self):
        start = encode(PATH, b" " * 8 * MIB)[:1000]
        with serve_capped("--max-buffered", "64MiB") as server:
            for _ in range(200):
                self.enterContext(server.send(start))
            self.assertEqual(post(server, PATH, json.dumps(SHORT).encode().ljust(8 * MIB))[0], 200)

    def test_a_body_counts_as_it_is_once_decompressed(self):
        body = gzip.compress(json.dumps(SHORT).encode().ljust(MIB))
        with serve_capped("--max-buffered", "1MiB") as server:
            answer = post(server, PATH, body, "Content-Encoding: gzip\r\n")
            self.assertEqual(code_of(answer), (413, "request_too_large"))

    def test_an_output_cannot_outgrow_it_whether_or_not_it_is_read(self):
        large = ENDLESS | {"n": 64, "logprobs": 20, "max_tokens": 2000}
        with serve_capped("--max-buffered", "4MiB") as server:
            self.assertEqual(code_of(post(server, PATH, large)), (413, "request_too_large"))
            with server.send(encode(PATH, large | {"stream": True})) as unread:
                server.await_metrics(
                    prompt_tokens_total=2, running_sequences=0, waiting_sequences=0
                )
                with receive(unread) as response:
                    last = json.loads(events(response.read())[-1])
            self.assertEqual(last["error"]["code"], "request_too_large")
            self.assertEqual(server.await_idle()['requests_total{outcome="failed"}'], 2)

    def test_replies_count_until_they_are_taken(self):
        large = {"prompt": "a" * 30000, "n": 1024, "max_tokens": 0, "echo": True}  # 30 MB
        with serve_capped("--max-buffered", "100MiB") as server:
            with server.send(encode(PATH, large)) as slow, receive(slow) as response:
                self.assertEqual(code_of(post(server, PATH, large)), (429, "memory_full"))
                self.assertEqual(post(server, PATH, SHORT)[0], 200)
                self.assertEqual(len(json.load(response)["choices"]), 1024)
            self.assertEqual(post(server, PATH, large)[0], 200)
