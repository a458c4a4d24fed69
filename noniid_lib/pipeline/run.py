"""The whole line, without Prefect."""

from typing import Any

from noniid_lib.pipeline.job import Reader, for_each_setting, open_job
from noniid_lib.pipeline.outcome import Outcome
from noniid_lib.pipeline.publishing import Published, Staged, publish, write
from noniid_lib.recipe.load import RecipeLike, load_recipe
from noniid_lib.recipe.model import Recipe


def run(recipe: RecipeLike, **overrides: Any) -> Any:
    """Partition the recipe's source, publish it, and return the version (a Published).

    The recipe is a Recipe, a mapping or a file's path, and keyword arguments replace its keys. A sweep
    returns a dictionary of versions, under settings such as "seed=0/alpha=0.1".
    """
    loaded = load_recipe(recipe, **overrides)
    versions = dict(for_each_setting(loaded, run_one))
    return versions if loaded.sweep else versions[""]


def run_one(recipe: Recipe, reader: Reader) -> Published:
    job = open_job(recipe, reader)
    staged = Staged(job.start.existing.manifest) if job.start.existing else write(job, job.decide())
    with staged:
        return publish(job, staged)


def rehearse_one(recipe: Recipe, reader: Reader) -> Outcome:
    """What run_one would publish. It writes nothing, and needs no cluster."""
    return open_job(recipe.model_copy(update={"executor": "local"}), reader).decide()
