"""The shapes of messages, of handlers' arguments and results, and of what capabilities give.

These are for editors and type checkers. At run time every one is a plain dict.
"""

from typing import Any, Literal, NotRequired, TypedDict

# Messages


class UserInfo(TypedDict):
    user_id: str
    user_nickname: str
    user_cardname: str | None


class GroupInfo(TypedDict):
    group_id: str
    group_name: str


class MessageInfo(TypedDict):
    user_info: UserInfo
    group_info: GroupInfo | None
    additional_config: dict[str, Any]


class TextSegment(TypedDict):
    type: Literal["text"]
    data: str


class MediaSegment(TypedDict):
    """`data` is a description, if there is one."""

    type: Literal["image", "emoji", "voice"]
    data: str
    hash: str
    binary_data_base64: NotRequired[str]


class Mention(TypedDict):
    target_user_id: str
    target_user_nickname: str | None
    target_user_cardname: str | None


class AtSegment(TypedDict):
    type: Literal["at"]
    data: Mention


class Quote(TypedDict):
    target_message_id: str
    target_message_content: str | None
    target_message_sender_id: str | None
    target_message_sender_nickname: str | None
    target_message_sender_cardname: str | None


class ReplySegment(TypedDict):
    type: Literal["reply"]
    data: Quote


class ForwardSegment(TypedDict):
    type: Literal["forward"]
    data: list[dict[str, Any]]


class OtherSegment(TypedDict):
    type: Literal["file", "dict"]
    data: dict[str, Any]


type Segment = TextSegment | MediaSegment | AtSegment | ReplySegment | ForwardSegment | OtherSegment


class Message(TypedDict):
    """A message as the host gives it out. A gateway may hand one in with fewer keys."""

    message_id: str
    timestamp: str
    platform: str
    account_id: str | None
    scope: str | None
    session_id: str
    message_info: MessageInfo
    raw_message: list[Segment]
    is_mentioned: bool
    is_at: bool
    is_emoji: bool
    is_picture: bool
    is_command: bool
    is_notify: bool
    reply_to: NotRequired[str]
    processed_plain_text: NotRequired[str]


# What handlers get and return


class CommandArguments(TypedDict):
    """For `**arguments: Unpack[CommandArguments]`."""

    text: str
    message: Message
    stream_id: str
    platform: str
    user_id: str
    group_id: str
    matched_groups: dict[str, str | None]
    is_local_operator: bool
    plugin_config: dict[str, Any]


type CommandResult = tuple[bool, str, bool]
"""Whether it worked, a note for the log, and whether the message is consumed."""


class HookResult(TypedDict, total=False):
    action: Literal["continue", "abort"]
    modified_kwargs: dict[str, Any]


class EventResult(TypedDict, total=False):
    blocked: bool
    modified_message: Message


class ToolResult(TypedDict, total=False):
    success: bool
    content: str
    content_items: list[dict[str, Any]]
    stop_after_execution: bool


class DeliveryResult(TypedDict, total=False):
    """What a gateway returns for an outbound message."""

    success: bool
    external_message_id: str
    error: str


# What capabilities give


class Stream(TypedDict):
    """A chat. `stream_id` and `session_id` are the same."""

    stream_id: str
    session_id: str
    platform: str
    account_id: str | None
    scope: str | None
    user_id: str | None
    user_nickname: str | None
    user_cardname: str | None
    group_id: str | None
    group_name: str | None
    is_group_session: bool
    chat_type: Literal["group", "private"]


class OpenedSession(Stream):
    success: Literal[True]
    created: bool
    stream: Stream


class Avatar(TypedDict):
    status: Literal["available", "missing", "unsupported"]
    url: str | None
    expires_at: float | None


class Completion(TypedDict):
    success: Literal[True]
    response: str
    reasoning: str
    model: str
    model_name: str
    prompt_tokens: int
    completion_tokens: int
    total_tokens: int
    prompt_cache_hit_tokens: int
    prompt_cache_miss_tokens: int
    tool_calls: NotRequired[list[dict[str, Any]]]
    # The model ran out of tokens, and `response` is cut short.
    truncated: NotRequired[bool]


class Embedding(TypedDict):
    embedding: list[float]
    model_name: str


class Embedded(TypedDict):
    """`embedding` and `model_name` for one text, `results` for several."""

    success: Literal[True]
    embedding: NotRequired[list[float]]
    model_name: NotRequired[str]
    results: NotRequired[list[Embedding]]


class Transcript(TypedDict):
    success: Literal[True]
    text: str
    content: str


class Picture(TypedDict):
    image_base64: str
    mime_type: str
    width: int
    height: int
    render_ms: float


class Sticker(TypedDict):
    base64: str
    description: str
    emotion: str
    hash: str


class ApiInfo(TypedDict):
    name: str
    full_name: str
    plugin_id: str
    description: str
    version: str
    public: bool
    enabled: bool
    dynamic: bool
    offline_reason: str
    metadata: dict[str, Any]


class ComponentSummary(TypedDict):
    name: str
    full_name: str
    type: str
    enabled: bool
    metadata: dict[str, Any]


class PluginSummary(TypedDict):
    """`name` is the plugin's id."""

    name: str
    display_name: str
    version: str
    description: str
    author: str
    enabled: bool


class PluginListing(PluginSummary):
    components: list[ComponentSummary]


class PluginInfo(PluginSummary):
    config_schema: dict[str, Any]
    default_config: dict[str, Any]


class ToolDefinition(TypedDict):
    name: str
    description: str
    parameters_schema: dict[str, Any]


class ToolListing(TypedDict):
    name: str
    definition: ToolDefinition
