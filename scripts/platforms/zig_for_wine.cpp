// Stands between Zig's Windows build and Wine's ntdll, for the calls that Wine 8 gets wrong.
#include <windows.h>

namespace {

using Status = LONG;
constexpr Status kSuccess = 0, kInvalidParameter = static_cast<Status>(0xC000000D);

template <class... Arguments>
Status call_wine(const char* name, Arguments... arguments) {
  const FARPROC address = GetProcAddress(GetModuleHandleW(L"ntdll.dll"), name);
  return reinterpret_cast<Status (*)(Arguments...)>(reinterpret_cast<void*>(address))(arguments...);
}

}  // namespace

// Wine cannot turn an exclusive lock into a shared one. Only one build uses this cache at a time,
// so locking and unlocking may do nothing.
extern "C" Status do_nothing() { return kSuccess; }

// Wine lacks the newer ways to delete and rename. At this answer, Zig uses the older ones.
extern "C" Status set_information_file(HANDLE file, void* status_block, void* information,
                                       ULONG length, int kind) {
  constexpr int kDispositionEx = 64, kRenameEx = 65;
  if (kind == kDispositionEx || kind == kRenameEx) return kInvalidParameter;
  return call_wine("NtSetInformationFile", file, status_block, information, length, kind);
}

// Wine finds no file whose name is relative to an open folder, unless it is asked to open it.
extern "C" Status query_attributes_file(void* name, void* information) {
  constexpr ULONG kShareAll = 7, kNoOptions = 0, kBasicInformation = 4, kItsSize = 40;
  HANDLE file;
  void* status_block[2];
  const Status opened = call_wine("NtOpenFile", &file, ULONG{FILE_READ_ATTRIBUTES}, name,
                                  status_block, kShareAll, kNoOptions);
  if (opened != kSuccess) return opened;
  const Status status = call_wine("NtQueryInformationFile", file, status_block, information,
                                  kItsSize, kBasicInformation);
  CloseHandle(file);
  return status;
}
