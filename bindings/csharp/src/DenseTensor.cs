// Tensors in managed memory.
using System.Collections;

namespace Tenon;

/// <summary>A row-major tensor in managed memory. <see cref="DenseTensor{T}"/> makes one.</summary>
public abstract class Tensor<T> : IEnumerable<T>, IPinnable where T : unmanaged
{
    private readonly int[] _dimensions;
    private readonly int[] _strides;

    private protected Tensor(Memory<T> memory, ReadOnlySpan<int> dimensions)
    {
        if (memory.Length != Count(dimensions))
        {
            throw new ArgumentException(
                $"the shape has {Count(dimensions)} elements, but the memory has {memory.Length}");
        }
        Buffer = memory;
        _dimensions = dimensions.ToArray();
        _strides = new int[Rank];
        for (int axis = Rank - 1, stride = 1; axis >= 0; axis--)
        {
            _strides[axis] = stride;
            stride *= _dimensions[axis];
        }
    }

    /// <summary>The elements.</summary>
    public Memory<T> Buffer { get; }

    /// <summary>The size of each axis.</summary>
    public ReadOnlySpan<int> Dimensions => _dimensions;

    /// <summary>The distance between neighbours on each axis, in elements.</summary>
    public ReadOnlySpan<int> Strides => _strides;

    /// <summary>The number of axes.</summary>
    public int Rank => _dimensions.Length;

    /// <summary>The number of elements.</summary>
    public long Length => Buffer.Length;

    /// <summary>The element at one index for each axis.</summary>
    public T this[params int[] indices]
    {
        get => GetValue(Offset(indices));
        set => SetValue(Offset(indices), value);
    }

    /// <summary>The same, without an array.</summary>
    public T this[ReadOnlySpan<int> indices]
    {
        get => GetValue(Offset(indices));
        set => SetValue(Offset(indices), value);
    }

    /// <summary>The element at a row-major position.</summary>
    public T GetValue(int index) => Buffer.Span[index];

    /// <summary>Sets the element at a row-major position.</summary>
    public void SetValue(int index, T value) => Buffer.Span[index] = value;

    /// <summary>Sets every element.</summary>
    public void Fill(T value) => Buffer.Span.Fill(value);

    /// <summary>The same memory under another shape.</summary>
    public Tensor<T> Reshape(ReadOnlySpan<int> dimensions) =>
        new DenseTensor<T>(Buffer, dimensions);

    /// <summary>A copy.</summary>
    public Tensor<T> Clone() => ToDenseTensor();

    /// <summary>A copy.</summary>
    public DenseTensor<T> ToDenseTensor() => new(Buffer.ToArray(), Dimensions);

    /// <summary>The elements in row-major order.</summary>
    public IEnumerator<T> GetEnumerator() =>
        System.Runtime.InteropServices.MemoryMarshal.ToEnumerable<T>(Buffer).GetEnumerator();

    IEnumerator IEnumerable.GetEnumerator() => GetEnumerator();

    OrtValue IPinnable.Pin() => OrtValue.CreateTensorValueFromMemory(
        OrtMemoryInfo.DefaultInstance, Buffer, Array.ConvertAll(_dimensions, size => (long)size));

    private protected static int Count(ReadOnlySpan<int> dimensions)
    {
        int count = 1;
        foreach (int size in dimensions)
        {
            count = size >= 0
                ? checked(count * size)
                : throw new ArgumentOutOfRangeException(nameof(dimensions), "a size is negative");
        }
        return count;
    }

    private int Offset(ReadOnlySpan<int> indices)
    {
        if (indices.Length != Rank)
        {
            throw new ArgumentException($"{indices.Length} indices for {Rank} axes");
        }
        int offset = 0;
        for (int axis = 0; axis < indices.Length; axis++)
        {
            offset += (uint)indices[axis] < (uint)_dimensions[axis]
                ? indices[axis] * _strides[axis]
                : throw new ArgumentOutOfRangeException(
                    nameof(indices), $"axis {axis} has no index {indices[axis]}");
        }
        return offset;
    }
}

/// <summary>A row-major tensor in managed memory.</summary>
public sealed class DenseTensor<T> : Tensor<T> where T : unmanaged
{
    /// <summary>A zeroed tensor of one axis.</summary>
    public DenseTensor(int length) : this([length])
    {
    }

    /// <summary>A zeroed tensor.</summary>
    public DenseTensor(ReadOnlySpan<int> dimensions) : base(new T[Count(dimensions)], dimensions)
    {
    }

    /// <summary>A tensor over memory of exactly that many elements, which is not copied.</summary>
    public DenseTensor(Memory<T> memory, ReadOnlySpan<int> dimensions) : base(memory, dimensions)
    {
    }
}
