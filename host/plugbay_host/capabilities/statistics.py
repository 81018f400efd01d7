"""`ctx.statistics.local`: totals and trends from the host's own records."""

import asyncio
import time
from collections.abc import Callable
from typing import Any, Final

from plugbay_host.capabilities.registry import Capabilities
from plugbay_host.errors import PlugbayError
from plugbay_host.runtime.generation import Generation
from plugbay_host.store.chats import Chats
from plugbay_host.store.database import Database
from plugbay_host.store.statistics import GROUPS, Point, Statistics
from plugbay_host.store.usage import Usage
from plugbay_sdk.capabilities import statistics as local
from plugbay_sdk.capabilities.base import Json

MAX_DAYS: Final = 365
MAX_KEYS: Final = 50


def provide(capabilities: Capabilities, database: Database, usage: Usage, chats: Chats) -> None:
    statistics = Statistics(database)

    @capabilities.provides(local.StatisticsLocalModels)
    async def models(call: local.StatisticsLocalModels, caller: Generation) -> list[Json]:
        return [
            {
                "model_name": total.name,
                "request_count": total.requests,
                "total_cost": total.cost,
                "total_tokens": total.tokens,
                "avg_response_time": total.mean_seconds,
            }
            for total in (await statistics.totals(_since(call), "model"))[: _capped(call.limit)]
        ]

    @capabilities.provides(local.StatisticsLocalModelTrend)
    async def model_trend(call: local.StatisticsLocalModelTrend, caller: Generation) -> Json:
        top = _capped(call.top_models)
        return await _series(
            await statistics.usage(_since(call), call.bucket, top, "model", call.metric, call.module_name)
        )

    @capabilities.provides(local.StatisticsLocalTokenTrend)
    async def token_trend(call: local.StatisticsLocalTokenTrend, caller: Generation) -> Json:
        if call.group_by:
            top, group = _capped(call.top_items), _group(call.group_by)
            return await _series(await statistics.usage(_since(call), call.bucket, top, group, "token"))
        series = await _series(await statistics.tokens(_since(call), call.bucket))
        # The other keys are parts of this one, or not tokens at all.
        return series | {"total": sum(series["values_by_key"].get("total_tokens", ()), 0.0)}

    @capabilities.provides(local.StatisticsLocalMessageTrend)
    async def message_trend(call: local.StatisticsLocalMessageTrend, caller: Generation) -> Json:
        def name(chat_id: str) -> str:
            chat = chats.get(chat_id)
            return (chat and (chat.group_name or chat.group_id or chat.user_nickname)) or chat_id

        return await _series(
            await statistics.messages(_since(call), call.bucket, _capped(call.top_chats)), name
        )

    @capabilities.provides(local.StatisticsLocalToolTrend)
    async def tool_trend(call: local.StatisticsLocalToolTrend, caller: Generation) -> Json:
        return await _series(await statistics.tool_calls(_since(call), call.bucket, _capped(call.top_tools)))

    @capabilities.provides(local.StatisticsLocalOnlineTimeTrend)
    async def online_time_trend(call: local.StatisticsLocalOnlineTimeTrend, caller: Generation) -> Json:
        usage.note_online()
        return await _series(await statistics.online_hours(_since(call), call.bucket))

    @capabilities.provides(local.StatisticsLocalTokenDistribution)
    async def token_distribution(call: local.StatisticsLocalTokenDistribution, caller: Generation) -> Json:
        totals = await statistics.totals(_since(call), _group(call.group_by or "model"))
        top = sorted(totals, key=lambda total: -total.tokens)[: _capped(call.top_items)]
        return {
            "pies": [
                {"title": "Tokens", "data": [{"name": each.name, "value": each.tokens} for each in top]},
                {"title": "Requests", "data": [{"name": each.name, "value": each.requests} for each in top]},
            ],
            "total": sum(each.tokens for each in top),
            "source_count": sum(each.requests for each in top),
        }


def _since(call: local.Statistic[Any]) -> float:
    return time.time() - min(call.days, MAX_DAYS) * 86_400


def _capped(count: int) -> int:
    return min(count, MAX_KEYS)


def _group(name: str) -> str:
    if name not in GROUPS:
        raise PlugbayError(f"`group_by` should be one of {', '.join(GROUPS)}, not {name[:40]!r}.")
    return name


async def _series(points: list[Point], label: Callable[[str], str] = str) -> Json:
    def build() -> Json:
        positions = {timestamp: at for at, timestamp in enumerate(sorted({p.timestamp for p in points}))}
        values = {key: [0.0] * len(positions) for key in dict.fromkeys(point.key for point in points)}
        for point in points:
            values[point.key][positions[point.timestamp]] = float(point.value)
        return {
            "timestamps": list(positions),
            "values_by_key": values,
            "labels_by_key": {key: label(key) for key in values},
            "total": sum((point.value for point in points), 0.0),
            "source_count": sum(point.records for point in points),
        }

    # A year by the hour has hundreds of thousands of points.
    return await asyncio.to_thread(build)
