"""Events as JSON with a JSON Schema, checked by Confluent's deserialiser."""

from collections.abc import Mapping
from typing import Any

from confluent_kafka.schema_registry import Schema
from confluent_kafka.schema_registry.json_schema import JSONDeserializer

from .framing import Framed
from .json_format import JsonFormat
from .registry import RegistryFormat

_PLAIN = JsonFormat()


class JsonSchemaFormat(RegistryFormat[JSONDeserializer]):
    schema_type = "JSON"

    def _load(self, schema: Schema) -> Any:
        no_subject = {"subject.name.strategy": lambda context, name: None}  # the id is enough
        return JSONDeserializer(schema, None, self._registry, no_subject, json_decode=_PLAIN.decode)

    def _read(self, loaded: JSONDeserializer, framed: Framed) -> Any:
        return loaded(b"".join(framed))

    def _write(self, loaded: JSONDeserializer, framed: Framed, changes: Mapping[str, Any]) -> bytes:
        value = framed.frame + _PLAIN.rewrite(framed.payload, changes)
        loaded(value)  # raises here, and not in whoever reads the output
        return value
