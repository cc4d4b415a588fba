"""Grows a graph node by node, and evaluates each at once, so that only valid ones stay.

A size is an int, or a tuple with an int for each run where it changes between them.
"""

import math
import random
from dataclasses import dataclass

import ml_dtypes
import numpy as np
from onnx import helper

from random_graphs.bad_indices import beyond
from random_graphs.case import Case, split_name
from random_graphs.oracle import Invalid, Node
from random_graphs.rounding import EXACT, MOVES, is_float, names, widened
from random_graphs.schemas import find_schema

F16, F32, F64, BF16 = map(np.dtype, (np.float16, np.float32, np.float64, ml_dtypes.bfloat16))
I8, I16, I32, I64, U8, U16, U32, U64, BOOL = map(np.dtype, "bhilBHIL?")
INTEGERS = (I8, I16, I32, I64, U8, U16, U32, U64)
ANY_TYPE = (*[F32] * 12, *[F16] * 4, BF16, F64, I32, I64, I64, BOOL, BOOL, *INTEGERS)
SIZES = (1, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 4, 5, 5, 6, 7, 8, 8, 9, 12, 13, 16, 17)
LONG_SIZES = (31, 32, 33, 48, 63, 64, 65, 100, 127, 128, 129, 255, 257, 300, 513, 1030, 4100, 17000)
MOST_ELEMENTS = 200_000
LARGEST = 1e4  # of a result, but in the graphs that fill float16's range
LARGEST_HUGE = 65_000  # of an input there: the noise must not push it past 65,504

# The standard says what these make of NaN and infinity.
TAKE_ANY_FLOAT = MOVES | names("""Abs Acos Acosh Add Asin Asinh Atan Atanh Cast CastLike Ceil Cos
    Cosh CumSum Div Equal Erf Exp Expm1 Floor Greater GreaterOrEqual IsInf IsNaN LeakyRelu Less
    LessOrEqual Log Log1p LogCumSumExp Max Mean Min Mul Neg Pow Reciprocal ReduceMean ReduceSum Relu
    Round Sigmoid Sign Sin Sinh Softplus Sqrt Sub Sum Tan Tanh""")
# Their recipes have seen to it that the operands' values are valid.
KEEP_OPERANDS = names("""BitCast BitShift Cast CastLike Compress CumProd DequantizePacked Div
    GatedDeltaNet GridSample Inverse LinearAttention MaxRoiPool MaxUnpool MelWeightMatrix MoE Mod
    NonMaxSuppression NonZero OneHot Pack Pow QMoE QuantizeLinear Range ReduceProd Resize RoiAlign
    Unique Unpack Upsample""")
TWISTED_SHARE = 0.08


def require(condition):
    if not condition:
        raise Invalid("a recipe's condition does not hold")


def merge(sizes):
    """A size from its value in each run."""
    sizes = tuple(map(int, sizes))
    return sizes[0] if len(set(sizes)) == 1 else sizes


def at_run(sizes, run):
    return [size[run] if isinstance(size, tuple) else size for size in sizes]


def least(size):
    return min(size) if isinstance(size, tuple) else size


def most(size):
    return max(size) if isinstance(size, tuple) else size


def is_fixed(*sizes):
    return not any(isinstance(size, tuple) for size in sizes)


@dataclass(eq=False)
class Value:
    name: str
    arrays: list  # one for each run
    is_exact: bool = True  # nothing before it rounds

    def __post_init__(self):
        require(len({array.ndim for array in self.arrays}) == 1)
        self.dtype, self.rank = self.arrays[0].dtype, self.arrays[0].ndim
        self.dims = [merge(sizes) for sizes in zip(*(x.shape for x in self.arrays), strict=True)]
        self.count = max(array.size for array in self.arrays)
        self.is_empty = any(array.size == 0 for array in self.arrays)
        distinct = {id(array): array for array in self.arrays}.values()
        sizes = np.abs(np.concatenate([widened(array).ravel() for array in distinct]))
        finite = np.isfinite(sizes)
        self.finite_share = finite.mean() if sizes.size else 1
        self.largest = sizes.max(initial=0, where=finite)
        self.has_infinity = bool(np.isinf(sizes).any())

    def all(self, test):
        return all(np.all(test(array)) for array in self.arrays)


class Builder(random.Random):
    """Its own random numbers choose the structure, and those of `data` the elements."""

    refused_share = 0.03  # of the nodes that could have a form which Tenon refuses

    def begin(self, seed, opsets, twist=None, is_huge=False):
        """`twist`, if any, now and then changes an operand before a node gets it.

        With `is_huge`, floats are float16 near the top of its range. Each result still fits.
        """
        self.twist, self.is_huge = twist, is_huge
        self.data = np.random.default_rng(seed)
        self.opset = self.choice(opsets)
        self.runs = self.choice((1, 2, 2, 3))
        self.nodes, self.constants, self.inputs, self.fed_back = [], {}, {}, {}
        self.values, self.results, self.outputs = [], [], []
        self.guarded = []  # inputs and constants, each with values that may make a run fail
        self.serial = 0
        return self

    # ---- Choices

    def chance(self, probability):
        return self.random() < probability

    def maybe(self, value, probability=0.5):
        return value if self.chance(probability) else None

    def one_of(self, *choices):
        return self.choice(choices)

    def flag(self):
        return self.one_of(None, 0, 1, 1)

    def since(self, opset, value):
        return value if self.opset >= opset else None

    def seldom(self):
        """Whether to draw a form that Tenon refuses, which leaves the whole graph unjudged."""
        return self.chance(self.refused_share)

    def some(self, count, needed=1):
        """Which of a node's results are wanted. The first `needed` always are."""
        wanted = [at < needed or self.chance(0.5) for at in range(count)]
        wanted[-1] |= not any(wanted)
        while not wanted[-1]:
            wanted.pop()
        return wanted

    def float_type(self):
        return F16 if self.is_huge else self.one_of(F32, F32, F16)

    def size(self, sizes=SIZES, may_change=True):
        if may_change and self.chance(0.2):
            return merge(self.choice(sizes) for _ in range(self.runs))
        return self.choice(sizes)

    def shape(self, rank=None):
        rank = self.one_of(0, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 4, 5, 6) if rank is None else rank
        dims = [self.size(SIZES[: 14 if rank > 4 else None]) for _ in range(rank)]
        if dims and self.chance(0.2):
            dims[self.randrange(rank)] = self.size(LONG_SIZES)
        if dims and self.chance(0.04):
            dims[self.randrange(rank)] = self.size((0, 0, 0, 2))
        while math.prod(map(most, dims)) > MOST_ELEMENTS / 4:
            dims[self.randrange(rank)] = self.one_of(1, 2)
        return dims

    def axis(self, x):
        """Counted from either end."""
        require(x.rank > 0)
        return self.randrange(-x.rank, x.rank)

    def axes(self, rank):
        require(rank > 0)
        chosen = self.sample(range(rank), self.randint(1, rank))
        return [axis - rank * self.chance(0.3) for axis in chosen]

    def narrowed(self, dims):
        """Sizes that broadcast to `dims`."""
        if self.chance(0.35):
            return list(dims)
        return [size if self.chance(0.6) else 1 for size in dims[self.randint(0, len(dims)) :]]

    # ---- Leaves

    def name(self, prefix):
        self.serial += 1
        return f"{prefix}{self.serial}"

    def elements(self, shape, dtype, style):
        if dtype == BOOL:
            return self.data.random(shape) < 0.5
        if not is_float(dtype):
            limits = ml_dtypes.iinfo(dtype)
            low, high = (limits.min, limits.max) if style == "wild" else (max(limits.min, -6), 7)
            wide = U64 if dtype == U64 else I64
            return self.data.integers(low, high, shape, wide, endpoint=True)
        array = self.data.standard_normal(shape, F64 if dtype == F64 else F32)
        if style == "wild":
            special = self.data.choice([0, -0.0, 1, -1, np.inf, -np.inf, np.nan, 90, -90], shape)
            return np.where(self.data.random(shape) < 0.1, special, array)
        if style == "huge":
            centre, width = self.data.choice(
                [(0, 200), (0, 2000), (0, 2e4), (5e4, 1e4), (-5e4, 1e4)]
            )
            return np.clip(centre + width * array, -LARGEST_HUGE, LARGEST_HUGE)
        styles = {"plain": array, "ties": np.round(array * 4) / 2, "positive": np.abs(array) + 0.25}
        return styles[style]

    def constant(self, array, dtype=None):
        array = np.asarray(array, dtype)
        value = Value(self.name("c"), [array] * self.runs)
        self.constants[value.name] = array
        return value

    def given(self, arrays):
        value = Value(self.name("x"), [np.asarray(array) for array in arrays])
        self.inputs[value.name] = value
        return value

    def per_run(self, make, dtype=I64, fixed_chance=0.8):
        """What `make(run)` gives: a constant if it can be and chance has it, or else an input."""
        arrays = [np.asarray(make(run), dtype) for run in range(self.runs)]
        is_same = all(np.array_equal(arrays[0], array) for array in arrays)
        return (
            self.constant(arrays[0])
            if is_same and self.chance(fixed_chance)
            else self.given(arrays)
        )

    def leaf(self, dims, dtype, style="plain", scale=1, fixed_chance=0.5):
        require(math.prod(map(most, dims)) <= 10 * MOST_ELEMENTS)

        def make(run):
            array = self.elements(at_run(dims, run), dtype, style)
            return np.asarray(array * scale if is_float(dtype) else array).astype(dtype)

        if is_fixed(*dims) and self.chance(fixed_chance):
            return self.constant(make(0))
        return self.given(map(make, range(self.runs)))

    def weight(self, dims, dtype, style="plain", scale=1):
        return self.leaf(dims, dtype, style, scale, fixed_chance=0.9)

    def input(self, dims, dtype, style=None):
        style = style or self.one_of(*["plain"] * 6, "ties", "ties", "positive", "wild")
        style = "huge" if self.is_huge and dtype == F16 and self.chance(0.85) else style
        self.values.append(self.leaf(dims, dtype, style, fixed_chance=0.05))
        return self.values[-1]

    def guard(self, x, end):
        """Notes that the elements of an input or a constant must be below `end`, and gives it."""
        self.guarded.append((x, beyond(most(end), x.dtype)))
        return x

    def indices(self, dims, size, dtype=I64, may_be_negative=True):
        require(least(size) > 0)
        low = -may_be_negative * self.chance(0.4)
        if is_fixed(*dims) and self.chance(0.5):
            x = self.constant(self.data.integers(low * least(size), least(size), dims), dtype)
        else:
            ends = [at_run([size], run)[0] for run in range(self.runs)]
            x = self.given(
                self.data.integers(low * end, end, at_run(dims, run)).astype(dtype)
                for run, end in enumerate(ends)
            )
        self.guard(x, size)
        return self.op("Add", x, self.constant(0, dtype)) if self.chance(0.15) else x

    # ---- Operands

    def pick(self, test=lambda x: True, types=ANY_TYPE, rank=None):
        """A value that passes `test`, most often a recent one, or else a new input."""
        fitting = [
            x for x in self.values if x.dtype in types and rank in (None, x.rank) and test(x)
        ]
        if fitting and self.chance(0.6 if self.is_huge else 0.95):
            return fitting[-1] if self.chance(0.6) else self.choice(fitting)
        dtype = F16 if self.is_huge and F16 in types else self.choice(types)
        value = self.input(self.shape(rank), dtype)
        require(test(value))
        return value

    def real(self, test=lambda x: True, rank=None):
        types = [dtype for dtype in ANY_TYPE if is_float(dtype)]
        return self.pick(lambda x: x.finite_share == 1 and test(x), types, rank)

    def operand(self, dims, dtype, style=None):
        """A value of just this shape and type."""
        fitting = [x for x in self.values if x.dims == list(dims) and x.dtype == dtype]
        if fitting and not style and self.chance(0.6):
            return self.choice(fitting)
        styles = ("plain", "huge") if self.is_huge and dtype == F16 else ("plain", "plain", "ties")
        return self.leaf(dims, dtype, style or self.choice(styles))

    def partner(self, x, dtype=None):
        """A value that broadcasts with `x`, either way."""

        def fits(y):
            pairs = zip(reversed(x.dims), reversed(y.dims), strict=False)
            return y.dtype == (dtype or x.dtype) and all(a == b or 1 in (a, b) for a, b in pairs)

        fitting = list(filter(fits, self.values))
        if fitting and self.chance(0.45):
            return self.choice(fitting)
        dims = self.narrowed(x.dims)
        if self.chance(0.15):
            dims = [self.size() if size == 1 else self.one_of(1, size) for size in [1, *x.dims]]
        return self.operand(dims, dtype or x.dtype, self.maybe("wild", 0.08))

    # ---- Nodes

    def spread(self, schema, operands, keywords):
        """Makes operands of the keywords that this opset wants so, and gives the rest."""
        require(schema)
        places = {formal.name: index for index, formal in enumerate(schema.inputs)}
        for key in sorted(keywords.keys() - schema.attributes.keys()):
            require(key in places)
            value = keywords.pop(key)
            operands += [None] * (places[key] + 1 - len(operands))
            is_value = isinstance(value, Value)
            operands[places[key]] = (
                value if is_value else self.per_run(lambda _, v=value: v, I64, 0.95)
            )
        require(not any(isinstance(value, Value) for value in keywords.values()))
        require(not any(isinstance(value, list) and not value for value in keywords.values()))

    def twisted(self, x):
        is_data = x and (is_float(x.dtype) or x.dtype in (I8, U8))
        if not is_data or x.finite_share < 1 or not self.chance(TWISTED_SHARE):
            return x
        twist, self.twist = self.twist, None
        try:
            return twist(self, x)
        except Invalid:
            return x
        finally:
            self.twist = twist

    def evaluate(self, node, operands, run):
        """Whether a result that overflows float16 is infinite depends on what Tenon fuses."""
        results = node.run({x.name: x.arrays[run] for x in operands})
        require(not node.has_overflowed)
        return results

    def op(self, op_type, *operands, results=1, reads=(), is_masked=False, **keywords):
        """Adds a node, and gives its result or a list of them. `ms.` marks com.microsoft.

        With `is_masked`, the operands may hold infinities, as scores do under a mask, and no other
        recipe reads the results.
        """
        (domain, op_type), operands = split_name(op_type), list(operands)
        keywords = {key: value for key, value in keywords.items() if value is not None}
        if self.twist and op_type not in KEEP_OPERANDS and not is_masked:
            operands = list(map(self.twisted, operands))
        self.spread(find_schema(domain, op_type, self.opset), operands, keywords)
        while operands and operands[-1] is None:
            operands.pop()
        read = [*filter(None, operands), *reads]
        require(is_masked or op_type in TAKE_ANY_FLOAT or all(x.finite_share == 1 for x in read))
        wanted = [True] * results if isinstance(results, int) else results
        outputs = [self.name("v") if is_wanted else "" for is_wanted in wanted]
        inputs = [x.name if x else "" for x in operands]
        proto = helper.make_node(op_type, inputs, outputs, self.name("n"), None, domain, **keywords)
        node = Node(proto, {x.name: x.arrays[0] for x in read}, self.constants, self.opset)
        runs = [self.evaluate(node, read, run) for run in range(self.runs)]
        rounds = any(map(is_float, [*(x.dtype for x in read), *node.types.values()]))
        is_exact = all(x.is_exact for x in read) and (op_type in EXACT or not rounds)
        made = [Value(name, [run[name] for run in runs], is_exact) for name in node.results]
        for y in made:
            require(y.count <= MOST_ELEMENTS and y.rank <= 6)
            if is_float(y.dtype) and not is_masked:
                require((self.is_huge or y.largest <= LARGEST) and y.finite_share >= 0.5)
                require(not y.has_infinity or any(x.has_infinity for x in read))
        self.nodes.append(node)
        self.results += made
        self.values += [y for y in made if y.dtype in ANY_TYPE and not is_masked]
        return made[0] if results == 1 else made

    def reshape(self, x, dims):
        return self.op("Reshape", x, self.per_run(lambda run: at_run(dims, run), fixed_chance=1))

    def finish(self, extra_share):
        """The case whose outputs are the results that nothing reads, and a share of the others."""
        read = {name for node in self.nodes for name in node.reads}
        outputs = [
            y.name
            for y in self.results
            if y.name not in read or y in self.outputs or self.chance(extra_share)
        ]
        feeds = [{n: x.arrays[run] for n, x in self.inputs.items()} for run in range(self.runs)]
        whole = Case(self.opset, self.nodes, self.constants, feeds, outputs, self.fed_back)
        return whole.part(self.nodes, outputs, feeds)
