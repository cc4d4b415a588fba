// The failures that the native library reports.
namespace Tenon;

/// <summary>The kind of a failure. The numbers are those of <c>tenon_status</c>.</summary>
public enum ErrorCode
{
    /// <summary>No failure.</summary>
    Ok = 0,
    /// <summary><see cref="RunOptions.OnlyIfPrepared"/> refused the run.</summary>
    NotPrepared = 1,
    /// <summary>The caller passed something wrong, such as an input's shape.</summary>
    InvalidArgument = 2,
    /// <summary>A file cannot be read.</summary>
    NoSuchFile = 3,
    /// <summary>The bytes are not a valid ONNX model.</summary>
    InvalidGraph = 4,
    /// <summary>The model is valid, but these providers cannot run it.</summary>
    NotImplemented = 5,
    /// <summary>A provider's library or device is missing.</summary>
    Unavailable = 6,
    /// <summary>Host or device memory ran out.</summary>
    OutOfMemory = 7,
    /// <summary>The device was lost, or it refused a command.</summary>
    DeviceError = 8,
    /// <summary><see cref="RunOptions.Terminate"/> ended the run.</summary>
    Cancelled = 9,
}

/// <summary>A failure in the native library, whose message says what to do next.</summary>
public sealed class OnnxRuntimeException : Exception
{
    internal OnnxRuntimeException(ErrorCode code, string message) : base(message) => Code = code;

    /// <summary>The kind of the failure.</summary>
    public ErrorCode Code { get; }
}
