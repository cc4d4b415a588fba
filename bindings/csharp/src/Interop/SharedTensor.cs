// The native tensor behind one or more OrtValues, and its move into managed memory.
using System.Buffers;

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
        TensorHandle? last;
        lock (_gate)
        {
            last = --_owners == 0 ? _handle : null;
        }
        last?.Dispose();
    }

    /// <summary>Moves a host tensor, or a sequence's items. A run keeps what it has.</summary>
    public void MoveToManagedMemory()
    {
        lock (_gate)
        {
            if (_mustMove)
            {
                using Lease old = _handle.Lease();
                TensorHandle moved = Moved(old.Pointer);
                _handle.Dispose();
                (_handle, _mustMove) = (moved, false);
            }
        }
    }

    private static TensorHandle Moved(IntPtr value) => Native.tenon_tensor_kind(value) switch
    {
        Native.Kind.Tensor when Native.tenon_tensor_context(value) == IntPtr.Zero =>
            MovedTensor(value),
        Native.Kind.Sequence when Native.tenon_sequence_length(value) > 0 => MovedSequence(value),
        _ => TensorHandle.Retain(value),
    };

    private static TensorHandle MovedTensor(IntPtr tensor)
    {
        nint bytes = Native.tenon_tensor_bytes(tensor);
        // Words are aligned for any element, and an array of them may exceed 2 GiB.
        int words = checked((int)(bytes / sizeof(long) + 1));
#if NET
        long[] array = GC.AllocateUninitializedArray<long>(words);
#else
        long[] array = new long[words];
#endif
        MemoryHandle pin = array.AsMemory().Pin();
        Buffer.MemoryCopy(Native.tenon_tensor_data(tensor), pin.Pointer, bytes, bytes);
        var shape = new ReadOnlySpan<long>(
            Native.tenon_tensor_shape(tensor), (int)Native.tenon_tensor_rank(tensor));
        return TensorHandle.Wrap(Native.tenon_tensor_type(tensor), shape, pin.Pointer, pin);
    }

    private static TensorHandle MovedSequence(IntPtr sequence)
    {
        using var items = DisposableList<TensorHandle>.From(
            Enumerable.Range(0, (int)Native.tenon_sequence_length(sequence)),
            index => Moved(Native.tenon_sequence_item(sequence, index)));
        IntPtr[] tensors = items.Select(item => item.DangerousGetHandle()).ToArray();
        Native.Check(Native.tenon_sequence_create(tensors, tensors.Length, out IntPtr made));
        return new TensorHandle(made);
    }
}
