"""The look-up calls of the Schema Registry's REST API, on loopback.

Confluent's own server is not on Maven Central.
"""

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

USER, PASSWORD = "registry-user-31", "registry-secret-c8"


class Registry(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.is_down = False
        self.failing_paths = set()
        self.documents = {}
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def register(self, schema_id, subject, schema, references=()):
        document = {"schema": json.dumps(schema), "references": list(references)}
        self.documents[f"/schemas/ids/{schema_id}"] = document
        version = {"id": schema_id, "subject": subject, "version": 1}
        self.documents[f"/subjects/{subject}/versions/1"] = document | version


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        login = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
        path = self.path.partition("?")[0]
        if self.server.is_down or path in self.server.failing_paths:
            self._answer(503, {"error_code": 50301, "message": "Unavailable"})
        elif self.headers.get("Authorization") != f"Basic {login}":
            self._answer(401, {"error_code": 401, "message": "Unauthorized"})
        elif document := self.server.documents.get(path):
            self._answer(200, document)
        else:
            self._answer(404, {"error_code": 40403, "message": "Schema not found"})

    def do_POST(self):
        """Finds a subject's schema. Only the serialiser in the tests asks for this."""
        self.rfile.read(int(self.headers["Content-Length"]))
        self._answer(200, self.server.documents[f"{self.path.partition('?')[0]}/versions/1"])

    def _answer(self, status, document):
        self.send_response(status)
        self.send_header("Content-Type", "application/vnd.schemaregistry.v1+json")
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())

    def log_message(self, *arguments):
        pass
