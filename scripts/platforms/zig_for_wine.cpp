// Stands between Zig's Windows build and Wine's ntdll, for the calls that Wine 8 refuses.
#include <windows.h>

using Status = LONG;
constexpr Status kSuccess = 0, kInvalidParameter = static_cast<Status>(0xC000000D);

// Wine cannot turn an exclusive lock into a shared one. Only one build uses this cache at a time,
// so locking and unlocking may do nothing.
extern "C" Status do_nothing() { return kSuccess; }

// Wine lacks the newer ways to delete and rename. At this answer, Zig uses the older ones.
extern "C" Status set_information_file(HANDLE file, void* status_block, void* information,
                                       ULONG length, int kind) {
  constexpr int kDispositionEx = 64, kRenameEx = 65;
  if (kind == kDispositionEx || kind == kRenameEx) return kInvalidParameter;
  void* const wines = reinterpret_cast<void*>(
      GetProcAddress(GetModuleHandleW(L"ntdll.dll"), "NtSetInformationFile"));
  return reinterpret_cast<decltype(&set_information_file)>(wines)(file, status_block, information,
                                                                  length, kind);
}
