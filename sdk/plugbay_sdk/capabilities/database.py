"""`ctx.db`: rows as dicts. Filters are column = value, all of which must hold."""

from dataclasses import KW_ONLY
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeInt

from plugbay_sdk.capabilities.base import Capability, Json
from plugbay_sdk.capabilities.proxy import Proxy, method


class DatabaseGet(Capability[list[Json] | Json | None], name="database.get"):
    """Give the matching rows, or with `single_result` the first or None. `-column` sorts descending."""

    model_name: str
    filters: Json | None = None
    limit: NonNegativeInt | None = None
    order_by: str | list[str] | None = None
    single_result: bool = False


class DatabaseSave(Capability[Json | None], name="database.save"):
    """Update the first row whose `key_field` is `key_value`, or else insert one. Gives the row."""

    model_name: str
    data: Json
    key_field: str = "id"
    key_value: Any = None


class DatabaseDelete(Capability[int], name="database.delete"):
    """Delete the matching rows and count them. Empty filters are refused."""

    model_name: str
    filters: Annotated[Json, Field(min_length=1)]


class DatabaseCount(Capability[int], name="database.count", fallback=0):
    """Count the matching rows."""

    model_name: str
    filters: Json | None = None


class DatabaseQuery(Capability[Any], name="database.query"):
    """Run the operation that `query_type` names. To update or delete with no filter, pass `all_rows`."""

    model_name: str
    query_type: Literal["get", "count", "create", "update", "delete"] = "get"
    data: Json | None = None
    filters: Json | None = None
    order_by: str | list[str] | None = None
    limit: NonNegativeInt | None = None
    single_result: bool = False
    _: KW_ONLY
    all_rows: bool = False


class DatabaseProxy(Proxy):
    get = method(DatabaseGet)
    save = method(DatabaseSave)
    delete = method(DatabaseDelete)
    count = method(DatabaseCount)
    query = method(DatabaseQuery)
