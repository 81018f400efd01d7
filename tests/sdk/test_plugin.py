import pytest

from plugbay_sdk import Field, LLMProviderBase, MaiBotPlugin, Plugin, PluginConfigBase, PluginContext
from plugbay_sdk.messages import MaiMessages
from plugbay_sdk.types import ModifyFlag


class Settings(PluginConfigBase):
    volume: int = Field(default=3, le=11)


class Configured(MaiBotPlugin):
    config_model = Settings

    def __init__(self):
        self.calls_super = False


async def test_the_lifecycle_methods_of_the_base_class_do_nothing():
    plugin = Plugin()
    assert MaiBotPlugin is Plugin
    for call in (plugin.on_load(), plugin.on_unload(), plugin.on_config_update("self", {}, "")):
        assert await call is None


def test_context_and_config_arrive_after_construction():
    plugin = Configured()
    for name in ("ctx", "config"):
        with pytest.raises(RuntimeError, match="on_load"):
            getattr(plugin, name)
    assert plugin.get_plugin_config_data() == {}
    plugin._set_context(PluginContext("acme.test"))
    plugin.set_plugin_config({"volume": "5", "unknown": 1})
    assert plugin._get_logger().name == "plugin.acme.test"
    assert (plugin.config.volume, plugin.get_plugin_config_data()) == (5, {"volume": 5})
    assert Configured().get_plugin_config_data() == {}


def test_invalid_config_leaves_the_old_one():
    plugin = Configured()
    plugin.set_plugin_config({})
    with pytest.raises(ValueError, match="volume"):
        plugin.set_plugin_config({"volume": 12})
    assert (plugin.config.volume, plugin._plugin_config_data) == (3, {"volume": 3})


def test_without_a_model_config_is_a_plain_dict():
    plugin = Plugin()
    plugin.set_plugin_config({"any": "thing"})
    assert plugin.get_plugin_config_data() == {"any": "thing"}
    assert plugin.get_default_config() == plugin.get_webui_config_schema(plugin_id="a.b") == {}
    with pytest.raises(RuntimeError, match="config_model"):
        _ = plugin.config


def test_subscriptions():
    def subscribed(scopes):
        return type(
            "P", (Plugin,), {"config_reload_subscriptions": scopes}
        )().get_config_reload_subscriptions()

    assert subscribed(["model", "bot", "bot"]) == ["bot", "model"]
    with pytest.raises(TypeError):
        subscribed("bot")
    with pytest.raises(ValueError, match="'weather'"):
        subscribed(["weather"])


async def test_dynamic_apis_are_told_apart_by_version():
    async def second(**kwargs):
        return 2

    plugin = Configured()
    plugin.register_dynamic_api("f", lambda **kwargs: 0)
    plugin.register_dynamic_api("f", lambda **kwargs: 1)
    declaration = plugin.register_dynamic_api("f", second, version="2")
    assert len(plugin.get_components()) == 2
    assert await plugin.invoke_component("f") == 1
    assert await plugin.invoke_component("f", __maibot_api_version__="2") == 2
    assert await plugin.invoke_component(declaration["metadata"]["handler_name"]) == 2
    assert [plugin.unregister_dynamic_api("f") for _ in range(2)] == [True, False]
    with pytest.raises(AttributeError, match="'f'"):
        await plugin.invoke_component("f")


async def test_sync_publishes_the_current_set():
    calls = []

    async def host(name, args, timeout_ms):
        calls.append((name, args))
        return {"success": True}

    plugin = Plugin()
    plugin._set_context(PluginContext("acme.test", host))
    plugin.register_dynamic_api("dropped", print)
    plugin.clear_dynamic_apis()
    kept = plugin.register_dynamic_api("kept", print)
    assert await plugin.sync_dynamic_apis(offline_reason="gone") is True
    assert calls == [("api.replace_dynamic", {"apis": [kept], "offline_reason": "gone"})]


async def test_provider_dispatch():
    class Echo(LLMProviderBase):
        async def get_response(self, request):
            return request

    assert await Echo().dispatch("response", {"a": 1}) == {"a": 1}
    with pytest.raises(NotImplementedError):
        await Echo().dispatch("embedding", {})
    with pytest.raises(ValueError, match="image_embedding"):
        await Echo().dispatch("image_embedding", {})


def test_message_flags_guard_changes():
    message = MaiMessages(plain_text="a")
    message.set_modify_flag(ModifyFlag.CAN_MODIFY_MESSAGE, False)
    assert (message.modify_plain_text("b"), message.modify_prompt("p")) == (False, True)
    assert (message.plain_text, message.llm_prompt) == ("a", "p")
    assert MaiMessages.from_rpc_dict(message.to_rpc_dict()) == message
    assert MaiMessages().can_modify(ModifyFlag.CAN_MODIFY_MESSAGE)
