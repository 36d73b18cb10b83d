"""Events as Avro records, with schemas resolved as Confluent's deserialiser resolves them."""

import io
import json
from collections.abc import Mapping
from typing import Any

import fastavro
from confluent_kafka.schema_registry import Schema
from confluent_kafka.schema_registry.common.avro import parse_schema_with_repo

from .documents import assign
from .framing import Framed
from .registry import RegistryFormat


class AvroFormat(RegistryFormat[Any]):
    """Calls fastavro itself, as Confluent's class expands the schema again for every record."""

    schema_type = "AVRO"

    def _load(self, schema: Schema) -> Any:
        named = {}
        for name, referenced in self._registry.references(schema).items():
            named[name] = definition = json.loads(str(referenced.schema_str))
            if "name" in definition:  # a reference need not be called what its type is
                named[fastavro.schema.fullname(definition)] = definition
        return parse_schema_with_repo(str(schema.schema_str), named)

    def _read(self, loaded: Any, framed: Framed) -> Any:
        return fastavro.schemaless_reader(io.BytesIO(framed.payload), loaded)

    def _write(self, loaded: Any, framed: Framed, changes: Mapping[str, Any]) -> bytes:
        # Without its name, a union's record would be written as the first branch of like shape.
        payload = io.BytesIO(framed.payload)
        document = fastavro.schemaless_reader(payload, loaded, return_named_type=True)
        for path, new in changes.items():
            document = assign(document, path, new)
        body = io.BytesIO()
        fastavro.schemaless_writer(body, loaded, document)
        return framed.frame + body.getvalue()
