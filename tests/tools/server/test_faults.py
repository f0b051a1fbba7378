"""Clients that go quiet, and a GPU that is lost. ctest names a library to preload for each."""

import json
import os
import unittest

from client import encode, receive
from commands import MODEL, run
from serving import ENDLESS, post, serve, serve_endless

PATH = "/v1/completions"
SHORT = {"prompt": "Hi", "max_tokens": 2}
PRELOAD = {
    "LD_PRELOAD": f"{os.environ['CRIA_PRELOAD']}:{os.environ.get('LD_PRELOAD', '')}",
    "ASAN_OPTIONS": "verify_asan_link_order=0",
}


class QuietClients(unittest.TestCase):
    def test_each_is_dropped_in_the_end_and_one_that_waits_for_us_is_not(self):
        # libfaketime makes the server's minute two seconds.
        with serve_endless(env=PRELOAD | {"FAKETIME": "+0 x30"}) as server:
            waiting = self.enterContext(server.send(encode(PATH, ENDLESS)))
            server.await_metrics(running_sequences=1)
            flood = ENDLESS | {"stream": True, "n": 32, "logprobs": 20}
            self.enterContext(server.send(encode(PATH, flood)))
            idle, in_line, in_head, in_body = (
                self.enterContext(server.send(encode(PATH, SHORT)[:end])) for end in (0, 9, 40, -1)
            )
            for connection in in_head, in_body:
                with receive(connection) as response:
                    error = json.load(response)["error"]
                    self.assertEqual((response.status, error["code"]), (408, "timeout"))
            self.assertEqual((idle.recv(1), in_line.recv(1)), (b"", b""))
            cancelled = {'requests_total{outcome="cancelled"}': 1}
            server.await_metrics(**cancelled, active_requests=1, running_sequences=1)
            waiting.close()
            server.await_idle()

    def test_a_stream_that_waits_is_kept_alive(self):
        with serve_endless("--max-batch", 1, env=PRELOAD | {"FAKETIME": "+0 x30"}) as server:
            self.enterContext(server.send(encode(PATH, ENDLESS)))
            server.await_metrics(running_sequences=1)
            chat = {"messages": [{"role": "user", "content": "Hi"}], "stream": True}
            streams = [
                (self.enterContext(server.send(encode(path, chat))), filler)
                for path, filler in (
                    ("/v1/chat/completions", b": keep-alive\n"),
                    ("/v1/messages", b"event: ping\n"),
                    ("/api/chat", b" "),
                )
            ]
            for connection, filler in streams:
                with receive(connection) as response:
                    seen = b""
                    while not seen.endswith(filler):
                        seen += response.read(1) or self.fail(seen)


class LostDevice(unittest.TestCase):
    def test_health_fails_from_the_first_request_that_meets_it(self):
        probe = run("cria", "generate", "-m", MODEL, "--device=cuda", "--max-tokens=1", "Hi")
        if probe.returncode != 0 and os.environ.get("CRIA_REQUIRE_CUDA") != "1":
            self.skipTest(probe.stderr)
        with serve(device="cuda", env=PRELOAD) as server:
            self.assertEqual(server.get("/health")[0], 200)
            for _ in range(2):
                status, reply = post(server, PATH, SHORT)
                self.assertEqual((status, reply["error"]["code"]), (500, "device"))
                self.assertIn("launch failure", reply["error"]["message"])
                self.assertEqual(server.get("/health")[0], 503)
            self.assertEqual(server.metrics()["active_requests"], 0)
            server.process.terminate()
            self.assertEqual(server.process.stdout.read().count("the engine has failed"), 1)
            self.assertEqual(server.process.wait(), 0)
