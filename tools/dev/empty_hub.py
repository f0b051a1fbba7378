#!/usr/bin/env python3
"""Serves a Hub with no models over HTTPS, until its input ends: empty_hub.py CERTIFICATE KEY

It prints its address.
"""

import ssl
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread


class EmptyHub(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response_only(404)
        self.send_header("X-Error-Code", "RepoNotFound")
        self.send_header("Content-Length", "0")
        self.end_headers()

    do_HEAD = do_GET


if __name__ == "__main__":
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(sys.argv[1], sys.argv[2])
    server = HTTPServer(("127.0.0.1", 0), EmptyHub)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    print(f"https://127.0.0.1:{server.server_port}", flush=True)
    Thread(target=server.serve_forever, daemon=True).start()
    sys.stdin.read()
