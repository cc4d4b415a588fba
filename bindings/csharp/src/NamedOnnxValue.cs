// Managed tensors, sequences and maps with the names of a model's inputs and outputs.
using System.Diagnostics.CodeAnalysis;
using Tenon.Interop;

namespace Tenon;

/// <summary>A tensor, a sequence or a map, with a name.</summary>
[SuppressMessage("Naming", "CA1715", Justification = "K and V are ONNX Runtime's names.")]
public class NamedOnnxValue
{
    private readonly Contents _contents;

    private protected NamedOnnxValue(string name, Contents contents)
    {
        Name = Native.NotNull(name, nameof(name));
        _contents = contents;
    }

    /// <summary>The name of the input or the output.</summary>
    public string Name { get; set; }

    /// <summary>
    /// A tensor, a list of named values, a dictionary, or null for an absent optional.
    /// </summary>
    public object? Value => _contents.Value;

    /// <summary>Which of those it is.</summary>
    public OnnxValueType ValueType => _contents.Kind;

    /// <summary>Names a tensor, without copying it.</summary>
    public static NamedOnnxValue CreateFromTensor<T>(string name, Tensor<T> value) =>
        new(name, Contents.OfTensor(Native.NotNull(value, nameof(value))));

    /// <summary>Names a sequence of tensors or maps, whose own names do not matter.</summary>
    public static NamedOnnxValue CreateFromSequence(
        string name, IEnumerable<NamedOnnxValue> value) =>
        CreateFromSequence<NamedOnnxValue>(name, value);

    /// <summary>The same with the items' type.</summary>
    public static NamedOnnxValue CreateFromSequence<T>(string name, IEnumerable<T> value)
        where T : NamedOnnxValue => new(name, Contents.OfSequence(value.ToList()));

    /// <summary>Names a map with keys of <c>long</c> or strings. Each run reads it anew.</summary>
    public static NamedOnnxValue CreateFromMap<K, V>(string name, IDictionary<K, V> value) =>
        new(name, Contents.OfMap(Native.NotNull(value, nameof(value))));

    /// <summary>The tensor.</summary>
    /// <exception cref="InvalidOperationException">It is no tensor of that type.</exception>
    public Tensor<T> AsTensor<T>() =>
        Value as Tensor<T> ?? throw NotA($"tensor of {typeof(T).Name}");

    /// <summary>A tensor's elements, or a sequence's items as named values.</summary>
    /// <exception cref="InvalidOperationException">They are not of that type.</exception>
    public IEnumerable<T> AsEnumerable<T>() =>
        Value as IEnumerable<T> ?? throw NotA($"list of {typeof(T).Name}");

    /// <summary>The map.</summary>
    /// <exception cref="InvalidOperationException">It is no map of those types.</exception>
    public IDictionary<K, V> AsDictionary<K, V>() =>
        Value as IDictionary<K, V> ?? throw NotA($"map of {typeof(K).Name} to {typeof(V).Name}");

    internal OrtValue Pin() => (_contents.Pin ?? throw NotA("tensor"))();

    private InvalidOperationException NotA(string kind) => new($"\"{Name}\" is not a {kind}");
}

/// <summary>An output. It is a managed copy, which stays valid after disposal.</summary>
public sealed class DisposableNamedOnnxValue : NamedOnnxValue, IDisposable
{
    private DisposableNamedOnnxValue(string name, Contents contents) : base(name, contents)
    {
    }

    /// <summary>The element type of a tensor.</summary>
    public TensorElementType ElementType { get; private set; }

    /// <summary>Does nothing, since the value holds no native object.</summary>
    public void Dispose()
    {
    }

    internal static DisposableNamedOnnxValue Copy(string name, OrtValue value)
    {
        switch (value.OnnxType)
        {
            case OnnxValueType.ONNX_TYPE_TENSOR:
                return new(name, Contents.OfTensor(ElementTypes.CopyToTensor(value)))
                {
                    ElementType = value.GetTensorTypeAndShape().ElementDataType,
                };
            case OnnxValueType.ONNX_TYPE_SEQUENCE:
                var items = new List<DisposableNamedOnnxValue>();
                value.ProcessSequence((item, _) => items.Add(Copy(name, item)));
                return new(name, Contents.OfSequence(items));
            case OnnxValueType.ONNX_TYPE_MAP:
                return new(name, CopyMap(value));
            default:
                return new(name, new Contents(OnnxValueType.ONNX_TYPE_OPTIONAL, null, null));
        }
    }

    private static Contents CopyMap(OrtValue map)
    {
        using OrtValue keys = map.GetValue(0);
        using OrtValue values = map.GetValue(1);
        IManagedTensor list = ElementTypes.CopyToTensor(values);
        return keys.GetTensorTypeAndShape().IsString
            ? list.KeyedBy(keys.GetStringTensorAsArray())
            : list.KeyedBy(keys.ToArray<long>());
    }
}

/// <summary>A managed value, and the way to hand it to a run.</summary>
internal sealed class Contents(OnnxValueType kind, object? value, Func<OrtValue>? pin)
{
    public OnnxValueType Kind => kind;

    public object? Value => value;

    public Func<OrtValue>? Pin => pin;

    public static Contents OfTensor(IManagedTensor tensor) =>
        new(OnnxValueType.ONNX_TYPE_TENSOR, tensor, tensor.Pin);

    public static Contents OfSequence(IEnumerable<NamedOnnxValue> items) =>
        new(OnnxValueType.ONNX_TYPE_SEQUENCE, items, () =>
        {
            using var values = DisposableList<OrtValue>.From(items, item => item.Pin());
            return OrtValue.CreateSequence(values);
        });

    public static Contents OfMap<TKey, TValue>(IDictionary<TKey, TValue> map) => new(
        OnnxValueType.ONNX_TYPE_MAP,
        map,
        () => OrtValue.MapOf(map.Keys.ToArray(), map.Values.ToArray()));
}

/// <summary>A <see cref="Tensor{T}"/> of any element type.</summary>
internal interface IManagedTensor
{
    OrtValue Pin();

    /// <summary>A map with the tensor's elements as its values.</summary>
    Contents KeyedBy<TKey>(TKey[] keys) where TKey : notnull;
}
