"""HTML: the report, one page that needs no network, and the small table that a notebook shows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import yaml
from jinja2 import Environment, PackageLoader, StrictUndefined

from noniid_lib.errors import printable
from noniid_lib.places import TRAIN
from noniid_lib.report.grid import clip
from noniid_lib.report.methods import methods
from noniid_lib.report.saving import MARK, check_output, save
from noniid_lib.report.scheme_classes import class_noun
from noniid_lib.report.subjects import Showable, Subject, find_subjects
from noniid_lib.report.terminal import SKEW_HEADINGS, repaired_rows, scheme_distance, skew_cells, skew_tables
from noniid_lib.storage.location import PathLike

_MOST_DRAWN = 12
_LONGEST_RECIPE = 20_000


def report(partitions: Showable, output: PathLike = "report.html", *, versions: Sequence[str] = ()) -> str:
    """Write a page on a Partition, a version, Shards or a path, and return its location.

    A list, a mapping by title or a sweep is compared, as are several `versions` of a lake.
    """
    from noniid_lib.report.report_charts import other_splits, overview

    target, _ = check_output(output, ["html", "htm"])
    subjects = find_subjects(partitions, versions)
    drawn = subjects[:_MOST_DRAWN]
    page = render(
        "report.html",
        mark=MARK,
        subjects=subjects,
        drawn=drawn,
        charts=[*overview(drawn), *other_splits(drawn)],
        differences=_differences(subjects),
        methods=methods,
        recipe_text=_recipe_text,
        repaired_rows=repaired_rows,
    )
    save(target, page.encode(errors="replace"))
    return target.url


def _as_yaml(value: Any, **style: Any) -> str:
    return yaml.safe_dump(value, sort_keys=False, allow_unicode=True, **style).removesuffix("...\n").strip()


def _recipe_text(subject: Subject) -> str:
    text = _as_yaml(subject.summary.recipe.with_source(), default_flow_style=None)
    if len(text) > _LONGEST_RECIPE:
        return f"{text[:_LONGEST_RECIPE]}\n# Cut short here. The version's manifest.json has the whole recipe."
    return text


def _differences(subjects: Sequence[Subject]) -> dict[str, list[str]]:
    """The recipe keys on which the subjects disagree, with each one's value."""
    recipes = [subject.summary.recipe.with_source() for subject in subjects]
    for recipe in recipes:
        recipe.update({f"scheme.{key}": value for key, value in recipe.pop("scheme").items()})
    keys = dict.fromkeys(key for recipe in recipes for key in recipe)
    return {
        key: [_as_yaml(recipe[key], default_flow_style=True) if key in recipe else "" for recipe in recipes]
        for key in keys
        if any(recipe.get(key) != recipes[0].get(key) for recipe in recipes)
    }


_TEMPLATES = Environment(
    loader=PackageLoader("noniid_lib.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals.update(
    SKEW_HEADINGS=SKEW_HEADINGS,
    skew_cells=skew_cells,
    skew_tables=skew_tables,
    class_noun=class_noun,
    scheme_distance=scheme_distance,
)
_TEMPLATES.filters.update(printable=printable, clip=clip, grouped="{:,}".format)


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(values)


def notebook_html(partition: Showable) -> str:
    """Without script or a plotting library, so that it shows in any viewer and any install."""
    [subject] = find_subjects(partition)
    grid = subject.shown().grid(TRAIN, (20, 20))
    return render("notebook.html", subject=subject, grid=grid, depth=np.sqrt(grid.values / grid.values.max()))
