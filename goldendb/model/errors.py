"""The ways in which things go wrong. Each message says where, what was found, and what to do."""

from goldendb.model.text import escaped


class GoldenDBError(Exception):
    """A problem that the user can fix, shown without a traceback."""

    def __str__(self) -> str:
        return escaped(super().__str__())  # a message may quote a path, and become a run's stored reason

    def __reduce__(self) -> tuple[object, ...]:
        """It crosses from a worker whole, whatever arguments its class takes."""
        return type(self).__new__, (type(self), *self.args), self.__dict__


class CaseError(GoldenDBError):
    """A case cannot be read, compiled or bound: the verdict `error`."""


class CompilerCrash(CaseError):
    """The compiler died or failed an assertion, which is its own fault whatever the source says."""


class Unsupported(GoldenDBError):
    """A case cannot run here, through no fault of its own: the verdict `skip`."""


class SeemsUnsupported(Unsupported):
    """A function or a compile failed in a way that suggests a GPU. That is a `skip` unless it is known to run here."""


class KernelFault(GoldenDBError):
    """The kernel faulted: the verdict `crash`. The process that ran it is not used again."""


class CallFailed(GoldenDBError):
    """A function raised an exception, or ended with an error of CUDA's: the verdict `crash`."""


class NotRecorded(GoldenDBError):
    """A function's work on the GPU cannot be recorded, so it is judged but not timed."""


class DeviceUnavailable(GoldenDBError):
    """A backend has no device that it can use."""


class StoreError(GoldenDBError):
    """The database cannot be used."""


class NoDatabase(StoreError):
    """The database's file does not exist yet."""


class Damaged(StoreError):
    """Stored bytes are missing, or no longer have their digest."""


class UsageError(GoldenDBError):
    """A request names something that does not exist, or asks for what is not allowed."""


class Outdated(GoldenDBError):
    """A library that this process has loaded was replaced. A new process can do the task."""


def require_utf8(*names: str) -> None:
    """Raises `CaseError` for a file's name that could be neither stored nor hashed."""
    for name in names:
        if escaped(name) != name:
            raise CaseError(
                f"the name {name} is not UTF-8, so it cannot be stored. Rename the file or folder"
            )
