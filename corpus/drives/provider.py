"""A plugin that serves as the host's model provider."""

import tomlkit

from drives.stage import Stage, drive, expect
from plugbay_host.models.items import from_prompt

ROUTER = "tackyeel.maibot-model-budget-router"
SETTINGS = f'[llm]\nclient_type = "budget_router"\nplugin = "{ROUTER}"\nmodel = "routed"\n'


@drive(ROUTER)
async def router(stage: Stage) -> None:
    """the host's request is routed to the plugin's own upstream, and the answer comes back."""
    folder = stage.shelf.copy_to(stage.home, ROUTER)
    (folder / "config.toml").unlink()  # As shipped, it is not valid TOML.
    upstreams = {
        "api_providers": [{"name": "loopback", "base_url": stage.model.url, "api_key": "key"}],
        "models": [{"name": "cheap", "model_identifier": "cheap-1", "api_provider": "loopback"}],
    }
    (models := folder / "models.toml").write_text(tomlkit.dumps(upstreams), encoding="utf-8")
    stage.install(ROUTER, {"plugin.config_path": str(models), "pools.default": [{"name": "cheap"}]})
    stage.model.reply("Routed.")
    async with stage.running(settings=SETTINGS) as host:
        completion = await host.models.generate(from_prompt("Hello?"), task="utils", charged_to="corpus")
    assert (completion.text, completion.tokens.total_tokens) == ("Routed.", 15)
    assert stage.model.requests[0]["model"] == "cheap-1"
    expect(stage.prompt(), "Hello?")
