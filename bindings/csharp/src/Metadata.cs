// What a model says about itself, its inputs and its outputs.
using Tenon.Interop;

namespace Tenon;

/// <summary>
/// The declared type of an input or an output. The element type and the dimensions of a sequence
/// are those of its items, and of a map those of its values.
/// </summary>
public sealed class NodeMetadata
{
    private readonly SequenceMetadata? _sequence;
    private readonly MapMetadata? _map;

    internal unsafe NodeMetadata(Native.ValueInfo info)
    {
        int rank = Math.Max(info.Rank, 0);
        long[] shape = new ReadOnlySpan<long>(info.Shape, rank).ToArray();
        Dimensions = Array.ConvertAll(shape, size => size > int.MaxValue ? -1 : (int)size);
        SymbolicDimensions = Native.Texts(info.DimNames, rank);
        HasShape = info.Rank >= 0;
        ElementDataType = info.Type;
        IsOptional = info.IsOptional != 0;
        OnnxValueType = OnnxValueType.ONNX_TYPE_TENSOR;
        if (info.IsSequence != 0)
        {
            OnnxValueType = OnnxValueType.ONNX_TYPE_SEQUENCE;
            _sequence = new(new(info with { IsSequence = 0, IsOptional = 0 }));
        }
        else if (info.KeyType != 0)
        {
            OnnxValueType = OnnxValueType.ONNX_TYPE_MAP;
            var keys = (TensorElementType)info.KeyType;
            _map = new(keys, new(info with { KeyType = 0, IsOptional = 0 }));
        }
    }

    /// <summary>The sizes, with -1 for one that is free or too large for an int.</summary>
    public int[] Dimensions { get; }

    /// <summary>The names of the dimensions, with "" for one that has none.</summary>
    public string[] SymbolicDimensions { get; }

    /// <summary>False if the model gives no rank; the dimensions are then empty.</summary>
    public bool HasShape { get; }

    /// <summary>The element type.</summary>
    public TensorElementType ElementDataType { get; }

    /// <summary>Its .NET type, or <c>byte</c> for one that has none.</summary>
    public Type ElementType => ElementTypes.ToType(ElementDataType);

    /// <summary>A tensor, a sequence or a map.</summary>
    public OnnxValueType OnnxValueType { get; }

    /// <summary>Whether it is a tensor.</summary>
    public bool IsTensor => OnnxValueType == OnnxValueType.ONNX_TYPE_TENSOR;

    /// <summary>Whether it may be absent.</summary>
    public bool IsOptional { get; }

    /// <summary>Whether the elements are strings.</summary>
    public bool IsString => ElementDataType == TensorElementType.String;

    /// <summary>What a sequence holds.</summary>
    /// <exception cref="InvalidOperationException">It is no sequence.</exception>
    public SequenceMetadata AsSequenceMetadata() =>
        _sequence ?? throw new InvalidOperationException("the value is not a sequence");

    /// <summary>What a map holds.</summary>
    /// <exception cref="InvalidOperationException">It is no map.</exception>
    public MapMetadata AsMapMetadata() =>
        _map ?? throw new InvalidOperationException("the value is not a map");
}

/// <summary>The declared contents of a sequence.</summary>
public sealed class SequenceMetadata
{
    internal SequenceMetadata(NodeMetadata items) => ElementMeta = items;

    /// <summary>The type of its items.</summary>
    public NodeMetadata ElementMeta { get; }
}

/// <summary>The declared contents of a map.</summary>
public sealed class MapMetadata
{
    internal MapMetadata(TensorElementType keys, NodeMetadata values) =>
        (KeyDataType, ValueMetadata) = (keys, values);

    /// <summary>The type of its keys.</summary>
    public TensorElementType KeyDataType { get; }

    /// <summary>The type of its values.</summary>
    public NodeMetadata ValueMetadata { get; }
}

/// <summary>The descriptive fields of a model's file. One that is absent is "" or 0.</summary>
public sealed class ModelMetadata
{
    internal unsafe ModelMetadata(IntPtr session)
    {
        var info = new Native.ModelInfo { Size = sizeof(Native.ModelInfo) };
        Native.Check(Native.tenon_session_get_model(session, &info));
        ProducerName = Native.Text(info.ProducerName);
        GraphName = Native.Text(info.GraphName);
        GraphDescription = Native.Text(info.GraphDescription);
        Domain = Native.Text(info.Domain);
        Description = Native.Text(info.Description);
        Version = info.Version;
        for (nint index = 0; index < info.KeyCount; index++)
        {
            CustomMetadataMap[Native.Text(info.Keys[index])] = Native.Text(info.Values[index]);
        }
    }

    /// <summary>The tool that wrote the model.</summary>
    public string ProducerName { get; }

    /// <summary>The name of the main graph.</summary>
    public string GraphName { get; }

    /// <summary>The description of the main graph.</summary>
    public string GraphDescription { get; }

    /// <summary>The model's namespace.</summary>
    public string Domain { get; }

    /// <summary>The model's description.</summary>
    public string Description { get; }

    /// <summary>The model's own version.</summary>
    public long Version { get; }

    /// <summary>The model's <c>metadata_props</c>.</summary>
    public Dictionary<string, string> CustomMetadataMap { get; } = [];
}
