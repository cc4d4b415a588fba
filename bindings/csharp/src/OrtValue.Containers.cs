// Sequences and maps.
using System.Diagnostics.CodeAnalysis;
using Tenon.Interop;

namespace Tenon;

[SuppressMessage("Naming", "CA1715", Justification = "K and V are ONNX Runtime's names.")]
public sealed partial class OrtValue
{
    private const int PartsOfAMap = 2;

    /// <summary>Gets an item of a sequence, which is disposed when it returns.</summary>
    public delegate void SequenceElementVisitor(OrtValue ortValue, int index);

    /// <summary>Gets the two lists of a map, which are disposed when it returns.</summary>
    public delegate void MapVisitor(OrtValue keys, OrtValue values);

    /// <summary>A sequence of tensors or maps of one type, which the caller disposes.</summary>
    public static OrtValue CreateSequence(IEnumerable<OrtValue> ortValues)
    {
        using var holdings = new Holdings();
        IntPtr[] tensors = HoldItems(holdings, Native.NotNull(ortValues, nameof(ortValues)));
        Native.Check(Native.tenon_sequence_create(tensors, tensors.Length, out IntPtr made));
        return new OrtValue(new TensorHandle(made));
    }

    /// <summary>A map of two lists. It takes them over, and sets both variables to null.</summary>
    /// <param name="keys">Of <c>long</c> or strings.</param>
    /// <param name="values">As many.</param>
    public static OrtValue CreateMap(ref OrtValue keys, ref OrtValue values)
    {
        OrtValue map = MapOf(keys, values);
        keys.Dispose();
        values.Dispose();
        (keys, values) = (null!, null!);
        return map;
    }

    /// <summary>A map over two arrays, which stay pinned while it is in use.</summary>
    public static OrtValue CreateMap<K, V>(K[] keys, V[] values)
        where K : unmanaged where V : unmanaged => MapOf(keys, values);

    /// <summary>The same with a copy of some strings as its keys.</summary>
    public static OrtValue CreateMapWithStringKeys<V>(IReadOnlyCollection<string> keys, V[] values)
        where V : unmanaged => MapOf(keys.ToArray(), values);

    /// <summary>The same with a copy of some strings as its values.</summary>
    public static OrtValue CreateMapWithStringValues<K>(
        K[] keys, IReadOnlyCollection<string> values) where K : unmanaged =>
        MapOf(keys, values.ToArray());

    /// <summary>The length of a sequence, or 2 for a map.</summary>
    public int GetValueCount()
    {
        if (OnnxType == OnnxValueType.ONNX_TYPE_MAP)
        {
            return PartsOfAMap;
        }
        using Lease sequence = LeaseKind(Native.Kind.Sequence, "sequence or a map");
        return (int)Native.tenon_sequence_length(sequence.Pointer);
    }

    /// <summary>
    /// An item, which shares its elements with the sequence; or a map's keys (0) or values (1).
    /// Dispose it.
    /// </summary>
    /// <param name="index">Its position.</param>
    /// <param name="allocator">Has no effect.</param>
    public OrtValue GetValue(int index, OrtAllocator? allocator = null)
    {
        if ((uint)index >= (uint)GetValueCount())
        {
            throw new ArgumentOutOfRangeException(nameof(index));
        }
        MoveToManagedMemory(); // an item that moved by itself would part from the sequence
        using Lease whole = Lease();
        if (Native.tenon_tensor_kind(whole.Pointer) == Native.Kind.Sequence)
        {
            IntPtr item = Native.tenon_sequence_item(whole.Pointer, index);
            return new OrtValue(TensorHandle.Retain(item));
        }
        IntPtr list = index == 0
            ? Native.tenon_map_keys(whole.Pointer)
            : Native.tenon_map_values(whole.Pointer);
        return new OrtValue(TensorHandle.Retain(list), isAllocatedByTenon: true);
    }

    /// <summary>Visits each item of a sequence. The allocator has no effect.</summary>
    public void ProcessSequence(SequenceElementVisitor visitor, OrtAllocator? allocator = null)
    {
        Native.NotNull(visitor, nameof(visitor));
        using Lease sequence = LeaseKind(Native.Kind.Sequence, "sequence");
        for (int index = 0; index < GetValueCount(); index++)
        {
            using OrtValue item = GetValue(index);
            visitor(item, index);
        }
    }

    /// <summary>Visits a map's keys and values. The allocator has no effect.</summary>
    public void ProcessMap(MapVisitor visitor, OrtAllocator? allocator = null)
    {
        using Lease map = LeaseKind(Native.Kind.Map, "map");
        using OrtValue keys = GetValue(0);
        using OrtValue values = GetValue(1);
        Native.NotNull(visitor, nameof(visitor))(keys, values);
    }

    internal static OrtValue MapOf<K, V>(K[] keys, V[] values)
    {
        Native.NotNull(keys, nameof(keys));
        Native.NotNull(values, nameof(values));
        using OrtValue keyList = new DenseTensor<K>(keys, [keys.Length]).Pin();
        using OrtValue valueList = new DenseTensor<V>(values, [values.Length]).Pin();
        return MapOf(keyList, valueList);
    }

    private static OrtValue MapOf(OrtValue keys, OrtValue values)
    {
        using var holdings = new Holdings();
        IntPtr[] lists = HoldItems(holdings, [keys, values]);
        Native.Check(Native.tenon_map_create(lists[0], lists[1], out IntPtr made));
        return new OrtValue(new TensorHandle(made));
    }

    private static IntPtr[] HoldItems(Holdings holdings, IEnumerable<OrtValue> items) => items
        .Select(item => holdings.Hold(Native.NotNull(item, nameof(items)).Keepable.LeaseAsItem()))
        .ToArray();
}
