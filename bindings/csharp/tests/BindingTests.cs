// I/O binding and GPU memory.
using Tenon;
using static Check;

internal static class BindingTests
{
    public static void ABindingReadsItsInputAnewAndKeepsOldOutputs()
    {
        using InferenceSession session = Open();
        using OrtIoBinding binding = session.CreateIoBinding();
        float[] elements = X;
        using (var x = OrtValue.CreateTensorValueFromMemory(elements, Row))
        {
            binding.BindInput("x", x);
        }
        binding.BindOutputToDevice("y", OrtMemoryInfo.DefaultInstance);
        Throws<InvalidOperationException>(() => binding.GetOutputValues(), "no run");
        using var first = session.RunWithBoundResults(null, binding);
        elements[2] = 0;
        using var second = session.RunWithBoundResults(null, binding);
        Same(first[0].ToArray<float>(), Y);
        Same(second[0].ToArray<float>(), 7, 6);
        Same(binding.GetOutputNames(), "y");
    }

    public static void BadBindingsAreRefused()
    {
        using InferenceSession session = Open();
        using InferenceSession other = Open();
        using OrtIoBinding binding = session.CreateIoBinding();
        using OrtValue x = Input();
        Throws<ArgumentException>(() => binding.BindInput("y", x), "no input");
        Throws<ArgumentException>(
            () => binding.BindOutputToDevice("y", new OrtMemoryInfo("Hip")), "no provider hip");
        Throws<ArgumentException>(() => other.RunWithBinding(null, binding), "another session");
        binding.BindInput("x", x);
        binding.BindOutputToDevice("y", OrtMemoryInfo.DefaultInstance);
        binding.ClearBoundInputs();
        Throws<OnnxRuntimeException>(() => session.RunWithBinding(null, binding), "missing");
    }

    public static void ValuesAreMadeAndWrittenOnTheSessionsGpu()
    {
        using var gpu = TenonContext.Open(Gpu.Name);
        using InferenceSession session = OpenOn(gpu);
        using var allocator = new OrtAllocator(session, Gpu);
        using var x = OrtValue.CreateAllocatedTensorValue(allocator, TensorElementType.Float, Row);
        using var y = OrtValue.CreateAllocatedTensorValue(
            allocator, TensorElementType.Float, [1, 2]);
        allocator.Dispose();
        Throws<ObjectDisposedException>(
            () => OrtValue.CreateAllocatedTensorValue(allocator, TensorElementType.Float, Row));
        Throws<OnnxRuntimeException>(() => x.CopyFrom<float>(Y), "12 bytes, but 8");
        Throws<InvalidOperationException>(() => x.CopyFrom<int>([1, 2, 3]), "Int32");
        x.CopyFrom<float>(X);
        using OrtIoBinding binding = session.CreateIoBinding();
        binding.BindInput("x", x);
        binding.BindOutput("y", y);
        binding.SynchronizeBoundInputs();
        session.RunWithBinding(null, binding);
        binding.SynchronizeBoundOutputs();
        That(gpu.DownloadedBytes == 0 && x.GetTensorMemoryInfo() == Gpu);
        Same(y.ToArray<float>(), Y);
    }

    public static void AnOutputStaysOnTheGpuUntilItIsCopiedBack()
    {
        using var gpu = TenonContext.Open(Gpu.Name);
        using InferenceSession session = OpenOn(gpu);
        using OrtValue x = Input();
        using OrtValue kept = KeepOnGpu(session, x, "same");
        using OrtValue y = KeepOnGpu(session, kept, "y");
        That(gpu.DownloadedBytes == 0 && y.GetTensorMemoryInfo() == Gpu);
        Throws<InvalidOperationException>(() => y.GetTensorDataAsSpan<float>(), "on a GPU");
        using OrtValue copy = y.CopyToHost();
        Same(copy.GetTensorDataAsSpan<float>().ToArray(), Y);
        That(gpu.DownloadedBytes == 8);
    }
}
