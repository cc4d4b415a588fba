// A real NVIDIA card, on which the driver's calls stand for the host application.
using System.Runtime.InteropServices;
using Tenon;
using static Check;

internal static class CudaTests
{
    private const string Driver = "libcuda.so.1";
    private const int NonBlocking = 1;

    public static void TheCudaFactoriesRunOnTheCard()
    {
        using var settings = new OrtCUDAProviderOptions();
        settings.UpdateOptions(new Dictionary<string, string>
        {
            ["device_id"] = "0",
            ["use_tf32"] = "0",
        });
        using var plain = SessionOptions.MakeSessionOptionWithCudaProvider(0);
        using var tuned = SessionOptions.MakeSessionOptionWithCudaProvider(settings);
        foreach (SessionOptions options in new[] { plain, tuned })
        {
            using var session = new InferenceSession("affine.onnx", options);
            using TenonContext card = session.GetContext("CUDAExecutionProvider");
            using OrtValue x = Input();
            Same(session.Providers, "cuda", "cpu");
            Same(Apply(session, x), Y);
            That(card.DownloadedBytes == 8);
        }
        That(OrtEnv.Instance().GetAvailableProviders().Contains("CUDAExecutionProvider"));
    }

    public static void ACardThatIsNotThereIsNamed()
    {
        Throws<OnnxRuntimeException>(
            () => SessionOptions.MakeSessionOptionWithCudaProvider(99), "no GPU 99");
    }

    public static void ASessionRunsOnTheHostsStreamAndPointers()
    {
        That(cuInit(0) == 0);
        That(cuDevicePrimaryCtxRetain(out IntPtr own, 0) == 0 && cuCtxPushCurrent_v2(own) == 0);
        That(cuStreamCreate(out IntPtr stream, NonBlocking) == 0);
        That(cuMemAlloc_v2(out IntPtr source, 12) == 0);
        That(cuMemAlloc_v2(out IntPtr target, 8) == 0);
        using var guest = TenonContext.ImportCuda(stream);
        That(guest.GetCudaHandles() == (stream, own));
        using InferenceSession session = OpenOn(guest);
        using OrtIoBinding binding = session.CreateIoBinding();
        const TensorElementType Float = TensorElementType.Float;
        using var x = OrtValue.CreateFromCudaPointer(guest, source, Float, Row);
        using var y = OrtValue.CreateFromCudaPointer(guest, target, Float, [1, 2]);
        binding.BindInput("x", x);
        binding.BindOutput("y", y);
        binding.BindOutputToDevice("same", OrtMemoryInfo.Cuda);
        That(cuMemcpyHtoDAsync_v2(source, X, 12, stream) == 0);
        using var outputs = session.RunWithBoundResults(null, binding);
        Same(Download(target, 2), Y);
        Same(Download(outputs[1].GetCudaPointer(), 3), X);
        That(guest.DownloadedBytes == 0 && outputs[0].GetCudaPointer() == target);
        That(cuCtxPopCurrent_v2(out _) == 0);
    }

    public static void APortedProgramBindsItsPointerWithNoCopy()
    {
        using var settings = new OrtCUDAProviderOptions();
        settings.UpdateOptions(new Dictionary<string, string>
        {
            ["device_id"] = "0",
            ["cudnn_conv_algo_search"] = "DEFAULT",
        });
        using var options = SessionOptions.MakeSessionOptionWithCudaProvider(settings);
        using var session = new InferenceSession("affine.onnx", options);
        using TenonContext card = session.GetContext("cuda");
        using var memory = new OrtMemoryInfo(
            OrtMemoryInfo.allocatorCUDA, OrtAllocatorType.DeviceAllocator, 0, OrtMemType.Default);
        using var allocator = new OrtAllocator(session, memory);
        using var y = OrtValue.CreateAllocatedTensorValue(
            allocator, TensorElementType.Float, [1, 2]);
        using var borrowed = Borrow(8);
        using OrtValue x = Input();
        Throws<ArgumentException>(() => Borrow(4), "needs 8 bytes");
        session.Run(null, ["x"], [x], ["y"], [borrowed]);
        That(card.DownloadedBytes == 0);
        Same(y.ToArray<float>(), Y);

        OrtValue Borrow(long bytes) => OrtValue.CreateTensorValueWithData(
            memory, TensorElementType.Float, [1, 2], y.GetCudaPointer(), bytes);
    }

    private static float[] Download(IntPtr address, int count)
    {
        var elements = new float[count];
        That(cuMemcpyDtoH_v2(elements, address, count * sizeof(float)) == 0);
        return elements;
    }

    [DllImport(Driver)]
    private static extern int cuInit(int flags);

    [DllImport(Driver)]
    private static extern int cuDevicePrimaryCtxRetain(out IntPtr context, int card);

    [DllImport(Driver)]
    private static extern int cuCtxPushCurrent_v2(IntPtr context);

    [DllImport(Driver)]
    private static extern int cuCtxPopCurrent_v2(out IntPtr context);

    [DllImport(Driver)]
    private static extern int cuStreamCreate(out IntPtr stream, int flags);

    [DllImport(Driver)]
    private static extern int cuMemAlloc_v2(out IntPtr address, nint bytes);

    [DllImport(Driver)]
    private static extern int cuMemcpyHtoDAsync_v2(
        IntPtr address, float[] elements, nint bytes, IntPtr stream);

    [DllImport(Driver)]
    private static extern int cuMemcpyDtoH_v2([Out] float[] elements, IntPtr address, nint bytes);
}
