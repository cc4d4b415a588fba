// The few calls of webgpu.h that an application makes around a recorded run.
using System.Runtime.InteropServices;
using Tenon;

internal sealed class HostDevice(TenonContext context) : IDisposable
{
    public const uint R8Unorm = 0x01;
    public const uint RG8Unorm = 0x0A;
    public const uint R32Float = 0x0E;

    private const ulong CopyDst = 2;
    private const ulong TextureBinding = 4;
    private const uint TwoDimensions = 2;

    private static readonly IntPtr Library =
        NativeLibrary.Load("wgpu_native", typeof(OrtValue).Assembly, null);

    private readonly IntPtr _device = context.GetWebGPUHandles().Device;
    private readonly IntPtr _queue = context.GetWebGPUHandles().Queue;
    private readonly List<IntPtr> _textures = [];

    private delegate IntPtr CreateTexture(IntPtr device, in TextureDescriptor descriptor);

    private delegate IntPtr Create(IntPtr owner, IntPtr descriptor);

    private delegate void QueueSubmit(IntPtr queue, nint count, in IntPtr commands);

    private delegate void Release(IntPtr handle);

    public IntPtr Texture(uint format, uint width, uint height)
    {
        var descriptor = new TextureDescriptor(
            0, 0, 0, CopyDst | TextureBinding, TwoDimensions, width, height, 1, format, 1, 1, 0, 0);
        _textures.Add(Find<CreateTexture>("DeviceCreateTexture")(_device, descriptor));
        return _textures[^1];
    }

    public IntPtr Encoder() => Find<Create>("DeviceCreateCommandEncoder")(_device, 0);

    public void Submit(IntPtr encoder)
    {
        IntPtr commands = Find<Create>("CommandEncoderFinish")(encoder, 0);
        Find<QueueSubmit>("QueueSubmit")(_queue, 1, commands);
        Find<Release>("CommandBufferRelease")(commands);
        Find<Release>("CommandEncoderRelease")(encoder);
    }

    public void Dispose() => _textures.ForEach(Find<Release>("TextureRelease").Invoke);

    private static T Find<T>(string name) =>
        Marshal.GetDelegateForFunctionPointer<T>(NativeLibrary.GetExport(Library, $"wgpu{name}"));

    private readonly record struct TextureDescriptor(
        IntPtr Next,
        IntPtr Label,
        nint LabelLength,
        ulong Usage,
        uint Dimension,
        uint Width,
        uint Height,
        uint Layers,
        uint Format,
        uint MipLevels,
        uint Samples,
        nint ViewFormatCount,
        IntPtr ViewFormats);
}
