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

    public static void ABufferThatWasTakenLastsUntilItsValueIsDisposed()
    {
        using var host = TenonContext.Open("webgpu");
        using InferenceSession session = OpenOn(host);
        using OrtValue x = Input();
        using var zeros = OrtValue.CreateTensorValueFromMemory(new float[3], Row);
        IntPtr buffer = Forget();
        Collect();
        Collect();
        using (OrtValue value = Rescuer.Rescued!)
        {
            KeepOnGpu(session, zeros, "same").Dispose();
            using var borrowed = OrtValue.CreateFromWebGPUBuffer(
                host, buffer, TensorElementType.Float, Row);
            Same(borrowed.ToArray<float>(), X);
        }

        IntPtr Forget() =>
            new Rescuer(KeepOnGpu(session, x, "same")).Value.GetWebGPUBuffer().Buffer;
    }

    public static void AnExceptionInTheLookupReachesTheCaller()
    {
        using var host = TenonContext.Open("webgpu");
        Throws<FormatException>(() => TenonContext.ImportWebGPU(
            host.GetWebGPUHandles(), _ => throw new FormatException()));
    }

    // Hands back a value that the collector found unreachable, so that the test can dispose it.
    private sealed class Rescuer(OrtValue value)
    {
        ~Rescuer() => Rescued = value;

        public static OrtValue? Rescued { get; private set; }

        public OrtValue Value => value;
    }
}
