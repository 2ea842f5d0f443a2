"""A case file's case with other params, and with the overrides that `read_cases` gives it."""

from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from goldendb.formats import native
from goldendb.formats.context import ReadContext
from goldendb.formats.native.params import Param
from goldendb.formats.overrides import overridden
from goldendb.model.case import Case, Unrunnable
from goldendb.model.errors import CaseError


class Template(native.Template):
    def __init__(self, path: Path, context: ReadContext, variant: str) -> None:
        super().__init__(path, context, variant)
        self._variant = variant

    def case(self, changes: Mapping[str, Param]) -> Case:
        made = super().case(changes)
        case = overridden(replace(made, variant=self._variant), self._context)
        if isinstance(case, Unrunnable):
            raise CaseError(case.reason)
        return replace(case, variant=made.variant)
