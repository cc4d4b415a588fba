// Hands the library's warnings, such as that nodes left a provider, to System.Diagnostics.Trace.
using System.Diagnostics;
using System.Runtime.InteropServices;

namespace Tenon.Interop;

internal static class Log
{
    private static readonly Native.LoggerCallback Callback = (_, _, message) =>
        Shield(Native.Text(message), static text => Trace.TraceWarning("Tenon: {0}", text));

    public static void Start() => Native.tenon_set_logger(
        Marshal.GetFunctionPointerForDelegate(Callback), IntPtr.Zero, Native.LogLevel.Warning);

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
}
