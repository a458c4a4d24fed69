"""Running a recipe."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar, overload

from noniid_lib import steps
from noniid_lib.api.shards import Published
from noniid_lib.errors import printable
from noniid_lib.recipe.load import RecipeLike, load_recipe
from noniid_lib.recipe.model import Recipe
from noniid_lib.report.terminal import compare, describe
from noniid_lib.write.outcome import Outcome

Shown = TypeVar("Shown")


@overload
def run(recipe: RecipeLike, *, sweep: None, **overrides: Any) -> Published: ...
@overload
def run(recipe: RecipeLike, *, sweep: Mapping[str, Any], **overrides: Any) -> dict[str, Published]: ...
@overload
def run(recipe: RecipeLike, **overrides: Any) -> Published | dict[str, Published]: ...
def run(recipe: RecipeLike, **overrides: Any) -> Published | dict[str, Published]:
    """Partition the recipe's source, publish it, and return the version.

    The recipe is a Recipe, a mapping or a file's path. Keyword arguments replace its keys, and None clears one. A
    sweep returns a dictionary of versions, under settings such as "seed=0/alpha=0.1".
    """
    versions = run_settings(load_recipe(recipe, **overrides))
    return versions.get("", versions)


def run_settings(recipe: Recipe) -> dict[str, Published]:
    return steps.for_each_setting(recipe, lambda job: Published.of(*steps.finish(job)))


def rehearse(recipe: Recipe, show: Callable[[Outcome], Shown]) -> dict[str, Shown]:
    """What run_settings would publish. It writes nothing, and needs no cluster."""
    local = recipe.model_copy(update={"executor": "local", "scheduler": None})
    return steps.for_each_setting(local, lambda job: show(steps.decide(job)))


_HEADLINES = {
    "published": "Published version {}",
    "unchanged": "Nothing has changed, so nothing was written. The latest version is {}",
    "restored": "Version {} answers this recipe, and is the latest again",
    "mended": "Version {} was damaged, and is whole again",
    "held": "A rollback holds this recipe until `noniid resume`, so nothing was written. The latest version is {}",
}


def describe_runs(versions: Mapping[str, Published]) -> str:
    """One run's summary, or the table that compares a sweep's."""
    if "" in versions:
        return describe_run(versions[""])
    extra = {setting: (version.id, version.status) for setting, version in versions.items()}
    return compare({setting: version.manifest for setting, version in versions.items()}, extra)


def describe_run(version: Published) -> str:
    headline = _HEADLINES[version.status].format(version.id)
    return f"{headline}: {printable(str(version.location))}\n{describe(version.manifest)}"
