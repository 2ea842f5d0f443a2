"""What a Slang test expects. `compare.slang` checks it."""

from goldendb.model.base import Data
from goldendb.model.blob import Blob


class Printed(Data, frozen=True):
    buffer: str
    scalar: str = ""  # as the `type:` line names it; the binder fills it in. Without one, words print in hex


class SlangExpectation(Data, frozen=True, tag=True):
    """The text that Slang's runner would print, held against a file of values or FileCheck's patterns."""

    printed: tuple[Printed, ...]
    text: Blob
    origin: str  # the file that `text` came from
    prefix: str | None = None  # FileCheck's; None when `text` is the output itself
    typed: bool = False  # -output-using-type
    console: bool = False  # whether it is about what the kernel printed, and not its buffers
    warnings: str = ""  # the compiler's, which console patterns may match; the binder fills them in
