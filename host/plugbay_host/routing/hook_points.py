"""The moments at which plugins can step in."""

from dataclasses import dataclass
from functools import partial

from plugbay_host.errors import PlugbayError


@dataclass(frozen=True, slots=True)
class HookPoint:
    name: str
    # For handlers that declare no timeout of their own, in seconds.
    timeout: float = 5.0
    can_abort: bool = True
    can_modify: bool = True
    description: str = ""
    payload: tuple[str, ...] = ()
    # The keys for which a handler's change takes effect.
    changes: tuple[str, ...] = ()
    # False for a name that is accepted only so that plugins written for another host load.
    fired: bool = True


class HookPoints(dict[str, HookPoint]):
    """By name. The built-in names are taken from the start, before the settings are read."""

    def __init__(self) -> None:
        self.set_built_in(chat_timeout=0)

    def set_built_in(self, chat_timeout: float) -> None:
        self.update((point.name, point) for point in built_in_points(chat_timeout))

    def define(self, point: HookPoint) -> None:
        if self.setdefault(point.name, point) != point:
            raise PlugbayError(f"The hook {point.name!r} is already defined differently. Use another name.")


def built_in_points(chat_timeout: float) -> list[HookPoint]:
    return [*_chat_points(chat_timeout), *_model_points(), *_agent_points(), *_store_points(), *_foreign()]


def _point(
    name: str, description: str, keys: str, *, timeout: float = 5.0, can_abort: bool = True
) -> HookPoint:
    """`keys` is the payload, with a star after each key that a handler can change."""
    payload = tuple(key.rstrip("*") for key in keys.split())
    changes = tuple(key.rstrip("*") for key in keys.split() if key.endswith("*"))
    return HookPoint(name, timeout, can_abort, bool(changes), description, payload, changes)


_unabortable = partial(_point, can_abort=False)


def _chat_points(timeout: float) -> list[HookPoint]:
    return [
        _point("chat.receive.before_process", "A message has arrived.", "message*", timeout=timeout),
        _point(
            "chat.receive.after_process",
            "A message has its plain text, and commands are next.",
            "message*",
            timeout=timeout,
        ),
        _point(
            "chat.command.before_execute",
            "A command has matched.",
            "message* command_name plugin_id matched_groups*",
            timeout=timeout,
        ),
        _unabortable(
            "chat.command.after_execute",
            "A command has run.",
            "message* command_name plugin_id matched_groups success response intercept_message_level*"
            " continue_process*",
            timeout=timeout,
        ),
        _point(
            "send_service.after_build_message",
            "An outbound message has been built.",
            "message* stream_id processed_plain_text typing* set_reply* storage_message* show_log*",
        ),
        _point(
            "send_service.before_send",
            "A message is about to go to its gateway.",
            "message* typing* set_reply* reply_message_id* storage_message* show_log*",
        ),
        _unabortable(
            "send_service.after_send",
            "A send has succeeded or failed.",
            "message sent typing set_reply reply_message_id storage_message show_log",
        ),
    ]


def _model_points() -> list[HookPoint]:
    point = partial(_unabortable, timeout=6.0)
    counts = "selected_history_count built_message_count selection_reason"
    tokens = "prompt_tokens completion_tokens total_tokens"
    attempt = "request_type attempt retry_count max_retries reply_message_id selected_expression_ids"
    return [
        point(
            "maisaka.planner.before_request",
            "The model is about to be asked for the next step.",
            f"session_id items* messages* item_schema_version tool_definitions* {counts}",
        ),
        point(
            "maisaka.planner.after_response",
            "The model has chosen the next step.",
            f"session_id output_items* response* tool_calls* item_schema_version {counts} {tokens}",
        ),
        point(
            "maisaka.replyer.before_request",
            "The prompt for a reply is about to be built.",
            f"session_id task_name* model_name* extra_prompt* reply_tool_args* reply_reason {attempt}",
        ),
        point(
            "maisaka.replyer.before_model_request",
            "The model is about to be asked for a reply.",
            "session_id items* messages* item_schema_version task_name requested_model_name"
            f" selected_model_name selected_model_visual reply_tool_args reply_reason {attempt}",
        ),
        point(
            "maisaka.replyer.after_response",
            "The model has written a reply.",
            "session_id response* output_items* retry* retry_reason* item_schema_version task_name"
            f" requested_model_name reply_tool_args reply_reason tool_calls {attempt} {tokens}",
        ),
        point(
            "maisaka.reply.before_post_process",
            "A reply is about to be split into messages.",
            "session_id response* skip_post_process* enable_splitter* enable_chinese_typo reply_message_id"
            " reply_tool_args",
        ),
    ]


def _agent_points() -> list[HookPoint]:
    call = "session_id plugin_id tool_name call_id user_id platform is_operator"
    return [
        _unabortable(
            "agent.chat.start", "The agent is about to take its first turn in a chat.", "session_id"
        ),
        _unabortable("agent.chat.end", "The agent has dropped a chat's context.", "session_id reason"),
        _point(
            "agent.turn.start",
            "The agent is about to take a turn.",
            "session_id turn_id trigger message extra_prompt*",
        ),
        _unabortable(
            "agent.turn.end",
            "A turn is over.",
            "session_id turn_id trigger outcome steps replies error",
        ),
        _unabortable(
            "agent.context.before_compact",
            "The older part of a context is about to be summarised.",
            "session_id messages previous_summary summary*",
        ),
        _unabortable(
            "agent.context.after_compact",
            "A summary is about to replace the older part of a context.",
            "session_id summary* removed_count kept_count",
        ),
        _point(
            "agent.proactive.candidates",
            "The agent is about to consider reasons to speak unasked.",
            "session_id candidates*",
        ),
        _point("tool.call.before", "A tool is about to run.", f"{call} arguments* abort_message*"),
        _point(
            "tool.call.after",
            "A tool has run.",
            f"{call} arguments success* content* duration_ms abort_message*",
        ),
        _unabortable(
            "tool.result.before_store",
            "A tool's result is about to enter the agent's context.",
            "session_id tool_name call_id success content*",
        ),
    ]


def _store_points() -> list[HookPoint]:
    selection = "stream_id requested_emotion* abort_message*"
    return [
        _point("memory.search.before", "Memory is about to be searched.", "session_id query* limit*"),
        _unabortable("memory.search.after", "Memory has been searched.", "session_id query results*"),
        _unabortable("memory.written", "A memory has been saved.", "session_id memory_id text source"),
        _point(
            "emoji.maisaka.before_select",
            "A sticker is about to be chosen.",
            f"{selection} reasoning* context_texts* sample_size*",
        ),
        _point(
            "emoji.maisaka.after_select",
            "A sticker has been chosen.",
            f"{selection} reasoning context_texts sample_size selected_emoji* selected_emoji_hash*"
            " matched_emotion*",
        ),
        _point(
            "emoji.register.after_build_description",
            "A sticker is about to be stored.",
            "emoji description* image_format",
        ),
    ]


def _foreign() -> list[HookPoint]:
    names = (
        "expression.select.before_select",
        "expression.select.after_selection",
        "expression.learn.after_extract",
        "expression.learn.before_upsert",
        "jargon.extract.before_persist",
        "jargon.inference.before_finalize",
    )
    description = "Belongs to MaiBot's style learners, which Plugbay does not have."
    return [HookPoint(name, description=description, fired=False) for name in names]
