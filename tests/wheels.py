"""Wheels made on the spot, and a package index on loopback that serves them."""

import threading
import zipfile
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def write_wheel(folder, name, version, source=None, *, requires=(), files=None):
    """Its one module, `name`, has `VERSION` unless `source` or `files` says otherwise."""
    info = f"{name}-{version}.dist-info"
    metadata = [f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"]
    content = {
        **(files or {f"{name}.py": source or f"VERSION = {version!r}\n"}),
        f"{info}/METADATA": "".join(metadata + [f"Requires-Dist: {each}\n" for each in requires]),
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    content[f"{info}/RECORD"] = "".join(f"{file},,\n" for file in (*content, f"{info}/RECORD"))
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{name}-{version}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as archive:
        for file, text in content.items():
            archive.writestr(zipfile.ZipInfo(file), text)
    return path


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        index = self.server
        index.requests.append(self.path)
        index.open.wait()
        name = self.path.strip("/").rpartition("/")[2]
        if name.endswith((".whl", ".tar.gz")):
            body = (index.folder / name).read_bytes()
        else:
            wheels = index.folder.glob(f"{name.replace('-', '_')}-*")
            body = "".join(f'<a href="/{wheel.name}">{wheel.name}</a>' for wheel in wheels).encode()
        self.send_response(200 if body else 404)
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@contextmanager
def serving_index(folder):
    """`requests` lists the paths asked for. While `open` is clear, no request is answered."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as index:
        index.folder, index.requests, index.open = folder, [], threading.Event()
        index.url = f"http://127.0.0.1:{index.server_port}/simple"
        index.handle_error = lambda *_: None
        index.open.set()
        threading.Thread(target=index.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield index
        finally:
            index.open.set()
            index.shutdown()
