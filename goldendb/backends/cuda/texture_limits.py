"""Which of a GPU's attributes bound a texture, by the table at `cuMipmappedArrayCreate` in cuda.h."""

from goldendb.model.shader import Texture

_AXES = {"1d": 1, "2d": 2, "3d": 3, "cube": 1}


def extents_with_limits(texture: Texture) -> list[tuple[int, str, str]]:
    """Each extent, what it counts, and the name of the attribute that is its limit."""
    family = "SURFACE" if texture.writable else "TEXTURE"
    family += "CUBEMAP" if texture.kind == "cube" else texture.kind.upper()
    if texture.layers:
        family += "_LAYERED"
    elif family in ("TEXTURE1D", "TEXTURE2D"):
        family += "_MIPMAPPED"
    prefix = f"CU_DEVICE_ATTRIBUTE_MAXIMUM_{family}"
    axes = zip(texture.extent, ("WIDTH", "HEIGHT", "DEPTH")[: _AXES[texture.kind]], strict=False)
    extents = [(size, f"texels in {axis.lower()}", f"{prefix}_{axis}") for size, axis in axes]
    return [*extents, (texture.images, "layers", f"{prefix}_LAYERS")] if texture.layers else extents
