"""What each operator may lose to rounding, as noise that is added to its operands and results.

A graph is evaluated several times with that noise. How far an element then moves is its
tolerance, which so follows its type, the arithmetic before it and the graph's conditioning.
"""

import ml_dtypes
import numpy as np

NARROW_FLOATS = (np.dtype(np.float16), np.dtype(ml_dtypes.bfloat16))
FLOATS = (*NARROW_FLOATS, np.dtype(np.float32), np.dtype(np.float64))


def names(text):
    return frozenset(text.split())


# These only move or choose elements, and so do all operators on integers.
MOVES = names("""BitCast CenterCropPad Compress Concat Constant ConstantOfShape DepthToSpace Dropout
    Expand EyeLike Flatten Gather GatherElements GatherND Identity OneHot Pack Pad Reshape
    ReverseSequence Scatter Shape Size Slice SpaceToDepth Split Squeeze TensorScatter Tile Transpose
    Trilu Unpack Unsqueeze Where""")
CHOICES = names("""Abs ArgMax ArgMin Ceil Clip Equal Floor GlobalMaxPool Greater GreaterOrEqual
    Hardmax IsInf IsNaN Less LessOrEqual Max MaxPool MaxRoiPool MaxUnpool Min Neg NonMaxSuppression
    NonZero Range ReduceMax ReduceMin Relu Round Sign ThresholdedRelu TopK Unique""")
EXACT = MOVES | CHOICES
# Which of 0 and -0 these give is open. ONNX Runtime's Where loses the sign.
UNSIGNED_ZEROS = names("Clip GlobalMaxPool Max MaxPool Min ReduceMax ReduceMin Relu Where")
# These round once or twice, so the error is relative to the result.
ROUNDED = names("""Add Cast CastLike DequantizeLinear DequantizePacked Div GatherBlockQuantized
    LeakyRelu Mul PRelu Reciprocal Sqrt Sub""")
# These are approximated, or pass through a sum with 1, so there is an error beside 1 too.
CURVES = names("""Acos Acosh Asin Asinh Atan Atanh BiasGelu BiasSplitGelu BlackmanWindow Celu Cos
    Cosh DynamicQuantizeLSTM Elu Erf Exp Expm1 FastGelu FusedGemm GRU GatedDeltaNet GeGLU Gelu
    GemmFastGelu HammingWindow HannWindow HardSigmoid HardSwish LSTM LinearAttentionGate Log Log1p
    LogCumSumExp LogSoftmax Mish Pow QuickGelu RNN ReduceLogSum ReduceLogSumExp Selu Sigmoid Sin
    Sinh Softplus Softsign SwiGLU Swish Tan Tanh""")
# ONNX defines these with constants or steps of float32, even for float64.
SINGLE = names("GeGLU Gelu HardSwish")
# All others add terms up in any order, so there is an error beside a typical result too.
# These give an altogether different result where this operand is exactly zero.
SINGULAR = {"Div": 1, "Log": 0, "Mod": 1, "Pow": 0, "Reciprocal": 0, "Sign": 0}

MARGIN = 3  # times the furthest that the noise moved an element is its tolerance
# In units of the last place. Narrow floats are computed in float32, so only their stores count.
ROUNDED_UNITS = 2
COMPUTED_UNITS = 12
SINGLE_UNITS = 2**29  # of float64, in one of float32
MASKING = 1e15  # a score of this size absorbs what is added to it, with no error


def is_float(dtype):
    return dtype in FLOATS


def widened(array):
    return array if array.dtype == np.float64 else array.astype(np.float32, copy=False)


def typical(array):
    """The root mean square of the elements, but for those that stand for a mask."""
    usual = array[np.abs(array) < MASKING]
    return float(np.sqrt(np.mean(np.square(usual)))) if usual.size else 0.0


def may_be_zero(noisy, calm):
    return np.isfinite(noisy) & (np.abs(calm) <= MARGIN * np.abs(noisy - calm))


class Noise:
    """Two of these with one seed and opposite signs err in opposite ways."""

    def __init__(self, seed, sign):
        self.random, self.sign = np.random.default_rng(seed), sign
        self.cancels = seed % 4 == 3  # what may as well be zero then is

    def shake(self, array, units, beside=0.0):
        if not is_float(array.dtype):
            return array
        limits = ml_dtypes.finfo(array.dtype)
        is_narrow = array.dtype in NARROW_FLOATS
        relative = float(limits.eps) * (1 if is_narrow else units)
        # A GPU may flush what is subnormal in float32.
        least = float(limits.smallest_subnormal if array.dtype == np.float16 else limits.tiny)
        wide = widened(array)
        draw = self.random.random(array.shape, np.float32) - 0.5
        factor = (draw + np.copysign(0.5, draw)) * (1.5 * self.sign)  # from 0.75 to 1.5 in size
        step = factor * ((np.abs(wide) + beside) * relative + least)
        moved = (
            np.where(np.abs(wide) < np.abs(step), 0, wide + step) if self.cancels else wide + step
        )
        return np.where(np.abs(wide) < MASKING, moved, wide).astype(array.dtype, copy=False)

    def at_singularity(self, proto, values, calm):
        """Operands, by name, that land on the one value which the noise would jump over."""
        op_type = proto.op_type
        is_test = op_type in ("Cast", "CastLike") and calm[proto.output[0]].dtype == bool
        if not self.cancels or not (is_test or op_type == "Equal" or op_type in SINGULAR):
            return {}
        name = proto.input[SINGULAR.get(op_type, 0)]
        x = values[name]
        if not is_float(x.dtype):
            return {}
        point, calm_point = (
            run[proto.input[1]] if op_type == "Equal" else np.zeros_like(x)
            for run in (values, calm)
        )
        lands = may_be_zero(widened(x) - point, widened(calm[name]) - calm_point)
        return {name: np.where(lands, point, x)}

    def operand(self, op_type, array):
        if op_type in EXACT | ROUNDED:
            return array
        return np.where(array == 0, array, self.shake(array, COMPUTED_UNITS))

    def result(self, op_type, array):
        if op_type in UNSIGNED_ZEROS and is_float(array.dtype) and self.sign < 0:
            return np.where(array == 0, -array, array)
        if op_type in EXACT or not is_float(array.dtype):
            return array
        if op_type in ROUNDED:
            return self.shake(array, ROUNDED_UNITS)
        beside = 1.0 if op_type in CURVES else typical(widened(array))
        is_coarse = op_type in SINGLE and array.dtype == np.float64
        return self.shake(array, SINGLE_UNITS if is_coarse else COMPUTED_UNITS, beside)
