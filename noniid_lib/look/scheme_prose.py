"""What each scheme did, as sentences for a paper."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from noniid_lib.errors import counted

Keys = Mapping[str, Any]
_LAWS = {
    "linear": "proportional to i + 1 for device i",
    "square": "proportional to (i + 1)² for device i",
    "exponential": "proportional to exp({rate:g}·i) for device i",
    "power": "proportional to (i + 1)^−{exponent:g} for device i",
    "lognormal": "drawn from a log-normal distribution with σ = {sigma:g}",
    "dirichlet": "drawn from a symmetric Dirichlet distribution with concentration {alpha:g}",
}


def named(column: str) -> str:
    return f"“{column}”"


def series(items: Sequence[str], word: str = "and") -> str:
    if len(items) > 8:
        items = [*items[:7], f"{len(items) - 7:,} more"]
    return f"{', '.join(items[:-1])} {word} {items[-1]}" if len(items) > 1 else items[0]


def amount(value: float, things: str) -> str:
    """A recipe's number or share."""
    return f"{value * 100:.4g}% of the {things}" if value < 1 else f"{value:,.0f} of the {things}"


def sizes_law(sizes: Any) -> str:
    if isinstance(sizes, Mapping):
        return _LAWS[sizes["kind"]].format(**sizes)
    if len(sizes) > 12:
        return f"proportional to given weights from {min(sizes):g} to {max(sizes):g}"
    return "in the ratio " + ":".join(f"{size:g}" for size in sizes)


def _alpha(keys: Keys) -> str:
    return f"α = {keys['alpha']:g}" if "alpha" in keys else "α found by search"


def _class_sets(keys: Keys) -> str:
    if "classes_per_device" not in keys:
        return "A given matrix set the classes that each device may hold."
    k = keys["classes_per_device"]
    widths = [str(width) for width in dict.fromkeys(k if isinstance(k, list) else [k])]
    held = f"{series(widths, 'or')} {'class' if widths == ['1'] else 'classes'}"
    listed = any(isinstance(keys.get(key), list) for key in ("sizes", "target_shares"))
    if "devices" in keys or (listed and "copies" not in keys):
        return f"Each device was allowed {held}, chosen according to class frequency."
    return f"Every combination of {held} was given to {counted(keys.get('copies', 1), 'device')}."


def _qp(keys: Keys) -> str:
    targets = keys["target_shares"] if isinstance(keys["target_shares"], str) else "the given"
    targets = "random, normalised" if targets == "normalised" else targets
    factor = f"{keys['spread']:g}" if "spread" in keys else "a factor found by search" if "hellinger" in keys else ""
    spread = factor and f", whose distance from even shares was scaled by {factor}"
    sizes = "" if "sizes" in keys else " Planned device sizes were as even as the class sets allow."
    return (
        f"{_class_sets(keys)} Following Torra's construction, class shares were found by a quadratic programme that "
        f"meets the class counts and device sizes at the least squared distance from {targets} target shares{spread}."
        + sizes
    )


def _dirichlet(keys: Keys) -> str:
    cap = " A device that had reached the mean size received no further classes." if keys["cap"] else ""
    scaled = " The draw was then scaled to the device sizes." if "sizes" in keys else ""
    return (
        "Each class was shared among the devices in proportions drawn from a symmetric Dirichlet distribution "
        f"with {_alpha(keys)}.{cap}{scaled}"
    )


def _dirichlet_mix(keys: Keys) -> str:
    law = "Dir(α·p), where p holds the class frequencies," if keys["concentration"] == "prior" else "a symmetric Dir(α)"
    return (
        f"Each device drew its class mix from {law} with {_alpha(keys)}, and the mixes were scaled to meet both the "
        f"class counts and {'the' if 'sizes' in keys else 'equal'} device sizes."
    )


def _classes(keys: Keys) -> str:
    choice = {
        "random": "chosen at random",
        "rotation": "consecutive ones, in rotation",
        "first-fixed": "class i for device i and any others at random",
    }[keys["choice"]]
    drawn = "alpha" in keys or "hellinger" in keys
    shared = f"in Dirichlet proportions with {_alpha(keys)}" if drawn else "evenly"
    return (
        f"Each device was given {counted(keys['classes_per_device'], 'class')}, {choice}, and each class was shared "
        f"among its devices {shared}{', before scaling to the device sizes' if 'sizes' in keys else ''}."
    )


def _sorted_blocks(keys: Keys) -> str:
    return (
        "The rows were sorted by label and cut into blocks, and each device was dealt "
        f"{counted(keys['blocks_per_device'], 'block')} at random."
    )


def _iid(keys: Keys) -> str:
    return f"Rows were dealt at random{'' if 'sizes' in keys else ' to devices of equal size'}."


def _table(keys: Keys) -> str:
    if "counts" in keys:
        return "A given table set the number of rows of each class on each device."
    return "A given table set the proportions in which each class was shared among the devices."


def _owner(keys: Keys) -> str:
    even = "owners" if keys.get("packing") == "owners" else "rows"
    how = f"whole owners were packed into devices so as to even out their numbers of {even}"
    text = f"The column {named(keys['column'])} named each row's owner, and "
    text += f"{how}." if "devices" in keys else "each owner formed one device."
    if "min_owner_rows" in keys:
        text += f" Owners with fewer than {counted(keys['min_owner_rows'], 'row')} were dropped."
    if "sample" in keys:
        text += f" A random sample of {amount(keys['sample'], 'owners')} was kept."
    return text


def _feature(keys: Keys) -> str:
    noise = f", blurred by noise to a strength of {keys['strength']:g} (0 is a random order and 1 is sorted),"
    return (
        f"The rows were ordered by the column {named(keys['column'])}{noise if keys['strength'] < 1 else ''} and cut "
        f"into consecutive ranges{'' if 'sizes' in keys else ' of equal size'}, one for each device."
    )


def _vertical(keys: Keys) -> str:
    if "device_columns" in keys:
        how = "columns were assigned to devices by name"
    elif "columns_per_device" in keys:
        how = f"each received {counted(keys['columns_per_device'], 'column')} at random, with overlap and none left out"
    else:
        how = "columns were dealt out " + (f"in numbers {sizes_law(keys['sizes'])}" if "sizes" in keys else "evenly")
    text = f"The partition is vertical: every device holds every row, and {how}."
    if shared := keys.get("shared_columns"):
        text += f" All devices hold {series([named(column) for column in shared])}."
    return text


PROSE: dict[str, Callable[[Keys], str]] = {
    "qp": _qp,
    "dirichlet": _dirichlet,
    "dirichlet-mix": _dirichlet_mix,
    "classes": _classes,
    "sorted-blocks": _sorted_blocks,
    "iid": _iid,
    "table": _table,
    "owner": _owner,
    "feature": _feature,
    "vertical": _vertical,
}
