"""A message model for a plugin's own use. Handlers receive plain dicts, never this."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict

from plugbay_sdk.enums import ModifyFlag


class MessageSegment(BaseModel):
    model_config = ConfigDict(defer_build=True)

    type: str = "text"
    data: dict[str, Any] = {}


class MaiMessages(BaseModel):
    """Each `modify_*` method returns whether its flag allowed the change."""

    model_config = ConfigDict(defer_build=True)

    message_segments: list[MessageSegment] = []
    plain_text: str = ""
    llm_prompt: str | None = None
    llm_response_content: str | None = None
    llm_response_reasoning: str | None = None
    llm_response_model: str | None = None
    llm_response_tool_call: Any = None
    stream_id: str | None = None
    is_group_message: bool = False
    is_private_message: bool = False
    message_base_info: dict[str, Any] = {}
    raw_message: Any = None
    action_usage: Any = None
    additional_data: dict[str, Any] = {}
    modify_flags: dict[str, bool] = {flag.value: True for flag in ModifyFlag}

    @classmethod
    def from_rpc_dict(cls, data: dict[str, Any]) -> Self:
        return cls.model_validate(data)

    def to_rpc_dict(self) -> dict[str, Any]:
        return self.model_dump()

    def deepcopy(self) -> Self:
        return self.model_copy(deep=True)

    def can_modify(self, flag: ModifyFlag | str) -> bool:
        return self.modify_flags.get(flag, False)

    def set_modify_flag(self, flag: ModifyFlag | str, value: bool) -> None:
        self.modify_flags[ModifyFlag(flag).value] = value

    def modify_prompt(self, new_prompt: str) -> bool:
        return self._modify(ModifyFlag.CAN_MODIFY_PROMPT, "llm_prompt", new_prompt)

    def modify_response(self, new_content: str) -> bool:
        return self._modify(ModifyFlag.CAN_MODIFY_RESPONSE, "llm_response_content", new_content)

    def modify_plain_text(self, new_text: str) -> bool:
        return self._modify(ModifyFlag.CAN_MODIFY_MESSAGE, "plain_text", new_text)

    def _modify(self, flag: ModifyFlag, field: str, text: str) -> bool:
        if allowed := self.can_modify(flag):
            setattr(self, field, text)
        return allowed
