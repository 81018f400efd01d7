"""`ctx.send`: messages to a chat."""

from dataclasses import KW_ONLY
from typing import Annotated, Any, TypedDict

from pydantic import BeforeValidator

from plugbay_sdk.capabilities.base import Capability, Json, arg, flag
from plugbay_sdk.capabilities.proxy import Proxy, method


class SendResult(TypedDict):
    sent: bool
    message_id: str | None


class Send(Capability[SendResult]):
    """Waits for the gateway. Gives whether the message was sent, or a `SendResult` with `return_details`."""

    _: KW_ONLY
    return_details: bool = False
    typing: bool = False
    set_reply: bool = False
    reply_message_id: str = ""
    processed_plain_text: str = ""
    show_log: bool = True
    storage_message: bool = True
    sync_to_maisaka_history: bool = False
    maisaka_source_kind: str = "plugin_send"

    @classmethod
    def answer(cls, result: SendResult) -> Any:
        return {"success": result["sent"], **result}

    @classmethod
    def unwrap(cls, answer: Any, args: Json) -> bool | SendResult:
        if args.get("return_details"):
            message_id = answer.get("message_id") if isinstance(answer, dict) else None
            return SendResult(sent=flag(answer), message_id=message_id)
        return flag(answer)


class SendText(Send, name="send.text"):
    """Send plain text."""

    text: str
    stream_id: str


class SendImage(Send, name="send.image"):
    """Send an image, given as bare base64."""

    image_base64: str = arg(alias="image_data")
    stream_id: str = arg()


class SendEmoji(Send, name="send.emoji"):
    """Send a sticker, given as bare base64."""

    emoji_base64: str = arg(alias="emoji_data")
    stream_id: str = arg()


class SendHybrid(Send, name="send.hybrid"):
    """Send several segments as one message."""

    segments: list[Any] = arg(also=("parts",))
    stream_id: str = arg()


class SendForward(Send, name="send.forward"):
    """Send a bundle of messages, each `{user_id, nickname, segments}`."""

    messages: list[Any]
    stream_id: str


class SendCommand(Send, name="send.command"):
    """Send a platform command for the gateway to act on."""

    command: Annotated[str, BeforeValidator(str)]
    stream_id: str


class SendCustom(Send, name="send.custom"):
    """Send one segment of any type, such as `voice` or `video`."""

    message_type: str = arg(alias="custom_type", also=("custom_type",))
    content: Any = arg(alias="data", also=("data",))
    stream_id: str = arg()


class SendProxy(Proxy):
    text = method(SendText)
    image = method(SendImage)
    emoji = method(SendEmoji)
    hybrid = method(SendHybrid)
    forward = method(SendForward)
    command = method(SendCommand)
    custom = method(SendCustom)
