"""Runs one scenario of the MaiBot baseline on Plugbay: `plugbay_side.py PEERS SCENARIO LOOP`.

The scenario's own code does the calling, checking and timing. Only its `Host` is replaced, so both
sides are measured by the same lines.
"""

import json
import sys
import time
from importlib import import_module
from pathlib import Path

import values

peers, scenario, loop = sys.argv[1:]
sys.path.insert(0, peers)
baseline = import_module("maibot_baseline")


class PlugbayHost(baseline.Host):
    def __init__(self, instance, *, bare=False):
        began = time.perf_counter()
        self._host = import_module("plugbay_host").Host(instance)
        self._host.define_hook("bench.chain")
        self._host.define_hook("bench.fanout")
        self.runtime = self
        self.import_s = time.perf_counter() - began

    async def start(self):
        await self._host.__aenter__()

    async def stop(self):
        await self._host.__aexit__()

    async def tool(self, plugin, name, **args):
        return await self._host.call_tool(plugin, name, args)

    async def invoke_hook(self, name, **kwargs):
        return await self._host.fire_hook(name, kwargs)

    async def reload_plugins_globally(self, plugins):
        return [await self._host.reload(plugin) for plugin in plugins]

    def runner_pids(self):
        """The fork server counts too."""
        return [child.pid for child in import_module("psutil").Process().children(recursive=True)]


baseline.Host = PlugbayHost
values.add_to(baseline)
figures = import_module(loop).run(baseline.SCENARIOS[scenario](Path.cwd()))
Path("result.json").write_text(json.dumps(figures))
