"""From a snapshot to its image."""

import anyio

from plugbay_host.errors import PlugbayError
from plugbay_host.plugins.container_spec import Build
from plugbay_host.runtime.containers.engine import Engine, Tail
from plugbay_host.runtime.kinds.programs import unpack
from plugbay_host.runtime.kinds.start import Start


async def provide_image(start: Start, engine: Engine, build: Build) -> str:
    """Its name. It is built once for a snapshot, and kept for as long as the generation lives."""
    generation, depot = start.generation, start.services.depot
    image = generation.resources.enter_context(depot.holding(generation.snapshot))
    async with depot.building():
        if not await engine.has_image(image):
            await _build(start, engine, build, image)
    return image


async def _build(start: Start, engine: Engine, build: Build, image: str) -> None:
    start.progress("Building its image")
    settings, transcript = start.services.depot.settings, start.generation.transcript
    # A build step that is not root may have to change a file that was copied in.
    tree = await unpack(start, mode=0o755)
    output = Tail(lambda _level, _source, text: transcript.output("info", "build", text))
    outcome = f"did not finish in {settings.build_timeout:g} s (containers.build_timeout)"
    with anyio.move_on_after(settings.build_timeout):
        code = await engine.follow(
            *("build", "--force-rm", f"--tag={image}", f"--file={tree / build.dockerfile}"),
            *(f"--build-arg={name}={value}" for name, value in (build.args | settings.build_args).items()),
            str(tree / build.context),
            output=output,
        )
        if code == 0:
            return
        outcome = f"failed with code {code}"
    raise PlugbayError(f"the build of {build.dockerfile} {outcome}. Its last output:{output}")
