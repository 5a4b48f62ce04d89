// Stands between Zig's Windows build and Wine's ntdll, for the calls that Wine 8 refuses.
#include <windows.h>

namespace {

using Status = LONG;
constexpr Status kInvalidParameter = static_cast<Status>(0xC000000D);

template <class... Arguments>
Status call_wine(const char* name, Arguments... arguments) {
  const FARPROC address = GetProcAddress(GetModuleHandleW(L"ntdll.dll"), name);
  return reinterpret_cast<Status (*)(Arguments...)>(reinterpret_cast<void*>(address))(arguments...);
}

}  // namespace

// Wine takes the lock only if nobody asks for a status block.
extern "C" Status lock_file(HANDLE file, HANDLE event, void* routine, void* context,
                            void* /* status block */, void* offset, void* length, void* key,
                            BOOLEAN dont_wait, BOOLEAN exclusive) {
  return call_wine("NtLockFile", file, event, routine, context, nullptr, offset, length, key,
                   dont_wait, exclusive);
}

// Wine lacks the newer ways to delete and rename. At this answer, Zig uses the older ones.
extern "C" Status set_information_file(HANDLE file, void* status_block, void* information,
                                       ULONG length, int kind) {
  constexpr int kDispositionEx = 64, kRenameEx = 65;
  if (kind == kDispositionEx || kind == kRenameEx) return kInvalidParameter;
  return call_wine("NtSetInformationFile", file, status_block, information, length, kind);
}
