"""Progress of long work, for whoever listens: bars in the commands, artifacts in the flow."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar

Advance = Callable[[int], object]
Listener = Callable[[str, int], AbstractContextManager[Advance]]

_listeners: ContextVar[tuple[Listener, ...]] = ContextVar("listeners", default=())


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Tell the listener of all work tracked within this context."""
    token = _listeners.set((*_listeners.get(), listener))
    try:
        yield
    finally:
        _listeners.reset(token)


@contextmanager
def track(title: str, rows: int) -> Iterator[Advance]:
    """Announce work on so many rows, or 0 if unknown. Call what this yields, on this thread, with each number done."""
    with ExitStack() as stack:
        advances = [stack.enter_context(listener(title, rows)) for listener in _listeners.get()]
        yield lambda done: [advance(done) for advance in advances]


@contextmanager
def bars(title: str, rows: int) -> Iterator[Advance]:
    """A listener that draws a bar on a terminal's stderr, once the work has taken a second."""
    from tqdm import tqdm

    with tqdm(desc=title, total=rows or None, unit=" rows", unit_scale=True, delay=1, leave=False, disable=None) as bar:
        yield bar.update
