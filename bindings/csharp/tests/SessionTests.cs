// Loading, describing, running and profiling models.
using System.Runtime.InteropServices;
using System.Text.Json;
using Tenon;
using Tenon.Tensors;
using static Check;

internal static class SessionTests
{
    public static void TheTrainedUpscalerAgreesWithOnnxRuntime()
    {
        using InferenceSession session = Open("upscaler");
        using var picture = OrtValue.CreateTensorValueFromMemory(Read("picture"), [1, 3, 12, 16]);
        using var outputs = session.Run(null, session.InputNames, [picture], session.OutputNames);
        float[] actual = outputs[0].ToArray<float>();
        float[] expected = Read("upscaled");
        That(session.Providers[0] == Provider && actual.Length == expected.Length);
        That(actual.Zip(expected).All(pair => Math.Abs(pair.First - pair.Second) < 1e-4));

        static float[] Read(string name) =>
            MemoryMarshal.Cast<byte, float>(File.ReadAllBytes($"{name}.raw")).ToArray();
    }

    public static void BytesNeedNotOutliveTheConstructor()
    {
        byte[] model = File.ReadAllBytes("affine.onnx");
        using SessionOptions options = Options();
        using var session = new InferenceSession(model, options);
        Array.Clear(model);
        using OrtValue x = Input();
        Same(Apply(session, x), Y);
        That(session.ModelMetadata.ProducerName == "tests");
    }

    public static void MetadataIsThatOfTheFile()
    {
        using InferenceSession session = Open();
        Same(session.InputNames, "x");
        Same(session.OutputNames, "y", "same");
        NodeMetadata x = session.InputMetadata["x"];
        Same(x.Dimensions, -1, 3);
        Same(x.SymbolicDimensions, "batch", "");
        That(x.ElementType == typeof(float) && x.IsTensor && x.HasShape && !x.IsOptional);
        ModelMetadata model = session.ModelMetadata;
        Same([model.GraphName, model.GraphDescription], "affine", "a graph");
        Same([model.Domain, model.Description], "org.example", "a model");
        That(model.Version == 1L << 40);
        Same(model.CustomMetadataMap, new("größe", "小"), new("empty", ""));
    }

    public static void BadModelsAreRefused()
    {
        Action absent = () => _ = new InferenceSession("absent.onnx");
        That(Throws<OnnxRuntimeException>(absent, "absent.onnx").Code == ErrorCode.NoSuchFile);
        Action cut = () => _ = new InferenceSession(File.ReadAllBytes("affine.onnx")[..40]);
        That(Throws<OnnxRuntimeException>(cut).Code == ErrorCode.InvalidGraph);
        Throws<OnnxRuntimeException>(() => _ = new InferenceSession(Array.Empty<byte>()));
        Throws<ArgumentNullException>(() => _ = new InferenceSession((string)null!));
        Throws<ArgumentException>(() => _ = new InferenceSession("affine.onnx\0.txt"), "NUL");
    }

    public static void BadRunsAreRefusedAndTheSessionGoesOn()
    {
        using InferenceSession session = Open();
        using OrtValue x = Input();
        using var flat = OrtValue.CreateTensorValueFromMemory(X, [3]);
        Throws<OnnxRuntimeException>(() => Apply(session, flat), "expects [batch,3]");
        Throws<OnnxRuntimeException>(() => session.Run(null, ["z"], [x], ["y"]), "no input \"z\"");
        Throws<OnnxRuntimeException>(() => session.Run(null, ["x"], [null!], ["y"]), "no data");
        Throws<ArgumentException>(() => session.Run(null, ["x"], [x, x], ["y"]), "2 values");
        Throws<ArgumentException>(() => session.Run(null, ["x"], [x], []), "one output");
        Throws<ArgumentException>(() => session.Run(null, ["x"], [x], ["y"], [null!]), "null");
        var inputs = new Dictionary<string, OrtValue> { ["x"] = x };
        using var outputs = session.Run(null, inputs, ["y"]);
        Same(outputs[0].ToArray<float>(), Y);
    }

    public static void RunAsyncGivesOutputsOrFaults()
    {
        using InferenceSession session = Open();
        using OrtValue x = Input();
        using var outputs = session.RunAsync(null, ["x"], [x], ["y"]).Result;
        Same(outputs[0].ToArray<float>(), Y);
        var elements = new float[2];
        using var y = OrtValue.CreateTensorValueFromMemory(elements, [1, 2]);
        Same(session.RunAsync(null, ["x"], [x], ["y"], [y]).Result, y);
        Same(elements, Y);
        Task wrong = session.RunAsync(null, ["x"], [x], ["z"]);
        Throws<OnnxRuntimeException>(() => wrong.GetAwaiter().GetResult(), "no output \"z\"");
    }

    public static void ATokenOrTerminateCancelsARun()
    {
        using InferenceSession session = Open();
        using OrtValue x = Input();
        Task task = session.RunAsync(null, ["x"], [x], ["y"], new CancellationToken(true));
        Throws<OperationCanceledException>(() => task.GetAwaiter().GetResult());
        That(task.IsCanceled);
        using var options = new RunOptions { Terminate = true };
        Action run = () => session.Run(options, ["x"], [x], ["y"]).Dispose();
        That(Throws<OnnxRuntimeException>(run).Code == ErrorCode.Cancelled);
        options.Terminate = false;
        run();
    }

    public static void ATokenOrTerminateEndsAnEndlessLoop()
    {
        using SessionOptions unlimited = Options();
        unlimited.LoopLimit = ulong.MaxValue;
        using var session = new InferenceSession("endless.onnx", unlimited);
        using OrtValue x = Input();
        using var options = new RunOptions();
        using var source = new CancellationTokenSource();
        Task cancelled = session.RunAsync(null, ["x"], [x], ["y"], source.Token);
        Task terminated = session.RunAsync(options, ["x"], [x], ["y"]);
        That(Task.WaitAny([cancelled, terminated], millisecondsTimeout: 300) == -1);
        source.Cancel();
        Throws<OperationCanceledException>(() => cancelled.GetAwaiter().GetResult());
        That(cancelled.IsCanceled && !terminated.IsCompleted);
        options.Terminate = true;
        Throws<OnnxRuntimeException>(() => terminated.GetAwaiter().GetResult());
    }

    public static void AModelOfALaterOpsetNeedsAnAssumedOne()
    {
        using OrtValue x = Input();
        using SessionOptions options = Options();
        Throws<OnnxRuntimeException>(() => _ = new InferenceSession("future.onnx", options), "99");
        options.AssumedOpset = 26;
        using var session = new InferenceSession("future.onnx", options);
        Same(Apply(session, x), -1, -2, -3);
    }

    public static void APrecisionIsFloat32OrFloat16()
    {
        using SessionOptions options = Options();
        options.AssumedOpset = 26;
        options.Precision = TensorElementType.Float16;
        new InferenceSession("future.onnx", options).Dispose();
        options.Precision = TensorElementType.Int8;
        Throws<OnnxRuntimeException>(
            () => _ = new InferenceSession("future.onnx", options), "precision");
    }

    public static void AListOfOneElementStandsForAScalar()
    {
        using InferenceSession session = Open("scalar");
        using var x = OrtValue.CreateTensorValueFromMemory<float>([3], [1]);
        Same(Apply(session, x), -3);
    }

    public static void TheLimitsStopARun()
    {
        using OrtValue x = Input();
        using SessionOptions options = Options();
        options.LoopLimit = 5;
        using var brief = new InferenceSession("endless.onnx", options);
        Throws<OnnxRuntimeException>(() => brief.Run(null, ["x"], [x], ["y"]), "loop limit of 5");
        options.MemoryLimit = 1;
        using var small = new InferenceSession("endless.onnx", options);
        Throws<OnnxRuntimeException>(() => small.Run(null, ["x"], [x], ["y"]), "memory limit");
    }

    public static void NamedValuesRunDenseTensors()
    {
        using InferenceSession session = Open();
        DenseTensor<float> x = new float[,] { { 1, 2, 3 }, { 0, 1, 9 } }.ToTensor();
        x[1, 2] = 0;
        var inputs = new List<NamedOnnxValue> { NamedOnnxValue.CreateFromTensor("x", x) };
        using var outputs = session.Run(inputs);
        Same(outputs.Select(output => output.Name), "y", "same");
        Same(outputs[0].AsEnumerable<float>(), 22, 0, 3, 4);
        That(outputs[0].AsTensor<float>()[1, 0] == 3);
        Throws<InvalidOperationException>(() => outputs[0].AsTensor<int>(), "Int32");
        var y = new DenseTensor<float>([2, 2]);
        session.Run(inputs, [NamedOnnxValue.CreateFromTensor("y", y)]);
        Same(y, 22, 0, 3, 4);
    }

    public static void AProfileListsTheKernelsOfEachRun()
    {
        using SessionOptions options = Options();
        options.EnableProfiling = true;
        options.ProfileOutputPathPrefix = "trace_";
        using var session = new InferenceSession("affine.onnx", options);
        using OrtValue x = Input();
        Apply(session, x);
        Collect();
        Apply(session, x);
        string path = session.EndProfiling();
        using var trace = JsonDocument.Parse(File.ReadAllText(path));
        JsonElement[] events = [.. trace.RootElement.EnumerateArray()];
        JsonElement[] products = Array.FindAll(
            events, entry => Text(entry, "name") == "a \"product\"\n_kernel_time");
        That(path.StartsWith("trace_", StringComparison.Ordinal) && session.EndProfiling() == "");
        That(events.Count(entry => Text(entry, "name") == "model_run") == 2);
        Same(products.Select(kernel => Text(kernel, "cat")), "Node", "Node");
        JsonElement details = products[0].GetProperty("args");
        That(Text(details, "op_name") == "MatMul+Relu", details.ToString());
        That(Text(details, "provider").ToLowerInvariant() == $"{Provider}executionprovider");
        That(products[0].GetProperty("ts").GetDouble() < products[1].GetProperty("ts").GetDouble());

        static string Text(JsonElement entry, string key) => entry.GetProperty(key).GetString()!;
    }

    public static void DisposingWritesAProfileThatWasNotEnded()
    {
        string folder = Directory.CreateDirectory(Path.GetRandomFileName()).Name;
        using SessionOptions options = Options();
        options.EnableProfiling = true;
        foreach (string prefix in new[] { $"{folder}/", $"{folder}/absent/" })
        {
            options.ProfileOutputPathPrefix = prefix;
            using var session = new InferenceSession("affine.onnx", options);
            using OrtValue x = Input();
            Apply(session, x);
        }
        That(File.ReadAllText(Directory.GetFiles(folder).Single()).Contains("model_run"));
    }
}
