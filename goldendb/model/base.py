"""What all model classes share."""

import msgspec


class Data(msgspec.Struct, frozen=True, omit_defaults=True):
    """Defaults are left out when stored, so a new field changes no digest. A default must never change.

    A `tag` is stored too, and so is spelled out: it stays when its class is renamed.
    """
