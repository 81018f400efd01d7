"""The base of every object in a manifest, whatever its format."""

from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator


class JsonObject(BaseModel):
    """Unknown keys are kept, to be warned of."""

    model_config = ConfigDict(extra="allow", coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            raise ValueError("should be an object, in { }")
        return {key: value for key, value in data.items() if value is not None}
