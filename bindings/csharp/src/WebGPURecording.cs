// A run that was recorded into the host's command encoder.
using Tenon.Interop;

namespace Tenon;

/// <summary>
/// A run whose commands lie in your encoder. It holds the memory that they write, so dispose it
/// only once you have submitted them or thrown them away. Use it on one thread at a time.
/// </summary>
public sealed class WebGPURecording : IDisposable
{
    private const ErrorCode Pending = (ErrorCode)1; // TENON_PENDING, which is no error

    private readonly RunHandle _run;

    internal WebGPURecording(RunHandle run) => _run = run;

    /// <summary>Says that you have submitted the commands.</summary>
    public void Submitted()
    {
        using Lease run = _run.Lease();
        Native.Check(Native.tenon_webgpu_submitted(run.Pointer));
    }

    /// <summary>Whether the run has ended, and any outputs on the host are there.</summary>
    public bool Poll()
    {
        using Lease run = _run.Lease();
        ErrorCode status = Native.tenon_run_poll(run.Pointer);
        Native.Check(status == Pending ? ErrorCode.Ok : status);
        return status == ErrorCode.Ok;
    }

    /// <summary>Waits for the end of a run that has been submitted.</summary>
    public void Wait()
    {
        using Lease run = _run.Lease();
        Native.Check(Native.tenon_run_wait(run.Pointer));
    }

    /// <summary>Lets go of the run. Commands that were submitted still take effect.</summary>
    public void Dispose() => _run.Dispose();
}
