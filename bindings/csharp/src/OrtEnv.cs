// Facts about the native library, and its messages.
using Tenon.Interop;

namespace Tenon;

/// <summary>The native library as a whole. It needs no setting up.</summary>
[System.Diagnostics.CodeAnalysis.SuppressMessage(
    "Performance", "CA1822", Justification = "ONNX Runtime's callers use an instance.")]
public sealed class OrtEnv : IDisposable
{
    private static readonly OrtEnv Shared = new();

    private OrtEnv()
    {
    }

    /// <summary>Whether the program has asked for the instance yet.</summary>
    public static bool IsCreated { get; private set; }

    /// <summary>The least severity of the messages that are passed on.</summary>
    public OrtLoggingLevel EnvLogLevel
    {
        get => Log.Level;
        set => Log.Level = value;
    }

    /// <summary>The one instance.</summary>
    public static OrtEnv Instance()
    {
        IsCreated = true;
        return Shared;
    }

    /// <summary>The same, with these settings for messages from now on.</summary>
    public static OrtEnv CreateInstanceWithOptions(ref EnvironmentCreationOptions options)
    {
        (DOrtLoggingFunction? function, string id) = (options.loggingFunction, options.logId ?? "");
        IntPtr user = options.loggingParam ?? default;
        Log.Listener = function == null
            ? null
            : (level, text) => function(user, level, nameof(Tenon), id, "", text);
        Log.Level = options.logLevel ?? OrtLoggingLevel.ORT_LOGGING_LEVEL_WARNING;
        return Instance();
    }

    /// <summary>Does nothing: Tenon has no telemetry.</summary>
    public void DisableTelemetryEvents()
    {
    }

    /// <summary>Does nothing, for the same reason.</summary>
    public void EnableTelemetryEvents()
    {
    }

    /// <summary>The version of the library that is loaded, such as "0.1.0".</summary>
    public string GetVersionString() => Native.Text(Native.tenon_version());

    /// <summary>Does nothing: the library stays loaded.</summary>
    public void Dispose()
    {
    }

    /// <summary>
    /// The providers that can be appended on this machine, best first, such as
    /// "WebGpuExecutionProvider". A software GPU follows the CPU. It opens each one to find out.
    /// </summary>
    public string[] GetAvailableProviders()
    {
        var found = new List<(string Name, bool IsSoftware)>();
        foreach (string name in ProviderChoice.LongNames)
        {
            try
            {
                using var context = new TenonContext(new ProviderChoice(name).Open());
                found.Add((name, context.IsSoftware));
            }
            catch (OnnxRuntimeException error) when (error.Code == ErrorCode.Unavailable)
            {
                // It stays off the list.
            }
        }
        return [.. found.OrderBy(entry => entry.IsSoftware).Select(entry => entry.Name)];
    }
}

/// <summary>Gets a message, on any thread. It must not call Tenon.</summary>
public delegate void DOrtLoggingFunction(
    IntPtr param,
    OrtLoggingLevel severity,
    string category,
    string logId,
    string codeLocation,
    string message);

/// <summary>The settings for <see cref="OrtEnv.CreateInstanceWithOptions"/>.</summary>
public struct EnvironmentCreationOptions
{
    /// <summary>Handed to the function.</summary>
    public string? logId { get; set; }

    /// <summary>The least severity; by default, warnings.</summary>
    public OrtLoggingLevel? logLevel { get; set; }

    /// <summary>Handed to the function.</summary>
    public IntPtr? loggingParam { get; set; }

    /// <summary>Gets the messages in place of <c>System.Diagnostics.Trace</c>.</summary>
    public DOrtLoggingFunction? loggingFunction { get; set; }
}
