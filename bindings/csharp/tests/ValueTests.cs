// Tensors over the caller's memory, their types, and sequences.
using Tenon;
using static Check;

internal static class ValueTests
{
    public static void ArraysAndMemoryAreUsedInPlace()
    {
        using InferenceSession session = Open();
        var block = new float[7];
        using var x = OrtValue.CreateTensorValueFromMemory(
            OrtMemoryInfo.DefaultInstance, block.AsMemory(1, 3), Row);
        using var y = OrtValue.CreateTensorValueFromMemory(
            OrtMemoryInfo.DefaultInstance, block.AsMemory(4, 2), [1, 2]);
        GC.Collect(2, GCCollectionMode.Forced, blocking: true, compacting: true);
        X.CopyTo(x.GetTensorMutableDataAsSpan<float>());
        session.Run(null, ["x"], [x], ["y"], [y]);
        Same(block, 0, 1, 2, 3, 22, 0, 0);
    }

    public static void ASpanIsLentUntilItsRunsHaveEnded()
    {
        using InferenceSession session = Open();
        using OrtIoBinding binding = session.CreateIoBinding();
        Span<float> elements = stackalloc float[] { 1, 2, 3 };
        var task = OrtValue.WithSpan(elements, Row, x => session.RunAsync(null, ["x"], [x], ["y"]));
        elements.Clear();
        using var outputs = task.Result;
        Same(outputs[0].ToArray<float>(), Y);
        OrtValue escaped = OrtValue.WithSpan(elements, Row, x =>
        {
            x.GetTensorMutableDataAsSpan<float>()[2] = 7;
            Throws<InvalidOperationException>(() => binding.BindInput("x", x), "span");
            Throws<InvalidOperationException>(() => OrtValue.CreateSequence([x]), "span");
            return x;
        });
        That(elements[2] == 7);
        Throws<ObjectDisposedException>(() => escaped.ToArray<float>());
    }

    public static void OutputsDoNotPointIntoInputs()
    {
        using InferenceSession session = Open("untouched");
        using OrtValue x = Input();
        using var items = OrtValue.CreateSequence([x]);
        using var turns = OrtValue.CreateTensorValueFromMemory(new long[1], []);
        using var outputs = session.Run(
            null, session.InputNames, [x, items, turns], session.OutputNames);
        x.GetTensorMutableDataAsSpan<float>().Clear();
        using OrtValue item = outputs[^1].GetValue(0);
        Same(
            outputs.SkipLast(1).Append(item).Select(value => value.ToArray<float>().Sum()),
            [.. Enumerable.Repeat(X.Sum(), outputs.Count)]);
    }

    public static void SequencesGoInAndOut()
    {
        using InferenceSession session = Open("sequence");
        float[] elements = X;
        using var x = OrtValue.CreateTensorValueFromMemory(elements, Row);
        using var items = OrtValue.CreateSequence([x]);
        using var outputs = session.Run(null, ["items", "x"], [items, x], ["longer"]);
        Array.Clear(elements);
        That(!session.InputMetadata["items"].IsTensor && outputs[0].GetValueCount() == 2);
        Throws<ArgumentOutOfRangeException>(() => outputs[0].GetValue(-1));
        Throws<InvalidOperationException>(() => outputs[0].ToArray<float>(), "not a tensor");
        using OrtValue first = outputs[0].GetValue(0);
        using OrtValue last = outputs[0].GetValue(1);
        outputs.Dispose();
        Same(first.ToArray<float>().Concat(last.ToArray<float>()), [.. X, .. X]);

        var named = NamedOnnxValue.CreateFromTensor("x", new DenseTensor<float>(X, [1, 3]));
        var namedItems = NamedOnnxValue.CreateFromSequence("items", [named]);
        using var copies = session.Run([namedItems, named]);
        Same(copies[0].AsEnumerable<NamedOnnxValue>().Last().AsEnumerable<float>(), X);
    }

    public static void EveryElementTypeHasItsOnnxNumber()
    {
        using var session = new InferenceSession("casts.onnx");
        using OrtValue x = Input();
        using var outputs = session.Run(null, ["x"], [x], session.OutputNames);
        Expect<byte>("UINT8", 1, 2, 3);
        Expect<sbyte>("INT8", 1, 2, 3);
        Expect<ushort>("UINT16", 1, 2, 3);
        Expect<short>("INT16", 1, 2, 3);
        Expect<uint>("UINT32", 1, 2, 3);
        Expect<int>("INT32", 1, 2, 3);
        Expect<ulong>("UINT64", 1, 2, 3);
        Expect<long>("INT64", 1, 2, 3);
        Expect<double>("DOUBLE", 1, 2, 3);
        Expect("BOOL", true, true, true);
        Expect("FLOAT16", (Half)1, (Half)2, (Half)3);
        Expect("FLOAT16", (Float16)1, (Float16)2, (Float16)3);
        Expect("BFLOAT16", (BFloat16)1, (BFloat16)2, (BFloat16)3);

        void Expect<T>(string name, params T[] expected) where T : unmanaged =>
            Same(outputs[session.OutputNames.ToList().IndexOf(name)].ToArray<T>(), expected);
    }

    public static void HalvesRoundAsTheFrameworksDo()
    {
        for (int bits = 0; bits <= ushort.MaxValue; bits++)
        {
            float half = (float)BitConverter.UInt16BitsToHalf((ushort)bits);
            That(new Float16((ushort)bits).ToFloat().Equals(half));
            // Every exponent, at a tie and on each side of one.
            foreach (int low in new[] { 0, 0xFFF, 0x1000, 0x1001, 0x3000 })
            {
                float value = BitConverter.Int32BitsToSingle(bits << 16 | low);
                That(BitConverter.UInt16BitsToHalf(((Float16)value).value).Equals((Half)value));
            }
        }
        Same([((BFloat16)1.00390625F).value, ((BFloat16)1.01171875F).value], 0x3F80, 0x3F82);
        That(float.IsNaN((float)(BFloat16)float.NaN));
    }

    public static void EmptyAndScalarTensorsWork()
    {
        using InferenceSession session = Open();
        using var none = OrtValue.CreateTensorValueFromMemory(Array.Empty<float>(), [0, 3]);
        Same(Apply(session, none));
        using var one = OrtValue.CreateAllocatedTensorValue(
            OrtAllocator.DefaultInstance, TensorElementType.Int64, []);
        That(one.GetTensorTypeAndShape() is { DimensionsCount: 0, ElementCount: 1 });
        That(one.GetTensorSizeInBytes() == 8 && one.GetTensorMutableRawData().Length == 8);
    }

    public static void BadShapesAndTypesAreRefused()
    {
        Throws<ArgumentException>(() => OrtValue.CreateTensorValueFromMemory(X, [4]), "16 bytes");
        Throws<OnnxRuntimeException>(() => OrtValue.CreateTensorValueFromMemory(X, [-1]));
        Throws<NotSupportedException>(() => OrtValue.CreateTensorValueFromMemory(new char[1], [1]));
        Throws<ArgumentException>(() => OrtValue.CreateTensorValueWithData(
            OrtMemoryInfo.DefaultInstance, TensorElementType.Float, [1], IntPtr.Zero, 4));
        using OrtValue x = Input();
        Throws<InvalidOperationException>(() => x.GetTensorDataAsSpan<int>(), "Float, not Int32");
        Throws<OnnxRuntimeException>(() => x.CopyTo<float>(new float[2]), "room for 8");
        Throws<OnnxRuntimeException>(() => x.GetCudaPointer(), "not on a CUDA card");
        Throws<ArgumentException>(() => _ = new DenseTensor<float>(X, [2, 2]), "4 elements");
        Throws<ArgumentOutOfRangeException>(() => _ = new DenseTensor<float>([2, 2])[0, 2]);
    }
}
