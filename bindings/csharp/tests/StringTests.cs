// Strings, maps and overridden initializers. tests/bindings/value_models.py has the models.
using Tenon;
using Tenon.Tensors;
using static Check;

internal static class StringTests
{
    private static readonly string[,] Texts = { { "", "naïve 🦜" }, { "a\0b", "last" } };
    private static readonly string[] Transposed = ["", "a\0b", "naïve 🦜", "last"];
    private static readonly float[,] Scores = { { -0.25F, 0.75F }, { 1, 0 } };

    public static void StringsGoInAndOutWhole()
    {
        using InferenceSession session = Open("texts");
        That(session.InputMetadata["x"] is { IsString: true, IsTensor: true });
        That(session.OutputMetadata["y"].ElementType == typeof(string));
        using var copies = session.Run([NamedOnnxValue.CreateFromTensor("x", Texts.ToTensor())]);
        Same(copies[0].AsTensor<string>(), Transposed);

        using var x = OrtValue.CreateTensorWithEmptyStrings(OrtAllocator.DefaultInstance, [2, 2]);
        x.StringTensorSetElementAt("naïve 🦜", 1);
        x.StringTensorSetElementAt("a\0b"u8, 2);
        x.StringTensorSetElementAt("at last".AsMemory(3), 3);
        using var outputs = session.Run(null, ["x"], [x], ["y"]);
        x.StringTensorSetElementAt("changed", 3);
        That(outputs[0].GetTypeInfo().TensorTypeAndShapeInfo is { IsString: true, Shape: [2, 2] });
        Same(outputs[0].GetStringTensorAsArray(), Transposed);
        That(outputs[0].GetStringElement(3) == "last");
        That(outputs[0].GetStringElementAsSpan(2).SequenceEqual("naïve 🦜"u8));
    }

    public static void StringsAreNoNumbers()
    {
        using var texts = OrtValue.CreateFromStringTensor(Texts.ToTensor());
        using OrtValue numbers = Input();
        Throws<ArgumentOutOfRangeException>(() => texts.GetStringElement(4));
        Throws<ArgumentOutOfRangeException>(() => texts.StringTensorSetElementAt("a", -1));
        Throws<InvalidOperationException>(() => texts.GetTensorDataAsSpan<int>(), "holds String");
        Throws<InvalidOperationException>(() => texts.GetTensorMutableRawData(), "no raw data");
        Throws<InvalidOperationException>(() => numbers.GetStringElement(0), "not String");
        Throws<ArgumentException>(
            () => OrtValue.CreateFromStringTensor(new DenseTensor<string>(1)), "0 is null");
        Same(texts.GetStringTensorAsArray(), [.. Texts.Cast<string>()]);
    }

    public static void AClassifierGivesLabelsAndDictionaries()
    {
        using InferenceSession session = Open("classifier");
        NodeMetadata row = session.OutputMetadata["scores"].AsSequenceMetadata().ElementMeta;
        That(row.AsMapMetadata() is
        {
            KeyDataType: TensorElementType.String,
            ValueMetadata: { IsTensor: true, ElementDataType: TensorElementType.Float },
        });
        using var outputs = session.Run([NamedOnnxValue.CreateFromTensor("x", Scores.ToTensor())]);
        Same(outputs[0].AsEnumerable<string>(), "cat", "dog");
        NamedOnnxValue[] rows = [.. outputs[1].AsEnumerable<NamedOnnxValue>()];
        That(rows is [{ ValueType: OnnxValueType.ONNX_TYPE_MAP }, _]);
        Same(rows[0].AsDictionary<string, float>(), new("cat", 0.75F), new("dog", 0.25F));
        Same(rows[1].AsDictionary<string, float>(), new("cat", 0), new("dog", 1));
        var numbered = outputs[2].AsEnumerable<DisposableNamedOnnxValue>().First();
        That(numbered.AsDictionary<long, float>()[(1L << 60) + 1] == 0.25F);
        Throws<InvalidOperationException>(() => numbered.AsDictionary<string, float>(), "map of");
    }

    public static void AMapGivesItsKeysAndValues()
    {
        using InferenceSession session = Open("classifier");
        using var x = OrtValue.CreateTensorValueFromMemory(Scores.ToTensor().ToArray(), [2, 2]);
        using var outputs = session.Run(null, ["x"], [x], ["scores"]);
        var seen = new List<float>();
        outputs[0].ProcessSequence((map, _) => map.ProcessMap((keys, values) =>
        {
            Same(keys.GetStringTensorAsArray(), "cat", "dog");
            seen.AddRange(values.GetTensorDataAsSpan<float>());
        }));
        Same(seen, 0.75F, 0.25F, 0, 1);
        using OrtValue last = outputs[0].GetValue(1, OrtAllocator.DefaultInstance);
        outputs.Dispose();
        That(last.OnnxType == OnnxValueType.ONNX_TYPE_MAP && last.GetValueCount() == 2);
        Throws<ArgumentOutOfRangeException>(() => last.GetValue(2));
        using OrtValue values = last.GetValue(1);
        Same(values.ToArray<float>(), 0, 1);
    }

    public static void MapsAreInputs()
    {
        using var counter = new InferenceSession("counter.onnx");
        var words = new Dictionary<string, float> { ["a"] = 1.5F, ["unknown"] = 9, ["b"] = 2 };
        using var copies = counter.Run([NamedOnnxValue.CreateFromMap("x", words)]);
        Same(copies[0].AsTensor<float>(), 2, 1.5F, 0);
        using var byArrays = OrtValue.CreateMapWithStringKeys<float>(["c"], [4]);
        Same(Apply(counter, byArrays), 0, 0, 4);
        OrtValue keys = OrtValue.CreateFromStringTensor("c a b".Split().ToTensor());
        OrtValue values = Input();
        Throws<OnnxRuntimeException>(() => OrtValue.CreateMap(ref keys, ref values), "two lists");
        values.Dispose();
        values = OrtValue.CreateTensorValueFromMemory(X, [3]);
        using var byValues = OrtValue.CreateMap(ref keys, ref values);
        That(keys == null && values == null);
        Same(Apply(counter, byValues), 3, 2, 1);
        using var wrong = OrtValue.CreateMap<long, float>([1], [1]);
        Throws<OnnxRuntimeException>(() => Apply(counter, wrong), "maps int64 to float32");

        using var namer = new InferenceSession("vectorizer.onnx");
        using var names = OrtValue.CreateMapWithStringValues<long>([5, 7], ["five", "seven"]);
        using var outputs = namer.Run(null, ["x"], [names], ["y"]);
        Same(outputs[0].GetStringTensorAsArray(), "seven", "five");
    }

    public static void AnInitializerIsOverriddenByARunOrBySessionOptions()
    {
        using InferenceSession session = Open("overridable");
        Same(session.InputNames, "x");
        Same(session.OverridableInitializerMetadata["w"].Dimensions, 2);
        using var x = OrtValue.CreateTensorValueFromMemory<float>([1, 10], [2]);
        using var w = OrtValue.CreateTensorValueFromMemory<float>([5, 7], [2]);
        using OrtIoBinding binding = session.CreateIoBinding();
        binding.BindInput("x", x);
        binding.BindInput("w", w);
        binding.BindOutputToDevice("y", OrtMemoryInfo.DefaultInstance);
        Same(session.RunWithBindingAndNames(null, binding)[0].AsTensor<float>(), 5, 70);
        Same(Apply(session, x), 2, 30);

        using SessionOptions options = Options();
        options.AddInitializer("w", w);
        Throws<ArgumentException>(() => options.AddInitializer("w", x), "already");
        using var replaced = new InferenceSession("overridable.onnx", options);
        Same(Apply(replaced, x), 5, 70);
    }
}
