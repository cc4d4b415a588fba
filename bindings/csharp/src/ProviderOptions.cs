// ONNX Runtime's classes for the settings of the NVIDIA providers, which appending checks.
using Tenon.Interop;

namespace Tenon;

/// <summary>Settings for CUDA, such as "device_id" and "use_tf32".</summary>
public sealed class OrtCUDAProviderOptions : IDisposable
{
    internal ProviderSettings Settings { get; } = [];

    /// <summary>Adds settings, and replaces those with the same names.</summary>
    public void UpdateOptions(IReadOnlyDictionary<string, string> providerOptions) =>
        Settings.Update(providerOptions);

    /// <summary>Does nothing, since the settings hold no native object.</summary>
    public void Dispose()
    {
    }
}

/// <summary>Settings for TensorRT, such as "device_id" and "trt_engine_cache_path".</summary>
public sealed class OrtTensorRTProviderOptions : IDisposable
{
    internal ProviderSettings Settings { get; } = [];

    /// <summary>Adds settings, and replaces those with the same names.</summary>
    public void UpdateOptions(IReadOnlyDictionary<string, string> providerOptions) =>
        Settings.Update(providerOptions);

    /// <summary>Does nothing, since the settings hold no native object.</summary>
    public void Dispose()
    {
    }
}

internal sealed class ProviderSettings : Dictionary<string, string>
{
    public void Update(IReadOnlyDictionary<string, string> providerOptions)
    {
        foreach ((string key, string value) in
            Native.NotNull(providerOptions, nameof(providerOptions)))
        {
            this[key] = value;
        }
    }
}
