"""What Slang and offload-test-suite files expect. `compare.upstream` checks these."""

from goldendb.model.base import Data


class SlangExpectation(Data, frozen=True, tag=True):
    printed: tuple[str, ...]  # the buffers that are printed, in order


class OffloadExpectation(Data, frozen=True, tag=True):
    pass
