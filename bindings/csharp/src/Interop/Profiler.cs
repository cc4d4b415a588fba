// Gathers the kernel times of a session's runs into a trace in ONNX Runtime's format.
using System.Diagnostics;
using System.Runtime.InteropServices;
using System.Text;
using static System.FormattableString;

namespace Tenon.Interop;

internal sealed unsafe class Profiler
{
    private const double NanosecondsPerMicrosecond = 1e3;
    private const double MicrosecondsPerMillisecond = 1e3;

    // A run starts and ends on one thread, which is where the callback comes.
    [ThreadStatic]
    private static double _runStart;
    private static int _traceCount;

    private readonly Stopwatch _clock = Stopwatch.StartNew();
    private readonly List<string> _events = [];
    private readonly Native.ProfilerCallback _callback;
    private readonly string _path;
    private readonly string _fullPath;
    private bool _isWritten;

    public Profiler(string prefix)
    {
        int number = Interlocked.Increment(ref _traceCount);
        _path = Invariant($"{prefix}{DateTime.Now:yyyy-MM-dd_HH-mm-ss-fff}_{number}.json");
        _fullPath = Path.GetFullPath(_path);
        _callback = Record;
    }

    public IntPtr Callback => Marshal.GetFunctionPointerForDelegate(_callback);

    private double Now => _clock.Elapsed.TotalMilliseconds * MicrosecondsPerMillisecond;

    public void NoteStart() => _runStart = Now;

    /// <summary>Gives the path, or "" if the trace has been written before.</summary>
    public string Write()
    {
        lock (_events)
        {
            if (_isWritten)
            {
                return "";
            }
            File.WriteAllText(_fullPath, $"[\n{string.Join(",\n", _events)}\n]\n");
            _events.Clear();
            _isWritten = true;
        }
        return _path;
    }

    private static string Quote(string text)
    {
        var quoted = new StringBuilder("\"");
        foreach (char letter in text)
        {
            bool isPlain = letter >= ' ' && letter != '"' && letter != '\\';
            _ = isPlain ? quoted.Append(letter) : quoted.Append(Invariant($"\\u{(int)letter:x4}"));
        }
        return quoted.Append('"').ToString();
    }

    private static string Event(string kind, string name, double start, double span, string args) =>
        $"{{\"cat\":\"{kind}\",\"name\":{Quote(name)},\"ph\":\"X\",\"pid\":1,"
            + Invariant($"\"tid\":{Environment.CurrentManagedThreadId},\"ts\":{start:F3},")
            + Invariant($"\"dur\":{span:F3},\"args\":{{{args}}}}}");

    // A fused kernel goes by its first node's name, and by all of its operators.
    private static string Event(Native.ProfileRecord record)
    {
        string kernel = Native.Text(record.Kernel);
        string[] nodes = Native.Texts(record.NodeNames, (int)record.NodeCount);
        string[] operators = Native.Texts(record.OpTypes, (int)record.NodeCount);
        string provider = ProviderChoice.LongName(Native.Text(record.Provider));
        return Event(
            "Node",
            $"{Array.Find(nodes, node => node.Length > 0) ?? kernel}_kernel_time",
            _runStart + record.StartNs / NanosecondsPerMicrosecond,
            (Math.Max(record.EndNs, record.StartNs) - record.StartNs) / NanosecondsPerMicrosecond,
            $"\"op_name\":{Quote(string.Join("+", operators))},\"provider\":{Quote(provider)},"
                + $"\"kernel\":{Quote(kernel)},"
                + $"\"nodes\":[{string.Join(",", nodes.Select(Quote))}]");
    }

    private void Record(IntPtr user, IntPtr profile)
    {
        string run = Event("Session", "model_run", _runStart, Now - _runStart, "");
        lock (_events)
        {
            for (nint index = 0; index < Native.tenon_profile_count(profile); index++)
            {
                _events.Add(Event(*Native.tenon_profile_get(profile, index)));
            }
            _events.Add(run);
        }
    }
}
