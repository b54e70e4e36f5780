"""Puts ClickHouse's HTTP interface, as far as kprof uses it, before the engine of chdb.

Usage: chdb_server.py FOLDER PORT

If FOLDER has a config.xml, the engine reads it.
"""

import sys
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from chdb.session import Session

FOLDER, PORT = Path(sys.argv[1]), int(sys.argv[2])
CONFIG = FOLDER / "config.xml"
SESSION = Session(f"{FOLDER}/data" + (f"?config-file={CONFIG}" if CONFIG.exists() else ""))
ONE_AT_A_TIME = threading.Lock()


def execute(parameters, body):
    """A statement in the URL is an insert, whose compressed rows are the body.

    The other parameters are its settings, so the engine refuses one that it does not know.
    """
    if statement := parameters.pop("query", None):
        (FOLDER / "rows").write_bytes(zlib.decompress(body))
        del parameters["wait_end_of_query"]
        settings = ", ".join(f"{name} = {value}" for name, value in parameters.items())
        source = f" FROM INFILE '{FOLDER}/rows' SETTINGS {settings} FORMAT "
        sql = statement.replace(" FORMAT ", source)
    else:
        sql = body.decode()
    return SESSION.query(sql, "TabSeparated").bytes()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self, status, body):
        self.send_response(status)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        self.answer(200, b"Ok.\n")

    def do_POST(self):
        parameters = dict(parse_qsl(urlsplit(self.path).query))
        body = self.rfile.read(int(self.headers["Content-Length"]))
        try:
            with ONE_AT_A_TIME:
                result = 200, execute(parameters, body)
        except RuntimeError as error:
            result = 500, str(error).encode()
        self.answer(*result)

    def log_message(self, *_):
        pass


ThreadingHTTPServer(("127.0.0.1", PORT), Handler).serve_forever()
