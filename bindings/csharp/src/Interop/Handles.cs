// Ownership of native objects. Every use takes a lease, so a Dispose on another thread only marks
// the handle, and the object goes when its last lease ends.
using System.Diagnostics.CodeAnalysis;
using System.Runtime.InteropServices;

namespace Tenon.Interop;

internal abstract class NativeHandle : SafeHandle
{
    private readonly string _owner;
    private volatile bool _isDisposed;

    protected NativeHandle(IntPtr pointer, string owner) : base(IntPtr.Zero, ownsHandle: true)
    {
        _owner = owner;
        SetHandle(pointer);
    }

    public override bool IsInvalid => handle == IntPtr.Zero;

    public Lease Lease()
    {
        // SafeHandle itself admits new users for as long as an old one remains.
        if (_isDisposed)
        {
            throw new ObjectDisposedException(_owner);
        }
        bool isAdded = false;
        DangerousAddRef(ref isAdded);
        return new Lease(this);
    }

    /// <summary>
    /// For an object whose raw pointers the program has taken. The collector cannot see who uses
    /// those, so from now on only disposal frees it.
    /// </summary>
    [SuppressMessage("Usage", "CA1816", Justification = "The finaliser is what must not run.")]
    public void KeepUntilDisposed() => GC.SuppressFinalize(this);

    protected override void Dispose(bool disposing)
    {
        _isDisposed = true;
        base.Dispose(disposing);
    }
}

/// <summary>Keeps a native object alive. Dispose it exactly once.</summary>
internal readonly struct Lease(NativeHandle handle) : IDisposable
{
    public IntPtr Pointer => handle.DangerousGetHandle();

    public void Dispose() => handle.DangerousRelease();
}

/// <summary>The leases and C strings that one call or one object needs.</summary>
internal sealed class Holdings : IDisposable
{
    private readonly List<Lease> _leases = [];
    private readonly List<IntPtr> _texts = [];

    public IntPtr Hold(NativeHandle handle) => Hold(handle.Lease());

    /// <summary>Takes over the lease.</summary>
    public IntPtr Hold(Lease lease)
    {
        _leases.Add(lease);
        return lease.Pointer;
    }

    public IntPtr Hold(string text, string parameter)
    {
        _texts.Add(Marshal.StringToCoTaskMemUTF8(Native.Whole(text, parameter)));
        return _texts[^1];
    }

    public void Dispose()
    {
        _leases.ForEach(lease => lease.Dispose());
        _leases.Clear();
        _texts.ForEach(Marshal.FreeCoTaskMem);
        _texts.Clear();
    }
}

internal sealed class ContextHandle(IntPtr context) : NativeHandle(context, nameof(TenonContext))
{
    public static ContextHandle Retain(IntPtr context)
    {
        Native.tenon_context_retain(context);
        return new ContextHandle(context);
    }

    protected override bool ReleaseHandle()
    {
        Native.tenon_context_release(handle);
        return true;
    }
}

internal sealed class SessionHandle(IntPtr session)
    : NativeHandle(session, nameof(InferenceSession))
{
    /// <summary>Here, so that its callback lives as long as any run.</summary>
    public Profiler? Profiler { get; set; }

    /// <summary>Waits for all work on the CUDA card of a leased session, if it has one.</summary>
    public static void WaitForCard(IntPtr session)
    {
        IntPtr context;
        for (int at = 0; (context = Native.tenon_session_context(session, at)) != IntPtr.Zero; at++)
        {
            if (TenonContext.ProviderOf(context) == OrtMemoryInfo.Cuda.Provider)
            {
                Native.Check(Native.tenon_cuda_synchronize(context));
            }
        }
    }

    protected override bool ReleaseHandle()
    {
        Native.tenon_session_release(handle);
        return true;
    }
}

/// <summary>A recorded run. It takes over the call, which holds its session and tensors.</summary>
internal sealed class RunHandle(IntPtr run, Call call) : NativeHandle(run, nameof(WebGPURecording))
{
    protected override bool ReleaseHandle()
    {
        Native.tenon_run_release(handle);
        call.Dispose();
        return true;
    }
}

internal sealed class TensorHandle(IntPtr tensor) : NativeHandle(tensor, nameof(OrtValue))
{
    private static readonly Native.TensorSetReleaseCallback Callback = LetGo;
    private static readonly IntPtr CallbackAddress =
        Marshal.GetFunctionPointerForDelegate(Callback);

    public static TensorHandle Retain(IntPtr tensor)
    {
        Native.tenon_tensor_retain(tensor);
        return new TensorHandle(tensor);
    }

    /// <summary>
    /// A tensor over host memory. It disposes <paramref name="backing"/>, which keeps that memory
    /// in place, when it goes or cannot be made.
    /// </summary>
    public static unsafe TensorHandle Wrap(
        TensorElementType type, ReadOnlySpan<long> shape, void* data, IDisposable? backing)
    {
        IntPtr made;
        try
        {
            fixed (long* sizes = shape)
            {
                Native.Check(
                    Native.tenon_tensor_wrap(type, sizes, shape.Length, (IntPtr)data, out made));
            }
        }
        catch
        {
            backing?.Dispose();
            throw;
        }
        if (backing != null)
        {
            Native.Check(Native.tenon_tensor_set_release(
                made, CallbackAddress, GCHandle.ToIntPtr(GCHandle.Alloc(backing))));
        }
        return new TensorHandle(made);
    }

    protected override bool ReleaseHandle()
    {
        Native.tenon_tensor_release(handle);
        return true;
    }

    private static void LetGo(IntPtr user)
    {
        var root = GCHandle.FromIntPtr(user);
        var backing = (IDisposable)root.Target!;
        root.Free();
        Log.Shield(backing, static pin => pin.Dispose());
    }
}
