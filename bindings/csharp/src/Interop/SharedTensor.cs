// The native tensor behind one or more OrtValues, and its move into managed memory.
namespace Tenon.Interop;

/// <summary>
/// A span keeps an array alive, but nothing in native memory, which a finaliser would free under
/// it. So before a span is taken, elements that Tenon allocated move into a pinned array, for all
/// the values that share them.
/// </summary>
/// <param name="handle">It is taken over.</param>
/// <param name="isAllocatedByTenon">False for the caller's memory, and for an array.</param>
internal sealed unsafe class SharedTensor(TensorHandle handle, bool isAllocatedByTenon)
{
    private readonly object _gate = new();
    private TensorHandle _handle = handle;
    private PinnedArray? _array; // while only these owners can take spans of it
    private bool _mustMove = isAllocatedByTenon;
    private int _owners = 1;

    public Lease Lease()
    {
        lock (_gate)
        {
            return _handle.Lease();
        }
    }

    public SharedTensor Retain()
    {
        lock (_gate)
        {
            using Lease alive = _handle.Lease();
            _owners++;
            return this;
        }
    }

    public void Release()
    {
        lock (_gate)
        {
            if (--_owners > 0)
            {
                return;
            }
            if (_array != null)
            {
                _array.IsReusable = true; // every owner was disposed, and none merely collected
            }
        }
        _handle.Dispose();
    }

    /// <summary>Moves a host tensor, or a sequence's items. A run keeps what it has.</summary>
    public void MoveToManagedMemory()
    {
        lock (_gate)
        {
            if (_mustMove && _owners > 0)
            {
                using Lease old = _handle.Lease();
                TensorHandle moved = Moved(old.Pointer, out _array);
                _handle.Dispose();
                (_handle, _mustMove) = (moved, false);
            }
        }
    }

    /// <summary>
    /// For a sequence's item. It moves first, or it would later part from the sequence; and the
    /// sequence gives out other values over it, whose spans its owners know nothing of.
    /// </summary>
    public Lease LeaseAsItem()
    {
        lock (_gate)
        {
            MoveToManagedMemory();
            _array = null;
            return _handle.Lease();
        }
    }

    private static TensorHandle Moved(IntPtr value, out PinnedArray? array)
    {
        array = null;
        if (Native.tenon_sequence_length(value) > 0)
        {
            return MovedSequence(value);
        }
        if (Native.tenon_tensor_kind(value) != Native.Kind.Tensor
            || Native.tenon_tensor_type(value) == TensorElementType.String
            || Native.tenon_tensor_context(value) != IntPtr.Zero)
        {
            return TensorHandle.Retain(value);
        }
        nint bytes = Native.tenon_tensor_bytes(value);
        array = new PinnedArray(bytes);
        Buffer.MemoryCopy((void*)Native.tenon_tensor_data(value), array.Pointer, bytes, bytes);
        var shape = new ReadOnlySpan<long>(
            Native.tenon_tensor_shape(value), (int)Native.tenon_tensor_rank(value));
        return TensorHandle.Wrap(Native.tenon_tensor_type(value), shape, array.Pointer, array);
    }

    private static TensorHandle MovedSequence(IntPtr sequence)
    {
        using var items = DisposableList<TensorHandle>.From(
            Enumerable.Range(0, (int)Native.tenon_sequence_length(sequence)),
            index => Moved(Native.tenon_sequence_item(sequence, index), out _));
        IntPtr[] tensors = items.Select(item => item.DangerousGetHandle()).ToArray();
        Native.Check(Native.tenon_sequence_create(tensors, tensors.Length, out IntPtr made));
        return new TensorHandle(made);
    }
}
