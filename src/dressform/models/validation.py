"""Build a dataclass from a JSON object, checking each value against the field's annotation."""

import math
from enum import Enum
from typing import Any, Literal, get_args, get_origin, get_type_hints


def parse_dataclass[T](dataclass_type: type[T], fields: object) -> T:
    """Raise `TypeError` for a missing, unknown or mistyped field."""
    if not isinstance(fields, dict):
        raise TypeError(f"expected an object for {dataclass_type.__name__}, got {fields!r:.80}")
    for name, annotation in get_type_hints(dataclass_type).items():
        if name in fields and not _matches_type(fields[name], annotation):
            expected = annotation.__name__ if isinstance(annotation, type) else annotation
            raise TypeError(f"{name}: expected {expected}, got {fields[name]!r:.80}")
    return dataclass_type(**fields)


def _matches_type(value: Any, annotation: Any) -> bool:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if annotation is Any:
        return True
    if origin is Literal:
        return value in arguments
    if origin is dict:
        return isinstance(value, dict) and all(_matches_type(item, arguments[1]) for item in value.values())
    if origin in (list, tuple):
        if not isinstance(value, list | tuple):
            return False
        item_types = arguments[:1] * len(value) if origin is list or ... in arguments else arguments
        return len(value) == len(item_types) and all(map(_matches_type, value, item_types, strict=True))
    if issubclass(annotation, Enum):
        return value in [member.value for member in annotation]
    if annotation is float:
        return type(value) in (int, float) and math.isfinite(value)
    return type(value) is annotation
