// How a texture is seen as a tensor. The enums have the values of the C API's.
using Tenon.Interop;

namespace Tenon;

/// <summary>How a texture is resized to or from a tensor's height and width.</summary>
public enum ImageFilter
{
    /// <summary>A blend of the four nearest pixels.</summary>
    Bilinear,

    /// <summary>The nearest pixel.</summary>
    Nearest,

    /// <summary>Bilinear, but wider when it shrinks, so that all pixels count.</summary>
    Antialiased,
}

/// <summary>How a rectangle is resized to a tensor of another aspect ratio.</summary>
public enum ImageFit
{
    /// <summary>It fills the tensor.</summary>
    Stretch,

    /// <summary>It keeps its ratio, between two bars.</summary>
    Letterbox,

    /// <summary>It keeps its ratio, with one bar below it or to its right.</summary>
    LetterboxTopLeft,
}

/// <summary>The matrix between a video's Y, Cb and Cr, and its red, green and blue.</summary>
public enum VideoMatrix
{
    /// <summary>ITU-R BT.709.</summary>
    Bt709,

    /// <summary>ITU-R BT.601.</summary>
    Bt601,

    /// <summary>ITU-R BT.2020, with non-constant luminance.</summary>
    Bt2020,
}

/// <summary>Where a chroma sample lies among its four pixels.</summary>
public enum ChromaSiting
{
    /// <summary>Between the left two, as is usual in H.264 and HEVC.</summary>
    Left,

    /// <summary>In their middle, as in JPEG.</summary>
    Center,

    /// <summary>On the top left one, as is usual with BT.2020.</summary>
    TopLeft,
}

/// <summary>
/// How a rectangle of a texture is seen as a tensor: <c>element = (texel - mean) * scale</c>. A
/// texel is as a shader reads it, from 0 to 1 in the unorm formats and in video.
/// </summary>
public sealed class WebGPUTextureOptions
{
    private const int MostChannels = 4;

    /// <summary>The mip level.</summary>
    public uint MipLevel { get; set; }

    /// <summary>The array layer of the batch's first image.</summary>
    public uint Layer { get; set; }

    /// <summary>A width or a height of 0 reaches as far as the texture goes.</summary>
    public (uint X, uint Y, uint Width, uint Height) Rectangle { get; set; }

    /// <summary>A letter from "rgba" for each channel, such as "bgr", or "y" for grey.</summary>
    public string? Channels { get; set; }

    /// <summary>Whether the shape ends in height, width and channels.</summary>
    public bool ChannelsLast { get; set; }

    /// <summary>For an sRGB format: texels are linear light, not the stored values.</summary>
    public bool Linear { get; set; }

    /// <summary>How it is resized.</summary>
    public ImageFilter Filter { get; set; }

    /// <summary>One number for all channels, or one for each.</summary>
    public IReadOnlyList<float> Mean { get; set; } = [0];

    /// <summary>One number for all channels, or one for each; 0 stands for 1.</summary>
    public IReadOnlyList<float> Scale { get; set; } = [1];

    /// <summary>An input's bars hold <see cref="Fill"/>, and an output's are dropped.</summary>
    public ImageFit Fit { get; set; }

    /// <summary>A texel's value: one number for all channels, or one for each.</summary>
    public IReadOnlyList<float> Fill { get; set; } = [0];

    /// <summary>Whether the tensor's first column is the rectangle's last.</summary>
    public bool FlipX { get; set; }

    /// <summary>Whether the tensor's first row is the rectangle's last.</summary>
    public bool FlipY { get; set; }

    /// <summary>Writing leaves the alpha alone. That needs the usage RenderAttachment.</summary>
    public bool KeepAlpha { get; set; }

    /// <summary>
    /// The <c>WGPUTexture</c> with the chroma of NV12 or P010 video, whose luma is then the other
    /// texture. Its texels are seen as red, green and blue.
    /// </summary>
    public IntPtr Chroma { get; set; }

    /// <summary>For video.</summary>
    public VideoMatrix Matrix { get; set; }

    /// <summary>For video.</summary>
    public ChromaSiting Siting { get; set; }

    /// <summary>For video: 0 to 255, not 16 to 235, or their like in 10 bits.</summary>
    public bool FullRange { get; set; }

    internal unsafe Native.WebGpuTexture ToNative(IntPtr texture, Holdings holdings)
    {
        var native = new Native.WebGpuTexture
        {
            Size = sizeof(Native.WebGpuTexture),
            Texture = texture,
            MipLevel = MipLevel,
            Layer = Layer,
            Channels = Channels == null ? IntPtr.Zero : holdings.Hold(Channels, nameof(Channels)),
            ChannelsLast = Convert.ToByte(ChannelsLast),
            Linear = Convert.ToByte(Linear),
            Filter = (Native.WebGpuFilter)Filter,
            Chroma = Chroma,
            Matrix = (Native.WebGpuMatrix)Matrix,
            Siting = (Native.WebGpuSiting)Siting,
            Fit = (Native.WebGpuFit)Fit,
            FullRange = Convert.ToByte(FullRange),
            FlipX = Convert.ToByte(FlipX),
            FlipY = Convert.ToByte(FlipY),
            KeepAlpha = Convert.ToByte(KeepAlpha),
        };
        (native.X, native.Y, native.Width, native.Height) = Rectangle;
        Spread(Mean, nameof(Mean), native.Mean);
        Spread(Scale, nameof(Scale), native.Scale);
        Spread(Fill, nameof(Fill), native.Fill);
        return native;
    }

    private static unsafe void Spread(IReadOnlyList<float> numbers, string name, float* channels)
    {
        if (Native.NotNull(numbers, name).Count > MostChannels)
        {
            throw new ArgumentException($"a texture has {MostChannels} channels at most", name);
        }
        for (int index = 0; index < MostChannels; index++)
        {
            channels[index] = numbers.ElementAtOrDefault(numbers.Count == 1 ? 0 : index);
        }
    }
}
