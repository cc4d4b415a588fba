// Inputs and outputs that are set once, and may stay on a GPU between runs.
using Tenon.Interop;

namespace Tenon;

/// <summary>
/// The inputs and outputs for <see cref="InferenceSession.RunWithBinding"/>. It keeps its own
/// references to the values. Its calls take turns, so those of other threads wait for a run.
/// </summary>
public sealed class OrtIoBinding : IDisposable
{
    private readonly object _gate = new();
    private readonly InferenceSession _session;
    private readonly List<Slot> _inputs = [];
    private readonly List<Slot> _outputs = [];
    private bool _isDisposed;

    internal OrtIoBinding(InferenceSession session) => _session = session;

    /// <summary>Sets an input. A value on the host is read anew by each run.</summary>
    public void BindInput(string name, OrtValue ortValue) =>
        Bind(_inputs, name, Native.NotNull(ortValue, nameof(ortValue)), null);

    /// <summary>The same for a pinned tensor.</summary>
    public void BindInput(string name, FixedBufferOnnxValue fixedValue) =>
        BindInput(name, Native.NotNull(fixedValue, nameof(fixedValue)).Value);

    /// <summary>The same for unmanaged memory.</summary>
    public void BindInput(string name, OrtExternalAllocation allocation)
    {
        using OrtValue value = Native.NotNull(allocation, nameof(allocation)).Wrap();
        BindInput(name, value);
    }

    /// <summary>Has an output written into a value, on the host or on a GPU.</summary>
    public void BindOutput(string name, OrtValue ortValue) =>
        Bind(_outputs, name, Native.NotNull(ortValue, nameof(ortValue)), null);

    /// <summary>The same into a pinned tensor.</summary>
    public void BindOutput(string name, FixedBufferOnnxValue fixedValue) =>
        BindOutput(name, Native.NotNull(fixedValue, nameof(fixedValue)).Value);

    /// <summary>The same into unmanaged memory.</summary>
    public void BindOutput(string name, OrtExternalAllocation allocation)
    {
        using OrtValue value = Native.NotNull(allocation, nameof(allocation)).Wrap();
        BindOutput(name, value);
    }

    /// <summary>Has each run put an output into a new value in that kind of memory.</summary>
    /// <exception cref="ArgumentException">The session has no such provider.</exception>
    public void BindOutputToDevice(string name, OrtMemoryInfo memInfo) =>
        Bind(_outputs, name, null, Native.NotNull(memInfo, nameof(memInfo)).IsHost
            ? IntPtr.Zero
            : _session.FindContext(memInfo.Provider));

    /// <summary>The names of the bound outputs, in the order that they were first bound.</summary>
    public string[] GetOutputNames()
    {
        lock (_gate)
        {
            RequireAlive();
            return Names(_outputs);
        }
    }

    /// <summary>The outputs in that order, which the caller disposes. Nothing is copied.</summary>
    public IDisposableReadOnlyCollection<OrtValue> GetOutputValues()
    {
        lock (_gate)
        {
            RequireAlive();
            return DisposableList<OrtValue>.From(_outputs, slot => slot.Value?.Share()
                ?? throw new InvalidOperationException($"no run has made \"{slot.Name}\" yet"));
        }
    }

    /// <summary>Waits for all work on a CUDA card, such as kernels that fill an input.</summary>
    public void SynchronizeBoundInputs()
    {
        RequireAlive();
        _session.WaitForCard();
    }

    /// <summary>The same. A run has waited for its own work by the time that it returns.</summary>
    public void SynchronizeBoundOutputs() => SynchronizeBoundInputs();

    /// <summary>Lets go of the inputs.</summary>
    public void ClearBoundInputs() => Clear(_inputs);

    /// <summary>Lets go of the outputs.</summary>
    public void ClearBoundOutputs() => Clear(_outputs);

    /// <summary>Lets go of both.</summary>
    public void Dispose()
    {
        lock (_gate)
        {
            _isDisposed = true;
            Clear(_inputs);
            Clear(_outputs);
        }
    }

    internal void Prepare(InferenceSession session)
    {
        lock (_gate)
        {
            using Call call = CallOn(session);
            call.Prepare();
        }
    }

    internal void Run(InferenceSession session, RunOptions? options)
    {
        lock (_gate)
        {
            using Call call = CallOn(session);
            OrtValue?[] made = call.Execute(options);
            for (int index = 0; index < made.Length; index++)
            {
                if (made[index] != null)
                {
                    _outputs[index].Set(made[index], _outputs[index].Place);
                }
            }
        }
    }

    private static string[] Names(List<Slot> slots) => slots.Select(slot => slot.Name).ToArray();

    private Call CallOn(InferenceSession session)
    {
        if (session != _session)
        {
            throw new ArgumentException("the binding belongs to another session");
        }
        RequireAlive();
        return new Call(
            session.Handle,
            Names(_inputs),
            _inputs.ConvertAll(slot => slot.Value!),
            Names(_outputs),
            _outputs.ConvertAll(slot => slot.Place == null ? slot.Value : null),
            _outputs.Select(slot => slot.Place ?? IntPtr.Zero).ToArray());
    }

    private void RequireAlive()
    {
        if (_isDisposed)
        {
            throw new ObjectDisposedException(nameof(OrtIoBinding));
        }
    }

    private void Bind(List<Slot> slots, string name, OrtValue? value, IntPtr? place)
    {
        bool isInput = slots == _inputs;
        if (!(isInput ? _session.InputMetadata : _session.OutputMetadata).ContainsKey(name)
            && !(isInput && _session.OverridableInitializerMetadata.ContainsKey(name)))
        {
            string kind = isInput ? "input" : "output";
            throw new ArgumentException($"the model has no {kind} \"{name}\"", nameof(name));
        }
        lock (_gate)
        {
            RequireAlive();
            OrtValue? shared = value?.Share();
            Slot? slot = slots.Find(other => other.Name == name);
            if (slot == null)
            {
                slot = new Slot(name);
                slots.Add(slot);
            }
            slot.Set(shared, place);
        }
    }

    private void Clear(List<Slot> slots)
    {
        lock (_gate)
        {
            slots.ForEach(slot => slot.Value?.Dispose());
            slots.Clear();
        }
    }

    private sealed class Slot(string name)
    {
        public string Name => name;

        public OrtValue? Value { get; private set; }

        /// <summary>A new value's context, zero for the host, or null to write in place.</summary>
        public IntPtr? Place { get; private set; }

        public void Set(OrtValue? value, IntPtr? place)
        {
            Value?.Dispose();
            (Value, Place) = (value, place);
        }
    }
}
