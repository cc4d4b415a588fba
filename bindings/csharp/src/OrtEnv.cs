// Facts about the native library.
using Tenon.Interop;

namespace Tenon;

/// <summary>The native library as a whole. It needs no setting up.</summary>
[System.Diagnostics.CodeAnalysis.SuppressMessage(
    "Performance", "CA1822", Justification = "ONNX Runtime's callers use an instance.")]
public sealed class OrtEnv
{
    private static readonly OrtEnv Shared = new();

    private OrtEnv()
    {
    }

    /// <summary>The one instance.</summary>
    public static OrtEnv Instance() => Shared;

    /// <summary>The version of the library that is loaded, such as "0.1.0".</summary>
    public string GetVersionString() => Native.Text(Native.tenon_version());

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
