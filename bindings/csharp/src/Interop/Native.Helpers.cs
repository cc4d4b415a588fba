// What calls into the C API share: statuses, strings and checks of arguments.
using System.Runtime.InteropServices;

namespace Tenon.Interop;

internal static unsafe partial class Native
{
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
}
