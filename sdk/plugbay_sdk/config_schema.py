"""The base of every config model, and the settings form that a model describes."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal, TypeGuard, get_args, get_origin

from pydantic import BaseModel, ConfigDict
from pydantic.fields import FieldInfo

from plugbay_sdk.aliases import fields_of, unaliased

WIDGETS = {
    "boolean": "switch",
    "integer": "number",
    "number": "number",
    "select": "select",
    "array": "list",
    "object": "json",
    "string": "text",
}
_TEXT_HINTS = ("placeholder", "hint", "input_type", "group", "depends_on")
_VERBATIM_HINTS = ("step", "pattern", "max_length", "depends_value", "min_items", "max_items", "example")


class PluginConfigBase(BaseModel):
    """A plugin's settings. Every field needs a default; a nested model is a TOML table."""

    model_config = ConfigDict(validate_assignment=True, extra="ignore")

    __ui_label__: ClassVar[str] = ""
    __ui_icon__: ClassVar[str] = ""
    __ui_order__: ClassVar[int] = 0
    __ui_i18n__: ClassVar[dict[str, dict[str, str]]] = {}


def is_plugin_config_class(candidate: object) -> TypeGuard[type[PluginConfigBase]]:
    return isinstance(candidate, type) and issubclass(candidate, PluginConfigBase)


def build_plugin_default_config(config_class: type[PluginConfigBase]) -> dict[str, Any]:
    """The defaults by field name, as the author wrote them: nothing is coerced."""
    try:
        return config_class().model_dump()
    except Exception as error:
        raise ValueError(
            f"{config_class.__name__} has no usable defaults. Give every field a default. {error}"
        ) from error


def generate_plugin_config_schema(
    config_class: type[PluginConfigBase],
    *,
    plugin_id: str = "",
    plugin_name: str = "",
    plugin_version: str = "",
    plugin_description: str = "",
    plugin_author: str = "",
) -> dict[str, Any]:
    """Describe a form with a section for each nested model, and `general` for the other fields."""
    defaults = build_plugin_default_config(config_class)
    sections: dict[str, Any] = {}
    loose: dict[str, FieldInfo] = {}
    for name, field in fields_of(config_class).items():
        model = field.annotation
        if not is_plugin_config_class(model):
            loose[name] = field
            continue
        sections[name] = {
            "name": name,
            "title": model.__ui_label__ or name,
            "description": (model.__doc__ or "").strip(),
            "icon": model.__ui_icon__ or None,
            "collapsed": False,
            "order": model.__ui_order__,
            "fields": _fields(fields_of(model), defaults.get(name) or {}),
            **_translations(model.__ui_i18n__),
        }
    if loose and "general" in sections:
        sections["general"]["fields"] |= _fields(loose, defaults)
    elif loose:
        sections["general"] = {
            "name": "general",
            "title": "通用设置",
            "description": "",
            "icon": "settings",
            "collapsed": False,
            "order": len(sections),
            "fields": _fields(loose, defaults),
        }
    return {
        "plugin_id": plugin_id,
        "plugin_info": {
            "name": plugin_name,
            "version": plugin_version,
            "description": plugin_description,
            "author": plugin_author,
        },
        "sections": sections,
        "layout": {"type": "auto", "tabs": []},
    }


def _fields(fields: Mapping[str, FieldInfo], defaults: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: _field(name, field, defaults.get(name), position)
        for position, (name, field) in enumerate(fields.items())
    }


def _field(name: str, field: FieldInfo, default: Any, position: int) -> dict[str, Any]:
    hints = field_hints(field)
    kind = _kind(field.annotation)
    item = _item(field.annotation)
    return {
        "name": name,
        "type": kind,
        "default": default,
        "description": field.description or "",
        "required": field.is_required(),
        "choices": None,
        **_selection(field.annotation),
        "ui_type": hints.get("x-widget") or WIDGETS[kind],
        "min": _bound(field, "ge"),
        "max": _bound(field, "le"),
        "label": hints.get("label") or name,
        "icon": _text(hints.get("x-icon")),
        **{key: _text(hints.get(key)) for key in _TEXT_HINTS},
        **{key: hints.get(key) for key in _VERBATIM_HINTS},
        "hidden": bool(hints.get("hidden")),
        "disabled": bool(hints.get("disabled")),
        "order": int(hints.get("order", position)),
        "rows": int(hints.get("rows", 3)),
        "item_type": _item_type(item) if kind == "array" else None,
        "item_fields": _item_fields(item) if is_plugin_config_class(item) else None,
        **_translations(hints.get("i18n")),
    }


def _item_fields(model: type[PluginConfigBase]) -> dict[str, Any]:
    defaults = build_plugin_default_config(model)
    return {
        name: {
            "type": _kind(field.annotation),
            "label": field_hints(field).get("label") or field.description or name,
            "placeholder": _text(field_hints(field).get("placeholder")) or "",
            "default": defaults.get(name),
            **_selection(field.annotation),
            **_translations(field_hints(field).get("i18n")),
        }
        for name, field in fields_of(model).items()
    }


def _kind(annotation: Any) -> str:
    if _selection(annotation):
        return "select"
    if get_origin(annotation) is list:
        return "array"
    if get_origin(annotation) is dict or is_plugin_config_class(annotation):
        return "object"
    scalars = ((bool, "boolean"), (int, "integer"), (float, "number"))
    return next((kind for scalar, kind in scalars if annotation is scalar), "string")


def _item(annotation: Any) -> Any:
    """The `T` of `list[T]`, else None."""
    return unaliased(next(iter(get_args(annotation)), None)) if get_origin(annotation) is list else None


def _item_type(item: Any) -> str:
    if is_plugin_config_class(item):
        return "object"
    return {"integer": "number", "number": "number", "boolean": "boolean"}.get(_kind(item), "string")


def _selection(annotation: Any) -> dict[str, Any]:
    if get_origin(annotation) is Literal:
        return {"choices": list(get_args(annotation))}
    if get_origin(item := _item(annotation)) is Literal:
        return {"choices": list(get_args(item)), "multiple": True}
    return {}


def field_hints(field: FieldInfo) -> dict[str, Any]:
    return field.json_schema_extra if isinstance(field.json_schema_extra, dict) else {}


def _bound(field: FieldInfo, name: str) -> float | None:
    bounds = (getattr(constraint, name, None) for constraint in field.metadata)
    return next((float(bound) for bound in bounds if bound is not None), None)


def _text(value: object) -> str | None:
    return None if value is None else str(value).strip() or None


def _translations(locales: object) -> dict[str, Any]:
    """`{"i18n": ...}` without blank texts and empty locales, or nothing if none is left."""
    if not isinstance(locales, Mapping):
        return {}
    kept = {
        locale: trimmed
        for locale, texts in locales.items()
        if isinstance(texts, Mapping)
        and (trimmed := {key: _text(text) for key, text in texts.items() if _text(text)})
    }
    return {"i18n": kept} if kept else {}
