// Reading and writing a tensor of numbers.
using System.Runtime.CompilerServices;
using Tenon.Interop;

namespace Tenon;

/// <summary>
/// A tensor on the host or on a GPU, a sequence or a map. A run, a binding or a sequence that
/// has it keeps it alive, so it may be disposed at any time.
/// </summary>
public sealed unsafe partial class OrtValue : IDisposable
{
    private readonly SharedTensor _tensor;
    private TensorHandle? _lent; // one more reference, once a raw pointer has been taken
    private int _isDisposed; // 0 or 1
    private bool _isOverSpan;

    internal OrtValue(TensorHandle handle, bool isAllocatedByTenon = false) =>
        _tensor = new SharedTensor(handle, isAllocatedByTenon);

    private OrtValue(SharedTensor tensor) => _tensor = tensor;

    /// <summary>What it holds.</summary>
    public OnnxValueType OnnxType
    {
        get
        {
            using Lease value = Lease();
            return Native.tenon_tensor_kind(value.Pointer) switch
            {
                Native.Kind.Tensor => OnnxValueType.ONNX_TYPE_TENSOR,
                Native.Kind.Sequence => OnnxValueType.ONNX_TYPE_SEQUENCE,
                Native.Kind.Map => OnnxValueType.ONNX_TYPE_MAP,
                _ => OnnxValueType.ONNX_TYPE_OPTIONAL,
            };
        }
    }

    /// <summary>Whether it is a tensor.</summary>
    public bool IsTensor => OnnxType == OnnxValueType.ONNX_TYPE_TENSOR;

    private SharedTensor Tensor => Volatile.Read(ref _isDisposed) == 0
        ? _tensor
        : throw new ObjectDisposedException(nameof(OrtValue));

    // WithSpan would wait for ever for a tensor that is kept.
    private SharedTensor Keepable => _isOverSpan
        ? throw new InvalidOperationException(
            "a value over a span cannot be kept in a binding, a sequence or a recording "
            + "(use Memory<T>)")
        : Tensor;

    /// <summary>
    /// Maps a detector's boxes from the pixels of this tensor to those of its texture, and clips
    /// them to the rectangle. Each <paramref name="stride"/> numbers start with a box's left, top,
    /// right and bottom.
    /// </summary>
    public void MapBoxes(Span<float> boxes, int stride = 4)
    {
        if (stride <= 0 || boxes.Length % stride != 0)
        {
            throw new ArgumentException($"{boxes.Length} numbers are not boxes of {stride} each");
        }
        using Lease tensor = LeaseTensor();
        fixed (float* start = boxes)
        {
            Native.Check(Native.tenon_webgpu_map_boxes(
                tensor.Pointer, start, boxes.Length / stride, stride));
        }
    }

    /// <summary>A tensor's element type and shape.</summary>
    public OrtTensorTypeAndShapeInfo GetTensorTypeAndShape()
    {
        using Lease tensor = LeaseTensor();
        int rank = (int)Native.tenon_tensor_rank(tensor.Pointer);
        return new OrtTensorTypeAndShapeInfo(
            Native.tenon_tensor_type(tensor.Pointer),
            new ReadOnlySpan<long>(Native.tenon_tensor_shape(tensor.Pointer), rank).ToArray(),
            Native.tenon_tensor_count(tensor.Pointer));
    }

    /// <summary>What it holds, and for a tensor the same as above.</summary>
    public OrtTypeInfo GetTypeInfo() => new(this);

    /// <summary>The size of a tensor's elements together.</summary>
    public long GetTensorSizeInBytes()
    {
        using Lease tensor = LeaseTensor();
        return Native.tenon_tensor_bytes(tensor.Pointer);
    }

    /// <summary>The kind of memory that a tensor lies in. It does not name the card.</summary>
    public OrtMemoryInfo GetTensorMemoryInfo()
    {
        using Lease tensor = LeaseTensor();
        IntPtr context = Native.tenon_tensor_context(tensor.Pointer);
        if (context == IntPtr.Zero)
        {
            return OrtMemoryInfo.DefaultInstance;
        }
        bool isWebGpu = TenonContext.ProviderOf(context) == OrtMemoryInfo.WebGPU.Provider;
        return isWebGpu ? OrtMemoryInfo.WebGPU : OrtMemoryInfo.Cuda;
    }

    /// <summary>
    /// A host tensor's elements, until the value is disposed. The first span moves elements that
    /// Tenon allocated into an array, which the span keeps from the garbage collector.
    /// </summary>
    /// <exception cref="InvalidOperationException">It is on a GPU, or of another type.</exception>
    public ReadOnlySpan<T> GetTensorDataAsSpan<T>() where T : unmanaged =>
        GetTensorMutableDataAsSpan<T>();

    /// <summary>The same, to be written.</summary>
    public Span<T> GetTensorMutableDataAsSpan<T>() where T : unmanaged
    {
        MoveToManagedMemory();
        using Lease tensor = LeaseTensor();
        return SpanAt<T>(HostData(tensor.Pointer), CountOf<T>(tensor.Pointer));
    }

    /// <summary>The same as bytes, for any type of number.</summary>
    public Span<byte> GetTensorMutableRawData()
    {
        MoveToManagedMemory();
        using Lease tensor = LeaseTensor();
        if (Native.tenon_tensor_type(tensor.Pointer) == TensorElementType.String)
        {
            throw new InvalidOperationException("strings have no raw data (use GetStringElement)");
        }
        int bytes = checked((int)Native.tenon_tensor_bytes(tensor.Pointer));
        return SpanAt<byte>(HostData(tensor.Pointer), bytes);
    }

    /// <summary>Copies a tensor's elements from wherever they lie. It waits for a GPU.</summary>
    public void CopyTo<T>(Span<T> destination) where T : unmanaged
    {
        using Lease tensor = LeaseTensor();
        CountOf<T>(tensor.Pointer);
        fixed (T* start = destination)
        {
            nint room = (nint)destination.Length * sizeof(T);
            Native.Check(Native.tenon_tensor_read(tensor.Pointer, (IntPtr)start, room));
        }
    }

    /// <summary>The same into a new array.</summary>
    public T[] ToArray<T>() where T : unmanaged
    {
        using Lease tensor = LeaseTensor();
        var elements = new T[CountOf<T>(tensor.Pointer)];
        CopyTo<T>(elements);
        return elements;
    }

    /// <summary>The same into a new value on the host, for any type of number.</summary>
    public OrtValue CopyToHost()
    {
        using Lease tensor = LeaseTensor();
        OrtTensorTypeAndShapeInfo info = GetTensorTypeAndShape();
        using OrtValue copy = CreateAllocatedTensorValue(
            OrtAllocator.DefaultInstance, info.ElementDataType, info.Shape);
        using Lease target = copy.Lease();
        nint bytes = Native.tenon_tensor_bytes(target.Pointer);
        Native.Check(
            Native.tenon_tensor_read(tensor.Pointer, (IntPtr)HostData(target.Pointer), bytes));
        return copy.Share();
    }

    /// <summary>Overwrites all the elements, wherever they lie. It waits for a GPU.</summary>
    public void CopyFrom<T>(ReadOnlySpan<T> source) where T : unmanaged
    {
        using Lease tensor = LeaseTensor();
        CountOf<T>(tensor.Pointer);
        fixed (T* start = source)
        {
            nint size = (nint)source.Length * sizeof(T);
            Native.Check(Native.tenon_tensor_write(tensor.Pointer, (IntPtr)start, size));
        }
    }

    /// <summary>Where a tensor on a WebGPU device lies, until the value is disposed.</summary>
    public (IntPtr Buffer, ulong Offset, ulong Bytes) GetWebGPUBuffer()
    {
        using Lease tensor = LeaseTensor();
        var range = new Native.WebGpuBuffer { Size = sizeof(Native.WebGpuBuffer) };
        Native.Check(Native.tenon_webgpu_get_buffer(tensor.Pointer, &range));
        KeepUntilDisposed(tensor);
        return (range.Buffer, range.Offset, range.Bytes);
    }

    /// <summary>Where a tensor on a CUDA card lies, until the value is disposed.</summary>
    public IntPtr GetCudaPointer()
    {
        using Lease tensor = LeaseTensor();
        Native.Check(Native.tenon_cuda_get_pointer(tensor.Pointer, out IntPtr pointer));
        KeepUntilDisposed(tensor);
        return pointer;
    }

    /// <summary>Frees or unpins the memory once nothing else uses it.</summary>
    public void Dispose()
    {
        if (Interlocked.Exchange(ref _isDisposed, 1) == 0)
        {
            _tensor.Release();
        }
        _lent?.Dispose();
    }

    /// <summary>Another value over the same tensor, with a life of its own.</summary>
    internal OrtValue Share() => new(Keepable.Retain());

    internal Lease Lease() => Tensor.Lease();

    internal void MoveToManagedMemory() => Tensor.MoveToManagedMemory();

    // The caller gets a reference that the collector tracks. Inlined, it might stay a bare address
    // past the end of the caller's lease, after which the array may move.
    [MethodImpl(MethodImplOptions.NoInlining)]
    private static Span<T> SpanAt<T>(void* data, int length) where T : unmanaged =>
        new(data, length);

    private static void* HostData(IntPtr tensor) =>
        Native.tenon_tensor_context(tensor) == IntPtr.Zero
            ? (void*)Native.tenon_tensor_data(tensor)
            : throw new InvalidOperationException(
                "the tensor is on a GPU (read it with CopyTo, ToArray or CopyToHost)");

    private static int CountOf<T>(IntPtr tensor)
    {
        TensorElementType type = Native.tenon_tensor_type(tensor);
        return type == ElementTypes.Of<T>()
            ? checked((int)Native.tenon_tensor_count(tensor))
            : throw new InvalidOperationException($"the tensor holds {type}, not {typeof(T).Name}");
    }

    private void KeepUntilDisposed(Lease tensor)
    {
        var lent = TensorHandle.Retain(tensor.Pointer);
        lent.KeepUntilDisposed();
        if (Interlocked.CompareExchange(ref _lent, lent, null) != null || _isDisposed != 0)
        {
            lent.Dispose();
        }
    }

    private Lease LeaseTensor() => LeaseKind(Native.Kind.Tensor, "tensor");

    private Lease LeaseKind(Native.Kind kind, string name)
    {
        Lease lease = Lease();
        if (Native.tenon_tensor_kind(lease.Pointer) != kind)
        {
            lease.Dispose();
            throw new InvalidOperationException($"the value is not a {name}");
        }
        return lease;
    }
}
