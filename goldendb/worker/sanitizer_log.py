"""Reads compute-sanitizer's log into findings.

Its XML is not used: that is written only when the tool exits, so not at all after a hang.
"""

import re
from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath

from msgspec.structs import replace

from goldendb.model.case import Case, Dim3
from goldendb.model.dtypes import size_of
from goldendb.model.errors import GoldenDBError
from goldendb.model.hazards import Event, Hazard, findings_of
from goldendb.model.outcome import Finding

PADDING = 64 << 10  # the bytes that memcheck keeps free after each allocation

Spans = Mapping[str, range]  # the addresses of each buffer

_PREFIX = "========="
_RECORD = re.compile(r"^ \S.*(?:\n  +\S.*)*", re.M)  # a heading, and the lines indented under it
_NO_REPORT = re.compile(r" (COMPUTE-SANITIZER|(ERROR|RACECHECK) SUMMARY)")
_FRAME = re.compile(r"(?:\bat |Device Frame: ?)(.*?0x[0-9a-f]+)(?: in (.+):(\d+))?")
_THREAD = re.compile(r"by thread \((\d+),(\d+),(\d+)\) in block \((\d+),(\d+),(\d+)\)")
_ACCESS = re.compile(r" Invalid __(\w+)__ (\w+) of size (\d+)")
_ADDRESS = re.compile(r"(?:Access to|Address) (0x[0-9a-f]+) is (out of bounds|misaligned)")
_RACE = re.compile(r" (Error|Warning): Race reported")
_VERBS = {"read": "reads", "write": "writes"}

_IN_A_WARP = "The threads are in one warp, so this is a fault unless the accesses are volatile"
_MAY_BE_ALLOWED = "compute-sanitizer does not name the variable, so this may be a race that the case allows"


def without_prefixes(log: str) -> str:
    return "\n".join(line.removeprefix(_PREFIX).rstrip() for line in log.splitlines())


def read_log(log: str, case: Case, spans: Spans) -> tuple[Finding, ...]:
    """Raises an error if the tool speaks of its own trouble and found no fault, since it may have checked nothing."""
    faults, doubts, others, troubles = list[Hazard](), list[Hazard](), list[str](), list[str]()
    for record in _RECORD.findall(without_prefixes(log)):
        if race := _RACE.match(record):
            doubt = _IN_A_WARP if race[1] == "Warning" else _MAY_BE_ALLOWED * _allows_a_shared_race(case)
            (doubts if doubt else faults).extend(_races(record, case, doubt))
        elif hazard := _bad_access(record, case, spans) or _bad_barrier(record, case):
            faults.append(hazard)
        elif _FRAME.search(record):
            others.append(f"compute-sanitizer reports: {_heading(record)}, at {_place(record, case)}")
        elif not _NO_REPORT.match(record):
            troubles.append(record.strip())
    if troubles and not (faults or others):
        raise GoldenDBError(f"compute-sanitizer could not check the kernel: {' '.join(troubles)}")
    return (
        *findings_of(faults, case),
        *(
            Finding("warning" if case.rules.may_overrun else "fail", "sanitizer", m)
            for m in dict.fromkeys(others)
        ),
        *(replace(finding, verdict="warning") for finding in findings_of(doubts, case)),
    )


def _allows_a_shared_race(case: Case) -> bool:
    return bool(set(case.allowed_races) - {buffer.name for buffer in case.buffers})


def _races(record: str, case: Case, remark: str) -> Iterator[Hazard]:
    """The first line has one access, and each further line has another that races with it."""
    accesses = [
        Event(f"{_VERBS.get(found[1].lower(), 'accesses')} it", _place(line, case))
        for line in record.splitlines()
        if (found := re.search(r"(\w+) access at", line))
    ]
    for other in range(1, max(2, len(accesses))):
        yield Hazard("race", "shared memory", "", (*accesses[:1], *accesses[other : other + 1]), remark)


def _bad_access(record: str, case: Case, spans: Spans) -> Hazard | None:
    access, address = _ACCESS.match(record), _ADDRESS.search(record)
    if not (access and address):
        return None
    space, verb, size = access.groups()
    variable, index, remark = f"address {address[1]} of {space} memory", "", ""
    if space == "global" and (name := _nearest(int(address[1], 16), spans)):
        variable, buffer = name, case.buffer(name)
        if len(spans[name]) == buffer.size:  # otherwise a shader has laid it out in its own way
            width = size_of(buffer.dtype)
            index = f"[{(int(address[1], 16) - spans[name].start) // width}]"
            remark = f"It has {buffer.size // width:,} elements"
    event = _event(f"{_VERBS.get(verb, 'changes')} {size} byte{'s' * (size != '1')}", record, case)
    if address[2] == "misaligned":
        return Hazard("alignment", variable, index, (event,))
    return Hazard("bounds", variable, index, (event,), remark)


def _nearest(address: int, spans: Spans) -> str | None:
    """The buffer that holds this address, or that is nearer to it than any other allocation can be."""
    distances = {name: max(span.start - address, address - span.stop) for name, span in spans.items()}
    return next((name for name, distance in distances.items() if distance < PADDING // 2), None)


def _bad_barrier(record: str, case: Case) -> Hazard | None:
    lead, _, cause = _heading(record).partition(". ")
    if lead != "Barrier error detected":
        return None
    return Hazard(
        "barrier", events=(_event("waits", record, case),), remark=f"compute-sanitizer says: {cause}"
    )


def _heading(record: str) -> str:
    return record.partition("\n")[0].strip(" .")


def _event(action: str, record: str, case: Case) -> Event:
    if not (found := _THREAD.search(record)):
        return Event(action, _place(record, case))
    return Event(action, _place(record, case), _dim3(*found.groups()[:3]), _dim3(*found.groups()[3:]))


def _dim3(x: str, y: str, z: str) -> Dim3:
    return int(x), int(y), int(z)


def _place(text: str, case: Case) -> str:
    """The innermost line in the case's own files. Without line information, it is a function and an offset."""
    frames = _FRAME.findall(text)
    for _, name, line in frames:
        if paths := [path for path in case.kernel.files if PurePosixPath(path).name == name]:
            return f"{PurePosixPath(case.kernel.base, paths[0]) if len(paths) == 1 else name}:{line}"
    return next((f"{name}:{line}" if name else offset for offset, name, line in frames), "")
