// The providers and settings that a session is made with.
using Tenon.Interop;

namespace Tenon;

/// <summary>
/// A node goes to the first appended provider that takes it, and else to the CPU. With none
/// appended, a session takes the best real GPU and then the CPU.
/// </summary>
public sealed partial class SessionOptions : IDisposable
{
    private const string Cuda = "cuda";
    private const string TensorRT = "tensorrt";

    private static readonly ProviderChoice Cpu = new("cpu");

    // Every session needs the CPU for its shapes, so those made from these options share its
    // threads. The handle also stands for the options: using them after Dispose fails on it.
    private readonly ContextHandle _host = Cpu.Open();
    private readonly List<Entry> _providers = [];
    private readonly Dictionary<string, long> _dimensions = [];
    private readonly Dictionary<string, OrtValue> _initializers = [];
    private string? _folder;
    private volatile bool _isLoadCancelled;

    /// <summary>The threads for work on the CPU; 0 or less uses every core.</summary>
    public int IntraOpNumThreads { get; set; }

    /// <summary>Makes a run fail unless the first provider takes every node.</summary>
    public bool Strict { get; set; }

    /// <summary>
    /// The bytes that a run's tensors may take at once; 0 means 16 GiB, or less on a small machine.
    /// </summary>
    public ulong MemoryLimit { get; set; }

    /// <summary>The iterations that all of a run's loops may take; 0 means a million.</summary>
    public ulong LoopLimit { get; set; }

    /// <summary>
    /// The opset to run a model as, if its own is later than Tenon knows; 0 refuses such a model.
    /// </summary>
    public int AssumedOpset { get; set; }

    /// <summary>
    /// With <c>Float16</c>, WebGPU's matrix units round the operands of a float32 model's products.
    /// </summary>
    public TensorElementType Precision { get; set; } = TensorElementType.Float;

    /// <summary>Times each kernel until <see cref="InferenceSession.EndProfiling"/>.</summary>
    public bool EnableProfiling { get; set; }

    /// <summary>The start of the profile's path. A time, a number and ".json" follow.</summary>
    public string ProfileOutputPathPrefix { get; set; } = "tenon_profile_";

    /// <summary>Whether they have been disposed.</summary>
    public bool IsClosed => _host.IsClosed;

    /// <summary>The same.</summary>
    public bool IsInvalid => IsClosed;

    /// <summary>Options with TensorRT, then CUDA, then the CPU.</summary>
    /// <exception cref="OnnxRuntimeException">One is unavailable; nothing is left.</exception>
    public static SessionOptions MakeSessionOptionWithTensorrtProvider(int deviceId = 0) =>
        Make(options =>
        {
            options.AppendExecutionProvider_Tensorrt(deviceId);
            options.AppendExecutionProvider_CUDA(deviceId);
        });

    /// <summary>The same with settings. CUDA gets the card, and those named "cuda.*".</summary>
    /// <exception cref="OnnxRuntimeException">One is unavailable; nothing is left.</exception>
    public static SessionOptions MakeSessionOptionWithTensorrtProvider(
        OrtTensorRTProviderOptions trtProviderOptions) =>
        Make(options =>
        {
            options.AppendExecutionProvider_Tensorrt(trtProviderOptions);
            options.AppendExecutionProvider(Cuda, ProviderChoice.ForCuda(trtProviderOptions));
        });

    /// <summary>Options with CUDA, then the CPU.</summary>
    /// <exception cref="OnnxRuntimeException">CUDA is unavailable; nothing is left.</exception>
    public static SessionOptions MakeSessionOptionWithCudaProvider(int deviceId = 0) =>
        Make(options => options.AppendExecutionProvider_CUDA(deviceId));

    /// <summary>The same with settings.</summary>
    /// <exception cref="OnnxRuntimeException">CUDA is unavailable; nothing is left.</exception>
    public static SessionOptions MakeSessionOptionWithCudaProvider(
        OrtCUDAProviderOptions cudaProviderOptions) =>
        Make(options => options.AppendExecutionProvider_CUDA(cudaProviderOptions));

    /// <summary>Appends TensorRT on a card. It must be the first provider.</summary>
    /// <exception cref="OnnxRuntimeException">It is unavailable, for the reason given.</exception>
    public void AppendExecutionProvider_Tensorrt(int deviceId = 0) =>
        AppendExecutionProvider(TensorRT, ProviderChoice.OnDevice(deviceId));

    /// <summary>The same with settings.</summary>
    /// <exception cref="OnnxRuntimeException">It is unavailable, for the reason given.</exception>
    public void AppendExecutionProvider_Tensorrt(OrtTensorRTProviderOptions trtProviderOptions) =>
        AppendExecutionProvider(
            TensorRT, Native.NotNull(trtProviderOptions, nameof(trtProviderOptions)).Settings);

    /// <summary>Appends CUDA on a card.</summary>
    /// <exception cref="OnnxRuntimeException">It is unavailable, for the reason given.</exception>
    public void AppendExecutionProvider_CUDA(int deviceId = 0) =>
        AppendExecutionProvider(Cuda, ProviderChoice.OnDevice(deviceId));

    /// <summary>The same with settings.</summary>
    /// <exception cref="OnnxRuntimeException">It is unavailable, for the reason given.</exception>
    public void AppendExecutionProvider_CUDA(OrtCUDAProviderOptions cudaProviderOptions) =>
        AppendExecutionProvider(
            Cuda, Native.NotNull(cudaProviderOptions, nameof(cudaProviderOptions)).Settings);

    /// <summary>Appends WebGPU, even if its only adapter is a software one.</summary>
    /// <exception cref="OnnxRuntimeException">It is unavailable, for the reason given.</exception>
    public void AppendExecutionProvider_WebGPU(
        IReadOnlyDictionary<string, string>? providerOptions = null) =>
        AppendExecutionProvider("webgpu", providerOptions);

    /// <summary>Appends the CPU.</summary>
    /// <param name="useArena">Has no effect: Tenon always plans its memory.</param>
    public void AppendExecutionProvider_CPU(int useArena = 1) => AppendExecutionProvider(Cpu.Name);

    /// <summary>Appends a provider by its name, and opens its device.</summary>
    /// <param name="providerName">Such as "webgpu", "WebGPU" or "WebGpuExecutionProvider".</param>
    /// <param name="providerOptions">Its settings, such as "power" or "webgpu.power".</param>
    /// <exception cref="OnnxRuntimeException">It is unavailable, for the reason given.</exception>
    public void AppendExecutionProvider(
        string providerName, IReadOnlyDictionary<string, string>? providerOptions = null)
    {
        var choice = new ProviderChoice(providerName, providerOptions);
        Append(choice.Name, choice, () => choice.Open(IntraOpNumThreads));
    }

    /// <summary>Appends a context, such as one on the host's device or stream.</summary>
    public void AppendExecutionProvider(TenonContext context)
    {
        using Lease lease = Native.NotNull(context, nameof(context)).Handle.Lease();
        Append(context.Provider, null, () => ContextHandle.Retain(lease.Pointer));
    }

    /// <summary>Fixes one of the model's named dimensions.</summary>
    public void AddFreeDimensionOverrideByName(string dimName, long dimValue)
    {
        lock (_providers)
        {
            using Lease alive = Alive();
            _dimensions[Native.Whole(dimName, nameof(dimName))] = dimValue;
        }
    }

    /// <summary>
    /// Replaces the model's initializer of that name, type and shape. A session copies the tensor.
    /// </summary>
    public void AddInitializer(string name, OrtValue ortValue)
    {
        lock (_providers)
        {
            using Lease alive = Alive();
            if (_initializers.ContainsKey(Native.Whole(name, nameof(name))))
            {
                throw new ArgumentException($"\"{name}\" is added already", nameof(name));
            }
            _initializers[name] = Native.NotNull(ortValue, nameof(ortValue)).Share();
        }
    }

    /// <summary>While it is set, no session starts to load with these options.</summary>
    public void SetLoadCancellationFlag(bool value) => _isLoadCancelled = value;

    /// <summary>
    /// "session.disable_cpu_ep_fallback" sets <see cref="Strict"/>, and
    /// "session.model_external_initializers_file_folder_path" says where a model's bytes have their
    /// external data. A key that promises a file throws, and the others have no effect.
    /// </summary>
    public void AddSessionConfigEntry(string configKey, string configValue)
    {
        using Lease alive = Alive();
        if (configKey == "session.disable_cpu_ep_fallback")
        {
            Strict = configValue == "1";
        }
        else if (configKey == "session.model_external_initializers_file_folder_path")
        {
            _folder = configValue == "" ? null : configValue;
        }
        else if (RefusedEntries.Contains(configKey) && configValue is not ("" or "0"))
        {
            throw Refusal($"Tenon writes no file for the entry {configKey}");
        }
    }

    /// <summary>Lets go of the providers. Sessions made from the options stay usable.</summary>
    public void Dispose()
    {
        lock (_providers)
        {
            _providers.ForEach(entry => entry.Context.Dispose());
            _providers.Clear();
            foreach (OrtValue value in _initializers.Values)
            {
                value.Dispose();
            }
            _host.Dispose();
        }
    }

    /// <summary>Creates a session from a path, or from bytes if the path is null.</summary>
    internal unsafe SessionHandle CreateSession(string? path, ReadOnlySpan<byte> model)
    {
        if (_isLoadCancelled)
        {
            throw new OnnxRuntimeException(ErrorCode.Cancelled, "the load was cancelled");
        }
        using var holdings = new Holdings();
        Native.Binding[] initializers = Initializers(holdings);
        (string names, IntPtr[] contexts, Native.ContextOptions shared) = Providers(holdings);
        Native.Dim[] dimensions = Dimensions(holdings);
        fixed (IntPtr* contextArray = contexts)
        fixed (Native.Dim* dimensionArray = dimensions)
        fixed (Native.Binding* initializerArray = initializers)
        fixed (byte* bytes = model)
        {
            var options = new Native.SessionOptions
            {
                Size = sizeof(Native.SessionOptions),
                Providers = names.Length == 0 ? IntPtr.Zero : holdings.Hold(names, nameof(names)),
                Contexts = contextArray,
                ContextCount = contexts.Length,
                ContextOptions = &shared,
                Strict = Convert.ToByte(Strict),
                CopyBytes = Convert.ToByte(path == null),
                Dims = dimensionArray,
                DimCount = dimensions.Length,
                MemoryLimit = MemoryLimit,
                LoopLimit = LoopLimit,
                AssumedOpset = AssumedOpset,
                Precision = Precision,
                Folder = _folder != null ? holdings.Hold(_folder, "configValue") : default,
                Initializers = initializerArray,
                InitializerCount = initializers.Length,
            };
            IntPtr session;
            Native.Check(path == null
                ? Native.tenon_session_create_from_bytes(
                    (IntPtr)bytes, model.Length, &options, out session)
                : Native.tenon_session_create(path, &options, out session));
            return new SessionHandle(session);
        }
    }

    // Every factory goes through here, so that none leaves half-made options to the finaliser.
    private static SessionOptions Make(Action<SessionOptions> appendDevices)
    {
        var options = new SessionOptions();
        try
        {
            appendDevices(options);
            options.AppendExecutionProvider_CPU();
            return options;
        }
        catch
        {
            options.Dispose();
            throw;
        }
    }

    private Lease Alive() =>
        _host.IsClosed ? throw new ObjectDisposedException(nameof(SessionOptions)) : _host.Lease();

    private void Append(string name, ProviderChoice? choice, Func<ContextHandle> open)
    {
        lock (_providers)
        {
            using Lease alive = Alive();
            // Ported programs often append the CPU after a factory has.
            if (name != Cpu.Name && _providers.Exists(entry => entry.Name == name))
            {
                throw new InvalidOperationException($"provider {name} is appended already");
            }
            _providers.Add(new Entry(name, choice, open()));
        }
    }

    private (string, IntPtr[], Native.ContextOptions) Providers(Holdings holdings)
    {
        lock (_providers)
        {
            using Lease alive = Alive();
            var contexts = new List<IntPtr>();
            ProviderChoice shared = Cpu;
            foreach (Entry entry in _providers)
            {
                if (entry.Choice?.Name == TensorRT)
                {
                    // The session opens it anew, to stand on the CUDA context of this list.
                    shared = entry.Choice;
                    continue;
                }
                // The number of threads may have changed since; if not, this is the same context.
                using ContextHandle? current = entry.Choice?.Open(IntraOpNumThreads);
                contexts.Add(holdings.Hold(current ?? entry.Context));
            }
            IEnumerable<string> names = _providers.Select(entry => entry.Name).Append(Cpu.Name);
            string list = _providers.Count == 0 ? "" : string.Join(",", names.Distinct());
            return (list, [.. contexts], shared.ToNative(holdings, IntraOpNumThreads));
        }
    }

    private Native.Dim[] Dimensions(Holdings holdings)
    {
        lock (_providers)
        {
            return [.. _dimensions.Select(pair => new Native.Dim
            {
                Name = holdings.Hold(pair.Key, "dimName"),
                Size = pair.Value,
            })];
        }
    }

    private Native.Binding[] Initializers(Holdings holdings)
    {
        lock (_providers)
        {
            using Lease alive = Alive();
            return [.. _initializers.Select(pair => new Native.Binding
            {
                Name = holdings.Hold(pair.Key, "name"),
                Tensor = holdings.Hold(pair.Value.Lease()),
            })];
        }
    }

    private readonly struct Entry(string name, ProviderChoice? choice, ContextHandle context)
    {
        public string Name => name;

        public ProviderChoice? Choice => choice;

        public ContextHandle Context => context;
    }
}
