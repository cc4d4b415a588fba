// A loaded model, and the ways to run it.
using System.Diagnostics;
using Tenon.Interop;

namespace Tenon;

/// <summary>
/// A model, ready on its providers. Several threads may run it at once, and disposing it lets the
/// runs that have begun finish.
/// </summary>
public sealed partial class InferenceSession : IDisposable
{
    private readonly List<(string Provider, IntPtr Context)> _contexts = [];

    /// <summary>Loads a model's file.</summary>
    /// <exception cref="OnnxRuntimeException">The file is no model that Tenon can run.</exception>
    public InferenceSession(string modelPath, SessionOptions? options = null)
        : this(Native.Whole(modelPath, nameof(modelPath)), null, options)
    {
    }

    /// <summary>Copies a model's bytes.</summary>
    /// <exception cref="OnnxRuntimeException">They are no model that Tenon can run.</exception>
    public InferenceSession(byte[] model, SessionOptions? options = null)
        : this(null, Native.NotNull(model, nameof(model)), options)
    {
    }

    /// <summary>Loads a model's file. The container has no effect.</summary>
    public InferenceSession(
        string modelPath,
        SessionOptions? options,
        PrePackedWeightsContainer? prepackedWeightsContainer) : this(modelPath, options)
    {
    }

    /// <summary>Copies a model's bytes. The container has no effect.</summary>
    public InferenceSession(
        byte[] model,
        SessionOptions? options,
        PrePackedWeightsContainer? prepackedWeightsContainer) : this(model, options)
    {
    }

    private InferenceSession(string? path, byte[]? model, SessionOptions? options)
    {
        Log.Start();
        using SessionOptions? defaults = options == null ? new SessionOptions() : null;
        options ??= defaults!;
        Handle = options.CreateSession(path, model);
        try
        {
            using Lease session = Handle.Lease();
            unsafe
            {
                (InputNames, InputMetadata) = Describe(
                    session, Native.tenon_session_input_count, Native.tenon_session_get_input);
                (OutputNames, OutputMetadata) = Describe(
                    session, Native.tenon_session_output_count, Native.tenon_session_get_output);
                (_, OverridableInitializerMetadata) = Describe(
                    session,
                    Native.tenon_session_overridable_count,
                    Native.tenon_session_get_overridable);
            }
            ModelMetadata = new ModelMetadata(session.Pointer);
            ListContexts(session.Pointer);
            Providers = [.. _contexts.Select(entry => entry.Provider)];
            if (options.EnableProfiling)
            {
                Handle.Profiler = new Profiler(options.ProfileOutputPathPrefix);
                Native.Check(Native.tenon_session_set_profiler(
                    session.Pointer, Handle.Profiler.Callback, IntPtr.Zero));
            }
        }
        catch
        {
            Handle.Dispose();
            throw;
        }
    }

    private unsafe delegate ErrorCode PortGetter(
        IntPtr session, nint index, Native.ValueInfo* info);

    /// <summary>The names of the inputs, in the model's order.</summary>
    public IReadOnlyList<string> InputNames { get; }

    /// <summary>The names of the outputs, in the model's order.</summary>
    public IReadOnlyList<string> OutputNames { get; }

    /// <summary>The declared type of each input.</summary>
    public IReadOnlyDictionary<string, NodeMetadata> InputMetadata { get; }

    /// <summary>The declared type of each output.</summary>
    public IReadOnlyDictionary<string, NodeMetadata> OutputMetadata { get; }

    /// <summary>The initializers that a run may override, as if they were inputs.</summary>
    public IReadOnlyDictionary<string, NodeMetadata> OverridableInitializerMetadata { get; }

    /// <summary>The descriptive fields of the model's file.</summary>
    public ModelMetadata ModelMetadata { get; }

    /// <summary>The providers in use, in order of preference, such as "webgpu" and "cpu".</summary>
    public IReadOnlyList<string> Providers { get; }

    internal SessionHandle Handle { get; }

    /// <summary>Runs the model, and gives the outputs that are named, in host memory.</summary>
    /// <exception cref="OnnxRuntimeException">An input is wrong, or the run failed.</exception>
    public IDisposableReadOnlyCollection<OrtValue> Run(
        RunOptions? runOptions,
        IReadOnlyCollection<string> inputNames,
        IReadOnlyCollection<OrtValue> inputValues,
        IReadOnlyCollection<string> outputNames)
    {
        using var call = new Call(Handle, inputNames, inputValues, outputNames);
        return new DisposableList<OrtValue>(call.Execute(runOptions)!);
    }

    /// <summary>Runs the model on inputs by name.</summary>
    public IDisposableReadOnlyCollection<OrtValue> Run(
        RunOptions? runOptions,
        IReadOnlyDictionary<string, OrtValue> inputs,
        IReadOnlyCollection<string> outputNames)
    {
        Native.NotNull(inputs, nameof(inputs));
        return Run(runOptions, inputs.Keys.ToArray(), inputs.Values.ToArray(), outputNames);
    }

    /// <summary>Runs the model, and writes the outputs into the values that are given.</summary>
    public void Run(
        RunOptions? runOptions,
        IReadOnlyCollection<string> inputNames,
        IReadOnlyCollection<OrtValue> inputValues,
        IReadOnlyCollection<string> outputNames,
        IReadOnlyCollection<OrtValue> outputValues)
    {
        using var call = new Call(Handle, inputNames, inputValues, outputNames, All(outputValues));
        call.Execute(runOptions);
    }

    /// <summary>
    /// Runs the model on a thread of the pool. The session and the values may be disposed as soon
    /// as this returns, but the inputs' memory must stay as it is until the task ends.
    /// </summary>
    public Task<IDisposableReadOnlyCollection<OrtValue>> RunAsync(
        RunOptions? runOptions,
        IReadOnlyCollection<string> inputNames,
        IReadOnlyCollection<OrtValue> inputValues,
        IReadOnlyCollection<string> outputNames,
        CancellationToken cancellationToken = default) =>
        Start<IDisposableReadOnlyCollection<OrtValue>>(
            new Call(Handle, inputNames, inputValues, outputNames),
            runOptions,
            made => new DisposableList<OrtValue>(made!),
            cancellationToken);

    /// <summary>The same, into the values that are given, which are the task's result.</summary>
    public Task<IReadOnlyCollection<OrtValue>> RunAsync(
        RunOptions? runOptions,
        IReadOnlyCollection<string> inputNames,
        IReadOnlyCollection<OrtValue> inputValues,
        IReadOnlyCollection<string> outputNames,
        IReadOnlyCollection<OrtValue> outputValues,
        CancellationToken cancellationToken = default) =>
        Start(
            new Call(Handle, inputNames, inputValues, outputNames, All(outputValues)),
            runOptions,
            _ => outputValues,
            cancellationToken);

    /// <summary>
    /// Puts a run's commands into a <c>WGPUCommandEncoder</c> that has no pass open, and waits for
    /// nothing. WebGPU must run the whole model, with no read-back midway.
    /// </summary>
    /// <exception cref="OnnxRuntimeException">It was refused, and nothing is recorded.</exception>
    public WebGPURecording RecordWebGPU(
        IntPtr encoder,
        IReadOnlyCollection<string> inputNames,
        IReadOnlyCollection<OrtValue> inputValues,
        IReadOnlyCollection<string> outputNames,
        IReadOnlyCollection<OrtValue> outputValues) =>
        Record(encoder, inputNames, inputValues, outputNames, outputValues, onlyIfPrepared: false)!;

    /// <summary>The same, but gives null rather than plan or compile.</summary>
    public WebGPURecording? RecordWebGPUIfPrepared(
        IntPtr encoder,
        IReadOnlyCollection<string> inputNames,
        IReadOnlyCollection<OrtValue> inputValues,
        IReadOnlyCollection<string> outputNames,
        IReadOnlyCollection<OrtValue> outputValues) =>
        Record(encoder, inputNames, inputValues, outputNames, outputValues, onlyIfPrepared: true);

    /// <summary>
    /// Plans and compiles for runs or recordings with values like these, on any thread. Give the
    /// outputs' values if the runs will have them, since a texture can call for another plan.
    /// </summary>
    public void Prepare(
        IReadOnlyCollection<string> inputNames,
        IReadOnlyCollection<OrtValue> inputValues,
        IReadOnlyCollection<string> outputNames,
        IReadOnlyCollection<OrtValue>? outputValues = null)
    {
        using var call = new Call(Handle, inputNames, inputValues, outputNames, outputValues);
        call.Prepare();
    }

    /// <summary>The same for <see cref="RunWithBinding"/>.</summary>
    public void PrepareWithBinding(OrtIoBinding ioBinding) =>
        Native.NotNull(ioBinding, nameof(ioBinding)).Prepare(this);

    /// <summary>Makes a set of inputs and outputs that may stay on a GPU.</summary>
    public OrtIoBinding CreateIoBinding()
    {
        using Lease alive = Handle.Lease();
        return new OrtIoBinding(this);
    }

    /// <summary>Runs the model on what is bound, and waits for it.</summary>
    public void RunWithBinding(RunOptions? runOptions, OrtIoBinding ioBinding) =>
        Native.NotNull(ioBinding, nameof(ioBinding)).Run(this, runOptions);

    /// <summary>The same, and gives <see cref="OrtIoBinding.GetOutputValues"/>.</summary>
    public IDisposableReadOnlyCollection<OrtValue> RunWithBoundResults(
        RunOptions? runOptions, OrtIoBinding ioBinding)
    {
        RunWithBinding(runOptions, ioBinding);
        return ioBinding.GetOutputValues();
    }

    /// <summary>A new reference to the context of one of <see cref="Providers"/>.</summary>
    public TenonContext GetContext(string provider)
    {
        using Lease alive = Handle.Lease();
        IntPtr context = FindContext(ProviderChoice.ShortName(provider));
        return new TenonContext(ContextHandle.Retain(context));
    }

    /// <summary>Stops profiling, and writes a trace for Chrome's and Perfetto's viewers.</summary>
    /// <returns>The file's path, or "" if there was no profile to stop.</returns>
    public string EndProfiling()
    {
        using Lease session = Handle.Lease();
        Native.Check(Native.tenon_session_set_profiler(session.Pointer, IntPtr.Zero, IntPtr.Zero));
        return Handle.Profiler?.Write() ?? "";
    }

    /// <summary>
    /// Frees the session once its runs have ended, and writes a profile that was not ended. Its
    /// outputs stay valid.
    /// </summary>
    public void Dispose()
    {
        Handle.Dispose();
        try
        {
            Handle.Profiler?.Write();
        }
        catch (Exception error) when (error is IOException or UnauthorizedAccessException)
        {
            Trace.TraceWarning("Tenon: the profile is lost: {0}", error.Message);
        }
    }

    internal void WaitForCard()
    {
        using Lease session = Handle.Lease();
        SessionHandle.WaitForCard(session.Pointer);
    }

    /// <summary>The pointer is good while the session is.</summary>
    internal IntPtr FindContext(string provider)
    {
        int index = _contexts.FindIndex(entry => entry.Provider == provider);
        return index >= 0
            ? _contexts[index].Context
            : throw new ArgumentException(
                $"the session has no provider {provider}, only {string.Join(", ", Providers)}");
    }

    private static IReadOnlyCollection<OrtValue> All(IReadOnlyCollection<OrtValue> outputValues) =>
        Native.NotNull(outputValues, nameof(outputValues)).Any(value => value == null)
            ? throw new ArgumentException("an output's value is null", nameof(outputValues))
            : outputValues;

    private static async Task<T> Start<T>(
        Call call, RunOptions? options, Func<OrtValue?[], T> result, CancellationToken token)
    {
        using (call)
        {
            Task<OrtValue?[]> run = Task.Run(() => call.Execute(options, token), token);
            return result(await run.ConfigureAwait(false));
        }
    }

    private static unsafe (string[], Dictionary<string, NodeMetadata>) Describe(
        Lease session, Func<IntPtr, nint> count, PortGetter get)
    {
        var names = new string[count(session.Pointer)];
        var types = new Dictionary<string, NodeMetadata>();
        for (int index = 0; index < names.Length; index++)
        {
            var info = new Native.ValueInfo { Size = sizeof(Native.ValueInfo) };
            Native.Check(get(session.Pointer, index, &info));
            names[index] = Native.Text(info.Name);
            types[names[index]] = new NodeMetadata(info);
        }
        return (names, types);
    }

    private WebGPURecording? Record(
        IntPtr encoder,
        IReadOnlyCollection<string> inputNames,
        IReadOnlyCollection<OrtValue> inputValues,
        IReadOnlyCollection<string> outputNames,
        IReadOnlyCollection<OrtValue> outputValues,
        bool onlyIfPrepared)
    {
        Native.NotNull(inputValues, nameof(inputValues));
        foreach (OrtValue? value in inputValues.Concat(All(outputValues)))
        {
            value?.Share().Dispose(); // refuses a value over a span, which the run might outlive
        }
        var call = new Call(Handle, inputNames, inputValues, outputNames, outputValues);
        IntPtr? run = null;
        try
        {
            run = call.Record(encoder, onlyIfPrepared);
            return run == null ? null : new WebGPURecording(new RunHandle(run.Value, call));
        }
        finally
        {
            if (run == null)
            {
                call.Dispose();
            }
        }
    }

    private void ListContexts(IntPtr session)
    {
        IntPtr context;
        while ((context = Native.tenon_session_context(session, _contexts.Count)) != IntPtr.Zero)
        {
            _contexts.Add((TenonContext.ProviderOf(context), context));
        }
    }
}
