"""Follows a case from one name to another. A name spells only the params that are lists, so one case may have several."""

import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache

from goldendb.goldens.baselines import Baseline
from goldendb.goldens.names import are_params, is_same_case, keys_of, relatives
from goldendb.model.case import Case
from goldendb.model.hints import command
from goldendb.model.outcome import NO_GOLDEN, Finding
from goldendb.model.run import Run
from goldendb.store import Store, history
from goldendb.store.runs import load_runs


class Relatives:
    """Finds the approvals that a case has under other names. It caches each file's cases, so it serves one command."""

    def __init__(
        self,
        store: Store,
        keys_in: Callable[[str], Iterable[tuple[str, str]]],
        entries: Callable[[str, str], list[Baseline]],
    ) -> None:
        self._store, self._keys_in, self._entries = store, keys_in, entries
        self._files, self._last_match = cache(self._read_file), cache(self._read_last_match)

    def scopes_in(self, path: str) -> list[str]:
        """Those for which a file has any approval."""
        return list(self._files(path))

    def names(self, name: str, path: str, scope: str) -> list[str]:
        """The relatives that have an approval."""
        by_keys, own = self._files(path).get(scope, {}), keys_of(name)
        return relatives(name, (other for keys in by_keys if keys != own for other in by_keys[keys]))

    def entries_for(self, run: Run, scope: str) -> list[Baseline]:
        """Those of the run's case under any name, newest first. May raise `Damaged`."""
        entries = self._entries(run.name, scope)
        if names := self.names(run.name, run.path, scope):
            run = run if run.case else load_runs(self._store, [run.id]).get(run.id, run)
            has_golden = any(entry.kind == "output" for entry in entries)
            entries += (e for e in self._possible(run, names, scope) if self._is_own(e, run, has_golden))
            entries.sort(key=lambda entry: entry.at, reverse=True)
        return entries

    def may_serve(self, entry: Baseline, name: str) -> bool:
        """Whether a relative's entry could be that of a case of which only the name is known."""
        return any(
            is_same_case(name, {}, entry.name, fixed) is not False for fixed in self._fixed_params(entry)
        )

    def absence(self, run: Run, scopes: Iterable[str]) -> Finding:
        """For a run with no golden. It names one that may be the case's, although nothing shows that it is."""
        for scope in scopes if run.case else ():
            for entry in self._possible(run, self.names(run.name, run.path, scope), scope):
                is_golden = entry.kind == "output" and are_params(run.name, entry.name)
                if is_golden and entry.facts.inputs_digest == run.inputs_digest:
                    return Finding(
                        "new",
                        "golden",
                        f"it has no golden. The golden of {entry.name} has the same inputs, but "
                        "different options or launches. If they are the same case: "
                        f"{command(shlex.join(['mv', entry.name, run.name]))}",
                    )
        return NO_GOLDEN

    def _read_file(self, path: str) -> dict[str, dict[frozenset[str], list[str]]]:
        """A file's approved names, by scope and by the params that they spell."""
        found: dict[str, dict[frozenset[str], list[str]]] = {}
        for name, scope in self._keys_in(path):
            found.setdefault(scope, {}).setdefault(keys_of(name), []).append(name)
        return found

    def _possible(self, run: Run, names: Iterable[str], scope: str) -> Iterator[Baseline]:
        """The entries of those names that agree with the run's params."""
        fixed = run.case.fixed_params if run.case else {}
        for name in names:
            if is_same_case(run.name, fixed, name, {}) is not False:
                yield from self._entries(name, scope)

    def _is_own(self, entry: Baseline, run: Run, has_golden: bool) -> bool:
        """The params decide. Where one is new or gone, the launches must be the same."""
        if run.case is None:  # `gc` has dropped it
            return entry.run in (run.golden, run.known_failure)
        answers = set()
        for fixed in self._fixed_params(entry):
            answers.add(is_same_case(run.name, run.case.fixed_params, entry.name, fixed))
            if True in answers:
                return True
        return (
            None in answers
            and (are_params(run.name, entry.name) or not has_golden)
            and entry.is_launched_as(run)
        )

    def _fixed_params(self, entry: Baseline) -> Iterator[Mapping[str, str]]:
        """As they were approved, and as they last matched: a tuning param may change while its case passes."""
        yield entry.case().fixed_params
        if entry.kind == "output" and (case := self._last_match(entry.name, entry.run)):
            yield case.fixed_params

    def _read_last_match(self, name: str, golden: str) -> Case | None:
        document = history.last_match(self._store, name, golden)
        return self._store.load(document, Case) if document else None
