"""`ctx.artifacts`: the caller's own files for the operator."""

from dataclasses import asdict

from plugbay_host.capabilities.registry import Capabilities
from plugbay_host.runtime.generation import Generation
from plugbay_host.services.artifacts import Artifacts
from plugbay_sdk.capabilities.artifacts import ArtifactsDelete, ArtifactsList, ArtifactsSave
from plugbay_sdk.capabilities.base import Json


def provide(capabilities: Capabilities, artifacts: Artifacts) -> None:
    @capabilities.provides(ArtifactsSave)
    async def save(call: ArtifactsSave, caller: Generation) -> Json:
        content = call.content.encode() if isinstance(call.content, str) else call.content
        return asdict(await artifacts.save(caller.plugin_id, call.path, content))

    @capabilities.provides(ArtifactsList)
    async def list_artifacts(call: ArtifactsList, caller: Generation) -> list[Json]:
        return [asdict(each) for each in (await artifacts.listing(caller.plugin_id)).artifacts]

    @capabilities.provides(ArtifactsDelete)
    async def delete(call: ArtifactsDelete, caller: Generation) -> bool:
        return await artifacts.delete(caller.plugin_id, call.path)
