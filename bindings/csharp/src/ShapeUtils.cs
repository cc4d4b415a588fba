// In the namespace that ported programs import for ONNX Runtime's tensors.
namespace Tenon.Tensors;

/// <summary>The arithmetic of row-major shapes.</summary>
public static class ShapeUtils
{
    /// <summary>The number of elements.</summary>
    /// <exception cref="ArgumentOutOfRangeException">A size is negative.</exception>
    public static long GetSizeForShape(ReadOnlySpan<long> shape)
    {
        long count = 1;
        foreach (long size in shape)
        {
            count = size >= 0
                ? checked(count * size)
                : throw new ArgumentOutOfRangeException(nameof(shape), "a size is negative");
        }
        return count;
    }

    /// <summary>The distance between neighbours on each axis, in elements.</summary>
    public static long[] GetStrides(ReadOnlySpan<long> dimensions)
    {
        GetSizeForShape(dimensions); // checks the sizes
        var strides = new long[dimensions.Length];
        for (int axis = 0; axis < strides.Length; axis++)
        {
            strides[axis] = GetSizeForShape(dimensions[(axis + 1)..]);
        }
        return strides;
    }

    /// <summary>The position of an element, counting only the axes from one on.</summary>
    public static long GetIndex(
        ReadOnlySpan<long> strides, ReadOnlySpan<long> indices, int startFromDimension = 0)
    {
        long position = 0;
        for (int axis = startFromDimension; axis < indices.Length; axis++)
        {
            position += strides[axis] * indices[axis];
        }
        return position;
    }
}
