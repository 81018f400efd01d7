"""An MCP server over streamable HTTP, on the standard library alone. It answers in plain JSON."""

import hmac
import json
import os
import signal
import sys
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

TALLY = Path(os.environ["PLUGIN_DATA_DIR"], "tally.json")
ARTIFACTS = Path(os.environ["PLUGIN_ARTIFACTS_DIR"])
STEP = float(os.environ.get("PLUGIN_STEP", "1"))
# On some engines other programs can reach the port. Only the host knows this.
AUTHORIZATION = f"Bearer {os.environ['PLUGBAY_TOKEN']}".encode()
ONE_AT_A_TIME = threading.Lock()


def read_tally():
    return json.loads(TALLY.read_bytes()) if TALLY.exists() else {}


def says(text):
    return {"content": [{"type": "text", "text": text}]}


def count(thing):
    """Count one more of a thing, and say how many there have been."""
    with ONE_AT_A_TIME:
        tally = read_tally()
        tally[thing] = tally.get(thing, 0) + STEP
        draft = TALLY.with_suffix(".new")
        draft.write_text(json.dumps(tally))
        draft.replace(TALLY)
    return says(f"{thing}: {tally[thing]:g}")


def report():
    """Write the whole tally to a file for the operator."""
    lines = [f"{thing}: {number:g}\n" for thing, number in read_tally().items()]
    (ARTIFACTS / "tally.txt").write_text("".join(lines), encoding="utf-8")
    return says("Written.") | {"_meta": {"artifacts": ["tally.txt"]}}


TOOLS = {"count": (count, {"thing": {"type": "string"}}), "report": (report, {})}


def describe(name):
    handler, properties = TOOLS[name]
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    return {"name": name, "description": handler.__doc__, "inputSchema": schema}


def answer(method, params):
    match method:
        case "initialize":
            about = {"name": "tally", "version": "1.0.0"}
            result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}
        case "ping":
            result = {}
        case "tools/list":
            result = {"tools": [describe(name) for name in TOOLS]}
        case "tools/call" if params["name"] not in TOOLS:
            return {"error": {"code": -32602, "message": f"There is no tool {params['name']}."}}
        case "tools/call":
            try:
                result = TOOLS[params["name"]][0](**params.get("arguments", {}))
            except (TypeError, OSError) as error:
                result = says(repr(error)) | {"isError": True}
        case _:
            return {"error": {"code": -32601, "message": f"There is no method {method}."}}
    return {"result": result}


class Handler(SimpleHTTPRequestHandler):
    def parse_request(self):
        if not super().parse_request():
            return False
        if not (
            is_host := hmac.compare_digest(self.headers.get("Authorization", "").encode(), AUTHORIZATION)
        ):
            self.reply(401)
        return is_host

    def do_GET(self):
        if self.path.startswith("/ui/"):
            super().do_GET()
        else:
            self.reply(200 if self.path == "/healthz" else 405)

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if "id" not in request:
            return self.reply(202)
        message = {"jsonrpc": "2.0", "id": request["id"]} | answer(request["method"], request.get("params"))
        return self.reply(200, json.dumps(message).encode())

    def reply(self, status, body=b""):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        """Each health check would be a line in the plugin's log."""


# A container's first process ignores SIGTERM unless it has a handler.
signal.signal(signal.SIGTERM, lambda *_: sys.exit())
os.chdir(Path(__file__).parent)
server = ThreadingHTTPServer(("0.0.0.0", int(os.environ["PORT"])), Handler)
print("Listening")
server.serve_forever()
