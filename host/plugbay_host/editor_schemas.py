"""JSON Schemas for the files that people write by hand, made from the models that read them."""

from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from plugbay_host.plugins.kinds import KEYS
from plugbay_host.plugins.manifest import DESCRIPTIVE_KEYS, ManifestDocument
from plugbay_host.settings import Settings
from plugbay_sdk.capabilities import CAPABILITIES


class _AsRead(GenerateJsonSchema):
    """What the host accepts without a warning."""

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        described = super().model_schema(schema)
        described["additionalProperties"] = False
        return described

    def list_schema(self, schema: core_schema.ListSchema) -> JsonSchemaValue:
        described = super().list_schema(schema)
        if described.get("items") == {"type": "string"}:
            described["items"] = {"type": ["string", "integer"]}  # Ids are written without quotes.
        return described

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def settings_schema() -> dict[str, Any]:
    return _schema(Settings, "plugbay.toml")


def manifest_schema() -> dict[str, Any]:
    schema = _schema(ManifestDocument, "A Plugbay plugin's _manifest.json")
    properties = schema["properties"]
    properties |= {key: {} for key in sorted((DESCRIPTIVE_KEYS | KEYS) - properties.keys())}
    properties["manifest_version"] = {"const": 2}
    properties["capabilities"]["items"] = {"type": "string", "enum": sorted(CAPABILITIES)}
    schema["$defs"]["_Provider"]["additionalProperties"] = True
    return schema


def _schema(model: type[BaseModel], title: str) -> dict[str, Any]:
    schema = model.model_json_schema(schema_generator=_AsRead)
    return {"$schema": _AsRead.schema_dialect, **schema, "title": title}
