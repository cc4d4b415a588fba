// Making tensors of numbers. None of these copies the caller's memory.
using System.Buffers;
using Tenon.Interop;

namespace Tenon;

public sealed unsafe partial class OrtValue
{
    /// <summary>A tensor over an array, which stays pinned while the value is in use.</summary>
    /// <exception cref="ArgumentException">The array is too short for the shape.</exception>
    public static OrtValue CreateTensorValueFromMemory<T>(T[] data, long[] shape)
        where T : unmanaged =>
        CreateTensorValueFromMemory<T>(
            OrtMemoryInfo.DefaultInstance, Native.NotNull(data, nameof(data)), shape);

    /// <summary>A tensor over host memory, which stays pinned while the value is in use.</summary>
    /// <exception cref="ArgumentException">The memory is too short for the shape.</exception>
    public static OrtValue CreateTensorValueFromMemory<T>(
        OrtMemoryInfo memoryInfo, Memory<T> memory, long[] shape) where T : unmanaged =>
        OverMemory(memoryInfo, memory, ElementTypes.Of<T>(), shape);

    /// <summary>
    /// A tensor over unmanaged memory of the host or of a CUDA card, which must outlive every use.
    /// A session whose CUDA provider has other settings than the card's number reads the latter by
    /// way of the host: for such a one, use <see cref="CreateFromCudaPointer"/>.
    /// </summary>
    public static OrtValue CreateTensorValueWithData(
        OrtMemoryInfo memInfo,
        TensorElementType elementType,
        long[] shape,
        IntPtr dataBufferPtr,
        long bufferLengthInBytes)
    {
        long bytes = dataBufferPtr == IntPtr.Zero ? 0 : bufferLengthInBytes;
        if (Native.NotNull(memInfo, nameof(memInfo)).Provider != OrtMemoryInfo.Cuda.Provider)
        {
            RequireHost(memInfo);
            return Wrap(elementType, shape, (void*)dataBufferPtr, bytes, null);
        }
        using var card = TenonContext.Open(memInfo.Provider, ProviderChoice.OnDevice(memInfo.Id));
        return Within(bytes, CreateFromCudaPointer(card, dataBufferPtr, elementType, shape));
    }

    /// <summary>
    /// Lends <paramref name="use"/> a tensor over a span, which may be on the stack. The value is
    /// then disposed, and this returns only when no run has it any more.
    /// </summary>
    public static TResult WithSpan<T, TResult>(
        Span<T> data, long[] shape, Func<OrtValue, TResult> use) where T : unmanaged
    {
        Native.NotNull(use, nameof(use));
        var end = new Signal();
        fixed (T* start = data)
        {
            OrtValue value = Wrap(
                ElementTypes.Of<T>(), shape, start, (long)data.Length * sizeof(T), end);
            value._isOverSpan = true;
            try
            {
                return use(value);
            }
            finally
            {
                value.Dispose();
                end.Wait();
            }
        }
    }

    /// <summary>A tensor that Tenon owns: zeroed on the host, and unset on a GPU.</summary>
    public static OrtValue CreateAllocatedTensorValue(
        OrtAllocator allocator, TensorElementType elementType, long[] shape)
    {
        using Lease? device = Native.NotNull(allocator, nameof(allocator)).Context?.Lease();
        fixed (long* sizes = Native.NotNull(shape, nameof(shape)))
        {
            IntPtr made;
            Native.Check(device is { Pointer: var context }
                ? Native.tenon_tensor_create_on(context, elementType, sizes, shape.Length, out made)
                : Native.tenon_tensor_create(elementType, sizes, shape.Length, out made));
            return new OrtValue(new TensorHandle(made), isAllocatedByTenon: true);
        }
    }

    /// <summary>
    /// A tensor over a <c>WGPUBuffer</c> of the context's device, to which it adds a reference. The
    /// buffer needs the usage Storage; also CopySrc to be read by the host.
    /// </summary>
    public static OrtValue CreateFromWebGPUBuffer(
        TenonContext context, IntPtr buffer, TensorElementType type, long[] shape, ulong offset = 0)
    {
        using Lease device = Native.NotNull(context, nameof(context)).Handle.Lease();
        var range = new Native.WebGpuBuffer
        {
            Size = sizeof(Native.WebGpuBuffer),
            Buffer = buffer,
            Offset = offset,
        };
        fixed (long* sizes = Native.NotNull(shape, nameof(shape)))
        {
            Native.Check(Native.tenon_webgpu_wrap_buffer(
                device.Pointer, &range, type, sizes, shape.Length, out IntPtr made));
            return new OrtValue(new TensorHandle(made));
        }
    }

    /// <summary>
    /// An image tensor over a <c>WGPUTexture</c> of the context's device, to which it adds a
    /// reference. Keep it between runs. An input needs the usage TextureBinding, and an output
    /// StorageBinding, RenderAttachment or CopyDst.
    /// </summary>
    public static OrtValue CreateFromWebGPUTexture(
        TenonContext context,
        IntPtr texture,
        TensorElementType type,
        long[] shape,
        WebGPUTextureOptions? options = null)
    {
        using var holdings = new Holdings();
        IntPtr device = holdings.Hold(Native.NotNull(context, nameof(context)).Handle);
        Native.WebGpuTexture image = (options ?? new()).ToNative(texture, holdings);
        fixed (long* sizes = Native.NotNull(shape, nameof(shape)))
        {
            Native.Check(Native.tenon_webgpu_wrap_texture(
                device, &image, type, sizes, shape.Length, out IntPtr made));
            return new OrtValue(new TensorHandle(made));
        }
    }

    /// <summary>
    /// A tensor over memory of the context's card. The address is aligned to 16 bytes, and has room
    /// for the tensor's bytes rounded up to 4.
    /// </summary>
    public static OrtValue CreateFromCudaPointer(
        TenonContext context, IntPtr address, TensorElementType type, long[] shape)
    {
        using Lease device = Native.NotNull(context, nameof(context)).Handle.Lease();
        fixed (long* sizes = Native.NotNull(shape, nameof(shape)))
        {
            Native.Check(Native.tenon_cuda_wrap(
                device.Pointer, address, type, sizes, shape.Length, out IntPtr made));
            return new OrtValue(new TensorHandle(made));
        }
    }

    /// <summary>Pins memory of numbers, of which the tensor may use `bytes` at most.</summary>
    internal static OrtValue OverMemory<T>(
        OrtMemoryInfo memoryInfo,
        Memory<T> memory,
        TensorElementType type,
        long[] shape,
        long bytes = long.MaxValue)
    {
        RequireHost(memoryInfo);
        long room = (long)memory.Length * Native.tenon_type_bits(ElementTypes.Of<T>()) / 8;
        MemoryHandle pin = memory.Pin();
        return Wrap(type, shape, pin.Pointer, Math.Min(room, bytes), pin);
    }

    private static void RequireHost(OrtMemoryInfo memoryInfo)
    {
        if (!Native.NotNull(memoryInfo, nameof(memoryInfo)).IsHost)
        {
            throw new ArgumentException(
                "for GPU memory, use CreateFromCudaPointer or CreateFromWebGPUBuffer");
        }
    }

    // Takes over `backing`, even if it fails.
    private static OrtValue Wrap(
        TensorElementType type, long[] shape, void* data, long bytes, IDisposable? backing)
    {
        if (shape == null)
        {
            backing?.Dispose();
            throw new ArgumentNullException(nameof(shape));
        }
        return Within(bytes, new OrtValue(TensorHandle.Wrap(type, shape, data, backing)));
    }

    // Takes over the value, which must not reach past the memory that it is over.
    private static OrtValue Within(long bytes, OrtValue value)
    {
        long needed = value.GetTensorSizeInBytes();
        if (needed <= bytes)
        {
            return value;
        }
        using (value)
        {
            string shape = string.Join(",", value.GetTensorTypeAndShape().Shape);
            throw new ArgumentException($"the shape [{shape}] needs {needed} bytes, not {bytes}");
        }
    }

    // Tells the lender of a span that its tensor is gone.
    private sealed class Signal : IDisposable
    {
        private readonly TaskCompletionSource<bool> _source = new();

        public void Wait() => _source.Task.Wait();

        public void Dispose() => _source.TrySetResult(true);
    }
}
