"""Many clients, rude clients and stopping. Each step waits for a state, never for a time."""

import json
import select
import signal
import time
import unittest
from unittest import mock

import load
from client import Server, encode, receive
from commands import BIN, MODEL
from serving import ENDLESS, SANITIZED, batch_text, events, post, serve, serve_capped, serve_endless
from soak import is_clean, soak

PATH = "/v1/completions"
SHORT = {"prompt": "A secret", "max_tokens": 8, "temperature": 0}
TEXT = batch_text(**SHORT)


def streamed_text(response):
    *chunks, done = events(response.read())
    assert done == "[DONE]", done
    return "".join(json.loads(chunk)["choices"][0]["text"] for chunk in chunks)


class Load(unittest.TestCase):
    def start(self, server, body):
        return self.enterContext(server.send(encode(PATH, body)))

    def response(self, connection):
        return self.enterContext(receive(connection))

    def test_hanging_up_frees_a_request_running_or_queued_streamed_or_not(self):
        with serve_endless("--max-batch", 1) as server:
            for stream in False, True:
                running = self.start(server, ENDLESS | {"stream": stream})
                server.await_metrics(running_sequences=1)
                queued = self.start(server, ENDLESS | {"stream": stream, "prompt": ["a", "b"]})
                server.await_metrics(waiting_sequences=2, active_requests=3)
                queued.close()
                server.await_metrics(active_requests=1, running_sequences=1, waiting_sequences=0)
                running.close()
                metrics = server.await_idle()
            self.assertEqual(metrics['requests_total{outcome="cancelled"}'], 4)

    def test_a_hang_up_is_seen_behind_a_pipelined_request(self):
        with serve_endless() as server:
            connection = self.start(server, ENDLESS)
            server.await_metrics(running_sequences=1)
            connection.sendall(encode(PATH, SHORT))
            server.await_metrics(running_sequences=1)  # by now the server has seen those bytes
            connection.close()
            server.await_idle()

    def test_the_threads_do_not_grow_with_the_connections(self):
        with serve_endless("--max-batch", 4) as server:
            post(server, PATH, SHORT)
            threads = server.status("Threads")
            for stream in [False, True] * 100:
                self.start(server, ENDLESS | {"stream": stream})
            for data in [b"", b"GET /hea", encode(PATH, SHORT)[:-1]] * 50:
                self.enterContext(server.send(data))
            server.await_metrics(active_requests=200)
            self.assertGreater(server.sockets(), 350)
            self.assertEqual(server.status("Threads"), threads)

    def test_a_full_queue_refuses_more_and_then_serves_everyone(self):
        with serve_endless("--max-batch", 1, "--max-queue", 101) as server:
            blocker = self.start(server, ENDLESS)
            server.await_metrics(running_sequences=1)
            waiting = [self.start(server, SHORT | {"stream": True}) for _ in range(100)]
            server.await_metrics(waiting_sequences=100)
            refusal = self.response(self.start(server, SHORT))
            self.assertEqual((refusal.status, refusal.headers["Retry-After"]), (429, "1"))
            self.assertEqual(json.load(refusal)["error"]["code"], "queue_full")
            self.assertEqual(post(server, "/api/chat", b"not even parsed")[0], 429)
            self.assertEqual(server.ask(encode(PATH, SHORT)[:-1])[0], 429)
            self.assertEqual(server.get("/health"), (200, b'{"status":"ok"}'))
            blocker.close()
            self.assertEqual({streamed_text(self.response(each)) for each in waiting}, {TEXT})

    def test_a_place_is_free_by_the_time_its_client_has_the_reply(self):
        with serve("--max-queue", 1) as server:
            for body in [SHORT, SHORT | {"stream": True}, SHORT | {"n": 0}] * 30:
                self.assertEqual(server.ask(encode(PATH, body))[0], 400 if "n" in body else 200)

    def test_64_streams_run_in_one_batch_while_health_answers(self):
        with serve_endless() as server:
            streams = [self.start(server, ENDLESS | {"stream": True}) for _ in range(64)]
            for stream in streams:
                self.assertTrue(any(line.startswith(b"data: ") for line in self.response(stream)))
            metrics = server.await_metrics(running_sequences=64, active_requests=64)
            self.assertEqual(metrics["time_to_first_token_seconds_count"], 64)
            self.assertGreater(metrics["kv_usage_ratio"], 0)
            self.assertEqual(server.get("/health")[0], 200)

    def test_idle_and_stalled_connections_give_way(self):
        few_files = ["prlimit", "--nofile=140"]
        with serve_endless("--max-queue", 2, launcher=few_files) as server:
            self.start(server, ENDLESS)
            server.await_metrics(running_sequences=1)
            for data in [b"", b"GET /hea", encode(PATH, SHORT)[:-1]] * 100:
                self.enterContext(server.send(data))
            self.assertEqual(server.get("/health")[0], 200)
            self.assertEqual(post(server, PATH, SHORT)[1]["choices"][0]["text"], TEXT)
            self.assertEqual(server.metrics()["running_sequences"], 1)
        with self.assertRaisesRegex(RuntimeError, "--max-queue 512 needs 640 open files"):
            serve(launcher=few_files)

    def test_a_slow_reader_stalls_nobody_and_loses_nothing(self):
        # About 14 MB, which is more than the sockets hold.
        messages = [{"role": "user", "content": "Hi"}]
        large = {"messages": messages, "n": 64, "max_tokens": 150, "ignore_eos": True}
        large |= {"stream": True, "logprobs": True, "top_logprobs": 20}
        with serve() as server, server.send(encode("/v1/chat/completions", large)) as slow:
            server.await_metrics(generated_tokens_total=64 * 150, kv_tokens_in_use=0)
            self.assertEqual(post(server, PATH, SHORT)[1]["choices"][0]["text"], TEXT)
            self.assertEqual(server.metrics()["active_requests"], 1)
            self.assertEqual(len(events(self.response(slow).read())), 64 * 152 + 1)

    def test_metrics_count_what_happened(self):
        with serve("--max-batch", 8, "--kv-tokens", 1024) as server:
            for body in SHORT, SHORT | {"n": 2}, {}:
                post(server, PATH, body)
            metrics = server.await_idle()
            expected = {
                "max_batch": 8,
                "max_queue": 512,
                "kv_tokens": 1024,
                "generated_tokens_total": 24,
                'requests_total{outcome="completed"}': 2,
                'http_responses_total{code="200"}': 2,
                'http_responses_total{code="400"}': 1,
                'time_to_first_token_seconds_bucket{le="600"}': 2,
                'request_duration_seconds_bucket{le="+Inf"}': 2,
            }
            self.assertEqual({name: metrics[name] for name in expected}, expected)
            self.assertGreater(metrics["tokens_per_second"], 0)

    def test_metrics_count_drafts(self):
        repetitive = SHORT | {"max_tokens": 40, "logit_bias": {"70": 100}}
        with serve("--draft", "lookup", "--draft-tokens", 4) as server:
            with receive(self.start(server, repetitive | {"stream": True})) as response:
                self.assertEqual(streamed_text(response), "g" * 40)
            metrics = server.await_idle()
        self.assertGreater(metrics["accepted_tokens_total"], 0)
        self.assertGreaterEqual(metrics["drafted_tokens_total"], metrics["accepted_tokens_total"])

    def test_sigterm_finishes_what_was_accepted_and_logs_no_prompt(self):
        with serve_endless("--max-batch", 1, "--drain-seconds", 500, "--no-request-log") as server:
            post(server, PATH, SHORT | {"top_p": 2})
            blocker = self.start(server, ENDLESS)
            server.await_metrics(running_sequences=1)
            whole, stream = (self.start(server, SHORT | {"stream": s}) for s in (False, True))
            idle = self.enterContext(server.send(b""))
            server.await_metrics(waiting_sequences=2)
            server.process.send_signal(signal.SIGTERM)
            self.assertIn("stopping", server.process.stdout.readline())
            self.assertEqual(idle.recv(1), b"")
            blocker.close()
            response = self.response(whole)
            self.assertEqual(response.headers["Connection"], "close")
            self.assertEqual(json.load(response)["choices"][0]["text"], TEXT)
            self.assertEqual(streamed_text(self.response(stream)), TEXT)
            self.assertEqual((server.process.stdout.read(), server.process.wait()), ("", 0))

    def test_what_outlasts_the_drain_is_told_so(self):
        with serve_endless("--drain-seconds", 0) as server:
            whole, stream = (self.start(server, ENDLESS | {"stream": s}) for s in (False, True))
            server.await_metrics(running_sequences=2)
            server.process.send_signal(signal.SIGTERM)
            last = json.loads(events(self.response(stream).read())[-1])
            self.assertEqual(last["error"]["code"], "cancelled")
            self.assertEqual(self.response(whole).status, 503)
            self.assertEqual(server.process.wait(), 0)

    def test_a_later_signal_ends_the_drain(self):
        with serve_endless("--drain-seconds", 500) as server:
            whole = self.start(server, ENDLESS)
            server.await_metrics(running_sequences=1)
            server.process.send_signal(signal.SIGTERM)
            self.assertIn("stopping", server.process.stdout.readline())
            time.sleep(1.1)  # a signal within a second counts as the same one
            server.process.send_signal(signal.SIGTERM)
            self.assertEqual((self.response(whole).status, server.process.wait()), (503, 0))

    def test_a_plain_request_does_not_wait_for_others_constraints(self):
        with serve() as server:
            regexes = [f"((a{{1000}}){{1000}}){{{count}}}" for count in range(900, 1000)]
            costly = [self.start(server, SHORT | {"regex": regex}) for regex in regexes]
            self.assertEqual(post(server, PATH, SHORT)[1]["choices"][0]["text"], TEXT)
            self.assertLess(len(select.select(costly, [], [], 0)[0]), 50)

    def test_a_soak_leaves_nothing_behind(self):
        # The strain and the long run are about time and growth, which a sanitizer cannot judge.
        requests, whole = (300, 200) if SANITIZED else (2000, 1333)
        with serve_capped("--kv-tokens", 2048) as server:
            report = soak(server, requests, strains=not SANITIZED)
            server.process.terminate()
            self.assertEqual(server.process.wait(), 0)
        print(report)
        self.assertEqual((report["whole"], report["kv_tokens_in_use"]), (whole, 0))
        self.assertGreater(report["cancelled"], 0)
        # A sanitizer holds on to freed memory, and reports leaks by the exit status instead.
        self.assertTrue(is_clean(report | {"growth_kib": 0} if SANITIZED else report), report)
        self.assertTrue(SANITIZED or report["peak_kib"] < 300_000, report)

    def test_the_soak_script_gives_its_server_one_heap_and_the_cache_asked_for(self):
        def look(server, _):
            self.assertEqual(server.metrics()["kv_tokens"], 1024)
            return {"sockets_left": 0, "growth_kib": 0}

        words = ["load.py", "soak", "--cria", BIN / "cria", "-m", MODEL, "--device=cpu"]
        with (
            mock.patch("sys.argv", [*map(str, words), "--kv-tokens", "1024"]),
            mock.patch("load.soak", look),
            mock.patch("load.Server", wraps=Server) as start,
        ):
            self.assertEqual(load.main(), 0)
        start.assert_called_once_with(mock.ANY, {"MALLOC_ARENA_MAX": "1"})
