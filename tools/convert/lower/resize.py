"""Nearest and linear resampling, as gathers."""

from .call import Call, NotKnownError, Result, UnsupportedError, lowers
from .elementwise import FLOAT_MAX

_TRANSFORMS = ("half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel", "tf_half_pixel_for_nn")


def _coordinates(call: Call, transform: str, old: str, new: str, scale: str) -> str:
    """Where each output position lies in the input. The sizes are float vectors of one element."""
    b = call.builder
    at = b.cast(b.positions(b.cast(new, "int64")), "float32")
    if transform == "align_corners":
        gaps = b.binary("max", b.binary("sub", new, 1), 1)
        return b.binary("div", b.binary("mul", at, b.binary("sub", old, 1)), gaps)
    if transform == "asymmetric":
        return b.binary("div", at, scale)
    centres = b.binary("div", b.binary("add", at, 0.5), scale)
    if transform == "tf_half_pixel_for_nn":
        return centres
    shifted = b.binary("sub", centres, 0.5)
    return (
        shifted
        if transform == "half_pixel"
        else b.binary("mul", shifted, b.unary("clip", b.binary("sub", new, 1), 0, 1))
    )


def _sample(call: Call, x: str, axis: int, at: str, rounding: str | None) -> str:
    b, last = call.builder, call.builder.binary("sub", call.builder.size(x, axis), 1)

    def taken(positions: str) -> str:
        return b.gather(x, b.binary("min", b.cast(positions, "int64"), last), axis)

    at = b.unary("clip", at, 0, FLOAT_MAX)
    if rounding == "round_prefer_floor":
        return taken(b.unary("ceil", b.binary("sub", at, 0.5)))
    if rounding:
        return taken(
            b.unary("ceil", at) if rounding == "ceil" else b.binary("add", at, 0 if rounding == "floor" else 0.5)
        )
    below = b.unary("floor", at)
    weight = call.along(b.binary("sub", at, below), axis, call.rank(x))
    return _between(call, taken(below), taken(b.binary("add", below, 1)), weight)


def _between(call: Call, low: str, high: str, weight: str) -> str:
    b = call.builder
    return b.binary("add", low, b.binary("mul", b.binary("sub", high, low), weight))


@lowers("Resize", "Upsample")
def _resize(call: Call) -> Result:
    b, x, modern = call.builder, call.input(0), call.op == "Resize" and call.version >= 11
    linear = call.choice("mode", "nearest", "linear") == "linear"
    if linear and b.fact(x).dtype != "float32":
        raise UnsupportedError("linear resizing of integers is not supported")
    call.choice("antialias", 0)
    call.choice("keep_aspect_ratio_policy", "stretch")
    # These serve cubic resizing and cropping, which are refused, and so does input 1.
    call.has_no_effect("cubic_coeff_a", "exclude_outside", "extrapolation_value")
    call.optional(1)
    transform = call.choice("coordinate_transformation_mode", *(_TRANSFORMS if modern else ["asymmetric"]))
    rounding = call.choice("nearest_mode", "round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
    axes, sizes = call.attr("axes", None) or range(call.rank(x)), call.optional(3)
    scales = b.constant(call.attr("scales")) if "scales" in call.attributes else call.optional(2 if modern else 1)
    by_size = bool(sizes) and b.shape(sizes) != (0,)
    factors = None if by_size else b.array(scales)
    if not modern and not linear and factors is None:
        raise NotKnownError("scales must be constant")
    for index, axis in enumerate(axes):
        wanted = b.slice(sizes if by_size else scales, 0, index, index + 1)
        if b.fact(wanted).values == (call.shape(x)[axis],) if by_size else b.scalar(wanted) == 1:
            continue
        old = b.cast(b.size(x, axis), "float32")
        new = b.cast(wanted, "float32") if by_size else b.unary("floor", b.binary("mul", old, wanted))
        at = _coordinates(call, transform, old, new, b.binary("div", new, old) if by_size else wanted)
        if not modern:
            rounding = "ceil" if factors is not None and factors[index] < 1 else "floor"
        x = _sample(call, x, axis, at, None if linear else rounding)
    return x


@lowers("GridSample")
def _grid_sample(call: Call) -> Result:
    """Text recognisers straighten their image with this."""
    b, x, grid, aligned = call.builder, call.input(0), call.input(1), call.flag("align_corners")
    nearest = call.choice("mode", "linear", "bilinear", "nearest") == "nearest"
    border = int(call.choice("padding_mode", "zeros", "border") == "zeros")
    if call.rank(x) != 4 or b.fact(x).dtype != "float32":
        raise UnsupportedError("only float images with two spatial axes are supported")
    sizes = b.cast(b.sizes(x, 2), "float32")
    scaled = b.binary("mul", b.binary("add", b.reverse(grid, -1), 1), b.binary("sub", sizes, int(aligned)))
    at = b.binary("div", b.binary("sub", scaled, int(not aligned)), 2)
    # With a border of zeros round the image, both kinds of padding take the nearest position inside.
    image = b.add("pad", [call.move_axis(x, 1, 3), b.integers([0, border, border, 0] * 2)], mode="constant")
    last = b.binary("add", sizes, 2 * border - 1)

    def pixels(positions: str) -> str:
        inside = b.binary("min", b.unary("relu", b.binary("add", positions, border)), last)
        return b.add("gather_nd", [image, b.cast(inside, "int64")], batch_dims=1)

    if nearest:
        return call.move_axis(pixels(b.unary("round", at)), 3, 1)
    corner = b.unary("floor", at)
    down, right = (b.slice(b.binary("sub", at, corner), -1, axis, axis + 1) for axis in (0, 1))
    rows = [[pixels(b.binary("add", corner, b.constant([i, j]))) for j in (0.0, 1.0)] for i in (0.0, 1.0)]
    top, bottom = (_between(call, first, second, right) for first, second in rows)
    return call.move_axis(_between(call, top, bottom, down), 3, 1)
