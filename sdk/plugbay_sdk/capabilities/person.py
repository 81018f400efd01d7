"""`ctx.person`: the people the bot has met."""

from dataclasses import KW_ONLY
from typing import Any

from plugbay_sdk.capabilities.base import Getter
from plugbay_sdk.capabilities.proxy import Proxy, method


class PersonGetId(Getter[str], name="person.get_id", key="person_id"):
    """Give a user's person id, even a stranger's."""

    platform: str
    user_id: str


class PersonGetIdByName(Getter[str], name="person.get_id_by_name", key="person_id"):
    """Give the id of the person with exactly this name, or an empty string."""

    person_name: str


class PersonGetValue(Getter[Any], name="person.get_value", key="value"):
    """Read one field of a person, such as `nickname`."""

    person_id: str
    field_name: str
    _: KW_ONLY
    default: Any = None


class PersonProxy(Proxy):
    get_id = method(PersonGetId)
    get_id_by_name = method(PersonGetIdByName)
    get_value = method(PersonGetValue)
