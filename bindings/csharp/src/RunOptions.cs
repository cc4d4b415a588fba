// A way to end runs from another thread.
namespace Tenon;

/// <summary>Options that any number of runs may share.</summary>
public sealed class RunOptions : IDisposable
{
    private volatile CancellationTokenSource _source = new();

    /// <summary>While it is set, runs with these options fail at their next step.</summary>
    public bool Terminate
    {
        get => _source.IsCancellationRequested;
        set
        {
            if (value)
            {
                _source.Cancel();
            }
            else if (Terminate)
            {
                _source = new CancellationTokenSource();
            }
        }
    }

    /// <summary>
    /// While it is set, a run that would have to plan or compile first does nothing, and fails with
    /// <see cref="ErrorCode.NotPrepared"/>.
    /// </summary>
    public bool OnlyIfPrepared { get; set; }

    /// <summary>Has no effect: <see cref="OrtEnv.EnvLogLevel"/> holds for all runs.</summary>
    public OrtLoggingLevel LogSeverityLevel { get; set; } =
        OrtLoggingLevel.ORT_LOGGING_LEVEL_WARNING;

    /// <summary>Has no effect, for the same reason.</summary>
    public int LogVerbosityLevel { get; set; }

    /// <summary>Has no effect: messages do not name their run.</summary>
    public string LogId { get; set; } = "";

    /// <summary>Whether it has been disposed. It stays usable even so.</summary>
    public bool IsClosed { get; private set; }

    /// <summary>The same.</summary>
    public bool IsInvalid => IsClosed;

    internal CancellationToken Token => _source.Token;

    /// <summary>Has no effect: the entries tune ONNX Runtime's arenas and providers.</summary>
    [System.Diagnostics.CodeAnalysis.SuppressMessage(
        "Performance", "CA1822", Justification = "It is called on an instance.")]
    public void AddRunConfigEntry(string configKey, string configValue)
    {
    }

    /// <summary>Frees nothing, since the options hold no native object.</summary>
    public void Dispose() => IsClosed = true;
}
