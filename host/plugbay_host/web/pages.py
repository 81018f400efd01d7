"""Plugins' pages: the console opens a frame on one, loads its files, and relays its bridge calls.

A frame's id is in the page's URL, so the page knows it. By itself it opens only that plugin's page files.
A bridge call also needs the token of whoever opened the frame, which only the console has.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Final
from urllib.parse import quote

from fastapi import APIRouter, Body, Depends, HTTPException, Request, Response
from pydantic import BaseModel

from plugbay_host.operations.bridge import Frame
from plugbay_host.services.pages import MEDIA_TYPES, NoSuchPage, Page
from plugbay_host.web.auditing import Audited
from plugbay_host.web.credentials import SESSION_SECONDS
from plugbay_host.web.dependencies import KnownCaller, KnownPlugin, RunningHost
from plugbay_host.web.plugins import Returned, require_sendable
from plugbay_host.web.responses import Empty, Json
from plugbay_host.web.tickets import Tickets

MAX_FRAMES: Final = 200
_KIT: Final = {path.name: path for path in (Path(__file__).parent / "page_kit").iterdir()}
# To a page's opaque origin even its own modules and fonts are foreign.
_FOR_ANY_ORIGIN: Final = {"Access-Control-Allow-Origin": "*", "Cross-Origin-Resource-Policy": "cross-origin"}

router = APIRouter(tags=["pages"])
files = APIRouter(prefix="/pages", include_in_schema=False)


class Frames(Tickets[Frame]):
    def __init__(self) -> None:
        super().__init__(SESSION_SECONDS, MAX_FRAMES)

    def find(self, frame_id: str) -> Frame:
        if (frame := self.get(frame_id)) is None:
            raise NoSuchPage("This page has been closed. Open it again from the console.")
        return frame


async def _frames(request: Request) -> Frames:
    frames: Frames = request.app.state.frames
    return frames


OpenFrames = Annotated[Frames, Depends(_frames)]


async def _own_frame(frames: OpenFrames, caller: KnownCaller, frame_id: str) -> Frame:
    frame = frames.find(frame_id)
    if frame.actor != caller.actor:
        raise HTTPException(403, "Another session opened this frame.")
    return frame


OwnFrame = Annotated[Frame, Depends(_own_frame)]


@dataclass(frozen=True, slots=True)
class OpenedFrame:
    id: str
    url: str
    page: Page


class BridgeCall(BaseModel, extra="forbid"):
    method: str
    params: dict[str, Any] = {}


@router.get("/pages", response_model=list[Page])
async def list_pages(host: RunningHost) -> Json:
    """The enabled pages of every plugin that serves."""
    return Json(await host.surface.pages.all())


@router.put("/plugins/{plugin}/pages/{page}", response_model=Page)
async def pin_page(
    host: RunningHost,
    entry: Audited,
    plugin: KnownPlugin,
    page: str,
    pinned: Annotated[bool, Body(embed=True, strict=True)],
) -> Json:
    """Put it in the sidebar, or take it out. The choice outlasts reloads and restarts."""
    entry.detail = f"{page}: {'pinned' if pinned else 'unpinned'}"
    await host.surface.pages.pin(plugin, page, pinned)
    return Json(await host.surface.pages.get(plugin, page))


@router.post("/plugins/{plugin}/pages/{page}/frames", response_model=OpenedFrame)
async def open_frame(
    host: RunningHost, frames: OpenFrames, caller: KnownCaller, plugin: KnownPlugin, page: str
) -> Json:
    """`url` is for a sandboxed iframe, and works until the frame is closed or for 12 hours."""
    found = await host.surface.pages.get(plugin, page)
    frame_id = frames.issue(Frame(plugin, page, caller.actor)).token
    return Json(OpenedFrame(frame_id, f"{files.prefix}/{frame_id}/{quote(found.entry)}", found))


@router.post("/frames/{frame_id}/calls", response_model=Returned)
async def call_bridge(host: RunningHost, frame: OwnFrame, call: BridgeCall) -> Json:
    """Bytes are base64 text, both ways."""
    require_sendable(call.params)
    return Json(Returned(await host.surface.bridge.call(frame, call.method, call.params)))


@router.delete("/frames/{frame_id}", response_model=Empty, dependencies=[Depends(_own_frame)])
async def close_frame(frames: OpenFrames, frame_id: str) -> Json:
    frames.take(frame_id)
    return Json({})


@files.get("/kit/{name}")
def kit_file(name: str) -> Response:
    if (path := _KIT.get(name)) is None:
        raise HTTPException(404, f"The kit has {', '.join(sorted(_KIT))}.")
    return Response(path.read_bytes(), headers=_FOR_ANY_ORIGIN, media_type=MEDIA_TYPES[path.suffix])


@files.get("/{frame_id}/{path:path}")
async def page_file(
    request: Request, host: RunningHost, frames: OpenFrames, frame_id: str, path: str
) -> Response:
    frame, pages = frames.find(frame_id), host.surface.pages
    content, media_type = await pages.file(pages.serving(frame.plugin_id, frame.page)[1], path)
    policy = _policy(f"http://{request.headers['host']}", frame_id)
    return Response(
        content, headers=_FOR_ANY_ORIGIN | {"Content-Security-Policy": policy}, media_type=media_type
    )


def _policy(origin: str, frame_id: str) -> str:
    """The sandbox is in the header too, so that it holds when the page is opened outside its iframe."""
    own = f"{origin}{files.prefix}/{frame_id}/ {origin}{files.prefix}/kit/"
    return (
        f"sandbox allow-scripts allow-forms; default-src {own} data: blob: 'unsafe-inline'; "
        f"frame-src 'none'; object-src 'none'; form-action 'none'; base-uri 'none'; frame-ancestors {origin}"
    )
