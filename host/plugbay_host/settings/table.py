"""What every table of `plugbay.toml` shares."""

from typing import Annotated, Any, ClassVar

import regex
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationInfo, model_validator

from plugbay_sdk.wording import suggest


def _check_account(entry: str) -> str:
    platform, _, user_id = (part.strip() for part in entry.partition(":"))
    if not (platform and user_id):
        raise ValueError('should be "platform:user_id", such as "qq:12345"')
    return f"{platform}:{user_id}"


def _check_pattern(pattern: str) -> str:
    try:
        regex.compile(pattern)
    except regex.error as error:
        raise ValueError(f"should be a regular expression ({error})") from None
    return pattern


Account = Annotated[str, AfterValidator(_check_account)]
# An empty word or pattern would match every message.
Word = Annotated[str, Field(min_length=1)]
Pattern = Annotated[Word, AfterValidator(_check_pattern)]
Seconds = Annotated[float, Field(gt=0)]


class Table(BaseModel):
    # People write account and group numbers without quotes.
    model_config = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False, frozen=True)
    keyed_by_id: ClassVar[bool] = False

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, data: Any, info: ValidationInfo) -> Any:
        # Ignoring a misspelt `deny_users` would leave the bot open.
        for key in data if isinstance(data, dict) else ():
            if key not in cls.model_fields:
                hint = suggest(key, cls.model_fields)
                if sections := [name for name, keys in (info.context or {}).items() if key in keys]:
                    hint = f"It belongs under [{'] or ['.join(sections)}]." if hint == "Remove it." else hint
                if cls.keyed_by_id and isinstance(data[key], dict) and hint == "Remove it.":
                    hint = 'Put an id with dots in quotes: [plugins."acme.echo"].'
                raise ValueError(f"there is no setting {key!r}. {hint}")
        return data
