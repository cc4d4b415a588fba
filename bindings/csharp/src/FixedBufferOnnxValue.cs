// ONNX Runtime's older ways to name memory that several runs use.
using Tenon.Interop;

namespace Tenon;

/// <summary>A managed tensor that stays pinned until disposal. Strings are copied.</summary>
public sealed class FixedBufferOnnxValue : IDisposable
{
    private FixedBufferOnnxValue(OrtValue value) => Value = value;

    internal OrtValue Value { get; }

    /// <summary>Pins a tensor.</summary>
    public static FixedBufferOnnxValue CreateFromTensor<T>(Tensor<T> value) =>
        new(Native.NotNull(value, nameof(value)).Pin());

    /// <summary>Pins host memory, and takes its bytes for a tensor of any type.</summary>
    /// <exception cref="ArgumentException">The memory is too short for the shape.</exception>
    public static FixedBufferOnnxValue CreateFromMemory<T>(
        OrtMemoryInfo memoryInfo,
        Memory<T> memory,
        TensorElementType elementType,
        long[] shape,
        long bytesSize) where T : unmanaged =>
        new(OrtValue.OverMemory(memoryInfo, memory, elementType, shape, bytesSize));

    /// <summary>Unpins the memory once no run or binding has it.</summary>
    public void Dispose() => Value.Dispose();
}

/// <summary>A tensor in your unmanaged memory, which must outlive every use.</summary>
public sealed class OrtExternalAllocation(
    OrtMemoryInfo memInfo,
    long[] shape,
    TensorElementType elementType,
    IntPtr address,
    long sizeInBytes)
{
    /// <summary>The kind of memory.</summary>
    public OrtMemoryInfo Info => memInfo;

    /// <summary>The size of each axis.</summary>
    public long[] Shape => shape;

    /// <summary>The element type.</summary>
    public TensorElementType ElementType => elementType;

    /// <summary>The first element.</summary>
    [System.Diagnostics.CodeAnalysis.SuppressMessage(
        "Naming", "CA1720", Justification = "It is ONNX Runtime's name.")]
    public IntPtr Pointer => address;

    /// <summary>The bytes that are there.</summary>
    public long Size => sizeInBytes;

    internal OrtValue Wrap() =>
        OrtValue.CreateTensorValueWithData(Info, ElementType, Shape, Pointer, Size);
}
