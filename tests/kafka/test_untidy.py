"""Topics as they are in practice: change data capture, rare labels, free text and sinks."""

import json
import math

import pytest
from sklearn.metrics import average_precision_score

from stream_resample import RandomUnderSampler
from stream_resample.connectors.kafka import KafkaResampler, KafkaSetupError, KafkaTrainer

from ..connectors import records
from .pipeline import as_json, offline, transactions
from .test_source import open_source, whole
from .test_training import checkpoint, train


def output(pipeline):
    return [json.loads(message.value) for message in pipeline.kafka.read(pipeline.output)]


def test_a_run_of_tombstones_is_skipped_and_counted(pipeline):
    pipeline.create_input()
    for _ in range(2):
        pipeline.kafka.write(pipeline.input, [None] * 120, key=b"deleted")
        pipeline.add_events(100)
    worker = pipeline.start_busy(arguments=["--metrics-port", 0])
    worker.wait_for(lambda: worker.metrics().get(("skipped_total", "tombstone")) == 240, "all")
    worker.wait_for(pipeline.is_caught_up, "the end")
    worker.terminate()
    pipeline.finish()
    pipeline.assert_equals_offline_run()
    assert pipeline.kafka.read(pipeline.dead_letter) == []
    assert "0 rejected, 240 skipped" in train(pipeline, "--stop-at-end").succeeds()
    with open_source(pipeline, group="reader") as source:
        assert whole(source) == pipeline.events[0]


def debezium_changes(events):
    for number, event in enumerate(events):
        yield {"op": "cr"[number % 2], "before": None, "after": event}
        if number % 10 == 0:
            yield {"op": "u", "before": event, "after": event | {"fraud": 1}}
            yield {"op": "d", "before": event, "after": None}


@pytest.mark.parametrize("method", ["class-weights", "soft-nearmiss"])
def test_only_picks_the_inserts_of_a_debezium_topic(default_pipeline, method):
    pipeline, events = default_pipeline, transactions(300)
    pipeline.options = {"method": method, "label": "after.fraud"}
    pipeline.create_input()
    pipeline.kafka.write(pipeline.input, as_json(debezium_changes(events)))
    for mistake, hint in [("opp=c,r", "did you mean 'op'"), ("op=create", "the last had op='r'")]:
        assert hint in pipeline.start("--only", mistake, "--stop-at-end").fails()
    assert pipeline.position() < 0

    assert "0 unlabelled, 0 rejected, 60 skipped" in pipeline.finish("--only", "op=c,r")
    kept = [change["after"] for change in output(pipeline)]
    assert [each for each in kept if each["fraud"]] == [each for each in events if each["fraud"]]
    assert all(each in events for each in kept)
    train(pipeline, "--only", "op=c,r", "--stop-at-end").succeeds()
    assert checkpoint(pipeline).events == 300

    pipeline.kafka.write(pipeline.input, as_json(debezium_changes(events[:1]))[1:])
    assert "2 skipped" in pipeline.finish("--only", "op=r,c")  # once proven, none need pass


def test_a_wrong_only_is_not_proven_by_a_run_that_read_only_a_tombstone(default_pipeline):
    pipeline, inserts = default_pipeline, as_json(e | {"op": "c"} for e in transactions(100))
    pipeline.options = {"method": "random"}
    pipeline.create_input()
    for values, only in [(inserts, "op=c"), ([None], "op=create")]:
        pipeline.kafka.write(pipeline.input, values)
        pipeline.finish("--only", only)
    pipeline.kafka.write(pipeline.input, inserts)
    assert "passes --only" in pipeline.start("--only", "op=create", "--stop-at-end").fails()
    assert pipeline.position() == 101


@pytest.mark.parametrize("method", ["random", "soft-nearmiss"])
def test_an_absent_label_means_unlabelled(default_pipeline, method):
    pipeline, events = default_pipeline, transactions(4000)
    pipeline.options = {"method": method}
    for number, event in enumerate(events):
        if number % 20 or number < 400:
            event["fraud"] = None
    pipeline.create_input()
    without = [{name: v for name, v in event.items() if v is not None} for event in events]
    pipeline.kafka.write(pipeline.input, as_json(without))
    log = pipeline.start_busy(arguments=["--stop-at-end"]).succeeds()
    assert "3,820 unlabelled, 0 rejected" in log
    assert output(pipeline) == [without[s.index] for s in offline(events, 0, pipeline.options)]
    assert "3,820 unlabelled, 0 rejected" in train(pipeline, "--stop-at-end").succeeds()


def test_a_label_that_never_appears_is_reported(default_pipeline):
    pipeline = default_pipeline
    pipeline.create_input(events_each=1200)
    cause = "none of 1,200 events has the label field 'chargeback'"
    assert cause in pipeline.start("--label", "chargeback").fails()
    assert cause in train(pipeline, "--label", "chargeback").fails()
    assert pipeline.position() < 0
    assert not (pipeline.folder / "model.ckpt").exists()
    with (
        open_source(pipeline, label="chargeback") as source,
        pytest.raises(KafkaSetupError, match="has the label field"),
    ):
        list(source)


def test_free_text_in_the_label_is_neither_exported_nor_fatal(default_pipeline):
    pipeline, events = default_pipeline, transactions(6000)
    pipeline.options = {"method": "soft-nearmiss"}
    for number, event in enumerate(events):
        stray = number % 5 == 4
        event["fraud"] = f"{number} Elm Street" if stray else ["fine", "stolen"][event["fraud"]]
    pipeline.create_input()
    pipeline.kafka.write(pipeline.input, as_json(events))
    for each in (
        pipeline.start("--metrics-port", 0),
        train(pipeline, "--metrics-port", 0, "--checkpoint-interval", 1),
    ):

        def judged(each=each):
            found = each.metrics()
            return found["rejected_total",] + sum(found[k] for k in found if k[0] == "events_total")

        each.wait_for(lambda: judged() == 6000, "every event")
        classes = {key[1] for key in each.metrics() if key[0] == "events_total"}
        assert classes - {"(other)"} == {"", "fine", "stolen"}
        assert "elm street" not in each.get("/metrics")[1].lower()
        each.terminate()
    stolen = [event for event in events if event["fraud"] == "stolen"]
    assert [event for event in output(pipeline) if event["fraud"] == "stolen"] == stolen
    assert checkpoint(pipeline).scores["roc_auc"] > 0.9


def test_a_run_of_stray_labels_takes_no_room_from_a_class_that_comes_later(default_pipeline):
    pipeline = default_pipeline
    pipeline.options = {"method": "random"}
    labels = ["fine"] * 300 + [f"note {n}" for n in range(1500)] + ["stolen", "fine", 1] * 20
    pipeline.create_input()
    pipeline.kafka.write(pipeline.input, as_json({"fraud": label} for label in labels))
    pipeline.start_busy(arguments=["--stop-at-end"]).succeeds()
    kept = [event["fraud"] for event in output(pipeline)]
    dead = [json.loads(m.value)["fraud"] for m in pipeline.kafka.read(pipeline.dead_letter)]
    assert (kept.count(1), kept.count("stolen"), dead.count("stolen")) == (20, 18, 2)
    assert {label for label in labels if label != "fine"} <= {*kept, *dead}


def test_a_label_that_is_an_id_stops_it(default_pipeline):
    default_pipeline.create_input(events_each=1500)
    worker = default_pipeline.start_busy(arguments=["--label", "transaction_id"])
    assert "a stray label" in worker.fails()


@pytest.mark.parametrize("method", records.METHODS)
def test_the_worker_gives_the_verdicts_of_every_other_connector(default_pipeline, method):
    pipeline, events = default_pipeline, records.untidy_records()
    pipeline.options = records.OPTIONS | {"method": method, "ignore": "review"}
    expected = records.expected_samples(method, events)
    pipeline.create_input()
    for part, more in [(events[:1111], ["--no-flush"]), (events[1111:], [])]:
        pipeline.kafka.write(pipeline.input, as_json(part))
        assert "0 rejected" in pipeline.finish("--label", records.LABEL, *more)
    found = [(index, weight, made, event) for index, event, weight, _, made in pipeline.actual()]
    assert found == [(s.index, s.weight, s.synthetic, s.x) for s in expected]


def test_one_numeric_postcode_before_text_ones_rejects_nothing(default_pipeline):
    pipeline = default_pipeline
    events = [
        e | {"postcode": f"N{n % 9} 1AA" if n else 1010} for n, e in enumerate(transactions(600))
    ]
    pipeline.create_input()
    pipeline.kafka.write(pipeline.input, as_json(events))
    assert "0 rejected" in pipeline.finish()
    assert [e for e in output(pipeline) if e["fraud"]] == [e for e in events if e["fraud"]]
    train(pipeline, "--stop-at-end").succeeds()
    assert checkpoint(pipeline).model.sampler.fields["postcode"].use == "category"


def test_labels_in_options_match_in_any_spelling(default_pipeline):
    pipeline, events = default_pipeline, transactions(1000)
    pipeline.create_input()
    pipeline.kafka.write(pipeline.input, as_json([*events, events[0] | {"fraud": "pending"}]))
    sampler = RandomUnderSampler(minority="true", unlabelled="Pending")
    where = {"input": pipeline.input, "label": "fraud"}
    worker = KafkaResampler(
        sampler, pipeline.cluster, output=pipeline.output, group=pipeline.group, **where
    )
    assert worker.run(stop_at_end=True)["unlabelled"] == 1
    assert [e for e in output(pipeline) if e["fraud"]] == [e for e in events if e["fraud"]]
    path = pipeline.folder / "model.ckpt"
    trainer = KafkaTrainer(sampler, pipeline.cluster, checkpoint=path, model="logistic", **where)
    assert trainer.run(stop_at_end=True).events == 1000


def test_a_default_label_stands_for_a_missing_one(default_pipeline):
    pipeline, events = default_pipeline, transactions(900)
    marked = [
        {k: v for k, v in e.items() if k != "fraud"} | [{}, {"fraud": None}, {"fraud": ""}][n % 3]
        for n, e in enumerate(events)
    ]
    marked = [
        event if event["fraud"] else other for event, other in zip(events, marked, strict=True)
    ]
    pipeline.create_input()
    pipeline.kafka.write(pipeline.input, as_json(marked))
    unmarked = ["--group", "unmarked", "--output", "unmarked", "--stop-at-end"]
    assert "--default-label 0" in pipeline.start(*unmarked).fails()
    assert "--default-label 0" in train(pipeline, "--checkpoint", "other", "--stop-at-end").fails()

    assert "0 unlabelled" in pipeline.finish("--default-label", 0)
    assert output(pipeline) == [marked[s.index] for s in offline(events, 0, pipeline.options)]
    train(pipeline, "--default-label", 0, "--stop-at-end").succeeds()
    assert checkpoint(pipeline).events == 900
    with open_source(pipeline, group="reader", default_label=0) as source:
        assert whole(source) == events


def trained(pipeline, events, name, **options):
    pipeline.kafka.create(topic := f"{pipeline.name}-{name}")
    pipeline.kafka.write(topic, as_json(events))
    where = {"input": topic, "label": "fraud", "checkpoint": pipeline.folder / name}
    sampler = RandomUnderSampler(seed=1, majority_per_minority=5, **options)
    return KafkaTrainer(sampler, pipeline.cluster, **where).run(stop_at_end=True).model


def precision(model, events):
    scores = [model.predict_proba_one(event)[1] for event in events]
    return average_precision_score([event["fraud"] for event in events], scores)


def test_the_default_model_shrugs_off_a_wild_amount(default_pipeline):
    events, later, found = transactions(4000), transactions(2000, 1), []
    for number, amount in enumerate([events[500]["amount"], 99999999999, 1e308]):
        events[500]["amount"] = amount
        model = trained(default_pipeline, events, str(number), ignore=["time", "transaction_id"])
        found.append(precision(model, later))
    assert found[0] > 0.7
    assert found[1:] == pytest.approx([found[0]] * 2, abs=0.02)


def test_built_in_models_obey_ignore_and_categorical(default_pipeline):
    codes = [5000 + n * 7 % 11 for n in range(3000)]
    events = [
        {"fraud": int(c == 5005), "shop": {"code": c}, "review": {"leak": c == 5005}} for c in codes
    ]
    as_number = trained(default_pipeline, events, "number", ignore="Review")
    as_category = trained(default_pipeline, events, "code", ignore="Review", categorical="shop")
    assert precision(as_number, events) < 0.5  # the middle code, which no line can pick out
    assert precision(as_category, events) == 1


@pytest.mark.parametrize("method", ["random|smote", "enn"])
def test_annotate_writes_the_headers_into_the_body(default_pipeline, method):
    pipeline = default_pipeline
    pipeline.options = {"method": method}
    pipeline.create_input(events_each=600)
    pipeline.finish("--annotate")
    second = f"{pipeline.name}-second"
    route = ["--input", pipeline.output, "--output", second, "--group", second]
    pipeline.finish(*route, "--annotate", "--method", "random")
    for message in pipeline.kafka.read(pipeline.output) + pipeline.kafka.read(second):
        body, shift = json.loads(message.value), float(message.header("log-odds-shift"))
        assert message.value.count(b'"_weight"') == 1
        assert body["_weight"] == float(message.header("weight"))
        assert body["_log_odds_shift"] == (None if math.isnan(shift) else shift)
        assert body["_synthetic"] == (message.header("synthetic") == "true")
    bodies = [{k: v for k, v in body.items() if k[0] != "_"} for body in output(pipeline)]
    assert bodies == [event for _, event, *_ in pipeline.expected()]
