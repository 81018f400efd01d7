"""An MCP server of the standard library alone, on stdio or, given a port, on HTTP. One tool to a page."""

import json
import os
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

VERSION = "v1"
TOOLS = ["echo", "whose", "refuse", "picture", "learn", "die", "hang", "ignore", "count", "read", "grow"]
COUNT = Path(os.environ.get("PLUGBAY_DATA_DIR", "/nowhere"), "count")
count = int(COUNT.read_text()) if COUNT.exists() else 0
ballast = []


def write(message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def text(value, **more):
    return {"content": [{"type": "text", "text": str(value)}], **more}


def call(name, arguments):
    global count
    match name:
        case "refuse":
            return text("No such city.", isError=True)
        case "picture":
            return {"content": [{"type": "image", "mimeType": "image/png", "data": "iVBORw0KGgo="}]}
        case "learn":
            TOOLS.append("learnt")
            write({"method": "notifications/tools/list_changed"})
        case "die":
            sys.exit("Out of luck.")
        case "hang":
            time.sleep(1000)
        case "ignore":
            return None
        case "grow":
            ballast.append(b"x" * (100 << 20))
        case "count":
            count += 1
            return text(count)
        case "read":
            return text(os.access(arguments["path"], os.F_OK) and attempt(arguments["path"]))
    seen = {"version": VERSION, "arguments": arguments, "key": os.environ.get("KEY"), "pid": os.getpid()}
    return text(VERSION, structuredContent=seen)


def attempt(path):
    try:
        return Path(path).read_text()
    except PermissionError:
        return "denied"


def answer(request):
    params = request.get("params") or {}
    match request["method"]:
        case _ if "id" not in request:
            return None
        case "initialize":
            about = {"serverInfo": {"name": "test", "version": "1"}, "protocolVersion": "2025-06-18"}
            result = about | {"capabilities": {"tools": {"listChanged": True}}}
        case "tools/list":
            page = int(params.get("cursor") or 0)
            schema = {"type": "object", "properties": {"user_id": {}} if TOOLS[page] == "whose" else {}}
            result = {"tools": [{"name": TOOLS[page], "inputSchema": schema}]}
            result |= {"nextCursor": str(page + 1)} if page + 1 < len(TOOLS) else {}
        case "tools/call":
            result = call(params["name"], params.get("arguments"))
        case _:
            return {"id": request["id"], "error": {"code": -32601, "message": "Method not found"}}
    return result and {"id": request["id"], "result": result}


class Handler(BaseHTTPRequestHandler):
    session = 1

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.headers["Mcp-Session-Id"] not in (None, str(Handler.session)):
            return self.send_error(404)
        Handler.session += "forget" in (request.get("params", {}).get("arguments") or {})
        reply = answer(request)
        body = json.dumps({"jsonrpc": "2.0", **reply}).encode() if reply else b""
        self.send_response(401 if self.headers["Authorization"] != "Bearer open" else 200 if reply else 202)
        if request["method"] == "initialize":
            self.send_header("Mcp-Session-Id", str(Handler.session))
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return self.wfile.write(body)

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    if sys.argv[1:]:
        ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
    print("A banner, which is no message.", flush=True)
    for line in sys.stdin:
        if reply := answer(json.loads(line)):
            write(reply)
    COUNT.write_text(str(count))
