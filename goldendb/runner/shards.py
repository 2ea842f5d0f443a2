"""Splits a corpus among machines."""

import hashlib
import re

from goldendb.model.errors import UsageError
from goldendb.runner.selection import Predicate


def shard_filter(shard: str | None) -> Predicate:
    """For `I/N`. A case's name alone decides, so machines agree even where they find different cases."""
    if shard is None:
        return lambda _: True
    match = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", shard)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise UsageError(f"cannot read --shard {shard!r}. Write I/N with I from 1 to N, as in 2/4")
    index, count = int(match[1]), int(match[2])

    def is_ours(name: str) -> bool:
        digest = hashlib.sha256(name.encode(errors="surrogateescape")).digest()
        return int.from_bytes(digest[:8]) % count == index - 1

    return is_ours
