// The members that libraries written for ONNX Runtime use.
using Tenon;
using Tenon.Tensors;
using static Check;

internal static class PortingTests
{
    public static void PinnedTensorsServeAsInputsAndOutputs()
    {
        using InferenceSession session = Open();
        var (input, output) = (new DenseTensor<float>(X, [1, 3]), new DenseTensor<float>([1, 2]));
        using var x = FixedBufferOnnxValue.CreateFromTensor(input);
        using var y = FixedBufferOnnxValue.CreateFromMemory(
            OrtMemoryInfo.DefaultInstance, output.Buffer, TensorElementType.Float, [1, 2], 8);
        using OrtIoBinding binding = session.CreateIoBinding();
        binding.BindInput("x", x);
        binding.BindOutput("y", y);
        NamedOnnxValue[] named = [NamedOnnxValue.CreateFromTensor("x", input)];
        Action[] runs =
        [
            () => session.Run(["x"], [x], ["y"], [y]),
            () => session.Run(named, ["y"], [y]),
            () => session.Run(["x"], [x], [NamedOnnxValue.CreateFromTensor("y", output)]),
            () => session.RunWithBinding(null, binding),
        ];
        foreach (Action run in runs)
        {
            output.Fill(-1);
            run();
            Same(output, Y);
        }
        Same(session.Run(["x"], [x])[0].AsTensor<float>(), Y);
        Same(session.Run(named, ["y"], null)[0].AsTensor<float>(), Y);
        Throws<ArgumentException>(() => FixedBufferOnnxValue.CreateFromMemory(
            OrtMemoryInfo.DefaultInstance, output.Buffer, TensorElementType.Float, [3], 99));
    }

    public static unsafe void UnmanagedMemoryIsBound()
    {
        using InferenceSession session = Open();
        using var pinned = new OrtMemoryInfo(
            OrtMemoryInfo.allocatorCUDA_PINNED, default, 0, OrtMemType.CpuOutput);
        float* block = stackalloc float[] { 1, 2, 3, -1, -1 };
        using OrtIoBinding binding = session.CreateIoBinding();
        binding.BindInput("x", Floats(block, 3));
        binding.BindOutput("y", Floats(block + 3, 2));
        session.RunWithBinding(null, binding);
        Same([block[3], block[4]], Y);

        OrtExternalAllocation Floats(float* start, int count) =>
            new(pinned, [1, count], TensorElementType.Float, (IntPtr)start, 4 * count);
    }

    public static void AnOutputIsRenamedAndFedBack()
    {
        using InferenceSession session = Open();
        var x = NamedOnnxValue.CreateFromTensor("x", new DenseTensor<float>(X, [1, 3], false));
        DisposableNamedOnnxValue same = session.Run([x], ["same"])[0];
        same.Name = "x";
        Same(session.Run([same])[0].AsTensor<float>(), Y);
    }

    public static void TensorsAreListsAndShapesHaveStrides()
    {
        DenseTensor<int> tensor = ((Array)new[,] { { 1, 2, 3 }, { 4, 5, 6 } }).ToTensor<int>();
        IList<int> list = tensor;
        list[4] = 9;
        Same(tensor.ToArray(), 1, 2, 3, 4, 9, 6);
        That(list.IndexOf(9) == 4 && !list.Contains(5) && list.Count == 6);
        Throws<NotSupportedException>(() => list.Add(1), "fixed size");
        Throws<NotSupportedException>(() => _ = new DenseTensor<int>([2, 3], true), "row-major");
        That(tensor.CloneEmpty<float>() is { Dimensions: [2, 3] } empty && empty.Sum() == 0);
        Same(ShapeUtils.GetStrides([2, 3, 4]), 12, 4, 1);
        That(ShapeUtils.GetIndex([12, 4, 1], [1, 2, 3]) == 23);
        That(ShapeUtils.GetIndex([12, 4, 1], [1, 2, 3], 1) == 11);
        That(ShapeUtils.GetSizeForShape([2, 3, 4]) == 24 && ShapeUtils.GetSizeForShape([]) == 1);
        Throws<ArgumentOutOfRangeException>(() => ShapeUtils.GetSizeForShape([-1, 3]));
    }

    public static void HalvesCompareAsTheFrameworksDo()
    {
        (Float16 Ours, Half Theirs)[] pairs =
        [
            (Float16.Zero, Half.Zero),
            (new(0x8000), Half.NegativeZero),
            (Float16.One, Half.One),
            (Float16.Epsilon, Half.Epsilon),
            (Float16.NaN, Half.NaN),
            (Float16.MaxValue, Half.MaxValue),
            (Float16.PositiveInfinity, Half.PositiveInfinity),
            (Float16.MinValue, Half.MinValue),
            (Float16.NegativeInfinity, Half.NegativeInfinity),
        ];
        foreach (((Float16 a, Half p), (Float16 b, Half q)) in
            pairs.SelectMany(_ => pairs, (first, second) => (first, second)))
        {
            That(a.ToFloat().Equals((float)p) && Float16.IsFinite(a) == Half.IsFinite(p));
            Same([a == b, a != b, a < b, a <= b], p == q, p != q, p < q, p <= q);
            Same([a > b, a >= b, a.Equals(b)], p > q, p >= q, p.Equals(q));
            That(a.CompareTo(b) == p.CompareTo(q));
        }
    }

    public static void OptionsThatTenonCannotHonourAreRefused()
    {
        using SessionOptions options = Options();
        options.OptimizedModelFilePath = "";
        options.AddSessionConfigEntry("ep.context_enable", "0");
        options.AddSessionConfigEntry("session.intra_op.allow_spinning", "1");
        (Action, ErrorCode)[] refusals =
        [
            (() => options.OptimizedModelFilePath = "out.onnx", ErrorCode.NotImplemented),
            (() => options.AddSessionConfigEntry("ep.context_enable", "1"),
                ErrorCode.NotImplemented),
            (() => options.AddFreeDimensionOverride("DATA_BATCH", 1), ErrorCode.NotImplemented),
            (options.RegisterOrtExtensions, ErrorCode.NotImplemented),
            (() => options.AppendExecutionProvider_DML(), ErrorCode.Unavailable),
            (() => options.AppendExecutionProvider_CoreML(), ErrorCode.Unavailable),
        ];
        foreach ((Action call, ErrorCode code) in refusals)
        {
            That(Throws<OnnxRuntimeException>(call, "Tenon").Code == code);
        }
        options.SetLoadCancellationFlag(true);
        Throws<OnnxRuntimeException>(
            () => _ = new InferenceSession("affine.onnx", options), "cancelled");
        options.SetLoadCancellationFlag(false);
        using var session = new InferenceSession("affine.onnx", options, new());
        using OrtValue x = Input();
        Same(Apply(session, x), Y);
    }

    public static void BytesFindTheirExternalDataInAFolder()
    {
        byte[] model = File.ReadAllBytes("apart/model.onnx");
        using SessionOptions options = Options();
        Throws<OnnxRuntimeException>(() => _ = new InferenceSession(model, options));
        options.AddSessionConfigEntry(
            "session.model_external_initializers_file_folder_path", "apart");
        using var session = new InferenceSession(model, options);
        using OrtValue x = Input();
        Same(Apply(session, x), Y);
    }

    public static void TheEnvironmentsFunctionGetsTheMessagesOfItsLevel()
    {
        var heard = new List<(IntPtr, OrtLoggingLevel, string)>();
        var settings = new EnvironmentCreationOptions
        {
            logId = "mine",
            logLevel = OrtLoggingLevel.ORT_LOGGING_LEVEL_ERROR,
            loggingParam = 7,
            loggingFunction = (user, level, _, id, _, _) => heard.Add((user, level, id)),
        };
        using OrtValue x = Input();
        OrtEnv environment = OrtEnv.CreateInstanceWithOptions(ref settings);
        Run();
        That(OrtEnv.IsCreated && heard.Count == 0);
        environment.EnvLogLevel = OrtLoggingLevel.ORT_LOGGING_LEVEL_INFO;
        Run();
        settings = default;
        OrtEnv.CreateInstanceWithOptions(ref settings);
        That(heard.Contains((7, OrtLoggingLevel.ORT_LOGGING_LEVEL_INFO, "mine")));

        void Run()
        {
            using InferenceSession session = Open();
            Apply(session, x);
        }
    }
}
