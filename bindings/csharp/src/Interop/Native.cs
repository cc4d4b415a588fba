// The functions and structs of include/tenon/*.h, which document them.
using System.Runtime.InteropServices;

namespace Tenon.Interop;

internal static unsafe class Native
{
    private const string Library = "tenon";
    private const UnmanagedType Utf8 = UnmanagedType.LPUTF8Str;

    /// <summary>Call it at once: the thread's next Tenon call replaces the message.</summary>
    public static void Check(ErrorCode status)
    {
        if (status != ErrorCode.Ok)
        {
            throw new OnnxRuntimeException(status, Text(tenon_last_error()));
        }
    }

    public static string Text(IntPtr text) => Marshal.PtrToStringUTF8(text) ?? "";

    public static string[] Texts(IntPtr* texts, int count)
    {
        var result = new string[count];
        for (int index = 0; index < count; index++)
        {
            result[index] = Text(texts[index]);
        }
        return result;
    }

    /// <summary>Refuses a string that C would read only a part of.</summary>
    public static string Whole(string text, string parameter) =>
        NotNull(text, parameter).Contains('\0')
            ? throw new ArgumentException("the text has a NUL character", parameter)
            : text;

    public static T NotNull<T>(T? value, string parameter) where T : class =>
        value ?? throw new ArgumentNullException(parameter);

    [UnmanagedFunctionPointer(CallingConvention.Cdecl)]
    public delegate void ProfileCallback(IntPtr user, IntPtr profile);

    [UnmanagedFunctionPointer(CallingConvention.Cdecl)]
    public delegate IntPtr LookupCallback(IntPtr user, IntPtr name);

    [UnmanagedFunctionPointer(CallingConvention.Cdecl)]
    public delegate void ReleaseCallback(IntPtr user);

    [UnmanagedFunctionPointer(CallingConvention.Cdecl)]
    public delegate void LogCallback(IntPtr user, int level, IntPtr message);

    public enum Kind
    {
        Tensor,
        Sequence,
        Nothing,
    }

    [StructLayout(LayoutKind.Sequential)]
    public struct ContextOptions
    {
        public nint Size;
        public int Threads;
        public IntPtr Settings;
        public byte KeepAlive;
    }

    [StructLayout(LayoutKind.Sequential)]
    public struct ContextInfo
    {
        public nint Size;
        public IntPtr Provider;
        public IntPtr Device;
        public byte IsSoftware;
        public long DeviceBytes;
        public long PeakDeviceBytes;
        public long StagingBytes;
        public long UploadedBytes;
        public long DownloadedBytes;
        public long BuffersCreated;
        public long PipelinesCreated;
        public long BindGroupsCreated;
    }

    [StructLayout(LayoutKind.Sequential)]
    public struct Dimension
    {
        public IntPtr Name;
        public long Size;
    }

    [StructLayout(LayoutKind.Sequential)]
    public struct SessionOptions
    {
        public nint Size;
        public IntPtr Providers;
        public IntPtr* Contexts;
        public nint ContextCount;
        public ContextOptions* ContextOptions;
        public byte Strict;
        public byte CopyBytes;
        public Dimension* Dimensions;
        public nint DimensionCount;
        public IntPtr ExternalData;
        public nint ExternalDataCount;
        public IntPtr ExtraOutputs;
        public nint ExtraOutputCount;
        public ulong MemoryLimit;
        public ulong LoopLimit;
        public int AssumedOpset;
    }

    [StructLayout(LayoutKind.Sequential)]
    public struct ModelInfo
    {
        public nint Size;
        public IntPtr ProducerName;
        public IntPtr ProducerVersion;
        public IntPtr Domain;
        public long Version;
        public IntPtr Description;
        public IntPtr GraphName;
        public IntPtr GraphDescription;
        public IntPtr* Keys;
        public IntPtr* Values;
        public nint KeyCount;
    }

    [StructLayout(LayoutKind.Sequential)]
    public struct ValueInfo
    {
        public nint Size;
        public IntPtr Name;
        public TensorElementType Type;
        public int Rank;
        public long* Shape;
        public IntPtr* DimensionNames;
        public byte IsSequence;
        public byte IsOptional;
    }

    [StructLayout(LayoutKind.Sequential)]
    public struct Binding
    {
        public IntPtr Name;
        public IntPtr Tensor;
    }

    [StructLayout(LayoutKind.Sequential)]
    public struct RunOptions
    {
        public nint Size;
        public Binding* Inputs;
        public nint InputCount;
        public Binding* Outputs;
        public nint OutputCount;
        public byte KeepOnDevice;
        public IntPtr OnDone;
        public IntPtr User;
        public IntPtr* OutputContexts;
    }

    [StructLayout(LayoutKind.Sequential)]
    public struct ProfileRecord
    {
        public IntPtr Provider;
        public IntPtr Kernel;
        public IntPtr Nodes;
        public IntPtr* NodeNames;
        public IntPtr* OperatorTypes;
        public nint NodeCount;
        public IntPtr Inputs;
        public nint InputCount;
        public IntPtr Outputs;
        public nint OutputCount;
        public long StartNanoseconds;
        public long EndNanoseconds;
    }

    [StructLayout(LayoutKind.Sequential)]
    public struct WebGpuDevice
    {
        public nint Size;
        public IntPtr Instance;
        public IntPtr Adapter;
        public IntPtr Device;
        public IntPtr Queue;
        public IntPtr Lookup;
        public IntPtr User;
    }

    [StructLayout(LayoutKind.Sequential)]
    public struct WebGpuBuffer
    {
        public nint Size;
        public IntPtr Buffer;
        public ulong Offset;
        public ulong Bytes;
    }

    [StructLayout(LayoutKind.Sequential)]
    public struct CudaDevice
    {
        public nint Size;
        public IntPtr Context;
        public IntPtr Stream;
    }

    [DllImport(Library)]
    public static extern IntPtr tenon_version();

    [DllImport(Library)]
    public static extern IntPtr tenon_last_error();

    [DllImport(Library)]
    public static extern void tenon_set_logger(IntPtr logger, IntPtr user, int level);

    [DllImport(Library)]
    public static extern ErrorCode tenon_context_default(
        [MarshalAs(Utf8)] string provider, ContextOptions* options, out IntPtr context);

    [DllImport(Library)]
    public static extern void tenon_context_retain(IntPtr context);

    [DllImport(Library)]
    public static extern void tenon_context_release(IntPtr context);

    [DllImport(Library)]
    public static extern ErrorCode tenon_context_get_info(IntPtr context, ContextInfo* info);

    [DllImport(Library)]
    public static extern ErrorCode tenon_tensor_create(
        TensorElementType type, long* shape, nint rank, out IntPtr tensor);

    [DllImport(Library)]
    public static extern ErrorCode tenon_tensor_create_on(
        IntPtr context, TensorElementType type, long* shape, nint rank, out IntPtr tensor);

    [DllImport(Library)]
    public static extern ErrorCode tenon_tensor_wrap(
        TensorElementType type, long* shape, nint rank, void* data, out IntPtr tensor);

    [DllImport(Library)]
    public static extern ErrorCode tenon_tensor_set_release(
        IntPtr tensor, IntPtr release, IntPtr user);

    [DllImport(Library)]
    public static extern void tenon_tensor_retain(IntPtr tensor);

    [DllImport(Library)]
    public static extern void tenon_tensor_release(IntPtr tensor);

    [DllImport(Library)]
    public static extern TensorElementType tenon_tensor_type(IntPtr tensor);

    [DllImport(Library)]
    public static extern nint tenon_tensor_rank(IntPtr tensor);

    [DllImport(Library)]
    public static extern long* tenon_tensor_shape(IntPtr tensor);

    [DllImport(Library)]
    public static extern nint tenon_tensor_count(IntPtr tensor);

    [DllImport(Library)]
    public static extern nint tenon_tensor_bytes(IntPtr tensor);

    [DllImport(Library)]
    public static extern void* tenon_tensor_data(IntPtr tensor);

    [DllImport(Library)]
    public static extern IntPtr tenon_tensor_context(IntPtr tensor);

    [DllImport(Library)]
    public static extern ErrorCode tenon_tensor_read(IntPtr tensor, void* destination, nint size);

    [DllImport(Library)]
    public static extern ErrorCode tenon_tensor_write(IntPtr tensor, void* source, nint size);

    [DllImport(Library)]
    public static extern Kind tenon_tensor_kind(IntPtr tensor);

    [DllImport(Library)]
    public static extern ErrorCode tenon_sequence_create(
        IntPtr[] items, nint count, out IntPtr sequence);

    [DllImport(Library)]
    public static extern nint tenon_sequence_length(IntPtr sequence);

    [DllImport(Library)]
    public static extern IntPtr tenon_sequence_item(IntPtr sequence, nint index);

    [DllImport(Library)]
    public static extern ErrorCode tenon_session_create(
        [MarshalAs(Utf8)] string path, SessionOptions* options, out IntPtr session);

    [DllImport(Library)]
    public static extern ErrorCode tenon_session_create_from_bytes(
        byte* bytes, nint size, SessionOptions* options, out IntPtr session);

    [DllImport(Library)]
    public static extern void tenon_session_release(IntPtr session);

    [DllImport(Library)]
    public static extern IntPtr tenon_session_context(IntPtr session, nint index);

    [DllImport(Library)]
    public static extern ErrorCode tenon_session_get_model(IntPtr session, ModelInfo* info);

    [DllImport(Library)]
    public static extern nint tenon_session_input_count(IntPtr session);

    [DllImport(Library)]
    public static extern nint tenon_session_output_count(IntPtr session);

    [DllImport(Library)]
    public static extern ErrorCode tenon_session_get_input(
        IntPtr session, nint index, ValueInfo* info);

    [DllImport(Library)]
    public static extern ErrorCode tenon_session_get_output(
        IntPtr session, nint index, ValueInfo* info);

    [DllImport(Library)]
    public static extern ErrorCode tenon_session_set_profiler(
        IntPtr session, ProfileCallback? profiler, IntPtr user);

    [DllImport(Library)]
    public static extern ErrorCode tenon_run_start(
        IntPtr session, RunOptions* options, out IntPtr run);

    [DllImport(Library)]
    public static extern ErrorCode tenon_run_wait(IntPtr run);

    [DllImport(Library)]
    public static extern void tenon_run_cancel(IntPtr run);

    [DllImport(Library)]
    public static extern IntPtr tenon_run_output(IntPtr run, nint index);

    [DllImport(Library)]
    public static extern void tenon_run_release(IntPtr run);

    [DllImport(Library)]
    public static extern nint tenon_profile_count(IntPtr profile);

    [DllImport(Library)]
    public static extern ProfileRecord* tenon_profile_get(IntPtr profile, nint index);

    [DllImport(Library)]
    public static extern ErrorCode tenon_webgpu_import(
        WebGpuDevice* device, ContextOptions* options, out IntPtr context);

    [DllImport(Library)]
    public static extern ErrorCode tenon_webgpu_get_device(IntPtr context, WebGpuDevice* device);

    [DllImport(Library)]
    public static extern ErrorCode tenon_webgpu_wrap_buffer(
        IntPtr context, WebGpuBuffer* buffer, TensorElementType type, long* shape, nint rank,
        out IntPtr tensor);

    [DllImport(Library)]
    public static extern ErrorCode tenon_webgpu_get_buffer(IntPtr tensor, WebGpuBuffer* buffer);

    [DllImport(Library)]
    public static extern ErrorCode tenon_cuda_import(
        CudaDevice* device, ContextOptions* options, out IntPtr context);

    [DllImport(Library)]
    public static extern ErrorCode tenon_cuda_get_device(IntPtr context, CudaDevice* device);

    [DllImport(Library)]
    public static extern ErrorCode tenon_cuda_synchronize(IntPtr context);

    [DllImport(Library)]
    public static extern ErrorCode tenon_cuda_wrap(
        IntPtr context, IntPtr pointer, TensorElementType type, long* shape, nint rank,
        out IntPtr tensor);

    [DllImport(Library)]
    public static extern ErrorCode tenon_cuda_get_pointer(IntPtr tensor, out IntPtr pointer);
}
