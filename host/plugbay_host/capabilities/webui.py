"""`ctx.webui`: pictures that the operator uploaded."""

from plugbay_host.capabilities.registry import Capabilities
from plugbay_host.runtime.generation import Generation
from plugbay_host.services.uploads import Uploads
from plugbay_sdk.capabilities.base import Json
from plugbay_sdk.capabilities.webui import WebuiClaimUpload


def provide(capabilities: Capabilities, uploads: Uploads) -> None:
    @capabilities.provides(WebuiClaimUpload)
    async def claim_upload(call: WebuiClaimUpload, caller: Generation) -> Json:
        upload, path = await uploads.claim(caller.plugin_id, call.upload_id)
        return {"path": str(path), "sha256": upload.sha256, "upload_id": upload.upload_id}
