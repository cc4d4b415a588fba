// ONNX's element types, and the .NET types that stand for them.
namespace Tenon;

/// <summary>An element type, by ONNX's number. Those with no .NET type go as raw bytes.</summary>
public enum TensorElementType
{
    /// <summary>Not declared.</summary>
    Undefined = 0,
    /// <summary><c>float</c>.</summary>
    Float = 1,
    /// <summary><c>byte</c>.</summary>
    UInt8 = 2,
    /// <summary><c>sbyte</c>.</summary>
    Int8 = 3,
    /// <summary><c>ushort</c>.</summary>
    UInt16 = 4,
    /// <summary><c>short</c>.</summary>
    Int16 = 5,
    /// <summary><c>int</c>.</summary>
    Int32 = 6,
    /// <summary><c>long</c>.</summary>
    Int64 = 7,
    /// <summary><c>string</c>.</summary>
    String = 8,
    /// <summary><c>bool</c>.</summary>
    Bool = 9,
    /// <summary><c>Float16</c>.</summary>
    Float16 = 10,
    /// <summary><c>double</c>.</summary>
    Double = 11,
    /// <summary><c>uint</c>.</summary>
    UInt32 = 12,
    /// <summary><c>ulong</c>.</summary>
    UInt64 = 13,
    /// <summary><c>BFloat16</c>.</summary>
    BFloat16 = 16,
    /// <summary>An 8-bit float with 4 exponent bits.</summary>
    Float8E4M3FN = 17,
    /// <summary>The same with no negative zero.</summary>
    Float8E4M3FNUZ = 18,
    /// <summary>An 8-bit float with 5 exponent bits.</summary>
    Float8E5M2 = 19,
    /// <summary>The same with no negative zero.</summary>
    Float8E5M2FNUZ = 20,
    /// <summary>Unsigned, two to a byte.</summary>
    UInt4 = 21,
    /// <summary>Signed, two to a byte.</summary>
    Int4 = 22,
    /// <summary>A float, two to a byte.</summary>
    Float4E2M1 = 23,
    /// <summary>An 8-bit power of two.</summary>
    Float8E8M0 = 24,
    /// <summary>Unsigned, four to a byte.</summary>
    UInt2 = 25,
    /// <summary>Signed, four to a byte.</summary>
    Int2 = 26,
    /// <summary>A float with 2 exponent bits, in the low 6 bits of a byte.</summary>
    Float6E2M3 = 27,
    /// <summary>The same with 3 exponent bits.</summary>
    Float6E3M2 = 28,
}

/// <summary>What a value holds.</summary>
public enum OnnxValueType
{
    /// <summary>A tensor.</summary>
    ONNX_TYPE_TENSOR = 1,
    /// <summary>A sequence of tensors, or of maps.</summary>
    ONNX_TYPE_SEQUENCE = 2,
    /// <summary>Keys of <c>long</c> or strings, with their values.</summary>
    ONNX_TYPE_MAP = 3,
    /// <summary>An optional that is absent. One that is present is simply its contents.</summary>
    ONNX_TYPE_OPTIONAL = 6,
}

internal static class ElementTypes
{
    private static readonly Dictionary<TensorElementType, (Type Type, Copier Copy)> Rows = new()
    {
        [TensorElementType.Float] = Row<float>(),
        [TensorElementType.UInt8] = Row<byte>(),
        [TensorElementType.Int8] = Row<sbyte>(),
        [TensorElementType.UInt16] = Row<ushort>(),
        [TensorElementType.Int16] = Row<short>(),
        [TensorElementType.Int32] = Row<int>(),
        [TensorElementType.Int64] = Row<long>(),
        [TensorElementType.String] =
            (typeof(string), value => Shaped(value.GetStringTensorAsArray(), value)),
        [TensorElementType.Bool] = Row<bool>(),
        [TensorElementType.Float16] = Row<Float16>(),
        [TensorElementType.Double] = Row<double>(),
        [TensorElementType.UInt32] = Row<uint>(),
        [TensorElementType.UInt64] = Row<ulong>(),
        [TensorElementType.BFloat16] = Row<BFloat16>(),
    };

    private delegate IManagedTensor Copier(OrtValue value);

    public static TensorElementType Of<T>() => Cache<T>.Type != TensorElementType.Undefined
        ? Cache<T>.Type
        : throw new NotSupportedException($"{typeof(T).Name} is not an element type of ONNX");

    public static Type ToType(TensorElementType type) =>
        Rows.TryGetValue(type, out var row) ? row.Type : typeof(byte);

    public static IManagedTensor CopyToTensor(OrtValue value)
    {
        TensorElementType type = value.GetTensorTypeAndShape().ElementDataType;
        return Rows.TryGetValue(type, out var row)
            ? row.Copy(value)
            : throw new NotSupportedException($"{type} has no .NET type (run with OrtValue)");
    }

    private static (Type, Copier) Row<T>() where T : unmanaged =>
        (typeof(T), value => Shaped(value.ToArray<T>(), value));

    private static DenseTensor<T> Shaped<T>(T[] elements, OrtValue like) => new(
        elements, Array.ConvertAll(like.GetTensorTypeAndShape().Shape, size => checked((int)size)));

    private static class Cache<T>
    {
        // By name, since netstandard2.1 has no Half.
        public static readonly TensorElementType Type = typeof(T).FullName == "System.Half"
            ? TensorElementType.Float16
            : Rows.FirstOrDefault(row => row.Value.Type == typeof(T)).Key;
    }
}
