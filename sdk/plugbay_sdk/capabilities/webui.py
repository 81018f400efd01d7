"""`ctx.webui`: files uploaded through the console."""

from plugbay_sdk.capabilities.base import Getter, Json
from plugbay_sdk.capabilities.proxy import Proxy, method
from plugbay_sdk.errors import ErrorCode


class WebuiClaimUpload(
    Getter[Json], name="webui.claim_upload", key="upload", raises=ErrorCode.E_CAPABILITY_FAILED
):
    """Move an upload meant for this plugin into its data folder: `{path, sha256, upload_id}`."""

    upload_id: str


class WebuiProxy(Proxy):
    claim_upload = method(WebuiClaimUpload)
