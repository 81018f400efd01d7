"""`ctx.render`: HTML to pictures."""

from dataclasses import KW_ONLY

from pydantic import FiniteFloat

from plugbay_sdk.capabilities.base import Getter, arg
from plugbay_sdk.capabilities.proxy import Proxy, method
from plugbay_sdk.shapes import Picture


class RenderHtml2png(Getter[Picture], name="render.html2png", key="result"):
    """Capture the first match of `selector`: `{image_base64, mime_type, width, height, render_ms}`."""

    html: str
    _: KW_ONLY
    selector: str = "body"
    viewport: dict[str, int] | None = None
    device_scale_factor: FiniteFloat = 2.0
    full_page: bool = False
    omit_background: bool = False
    wait_until: str = "load"
    wait_for_selector: str = ""
    wait_for_timeout_ms: int = 0
    render_timeout_ms: int = arg(default=0, also=("timeout_ms",))
    allow_network: bool = False


class RenderProxy(Proxy):
    html2png = method(RenderHtml2png)
