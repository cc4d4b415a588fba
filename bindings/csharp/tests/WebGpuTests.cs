// The host's WebGPU device, buffers, textures and encoders.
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

    public static void ARecordedRunGoesFromATextureToATextureAndTheHost()
    {
        using var context = TenonContext.Open("webgpu");
        using var host = new HostDevice(context);
        using InferenceSession session = OpenOn(context);
        IntPtr source = host.Texture(HostDevice.R32Float, 3, 1);
        using OrtValue plain = Image(context, source, Row);
        using OrtValue x = Image(context, source, Row, new() { FlipX = true, Mean = [1] });
        using OrtValue y = Image(context, host.Texture(HostDevice.R32Float, 2, 1), [1, 2]);
        var same = new float[3];
        using var onHost = OrtValue.CreateTensorValueFromMemory(same, Row);
        plain.CopyFrom<float>([4, 3, 2]);
        IntPtr encoder = host.Encoder();
        Throws<OnnxRuntimeException>(() => session.RecordWebGPU(encoder, ["x"], [y], ["y"], [x]));
        Throws<InvalidOperationException>(() => OrtValue.WithSpan<float, WebGPURecording>(
            X, Row, lent => session.RecordWebGPU(encoder, ["x"], [lent], ["y"], [y])));
        using var run = session.RecordWebGPU(encoder, ["x"], [x], ["y", "same"], [y, onHost]);
        Same(y.ToArray<float>(), 0, 0);
        host.Submit(encoder);
        run.Submitted();
        run.Wait();
        That(run.Poll());
        Same(y.ToArray<float>(), Y);
        Same(same, X);
        run.Dispose();
        Throws<ObjectDisposedException>(run.Wait);
    }

    public static void OnlyAPreparedFrameIsRecordedOrRunOnRequest()
    {
        using var context = TenonContext.Open("webgpu");
        using var host = new HostDevice(context);
        using InferenceSession session = OpenOn(context);
        using OrtValue x = Input();
        using OrtValue y = Image(context, host.Texture(HostDevice.R32Float, 2, 1), [1, 2]);
        using var options = new RunOptions { OnlyIfPrepared = true };
        IntPtr encoder = host.Encoder();
        That(session.RecordWebGPUIfPrepared(encoder, ["x"], [x], ["y"], [y]) == null);
        var refusal = Throws<OnnxRuntimeException>(
            () => session.Run(options, ["x"], [x], ["y"], [y]));
        That(refusal.Code == ErrorCode.NotPrepared);
        session.Prepare(["x"], [x], ["y"], [y]);
        using var run = session.RecordWebGPUIfPrepared(encoder, ["x"], [x], ["y"], [y])!;
        host.Submit(encoder);
        run.Submitted();
        run.Wait();
        Same(y.ToArray<float>(), Y);

        using OrtIoBinding binding = session.CreateIoBinding();
        binding.BindInput("x", x);
        binding.BindOutputToDevice("same", OrtMemoryInfo.DefaultInstance);
        session.PrepareWithBinding(binding);
        using var results = session.RunWithBoundResults(options, binding);
        Same(results[0].ToArray<float>(), X);
    }

    public static void VideoIsLetterboxedAndBoxesMapBack()
    {
        using var context = TenonContext.Open("webgpu");
        using var host = new HostDevice(context);
        IntPtr luma = host.Texture(HostDevice.R8Unorm, 4, 2);
        IntPtr chroma = host.Texture(HostDevice.RG8Unorm, 2, 1);
        using OrtValue y = Image(context, luma, [2, 4], new() { Scale = [255] });
        using OrtValue cbcr = Image(context, chroma, [2, 1, 2], new() { Scale = [255] });
        y.CopyFrom<float>([81, 81, 81, 81, 81, 81, 81, 81]); // red, in BT.601's limited range
        cbcr.CopyFrom<float>([90, 90, 240, 240]);
        var options = new WebGPUTextureOptions
        {
            Chroma = chroma,
            Matrix = VideoMatrix.Bt601,
            Channels = "gr",
            Fit = ImageFit.LetterboxTopLeft,
            Fill = [0.2F, 0.7F],
            Scale = [10],
        };
        using OrtValue frame = Image(context, luma, [2, 2, 2], options);
        Same(frame.ToArray<float>().Select(value => MathF.Round(value)), 0, 0, 2, 2, 10, 10, 7, 7);
        float[] boxes = [0.5F, 0, 1, 2, 0.9F];
        frame.MapBoxes(boxes, 5);
        Same(boxes, 1, 0, 2, 2, 0.9F);
        Throws<ArgumentException>(() => frame.MapBoxes(boxes));
        Throws<OnnxRuntimeException>(() => Image(context, chroma, [2, 2, 2], options), "planes");
    }

    public static void AnExceptionInTheLookupReachesTheCaller()
    {
        using var host = TenonContext.Open("webgpu");
        Throws<FormatException>(() => TenonContext.ImportWebGPU(
            host.GetWebGPUHandles(), _ => throw new FormatException()));
    }

    private static OrtValue Image(
        TenonContext context, IntPtr texture, long[] shape, WebGPUTextureOptions? options = null) =>
        OrtValue.CreateFromWebGPUTexture(context, texture, TensorElementType.Float, shape, options);

    // Hands back a value that the collector found unreachable, so that the test can dispose it.
    private sealed class Rescuer(OrtValue value)
    {
        ~Rescuer() => Rescued = value;

        public static OrtValue? Rescued { get; private set; }

        public OrtValue Value => value;
    }
}
