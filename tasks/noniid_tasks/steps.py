"""The steps of the line, but for the cached one."""

from contextlib import AbstractContextManager, nullcontext

from prefect.context import FlowRunContext

from noniid_lib import progress
from noniid_lib.assign.census import ClassCounts
from noniid_lib.counts.plan import Plan
from noniid_lib.keys import Keys
from noniid_lib.pipeline import planning, publishing
from noniid_lib.pipeline.job import Job, Reader, open_job
from noniid_lib.pipeline.outcome import Outcome
from noniid_lib.pipeline.planning import Problem
from noniid_lib.pipeline.publishing import Published, Staged
from noniid_lib.recipe.model import Recipe
from noniid_tasks.policies import step
from noniid_tasks.reporting import progress_artifact


@step("open", io=True)
def open_source(recipe: Recipe, reader: Reader) -> Job:
    with _on_runners_cluster(recipe):
        return open_job(recipe, reader)


@step("load", io=True)
def load_labels(job: Job) -> Keys:
    return job.load()


@step("count", io=True)
def count_classes(job: Job, labels: Keys) -> ClassCounts:
    return job.count(labels)


@step("build")
def build_problem(counts: ClassCounts) -> Problem:
    return planning.build_problem(counts)


@step("assign")
def assign_rows(job: Job, counts: ClassCounts, plan: Plan | None) -> Outcome:
    return job.assign(counts, plan)


@step("write", io=True)
def write_shards(job: Job, outcome: Outcome) -> Staged:
    with _on_runners_cluster(job.recipe), progress.listening(progress_artifact):
        return publishing.write(job, outcome)


@step("publish", io=True)
def publish(job: Job, staged: Staged) -> Published:
    return publishing.publish(job, staged)


def _on_runners_cluster(recipe: Recipe) -> AbstractContextManager[object]:
    # Of the task runners, only prefect-dask's has a client, which connects on first use.
    context = FlowRunContext.get() if recipe.executor == "dask" and not recipe.scheduler else None
    client = getattr(context.task_runner, "client", None) if context else None
    return client.as_current() if client else nullcontext()
