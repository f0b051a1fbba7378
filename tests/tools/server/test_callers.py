"""No caller learns what another sent, and no foreign web page gets in."""

import socket
import unittest

from client import encode, receive
from commands import MODEL, failure_line, run
from serving import WithServer, post, serve

PATH = "/v1/completions"
REQUEST = {"prompt": "Hi", "max_tokens": 1}


class Salts(WithServer):
    def test_a_prefix_is_shared_only_by_callers_who_agree_in_everything(self):
        keys = "user", "safety_identifier", "prompt_cache_key", "cache_salt"
        callers = [({key: name}, "") for key in keys for name in ("ann", "bob")]
        callers += [({}, f"Authorization: Bearer {token}\r\n") for token in ("ann", "bob")]
        callers += [
            ({}, ""),
            ({}, "Origin: http://localhost:3000\r\n"),
            ({"user": "ann"}, "Authorization: Bearer ann\r\n"),
            # These would meet others if the parts were only joined.
            ({"user": "a", "safety_identifier": "nn"}, ""),
            ({"prompt_cache_key": "a", "cache_salt": "nn"}, ""),
            ({"user": "null"}, ""),
            # Longer than a salt of the engine's, and alike until the end.
            *(({"cache_salt": "s" * 2000 + end}, "") for end in "12"),
        ]
        body = {"prompt": "The PIN is 4711. Go on", "max_tokens": 1}
        for expected in 0, 16:
            for fields, headers in callers:
                usage = post(self.server, PATH, body | fields, headers)[1]["usage"]
                cached = usage["prompt_tokens_details"]["cached_tokens"]
                self.assertEqual(cached, expected, (fields, headers))

    def test_every_route_keeps_callers_apart(self):
        text = "A message of over 16 tokens"
        messages = [{"role": "user", "content": text}]
        for path, body in (
            ("/v1/chat/completions", {"messages": messages}),
            ("/api/chat", {"messages": messages}),
            ("/api/generate", {"prompt": text}),
        ):
            body |= {"stream": False, "max_tokens": 1, "user": path}
            salted = {"cache_salt": "s"}
            if path.startswith("/api"):
                salted = {"options": salted}
            for hits in False, True:
                for fields, token in ({}, "ann"), ({}, "bob"), (salted, "ann"):
                    before = self.server.metrics()["cached_tokens_total"]
                    headers = f"Authorization: Bearer {token}\r\n"
                    self.assertEqual(post(self.server, path, body | fields, headers)[0], 200)
                    after = self.server.metrics()["cached_tokens_total"]
                    self.assertEqual(after > before, hits, (path, fields, token))


def exchange(server, data):
    with server.send(data) as connection, receive(connection) as response:
        return response.status, response.headers, response.read()


def preflight(origin):
    return (
        f"OPTIONS {PATH} HTTP/1.1\r\nOrigin: {origin}\r\nAccess-Control-Request-Method: POST\r\n"
        "Access-Control-Request-Headers: authorization,x-stainless-os\r\n\r\n"
    ).encode()


class Origins(WithServer):
    FLAGS = (
        *("--allow-origin", "HTTPS://App.example:443/"),
        *("--allow-origin", "https://*.team.example"),
        *("--allow-origin", "moz-extension://*"),
    )

    def test_a_foreign_origin_is_refused_and_runs_nothing(self):
        before = self.server.metrics()["prompt_tokens_total"]
        for origin in (
            "https://other.example",
            "null",
            "http://localhost.other.example",
            "http://127.0.0.1.other.example",
            "http://app.example",
            "https://app.example:8443",
            "https://app.example.other.example",
            "https://otherteam.example",
            "chrome-extension://abc",
        ):
            head = f"Origin: {origin}\r\nContent-Type: text/plain\r\n"
            posts = [encode(path, REQUEST, head) for path in (PATH, "/api/generate")]
            for data in *posts, preflight(origin):
                status, headers, body = exchange(self.server, data)
                self.assertEqual(
                    (status, headers["Access-Control-Allow-Origin"]), (403, None), data
                )
                self.assertIn(b"--allow-origin", body)
        self.assertEqual(self.server.metrics()["prompt_tokens_total"], before)

    def test_local_and_admitted_pages_can_read_every_reply(self):
        for origin in (
            "http://localhost",
            "http://127.0.0.1:5173",
            "https://[::1]:8443",
            "vscode-webview://abc",
            "https://app.example",
            "https://a.team.example",
            "moz-extension://abc",
        ):
            for body, expected in (REQUEST, 200), (REQUEST | {"stream": True}, 200), ({}, 400):
                data = encode(PATH, body, f"Origin: {origin}\r\n")
                status, headers, _ = exchange(self.server, data)
                self.assertEqual(
                    (status, headers["Access-Control-Allow-Origin"]), (expected, origin)
                )
                self.assertEqual(headers["Vary"], "Origin")

    def test_only_this_machines_names_and_those_of_admitted_origins_are_hosts(self):
        own = ["LocalHost:80", "127.0.0.1:8000", "[::1]:8000", "0.0.0.0", socket.gethostname()]
        own += ["10.1.2.3", "172.31.0.1:8000", "192.168.1.2", "[fd00::1]", "box.local"]
        own += ["host.docker.internal:8000", "ui.localhost", "app.example", "a.team.example"]
        foreign = ["other.example", "other.example:8000", "localhost.other.example", "notlocal"]
        foreign += ["127.0.0.1.other.example", "172.32.0.1", "[2001:db8::1]:8000", "["]
        for hosts, expected in (own, 200), (foreign, 403):
            for host in hosts:
                head = f"Host: {host}\r\n"
                self.assertEqual(self.server.get("/api/tags", head)[0], expected, host)
                self.assertEqual(post(self.server, PATH, REQUEST, head)[0], expected, host)


class Flags(unittest.TestCase):
    def test_a_preflight_needs_no_key_and_the_request_does(self):
        origin = "https://any.example"
        with serve("--allow-origin", "*", "--api-key", "sesame") as server:
            status, headers, _ = exchange(server, preflight(origin))
            self.assertEqual((status, headers["Access-Control-Allow-Origin"]), (204, origin))
            self.assertEqual(
                headers["Access-Control-Allow-Headers"], "authorization,x-stainless-os"
            )
            self.assertIn("POST", headers["Access-Control-Allow-Methods"])
            status, headers, _ = exchange(server, encode(PATH, REQUEST, f"Origin: {origin}\r\n"))
            self.assertEqual((status, headers["Access-Control-Allow-Origin"]), (401, origin))

    def test_on_the_network_any_host_will_do_but_not_any_origin(self):
        with serve("--host", "0.0.0.0", "--api-key", "sesame") as server:
            head = "Authorization: Bearer sesame\r\nHost: cria.example\r\n"
            self.assertEqual(post(server, PATH, REQUEST, head)[0], 200)
            head += "Origin: http://cria.example\r\n"
            self.assertEqual(post(server, PATH, REQUEST, head)[0], 403)

    def test_an_origin_that_could_never_match_is_refused(self):
        for text in "", "app.example", "https://a.example/chat", "https://*.*", "http://a,http://b":
            done = run("cria", "serve", "-m", MODEL, "--port", 0, "--allow-origin", text)
            self.assertIn("--allow-origin", failure_line(self, done))
