// Stands in for a DLL of Windows 10 that Rust's standard library imports, and that Wine 8 lacks.
#ifdef _WIN32
#include <windows.h>

#include <ntsecapi.h>

__declspec(dllexport) BOOL WINAPI ProcessPrng(BYTE *bytes, SIZE_T size) {
    return RtlGenRandom(bytes, (ULONG)size);
}
#endif
