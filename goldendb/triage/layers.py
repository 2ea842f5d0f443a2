"""Compares two runs layer by layer, from source to device, to say why their results differ."""

import posixpath
import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from goldendb.compare.golden import input_digests
from goldendb.model.build import Build
from goldendb.model.case import Case
from goldendb.model.dtypes import describe, view
from goldendb.model.kernel import BINARY, PYTHON, Kernel, Unit
from goldendb.model.recording import Recording
from goldendb.model.run import Run
from goldendb.model.text import listed
from goldendb.triage.edits import edits
from goldendb.triage.recordings import resource_changes, step_changes

_OF_CASE = ("source", "options", "inputs", "launch")
_OF_BUILD = ("toolchain", "generated code", "machine code", "resources")
COMPILED = ("source", "options", "toolchain", "goldendb")
_DIGEST = re.compile(r" #[0-9a-f]{8}\b")
# Release 0.1.0 put a digest of its own files in a toolchain's name.
_OUR_OLD_DIGEST = re.compile(r", goldendb (?:host|headers) [0-9a-f]{12}| \([0-9a-f]{12}\)")
_RESOURCES = {
    "registers": "registers",
    "spill_bytes": "spilled bytes",
    "stack_bytes": "stack bytes",
    "shared_bytes": "shared bytes",
}
_LAUNCH = {
    "entry": "entry",
    "grid": "grid",
    "block": "block",
    "arguments": "arguments",
    "shared_bytes": "shared bytes",
    "cluster": "cluster",
    "cooperative": "cooperative",
    "arrays": "arrays",
    "keywords": "params",
}


@dataclass(frozen=True)
class Layer:
    name: str
    state: Literal["same", "changed", "unknown"]
    phrase: str = ""
    cause: Hashable = None  # equal where one act changed two cases; None for what cannot be a cause
    diff: tuple[str, ...] = ()
    # The whole diff, where `diff` leaves out code that the kernel does not use.
    other_edits: tuple[str, ...] = ()
    is_never_known: bool = False  # for runs of this kind, and not for want of a payload


def layers(old: Run, new: Run) -> list[Layer]:
    """A layer is unknown where a run did not get that far, or its payload has been dropped."""
    found = [Layer(name, "unknown") for name in (*_OF_CASE, *_OF_BUILD)]
    if old.case and new.case:
        found[:4] = [
            _source(old.case.kernel, new.case.kernel),
            _options(old.case.kernel, new.case.kernel),
            _inputs(old.case, new.case) if old.inputs_digest and new.inputs_digest else found[2],
            _launch(old.case, new.case),
        ]
    elif old.kernel_hash and new.kernel_hash and old.kernel_hash != new.kernel_hash:
        found[0] = Layer("source", "changed", "source or options changed", (old.kernel_hash, new.kernel_hash))
    elif old.kernel_hash and new.kernel_hash:
        found[:2] = Layer("source", "same"), Layer("options", "same")
    if old.build and new.build:
        found[4:] = _built(
            old.build, new.build, is_spirv=old.device.backend == new.device.backend == "vulkan"
        )
        found = _with_lesser_causes(found, old.build, new.build)
    if old.recording and new.recording:
        found = _with_recordings(found, old.recording, new.recording)
    driver = _versions("driver", old.device.driver, new.device.driver)
    was, now = old.device.name, new.device.name
    device = (
        Layer("device", "same", now) if was == now else Layer("device", "changed", f"{was} to {now}", now)
    )
    return [*found, driver, device]


def causes(found: list[Layer]) -> list[Layer]:
    """The changes that can explain another result."""
    changed = [layer for layer in found if layer.cause is not None]
    if any(layer.name == "machine code" and layer.state == "same" for layer in found):
        # An older digest, or Slang's on the cpu, leaves out initialized data, so something else must be left.
        return [layer for layer in changed if layer.name not in COMPILED] or changed
    return changed


def conclusion(found: list[Layer]) -> str:
    """For example `same source; NVRTC 13.0 to 13.2; registers 40 to 72`."""
    source = found[0]
    changed = [layer for layer in found if layer.state == "changed"]
    if not changed and source.is_never_known:
        return source.phrase
    if not changed:
        is_whole = all(layer.state == "same" for layer in found if layer.name != "generated code")
        return "nothing that is recorded changed" if is_whole else "nothing that can be compared changed"
    blamed = causes(found)
    parts = ["same source"] if source.state == "same" else []
    for layer in found:
        if layer.name == "machine code" and layer.state == "same":
            parts += ["same machine code"] * any(other.name in COMPILED for other in changed)
        elif layer.state == "changed" and not (blamed and layer.name in ("generated code", "machine code")):
            parts.append(layer.phrase)
    return "; ".join(parts)


def _source(old: Kernel, new: Kernel) -> Layer:
    if BINARY in (old.language, new.language):
        was, now = old.files[old.main].digest, new.files[new.main].digest
        return (
            Layer("source", "same")
            if was == now
            else Layer("source", "changed", f"{new.main} rebuilt", (was, now))
        )
    edited = edits(old, new)
    diff = tuple(line for edit in edited for line in edit.diff)
    if real := [edit for edit in edited if edit.hunks]:
        if not (used := edits(old, new, only_used=True)):
            phrase = (
                f"{listed([edit.path for edit in real])} edited only in code that this kernel does not use"
            )
            return Layer("source", "changed", phrase, other_edits=diff)
        hunks, every = (frozenset(hunk for edit in some for hunk in edit.hunks) for some in (used, real))
        phrase, shown = (
            f"{listed([edit.path for edit in used])} edited",
            tuple(line for edit in used for line in edit.diff),
        )
        return Layer("source", "changed", phrase, hunks, shown, diff * (hunks != every))
    if old.outside_headers and new.outside_headers not in ("", old.outside_headers):  # both are of 0.1.0
        return _outside(diff)
    if edited:
        return Layer("source", "changed", "only comments and spacing edited", None, diff)
    if (
        new.language == PYTHON and not new.is_function
    ):  # of a test that checks arrays, only its own function is stored
        return Layer("source", "unknown", "the code under test is not recorded: see git", is_never_known=True)
    return Layer("source", "same")


def _outside(diff: tuple[str, ...]) -> Layer:
    return Layer("source", "changed", "headers outside the project changed", "outside", diff)


def _with_lesser_causes(found: list[Layer], old: Build, new: Build) -> list[Layer]:
    """The system's headers and goldendb differ between most machines, so any other change is blamed before them."""
    if any(layer.cause is not None for layer in found if layer.name in COMPILED):
        return found
    have_headers = old.outside_headers and new.outside_headers
    if have_headers and old.outside_headers != new.outside_headers and old.machine_code != new.machine_code:
        return [_outside(found[0].diff), *found[1:]]
    was, now = (build.goldendb or "goldendb 0.1.0" for build in (old, new))
    return found if was == now else [*found[:5], _versions("goldendb", was, now), *found[5:]]


def _with_recordings(found: list[Layer], old: Recording, new: Recording) -> list[Layer]:
    """What a function launched follows from its source and its libraries, so it is described and not blamed."""
    steps, resources = step_changes(old, new), resource_changes(old, new)
    described = [
        Layer("recorded launches", "changed", listed(steps)) if steps else Layer("recorded launches", "same"),
        Layer("resources", "changed", listed(resources)) if resources else Layer("resources", "same"),
    ]
    if {launch.code for launch in old.launches} != {launch.code for launch in new.launches}:
        # A library or an autotuner can change it while the function's own build stays the same.
        changed = Layer("machine code", "changed", "other machine code")
        found = [changed if layer.name == changed.name else layer for layer in found]
    return [*(layer for layer in found if layer.name != "resources"), *described]


def _option_changes(old: Sequence[str], new: Sequence[str]) -> list[str]:
    gone, come = [word for word in old if word not in new], [word for word in new if word not in old]
    if gone and come:
        return [f"options {' '.join(gone)} to {' '.join(come)}"]
    if changed := gone or come:
        return [f"option{'s' * (len(changed) > 1)} {' '.join(changed)} {'added' if come else 'removed'}"]
    return ["options reordered"] * (old != new)


def _from_root(kernel: Kernel, path: str) -> str:
    return posixpath.normpath(posixpath.join(kernel.base, path))


def _folder_changes(old: Kernel, new: Kernel, before: Unit, after: Unit) -> list[str]:
    if before.folders == after.folders:  # even if they have moved with the kernel
        return []
    was, now = (
        [f"{option} {_from_root(kernel, folder)}" for option, some in unit.folders.items() for folder in some]
        for kernel, unit in ((old, before), (new, after))
    )
    return [f"include folders changed: {change}" for change in _option_changes(was, now)]


def _options(old: Kernel, new: Kernel) -> Layer:
    phrases = _option_changes(old.placeless(old.options), new.placeless(new.options))
    if old.commands and new.commands and old.commands != new.commands:
        was, now = ([word for line in k.commands for word in line] for k in (old, new))
        changes = _option_changes(was, now) or ["split otherwise"]
        phrases += [f"compile line: {change}" for change in changes if change not in phrases]
    if old.shader != new.shader:
        phrases.append("specialization changed")
    phrases += _folder_changes(old, new, old.units[0], new.units[0])
    before, after = ({_from_root(k, unit.main): unit for unit in k.linked} for k in (old, new))
    for name in {**before, **after}:
        if name in before and name in after:
            changes = _option_changes(old.placeless(before[name].options), new.placeless(after[name].options))
            changes += _folder_changes(old, new, before[name], after[name])
            phrases += [f"{name}: {change}" for change in changes if change not in phrases]
        else:
            phrases.append(f"{name} {'now' if name in after else 'no longer'} linked")
    if not phrases:
        return Layer("options", "same", " ".join(new.options))
    # Some phrases do not say all that changed.
    is_vague = old.shader != new.shader or any(
        phrase.endswith(("reordered", "otherwise")) for phrase in phrases
    )
    particulars = [old.shader, new.shader, old.options, new.options, old.commands, new.commands] * is_vague
    return Layer("options", "changed", ", ".join(phrases), (*phrases, *particulars))


def _inputs(old: Case, new: Case) -> Layer:
    before, after = input_digests(old), input_digests(new)
    values = [{v.name: view(v.data, v.dtype, v.shape) for v in case.values} for case in (old, new)]
    phrases = []
    for name in (names := [name for name in {**before, **after} if before.get(name) != after.get(name)]):
        was, now = (side.get(name) for side in values)
        if was is not None and now is not None and was.size == now.size == 1 and str(was) != str(now):
            phrases.append(f"input {name} {was!s} to {now!s}")
        else:
            change = "removed" if name not in after else "changed" if name in before else "added"
            phrases.append(f"input {name} {change}")
    types = [{b.name: describe(b.dtype, b.shape) for b in case.buffers if b.is_output} for case in (old, new)]
    for name in {**types[0], **types[1]}:
        first, second = (side.get(name, "absent") for side in types)
        phrases += [f"output {name} {first} to {second}"] * (first != second)
    if not phrases:
        return Layer("inputs", "same")
    # One edit of a case file gives each of its variants other numbers.
    return Layer("inputs", "changed", listed(phrases), (new.path, *names, types[0] == types[1]))


def _launch(old: Case, new: Case) -> Layer:
    if len(old.launches) != len(new.launches):
        return Layer("launch", "changed", f"launches {len(old.launches)} to {len(new.launches)}", new.path)
    changes = {}
    for before, after in zip(old.launches, new.launches, strict=True):
        for field, label in _LAUNCH.items():
            was, now = (
                list(v) if isinstance(v := getattr(side, field), tuple) else v for side in (before, after)
            )
            if was != now:
                changes[f"{label} {was} to {now}"] = field
        if before.draw != after.draw:
            changes["the draw changed"] = "draw"
    if not changes:
        return Layer("launch", "same")
    # A grid follows from its block, and with some sizes comes out the same.
    cause = frozenset(phrase for phrase, field in changes.items() if field not in ("grid", "draw"))
    return Layer("launch", "changed", listed(list(changes)), cause or new.path)


def _built(old: Build, new: Build, is_spirv: bool) -> Iterator[Layer]:
    names = [_OUR_OLD_DIGEST.sub("", build.toolchain) for build in (old, new)]
    if not all(map(_DIGEST.search, names)):
        names = [_DIGEST.sub("", name) for name in names]
    yield _versions("toolchain", *names)
    if not {old.failure, new.failure} <= {"", "invalid"}:
        yield from (Layer(name, "unknown") for name in _OF_BUILD[1:])
        return
    was_generated, now_generated = (b.generated or (b.machine_code if is_spirv else None) for b in (old, new))
    for name, was, now in (
        ("generated code", was_generated, now_generated),
        ("machine code", old.machine_code, new.machine_code),
    ):
        if was is None or now is None:
            yield Layer(name, "unknown")
        else:
            yield Layer(name, "same") if was == now else Layer(name, "changed", f"other {name}")
    figures = [
        (label, before, after)
        for field, label in _RESOURCES.items()
        if (before := _most(old, field)) is not None and (after := _most(new, field)) is not None
    ]
    if moved := [f"{label} {was} to {now}" for label, was, now in figures if was != now]:
        yield Layer("resources", "changed", ", ".join(moved))
    else:
        yield Layer("resources", "same", ", ".join(f"{now} {label}" for label, _, now in figures))


def _most(build: Build, field: str) -> int | None:
    return max(
        (n for entry in build.entries.values() if (n := getattr(entry, field)) is not None), default=None
    )


def _versions(name: str, old: str, new: str) -> Layer:
    """Both are lists such as `NVRTC 13.0, CUDA headers 13.0`. Goldens of several ages share the cause."""
    if old == new:
        return Layer(name, "same", new)
    before, after = old.split(", "), new.split(", ")
    pairs = zip(before, after, strict=True) if len(before) == len(after) else [(old, new)]
    phrases = []
    for was, now in pairs:
        if was != now and _DIGEST.sub("", was) == _DIGEST.sub("", now):
            digests = ("".join(_DIGEST.findall(side)).strip() or "unknown" for side in (was, now))
            phrases.append(f"another build of {_DIGEST.sub('', now)} ({' to '.join(digests)})")
        elif was != now:
            was, now = _DIGEST.sub("", was), _DIGEST.sub("", now)
            tool = re.match(r"(?:[^\s\d]+ )*", was)
            phrases.append(f"{was or 'unknown'} to {now.removeprefix(tool[0] if tool else '') or 'unknown'}")
    prefix = "driver " if name == "driver" else ""
    return Layer(name, "changed", prefix + ", ".join(phrases), new)
