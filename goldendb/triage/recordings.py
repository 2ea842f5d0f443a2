"""Says how the recorded launches of two runs of a function differ."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from difflib import SequenceMatcher
from operator import attrgetter

from goldendb.model.recording import KernelLaunch, Recording

Launches = Sequence[KernelLaunch]

_KEYS = attrgetter("name", "grid", "block"), attrgetter("short_name")
_SHAPE = {"grid": "grid", "block": "block", "cluster": "cluster", "shared_bytes": "shared bytes"}
_RESOURCES = {
    "registers": "registers",
    "local_bytes": "local bytes",
    "static_shared_bytes": "static shared bytes",
}


def step_changes(old: Recording, new: Recording) -> list[str]:
    """Phrases such as `3 launches became 5`, the most telling first."""
    before, after = old.launches, new.launches
    phrases = []
    if len(before) != len(after):
        phrases.append(f"{len(before)} launch{'es' * (len(before) != 1)} became {len(after)}")
    gone, come = list[KernelLaunch](), list[KernelLaunch]()
    for olds, news in _aligned(before, after, _KEYS):
        if len(olds) == len(news):
            phrases += (phrase for pair in zip(olds, news, strict=True) for phrase in _launch_changes(*pair))
        else:
            gone, come = [*gone, *olds], [*come, *news]
    was, now = (Counter(launch.short_name for launch in side) for side in (gone, come))
    for word, some in (("added", now - was), ("removed", was - now), ("moved", was & now)):
        phrases += (f"{name} {word}" for name in some)
    others = len(old.steps) - len(before), len(new.steps) - len(after)
    phrases += ["copies and memsets {} to {}".format(*others)] * (others[0] != others[1])
    return list(dict.fromkeys(phrases))


def _aligned(
    old: Launches, new: Launches, keys: Sequence[Callable[[KernelLaunch], Hashable]]
) -> Iterator[tuple[Launches, Launches]]:
    """Stretches that correspond. What the first key leaves unmatched is aligned by the next."""
    sides = [list(map(keys[0], side)) for side in (old, new)]
    for tag, a, b, c, d in SequenceMatcher(None, sides[0], sides[1], autojunk=False).get_opcodes():
        if tag == "replace" and keys[1:]:
            yield from _aligned(old[a:b], new[c:d], keys[1:])
        else:
            yield old[a:b], new[c:d]


def resource_changes(old: Recording, new: Recording) -> list[str]:
    """Of the kernels that both launch. Their names are given where there are several."""
    before, after = ({launch.short_name: launch for launch in side.launches} for side in (old, new))
    return [
        f"{name}: " * (len(after) > 1) + phrase
        for name in after
        if name in before
        for phrase in _changes(before[name], after[name], _RESOURCES)
    ]


def _launch_changes(old: KernelLaunch, new: KernelLaunch) -> Iterator[str]:
    if old.name != new.name and old.library and old.library == new.library:
        yield f"{new.library} chose another kernel"
    elif old.short_name != new.short_name:
        yield f"{old.short_name} became {new.short_name}"
    else:
        yield from [f"another instance of {new.short_name}"] * (old.name != new.name)
        yield from (f"{new.short_name}: {phrase}" for phrase in _changes(old, new, _SHAPE))


def _changes(old: KernelLaunch, new: KernelLaunch, fields: dict[str, str]) -> Iterator[str]:
    for field, label in fields.items():
        was, now = (list(v) if isinstance(v := getattr(side, field), tuple) else v for side in (old, new))
        if was != now:
            yield f"{label} {was} to {now}"
