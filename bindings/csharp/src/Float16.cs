// The 16-bit floats, which netstandard2.1 lacks.
using System.Globalization;

namespace Tenon;

/// <summary>An IEEE half. <c>System.Half</c> works in its place.</summary>
/// <param name="bits">Its representation.</param>
public readonly struct Float16(ushort bits) : IEquatable<Float16>, IComparable<Float16>
{
    private const int SignBit = 0x8000;
    private const int Infinity = 0x7C00;
    private const int QuietNaN = 0x7E00;
    private const int FractionBits = 10;
    private const int ExponentBias = 15;
    private const int SingleFractionBits = 23;
    private const int SingleExponentBias = 127;
    private const int LeastExponent = 1 - ExponentBias;

    /// <summary>0.</summary>
    public static Float16 Zero => default;

    /// <summary>1.</summary>
    public static Float16 One => (Float16)1F;

    /// <summary>The least value above 0.</summary>
    public static Float16 Epsilon => new(1);

    /// <summary>The greatest finite value.</summary>
    public static Float16 MaxValue => new(Infinity - 1);

    /// <summary>The least finite value.</summary>
    public static Float16 MinValue => new(SignBit | (Infinity - 1));

    /// <summary>Above every other value.</summary>
    public static Float16 PositiveInfinity => new(Infinity);

    /// <summary>Below every other value.</summary>
    public static Float16 NegativeInfinity => new(SignBit | Infinity);

    /// <summary>Not a number.</summary>
    public static Float16 NaN => new(QuietNaN);

    /// <summary>Its representation, under ONNX Runtime's name.</summary>
    public ushort value => bits;

    /// <summary>Rounds to the nearest, and ties to even.</summary>
    public static explicit operator Float16(float value)
    {
        int single = BitConverter.SingleToInt32Bits(value);
        int exponent = ((single & int.MaxValue) >> SingleFractionBits) - SingleExponentBias;
        exponent = Math.Max(exponent, LeastExponent);
        // The steps include the leading 1, which carries into the exponent's field.
        double steps = Math.Round(Math.Abs(value) * Math.Pow(2, FractionBits - exponent));
        double size = Math.Min(((exponent - LeastExponent) << FractionBits) + steps, Infinity);
        int sign = single < 0 ? SignBit : 0;
        return new((ushort)(sign | (float.IsNaN(value) ? QuietNaN : (int)size)));
    }

    /// <summary>Widens exactly.</summary>
    public static explicit operator float(Float16 value) => value.ToFloat();

    /// <summary>As for floats.</summary>
    public static bool operator ==(Float16 left, Float16 right) => (float)left == (float)right;

    /// <summary>As for floats.</summary>
    public static bool operator !=(Float16 left, Float16 right) => (float)left != (float)right;

    /// <summary>As for floats.</summary>
    public static bool operator <(Float16 left, Float16 right) => (float)left < (float)right;

    /// <summary>As for floats.</summary>
    public static bool operator <=(Float16 left, Float16 right) => (float)left <= (float)right;

    /// <summary>As for floats.</summary>
    public static bool operator >(Float16 left, Float16 right) => (float)left > (float)right;

    /// <summary>As for floats.</summary>
    public static bool operator >=(Float16 left, Float16 right) => (float)left >= (float)right;

    /// <summary>As for floats.</summary>
    public static bool IsNaN(Float16 value) => float.IsNaN(value.ToFloat());

    /// <summary>As for floats.</summary>
    public static bool IsInfinity(Float16 value) => float.IsInfinity(value.ToFloat());

    /// <summary>As for floats.</summary>
    public static bool IsFinite(Float16 value) => float.IsFinite(value.ToFloat());

    /// <summary>As for floats.</summary>
    public static bool IsNegative(Float16 value) => float.IsNegative(value.ToFloat());

    /// <summary>Widens exactly.</summary>
    public float ToFloat()
    {
        int size = bits & ~SignBit;
        int shift = Math.Max((size >> FractionBits) - 1, 0);
        int steps = size - (shift << FractionBits);
        float result = size switch
        {
            > Infinity => float.NaN,
            Infinity => float.PositiveInfinity,
            _ => steps * MathF.Pow(2, shift + LeastExponent - FractionBits),
        };
        return size == bits ? result : -result;
    }

    /// <inheritdoc/>
    public int CompareTo(Float16 other) => ToFloat().CompareTo(other.ToFloat());

    /// <inheritdoc/>
    public bool Equals(Float16 other) => ToFloat().Equals(other.ToFloat());

    /// <inheritdoc/>
    public override bool Equals(object? obj) => obj is Float16 other && Equals(other);

    /// <inheritdoc/>
    public override int GetHashCode() => ToFloat().GetHashCode();

    /// <inheritdoc/>
    public override string ToString() => ToFloat().ToString(CultureInfo.CurrentCulture);
}

/// <summary>The upper half of a <c>float</c>.</summary>
/// <param name="bits">Its representation.</param>
public readonly struct BFloat16(ushort bits)
{
    private const int DroppedBits = 16;
    private const int JustUnderHalf = 0x7FFF;
    private const ushort NaN = 0x7FC0;

    /// <summary>Its representation, under ONNX Runtime's name.</summary>
    public ushort value => bits;

    /// <summary>Rounds to the nearest, and ties to even.</summary>
    public static explicit operator BFloat16(float value)
    {
        int single = BitConverter.SingleToInt32Bits(value);
        int rounded = single + JustUnderHalf + ((single >> DroppedBits) & 1);
        return new(float.IsNaN(value) ? NaN : (ushort)(rounded >> DroppedBits));
    }

    /// <summary>Widens exactly.</summary>
    public static explicit operator float(BFloat16 value) => value.ToFloat();

    /// <summary>Widens exactly.</summary>
    public float ToFloat() => BitConverter.Int32BitsToSingle(bits << DroppedBits);

    /// <inheritdoc/>
    public override string ToString() => ToFloat().ToString(CultureInfo.CurrentCulture);
}
