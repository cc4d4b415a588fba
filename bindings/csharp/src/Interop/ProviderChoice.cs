// A provider's name and options, turned from ONNX Runtime's spelling into the C API's.
using System.Globalization;

namespace Tenon.Interop;

internal sealed class ProviderChoice
{
    /// <summary>ONNX Runtime's spellings, in its order of preference.</summary>
    public static readonly string[] Spellings = ["Tensorrt", "CUDA", "WebGpu", "CPU"];

    private const string Suffix = "ExecutionProvider";

    private static readonly Dictionary<string, string> Synonyms = new()
    {
        ["device_id"] = "device",
        ["use_tf32"] = "tf32",
        ["trt_engine_cache_path"] = "cache",
    };

    // These only tune ONNX Runtime.
    private static readonly HashSet<string> Ignored =
    [
        "arena_extend_strategy",
        "cudnn_conv1d_pad_to_nc1d",
        "cudnn_conv_algo_search",
        "cudnn_conv_use_max_workspace",
        "do_copy_in_default_stream",
        "enable_cuda_graph",
        "gpu_mem_limit",
        "prefer_nhwc",
        "trt_builder_optimization_level",
        "trt_engine_cache_enable",
        "trt_fp16_enable",
        "trt_max_workspace_size",
        "trt_timing_cache_enable",
        "trt_timing_cache_path",
        "use_arena",
    ];

    public ProviderChoice(string name, IReadOnlyDictionary<string, string>? options = null)
    {
        bool hasSuffix = Native.Whole(name, nameof(name))
            .EndsWith(Suffix, StringComparison.OrdinalIgnoreCase);
        Name = (hasSuffix ? name[..^Suffix.Length] : name).ToLowerInvariant();
        // The text decides which sessions share a device, so the same meaning gives the same text.
        IEnumerable<string> settings = (options ?? Enumerable.Empty<KeyValuePair<string, string>>())
            .Where(pair => !Ignored.Contains(pair.Key))
            .Select(pair => Setting(pair.Key, pair.Value))
            .Where(text => text != $"{Name}.device=0");
        Settings = string.Join(",", settings.OrderBy(text => text, StringComparer.Ordinal));
    }

    public string Name { get; }

    public string Settings { get; }

    public static string LongName(string name) =>
        Array.Find(Spellings, known => known.Equals(name, StringComparison.OrdinalIgnoreCase))
            + Suffix;

    public static Dictionary<string, string> OnDevice(int deviceId) => deviceId < 0
        ? throw new ArgumentOutOfRangeException(nameof(deviceId), "cards count from 0")
        : new() { ["device"] = deviceId.ToString(CultureInfo.InvariantCulture) };

    /// <summary>The settings of the CUDA provider that stands under TensorRT.</summary>
    public static Dictionary<string, string> ForCuda(OrtTensorRTProviderOptions tensorRT)
    {
        var settings = new Dictionary<string, string>();
        foreach ((string key, string value) in tensorRT.Settings)
        {
            bool isCard = key is "device_id" or "device" or "tensorrt.device";
            if (isCard || key.StartsWith("cuda.", StringComparison.Ordinal))
            {
                settings[isCard ? "cuda.device" : key] = value;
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

    private string Setting(string key, string value)
    {
        if (key.Contains(',') || key.Contains('=') || value == null || value.Contains(','))
        {
            throw new ArgumentException($"the option \"{key}\" needs a value, and no commas");
        }
        value = bool.TryParse(value, out bool flag) ? (flag ? "1" : "0") : value;
        key = Synonyms.GetValueOrDefault(key, key);
        return key.Contains('.') ? $"{key}={value}" : $"{Name}.{key}={value}";
    }
}
