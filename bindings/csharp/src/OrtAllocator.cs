// Where new tensors are made.
using Tenon.Interop;

namespace Tenon;

/// <summary>The host's memory, or that of a session's device. Its values may outlive it.</summary>
public sealed class OrtAllocator : IDisposable
{
    /// <summary>An allocator of one of the session's kinds of memory.</summary>
    /// <exception cref="ArgumentException">The session has no such provider.</exception>
    public OrtAllocator(InferenceSession session, OrtMemoryInfo memInfo)
    {
        using Lease alive = Native.NotNull(session, nameof(session)).Handle.Lease();
        Info = Native.NotNull(memInfo, nameof(memInfo));
        Context = Info.IsHost ? null : ContextHandle.Retain(session.FindContext(Info.Provider));
    }

    private OrtAllocator() => Info = OrtMemoryInfo.DefaultInstance;

    /// <summary>The allocator of host memory.</summary>
    public static OrtAllocator DefaultInstance { get; } = new();

    /// <summary>Its kind of memory.</summary>
    public OrtMemoryInfo Info { get; }

    internal ContextHandle? Context { get; }

    /// <summary>Lets go of the device.</summary>
    public void Dispose() => Context?.Dispose();
}
