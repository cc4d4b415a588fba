// The options that tune ONNX Runtime, so that the programs that set them still compile.
namespace Tenon;

public sealed partial class SessionOptions
{
    /// <summary>Has no effect: Tenon always optimises.</summary>
    public GraphOptimizationLevel GraphOptimizationLevel { get; set; } =
        GraphOptimizationLevel.ORT_ENABLE_ALL;

    /// <summary>Has no effect: Tenon runs one kernel at a time.</summary>
    public ExecutionMode ExecutionMode { get; set; }

    /// <summary>Has no effect, for the same reason.</summary>
    public int InterOpNumThreads { get; set; }

    /// <summary>Has no effect: Tenon always plans its memory.</summary>
    public bool EnableMemoryPattern { get; set; } = true;

    /// <summary>Has no effect, for the same reason.</summary>
    public bool EnableCpuMemArena { get; set; } = true;

    /// <summary>Has no effect: <see cref="OrtEnv.EnvLogLevel"/> holds for all sessions.</summary>
    public OrtLoggingLevel LogSeverityLevel { get; set; } =
        OrtLoggingLevel.ORT_LOGGING_LEVEL_WARNING;

    /// <summary>Has no effect, for the same reason.</summary>
    public int LogVerbosityLevel { get; set; }

    /// <summary>Has no effect: messages do not name their session.</summary>
    public string LogId { get; set; } = "";

    /// <summary>Has no effect: sessions with the same number of threads share them.</summary>
    public void DisablePerSessionThreads()
    {
    }
}

/// <summary>Has no effect: each session packs its own weights.</summary>
public sealed class PrePackedWeightsContainer : IDisposable
{
    /// <summary>Does nothing, since it holds no native object.</summary>
    public void Dispose()
    {
    }
}

/// <summary>ONNX Runtime's levels, which Tenon accepts and ignores.</summary>
public enum GraphOptimizationLevel
{
    /// <summary>None.</summary>
    ORT_DISABLE_ALL = 0,
    /// <summary>Basic rewrites.</summary>
    ORT_ENABLE_BASIC = 1,
    /// <summary>Fusions too.</summary>
    ORT_ENABLE_EXTENDED = 2,
    /// <summary>Changes of layout too.</summary>
    ORT_ENABLE_LAYOUT = 3,
    /// <summary>All, which is what Tenon does.</summary>
    ORT_ENABLE_ALL = 99,
}

/// <summary>ONNX Runtime's modes, which Tenon accepts and ignores.</summary>
public enum ExecutionMode
{
    /// <summary>One node at a time.</summary>
    ORT_SEQUENTIAL = 0,
    /// <summary>Several at once.</summary>
    ORT_PARALLEL = 1,
}

/// <summary>ONNX Runtime's severities of messages.</summary>
public enum OrtLoggingLevel
{
    /// <summary>Everything.</summary>
    ORT_LOGGING_LEVEL_VERBOSE = 0,
    /// <summary>Progress.</summary>
    ORT_LOGGING_LEVEL_INFO = 1,
    /// <summary>Warnings.</summary>
    ORT_LOGGING_LEVEL_WARNING = 2,
    /// <summary>Errors.</summary>
    ORT_LOGGING_LEVEL_ERROR = 3,
    /// <summary>Fatal errors.</summary>
    ORT_LOGGING_LEVEL_FATAL = 4,
}
