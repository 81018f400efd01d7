"""Each proxy call goes through its declaration's `parse` and `answer`, as it does in the host."""

import inspect

import pytest
from pydantic import ValidationError

from plugbay_sdk import CallFailed, ErrorCode, PluginContext
from plugbay_sdk.capabilities import CAPABILITIES, api, component, database, gateway, llm, message, send
from plugbay_sdk.capabilities.base import REQUIRED

SENT = {"sent": True, "message_id": "m1"}


class Host:
    """Answers every call with `result`, or fails it if that is an exception."""

    def __init__(self, result=None):
        self.result = result
        self.ctx = PluginContext("acme.test", self.serve)

    async def serve(self, name, args, timeout_ms):
        self.name, self.args, self.timeout_ms = name, dict(args), timeout_ms
        capability = CAPABILITIES[name]
        self.call = capability.parse(args)
        if isinstance(self.result, Exception):
            return capability.failure(str(self.result))
        return capability.answer(self.result)


def methods(holder):
    for name in dir(holder):
        member = getattr(holder, name)
        if type(member).__name__.endswith("Proxy"):
            yield from methods(member)
        elif inspect.ismethod(member) and member.__name__ in CAPABILITIES:
            yield member


def test_every_capability_has_a_documented_coroutine_method():
    found = list(methods(PluginContext("acme.test")))
    assert {each.__name__ for each in found} == set(CAPABILITIES)
    assert all(each.__doc__ and inspect.iscoroutinefunction(each) for each in found)


def test_every_validator_builds_and_names_the_missing_arguments():
    for capability in CAPABILITIES.values():
        try:
            capability.parse({"unknown": 1})
            missing = set()
        except ValidationError as error:
            missing = {each["loc"][0] for each in error.errors()}
        assert missing == {name for name, each in capability.arguments.items() if each.default is REQUIRED}


def test_only_gateways_the_store_artifacts_and_dynamic_apis_need_no_declaration():
    free = {name for name, each in CAPABILITIES.items() if not each.needs_declaration}
    store = {name for name in CAPABILITIES if name.startswith("store.")}
    own = {*store, "artifacts.save", "artifacts.list", "artifacts.delete"}
    assert free == {"gateway.update_state", "gateway.route_message", "api.replace_dynamic", *own}


def test_methods_show_their_signature():
    ctx = PluginContext("acme.test")
    assert list(inspect.signature(ctx.send.image).parameters)[:2] == ["image_data", "stream_id"]
    assert inspect.signature(ctx.message.get_recent).parameters["limit"].default == 10


async def test_parameters_become_raw_arguments():
    host = Host(SENT)
    await host.ctx.send.image(image_data="QQ==", stream_id="s", unknown=1)
    assert (host.name, host.args) == ("send.image", {"image_base64": "QQ==", "stream_id": "s", "unknown": 1})
    await host.ctx.send.custom("voice", {"a": 1}, 42)
    assert host.call == send.SendCustom("voice", {"a": 1}, "42")


@pytest.mark.parametrize(
    ("args", "kwargs", "complaint"),
    [
        (["hi"], {}, "missing the argument 'stream_id'"),
        (["hi", "s", True], {}, "takes 2 positional"),
        (["hi", "s"], {"text": "again"}, "multiple values"),
    ],
)
async def test_a_malformed_call_is_a_type_error(args, kwargs, complaint):
    with pytest.raises(TypeError, match=complaint):
        await Host().ctx.send.text(*args, **kwargs)


async def test_send_gives_a_bool_or_details():
    assert await Host(SENT).ctx.send.text("hi", "s") is True
    assert await Host(SENT).ctx.send.text("hi", "s", return_details=True) == SENT
    failing = Host(OSError("no route")).ctx
    assert await failing.send.text("hi", "s") is False
    assert await failing.send.text("hi", "s", return_details=True) == {"sent": False, "message_id": None}


async def test_results_are_unwrapped():
    assert await Host(None).ctx.chat.get_stream_by_user_id(42) is None
    assert await Host({"success": False}).ctx.api.call("x") == {"success": False}
    assert await Host(None).ctx.component.reload_plugin("a.b") == {"success": True}
    assert await Host({"response": "hi"}).ctx.llm.generate("?") == {"success": True, "response": "hi"}
    assert await Host([{"id": 1}]).ctx.db.get("PersonInfo") == [{"id": 1}]
    assert await Host(None).ctx.frequency.set_adjust("s", 2) is True
    assert await Host({"count": 0}).ctx.api.replace_dynamic_apis([]) is True
    assert await Host(3).ctx.call_capability("message.count_new", chat_id="s", start_time="1.5") == 3


async def test_failures_take_each_capability_s_shape():
    ctx = Host(OSError("why")).ctx
    assert await ctx.message.get_recent("s") == {"success": False, "error": "why"}
    assert await ctx.llm.get_available_models() == []
    assert await ctx.db.count("Nope") == 0
    with pytest.raises(CallFailed, match=r"\[E_CAPABILITY_FAILED\] why"):
        await ctx.market.search()
    with pytest.raises(CallFailed) as refused:
        await ctx.gateway.route_message("g", {})
    assert refused.value.code is ErrorCode.E_BAD_PAYLOAD


async def test_deadlines_leave_the_arguments():
    host = Host("value")
    await host.ctx.config.get("k", timeout_ms=5, rpc_timeout_ms=6)
    assert (host.args, host.timeout_ms) == ({"key": "k"}, 5)
    await host.ctx.call_capability("config.get", key="k", _timeout_ms=7)
    assert (host.args, host.timeout_ms) == ({"key": "k"}, 7)
    await host.ctx.api.call("x", timeout_ms=8)
    assert (host.call.args, host.timeout_ms) == ({"timeout_ms": 8}, None)
    with pytest.raises(ValueError, match="must be positive"):
        await host.ctx.config.get("k", timeout_ms=0)


async def test_get_recent_has_a_smaller_default_than_its_raw_call():
    host = Host([])
    await host.ctx.message.get_recent("s")
    assert host.call.limit == 10
    await host.ctx.message.get_recent("s", 3)
    assert host.call.limit == 3
    await host.ctx.call_capability("message.get_recent", chat_id="s")
    assert host.call.limit == 100


async def test_some_arguments_are_prepared_in_the_plugin():
    host = Host(None)
    await host.ctx.llm.transcribe_audio(b"A")
    assert host.call == llm.LlmTranscribeAudio("QQ==")
    await host.ctx.component.disable_component("x", "action")
    assert host.call == component.ComponentDisable("x", "TOOL")
    with pytest.raises(ValueError, match="Unknown component type 'gadget'"):
        await host.ctx.component.enable_component("x", "gadget")


async def test_gateway_aliases_and_host_methods():
    host = Host({"accepted": True, "route_key": {}})
    assert await host.ctx.gateway.update_runtime_state(gateway_name="g", connected=True, account_id=1) is True
    assert host.call == gateway.GatewayUpdateState("g", ready=True, account_id="1")
    assert await host.ctx.gateway.receive_external_message({"a": 1}, gateway_name="g") is True
    assert await host.ctx.call_host_method("host.route_message", payload={"message": {}}) == host.result
    assert host.call == gateway.GatewayRouteMessage("", {})
    payload = {"capability": "config.get", "args": {"key": "k"}}
    assert await Host(1).ctx.call_host_method("cap.call", payload=payload) == {"success": True, "value": 1}
    with pytest.raises(PermissionError):
        await host.ctx.call_host_method("host.shutdown")


def test_parse_is_lax_about_form_and_strict_about_meaning():
    parsed = message.MessageGetByTimeInChat.parse(
        {"chat_id": 7, "start_time": "1.5", "end_time": 2, "limit": None}
    )
    assert parsed == message.MessageGetByTimeInChat("7", 1.5, 2.0)
    with pytest.raises(ValidationError, match="limit"):
        message.MessageGetRecent.parse({"chat_id": "s", "limit": -1})
    with pytest.raises(ValidationError, match="filters"):
        database.DatabaseDelete.parse({"model_name": "T", "filters": {}})


def test_parse_neither_copies_payloads_nor_shares_defaults():
    payload, picture = [b"big"], "QUFB" * 1000
    assert api.ApiCall.parse({"api_name": "x", "args": {"p": payload}}).args["p"] is payload
    assert send.SendImage.parse({"image_base64": picture, "stream_id": "s"}).image_base64 is picture
    api.ApiCall.parse({"api_name": "x"}).args["leak"] = 1
    assert api.ApiCall.parse({"api_name": "x"}).args == {}


async def test_a_context_without_a_host_says_so():
    with pytest.raises(RuntimeError, match="without `rpc_call`"):
        await PluginContext("acme.test").send.text("hi", "s")
