"""`ctx.person`: the people who have written to the bot."""

from typing import Any

from plugbay_host.capabilities.registry import Capabilities
from plugbay_host.chat import ids
from plugbay_host.errors import PlugbayError
from plugbay_host.runtime.generation import Generation
from plugbay_host.store.persons import Person, Persons
from plugbay_sdk.capabilities.base import Json
from plugbay_sdk.capabilities.person import PersonGetId, PersonGetIdByName, PersonGetValue


def provide(capabilities: Capabilities, persons: Persons) -> None:
    @capabilities.provides(PersonGetId)
    async def get_id(call: PersonGetId, caller: Generation) -> str:
        return ids.person_id(call.platform.strip().lower(), call.user_id)

    @capabilities.provides(PersonGetIdByName)
    async def get_id_by_name(call: PersonGetIdByName, caller: Generation) -> str:
        return await persons.id_by_name(call.person_name) or ""

    @capabilities.provides(PersonGetValue)
    async def get_value(call: PersonGetValue, caller: Generation) -> Any:
        person = await persons.get(call.person_id)
        fields = {"person_id": call.person_id} | (_known(person) if person else _stranger(call.person_id))
        if call.field_name not in fields:
            who = "A person" if person else "A person whom the bot has not met"
            raise PlugbayError(f"{who} has no {call.field_name[:100]!r}, only {', '.join(fields)}.")
        value = fields[call.field_name]
        return call.default if value is None else value


def _known(person: Person) -> Json:
    return {
        "is_known": True,
        "platform": person.platform,
        "user_id": person.user_id,
        "person_name": person.name,
        "nickname": person.nickname,
        "name_reason": None,
        "know_times": 1,
        "know_since": person.first_seen,
        "last_know": person.last_seen,
        "memory_points": [],
        "group_cardname_list": [
            {"group_id": group_id, "group_cardname": name} for group_id, name in person.cardnames.items()
        ],
    }


def _stranger(person_id: str) -> Json:
    return {"is_known": False, "platform": "", "user_id": "", "person_name": f"未知用户{person_id[:4]}"}
