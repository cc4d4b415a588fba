// What ONNX Runtime's options offer and Tenon lacks. A program that names it compiles, and throws
// only if it comes to use it.
using System.Diagnostics.CodeAnalysis;

namespace Tenon;

[SuppressMessage("Performance", "CA1822", Justification = "They are called on an instance.")]
public sealed partial class SessionOptions
{
    // The configuration entries that promise a file. Each is off when it is "" or "0".
    private static readonly string[] RefusedEntries =
    [
        "ep.context_enable",
        "session.collect_node_memory_stats_to_file",
        "session.debug_layout_transformation",
    ];

    /// <summary>Always "". Setting a path throws, since Tenon's plans are no ONNX models.</summary>
    public string OptimizedModelFilePath
    {
        get => "";
        set => _ = string.IsNullOrEmpty(value)
            ? value
            : throw Refusal("Tenon writes no optimised model: leave OptimizedModelFilePath empty");
    }

    /// <summary>Throws: Tenon does not read the denotations of dimensions.</summary>
    public void AddFreeDimensionOverride(string dimDenotation, long dimValue) =>
        throw Refusal("Tenon reads no denotations: use AddFreeDimensionOverrideByName");

    /// <summary>Throws: Tenon has no custom operators.</summary>
    public void RegisterCustomOpLibrary(string libraryPath) =>
        throw Refusal($"Tenon has no custom operators, so it cannot load {libraryPath}");

    /// <summary>Throws, for the same reason.</summary>
    public void RegisterOrtExtensions() => RegisterCustomOpLibrary("ONNX Runtime's extensions");

    /// <summary>Throws <see cref="ErrorCode.Unavailable"/>.</summary>
    public void AppendExecutionProvider_DML(int deviceId = 0) => throw Missing("DirectML");

    /// <summary>Throws <see cref="ErrorCode.Unavailable"/>.</summary>
    public void AppendExecutionProvider_CoreML(CoreMLFlags coremlFlags = default) =>
        throw Missing("Core ML");

    /// <summary>Throws <see cref="ErrorCode.Unavailable"/>.</summary>
    public void AppendExecutionProvider_Nnapi(NnapiFlags nnapiFlags = default) =>
        throw Missing("NNAPI");

    /// <summary>Throws <see cref="ErrorCode.Unavailable"/>.</summary>
    public void AppendExecutionProvider_OpenVINO(string deviceId = "") => throw Missing("OpenVINO");

    /// <summary>Throws <see cref="ErrorCode.Unavailable"/>.</summary>
    public void AppendExecutionProvider_Dnnl(int useArena = 1) => throw Missing("oneDNN");

    /// <summary>Throws <see cref="ErrorCode.Unavailable"/>.</summary>
    public void AppendExecutionProvider_ROCm(int deviceId = 0) => throw Missing("ROCm");

    /// <summary>Throws <see cref="ErrorCode.Unavailable"/>.</summary>
    public void AppendExecutionProvider_MIGraphX(int deviceId = 0) => throw Missing("MIGraphX");

    private static OnnxRuntimeException Refusal(string message) =>
        new(ErrorCode.NotImplemented, message);

    private static OnnxRuntimeException Missing(string provider) => new(
        ErrorCode.Unavailable,
        $"Tenon has no provider for {provider}: AppendExecutionProvider_WebGPU runs on any GPU");
}

/// <summary>ONNX Runtime's settings for Core ML, which Tenon lacks.</summary>
[Flags]
[SuppressMessage("Naming", "CA1711", Justification = "It is ONNX Runtime's name.")]
public enum CoreMLFlags : uint
{
    /// <summary>The defaults.</summary>
    COREML_FLAG_USE_NONE = 0,
    /// <summary>Only the CPU.</summary>
    COREML_FLAG_USE_CPU_ONLY = 1,
    /// <summary>Subgraphs too.</summary>
    COREML_FLAG_ENABLE_ON_SUBGRAPH = 2,
    /// <summary>Only with a Neural Engine.</summary>
    COREML_FLAG_ONLY_ENABLE_DEVICE_WITH_ANE = 4,
    /// <summary>Only fixed shapes.</summary>
    COREML_FLAG_ONLY_ALLOW_STATIC_INPUT_SHAPES = 8,
    /// <summary>The newer format of models.</summary>
    COREML_FLAG_CREATE_MLPROGRAM = 16,
    /// <summary>No Neural Engine.</summary>
    COREML_FLAG_USE_CPU_AND_GPU = 32,
}

/// <summary>ONNX Runtime's settings for NNAPI, which Tenon lacks.</summary>
[Flags]
[SuppressMessage("Naming", "CA1711", Justification = "It is ONNX Runtime's name.")]
public enum NnapiFlags
{
    /// <summary>The defaults.</summary>
    NNAPI_FLAG_USE_NONE = 0,
    /// <summary>16-bit floats.</summary>
    NNAPI_FLAG_USE_FP16 = 1,
    /// <summary>Channels first.</summary>
    NNAPI_FLAG_USE_NCHW = 2,
    /// <summary>Never the CPU.</summary>
    NNAPI_FLAG_CPU_DISABLED = 4,
    /// <summary>Only the CPU.</summary>
    NNAPI_FLAG_CPU_ONLY = 8,
}
