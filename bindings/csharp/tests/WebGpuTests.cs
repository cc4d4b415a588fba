// The host's WebGPU device and buffers.
using System.Runtime.InteropServices;
using Tenon;
using static Check;

internal static class WebGpuTests
{
    // Another context stands in for the application that owns the device and the buffers.
    public static void ASessionRunsOnTheHostsDeviceAndBuffers()
    {
        using var host = TenonContext.Open("webgpu");
        using InferenceSession producer = OpenOn(host);
        using var zeros = OrtValue.CreateTensorValueFromMemory(new float[3], Row);
        using OrtValue x = Input();
        using OrtValue source = KeepOnGpu(producer, x, "same");
        using OrtValue target = KeepOnGpu(producer, zeros, "y");
        IntPtr library = NativeLibrary.Load("wgpu_native", typeof(OrtValue).Assembly, null);
        using var guest = TenonContext.ImportWebGPU(
            host.GetWebGPUHandles(),
            name => NativeLibrary.TryGetExport(library, name, out IntPtr found) ? found : 0);
        using InferenceSession session = OpenOn(guest);
        using OrtIoBinding binding = session.CreateIoBinding();
        using OrtValue input = Borrow(source);
        using OrtValue output = Borrow(target);
        binding.BindInput("x", input);
        binding.BindOutput("y", output);
        session.RunWithBinding(null, binding);
        Same(target.ToArray<float>(), Y);
        That(guest.DownloadedBytes == 0);

        OrtValue Borrow(OrtValue value)
        {
            (IntPtr buffer, ulong offset, _) = value.GetWebGPUBuffer();
            long[] shape = value.GetTensorTypeAndShape().Shape;
            return OrtValue.CreateFromWebGPUBuffer(
                guest, buffer, TensorElementType.Float, shape, offset);
        }
    }

    public static void AnExceptionInTheLookupReachesTheCaller()
    {
        using var host = TenonContext.Open("webgpu");
        Throws<FormatException>(() => TenonContext.ImportWebGPU(
            host.GetWebGPUHandles(), _ => throw new FormatException()));
    }
}
