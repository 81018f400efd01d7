import json
from concurrent.futures import ThreadPoolExecutor

import anyio

from agent.prompts import offered, said, texts, tool_answer
from command_line import plugbay, running, write_plugin
from kit import log_text
from plugbay_host.routing.hook_points import built_in_points

EXTENSION = """
@ReplyExtension("sign", "Signs it.", {"name": {"type": "string", "default": "Al"}})
async def sign(self, phase, parameters, messages, **_):
    if parameters["name"] == "crash":
        return None
    if phase == "prepare":
        return {"extra_prompt": "Be formal."}
    signature = {"segments": [{"type": "text", "data": parameters["name"]}], "quote_previous": True}
    return {"messages": [*messages, signature]}
"""


async def test_both_forms_of_a_prompt_stay_in_step(bot, plugins, model):
    plugins.write(
        "t.prompt",
        """
        @HookHandler("maisaka.planner.before_request", order="early")
        async def older(self, messages, **_):
            added = [*messages, {"role": "user", "content": "from messages"}]
            return {"modified_kwargs": {"messages": added, "tool_definitions": []}}

        @HookHandler("maisaka.planner.before_request")
        async def newer(self, **kwargs):
            kwargs["items"][-1]["parts"][0]["text"] += ", then items"
            return {"modified_kwargs": kwargs}

        @HookHandler("maisaka.planner.before_request", order="late")
        async def wrong(self, messages, **_):
            return {"modified_kwargs": {"messages": [*messages, {"role": "tool", "content": "orphan"}]}}

        @HookHandler("maisaka.replyer.before_model_request")
        async def replyer(self, messages, selected_model_name, **_):
            added = [{"role": "system", "content": f"for {selected_model_name}"}, *messages]
            return {"modified_kwargs": {"messages": added}}
        """,
    )
    host = await bot()
    model.reply("a draft").reply("final")
    assert texts(await host.chat.say("hello")) == ["final"]
    planner, replyer = model.requests
    assert planner["messages"][-1]["content"] == "from messages, then items" and not offered(planner)
    assert "'wrong' returned a bad prompt" in log_text(host, "t.prompt")
    assert "for mock" in said(replyer) and "a draft" in said(replyer) and "then items" not in said(replyer)


async def test_plugins_steer_block_and_retry_replies(bot, plugins, model):
    plugins.write(
        "t.steer",
        """
        @HookHandler("maisaka.planner.after_response")
        async def planned(self, response, tool_calls, **_):
            tool_calls[0]["function"]["arguments"]["reference_info"] = "at lunch"
            return {"modified_kwargs": {"tool_calls": [] if response == "rude" else tool_calls}}

        @HookHandler("maisaka.replyer.before_request")
        async def before(self, **_):
            return {"modified_kwargs": {"extra_prompt": "Be brief."}}

        @HookHandler("maisaka.replyer.after_response")
        async def after(self, response, **_):
            if response == "long":
                return {"modified_kwargs": {"retry": "yes", "retry_reason": "too long"}}
            return {"modified_kwargs": {"response": response.upper()}}

        @HookHandler("maisaka.reply.before_post_process")
        async def whole(self, **_):
            return {"modified_kwargs": {"enable_splitter": False}}
        """,
    )
    host = await bot()
    model.reply("rude").reply("fine").reply("long").reply("a\n\nb")
    assert texts(await host.chat.say("one")) == []
    assert texts(await host.chat.say("two")) == ["A\n\nB"]
    assert all(text in said(model.requests[3]) for text in ("at lunch", "Be brief.", "too long"))


async def test_a_turn_fires_its_points_in_order_with_the_listed_payloads(bot, plugins, model):
    points = {p.name: p for p in built_in_points(1) if p.name.startswith(("agent.", "maisaka.", "tool."))}
    record = "print(json.dumps(kw), file=open(self.ctx.paths.data_dir / 'seen', 'a'), flush=True)"
    marks = [f"HookHandler({name!r})" for name in points]
    marks += [f"EventHandler({e!r}, '', {e!r}, True)" for e in ("on_plan", "post_llm", "after_llm")]
    body = "".join(f"@{mark}\nasync def h{n}(self, **kw): {record}\n" for n, mark in enumerate(marks))
    plugins.write("t.all", body + '@Tool("ping")\nasync def ping(self, **_): pass', top="import json")
    host = await bot()
    model.call("ping").call("reply", {"reply_reference": "pong"}).reply("Pong.")
    assert texts(await host.chat.say("ping")) == ["Pong."]
    seen = [json.loads(line) for line in (plugins.data("t.all") / "seen").read_text().splitlines()]
    order = " ".join((each.get("hook_name") or each["event_type"]).split(".", 1)[-1] for each in seen)
    assert order == (
        "chat.start turn.start on_plan planner.before_request planner.after_response call.before call.after "
        "result.before_store planner.before_request planner.after_response replyer.before_request "
        "replyer.before_model_request replyer.after_response post_llm after_llm reply.before_post_process "
        "turn.end"
    )
    assert (seen[-1]["outcome"], seen[-1]["replies"]) == ("replied", ["Pong."])
    for payload in seen:
        if name := payload.pop("hook_name", None):
            assert payload.keys() == set(points[name].payload), name


async def test_reply_extensions(bot, plugins, model):
    plugins.write("t.ext", EXTENSION)
    host = await bot()
    for parameters in ({"nick": "x"}, {"name": "crash"}, {}):
        model.call("reply", {"reply_reference": "greet", "extensions": {"t.ext.sign": parameters}})
    model.reply("Good day.").reply("Plain.")
    first, second = (await host.chat.say("hello")).replies
    assert (
        "t.ext.sign"
        in offered(model.requests[0])["reply"]["parameters"]["properties"]["extensions"]["properties"]
    )
    assert "'nick' was unexpected" in tool_answer(model.requests[1])
    assert "Nothing was sent" in tool_answer(model.requests[2]) and "Be formal." in said(model.requests[3])
    assert (second["raw_message"][-1]["data"], second["reply_to"]) == ("Al", first["message_id"])
    assert texts(await host.chat.say("again")) == ["Plain."]


async def test_what_never_fires_is_reported_at_load(start, plugins):
    plugins.write(
        "t.deaf",
        """
        config_reload_subscriptions = ["model"]

        @HookHandler("jargon.extract.before_persist")
        async def a(self, **_): pass

        @EventHandler("b", event_type="unknown")
        async def b(self, **_): pass
        """,
    )
    status = (await start()).status()["t.deaf"]
    assert status.state == "serving"
    for text in ("does not fire jargon.extract", "does not emit 'unknown'", "never called for 'model'"):
        assert any(text in warning for warning in status.warnings)


async def test_say_confirm_and_hooks_on_the_command_line(plugins, model):
    home = plugins.home
    plugins.settings(model.settings('[tools]\npolicy = "ask"'))
    body = '@Tool("ping")\nasync def ping(self, **_): return "pong"\n'
    write_plugin(home, "sample", body + '@HookHandler("tool.call.before")\nasync def watch(self, **_): pass')
    model.call("ping").reply(lambda request: f"It said {tool_answer(request)}.")

    def operate():
        assert "never fired here" in plugbay(home, "hooks", "jargon").stdout
        with running(home) as daemon, ThreadPoolExecutor() as pool:
            saying = pool.submit(daemon, "say", "ping it")
            listing = daemon("hooks", "tool.call.before").stdout
            assert "arguments*" in listing and "'watch' (blocking)" in listing
            daemon.wait_for_log("waits for you")
            [asked] = daemon.json("confirm", "--json")
            assert "allowed" in daemon("confirm", asked["id"]).stdout
            assert "No call waits" in daemon("confirm", asked["id"], status=1).stderr
            return saying.result().stdout

    assert await anyio.to_thread.run_sync(operate) == "It said pong.\n"
