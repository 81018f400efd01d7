from plugbay_sdk import PluginConfigBase
from plugbay_sdk.config import generate_plugin_config_schema


def test_a_table_named_general_shares_its_section_with_top_level_settings():
    class General(PluginConfigBase):
        greeting: str = "hi"

    class Config(PluginConfigBase):
        general: General = General()
        debug: bool = False

    sections = generate_plugin_config_schema(Config)["sections"]
    assert list(sections["general"]["fields"]) == ["greeting", "debug"]
