"""Events as Avro records in the Schema Registry's framing: a zero, a schema id, the record."""

import io
import json
from typing import Any

import fastavro
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient, SchemaRegistryError
from pydantic import BaseModel

from stream_resample.errors import SettingsError

from ..clients.cluster import Cluster
from ..errors import KafkaSetupError, OutageError
from .paths import UnusableEventError

FRAME_BYTES = 5
SCHEMA_NOT_FOUND = 40403


class AvroFormat:
    def __init__(self, cluster: Cluster) -> None:
        if not (cluster.schema_registry_url or "").startswith(("http://", "https://")):
            raise SettingsError("Avro needs an http(s) address in the setting schema_registry_url")
        config: dict[str, Any] = {
            "url": cluster.schema_registry_url,
            "timeout": cluster.connect_timeout,
            "max.retries": 0,  # the caller waits out an outage
        }
        if cluster.schema_registry_username:
            login = f"{cluster.schema_registry_username}:{cluster.schema_registry_password}"
            config["basic.auth.user.info"] = login
        if cluster.schema_registry_cafile:
            config["ssl.ca.location"] = cluster.schema_registry_cafile
        self._cluster = cluster
        self._registry = SchemaRegistryClient(config)
        self._schemas: dict[bytes, Any] = {}

    def decode(self, value: bytes) -> Any:
        schema = self._schema_of(value)
        try:
            return fastavro.schemaless_reader(io.BytesIO(value[FRAME_BYTES:]), schema)
        except Exception as error:  # damaged bytes surface as almost any built-in error
            raise UnusableEventError(f"not valid under its Avro schema: {error!r}") from None

    def validate(self, value: bytes, model: type[BaseModel]) -> BaseModel:
        return model.model_validate(self.decode(value))

    def encode(self, document: dict[str, Any], like: bytes) -> bytes:
        """Write with the schema of `like`, so that nothing new is registered."""
        body = io.BytesIO()
        try:
            fastavro.schemaless_writer(body, self._schema_of(like), document)
        except (TypeError, ValueError) as error:
            raise UnusableEventError(f"does not fit its parent's Avro schema: {error}") from None
        return like[:FRAME_BYTES] + body.getvalue()

    def _schema_of(self, value: bytes) -> Any:
        frame = value[:FRAME_BYTES]
        if frame not in self._schemas:
            if len(frame) < FRAME_BYTES or frame[0] != 0:
                raise UnusableEventError("not Avro with a Schema Registry header")
            self._schemas[frame] = self._fetch(int.from_bytes(frame[1:]))
        return self._schemas[frame]

    def _fetch(self, schema_id: int) -> Any:
        # Only the registry's own "no such schema" blames the event. An outage must reject nothing.
        try:
            return self._parse(self._registry.get_schema(schema_id), {})
        except UnusableEventError:
            raise
        except Exception as error:
            cause = self._cluster.redact(f"the Schema Registry gave no schema {schema_id}: {error}")
            if isinstance(error, SchemaRegistryError):
                if error.error_code == SCHEMA_NOT_FOUND:
                    raise UnusableEventError(cause) from None
                if error.http_status_code in (401, 403, 404):
                    raise KafkaSetupError(
                        f"{cause}; check the schema_registry_* settings"
                    ) from None
            raise OutageError(cause) from None

    def _parse(self, schema: Schema, named: dict[str, Any]) -> Any:
        if schema.schema_type not in (None, "AVRO"):
            raise UnusableEventError(f"its schema is {schema.schema_type}, not Avro")
        for reference in schema.references or ():
            if reference.name not in named:
                found = self._registry.get_version(str(reference.subject), reference.version or 1)
                self._parse(found.schema, named)
        return fastavro.parse_schema(json.loads(str(schema.schema_str)), named)
