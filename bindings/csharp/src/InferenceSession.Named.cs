// The older ways to run a model, with NamedOnnxValue and FixedBufferOnnxValue.
using Tenon.Interop;

namespace Tenon;

public sealed partial class InferenceSession
{
    /// <summary>Runs the model, and copies the outputs into managed tensors.</summary>
    /// <param name="inputs">Their tensors are read in place.</param>
    /// <param name="outputNames">Null asks for all.</param>
    /// <param name="options">May be null.</param>
    public IDisposableReadOnlyCollection<DisposableNamedOnnxValue> Run(
        IReadOnlyCollection<NamedOnnxValue> inputs,
        IReadOnlyCollection<string>? outputNames = null,
        RunOptions? options = null)
    {
        outputNames ??= OutputNames;
        using DisposableList<OrtValue> values = Pin(inputs);
        using var outputs = Run(options, NamesOf(inputs), values, outputNames);
        return Copies(outputNames, outputs);
    }

    /// <summary>Runs the model, and writes the outputs into the tensors that are given.</summary>
    public void Run(
        IReadOnlyCollection<NamedOnnxValue> inputs,
        IReadOnlyCollection<NamedOnnxValue> outputs,
        RunOptions? options = null)
    {
        using DisposableList<OrtValue> inputValues = Pin(inputs);
        using DisposableList<OrtValue> outputValues = Pin(outputs);
        Run(options, NamesOf(inputs), inputValues, NamesOf(outputs), outputValues);
    }

    /// <summary>Runs the model on pinned inputs, and copies the outputs.</summary>
    public IDisposableReadOnlyCollection<DisposableNamedOnnxValue> Run(
        IReadOnlyCollection<string> inputNames,
        IReadOnlyCollection<FixedBufferOnnxValue> inputValues,
        IReadOnlyCollection<string>? outputNames = null,
        RunOptions? options = null)
    {
        outputNames ??= OutputNames;
        using var outputs = Run(options, inputNames, ValuesOf(inputValues), outputNames);
        return Copies(outputNames, outputs);
    }

    /// <summary>Runs the model from pinned inputs into pinned outputs.</summary>
    public void Run(
        IReadOnlyCollection<string> inputNames,
        IReadOnlyCollection<FixedBufferOnnxValue> inputValues,
        IReadOnlyCollection<string> outputNames,
        IReadOnlyCollection<FixedBufferOnnxValue> outputValues,
        RunOptions? options = null) =>
        Run(options, inputNames, ValuesOf(inputValues), outputNames, ValuesOf(outputValues));

    /// <summary>Runs the model from named inputs into pinned outputs.</summary>
    public void Run(
        IReadOnlyCollection<NamedOnnxValue> inputs,
        IReadOnlyCollection<string> outputNames,
        IReadOnlyCollection<FixedBufferOnnxValue> outputValues,
        RunOptions? options = null)
    {
        using DisposableList<OrtValue> values = Pin(inputs);
        Run(options, NamesOf(inputs), values, outputNames, ValuesOf(outputValues));
    }

    /// <summary>Runs the model from pinned inputs into named outputs.</summary>
    public void Run(
        IReadOnlyCollection<string> inputNames,
        IReadOnlyCollection<FixedBufferOnnxValue> inputValues,
        IReadOnlyCollection<NamedOnnxValue> outputs,
        RunOptions? options = null)
    {
        using DisposableList<OrtValue> values = Pin(outputs);
        Run(options, inputNames, ValuesOf(inputValues), NamesOf(outputs), values);
    }

    /// <summary>Runs the model on what is bound, and copies the outputs.</summary>
    /// <param name="runOptions">May be null.</param>
    /// <param name="ioBinding">Of this session.</param>
    /// <param name="names">For the copies, in the order of binding; null keeps theirs.</param>
    public IDisposableReadOnlyCollection<DisposableNamedOnnxValue> RunWithBindingAndNames(
        RunOptions? runOptions, OrtIoBinding ioBinding, string[]? names = null)
    {
        using var outputs = RunWithBoundResults(runOptions, ioBinding);
        names ??= ioBinding.GetOutputNames();
        return names.Length == outputs.Count
            ? Copies(names, outputs)
            : throw new ArgumentException($"{names.Length} names for {outputs.Count} outputs");
    }

    private static DisposableList<DisposableNamedOnnxValue> Copies(
        IEnumerable<string> names, IEnumerable<OrtValue> outputs) =>
        new([.. names.Zip(outputs, DisposableNamedOnnxValue.Copy)]);

    private static OrtValue[] ValuesOf(IReadOnlyCollection<FixedBufferOnnxValue> values) =>
        values.Select(value => Native.NotNull(value, nameof(values)).Value).ToArray();

    private static string[] NamesOf(IReadOnlyCollection<NamedOnnxValue> values) =>
        values.Select(value => value.Name).ToArray();

    private static DisposableList<OrtValue> Pin(IReadOnlyCollection<NamedOnnxValue> values) =>
        DisposableList<OrtValue>.From(
            Native.NotNull(values, nameof(values)),
            value => Native.NotNull(value, nameof(values)).Pin());
}
