// Tensors of strings, which lie on the host and have no span of elements.
using System.Text;
using Tenon.Interop;

namespace Tenon;

public sealed unsafe partial class OrtValue
{
    /// <summary>A tensor of empty strings. It lies on the host, whatever the allocator.</summary>
    public static OrtValue CreateTensorWithEmptyStrings(OrtAllocator allocator, long[] shape) =>
        CreateAllocatedTensorValue(OrtAllocator.DefaultInstance, TensorElementType.String, shape);

    /// <summary>A copy of a managed tensor's strings.</summary>
    public static OrtValue CreateFromStringTensor(Tensor<string> tensor)
    {
        using OrtValue value = CreateTensorWithEmptyStrings(
            OrtAllocator.DefaultInstance, Native.NotNull(tensor, nameof(tensor)).Shape);
        for (int index = 0; index < tensor.Length; index++)
        {
            string text = tensor.GetValue(index)
                ?? throw new ArgumentException($"string {index} is null", nameof(tensor));
            value.StringTensorSetElementAt(text, index);
        }
        return value.Share();
    }

    /// <summary>Sets the string at a row-major position. No other thread may use it.</summary>
    public void StringTensorSetElementAt(ReadOnlySpan<char> str, int index) =>
        StringTensorSetElementAt(Encoding.UTF8.GetBytes(str.ToArray()), index);

    /// <summary>The same from memory.</summary>
    public void StringTensorSetElementAt(ReadOnlyMemory<char> rom, int index) =>
        StringTensorSetElementAt(rom.Span, index);

    /// <summary>The same from bytes.</summary>
    public void StringTensorSetElementAt(ReadOnlySpan<byte> utf8Bytes, int index)
    {
        using Lease tensor = LeaseTensor();
        StringAt(tensor, index); // checks the type and the index
        Native.Check(
            Native.tenon_tensor_set_string(tensor.Pointer, index, null!, utf8Bytes.Length));
        utf8Bytes.CopyTo(StringAt(tensor, index));
    }

    /// <summary>The string at a row-major position.</summary>
    public string GetStringElement(int index)
    {
        using Lease tensor = LeaseTensor();
        return Encoding.UTF8.GetString(StringAt(tensor, index));
    }

    /// <summary>The same as memory.</summary>
    public ReadOnlyMemory<char> GetStringElementAsMemory(int index) =>
        GetStringElement(index).AsMemory();

    /// <summary>A copy of its bytes.</summary>
    public ReadOnlySpan<byte> GetStringElementAsSpan(int index)
    {
        using Lease tensor = LeaseTensor();
        return StringAt(tensor, index).ToArray();
    }

    /// <summary>All the strings, in row-major order.</summary>
    public string[] GetStringTensorAsArray()
    {
        using Lease tensor = LeaseTensor();
        var strings = new string[CountOf<string>(tensor.Pointer)];
        for (int index = 0; index < strings.Length; index++)
        {
            strings[index] = Encoding.UTF8.GetString(StringAt(tensor, index));
        }
        return strings;
    }

    private static Span<byte> StringAt(Lease tensor, int index)
    {
        if ((uint)index >= (uint)CountOf<string>(tensor.Pointer))
        {
            throw new ArgumentOutOfRangeException(nameof(index));
        }
        nint size;
        IntPtr text = Native.tenon_tensor_string(tensor.Pointer, index, &size);
        return new Span<byte>((void*)text, checked((int)size));
    }
}
