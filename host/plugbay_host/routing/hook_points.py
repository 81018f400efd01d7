"""The moments at which plugins can step in."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class HookPoint:
    name: str
    # For handlers that declare no timeout of their own, in seconds.
    timeout: float = 5.0
    can_abort: bool = True
    can_modify: bool = True


def built_in_points(chat_timeout: float) -> list[HookPoint]:
    agent = (
        "planner.before_request",
        "planner.after_response",
        "replyer.before_request",
        "replyer.before_model_request",
        "replyer.after_response",
        "reply.before_post_process",
    )
    learners = (
        "emoji.maisaka.before_select",
        "emoji.maisaka.after_select",
        "emoji.register.after_build_description",
        "expression.select.before_select",
        "expression.select.after_selection",
        "expression.learn.after_extract",
        "expression.learn.before_upsert",
        "jargon.extract.before_persist",
        "jargon.inference.before_finalize",
    )
    return [
        HookPoint("chat.receive.before_process", chat_timeout),
        HookPoint("chat.receive.after_process", chat_timeout),
        HookPoint("chat.command.before_execute", chat_timeout),
        HookPoint("chat.command.after_execute", chat_timeout, can_abort=False),
        HookPoint("send_service.after_build_message"),
        HookPoint("send_service.before_send"),
        HookPoint("send_service.after_send", can_abort=False, can_modify=False),
        *(HookPoint(f"maisaka.{name}", 6.0, can_abort=False) for name in agent),
        *(HookPoint(name) for name in learners),
    ]
