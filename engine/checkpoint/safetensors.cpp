#include "engine/checkpoint/safetensors.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "cria/error.h"
#include "engine/base/json.h"
#include "engine/base/open_file.h"
#include "engine/base/readable.h"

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
  fail(path, fmt::format("the file is truncated: it has {} and needs {} more; download it again",
                         readable_bytes(size), readable_bytes(needed - size)));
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
    fail(path, fmt::format("not a safetensors file: its header claims {}", readable_bytes(bytes)));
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
    if (name.starts_with("gptq_model") && !fs::exists(folder / "quantize_config.json", ignored)) {
      fail(folder, fmt::format("{} needs the quantize_config.json that was saved with it", name),
           ErrorCode::not_found);
    }
  }
  fail(folder, "no model.safetensors or model.safetensors.index.json", ErrorCode::not_found);
}

void require_bytes(const StoredTensor& stored, uint64_t expected) {
  if (stored.bytes == expected) return;
  stored.fail(fmt::format("has {} bytes, which does not match its shape", stored.bytes));
}

}  // namespace

TensorFiles::TensorFiles(const fs::path& folder, const std::string& other_file) : folder_(folder) {
  const fs::path single = folder / "model.safetensors";
  const fs::path index = folder / "model.safetensors.index.json";
  std::error_code ignored;
  if (fs::exists(single, ignored)) {
    entries_ = read_file(single);
  } else if (fs::exists(index, ignored)) {
    read_shards(index);
  } else if (fs::is_regular_file(folder / other_file, ignored)) {
    entries_ = read_file(folder / other_file);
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
    entries[std::string(name)] = {std::string(name),
                                  path.parent_path().string(),
                                  file,
                                  start + offsets[0],
                                  offsets[1] - offsets[0],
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
    entries_.insert(shard->second.extract(std::string(name)));
  }
  // transformers takes only the files' names from the index, so its tensors may be out of date.
  for (auto& [file, unlisted] : shards) {
    for (auto& [name, tensor] : unlisted) tensor.is_listed = false;
    entries_.merge(unlisted);
  }
}

std::vector<std::string> TensorFiles::names() const {
  std::vector<std::string> all;
  all.reserve(entries_.size());
  for (const auto& entry : entries_) all.push_back(entry.first);
  return all;
}

const StoredTensor* TensorFiles::find(const std::string& name) const {
  const auto found = entries_.find(name);
  return found == entries_.end() ? nullptr : &found->second;
}

void TensorFiles::present_as(const std::string& name, const std::string& new_name,
                             std::vector<uint64_t> new_shape) {
  StoredTensor tensor = at(name);
  if (entries_.contains(new_name)) tensor.fail("is also stored as " + new_name);
  entries_.erase(name);
  tensor.name = new_name;
  tensor.shape = std::move(new_shape);
  entries_.emplace(new_name, std::move(tensor));
}

const StoredTensor& TensorFiles::at(const std::string& name) const {
  const StoredTensor* found = find(name);
  if (found == nullptr) fail(folder_, fmt::format("the weights have no tensor {}", name));
  return *found;
}

Tensor TensorFiles::matrix(const std::string& name, int rows, int columns) const {
  at(name).require_shape({rows, columns});
  return at(name).floats(rows, columns);
}

Tensor TensorFiles::vector(const std::string& name, int size) const {
  at(name).require_shape({size});
  return at(name).floats(1, size);
}

Tensor StoredTensor::floats(int rows, int columns) const {
  const std::optional<Dtype> type = float_type();
  if (!type) {
    fail(fmt::format("has type {}, but only BF16, F16 and F32 are supported unless a "
                     "quantization_config says how it is quantised",
                     quote(dtype)),
         ErrorCode::unsupported);
  }
  Tensor tensor{.dtype = *type, .rows = rows, .columns = columns, .file = file, .offset = offset};
  require_bytes(*this, tensor.size() * size_of(*type));
  return tensor;
}

void StoredTensor::require(std::string_view type, const std::vector<int>& sizes) const {
  if (dtype != type) {
    fail(fmt::format("has type {}, and cria reads it only as {}", quote(dtype), type),
         ErrorCode::unsupported);
  }
  require_shape(sizes);
  uint64_t expected = type == "I32" ? 4 : 1;
  for (const int size : sizes) expected *= size;
  require_bytes(*this, expected);
}

void StoredTensor::require_shape(const std::vector<int>& sizes) const {
  if (shape == std::vector<uint64_t>(sizes.begin(), sizes.end())) return;
  fail(fmt::format("has shape [{}], but config.json implies [{}]", fmt::join(shape, ", "),
                   fmt::join(sizes, ", ")));
}

void StoredTensor::read(size_t first_byte, std::span<std::byte> out) const {
  file->read(offset + first_byte, out);
}

void StoredTensor::fail(std::string_view complaint, ErrorCode code) const {
  throw Error(code, fmt::format("{}: {} {}", folder, name, complaint));
}

}  // namespace cria
