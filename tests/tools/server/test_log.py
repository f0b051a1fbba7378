"""The line that each request leaves, and a stream's progress."""

import unittest

import openai
from serving import post, serve

BODY = {"prompt": "my secret", "max_tokens": 2, "ignore_eos": True, "priority": -1}


class Log(unittest.TestCase):
    def test_each_request_has_a_line_without_its_words(self):
        with serve() as server:
            post(server, "/v1/completions", BODY)
            post(server, "/v1/completions", BODY | {"secret": 1})
            post(server, "/secret", BODY)
            with server.send(b"GET /v1/models/secret HTTP/1.1\r\n\r\n"):
                lines = [server.await_line("total_seconds") for _ in range(4)]
        self.assertRegex(
            lines[0],
            r"^cria: /v1/completions 200 prompt_tokens=9 cached_tokens=0 generated_tokens=2 "
            r"finish_reason=length queue_seconds=\S+ first_token_seconds=\S+ total_seconds=\S+$",
        )
        self.assertIn("/v1/completions 400 error=invalid_request", lines[1])
        self.assertIn("- 404 error=unknown_url", lines[2])
        self.assertNotIn("secret", "".join(lines))

    def test_a_log_that_nobody_reads_holds_nothing_up(self):
        with serve() as server:
            for _ in range(1500):  # more lines than a pipe holds
                self.assertEqual(post(server, "/absent", {})[0], 404)
            server.process.terminate()
            self.assertEqual(server.process.wait(), 0)

    def test_a_stream_reports_its_prompts_progress(self):
        with (
            serve("--max-step-tokens", 64, "--no-request-log") as server,
            openai.OpenAI(base_url=server.url + "/v1", api_key="none") as client,
        ):
            keys = {"max_tokens": 1, "stream": True, "extra_body": {"report_progress": True}}
            chunks = list(client.completions.create(model="any", prompt="a" * 100, **keys))
            server.process.terminate()
            self.assertNotIn("total_seconds", server.process.stdout.read())
        self.assertEqual(
            [chunk.prompt_progress for chunk in chunks if not chunk.choices],
            [{"done": 64, "total": 100}, {"done": 100, "total": 100}],
        )
