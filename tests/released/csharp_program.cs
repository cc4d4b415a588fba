// Written against Tenon 0.1.0. Never edit this program to suit a later version.
// Usage: Program cpu|webgpu. It writes a few files into the current folder.
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Text;
using System.Text.Json;
using Tenon;
using Tenon.Tensors;

string provider = args[0];
bool onGpu = provider == "webgpu";
// The model gives y = Relu(x w) for w = [[1, -2], [3, 4], [5, -6]], and minus = -x.
byte[] model = Onnx.Affine([1, -2, 3, 4, 5, -6]);
float[] xs = [1, 2, 3, 0, 1, 0];
float[] ys = [22, 0, 3, 4];
long[] xShape = [2, 3];
long[] yShape = [2, 2];

Providers();
Descriptions();
await Runs();
Values();
NamedValues();
Bindings();
Profile();
Failures();
if (onGpu)
{
    TheHostsDevice();
}
Console.WriteLine($"passed on {provider}");

static void That(bool holds, [CallerArgumentExpression(nameof(holds))] string text = "")
{
    if (!holds)
    {
        throw new InvalidProgramException($"false: {text}");
    }
}

static void Same<T>(IEnumerable<T> actual, params T[] expected) =>
    That(actual.SequenceEqual(expected), $"{string.Join(",", actual)} is as expected");

static void Fails(ErrorCode code, Action action)
{
    try
    {
        action();
    }
    catch (OnnxRuntimeException error)
    {
        That(error.Code == code && error.Message.Length > 0, $"{error.Code} is {code}");
        return;
    }
    That(false, $"it fails with {code}");
}

InferenceSession Open(Action<SessionOptions>? adjust = null)
{
    using var options = new SessionOptions { Strict = true, IntraOpNumThreads = 1 };
    options.AppendExecutionProvider(provider);
    adjust?.Invoke(options);
    return new InferenceSession(model, options);
}

OrtValue Input() => OrtValue.CreateTensorValueFromMemory(xs, xShape);

float[] Apply(InferenceSession session, OrtValue x, RunOptions? options = null)
{
    using var outputs = session.Run(options, ["x"], [x], ["y"]);
    return outputs[0].GetTensorDataAsSpan<float>().ToArray();
}

void Providers()
{
    That(char.IsDigit(OrtEnv.Instance().GetVersionString()[0]));
    That(OrtEnv.Instance().GetAvailableProviders()
        .Contains(onGpu ? "WebGpuExecutionProvider" : "CPUExecutionProvider"));
    using var options = new SessionOptions
    {
        GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL,
        ExecutionMode = ExecutionMode.ORT_SEQUENTIAL,
        LogSeverityLevel = OrtLoggingLevel.ORT_LOGGING_LEVEL_ERROR,
    };
    options.AddSessionConfigEntry("session.disable_cpu_ep_fallback", "1");
    That(options.Strict);
    if (onGpu)
    {
        options.AppendExecutionProvider_WebGPU();
    }
    options.AppendExecutionProvider_CPU();
    using var session = new InferenceSession(model, options);
    That(session.Providers[0] == provider && session.Providers[^1] == "cpu");
    using TenonContext context = session.GetContext(provider);
    That(context.Provider == provider && context.DeviceName.Length > 0);

    // No machine has this card.
    using var cuda = new OrtCUDAProviderOptions();
    cuda.UpdateOptions(new Dictionary<string, string> { ["device_id"] = "999" });
    Fails(ErrorCode.Unavailable, () => SessionOptions.MakeSessionOptionWithCudaProvider(cuda));
    Fails(ErrorCode.Unavailable, () => SessionOptions.MakeSessionOptionWithTensorrtProvider(999));
    Fails(ErrorCode.Unavailable, () => options.AppendExecutionProvider_CUDA(deviceId: 999));
}

void Descriptions()
{
    File.WriteAllBytes("affine.onnx", model);
    using var session = new InferenceSession("affine.onnx");
    Same(session.InputNames, "x");
    Same(session.OutputNames, "y", "minus");
    NodeMetadata x = session.InputMetadata["x"];
    Same(x.Dimensions, -1, 3);
    Same(x.SymbolicDimensions, "batch", "");
    That(x.ElementType == typeof(float) && x.ElementDataType == TensorElementType.Float);
    That(x.IsTensor && x.HasShape && !x.IsOptional);
    That(session.OutputMetadata["y"].OnnxValueType == OnnxValueType.ONNX_TYPE_TENSOR);
    ModelMetadata about = session.ModelMetadata;
    That(about is { ProducerName: "released", GraphName: "affine", Version: 7, Domain: "" });
    That(about.CustomMetadataMap["labels"] == "left,right");
}

async Task Runs()
{
    using InferenceSession session = Open();
    using OrtValue x = Input();
    using var options = new RunOptions();
    Same(Apply(session, x, options), ys);
    var inputs = new Dictionary<string, OrtValue> { ["x"] = x };
    using var all = session.Run(options, inputs, session.OutputNames);
    Same(all[1].ToArray<float>(), -1, -2, -3, 0, -1, 0);
    using var later = await session.RunAsync(null, ["x"], [x], ["y"], CancellationToken.None);
    Same(later[0].ToArray<float>(), ys);

    var block = new float[5];
    using var y = OrtValue.CreateTensorValueFromMemory(
        OrtMemoryInfo.DefaultInstance, block.AsMemory(1), yShape);
    session.Run(options, ["x"], [x], ["y"], [y]);
    Same(block, [0, .. ys]);
    Array.Clear(block);
    await session.RunAsync(options, ["x"], [x], ["y"], [y]);
    Same(block, [0, .. ys]);

    Task cancelled = session.RunAsync(null, ["x"], [x], ["y"], new CancellationToken(true));
    await Task.WhenAny(cancelled);
    That(cancelled.IsCanceled);
}

void Values()
{
    using InferenceSession session = Open();
    Span<float> onStack = stackalloc float[] { 1, 2, 3 };
    Same(OrtValue.WithSpan(onStack, [1, 3], x => Apply(session, x)), 22, 0);

    using var owned = OrtValue.CreateAllocatedTensorValue(
        OrtAllocator.DefaultInstance, TensorElementType.Float, xShape);
    xs.CopyTo(owned.GetTensorMutableDataAsSpan<float>());
    OrtTensorTypeAndShapeInfo info = owned.GetTensorTypeAndShape();
    That(info is { ElementDataType: TensorElementType.Float, ElementCount: 6, Shape: [2, 3] });
    That(owned.IsTensor && owned.GetTensorSizeInBytes() == 24);
    Same(Apply(session, owned), ys);

    IntPtr memory = Marshal.AllocHGlobal(24);
    Marshal.Copy(xs, 0, memory, xs.Length);
    using (var unmanaged = OrtValue.CreateTensorValueWithData(
        OrtMemoryInfo.DefaultInstance, TensorElementType.Float, xShape, memory, 24))
    {
        Same(Apply(session, unmanaged), ys);
    }
    Marshal.FreeHGlobal(memory);

    using var sequence = OrtValue.CreateSequence([owned, owned]);
    That(sequence.OnnxType == OnnxValueType.ONNX_TYPE_SEQUENCE && sequence.GetValueCount() == 2);
    using OrtValue item = sequence.GetValue(1, OrtAllocator.DefaultInstance);
    Same(item.ToArray<float>(), xs);

    using var half = OrtValue.CreateTensorValueFromMemory([(Float16)1.5F], [1]);
    That(MemoryMarshal.Read<ushort>(half.GetTensorMutableRawData()) == 0x3E00);
    That(new Float16(0xC000).ToFloat() == -2 && ((Float16)1F).value == 0x3C00);
    That((float)new BFloat16(0xC000) == -2 && ((BFloat16)1F).value == 0x3F80);
}

void NamedValues()
{
    using InferenceSession session = Open();
    DenseTensor<float> x = new float[,] { { 1, 2, 3 }, { 0, 1, 9 } }.ToTensor();
    x[1, 2] = 0;
    That(x.Rank == 2 && x.Length == 6 && x.Strides[0] == 3 && x.Reshape([3, 2])[1, 0] == 3);
    List<NamedOnnxValue> inputs = [NamedOnnxValue.CreateFromTensor("x", x)];
    using IDisposableReadOnlyCollection<DisposableNamedOnnxValue> outputs = session.Run(inputs);
    That(outputs[0] is { Name: "y", ElementType: TensorElementType.Float });
    Same(outputs[0].AsEnumerable<float>(), ys);
    Tensor<float> minus = outputs[1].AsTensor<float>();
    That(minus.Dimensions is [2, 3] && minus[0, 2] == -3 && minus.GetValue(4) == -1);

    var y = new DenseTensor<float>([2, 2]);
    y.Fill(9);
    session.Run(inputs, [NamedOnnxValue.CreateFromTensor("y", y)]);
    Same(y.Buffer.ToArray(), ys);
}

void Bindings()
{
    using InferenceSession session = Open();
    OrtMemoryInfo place = onGpu ? OrtMemoryInfo.WebGPU : OrtMemoryInfo.DefaultInstance;
    using var allocator = new OrtAllocator(session, place);
    using var x = OrtValue.CreateAllocatedTensorValue(allocator, TensorElementType.Float, xShape);
    using var y = OrtValue.CreateAllocatedTensorValue(allocator, TensorElementType.Float, yShape);
    using OrtIoBinding binding = session.CreateIoBinding();
    binding.BindInput("x", x);
    binding.BindOutput("y", y);
    binding.BindOutputToDevice("minus", place);
    Same(binding.GetOutputNames(), "y", "minus");
    x.CopyFrom<float>(xs);
    binding.SynchronizeBoundInputs();
    session.RunWithBinding(null, binding);
    binding.SynchronizeBoundOutputs();
    var elements = new float[4];
    y.CopyTo<float>(elements);
    Same(elements, ys);

    using var first = binding.GetOutputValues();
    That(first[1].GetTensorMemoryInfo().Name == place.Name);
    binding.ClearBoundInputs();
    binding.ClearBoundOutputs();
    binding.BindInput("x", first[1]);
    binding.BindOutputToDevice("y", place);
    using var second = session.RunWithBoundResults(null, binding);
    using OrtValue copy = second[0].CopyToHost();
    Same(copy.GetTensorDataAsSpan<float>().ToArray(), 0, 12, 0, 0);
}

void Profile()
{
    using InferenceSession session = Open(options =>
    {
        options.EnableProfiling = true;
        options.ProfileOutputPathPrefix = "trace";
    });
    using OrtValue x = Input();
    Apply(session, x);
    string path = session.EndProfiling();
    using var trace = JsonDocument.Parse(File.ReadAllText(path));
    string?[] kinds =
        [.. trace.RootElement.EnumerateArray().Select(each => each.GetProperty("cat").GetString())];
    That(path.StartsWith("trace") && kinds.Contains("Node") && kinds.Contains("Session"));
}

void Failures()
{
    Fails(ErrorCode.NoSuchFile, () => _ = new InferenceSession("absent.onnx"));
    Fails(ErrorCode.InvalidGraph, () => _ = new InferenceSession("<html></html>"u8.ToArray()));
    using OrtValue x = Input();
    using InferenceSession three = Open(each => each.AddFreeDimensionOverrideByName("batch", 3));
    Fails(ErrorCode.InvalidArgument, () => Apply(three, x));
    using InferenceSession small = Open(each => each.MemoryLimit = 1);
    Fails(ErrorCode.OutOfMemory, () => Apply(small, x));
    using InferenceSession session = Open(each => each.LoopLimit = ulong.MaxValue);
    using var stop = new RunOptions { Terminate = true };
    Fails(ErrorCode.Cancelled, () => Apply(session, x, stop));
    stop.Terminate = false;
    Same(Apply(session, x, stop), ys);
}

// A context of Tenon's own stands in for the application that owns a device and a buffer.
void TheHostsDevice()
{
    using var host = TenonContext.Open("webgpu");
    using var hostOptions = new SessionOptions();
    hostOptions.AppendExecutionProvider(host);
    using var hostSession = new InferenceSession(model, hostOptions);
    using var allocator = new OrtAllocator(hostSession, OrtMemoryInfo.WebGPU);
    using var x = OrtValue.CreateAllocatedTensorValue(allocator, TensorElementType.Float, xShape);
    x.CopyFrom<float>(xs);

    IntPtr library = NativeLibrary.Load("wgpu_native", typeof(OrtValue).Assembly, null);
    using var guest = TenonContext.ImportWebGPU(
        host.GetWebGPUHandles(),
        name => NativeLibrary.TryGetExport(library, name, out IntPtr found) ? found : 0);
    That(guest.GetWebGPUHandles().Device == host.GetWebGPUHandles().Device);
    using var options = new SessionOptions();
    options.AppendExecutionProvider(guest);
    using var session = new InferenceSession(model, options);
    (IntPtr buffer, ulong offset, _) = x.GetWebGPUBuffer();
    using var borrowed = OrtValue.CreateFromWebGPUBuffer(
        guest, buffer, TensorElementType.Float, xShape, offset);
    Same(Apply(session, borrowed), ys);
}

// Writes the model in ONNX's wire format. The numbers are those of the fields in onnx.proto.
internal static class Onnx
{
    private const int Float = 1;

    public static byte[] Affine(float[] weights)
    {
        byte[] raw = MemoryMarshal.AsBytes(weights.AsSpan()).ToArray();
        byte[] graph = Field(
            7,
            Node("MatMul", "product", "x", "w"),
            Node("Relu", "y", "product"),
            Node("Neg", "minus", "x"),
            Text(2, "affine"),
            Field(5, Number(1, 3), Number(1, 2), Number(2, Float), Text(8, "w"), Field(9, raw)),
            Rows(11, "x", 3),
            Rows(12, "y", 2),
            Rows(12, "minus", 3));
        byte[] versions = [.. Number(1, 10), .. Number(5, 7), .. Field(8, Number(2, 21))];
        byte[] labels = Field(14, Text(1, "labels"), Text(2, "left,right"));
        return [.. versions, .. Text(2, "released"), .. graph, .. labels];
    }

    private static byte[] Node(string type, string output, params string[] inputs) =>
        Field(1, [.. inputs.Select(input => Text(1, input)), Text(2, output), Text(4, type)]);

    // Declares float[batch, width].
    private static byte[] Rows(int field, string name, int width)
    {
        byte[] shape = Field(2, Field(1, Text(2, "batch")), Field(1, Number(1, width)));
        return Field(field, Text(1, name), Field(2, Field(1, Number(1, Float), shape)));
    }

    private static byte[] Number(int field, int value) => [.. Varint(field << 3), .. Varint(value)];

    private static byte[] Text(int field, string text) =>
        Field(field, Encoding.UTF8.GetBytes(text));

    private static byte[] Field(int field, params byte[][] parts)
    {
        byte[] body = [.. parts.SelectMany(part => part)];
        return [.. Varint((field << 3) | 2), .. Varint(body.Length), .. body];
    }

    private static byte[] Varint(int value) =>
        value < 128 ? [(byte)value] : [(byte)((value & 127) | 128), .. Varint(value >> 7)];
}
