// A provider's name and options, which the library turns from ONNX Runtime's spelling into its own.
using System.Globalization;
using System.Text;

namespace Tenon.Interop;

internal sealed class ProviderChoice
{
    public ProviderChoice(string name, IReadOnlyDictionary<string, string>? options = null)
    {
        Name = ShortName(name);
        using var holdings = new Holdings();
        Settings = Translate(options?.Select(pair => new Native.OrtOption
        {
            Key = holdings.Hold(pair.Key, nameof(options)),
            Value = pair.Value == null ? IntPtr.Zero : holdings.Hold(pair.Value, nameof(options)),
        }).ToArray() ?? []);
    }

    /// <summary>ONNX Runtime's names, in its order of preference.</summary>
    public static IEnumerable<string> LongNames => Enumerable.Range(0, int.MaxValue)
        .Select(index => Native.Text(Native.tenon_ort_provider_name(index)))
        .TakeWhile(name => name.Length > 0);

    public string Name { get; }

    public string Settings { get; }

    /// <summary>An unknown name stays as it is, and is refused where it is used.</summary>
    public static string ShortName(string name)
    {
        IntPtr found = Native.tenon_ort_find_provider(Native.Whole(name, nameof(name)));
        return found == IntPtr.Zero ? name : Native.Text(found);
    }

    public static string LongName(string name) =>
        LongNames.First(known => ShortName(known) == name);

    public static Dictionary<string, string> OnDevice(int deviceId) => deviceId < 0
        ? throw new ArgumentOutOfRangeException(nameof(deviceId), "cards count from 0")
        : new() { ["device"] = deviceId.ToString(CultureInfo.InvariantCulture) };

    /// <summary>The settings of the CUDA provider that stands under TensorRT.</summary>
    public static Dictionary<string, string> ForCuda(OrtTensorRTProviderOptions tensorRT)
    {
        var settings = new Dictionary<string, string>();
        var choice = new ProviderChoice("tensorrt", tensorRT.Settings);
        foreach (string item in choice.Settings.Split(','))
        {
            string[] pair = item.Split('=', 2);
            string key = pair[0] == "tensorrt.device" ? "cuda.device" : pair[0];
            if (key.StartsWith("cuda.", StringComparison.Ordinal))
            {
                settings[key] = pair[1];
            }
        }
        return settings;
    }

    public unsafe Native.ContextOptions ToNative(Holdings holdings, int threads = 0) => new()
    {
        Size = sizeof(Native.ContextOptions),
        Threads = Math.Max(threads, 0),
        Settings = holdings.Hold(Settings, "options"),
    };

    public unsafe ContextHandle Open(int threads = 0)
    {
        using var holdings = new Holdings();
        Native.ContextOptions options = ToNative(holdings, threads);
        Native.Check(Native.tenon_context_default(Name, &options, out IntPtr context));
        return new ContextHandle(context);
    }

    private unsafe string Translate(Native.OrtOption[] options)
    {
        fixed (Native.OrtOption* items = options)
        {
            nint length;
            ErrorCode status =
                Native.tenon_ort_settings(Name, items, options.Length, null, 0, &length);
            if (status == ErrorCode.InvalidArgument)
            {
                throw new ArgumentException(Native.Text(Native.tenon_last_error()));
            }
            Native.Check(status);
            fixed (byte* text = new byte[length + 1])
            {
                Native.Check(Native.tenon_ort_settings(
                    Name, items, options.Length, text, length + 1, &length));
                return Encoding.UTF8.GetString(text, (int)length);
            }
        }
    }
}
