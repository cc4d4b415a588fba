// In the namespace that ported programs import for ONNX Runtime's tensors.
namespace Tenon.Tensors;

/// <summary>Copies arrays into tensors.</summary>
public static class ArrayTensorExtensions
{
    /// <summary>A tensor of one axis.</summary>
    public static DenseTensor<T> ToTensor<T>(this T[] array) => Copy<T>(array);

    /// <summary>A tensor of two axes.</summary>
    public static DenseTensor<T> ToTensor<T>(this T[,] array) => Copy<T>(array);

    /// <summary>A tensor of three axes.</summary>
    public static DenseTensor<T> ToTensor<T>(this T[,,] array) => Copy<T>(array);

    /// <summary>A tensor of four axes.</summary>
    public static DenseTensor<T> ToTensor<T>(this T[,,,] array) => Copy<T>(array);

    /// <summary>A tensor of any number of axes.</summary>
    public static DenseTensor<T> ToTensor<T>(this Array array) => Copy<T>(array);

    private static DenseTensor<T> Copy<T>(Array array) => new(
        array.Cast<T>().ToArray(),
        Enumerable.Range(0, array.Rank).Select(array.GetLength).ToArray());
}
