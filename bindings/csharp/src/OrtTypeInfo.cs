// The type of a value that exists. Metadata.cs has the types that a model declares.
namespace Tenon;

/// <summary>A value's kind, and a tensor's element type and shape.</summary>
public sealed class OrtTypeInfo
{
    private readonly OrtTensorTypeAndShapeInfo? _tensor;

    internal OrtTypeInfo(OrtValue value)
    {
        OnnxType = value.OnnxType;
        _tensor = value.IsTensor ? value.GetTensorTypeAndShape() : null;
    }

    /// <summary>What the value holds.</summary>
    public OnnxValueType OnnxType { get; }

    /// <summary>The element type and the shape.</summary>
    /// <exception cref="InvalidOperationException">The value is no tensor.</exception>
    public OrtTensorTypeAndShapeInfo TensorTypeAndShapeInfo =>
        _tensor ?? throw new InvalidOperationException("the value is not a tensor");
}

/// <summary>A tensor's element type and shape.</summary>
public readonly struct OrtTensorTypeAndShapeInfo
{
    internal OrtTensorTypeAndShapeInfo(TensorElementType type, long[] shape, long count) =>
        (ElementDataType, Shape, ElementCount) = (type, shape, count);

    /// <summary>The element type.</summary>
    public TensorElementType ElementDataType { get; }

    /// <summary>Whether the elements are strings.</summary>
    public bool IsString => ElementDataType == TensorElementType.String;

    /// <summary>The size of each axis.</summary>
    public long[] Shape { get; }

    /// <summary>The number of elements.</summary>
    public long ElementCount { get; }

    /// <summary>The number of axes.</summary>
    public int DimensionsCount => Shape.Length;
}
