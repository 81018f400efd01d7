"""What each hook point sends, for `**payload: Unpack[BeforeSend]`. At run time a payload is a plain dict."""

from typing import Any, Final, TypedDict

from plugbay_sdk.shapes import Message

type Json = dict[str, Any]


class Payload(TypedDict):
    hook_name: str


class ReceiveBeforeProcess(Payload):
    message: Message


class ReceiveAfterProcess(Payload):
    message: Message


class CommandBeforeExecute(Payload):
    message: Message
    command_name: str
    plugin_id: str
    matched_groups: dict[str, str | None]


class CommandAfterExecute(Payload):
    message: Message
    command_name: str
    plugin_id: str
    matched_groups: dict[str, str | None]
    success: bool
    response: str | None
    intercept_message_level: int
    continue_process: bool


class AfterBuildMessage(Payload):
    message: Message
    stream_id: str
    processed_plain_text: str
    typing: bool
    set_reply: bool
    storage_message: bool
    show_log: bool


class BeforeSend(Payload):
    message: Message
    typing: bool
    set_reply: bool
    reply_message_id: str | None
    storage_message: bool
    show_log: bool


class AfterSend(Payload):
    message: Message
    sent: bool
    typing: bool
    set_reply: bool
    reply_message_id: str | None
    storage_message: bool
    show_log: bool


class PlannerBeforeRequest(Payload):
    session_id: str
    items: list[Json]
    messages: list[Json]
    item_schema_version: int
    tool_definitions: list[Json]
    selected_history_count: int
    built_message_count: int
    selection_reason: str


class PlannerAfterResponse(Payload):
    session_id: str
    output_items: list[Json]
    response: str
    tool_calls: list[Json]
    item_schema_version: int
    selected_history_count: int
    built_message_count: int
    selection_reason: str
    prompt_tokens: int
    completion_tokens: int
    total_tokens: int


class ReplyerBeforeRequest(Payload):
    session_id: str
    task_name: str
    model_name: str
    extra_prompt: str
    reply_tool_args: Json
    reply_reason: str
    request_type: str
    attempt: int
    retry_count: int
    max_retries: int
    reply_message_id: str
    selected_expression_ids: list[int]


class ReplyerBeforeModelRequest(Payload):
    session_id: str
    items: list[Json]
    messages: list[Json]
    item_schema_version: int
    task_name: str
    requested_model_name: str
    selected_model_name: str
    selected_model_visual: bool
    reply_tool_args: Json
    reply_reason: str
    request_type: str
    attempt: int
    retry_count: int
    max_retries: int
    reply_message_id: str
    selected_expression_ids: list[int]


class ReplyerAfterResponse(Payload):
    session_id: str
    response: str
    output_items: list[Json]
    retry: bool
    retry_reason: str
    item_schema_version: int
    task_name: str
    requested_model_name: str
    reply_tool_args: Json
    reply_reason: str
    tool_calls: list[Json]
    request_type: str
    attempt: int
    retry_count: int
    max_retries: int
    reply_message_id: str
    selected_expression_ids: list[int]
    prompt_tokens: int
    completion_tokens: int
    total_tokens: int


class ReplyBeforePostProcess(Payload):
    session_id: str
    response: str
    skip_post_process: bool
    enable_splitter: bool
    enable_chinese_typo: bool
    reply_message_id: str
    reply_tool_args: Json


class ChatStart(Payload):
    session_id: str


class ChatEnd(Payload):
    session_id: str
    reason: str


class TurnStart(Payload):
    session_id: str
    turn_id: str
    trigger: str
    message: Message | None
    extra_prompt: str


class TurnEnd(Payload):
    session_id: str
    turn_id: str
    trigger: str
    outcome: str
    steps: int
    replies: list[str]
    error: str | None


class ContextBeforeCompact(Payload):
    session_id: str
    messages: list[Json]
    previous_summary: str
    summary: str


class ContextAfterCompact(Payload):
    session_id: str
    summary: str
    removed_count: int
    kept_count: int


class ProactiveCandidates(Payload):
    session_id: str
    candidates: list[Json]


class ToolCallBefore(Payload):
    session_id: str
    plugin_id: str
    tool_name: str
    call_id: str
    user_id: str
    platform: str
    is_operator: bool
    arguments: Json
    abort_message: str


class ToolCallAfter(Payload):
    session_id: str
    plugin_id: str
    tool_name: str
    call_id: str
    user_id: str
    platform: str
    is_operator: bool
    arguments: Json
    success: bool
    content: str
    duration_ms: int
    abort_message: str


class ToolResultBeforeStore(Payload):
    session_id: str
    tool_name: str
    call_id: str
    success: bool
    content: str


class MemorySearchBefore(Payload):
    session_id: str
    query: str
    limit: int


class MemorySearchAfter(Payload):
    session_id: str
    query: str
    results: list[str]


class MemoryWritten(Payload):
    session_id: str
    memory_id: int
    text: str
    source: str


class EmojiBeforeSelect(Payload):
    stream_id: str
    requested_emotion: str
    abort_message: str
    reasoning: str
    context_texts: list[str]
    sample_size: int


class EmojiAfterSelect(Payload):
    stream_id: str
    requested_emotion: str
    abort_message: str
    reasoning: str
    context_texts: list[str]
    sample_size: int
    selected_emoji: Json | None
    selected_emoji_hash: str
    matched_emotion: str


class EmojiRegisterAfterBuildDescription(Payload):
    emoji: Json
    description: str
    image_format: str


PAYLOADS: Final[dict[str, type]] = {
    "chat.receive.before_process": ReceiveBeforeProcess,
    "chat.receive.after_process": ReceiveAfterProcess,
    "chat.command.before_execute": CommandBeforeExecute,
    "chat.command.after_execute": CommandAfterExecute,
    "send_service.after_build_message": AfterBuildMessage,
    "send_service.before_send": BeforeSend,
    "send_service.after_send": AfterSend,
    "maisaka.planner.before_request": PlannerBeforeRequest,
    "maisaka.planner.after_response": PlannerAfterResponse,
    "maisaka.replyer.before_request": ReplyerBeforeRequest,
    "maisaka.replyer.before_model_request": ReplyerBeforeModelRequest,
    "maisaka.replyer.after_response": ReplyerAfterResponse,
    "maisaka.reply.before_post_process": ReplyBeforePostProcess,
    "agent.chat.start": ChatStart,
    "agent.chat.end": ChatEnd,
    "agent.turn.start": TurnStart,
    "agent.turn.end": TurnEnd,
    "agent.context.before_compact": ContextBeforeCompact,
    "agent.context.after_compact": ContextAfterCompact,
    "agent.proactive.candidates": ProactiveCandidates,
    "tool.call.before": ToolCallBefore,
    "tool.call.after": ToolCallAfter,
    "tool.result.before_store": ToolResultBeforeStore,
    "memory.search.before": MemorySearchBefore,
    "memory.search.after": MemorySearchAfter,
    "memory.written": MemoryWritten,
    "emoji.maisaka.before_select": EmojiBeforeSelect,
    "emoji.maisaka.after_select": EmojiAfterSelect,
    "emoji.register.after_build_description": EmojiRegisterAfterBuildDescription,
}
