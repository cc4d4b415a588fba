// Hands on the library's messages, such as that nodes left a provider.
using System.Diagnostics;
using System.Runtime.InteropServices;

namespace Tenon.Interop;

internal static class Log
{
    // The two count their levels from opposite ends.
    private const int ErrorLevel = (int)OrtLoggingLevel.ORT_LOGGING_LEVEL_ERROR;

    private static readonly Native.LoggerCallback Callback = (_, level, message) => Shield(
        Native.Text(message),
        text => (Listener ?? WriteTrace)((OrtLoggingLevel)(ErrorLevel - (int)level), text));

    private static OrtLoggingLevel _level = OrtLoggingLevel.ORT_LOGGING_LEVEL_WARNING;

    /// <summary>If null, messages go to System.Diagnostics.Trace.</summary>
    public static Action<OrtLoggingLevel, string>? Listener { get; set; }

    public static OrtLoggingLevel Level
    {
        get => _level;
        set
        {
            _level = value;
            Start();
        }
    }

    public static void Start() => Native.tenon_set_logger(
        Marshal.GetFunctionPointerForDelegate(Callback),
        IntPtr.Zero,
        (Native.LogLevel)Math.Clamp(ErrorLevel - (int)Level, 0, ErrorLevel));

    /// <summary>Runs the host's code inside a call from C, which no exception may cross.</summary>
    public static void Shield<T>(T argument, Action<T> action)
    {
        try
        {
            action(argument);
        }
        catch (Exception error)
        {
            Debugger.Log(0, nameof(Tenon), error.ToString());
        }
    }

    private static void WriteTrace(OrtLoggingLevel level, string text)
    {
        if (level >= OrtLoggingLevel.ORT_LOGGING_LEVEL_WARNING)
        {
            Trace.TraceWarning("Tenon: {0}", text);
        }
        else
        {
            Trace.TraceInformation("Tenon: {0}", text);
        }
    }
}
