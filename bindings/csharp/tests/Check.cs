// Assertions, and what the tests share.
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using Tenon;

internal static class Check
{
    // affine.onnx gives y = Relu(x w) and its input as `same`.
    public static readonly float[] Y = [22, 0];
    public static readonly long[] Row = [1, 3];

    public static string Provider { get; set; } = "";

    public static OrtMemoryInfo Gpu =>
        Provider == "cuda" ? OrtMemoryInfo.Cuda : OrtMemoryInfo.WebGPU;

    public static float[] X => [1, 2, 3];

    public static void That(bool holds, [CallerArgumentExpression(nameof(holds))] string text = "")
    {
        if (!holds)
        {
            throw new InvalidProgramException($"false: {text}");
        }
    }

    public static void Same<T>(IEnumerable<T> actual, params T[] expected) =>
        That(actual.SequenceEqual(expected), string.Join(",", actual.Take(20)));

    public static T Throws<T>(Action action, string part = "") where T : Exception
    {
        try
        {
            action();
        }
        catch (T error)
        {
            That(error.Message.Contains(part), error.Message);
            return error;
        }
        throw new InvalidProgramException($"no {typeof(T).Name} was thrown");
    }

    public static SessionOptions Options()
    {
        var options = new SessionOptions { Strict = true };
        options.AppendExecutionProvider(
            Provider, new Dictionary<string, string> { ["cuda.tf32"] = "0" });
        return options;
    }

    public static InferenceSession Open(string model = "affine")
    {
        using SessionOptions options = Options();
        return new InferenceSession($"{model}.onnx", options);
    }

    public static InferenceSession OpenOn(TenonContext context)
    {
        using var options = new SessionOptions { Strict = true };
        options.AppendExecutionProvider(context);
        return new InferenceSession("affine.onnx", options);
    }

    public static OrtValue KeepOnGpu(InferenceSession session, OrtValue x, string output)
    {
        using OrtIoBinding binding = session.CreateIoBinding();
        binding.BindInput("x", x);
        binding.BindOutputToDevice(output, Gpu);
        return session.RunWithBoundResults(null, binding)[0];
    }

    public static OrtValue Input() => OrtValue.CreateTensorValueFromMemory(X, Row);

    public static float[] Apply(InferenceSession session, OrtValue x)
    {
        using var outputs = session.Run(null, ["x"], [x], ["y"]);
        return outputs[0].ToArray<float>();
    }

    public static void Collect()
    {
        GC.Collect();
        GC.WaitForPendingFinalizers();
    }

    // The library refuses to change its allocator while it has even one allocation.
    public static bool HasNativeObjects() => tenon_set_allocator(IntPtr.Zero) != 0;

    [DllImport("libtenon")]
    private static extern int tenon_set_allocator(IntPtr allocator);
}
