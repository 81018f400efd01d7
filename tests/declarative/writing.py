"""Manifests for the tests."""

import json
from itertools import pairwise


def graph(*nodes, edges=None):
    """The nodes in a row, unless `edges` are given. A node is `(id, type, config)`."""
    edges = pairwise(node[0] for node in nodes) if edges is None else edges
    return {
        "nodes": [{"id": name, "type": kind, "config": config} for name, kind, config in nodes],
        "edges": [{"from": start, "to": end} for start, end in edges],
    }


def ambrace(kind, config, **fields):
    return {
        "name": "sample",
        "version": "1.0.0",
        "description": "示例",
        "type": kind,
        "config": config,
    } | fields


def flows(*nodes, edges=None, **fields):
    templates = [{"id": "flow", "template": graph(*nodes, edges=edges)}]
    return ambrace(
        "workflow", {"workflow": {"templates": templates}}, **{"permissions": ["send_message"]} | fields
    )


def put(plugins, document):
    plugins.put(document["name"], "manifest.json", json.dumps(document, ensure_ascii=False))


def edit(plugins, plugin_id, name, old, new):
    text = (plugins.folder(plugin_id) / name).read_text(encoding="utf-8")
    assert old in text
    plugins.put(plugin_id, name, text.replace(old, new))


async def system_prompt(host, model, text):
    model.reply("Yes.")
    assert (await host.chat.say(text)).error is None
    return model.requests[-1]["messages"][0]["content"]
