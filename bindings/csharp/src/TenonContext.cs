// One provider on one device: Tenon's own, or the host application's.
using System.Runtime.ExceptionServices;
using System.Runtime.InteropServices;
using Tenon.Interop;

namespace Tenon;

/// <summary>
/// A provider on a device. Options, sessions and values keep their own references to it.
/// </summary>
public sealed unsafe class TenonContext : IDisposable
{
    internal TenonContext(ContextHandle handle)
    {
        Handle = handle;
        Native.ContextInfo info = Info;
        Provider = Native.Text(info.Provider);
        DeviceName = Native.Text(info.Device);
        IsSoftware = info.IsSoftware != 0;
    }

    /// <summary>The provider's name, such as "webgpu".</summary>
    public string Provider { get; }

    /// <summary>The name of the card or the processor.</summary>
    public string DeviceName { get; }

    /// <summary>Whether it is a GPU emulated on the CPU.</summary>
    public bool IsSoftware { get; }

    /// <summary>The device memory that is held now, weights included.</summary>
    public long DeviceBytes => (long)Info.DeviceBytes;

    /// <summary>The tensor data moved to the device so far.</summary>
    public long UploadedBytes => (long)Info.UploadedBytes;

    /// <summary>The tensor data moved from the device so far.</summary>
    public long DownloadedBytes => (long)Info.DownloadedBytes;

    internal ContextHandle Handle { get; }

    private Native.ContextInfo Info
    {
        get
        {
            using Lease context = Handle.Lease();
            return InfoOf(context.Pointer);
        }
    }

    /// <summary>The context that sessions with this provider and these options share.</summary>
    /// <remarks>
    /// For WebGPU, the option <c>implementation</c> is <c>native</c> unless it is given, so that
    /// the context has handles to give out.
    /// </remarks>
    /// <exception cref="OnnxRuntimeException">The provider is unavailable.</exception>
    public static TenonContext Open(
        string provider, IReadOnlyDictionary<string, string>? options = null)
    {
        var choice = new ProviderChoice(provider, options);
        if (choice.Name == "webgpu" && !choice.Settings.Contains("webgpu.implementation="))
        {
            var native = options?.ToDictionary(pair => pair.Key, pair => pair.Value) ?? [];
            native["implementation"] = "native";
            choice = new ProviderChoice(provider, native);
        }
        return new(choice.Open());
    }

    /// <summary>A context on the host's WebGPU device, which retains each handle.</summary>
    /// <param name="handles">The handles of the standard <c>webgpu.h</c>.</param>
    /// <param name="lookup">
    /// Gives the function with a name such as "wgpuDeviceCreateBuffer", from the implementation
    /// that made the handles, or zero if it has none. It is not kept.
    /// </param>
    /// <param name="options">The provider's settings.</param>
    public static TenonContext ImportWebGPU(
        (IntPtr Instance, IntPtr Adapter, IntPtr Device, IntPtr Queue) handles,
        Func<string, IntPtr> lookup,
        IReadOnlyDictionary<string, string>? options = null)
    {
        var finder = new Finder(Native.NotNull(lookup, nameof(lookup)));
        Native.WebGpuDeviceLookupCallback callback = finder.Find;
        var device = new Native.WebGpuDevice
        {
            Size = sizeof(Native.WebGpuDevice),
            Instance = handles.Instance,
            Adapter = handles.Adapter,
            Device = handles.Device,
            Queue = handles.Queue,
            Lookup = Marshal.GetFunctionPointerForDelegate(callback),
        };
        using var holdings = new Holdings();
        Native.ContextOptions settings = new ProviderChoice("webgpu", options).ToNative(holdings);
        ErrorCode status = Native.tenon_webgpu_import(&device, &settings, out IntPtr context);
        GC.KeepAlive(callback);
        if (finder.Failure != null)
        {
            Native.tenon_context_release(context);
            finder.Failure.Throw();
        }
        Native.Check(status);
        return new TenonContext(new ContextHandle(context));
    }

    /// <summary>
    /// A context that puts all its work on the host's CUDA stream. Both handles must outlive it and
    /// all that is made from it.
    /// </summary>
    /// <param name="stream">A <c>CUstream</c> or <c>cudaStream_t</c>; zero for the default.</param>
    /// <param name="cudaContext">A <c>CUcontext</c>; zero for this thread's current one.</param>
    /// <param name="options">The provider's settings.</param>
    public static TenonContext ImportCuda(
        IntPtr stream,
        IntPtr cudaContext = default,
        IReadOnlyDictionary<string, string>? options = null)
    {
        var device = new Native.CudaDevice
        {
            Size = sizeof(Native.CudaDevice),
            Context = cudaContext,
            Stream = stream,
        };
        using var holdings = new Holdings();
        Native.ContextOptions settings = new ProviderChoice("cuda", options).ToNative(holdings);
        Native.Check(Native.tenon_cuda_import(&device, &settings, out IntPtr context));
        return new TenonContext(new ContextHandle(context));
    }

    /// <summary>The handles of a WebGPU context, good until it is disposed.</summary>
    public (IntPtr Instance, IntPtr Adapter, IntPtr Device, IntPtr Queue) GetWebGPUHandles()
    {
        using Lease context = Handle.Lease();
        var device = new Native.WebGpuDevice { Size = sizeof(Native.WebGpuDevice) };
        Native.Check(Native.tenon_webgpu_get_device(context.Pointer, &device));
        Handle.KeepUntilDisposed();
        return (device.Instance, device.Adapter, device.Device, device.Queue);
    }

    /// <summary>A CUDA context's handles. Work on the stream keeps its order with runs.</summary>
    public (IntPtr Stream, IntPtr Context) GetCudaHandles()
    {
        using Lease context = Handle.Lease();
        var device = new Native.CudaDevice { Size = sizeof(Native.CudaDevice) };
        Native.Check(Native.tenon_cuda_get_device(context.Pointer, &device));
        Handle.KeepUntilDisposed();
        return (device.Stream, device.Context);
    }

    /// <summary>Gives up this reference. The device closes with its last user.</summary>
    public void Dispose() => Handle.Dispose();

    internal static string ProviderOf(IntPtr context) => Native.Text(InfoOf(context).Provider);

    private static Native.ContextInfo InfoOf(IntPtr context)
    {
        var info = new Native.ContextInfo { Size = sizeof(Native.ContextInfo) };
        Native.Check(Native.tenon_context_get_info(context, &info));
        return info;
    }

    // An exception that unwound through C would end the process, so it is kept for later.
    private sealed class Finder(Func<string, IntPtr> lookup)
    {
        public ExceptionDispatchInfo? Failure { get; private set; }

        public IntPtr Find(IntPtr user, IntPtr name)
        {
            try
            {
                return lookup(Native.Text(name));
            }
            catch (Exception error)
            {
                Failure ??= ExceptionDispatchInfo.Capture(error);
                return IntPtr.Zero;
            }
        }
    }
}
