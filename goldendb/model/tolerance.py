"""How far a value may be from the one expected."""

from goldendb.model.base import Data


class Tolerance(Data, frozen=True):
    """An element passes within `ulp` steps, or within `atol + rtol * |expected|`."""

    ulp: int = 0
    atol: float = 0.0
    rtol: float = 0.0

    def __str__(self) -> str:
        limits = [
            f"{name} = {getattr(self, name):g}" for name in self.__struct_fields__ if getattr(self, name)
        ]
        return ", ".join(limits) or "exact"


EXACT = Tolerance()
