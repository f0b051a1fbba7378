#include "engine/hub/stand_ins.h"

#include <fmt/format.h>

#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <span>
#include <vector>

#include "cria/error.h"
#include "engine/base/gguf.h"
#include "engine/base/guest.h"
#include "engine/base/preview_mark.h"
#include "engine/hub/file.h"
#include "engine/hub/gguf_names.h"

namespace cria::hub {
namespace {

namespace fs = std::filesystem;

fs::path make_temporary_folder() {
  std::string name = fs::temp_directory_path() / "cria-preview-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) {
    throw fs::filesystem_error("cannot make", name, {errno, std::generic_category()});
  }
  return name;
}

void copy_range(const GgufFile::ReadBytes& copy, std::uint64_t offset, std::uint64_t count) {
  std::vector<std::byte> bytes(count);
  copy(offset, bytes);
}

/// The header's length, and then the header. What is wrong with them is for their reader to say.
void copy_safetensors_header(const GgufFile::ReadBytes& copy, std::uint64_t size) {
  constexpr std::uint64_t kLongestHeader = 100'000'000;  // the format's own limit
  std::uint64_t length = 0;
  if (size < sizeof length) return;
  copy(0, std::as_writable_bytes(std::span(&length, 1)));
  if (length <= std::min(kLongestHeader, size - sizeof length)) {
    copy_range(copy, sizeof length, length);
  }
}

void copy_gguf_header(const GgufFile::ReadBytes& copy, const RemoteFile& file) {
  constexpr std::uint64_t kLongestSetting = 1 << 16;
  const GgufFile header(file.name, *file.size, copy);
  for (const GgufTensor& tensor : header.tensors()) {
    // Such as rope_freqs: settings that are stored as tensors.
    if (tensor.name.starts_with("rope_") && tensor.bytes <= kLongestSetting) {
      copy_range(copy, tensor.offset, tensor.bytes);
    }
  }
}

}  // namespace

void StandIns::clear() {
  const Uncancellable uncancellable;
  std::error_code ignored;
  if (!folder_.empty()) fs::remove_all(folder_, ignored);
  folder_.clear();
  bytes_ = 0;
}

void StandIns::add(Remote& remote, const RemoteFile& file) try {
  if (!file.size) {
    throw Error(ErrorCode::invalid_option,
                fmt::format("the server does not state the size of {}; check HF_ENDPOINT and your "
                            "proxy",
                            file.name));
  }
  if (folder_.empty()) folder_ = make_temporary_folder();
  const fs::path path = folder_ / file.name;
  // A checkpoint is opened by its root, and a GGUF file by its own path, which may lie deeper.
  for (const fs::path& folder : {folder_, path.parent_path()}) {
    const File mark(folder / kPreviewMark);
  }
  std::ofstream out(path, std::ios::binary);
  const auto copy = [&](std::uint64_t offset, std::span<std::byte> bytes) {
    remote.read_range(file, offset, bytes);
    out.seekp(static_cast<std::streamoff>(offset));
    out.write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
    if (!out.flush()) {
      throw fs::filesystem_error("cannot write", path, {errno, std::generic_category()});
    }
  };
  if (has_gguf_extension(file.name)) {
    copy_gguf_header(copy, file);
  } else {
    copy_safetensors_header(copy, *file.size);
  }
  fs::resize_file(path, *file.size);
  bytes_ += *file.size;
} catch (const fs::filesystem_error& error) {
  throw Error(ErrorCode::invalid_option,
              fmt::format("cannot write {:?} ({}); set TMPDIR to a folder that is writable",
                          error.path1().string(), error.code().message()));
}

fs::path StandIns::over(const fs::path& snapshot) const {
  if (folder_.empty()) return snapshot;
  for (const std::string& name : files_under(snapshot)) {
    fs::create_directories((folder_ / name).parent_path());
    if (!fs::exists(folder_ / name)) fs::create_symlink(snapshot / name, folder_ / name);
  }
  return folder_;
}

}  // namespace cria::hub
