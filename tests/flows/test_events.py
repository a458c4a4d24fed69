"""Events go to a real server, through a proxy that fails in the ways that a server and a network do."""

from copy import deepcopy
from uuid import uuid4

import pytest

from tests.flows.relay import LOOK, POST, stored

NAME = "noniid.test.delivered"


@pytest.fixture
def lake():
    return {"prefect.resource.id": f"noniid.lake.{uuid4()}"}


@pytest.fixture
def deliver():
    from noniid_tasks.events import deliver

    return deliver


@pytest.mark.parametrize(
    "faults",
    [
        pytest.param({LOOK: [500], POST: [500, "lose"]}, id="500s-and-a-loss"),
        pytest.param({POST: ["cut"], LOOK: [None, "cut"]}, id="no-answer", marks=pytest.mark.extra),
        pytest.param({POST: [503, 429]}, id="busy", marks=pytest.mark.extra),
    ],
)
def test_an_event_is_stored_once_whatever_fails_on_the_way(deliver, proxy, upstream, lake, faults):
    proxy.faults = deepcopy(faults)
    deliver(NAME, lake, {"version": "a"}, "commit 1")
    assert [(event["event"], event["payload"]) for event in stored(upstream, lake)] == [(NAME, {"version": "a"})]
    assert not any(proxy.faults.values())


def test_a_repeat_is_not_posted_but_another_key_name_or_lake_is(deliver, proxy, upstream, lake):
    deliver(NAME, lake, {"try": 1}, "commit 1")
    posts = proxy.requests[POST]
    deliver(NAME, lake, {"try": 2}, "commit 1")
    assert proxy.requests[POST] == posts

    other = {"prefect.resource.id": lake["prefect.resource.id"] + "/other"}
    deliver(NAME, lake, {"try": 3}, "commit 2")
    deliver(f"{NAME}.too", lake, {"try": 4}, "commit 1")
    deliver(NAME, other, {"try": 5}, "commit 1")
    assert [event["payload"]["try"] for event in stored(upstream, lake) + stored(upstream, other)] == [1, 3, 4, 5]


@pytest.mark.extra
@pytest.mark.parametrize(
    ("path", "fault", "cause"),
    [(POST, 500, "answered 500"), (POST, "lose", "has not stored it"), (LOOK, "hang", "did not answer")],
)
def test_an_unconfirmed_event_is_an_error_and_a_later_call_delivers_it(
    deliver, proxy, upstream, lake, monkeypatch, path, fault, cause
):
    proxy.faults = {path: [fault] * 100}
    with monkeypatch.context() as patch, pytest.raises(OSError, match=cause) as raised:
        patch.setattr("noniid_tasks.events.SECONDS_TO_CONFIRM", 3)
        deliver(NAME, lake, {}, "commit 1")
    assert "secret" not in str(raised.getrepr(style="short")) and stored(upstream, lake) == []
    proxy.faults = {}
    deliver(NAME, lake, {}, "commit 1")
    assert len(stored(upstream, lake)) == 1


def test_a_refusal_is_not_tried_again(deliver, proxy, lake):
    proxy.faults = {POST: [401]}
    with pytest.raises(OSError, match="answered 401"):
        deliver(NAME, lake, {}, "commit 1")
    assert proxy.requests[POST] == 1


@pytest.mark.extra
def test_an_event_from_a_task_names_its_flow_run(deliver, upstream, lake):
    from prefect import flow, task
    from prefect.runtime import flow_run

    @flow
    def publishing():
        task(deliver)(NAME, lake, {}, "commit 1")
        return flow_run.id

    run = publishing()
    (event,) = stored(upstream, lake)
    assert f"prefect.flow-run.{run}" in [one["prefect.resource.id"] for one in event["related"]]
