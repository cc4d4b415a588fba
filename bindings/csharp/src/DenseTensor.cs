// Tensors in managed memory.
using System.Collections;
using System.Diagnostics.CodeAnalysis;

namespace Tenon;

/// <summary>A row-major tensor in managed memory. <see cref="DenseTensor{T}"/> makes one.</summary>
[SuppressMessage("Naming", "CA1710", Justification = "It is ONNX Runtime's name.")]
public abstract class Tensor<T> : IList<T>, IReadOnlyList<T>, IManagedTensor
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

    /// <summary>Always false: the last axis is the one whose elements are adjacent.</summary>
    public bool IsReversedStride => false;

    /// <summary>Always false.</summary>
    public bool IsReadOnly => false;

    int ICollection<T>.Count => Buffer.Length;

    int IReadOnlyCollection<T>.Count => Buffer.Length;

    internal long[] Shape => Array.ConvertAll(_dimensions, size => (long)size);

    T IReadOnlyList<T>.this[int index] => GetValue(index);

    T IList<T>.this[int index]
    {
        get => GetValue(index);
        set => SetValue(index, value);
    }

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

    /// <summary>A zeroed tensor of the same shape.</summary>
    public Tensor<T> CloneEmpty() => CloneEmpty<T>(Dimensions);

    /// <summary>A zeroed tensor of another shape.</summary>
    public Tensor<T> CloneEmpty(ReadOnlySpan<int> dimensions) => CloneEmpty<T>(dimensions);

    /// <summary>A zeroed tensor of another type.</summary>
    public Tensor<TResult> CloneEmpty<TResult>() => CloneEmpty<TResult>(Dimensions);

    /// <summary>A zeroed tensor of another type and shape.</summary>
    public Tensor<TResult> CloneEmpty<TResult>(ReadOnlySpan<int> dimensions) =>
        new DenseTensor<TResult>(dimensions);

    /// <summary>The elements in row-major order.</summary>
    public IEnumerator<T> GetEnumerator() =>
        System.Runtime.InteropServices.MemoryMarshal.ToEnumerable<T>(Buffer).GetEnumerator();

    IEnumerator IEnumerable.GetEnumerator() => GetEnumerator();

    int IList<T>.IndexOf(T item) => Enumerable.Range(0, Buffer.Length)
        .Where(index => EqualityComparer<T>.Default.Equals(GetValue(index), item))
        .DefaultIfEmpty(-1)
        .First();

    bool ICollection<T>.Contains(T item) => ((IList<T>)this).IndexOf(item) >= 0;

    void ICollection<T>.CopyTo(T[] array, int arrayIndex) =>
        Buffer.Span.CopyTo(array.AsSpan(arrayIndex));

    void ICollection<T>.Clear() => Buffer.Span.Clear();

    void ICollection<T>.Add(T item) => throw FixedSize();

    bool ICollection<T>.Remove(T item) => throw FixedSize();

    void IList<T>.Insert(int index, T item) => throw FixedSize();

    void IList<T>.RemoveAt(int index) => throw FixedSize();

    Contents IManagedTensor.KeyedBy<TKey>(TKey[] keys)
    {
        var map = new Dictionary<TKey, T>(keys.Length);
        for (int index = 0; index < keys.Length; index++)
        {
            map[keys[index]] = GetValue(index);
        }
        return Contents.OfMap(map);
    }

    OrtValue IManagedTensor.Pin() => Pin();

    /// <summary>A value over the elements, or with a copy of them if they are strings.</summary>
    internal OrtValue Pin() => this is Tensor<string> strings
        ? OrtValue.CreateFromStringTensor(strings)
        : OrtValue.OverMemory(OrtMemoryInfo.DefaultInstance, Buffer, ElementTypes.Of<T>(), Shape);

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

    private static NotSupportedException FixedSize() => new("a tensor has a fixed size");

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
public sealed class DenseTensor<T> : Tensor<T>
{
    /// <summary>A zeroed tensor of one axis.</summary>
    public DenseTensor(int length) : this([length])
    {
    }

    /// <summary>A zeroed tensor.</summary>
    public DenseTensor(ReadOnlySpan<int> dimensions) : base(new T[Count(dimensions)], dimensions)
    {
    }

    /// <summary>The same. Column-major tensors are refused.</summary>
    public DenseTensor(ReadOnlySpan<int> dimensions, bool reverseStride) : this(dimensions) =>
        RequireRowMajor(reverseStride);

    /// <summary>A tensor over memory of exactly that many elements, which is not copied.</summary>
    public DenseTensor(Memory<T> memory, ReadOnlySpan<int> dimensions) : base(memory, dimensions)
    {
    }

    /// <summary>The same. Column-major tensors are refused.</summary>
    public DenseTensor(Memory<T> memory, ReadOnlySpan<int> dimensions, bool reverseStride)
        : this(memory, dimensions) => RequireRowMajor(reverseStride);

    private static void RequireRowMajor(bool reverseStride)
    {
        if (reverseStride)
        {
            throw new NotSupportedException("tensors are row-major: reverseStride must be false");
        }
    }
}
