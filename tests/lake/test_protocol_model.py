"""Every interleaving of a model of the protocol. Safety is checked in each state, so at each death too.

A version is a letter, and a folder is that letter with any suffix. Each step is one call to the store.
"""

from typing import NamedTuple

import pytest


class State(NamedTuple):
    versions: tuple = ("b", "a")
    reserved: frozenset = frozenset()
    removing: frozenset = frozenset()
    tags: frozenset = frozenset()
    held: frozenset = frozenset()
    follows: int = -1


class Store(NamedTuple):
    log: tuple = (State(),)
    """None is a commit whose name is taken, and whose draft hasn't replaced it."""
    drafts: frozenset = frozenset()
    whole: frozenset = frozenset("ab")
    tombstones: frozenset = frozenset()
    pointer: int = 0

    @property
    def head(self):
        return max(number for number, state in enumerate(self.log) if state)


class Actor(NamedTuple):
    name: str
    steps: tuple
    folder: str = ""
    seen: object = None


def go(actor, *first, **fields):
    return actor._replace(steps=(*first, *actor.steps[1:]), **{"seen": None, **fields})


def commit(change):
    def read(store, actor, rules):
        state, folder = change(store.log[store.head], store, actor, rules)
        if state is None:
            return store, go(actor)
        steps = (fence, read_again) if store.log[-1] is None and "no fence" not in rules else ()
        steps += (draft, take, fill) if "no links" in rules else (link,)
        return store, go(actor, *steps, folder=folder, seen=(len(store.log), state._replace(follows=store.head)))

    def on(actor):
        return go(actor, seen=actor.seen)

    def again(actor, last):
        return actor._replace(steps=(read, *actor.steps[actor.steps.index(last) + 1 :]), seen=None)

    def fence(store, actor, _):
        return store._replace(drafts=frozenset(d for d in store.drafts if d[0] >= actor.seen[0])), on(actor)

    def read_again(store, actor, _):
        return store, on(actor) if store.head == actor.seen[1].follows else again(actor, fill)

    def link(store, actor, _):
        number, state = actor.seen
        if number < len(store.log):
            return store, again(actor, link)
        return store._replace(log=(*store.log, state)), go(actor)

    def draft(store, actor, _):
        return store._replace(drafts=store.drafts | {(actor.seen[0], actor.name)}), on(actor)

    def take(store, actor, _):
        if actor.seen[0] < len(store.log):
            return store._replace(drafts=store.drafts - {(actor.seen[0], actor.name)}), again(actor, fill)
        return store._replace(log=(*store.log, None)), on(actor)

    def fill(store, actor, _):
        number, state = actor.seen
        if (number, actor.name) not in store.drafts:  # it tries no more, which keeps the model finite
            return store, actor._replace(steps=(), seen=None)
        log = (*store.log[:number], state, *store.log[number + 1 :])
        return store._replace(log=log, drafts=store.drafts - {(number, actor.name)}), go(actor)

    return read


@commit
def reserve(state, store, actor, rules):
    used = {*state.versions, *state.reserved, *state.removing}
    used = used - store.tombstones if "reuse" in rules else used | store.tombstones
    folder = actor.name if actor.name[0] in used else actor.name[0]
    return state._replace(reserved=state.reserved | {folder}, removing=state.removing - {folder}), folder


def write(store, actor, _):
    return store._replace(whole=store.whole | {actor.folder}), go(actor)


@commit
def publish(state, _, actor, rules):
    held = actor.name[0] in state.held and "no hold" not in rules
    if actor.folder not in state.reserved or held:
        return None, ""
    first = next((folder for folder in state.versions if folder[0] == actor.name[0]), actor.folder)
    versions = (first, *(folder for folder in state.versions if folder != first))
    return state._replace(versions=versions, reserved=state.reserved - {first}), actor.folder


@commit
def give_up(state, *_):
    """On every run, dead or not."""
    return state._replace(
        reserved=frozenset(), removing=state.removing | state.reserved
    ) if state.reserved else None, ""


def sweep_without_a_commit(store, actor, _):
    return store._replace(whole=store.whole - store.log[store.head].reserved), go(actor)


@commit
def promote(state, *_):
    if "a" not in state.versions[1:]:
        return None, ""
    later = state.versions[: state.versions.index("a")]
    versions = ("a", *(folder for folder in state.versions if folder != "a"))
    return state._replace(versions=versions, held=state.held | {folder[0] for folder in later}), ""


@commit
def tag(state, *_):
    return state._replace(tags=frozenset("a")) if "a" in state.versions else None, ""


@commit
def prune(state, *_):
    gone = set(state.versions[1:]) - state.tags
    left = tuple(folder for folder in state.versions if folder not in gone)
    return state._replace(versions=left, removing=state.removing | gone) if gone else None, ""


def point(store, actor, _):
    return store, go(actor, write_pointer, seen=store.head)


def write_pointer(store, actor, rules):
    after = () if "no second look" in rules else (look_again,)
    return store._replace(pointer=actor.seen), go(actor, *after, seen=actor.seen if after else None)


def look_again(store, actor, _):
    return store, go(actor) if store.head == actor.seen else go(actor, write_pointer, seen=store.head)


def remove(store, actor, _):
    doomed = store.log[store.head].removing - store.tombstones
    return store, go(actor, delete, seen=doomed) if doomed else go(actor)


def delete(store, actor, _):
    return store._replace(whole=store.whole - actor.seen, tombstones=store.tombstones | actor.seen), go(actor)


def fault(store, actors):
    state = store.log[store.head]
    before = store.log[max(state.follows, 0)]
    numbers = [number for number, each in enumerate(store.log) if each]
    if [store.log[number].follows for number in numbers] != [-1, *numbers[:-1]]:
        return "a commit is lost"
    if not store.whole >= set(state.versions) >= state.tags:
        return "a version is lost"
    if state.versions[0] != before.versions[0] and state.versions[0][0] in before.held:
        return "a rollback is undone"
    if not any(actor.steps for actor in actors) and store.pointer not in (store.head, 0):
        return "the pointer is behind"
    return None


def explore(programs, rules):
    """The first fault, and the number of states."""
    start = Store(), tuple(Actor(name, steps) for name, steps in programs.items())
    seen, pending = {start}, [start]
    while pending:
        store, actors = pending.pop()
        if found := fault(store, actors):
            return found, len(seen)
        for at, actor in enumerate(actors):
            if actor.steps:
                changed, moved = actor.steps[0](store, actor, rules)
                after = changed, (*actors[:at], moved if moved.steps else Actor(actor.name, ()), *actors[at + 1 :])
                if after not in seen:
                    seen.add(after)
                    pending.append(after)
    return None, len(seen)


RUN = (reserve, write, publish)
RACES = {
    "a pruned version returns": {"a1": RUN, "prune": (prune, remove), "other": (remove,), "tag": (tag,)},
    "a sweeper is wrong": {"c1": RUN, "c2": RUN, "sweep": (give_up, remove)},
    "a rollback": {"b1": RUN, "promote": (promote,), "prune": (prune, remove), "tag": (tag,)},
    "pointers": {"promote": (promote, point), "prune": (prune, point, remove), "tag": (tag, point)},
    "commits": {"promote": (promote,), "prune": (prune, remove), "tag": (tag,)},
}
EVERYONE = {"a1": (*RUN, point), "promote": (promote, point), "prune": (prune, point, remove), "tag": (tag, point)}


@pytest.mark.parametrize(
    ("programs", "rules"),
    [
        *(pytest.param(programs, (), id=name) for name, programs in RACES.items()),
        pytest.param(RACES["commits"], ("no links",), id="no links"),
        pytest.param(EVERYONE, (), id="everyone", marks=pytest.mark.extra),
    ],
)
def test_no_interleaving_is_unsafe(programs, rules):
    found, states = explore(programs, rules)
    print(states, "states")
    assert found is None and states > 50


@pytest.mark.parametrize(
    ("programs", "rules", "expected"),
    [
        (RACES["a pruned version returns"], ("reuse",), "a version is lost"),
        ({"c1": RUN, "sweep": (sweep_without_a_commit,)}, (), "a version is lost"),
        (RACES["a rollback"], ("no hold",), "a rollback is undone"),
        (RACES["pointers"], ("no second look",), "the pointer is behind"),
        (RACES["commits"], ("no links", "no fence"), "a commit is lost"),
    ],
)
def test_each_rule_is_needed(programs, rules, expected):
    assert explore(programs, rules)[0] == expected
