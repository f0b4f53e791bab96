"""Einsum, as transposes, sums and matrix products."""

from string import ascii_letters

from .call import Call, Result, UnsupportedError, lowers
from .products import matrix_product

# A tensor, and one letter for each of its axes.
Term = tuple[str, str]
# Letters for the axes that "..." stands for.
_ELLIPSIS = "01234567"


def _arrange(call: Call, term: Term, letters: str) -> str:
    """Sums over the axes that are not named, and puts the others in this order."""
    x, own = term
    summed = [axis for axis, letter in enumerate(own) if letter not in letters]
    if summed:
        x, own = call.builder.reduce("sum", x, summed, False), _only(own, letters)
    return call.builder.transpose(x, [own.index(letter) for letter in letters])


def _only(letters: str, allowed: str) -> str:
    return "".join(letter for letter in letters if letter in allowed)


def _without(letters: str, banned: str) -> str:
    return "".join(letter for letter in letters if letter not in banned)


def _contract(call: Call, left: Term, right: Term, needed: str) -> Term:
    b = call.builder
    shared = _only(left[1], right[1])
    batch, inner = _only(shared, needed), _without(shared, needed)
    rows, columns = (_without(_only(letters, needed), shared) for _, letters in (left, right))
    x, y = _arrange(call, left, batch + rows + inner), _arrange(call, right, batch + inner + columns)
    x_end, y_start = len(batch + rows), len(batch + inner)
    row_sizes, column_sizes = b.sizes(x, len(batch), x_end), b.sizes(y, y_start)

    x = call.join_axes(x, x_end, len(inner))
    y = call.join_axes(call.join_axes(y, y_start, len(columns)), len(batch), len(inner))
    # With no batch axes, the product takes any number of row axes as they are.
    z = matrix_product(call, call.join_axes(x, len(batch), len(rows)) if batch else x, y)
    if len(columns) != 1 or (batch and len(rows) != 1):
        z = b.reshape(z, b.vector([b.sizes(z, 0, len(batch)), row_sizes, column_sizes]))
    return z, batch + rows + columns


@lowers("Einsum")
def _einsum(call: Call) -> Result:
    inputs, arrow, output = call.attr("equation").replace(" ", "").partition("->")
    terms = []
    for x, letters in zip(call.inputs(), inputs.split(","), strict=True):
        spread = call.rank(x) - len(letters.replace("...", "")) if "..." in letters else 0
        terms.append((x, letters.replace("...", _ELLIPSIS[len(_ELLIPSIS) - spread :])))
    if any(len(set(letters)) < len(letters) for _, letters in terms):
        raise UnsupportedError("a letter repeated within one operand is not supported")
    seen = "".join(letters for _, letters in terms)
    if not arrow:
        output = "..." + "".join(sorted(letter for letter in ascii_letters if seen.count(letter) == 1))
    output = output.replace("...", _only(_ELLIPSIS, seen))
    result = terms.pop(0)
    while terms:
        right = terms.pop(0)
        result = _contract(call, result, right, output + "".join(letters for _, letters in terms))
    return _arrange(call, result, output)
