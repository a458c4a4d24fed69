"""The automation that marks a run as crashed once its heartbeats stop.

Without it, a server leaves a dead worker's run "Running", where it holds its deployment's only slot.
"""

from datetime import timedelta

from prefect.client.orchestration import get_client
from prefect.client.schemas.objects import StateType
from prefect.events.actions import ChangeFlowRunState
from prefect.events.schemas.automations import AutomationCore, EventTrigger, Posture

NAME = "noniid-dead-runs"
# prefect.yaml repeats these two.
TAG = "noniid"
HEARTBEAT_SECONDS = 30

_SILENCE = timedelta(minutes=5)
_HEARTBEAT = "prefect.flow-run.heartbeat"
# No heartbeat follows these. "Cancelling" isn't one of them, since a run can die there too.
_STOPPED = ("Completed", "Failed", "TimedOut", "Crashed", "Cancelled", "Paused", "Suspended")


def add_automation() -> dict[str, str]:
    """Add it, unless the server has one of this name: its owner may have changed or paused that.

    It is a step of prefect.yaml, and so returns a dictionary.
    """
    with get_client(sync_client=True) as client:
        if not client.read_automations_by_name(NAME):
            client.create_automation(_automation())
    return {"automation": NAME}


def _automation() -> AutomationCore:
    trigger = EventTrigger(
        match={"prefect.resource.id": "prefect.flow-run.*"},
        match_related={"prefect.resource.id": f"prefect.tag.{TAG}", "prefect.resource.role": "tag"},
        for_each={"prefect.resource.id"},
        after={_HEARTBEAT},
        expect={_HEARTBEAT, *(f"prefect.flow-run.{state}" for state in _STOPPED)},
        posture=Posture.Proactive,
        within=_SILENCE,
    )
    crash = ChangeFlowRunState(
        state=StateType.CRASHED, message="Its heartbeats stopped, so its worker is probably dead."
    )
    description = f"Marks a run tagged {TAG} as crashed once its heartbeats stop, so that the next run can start."
    return AutomationCore(name=NAME, description=description, trigger=trigger, actions=[crash])
