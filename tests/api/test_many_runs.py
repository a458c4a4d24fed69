"""A source and a recipe that change over many runs, checked against a plain model of the rules.

Every request here can be served, so a refusal fails the test, unless the model foresees it.
"""

import copy
import random
from collections import Counter, defaultdict
from dataclasses import dataclass, field

import polars as pl
import pytest

from noniid_lib import FeatureNoise, RequestError, open_shards, run
from noniid_lib.api.audit import audit
from noniid_lib.lake.operations import Lake
from noniid_lib.storage.location import Location
from tests.samples import shards

DEVICES = 4
SCHEMES = [
    {"kind": "dirichlet", "devices": DEVICES, "alpha": 0.05},
    {"kind": "dirichlet", "devices": DEVICES, "alpha": 0.3, "cap": True},
    {"kind": "dirichlet-mix", "devices": DEVICES, "alpha": 0.2},
    {"kind": "classes", "devices": DEVICES, "classes_per_device": 3},
    {"kind": "qp", "devices": DEVICES, "classes_per_device": 3},
    {"kind": "sorted-blocks", "devices": DEVICES},
    {"kind": "iid", "devices": DEVICES, "sizes": "linear"},
    {"kind": "owner", "column": "site"},
    {"kind": "owner", "column": "site", "devices": DEVICES},
    {"kind": "feature", "column": "x", "devices": DEVICES, "strength": 0.7},
]
PLACING = {
    "group_column": [None, "patient"],
    "holdout": [None, 0.2, {"validation": 0.25}, {"validation": 0.1, "test": 0.3}],
    "holdout_devices": [None, None, 1],
    "server_holdout": [None, None, 0.1],
}
NOT_PLACING = {
    "where": [None, "id % 7 > 0", "x > -1.5"],
    "unlabelled": ["keep", "drop"],
    "folds": [None, 2, 3],
    "min_rows": [1, 6, {"train": 6}],
    "columns": [None, ["id", "x", "y", "patient", "site", "region", "tags"]],
    "keep_versions": [None, None, 1],
}
KINDS = {
    "skew_by": {"skew_by": "region"},
    "clusters": {"skew_by": {"clusters": 4, "of": "x"}},
    "lists": {"label": "tags"},
    "within": {"within": "region"},
    "subsample": {"subsample": 0.8},
    "iid_share": {"scheme": {**SCHEMES[0], "iid_share": 0.2}},
    "phases": {"phases": 3},
    "time_column": {"time_column": {"column": "id", "rolling": True}, "phases": 2},
    "relabel": {"relabel": {"noise": [0.2, 0.6], "swap": [["cat", "elk"]]}},
}
COMMON = ["cat", "dog", "elk", "fox"]


@dataclass
class Lineage:
    version: str | None = None
    places: dict = field(default_factory=dict)
    """The last device and split of every id ever published."""
    sites: dict = field(default_factory=dict)
    folds: dict = field(default_factory=dict)
    fold_count: int | None = None
    numbers: dict = field(default_factory=dict)
    owners: dict = field(default_factory=dict)
    noise: dict = field(default_factory=dict)
    added: dict = field(default_factory=dict)
    """What the recipe's kind of heterogeneity gave each id."""


class Study:
    def __init__(self, folder, seed, kind):
        self.folder, self.rng = folder, random.Random(seed)
        self.recipe = {key: self.rng.choice(values) for key, values in (PLACING | NOT_PLACING).items()}
        self.recipe |= {"scheme": SCHEMES[seed % len(SCHEMES)], "label": "y", "id_column": "id", "seed": seed}
        if kind in ("skew_by", "clusters", "within"):  # which only some schemes take
            self.recipe["scheme"] = SCHEMES[seed % 7]
        self.recipe, self.kind = self.recipe | KINDS.get(kind, {}), kind
        self.sources = self.rng.choice([["train"], ["train"] * 4 + ["extra"]])
        self.rows, self.away, self.patients = {}, {}, 0
        self.add_patients(200, [*COMMON * 5, None])
        for rare in ("gnu", "hen"):
            self.add_patients(1, [rare])
        self.lineages, self.history = defaultdict(Lineage), []

    def add_patients(self, count, labels, site=None):
        for _ in range(count):
            self.patients += 1
            own = {"patient": self.patients, "site": site or f"site {self.patients % 5}"}
            own |= {"source": self.rng.choice(self.sources), "y": self.rng.choice(labels)}
            for _ in range(self.rng.randint(1, 4)):
                self.add_row(own)

    def add_row(self, like):
        number = len(self.rows) + len(self.away)
        self.rows[number] = like | {"id": number, "x": self.rng.gauss(0, 1), "spare": 0}

    def some_rows(self, count):
        return self.rng.sample(list(self.rows.values()), count)

    def change_patient(self, old, **values):
        for row in (*self.rows.values(), *self.away.values()):
            row.update(values if row["patient"] == old else {})

    def grow(self):
        self.add_patients(20, [*COMMON, None])
        for row in self.some_rows(10):
            self.add_row(row)

    def shrink(self):
        for row in self.some_rows(40):
            self.away[row["id"]] = self.rows.pop(row["id"])

    def lose_a_class(self):
        for row in [row for row in self.rows.values() if row["y"] == "dog"]:
            self.away[row["id"]] = self.rows.pop(row["id"])

    def bring_back(self):
        self.rows, self.away = self.rows | self.away, {}

    def add_a_class_and_an_owner(self):
        self.add_patients(self.rng.choice([1, 12]), [f"ant {self.patients}"], site=f"new site {self.patients}")

    def relabel(self):
        for row in self.some_rows(15):
            row["y"] = self.rng.choice(COMMON)

    def merge_patients(self):
        for _ in range(self.rng.choice([1, 3, 60])):
            one, other = self.some_rows(2)
            self.change_patient(one["patient"], **{key: other[key] for key in ("patient", "site", "source")})

    def move_patients(self):
        for row in self.some_rows(8):
            source, site = self.rng.choice(self.sources[-2:]), f"site {self.rng.randrange(5)}"
            self.change_patient(row["patient"], source=source, site=site)

    def change_the_recipe(self):
        for key in self.rng.sample(list(NOT_PLACING), 3):
            self.recipe[key] = self.rng.choice(NOT_PLACING[key])

    def try_another_seed(self):
        self.publish(seed=self.recipe["seed"] + 1000)

    def roll_back(self):
        lake = Lake(Location.parse(self.folder / "lake"))
        if kept := [entry for entry in self.history if lake.find(entry[1].version)]:
            seed, lineage = self.rng.choice(kept)
            lake.promote(lineage.version)
            lake.resume()
            self.lineages[seed] = copy.deepcopy(lineage)

    CHANGES = (
        *(grow, shrink, lose_a_class, bring_back, add_a_class_and_an_owner, relabel, merge_patients, move_patients),
        *(change_the_recipe, change_the_recipe, try_another_seed, roll_back),
    )

    def publish(self, **keys):
        recipe, frame = self.recipe | keys, pl.DataFrame(self.rng.sample(list(self.rows.values()), len(self.rows)))
        tags = pl.concat_list("y", pl.when(pl.col("id") % 3 == 0).then(pl.lit("tame"))).list.drop_nulls()
        frame = frame.with_columns(region=pl.col("patient") % 3, tags=pl.when(pl.col("y").is_not_null()).then(tags))
        paths = {name: self.folder / f"{name}.parquet" for name in self.sources}
        for name, path in paths.items():
            frame.filter(source=name).drop("source").write_parquet(path)
        frame = frame.filter(pl.sql_expr(recipe["where"] or "true"))
        frame = frame.drop_nulls("y") if recipe["unlabelled"] == "drop" else frame
        lineage = self.lineages[recipe["seed"]]
        try:
            version = run(recipe | {"source": paths, "dest": self.folder / "lake"})
        except RequestError as error:
            justified = self.a_tenth_changed_owner if "changed owner" in str(error) else self.may_move_a_tenth
            assert "over a tenth" in str(error) and justified(frame, lineage), f"refused: {error}"
            return
        written = shards(version)
        self.check_kind(written, frame, lineage)
        if self.kind == "subsample":
            frame = frame.filter(pl.col("id").is_in(written["id"].to_list()) | (pl.col("source") != "train"))
        assert sorted(written["id"]) == sorted(frame["id"]) and audit(version, against_source=True) == []
        assert lineage.version in (version.manifest.parent, version.id)
        rows = written.with_columns(fold=pl.col("fold") if recipe["folds"] else None).to_dicts()
        self.check_places(rows, lineage, recipe)
        self.check_floors(rows, lineage, recipe)
        self.check_what_models_see(version, lineage)
        lineage.version, lineage.fold_count = version.id, recipe["folds"]
        lineage.places |= {row["id"]: (row["device"], row["split"]) for row in rows}
        lineage.sites |= {row["id"]: row["site"] for row in rows}
        lineage.folds = {row["id"]: row["fold"] for row in rows}
        self.history.append((recipe["seed"], copy.deepcopy(lineage)))

    def check_kind(self, written, frame, lineage):
        grouped, added = self.recipe["group_column"], {}
        if self.kind == "clusters":
            added = dict(written.select("id", "cluster").iter_rows())
        elif "phases" in self.recipe and grouped:
            assert written.select("patient", "phase").unique()["patient"].is_unique().all()
        elif "phases" in self.recipe:
            added = dict(written.select("id", "phase").iter_rows())
        elif self.kind == "within":
            new = written.filter(~pl.col("patient").is_in(self.known_patients(lineage)), pl.col("split") != "server")
            assert (new["device"] // DEVICES == new["region"]).all()
        elif self.kind == "subsample" and not grouped and self.sources == ["train"]:
            added = dict(frame.select("id", kept=pl.col("id").is_in(written["id"].to_list())).iter_rows())
            assert 0.65 < written.height / frame.height < 0.95
        elif self.kind == "relabel":
            swapped = pl.col("y").replace({"cat": "elk", "elk": "cat"})
            first = 5 if self.recipe["scheme"] == SCHEMES[7] else DEVICES  # later sites start on the blocks again
            truth = pl.when(pl.col("device") % first >= first / 2).then(swapped).otherwise("y")
            noisy = written.filter(pl.col("y_observed").ne_missing(truth))
            assert set(noisy["split"]) == {"train"}
        for number, value in added.items():
            assert lineage.added.setdefault(number, value) == value

    def known_patients(self, lineage):
        return [*{self.rows.get(number, self.away.get(number))["patient"] for number in lineage.places}]

    def old_place(self, number, lineage):
        """Where a known row would be, but for groups and owners."""
        (device, split), source = lineage.places[number], self.rows[number]["source"]
        if source != "train":
            return (device, source) if device is not None else None
        return device, "train" if split == "extra" else split

    def parts(self, ids, lineage):
        """Each group's known rows, by their old place."""
        parts = defaultdict(Counter)
        for number in ids:
            if number in lineage.places and (place := self.old_place(number, lineage)):
                parts[self.rows[number]["patient"] if self.recipe["group_column"] else number][place] += 1
        return parts

    def a_tenth_changed_owner(self, frame, lineage):
        on_devices = {number for number, (device, _) in lineage.places.items() if device is not None}
        known = frame.filter(pl.col("id").is_in(on_devices)).select("id", "site").rows()
        return sum(lineage.sites[number] != site for number, site in known) > len(known) / 10

    def may_move_a_tenth(self, frame, lineage):
        held, torn = Counter(), Counter()
        for part in self.parts(frame["id"], lineage).values():
            for (_, split), rows in part.items():
                held[split] += rows
                torn[split] += rows * (len(part) > 1)
        return any(torn[split] > held[split] / 10 for split in held if split != "train")

    def check_places(self, rows, lineage, recipe):
        parts, homes = self.parts([row["id"] for row in rows], lineage), {}
        by_owner = recipe["scheme"]["kind"] == "owner"
        unseen = {row["device"] for row in rows if row["split"] == "unseen"}
        for row in rows:
            group, place = row["patient" if recipe["group_column"] else "id"], (row["device"], row["split"])
            assert homes.setdefault(group, (place, row["fold"])) == (place, row["fold"])
            assert (row["split"] == "extra") == (self.rows[row["id"]]["source"] == "extra")
            assert (row["fold"] is not None) == (row["split"] == "train" and bool(recipe["folds"]))
            assert row["device"] not in unseen or row["split"] in ("unseen", "extra")
            if by_owner and row["split"] != "server":
                assert lineage.owners.setdefault(row["site"], row["device"]) == row["device"]
            if not (part := parts.get(group)):
                continue
            trained = [old for old in part if old[1] == "train"]
            allowed = trained or [old for old in part if part[old] == max(part.values())]
            if by_owner and row["split"] != "server":
                crossed = any(
                    device != row["device"] and "unseen" in (split, row["split"]) for device, split in allowed
                )
                allowed = [place] if crossed else [(row["device"], split) for _, split in allowed]
            if self.kind == "time_column" and not trained:  # the cut moves forward, and releases rows
                assert row["device"] in {device for device, _ in allowed} or (None, "server") in part
                continue
            assert place in allowed or (row["split"] == "unseen" and (row["device"], "train") in allowed)
            old = lineage.folds.get(row["id"])
            if len(part) == 1 and not recipe["group_column"] and old is not None and row["split"] == "train":
                assert row["fold"] == old or recipe["folds"] != lineage.fold_count

    def check_floors(self, rows, lineage, recipe):
        train = [row for row in rows if row["split"] == "train"]
        if lineage.version is None:
            least = recipe["min_rows"]["train"] if isinstance(recipe["min_rows"], dict) else recipe["min_rows"]
            assert min(Counter(row["device"] for row in train).values()) >= least
        unseen = {row["y"] for row in rows if row["split"] == "unseen"}
        if self.kind in ("skew_by", "clusters", "lists", "time_column"):  # no train row is promised for each y
            return
        known = set(self.known_patients(lineage))
        for row in rows:
            free = row["patient"] not in known if recipe["group_column"] else row["id"] not in lineage.places
            if free and row["y"] and row["split"] not in ("train", "extra") and row["y"] not in unseen:
                assert any(other["y"] == row["y"] for other in train)

    def check_what_models_see(self, version, lineage):
        rows = open_shards(version).rows(transform=FeatureNoise(1, features="x"))
        x, y = rows.to_numpy("x")
        for row, value, number in zip(rows.table.to_pylist(), x[:, 0], y, strict=True):
            assert lineage.noise.setdefault((row["id"], row["device"]), value) == value
            if self.kind == "lists":
                assert {version.manifest.class_names[at] for at in (number > 0).nonzero()[0]} == set(row["tags"] or ())
                continue
            label = row.get("y_observed", row["y"])
            assert lineage.numbers.setdefault(label, number) == number
            assert label is None or version.manifest.class_names[number] == label
        keys = {
            "id",
            self.recipe["label"],
            "y_observed",
            "cluster",
            "phase",
            "fold",
            "device",
            self.recipe["group_column"],
        }
        assert not keys & set(rows.shard.features(rows.table))


def play(folder, seed, kind=None):
    study = Study(folder, seed, kind)
    study.publish()
    for _ in range(6):
        for change in study.rng.sample(Study.CHANGES, 2):
            change(study)
        study.publish()


@pytest.mark.parametrize("seed", range(6))
def test_the_rules_hold_as_the_source_and_the_recipe_change(tmp_path, seed):
    play(tmp_path, seed)


@pytest.mark.parametrize(("seed", "kind"), list(enumerate(KINDS, 21)))
def test_the_rules_hold_under_each_kind_of_heterogeneity(tmp_path, seed, kind):
    play(tmp_path, seed, kind)


@pytest.mark.extra
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(4))
def test_the_rules_hold_under_each_kind_over_more_histories(tmp_path, seed, kind):
    play(tmp_path, seed, kind)


@pytest.mark.extra
@pytest.mark.parametrize("seed", range(6, 70))
def test_the_rules_hold_over_more_histories(tmp_path, seed):
    play(tmp_path, seed)
