// Choosing providers. The tests run with NVIDIA's cards hidden, so only cuda.target opens CUDA.
using System.Diagnostics;
using Tenon;
using static Check;

internal static class OptionsTests
{
    public static void FailedFactoriesLeaveNothingForTheFinaliser()
    {
        using var tensorRT = new OrtTensorRTProviderOptions();
        using var cuda = new OrtCUDAProviderOptions();
        using var entered = new SemaphoreSlim(0);
        var release = new TaskCompletionSource();
        Blocker.Abandon(entered, release.Task);
        GC.Collect();
        entered.Wait();
        try
        {
            for (int turn = 0; turn < 1000; turn++)
            {
                Throws<OnnxRuntimeException>(
                    () => SessionOptions.MakeSessionOptionWithTensorrtProvider(0), "tensorrt");
                Throws<OnnxRuntimeException>(
                    () => SessionOptions.MakeSessionOptionWithCudaProvider(0), "cuda");
                Throws<OnnxRuntimeException>(
                    () => SessionOptions.MakeSessionOptionWithTensorrtProvider(tensorRT));
                Throws<OnnxRuntimeException>(
                    () => SessionOptions.MakeSessionOptionWithCudaProvider(cuda));
            }
            Throws<ArgumentException>(() => SessionOptions.MakeSessionOptionWithCudaProvider(-1));
            That(!HasNativeObjects());

            // Options that a factory had dropped would have been seen.
            Forget();
            GC.Collect();
            That(HasNativeObjects());
        }
        finally
        {
            release.SetResult();
        }
        Collect();

        static void Forget() => _ = new SessionOptions();
    }

    public static void AnUnavailableProviderNamesWhatIsMissing()
    {
        using var options = new SessionOptions();
        Action append = () => options.AppendExecutionProvider_WebGPU(
            new Dictionary<string, string> { ["library"] = "absent.so" });
        That(Throws<OnnxRuntimeException>(append, "absent.so").Code == ErrorCode.Unavailable);
        Throws<OnnxRuntimeException>(
            () => options.AppendExecutionProvider_CUDA(), "provider cuda is unavailable: ");
        Throws<OnnxRuntimeException>(
            () => options.AppendExecutionProvider_Tensorrt(), "provider tensorrt is unavailable: ");
        Throws<OnnxRuntimeException>(() => TenonContext.ImportCuda(IntPtr.Zero), "cuda");
        options.AppendExecutionProvider_CPU();
        using var session = new InferenceSession("affine.onnx", options);
        Same(session.Providers, "cpu");
    }

    public static void ProvidersKeepTheirOrderAndEndWithTheCpu()
    {
        using var options = new SessionOptions();
        options.AppendExecutionProvider("WebGpuExecutionProvider");
        Throws<InvalidOperationException>(() => options.AppendExecutionProvider_WebGPU(), "webgpu");
        using var session = new InferenceSession("affine.onnx", options);
        Same(session.Providers, "webgpu", "cpu");
        using TenonContext gpu = session.GetContext("webgpu");
        string[] names = ["WebGpuExecutionProvider", "CPUExecutionProvider"];
        Same(
            OrtEnv.Instance().GetAvailableProviders(),
            gpu.IsSoftware ? [.. names.Reverse()] : names);
    }

    public static void TheFactoriesListTensorRTThenCudaThenTheCpu()
    {
        var offline = new Dictionary<string, string> { ["cuda.target"] = "89" };
        using var cuda = new OrtCUDAProviderOptions();
        cuda.UpdateOptions(offline);
        cuda.UpdateOptions(new Dictionary<string, string> { ["use_tf32"] = "False" });
        using var first = SessionOptions.MakeSessionOptionWithCudaProvider(cuda);
        using var onCuda = new InferenceSession("affine.onnx", first);
        Same(onCuda.Providers, "cuda", "cpu");

        using var tensorRT = new OrtTensorRTProviderOptions();
        tensorRT.UpdateOptions(offline);
        tensorRT.UpdateOptions(new Dictionary<string, string>
        {
            ["device_id"] = "0",
            ["trt_fp16_enable"] = "true",
            ["trt_engine_cache_path"] = "off",
            ["libraries"] = Environment.GetEnvironmentVariable("TENSORRT_LIBRARIES")!,
        });
        using var second = SessionOptions.MakeSessionOptionWithTensorrtProvider(tensorRT);
        using var onTensorRT = new InferenceSession("affine.onnx", second);
        Same(onTensorRT.Providers, "tensorrt", "cuda", "cpu");
    }

    public static void BadProvidersAndSettingsAreRefused()
    {
        using var options = new SessionOptions();
        Throws<OnnxRuntimeException>(() => options.AppendExecutionProvider("DML"), "no provider");
        Throws<OnnxRuntimeException>(() => Append("colour", "red"), "colour");
        Throws<ArgumentException>(() => Append("isa", "a,b"), "commas");
        options.Dispose();
        Throws<ObjectDisposedException>(() => options.AppendExecutionProvider_CPU());
        Throws<ObjectDisposedException>(() => _ = new InferenceSession("affine.onnx", options));

        void Append(string key, string value) => options.AppendExecutionProvider(
            Provider, new Dictionary<string, string> { [key] = value });
    }

    public static void ThreadsMayBeSetAfterTheProvider()
    {
        using var options = new SessionOptions { IntraOpNumThreads = -1 };
        options.AppendExecutionProvider("cpu", new Dictionary<string, string>
        {
            ["use_arena"] = "0",
            ["isa"] = "baseline",
        });
        options.IntraOpNumThreads = 3;
        using var session = new InferenceSession("affine.onnx", options);
        using TenonContext context = session.GetContext("cpu");
        That(context.DeviceName.Contains("baseline, 3 threads"), context.DeviceName);
    }

    public static void AFallbackIsTracedUnlessItIsForbidden()
    {
        using var heard = new StringWriter();
        using var listener = new TextWriterTraceListener(heard);
        using var options = new SessionOptions();
        using var x = OrtValue.CreateTensorValueFromMemory(new double[1], [1]);
        options.AppendExecutionProvider_WebGPU();
        Trace.Listeners.Add(listener);
        Run();
        That(heard.ToString().Contains("1 node left provider webgpu"), heard.ToString());
        heard.Close(); // so that the listener throws
        Run();
        Trace.Listeners.Remove(listener);
        options.AddSessionConfigEntry("session.disable_cpu_ep_fallback", "1");
        Throws<OnnxRuntimeException>(Run, "Exp");

        void Run()
        {
            using var session = new InferenceSession("double.onnx", options);
            using var outputs = session.Run(null, ["x"], [x], ["y"]);
            Same(outputs[0].ToArray<double>(), 1);
        }
    }

    public static void AFixedDimensionRefusesOtherSizes()
    {
        using SessionOptions options = Options();
        options.AddFreeDimensionOverrideByName("batch", 2);
        using var session = new InferenceSession("affine.onnx", options);
        using OrtValue x = Input();
        Throws<OnnxRuntimeException>(() => Apply(session, x), "expects [2,3]");
    }

    // Holds the finaliser thread, so that no finaliser can tidy up after the code under test.
    private sealed class Blocker(SemaphoreSlim entered, Task release)
    {
        ~Blocker()
        {
            entered.Release();
            release.Wait();
        }

        public static void Abandon(SemaphoreSlim entered, Task release) =>
            _ = new Blocker(entered, release);
    }
}
