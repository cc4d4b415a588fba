// Names for the places where a tensor can lie.
using System.Text;
using Tenon.Interop;

namespace Tenon;

/// <summary>A kind of memory. The device is that of the session with which it is used.</summary>
public sealed class OrtMemoryInfo : IDisposable
{
    /// <summary>The name of host memory, in UTF-8.</summary>
    public static readonly byte[] allocatorCPU = Encoding.UTF8.GetBytes("Cpu");

    /// <summary>The name of a CUDA card's memory, in UTF-8.</summary>
    public static readonly byte[] allocatorCUDA = Encoding.UTF8.GetBytes("Cuda");

    /// <summary>Another name for host memory, in UTF-8.</summary>
    public static readonly byte[] allocatorCUDA_PINNED = Encoding.UTF8.GetBytes("CudaPinned");

    /// <summary>Memory by name: "Cpu", "Cuda" or "WebGPU". The two types have no effect.</summary>
    public OrtMemoryInfo(
        string allocatorName,
        OrtAllocatorType allocatorType = default,
        int deviceId = 0,
        OrtMemType memoryType = default)
    {
        Name = Native.NotNull(allocatorName, nameof(allocatorName));
        Id = deviceId;
        Provider = Name.ToLowerInvariant() switch
        {
            "webgpu_buffer" => "webgpu",
            "cudapinned" => "cpu",
            var other => other,
        };
    }

    /// <summary>The same with a name in UTF-8.</summary>
    public OrtMemoryInfo(
        byte[] allocatorName, OrtAllocatorType allocatorType, int deviceId, OrtMemType memoryType)
        : this(Encoding.UTF8.GetString(allocatorName), allocatorType, deviceId, memoryType)
    {
    }

    /// <summary>Host memory.</summary>
    public static OrtMemoryInfo DefaultInstance { get; } = new("Cpu");

    /// <summary>The memory of a CUDA card.</summary>
    public static OrtMemoryInfo Cuda { get; } = new("Cuda");

    /// <summary>The buffers of a WebGPU device.</summary>
    public static OrtMemoryInfo WebGPU { get; } = new("WebGPU");

    /// <summary>The name that it was made with.</summary>
    public string Name { get; }

    /// <summary>The card's number, which counts only where there is no session.</summary>
    public int Id { get; }

    internal string Provider { get; }

    internal bool IsHost => Provider == DefaultInstance.Provider;

    /// <summary>Does nothing, since it holds no native object.</summary>
    public void Dispose()
    {
    }
}

/// <summary>ONNX Runtime's kinds of allocator, which Tenon does not tell apart.</summary>
public enum OrtAllocatorType
{
    /// <summary>Straight from the device.</summary>
    DeviceAllocator = 0,
    /// <summary>From a pool.</summary>
    ArenaAllocator = 1,
}

/// <summary>ONNX Runtime's memory types, which Tenon does not tell apart.</summary>
public enum OrtMemType
{
    /// <summary>Host memory that a provider reads.</summary>
    CpuInput = -2,
    /// <summary>Host memory that a provider writes.</summary>
    CpuOutput = -1,
    /// <summary>The same.</summary>
    Cpu = CpuOutput,
    /// <summary>The provider's own memory.</summary>
    Default = 0,
}
