"""Framing, limits, keys and starting up, over bare sockets."""

import gzip
import json
import socket
import time
import unittest
import zlib
from pathlib import Path

from client import encode, receive
from commands import MODEL, failure_line, run
from serving import WithServer, batch_text, events, post, serve

PATH = "/v1/completions"
REQUEST = {"prompt": "Hi", "max_tokens": 8, "temperature": 0}
BODY = json.dumps(REQUEST).encode()
TEXT = batch_text(**REQUEST)
LIMIT = 1 << 20
HEALTH = b"GET /health HTTP/1.1\r\n\r\n"


def chunked(body, size=4096):
    pieces = [body[i : i + size] for i in range(0, len(body), size)]
    framed = b"".join(b"%x\r\n%b\r\n" % (len(piece), piece) for piece in [*pieces, b""])
    return f"POST {PATH} HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n".encode() + framed


def compressed(body):
    return encode(PATH, gzip.compress(body), "Content-Encoding: gzip\r\n")


def read_all(connection):
    with connection, connection.makefile("rb") as file:
        return file.read()


class Framing(WithServer):
    FLAGS = ("--max-body", "1MiB")

    def assert_answered(self, data):
        status, answer = self.server.ask(data)
        self.assertEqual(status, 200, answer)
        self.assertEqual(json.loads(answer)["choices"][0]["text"], TEXT)

    def assert_refused(self, data, expected, word):
        status, answer = self.server.ask(data)
        self.assertEqual(status, expected, answer)
        error = json.loads(answer)["error"]
        self.assertEqual(set(error), {"message", "type", "param", "code"})
        self.assertIn(word, error["message"])

    def test_the_limit_on_a_body_is_exact_however_it_is_sent(self):
        for wrap in lambda body: encode(PATH, body), chunked, compressed:
            self.assert_answered(wrap(BODY.ljust(LIMIT)))
            self.assert_refused(wrap(BODY.ljust(LIMIT + 1)), 413, "--max-body")
            self.assert_refused(wrap(BODY.ljust(16 * LIMIT)), 413, "--max-body")

    def test_a_body_is_invited_only_if_it_is_wanted(self):
        head = (
            f"POST {PATH} HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n".encode()
        )
        self.assertTrue(read_all(self.server.send(head % 10**30)).startswith(b"HTTP/1.1 413"))
        with self.server.send(head % len(BODY)) as connection:
            self.assertEqual(connection.recv(100), b"HTTP/1.1 100 Continue\r\n\r\n")
            connection.sendall(BODY)
            with receive(connection) as response:
                self.assertEqual(response.status, 200)

    def test_a_body_is_json_whatever_its_label(self):
        for label in "application/x-www-form-urlencoded", "multipart/form-data; boundary=x":
            self.assert_answered(encode(PATH, BODY.ljust(99999), f"Content-Type: {label}\r\n"))

    def test_a_body_as_an_editor_saves_it(self):
        text = "\ufeff\r\n" + json.dumps(REQUEST, indent="\t").replace("\n", "\r\n") + "\r\n"
        self.assert_answered(encode(PATH, text.encode()))
        self.assert_refused(encode(PATH, text.encode("utf-16-le")), 400, "UTF-8")

    def test_a_reply_is_whole_and_plain(self):
        self.assert_answered(encode(PATH, BODY, "Accept-Encoding: br\r\nRange: bytes=0-3\r\n"))

    def test_bad_json(self):
        for body, word in (
            (b"", "invalid JSON"),
            (b'{"prompt": "a"} x', "invalid JSON"),
            (BODY + b"\0", "NUL"),
            (b'{"prompt": "\\ud800"}', "surrogate"),
            (b'{"prompt": "\\uD83E and then some more text"}', "surrogate"),
            (b'{"prompt": "\\udc00 and then some more text"}', "surrogate"),
            (b'["prompt"]', "object"),
            (b'{"user": ' + b"[" * 500000, "deeper than 64"),
            (b'{"stream": true, "stream": false}', '"stream" is given twice'),
            (b'{"prompt": "a", "logit_bias": {"1": 1, "1": 2}}', "twice"),
            (b'{"prompt": "a", "stream": "yes"}', "stream must be true or false"),
            (b'{"prompt": "a", "stream_options": []}', "stream_options must be an object"),
            (b"{}", "prompt is missing"),
        ):
            with self.subTest(word):
                self.assert_refused(encode(PATH, body), 400, word)

    def test_the_limits_on_depth_and_width_are_exact(self):
        deep = json.loads("[" * 63 + "]" * 63)
        self.assert_answered(encode(PATH, REQUEST | {"metadata": deep}))
        self.assert_refused(encode(PATH, REQUEST | {"metadata": [deep]}), 400, "deeper")
        self.assert_answered(encode(PATH, REQUEST | dict.fromkeys(range(65533))))
        self.assert_refused(encode(PATH, REQUEST | dict.fromkeys(range(65534))), 400, "65536 keys")

    def test_bad_http(self):
        start = f"POST {PATH} HTTP/1.1\r\n".encode()
        for data, status, word in (
            (b"NONSENSE\r\n\r\n", 400, "head"),
            (start + b"\r\n", 400, "invalid JSON"),
            (start + b"Content-Length: -1\r\n\r\n", 400, "Content-Length"),
            (encode(PATH, BODY, "Transfer-Encoding: chunked\r\n"), 400, "head"),
            (start + b"Transfer-Encoding: gzip\r\n\r\n", 400, "chunked"),
            (start + b"Transfer-Encoding: chunked\r\n\r\nzz\r\n", 400, "chunks"),
            (chunked(b" " * (LIMIT // 2), size=1), 413, "larger"),
            (encode(PATH, BODY, "Content-Encoding: gzip\r\n"), 400, "compression"),
            (encode(PATH, gzip.compress(BODY)[:-9], "Content-Encoding: gzip\r\n"), 400, "compress"),
            (encode(PATH, BODY, "Content-Encoding: br\r\n"), 415, "gzip or deflate"),
            (encode(PATH, BODY, f"Content-Length: {len(BODY)}\r\n"), 400, "more than once"),
            (start + b"Transfer-Encoding: chunked\r\nContent-Length: 1\r\n\r\n", 400, "than once"),
            (chunked(BODY)[:-2] + b"A: " + b"b" * 70000 + b"\r\n\r\n", 413, "larger"),
            (start + b"A: %b\r\n" % (b"b" * 4000) * 20, 431, "64 KiB"),
            (b"GET /" + b"a" * 9000 + b" HTTP/1.1\r\n\r\n", 414, "head"),
            (b"GET /v1/%ff HTTP/1.1\r\n\r\n", 404, "no endpoint"),
            (f"GET {PATH} HTTP/1.1\r\n\r\n".encode(), 405, "use POST"),
        ):
            with self.subTest(data[:80]):
                self.assert_refused(data, status, word)

    def test_the_limit_on_a_head_is_exact(self):
        def head(size):
            return b"GET /health?a=b HTTP/1.1\r\nA: ".ljust(size - 4, b"b") + b"\r\n\r\n"

        self.assertEqual(self.server.ask(head(65536))[0], 200)
        self.assert_refused(head(65537), 431, "64 KiB")

    def test_a_request_may_come_a_byte_at_a_time(self):
        with self.server.send(b"") as connection:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            for byte in chunked(BODY, size=20):
                connection.sendall(bytes([byte]))
                time.sleep(0.001)
            with receive(connection) as response:
                self.assertEqual(json.load(response)["choices"][0]["text"], TEXT)

    def test_other_content_encodings(self):
        self.assert_answered(encode(PATH, zlib.compress(BODY), "Content-Encoding: deflate\r\n"))
        self.assert_answered(encode(PATH, BODY, "Content-Encoding: identity\r\n"))

    def test_a_reply_is_ascii(self):
        text = "\x7f\u2028\U0001f999"
        _, answer = self.server.ask(encode(PATH, {"prompt": text, "echo": True, "max_tokens": 0}))
        self.assertEqual(json.loads(answer.decode("ascii"))["choices"][0]["text"], text)

    def test_a_refusal_names_its_key_whoever_finds_the_fault(self):
        for fields, key in (
            ({"stream": 1}, "stream"),
            ({"prompt": ["a", 1.5]}, "prompt[1]"),
            ({"stream_options": {"often": 1}}, "stream_options.often"),
            ({"top_p": 7}, "top_p"),
            ({"prompt": "a" * 513}, "prompt"),
        ):
            status, reply = post(self.server, PATH, REQUEST | fields)
            self.assertEqual((status, reply["error"]["param"]), (400, key))

    def test_a_connection_serves_many_requests_even_sent_at_once(self):
        requests = encode(PATH, REQUEST | {"stream": True}) + chunked(BODY) + HEALTH
        last = b"HEAD / HTTP/1.1\r\nConnection: close\r\n\r\n"
        answers = read_all(self.server.send(requests * 10 + last))
        statuses = [part[:3] for part in answers.split(b"HTTP/1.1 ")[1:]]
        self.assertEqual(statuses, [b"200"] * 31)

    def test_an_unread_body_is_not_taken_for_a_request(self):
        for data in encode("/nowhere", HEALTH), encode("/health", HEALTH).replace(b"POST", b"GET"):
            answers = read_all(self.server.send(data))
            self.assertEqual(answers.count(b"HTTP/1.1 "), 1)
            self.assertIn(b"Connection: close", answers)

    def test_a_stream_has_no_chunks_in_http_1_0(self):
        data = encode(PATH, REQUEST | {"stream": True}).replace(b"HTTP/1.1", b"HTTP/1.0")
        head, stream = read_all(self.server.send(data)).split(b"\r\n\r\n")
        self.assertIn(b"Content-Type: text/event-stream", head)
        *chunks, done = events(stream)
        self.assertEqual("".join(json.loads(c)["choices"][0]["text"] for c in chunks), TEXT)
        self.assertEqual(done, "[DONE]")


class Starting(unittest.TestCase):
    def failure(self, *flags, env=None):
        return failure_line(self, run("cria", "serve", "-m", MODEL, *flags, env=env))

    def test_only_the_whole_key_lets_a_client_in(self):
        with serve(env={"CRIA_API_KEY": "sesame\n"}) as server:
            for given in "", "Bearer", "Bearer sesam", "Bearer sesamesesame", "Bearer Sesame":
                for path in PATH, "/api/generate", "/api/show", "/nowhere":
                    status, _ = post(server, path, REQUEST, f"Authorization: {given}\r\n")
                    self.assertEqual(status, 401, (given, path))
            self.assertEqual(
                post(server, PATH, REQUEST, "authorization: bearer sesame\r\n")[0], 200
            )
            paths = "/health", "/metrics", "/v1/models", "/api/tags"
            self.assertEqual([server.get(path)[0] for path in paths], [200, 401, 401, 401])
            self.assertEqual(server.metrics("Authorization: Bearer sesame\r\n")["max_queue"], 512)

    def test_a_key_is_taken_literally(self):
        with serve("--api-key", "a%41") as server:
            for key, status in ("a%41", 200), ("aA", 401):
                self.assertEqual(
                    server.get("/api/ps", f"Authorization: Bearer {key}\r\n")[0], status
                )

    def test_other_users_cannot_read_the_key_from_the_command_line(self):
        for flags in ["--api-key", "sesame"], ["--api-key=sesame"]:
            with serve(*flags) as server:
                words = Path(f"/proc/{server.process.pid}/cmdline").read_text()
                self.assertIn("--api-key", words)
                self.assertNotIn("sesame", words)
                self.assertEqual(
                    server.get("/api/tags", "Authorization: Bearer sesame\r\n")[0], 200
                )

    def test_a_key_that_cannot_work_is_refused_and_not_shown(self):
        self.assertIn("empty", self.failure("--port", 0, "--api-key", ""))
        self.assertIn("CRIA_API_KEY", self.failure("--port", 0, env={"CRIA_API_KEY": ""}))
        self.assertNotIn("sesame", self.failure("--port", 0, "--api-key", "open sesame"))

    def test_a_port_in_use(self):
        with serve() as server:
            self.assertEqual(server.url, f"http://127.0.0.1:{server.port}")
            line = self.failure("--port", server.port)
            self.assertIn(f"127.0.0.1:{server.port}: Address already in use", line)

    def test_flags_out_of_range(self):
        for flag, value in ("--port", 65536), ("--max-queue", 0), ("--max-body", "1GiB"):
            self.assertIn(flag, self.failure(flag, value))
