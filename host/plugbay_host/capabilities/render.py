"""`ctx.render`: HTML to pictures."""

from functools import partial

import anyio

from plugbay_host.capabilities.registry import Capabilities
from plugbay_host.chat.attachments import to_base64
from plugbay_host.runtime.generation import Generation
from plugbay_host.services.renderer import Renderer
from plugbay_sdk.capabilities.base import Json
from plugbay_sdk.capabilities.render import RenderHtml2png


def provide(capabilities: Capabilities, renderer: Renderer) -> None:
    @capabilities.provides(RenderHtml2png)
    async def html2png(call: RenderHtml2png, caller: Generation) -> Json:
        picture = await renderer.render(call, caller.plugin_id, partial(caller.log, "warning"))
        return {
            "image_base64": await anyio.to_thread.run_sync(to_base64, picture.png),
            "mime_type": "image/png",
            "width": picture.width,
            "height": picture.height,
            "render_ms": picture.milliseconds,
        }
