"""Sees through the aliases of `type` statements, which pydantic leaves in a field's annotation."""

from copy import copy
from typing import Any, TypeAliasType

from pydantic import BaseModel
from pydantic.fields import FieldInfo


def unaliased(annotation: Any) -> Any:
    while isinstance(annotation, TypeAliasType):
        annotation = annotation.__value__
    return annotation


def fields_of(model: type[BaseModel]) -> dict[str, FieldInfo]:
    """Each as if its alias were written out, with the `Field` that the alias may carry."""
    return {
        name: _written_out(field) if isinstance(field.annotation, TypeAliasType) else field
        for name, field in model.model_fields.items()
    }


def _written_out(field: FieldInfo) -> FieldInfo:
    inner, field = FieldInfo.from_annotation(unaliased(field.annotation)), copy(field)
    field.annotation, field.metadata = inner.annotation, [*inner.metadata, *field.metadata]
    field.description = field.description or inner.description
    field.json_schema_extra = field.json_schema_extra or inner.json_schema_extra
    return field
