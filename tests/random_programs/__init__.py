"""Random programs for the core, each built together with its right answers in float64 NumPy.

A step is a function that takes a Sketch and a value, draws a node that reads the value, and returns the node's outputs.
"""

from hypothesis import strategies as st

from . import arithmetic, control, layers, layout, recurrent
from .sketch import Sketch

STEPS = {step.__name__: step for family in (arithmetic, layout, control, layers, recurrent) for step in family.STEPS}


@st.composite
def single_nodes(draw, step, max_elements=2000, precision="fp32"):
    sketch = Sketch(draw, max_elements, precision)
    sketch.outputs = step(sketch, None)
    return sketch


@st.composite
def graphs(draw):
    """Values are read any number of times, by nodes and as outputs, which tries every way of sharing memory."""
    sketch = Sketch(draw, max_elements=300)
    values = [sketch.fresh(sketch.shape(), "float32")]
    for _ in range(sketch.integer(2, 8)):
        source = values[-1] if sketch.flag() else sketch.pick(values)
        values += [value for value in sketch.pick(list(STEPS.values()))(sketch, source) if value.array.size <= 5000]
    sketch.outputs = [values[-1], *(sketch.pick(values) for _ in range(sketch.integer(0, 3)))]
    return sketch
