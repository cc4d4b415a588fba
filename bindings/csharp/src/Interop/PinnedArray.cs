// Managed memory for a tensor's elements.
using System.Buffers;

namespace Tenon.Interop;

/// <summary>It comes from a pool, since a large new array costs far more than filling it.</summary>
internal sealed unsafe class PinnedArray : IDisposable
{
    private readonly Word[] _words;
    private MemoryHandle _pin;

    public PinnedArray(nint bytes)
    {
        _words = ArrayPool<Word>.Shared.Rent(checked((int)(bytes / sizeof(Word) + 1)));
        _pin = _words.AsMemory().Pin();
    }

    public void* Pointer => _pin.Pointer;

    /// <summary>Set once no span may be in use. Otherwise the collector decides.</summary>
    public bool IsReusable { get; set; }

    public void Dispose()
    {
        _pin.Dispose();
        if (IsReusable)
        {
            ArrayPool<Word>.Shared.Return(_words);
        }
    }

    // Aligned for any element. The type is private, so that no other library shares its pool.
    private enum Word : long
    {
    }
}
