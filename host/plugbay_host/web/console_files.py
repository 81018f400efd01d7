"""Serves the console: the files of `console/`, as they are."""

from pathlib import Path
from typing import Final

from fastapi import FastAPI
from starlette.requests import Request
from starlette.responses import FileResponse
from starlette.staticfiles import StaticFiles

FOLDER: Final = Path(__file__).with_name("console")

# With trusted types and no policy to make one, the browser refuses to turn any text into markup.
POLICY: Final = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
    "frame-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)


def serve_console(app: FastAPI) -> None:
    app.router.add_route("/", _page, include_in_schema=False)
    app.mount("/console", StaticFiles(directory=FOLDER))


async def _page(_request: Request) -> FileResponse:
    headers = {"Content-Security-Policy": POLICY, "Cross-Origin-Opener-Policy": "same-origin"}
    return FileResponse(FOLDER / "index.html", headers=headers)
