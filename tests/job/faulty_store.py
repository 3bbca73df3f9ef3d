"""A loopback proxy in front of an object store's server, which spoils chosen requests."""

import os
import threading
from contextlib import contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


def error(status, code):
    return status, {}, f"<Error><Code>{code}</Code><Message>injected {code}</Message></Error>".encode()


@contextmanager
def faulty_store(answer, variable="AWS_ENDPOINT_URL"):
    """`answer(request, forward)` gives a status, headers and a body. Yields the environment of a command.

    `variable` is the one that holds the server's address.
    """
    upstream = urlsplit(os.environ[variable]).netloc

    class Proxy(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def forward(self):
            connection = HTTPConnection(upstream, timeout=60)
            connection.request(self.command, self.path, self.body, dict(self.headers))
            response = connection.getresponse()
            return response.status, dict(response.getheaders()), response.read()

        def serve(self):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, headers, body = answer(self, self.forward)
            headers.pop("Transfer-Encoding", None)
            self.send_response_only(status)
            for name, value in ({"Content-Length": len(body)} | headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else body)

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = serve

    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield os.environ | {variable: f"http://127.0.0.1:{server.server_port}", "AWS_MAX_ATTEMPTS": "1"}
        finally:
            server.shutdown()
