// One run. It holds its session and tensors from the moment that it is asked for until it ends.
namespace Tenon.Interop;

internal sealed unsafe class Call : IDisposable
{
    private readonly Holdings _holdings = new();
    private readonly SessionHandle _owner;
    private readonly IntPtr _session;
    private readonly Native.Binding[] _inputs;
    private readonly Native.Binding[] _outputs;
    private readonly IntPtr[] _places;

    /// <summary>An output goes into its value, else to its place, else to the host.</summary>
    public Call(
        SessionHandle session,
        IReadOnlyCollection<string> inputNames,
        IReadOnlyCollection<OrtValue> inputValues,
        IReadOnlyCollection<string> outputNames,
        IReadOnlyCollection<OrtValue?>? outputValues = null,
        IntPtr[]? places = null)
    {
        try
        {
            _owner = session;
            _session = _holdings.Hold(session);
            _inputs = Bind(
                Native.NotNull(inputNames, nameof(inputNames)),
                Native.NotNull(inputValues, nameof(inputValues)));
            foreach (OrtValue? value in outputValues ?? [])
            {
                value?.MoveToManagedMemory(); // a span that is taken during the run sees its result
            }
            _outputs = Bind(Native.NotNull(outputNames, nameof(outputNames)), outputValues);
            _places = places ?? new IntPtr[_outputs.Length];
            if (_outputs.Length == 0)
            {
                throw new ArgumentException("a run needs at least one output", nameof(outputNames));
            }
        }
        catch
        {
            Dispose();
            throw;
        }
    }

    /// <summary>Gives the outputs that had no value, and null in place of the others.</summary>
    public OrtValue?[] Execute(RunOptions? options, CancellationToken token = default)
    {
        CancellationToken terminate = options?.Token ?? default;
        token.ThrowIfCancellationRequested();
        if (terminate.IsCancellationRequested)
        {
            throw new OnnxRuntimeException(ErrorCode.Cancelled, "RunOptions.Terminate is set");
        }
        _owner.Profiler?.NoteStart();
        IntPtr run = Start(encoder: null, options?.OnlyIfPrepared ?? false) ??
            throw new OnnxRuntimeException(
                ErrorCode.NotPrepared,
                "the session is not prepared for this run (call Prepare, and try again)");
        try
        {
            // Ending a registration waits for its callback, so none sees a released run.
            using CancellationTokenRegistration first = CancelOn(run, token);
            using CancellationTokenRegistration second = CancelOn(run, terminate);
            ErrorCode status = Native.tenon_run_wait(run);
            if (status == ErrorCode.Cancelled)
            {
                SessionHandle.WaitForCard(_session); // the caller may now free what kernels use
                token.ThrowIfCancellationRequested();
            }
            Native.Check(status);
            return Collect(run);
        }
        finally
        {
            Native.tenon_run_release(run);
        }
    }

    public void Prepare()
    {
        fixed (Native.Binding* inputs = _inputs, outputs = _outputs)
        fixed (IntPtr* places = _places)
        {
            Native.RunOptions options = Options(inputs, outputs, places);
            Native.Check(
                Native.tenon_session_prepare_run(_session, &options, IntPtr.Zero, IntPtr.Zero));
        }
    }

    /// <summary>Like <see cref="Start"/>. The run's commands are then in the encoder.</summary>
    public IntPtr? Record(IntPtr encoder, bool onlyIfPrepared)
    {
        _owner.Profiler?.NoteStart();
        return Start(encoder, onlyIfPrepared);
    }

    public void Dispose() => _holdings.Dispose();

    private static CancellationTokenRegistration CancelOn(IntPtr run, CancellationToken token) =>
        token.CanBeCanceled
            ? token.Register(static state => Native.tenon_run_cancel((IntPtr)state!), run)
            : default;

    private Native.Binding[] Bind(
        IReadOnlyCollection<string> names, IReadOnlyCollection<OrtValue?>? values)
    {
        if (values != null && values.Count != names.Count)
        {
            throw new ArgumentException($"there are {names.Count} names for {values.Count} values");
        }
        var bindings = new Native.Binding[names.Count];
        int index = 0;
        foreach (string name in names)
        {
            bindings[index++].Name = _holdings.Hold(name, nameof(names));
        }
        index = 0;
        foreach (OrtValue? value in values ?? [])
        {
            bindings[index++].Tensor = value == null ? IntPtr.Zero : _holdings.Hold(value.Lease());
        }
        return bindings;
    }

    private Native.RunOptions Options(
        Native.Binding* inputs, Native.Binding* outputs, IntPtr* places) => new()
        {
            Size = sizeof(Native.RunOptions),
            Inputs = inputs,
            InputCount = _inputs.Length,
            Outputs = outputs,
            OutputCount = _outputs.Length,
            OutputContexts = places,
        };

    /// <summary>Gives the native run, or null if it is refused for not being prepared.</summary>
    private IntPtr? Start(IntPtr? encoder, bool onlyIfPrepared)
    {
        fixed (Native.Binding* inputs = _inputs, outputs = _outputs)
        fixed (IntPtr* places = _places)
        {
            Native.RunOptions options = Options(inputs, outputs, places);
            options.OnlyIfPrepared = Convert.ToByte(onlyIfPrepared);
            IntPtr run;
            ErrorCode status = encoder is { } commands
                ? Native.tenon_webgpu_record(_session, commands, &options, out run)
                : Native.tenon_run_start(_session, &options, out run);
            if (status == ErrorCode.NotPrepared)
            {
                return null;
            }
            Native.Check(status);
            return run;
        }
    }

    private OrtValue?[] Collect(IntPtr run)
    {
        var values = new OrtValue?[_outputs.Length];
        for (int index = 0; index < values.Length; index++)
        {
            if (_outputs[index].Tensor == IntPtr.Zero)
            {
                IntPtr tensor = Native.tenon_run_output(run, index);
                values[index] = new OrtValue(TensorHandle.Retain(tensor), isAllocatedByTenon: true);
            }
        }
        return values;
    }
}
