"""`describe.py ours|upstream PLUGIN CONFIG...` prints, as JSON, what that SDK makes of a plugin."""

import json
import runpy
import sys

if sys.argv[1] == "ours":
    from plugbay_runner.loader import serve_sdk_as_maibot

    serve_sdk_as_maibot()

import maibot_sdk

plugin = runpy.run_path(sys.argv[2])["create_plugin"]()


def normalized(config):
    try:
        return plugin.normalize_plugin_config(json.loads(config))[0]
    except ValueError:
        return "refused"


described = {
    "package": maibot_sdk.__name__,
    "names": maibot_sdk.__all__,
    "components": {each["name"]: each for each in plugin.get_components()},
    "order": [each["name"] for each in plugin.get_components()],
    "providers": plugin.get_llm_providers(),
    "subscriptions": plugin.get_config_reload_subscriptions(),
    "defaults": plugin.get_default_config(),
    "schema": plugin.get_webui_config_schema(plugin_id="acme.test", plugin_name="Test"),
    "normalized": [normalized(config) for config in sys.argv[3:]],
}
print(json.dumps(described))
