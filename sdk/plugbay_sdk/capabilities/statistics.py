"""`ctx.statistics.local`: this bot's usage over the last `days`."""

from dataclasses import KW_ONLY
from typing import Literal

from pydantic import PositiveInt

from plugbay_sdk.capabilities.base import Getter, Json
from plugbay_sdk.capabilities.proxy import Proxy, RpcCallFn, method


class Statistic[R](Getter[R]):
    _: KW_ONLY
    days: PositiveInt = 7


class Trend(Statistic[Json]):
    """Gives `{timestamps, values_by_key, labels_by_key, total, source_count}`."""

    _: KW_ONLY
    bucket: Literal["day", "hour"] = "day"


class StatisticsLocalModels(Statistic[list[Json]], name="statistics.local.models", key="models", fallback=[]):
    """Give totals per model, the most used first."""

    _: KW_ONLY
    limit: PositiveInt = 10


class StatisticsLocalModelTrend(Trend, name="statistics.local.model_trend", key="series"):
    """Give one metric per model over time."""

    _: KW_ONLY
    top_models: PositiveInt = 10
    metric: Literal["token", "request", "cost", "latency"] = "token"
    module_name: str = ""


class StatisticsLocalTokenTrend(Trend, name="statistics.local.token_trend", key="series"):
    """Give tokens over time, in all or by `model`, `module`, `provider` or `type`."""

    _: KW_ONLY
    group_by: str = ""
    top_items: PositiveInt = 10


class StatisticsLocalMessageTrend(Trend, name="statistics.local.message_trend", key="series"):
    """Give messages per chat over time."""

    _: KW_ONLY
    top_chats: PositiveInt = 10


class StatisticsLocalToolTrend(Trend, name="statistics.local.tool_trend", key="series"):
    """Give calls per tool over time."""

    _: KW_ONLY
    top_tools: PositiveInt = 10


class StatisticsLocalOnlineTimeTrend(Trend, name="statistics.local.online_time_trend", key="series"):
    """Give hours online over time."""


class StatisticsLocalTokenDistribution(
    Statistic[Json], name="statistics.local.token_distribution", key="distribution"
):
    """Give shares of tokens and of requests, as two pies."""

    _: KW_ONLY
    group_by: str = "model"
    top_items: PositiveInt = 10


class LocalStatisticsProxy(Proxy):
    models = method(StatisticsLocalModels)
    model_trend = method(StatisticsLocalModelTrend)
    token_trend = method(StatisticsLocalTokenTrend)
    message_trend = method(StatisticsLocalMessageTrend)
    tool_trend = method(StatisticsLocalToolTrend)
    online_time_trend = method(StatisticsLocalOnlineTimeTrend)
    token_distribution = method(StatisticsLocalTokenDistribution)


class StatisticsProxy:
    def __init__(self, rpc_call: RpcCallFn) -> None:
        self.local = LocalStatisticsProxy(rpc_call)
