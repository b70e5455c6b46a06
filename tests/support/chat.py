"""A server on loopback, in the place of a chat service."""

import contextlib
import http.server
import json
import threading

SECRET = "s3cr3t"


@contextlib.contextmanager
def service(refusals=0, status=500):
    """Yields an Apprise URL, and the list of the messages that arrive."""
    messages, statuses = [], [status] * refusals

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            messages.extend([] if statuses else [body["message"]])
            self.send_response(statuses.pop() if statuses else 200)
            self.end_headers()

        def log_message(self, *args):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"json://user:{SECRET}@127.0.0.1:{server.server_port}/{SECRET}", messages
        finally:
            server.shutdown()
