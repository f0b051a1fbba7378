#include "engine/checkpoint/safetensors.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "cria/error.h"
#include "engine/base/json.h"
#include "engine/base/open_file.h"

namespace cria {
namespace {

namespace fs = std::filesystem;

static_assert(std::endian::native == std::endian::little, "safetensors files are little-endian");

constexpr uint64_t kMaxHeaderBytes = 100'000'000;  // the format's own limit

[[noreturn]] void fail(const fs::path& path, const std::string& problem,
                       ErrorCode code = ErrorCode::invalid_checkpoint) {
  throw Error(code, fmt::format("{}: {}", path.string(), problem));
}

[[noreturn]] void fail_truncated(const fs::path& path, uint64_t size, uint64_t needed) {
  fail(path, fmt::format("the file is truncated: it has {} bytes and needs {}; download it again",
                         size, needed));
}

std::string header_of(const OpenFile& file, const fs::path& path) {
  constexpr std::string_view kPointerStart = "version https://git-lfs";
  if (file.text(0, kPointerStart.size()) == kPointerStart) {
    fail(path, "this is a Git LFS pointer, not the weights; run `git lfs pull`");
  }
  uint64_t bytes = 0;
  if (file.size() < sizeof bytes) fail_truncated(path, file.size(), sizeof bytes);
  file.read(0, std::as_writable_bytes(std::span(&bytes, 1)));
  if (bytes > kMaxHeaderBytes) {
    fail(path, fmt::format("not a safetensors file: its header claims {} bytes", bytes));
  }
  if (bytes > file.size() - sizeof bytes) fail_truncated(path, file.size(), sizeof bytes + bytes);
  return file.text(sizeof bytes, bytes);
}

[[noreturn]] void fail_without_weights(const fs::path& folder) {
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    const fs::path extension = entry.path().extension();
    const std::string name = entry.path().filename();
    if (name.starts_with("pytorch_model") || extension == ".pth" || extension == ".gguf") {
      fail(folder, fmt::format("cria reads weights from model.safetensors, not {}", name),
           ErrorCode::unsupported);
    }
  }
  fail(folder, "no model.safetensors or model.safetensors.index.json", ErrorCode::not_found);
}

}  // namespace

TensorFiles::TensorFiles(const fs::path& folder) : folder_(folder) {
  const fs::path single = folder / "model.safetensors";
  const fs::path index = folder / "model.safetensors.index.json";
  std::error_code ignored;
  if (fs::exists(single, ignored)) {
    entries_ = read_file(single);
  } else if (fs::exists(index, ignored)) {
    read_shards(index);
  } else {
    fail_without_weights(folder);
  }
}

TensorFiles::Entries TensorFiles::read_file(const fs::path& path) {
  const auto file = std::make_shared<const OpenFile>(path);
  const std::string text = header_of(*file, path);
  const JsonDocument header(text, ErrorCode::invalid_checkpoint, path.string());
  const uint64_t start = sizeof(uint64_t) + text.size();

  Entries entries;
  std::vector<std::pair<uint64_t, uint64_t>> ranges;
  for (const auto& [name, tensor] : header.root().members()) {
    if (name == "__metadata__") continue;
    const auto offsets = tensor.require<std::vector<uint64_t>>("data_offsets");
    if (offsets.size() != 2 || offsets[0] > offsets[1] || offsets[1] > UINT64_MAX - start) {
      tensor.fail("data_offsets is not a range");
    }
    ranges.emplace_back(offsets[0], offsets[1]);
    // A range past the end is refused below, before anything reads it.
    entries[std::string(name)] = {file, start + offsets[0], offsets[1] - offsets[0],
                                  tensor.require<std::string>("dtype"),
                                  tensor.require<std::vector<uint64_t>>("shape")};
  }

  std::ranges::sort(ranges);
  uint64_t covered = 0;
  for (const auto& [begin, end] : ranges) {
    if (begin != covered) fail(path, "its tensors overlap or leave a gap");
    covered = end;
  }
  if (start + covered > file->size()) fail_truncated(path, file->size(), start + covered);
  if (start + covered < file->size()) fail(path, "it has bytes after its last tensor");
  return entries;
}

void TensorFiles::read_shards(const fs::path& index_path) {
  const JsonDocument document = JsonDocument::read(index_path);
  const JsonView index = document.root();
  std::map<std::string, Entries> shards;
  for (const auto& [name, place] : index.at("weight_map").members()) {
    const auto file = place.as<std::string>();
    if (fs::path(file).has_parent_path()) index.fail(quote(file) + " is outside the folder");
    const auto [shard, is_new] = shards.try_emplace(file);
    if (is_new) shard->second = read_file(folder_ / file);
    auto node = shard->second.extract(std::string(name));
    if (!node) index.fail(fmt::format("{} is not in {}", quote(name), quote(file)));
    entries_.insert(std::move(node));
  }
}

std::vector<std::string> TensorFiles::names() const {
  std::vector<std::string> all;
  all.reserve(entries_.size());
  for (const auto& entry : entries_) all.push_back(entry.first);
  return all;
}

Tensor TensorFiles::matrix(const std::string& name, int rows, int columns) const {
  return get(name, {static_cast<uint64_t>(rows), static_cast<uint64_t>(columns)});
}

Tensor TensorFiles::vector(const std::string& name, int size) const {
  return get(name, {static_cast<uint64_t>(size)});
}

Tensor TensorFiles::get(const std::string& name, const std::vector<uint64_t>& shape) const {
  const auto found = entries_.find(name);
  if (found == entries_.end()) fail(folder_, fmt::format("the weights have no tensor {}", name));
  const Entry& entry = found->second;

  Tensor tensor{.rows = shape.size() == 2 ? static_cast<int>(shape.front()) : 1,
                .columns = static_cast<int>(shape.back()),
                .file = entry.file,
                .offset = entry.offset};
  if (entry.dtype == "BF16") {
    tensor.dtype = Dtype::bf16;
  } else if (entry.dtype == "F16") {
    tensor.dtype = Dtype::f16;
  } else if (entry.dtype != "F32") {
    fail(folder_,
         fmt::format("{} has type {}; cria supports BF16, F16 and F32", name, quote(entry.dtype)),
         ErrorCode::unsupported);
  }
  if (entry.shape != shape) {
    fail(folder_, fmt::format("{} has shape [{}], but config.json implies [{}]", name,
                              fmt::join(entry.shape, ", "), fmt::join(shape, ", ")));
  }
  if (entry.bytes != tensor.size() * size_of(tensor.dtype)) {
    fail(folder_,
         fmt::format("{} has {} bytes, which does not match its shape", name, entry.bytes));
  }
  return tensor;
}

}  // namespace cria
