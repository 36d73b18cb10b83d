"""TLS, SASL and ACLs against the broker, and what is said when a connection cannot be made."""

import socket
import time

import pytest
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from stream_resample import SettingsError
from stream_resample.connectors.kafka import Cluster, KafkaSource, replay

from .secure import KEY_PASSWORD, LIMITED_USER, PASSWORD, USER


@pytest.fixture
def sasl(secure):
    return {
        "bootstrap_servers": secure.address("SASL_SSL"),
        "security_protocol": "SASL_SSL",
        "ssl_cafile": secure.ca,
        "sasl_mechanism": "PLAIN",
        "sasl_username": USER,
        "sasl_password": PASSWORD,
    }


def test_mutual_tls_from_a_config_file(pipeline, secure, tmp_path):
    config = tmp_path / "settings.toml"
    config.write_text(f"""
        [kafka]
        security_protocol = "SSL"
        ssl_cafile = "{secure.ca}"
        ssl_certfile = "{secure.certificate}"
        ssl_keyfile = "{secure.key}"
        ssl_password = "{KEY_PASSWORD}"
    """)
    pipeline.create_input(events_each=300)
    log = pipeline.finish("--config", config, "--bootstrap-servers", secure.address("SSL"))
    pipeline.assert_equals_offline_run()
    assert KEY_PASSWORD not in log

    wrong = pipeline.start("--config", config, ssl_password="wrong-secret")
    assert "ssl" in wrong.fails().lower()
    assert "wrong-secret" not in wrong.log
    assert str(secure.key) not in wrong.log


def test_scram_over_tls_from_the_environment(pipeline, sasl):
    scram = ScramCredentialInfo(ScramMechanism.SCRAM_SHA_512, 4096)
    credential = UserScramCredentialUpsertion(USER, scram, PASSWORD.encode())
    pipeline.kafka.admin.alter_user_scram_credentials([credential])[USER].result()
    pipeline.create_input(events_each=300)
    log = pipeline.finish(**sasl | {"sasl_mechanism": "SCRAM-SHA-512"})
    pipeline.assert_equals_offline_run()
    assert USER not in log
    assert PASSWORD not in log


def test_the_documented_acls_are_enough(pipeline, sasl):
    pipeline.create_input(events_each=300)
    login = sasl | {"sasl_username": LIMITED_USER}
    assert "ACLs" in pipeline.start(**login).fails()

    literal, prefixed = ResourcePatternType.LITERAL, ResourcePatternType.PREFIXED
    grants = [
        (ResourceType.TOPIC, pipeline.input, literal, ["READ"]),
        (ResourceType.TOPIC, pipeline.output, prefixed, ["WRITE", "CREATE"]),
        (ResourceType.TOPIC, pipeline.state, literal, ["READ", "WRITE", "CREATE"]),
        (ResourceType.GROUP, pipeline.group, literal, ["READ"]),
        (ResourceType.TRANSACTIONAL_ID, f"{pipeline.group}-", prefixed, ["WRITE"]),
    ]
    allow = AclPermissionType.ALLOW
    bindings = [
        AclBinding(*resource, f"User:{LIMITED_USER}", "*", AclOperation[operation], allow)
        for *resource, operations in grants
        for operation in operations
    ]
    for future in pipeline.kafka.admin.create_acls(bindings).values():
        future.result()
    pipeline.kafka.create(f"{pipeline.name}-later")  # once this shows, so do the ACLs before it
    pipeline.finish("--no-flush", **login)
    pipeline.finish(**login)
    pipeline.assert_equals_offline_run()


def test_failed_logins_name_the_cause_and_no_secret(pipeline, sasl, secure):
    sasl["connect_timeout"] = 4
    wrong_password = pipeline.start(**sasl | {"sasl_password": "wrong-secret"})
    wrong_authority = pipeline.start(**sasl | {"ssl_cafile": secure.other_ca})
    assert "sasl_password" in wrong_password.fails()
    assert "certificate verify failed" in wrong_authority.fails()
    for secret in (USER, PASSWORD, "wrong-secret", str(secure.other_ca)):
        assert secret not in wrong_password.log + wrong_authority.log


def test_an_unreachable_broker_is_reported_within_seconds(pipeline):
    with socket.socket() as closed:  # bound but not listening, so nobody else can take the port
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        pipeline.start("--help").succeeds()  # so that starting the first process is not timed
        began = time.monotonic()
        error = pipeline.start(bootstrap_servers=address, connect_timeout=1).fails()
    assert f"cannot connect to {address}" in error
    assert time.monotonic() - began < 25  # the clients' own limits are 30 s and more


def test_a_missing_input_topic_is_named_and_nothing_is_created(pipeline):
    assert f"there is no topic '{pipeline.input}'" in pipeline.start().fails()
    assert pipeline.kafka.partition_count(pipeline.output) == 0


def test_an_output_with_too_few_partitions_is_left_alone(default_pipeline):
    pipeline = default_pipeline
    pipeline.create_input(partitions=3)
    pipeline.kafka.create(pipeline.output, 2)
    assert "has 2 partitions" in pipeline.start().fails()
    assert pipeline.kafka.partition_count(pipeline.output) == 2


def test_the_output_cannot_be_the_input(default_pipeline):
    error = default_pipeline.start("--output", default_pipeline.input).fails()
    assert "given for two purposes" in error


@pytest.mark.parametrize("name", ["a b", "", "\udcff"])
def test_a_name_that_no_topic_can_have_is_refused(pipeline, name):
    with pytest.raises(SettingsError, match="cannot name a topic"):
        replay([], pipeline.cluster, name)
    with pytest.raises(SettingsError, match="cannot name a topic"):
        list(KafkaSource(pipeline.cluster, name, group="g", label="fraud"))


def test_flags_win_over_the_environment_which_wins_over_the_file(monkeypatch):
    monkeypatch.setenv("STREAM_RESAMPLE_KAFKA_SESSION_TIMEOUT", "12.5")
    monkeypatch.setenv("STREAM_RESAMPLE_KAFKA_CLIENT", "kafka-python")
    table = {"bootstrap-servers": "127.0.0.1:1", "session_timeout": 7}
    cluster = Cluster.from_settings(table, client="confluent", bootstrap_servers=None)
    assert cluster == Cluster("127.0.0.1:1", client="confluent", session_timeout=12.5)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"sasl_pasword": "hidden"}, "did you mean 'sasl_password'"),
        ({"sasl_password": "hidden"}, "need security_protocol SASL_SSL"),
        ({"security_protocol": "SASL_SSL", "sasl_mechanism": "PLAIN"}, "needs sasl_username"),
        ({"security_protocol": "SSL", "ssl_cafile": "hidden"}, "ssl_cafile is not the path"),
        ({"session_timeout": "hidden"}, "number of seconds"),
        ({"bootstrap_servers": "127.0.0.1:hidden"}, "must be HOST:PORT"),
        ({"bootstrap_servers": "user:hidden@127.0.0.1:1"}, "must be HOST:PORT"),
        ({"bootstrap_servers": "127.0.0.1:99999"}, "must be HOST:PORT"),
        ({"session_timeout": float("inf")}, "number of seconds"),
        ({"properties": "hidden"}, "must be a table"),
        ({"properties": {"sasl": {"password": "hidden"}}}, "put quotes round"),
    ],
)
def test_bad_settings_are_refused_by_name(table, message):
    with pytest.raises(SettingsError, match=message) as caught:
        Cluster.from_settings({"bootstrap_servers": "127.0.0.1:1"} | table)
    assert "hidden" not in str(caught.value)


@pytest.mark.parametrize("servers", ["kafka_1", "[::1]:1", "SSL://a-1.test:1, 127.0.0.1:2"])
def test_the_usual_spellings_of_an_address_are_taken(servers):
    assert Cluster(servers).bootstrap_servers == servers


def test_a_cluster_prints_without_its_secrets():
    login = {"sasl_mechanism": "PLAIN", "sasl_username": USER, "sasl_password": PASSWORD}
    cluster = Cluster("127.0.0.1:1", security_protocol="SASL_SSL", **login)
    assert USER not in repr(cluster)
    assert PASSWORD not in repr(cluster)
    assert cluster.redact(f"{USER} gave {PASSWORD}") == "*** gave ***"
