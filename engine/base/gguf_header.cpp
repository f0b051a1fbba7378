// A GGUF file is "GGUF", a version, two counts, the keys, the tensor records, padding, and then the
// tensors' data. Numbers are little-endian, and a string is a 64-bit length and its bytes.

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <set>
#include <utility>

#include "cria/error.h"
#include "engine/base/gguf.h"
#include "engine/base/open_file.h"
#include "engine/base/quote.h"
#include "engine/base/readable.h"

namespace cria {
namespace {

static_assert(std::endian::native == std::endian::little);

// Each is about ten times what the largest models need.
constexpr uint64_t kMaxHeaderBytes = uint64_t{128} << 20;
constexpr uint64_t kMaxRecords = 1 << 16;

constexpr uint64_t kLeastFetch = 1 << 20;

constexpr GgufType kGgufTypes[] = {
    {0, "F32", 1, 4},         {1, "F16", 1, 2},         {2, "Q4_0", 32, 18},
    {3, "Q4_1", 32, 20},      {6, "Q5_0", 32, 22},      {7, "Q5_1", 32, 24},
    {8, "Q8_0", 32, 34},      {9, "Q8_1", 32, 36},      {10, "Q2_K", 256, 84},
    {11, "Q3_K", 256, 110},   {12, "Q4_K", 256, 144},   {13, "Q5_K", 256, 176},
    {14, "Q6_K", 256, 210},   {15, "Q8_K", 256, 292},   {16, "IQ2_XXS", 256, 66},
    {17, "IQ2_XS", 256, 74},  {18, "IQ3_XXS", 256, 98}, {19, "IQ1_S", 256, 50},
    {20, "IQ4_NL", 32, 18},   {21, "IQ3_S", 256, 110},  {22, "IQ2_S", 256, 82},
    {23, "IQ4_XS", 256, 136}, {24, "I8", 1, 1},         {25, "I16", 1, 2},
    {26, "I32", 1, 4},        {27, "I64", 1, 8},        {28, "F64", 1, 8},
    {29, "IQ1_M", 256, 56},   {30, "BF16", 1, 2},       {31, "Q4_0_4_4", 32, 18},
    {32, "Q4_0_4_8", 32, 18}, {33, "Q4_0_8_8", 32, 18}, {34, "TQ1_0", 256, 54},
    {35, "TQ2_0", 256, 66},   {39, "MXFP4", 32, 17},    {40, "NVFP4", 64, 36},
    {41, "Q1_0", 128, 18},    {42, "Q2_0", 64, 18},     {43, "F8_E4M3", 1, 1}};

GgufType find_gguf_type(uint32_t id) {
  const GgufType* type = std::ranges::find(kGgufTypes, id, &GgufType::id);
  return type == std::end(kGgufTypes) ? GgufType{.id = id} : *type;
}

}  // namespace

class GgufFile::Parser {
 public:
  Parser(GgufFile& file, uint64_t size)
      : file_(file), size_(size), capacity_(std::min(size, kMaxHeaderBytes)) {
    // It never moves, so views stay good. Only the part that is fetched ever takes up memory.
    file_.header_.reset(new char[capacity_]);
  }

  void parse() {
    check_signature();
    const auto tensor_count = number<uint64_t>();
    const auto key_count = number<uint64_t>();
    if (tensor_count > kMaxRecords || key_count > kMaxRecords) {
      damaged(fmt::format("it claims {} tensors and {} keys", tensor_count, key_count));
    }
    for (uint64_t i = 0; i < key_count; ++i) {
      const std::string_view key = string();
      if (!file_.values_.emplace(key, value(key)).second) {
        damaged(fmt::format("the key {} appears twice", quote(key)));
      }
    }
    std::set<std::string_view> names;
    for (uint64_t i = 0; i < tensor_count; ++i) {
      const std::string_view name = file_.tensors_.emplace_back(tensor()).name;
      if (!names.insert(name).second) {
        damaged(fmt::format("the tensor {} appears twice", quote(name)));
      }
    }
    place_tensors();
  }

 private:
  [[noreturn]] void damaged(std::string_view cause) const {
    file_.fail(fmt::format("the file is damaged: {}", cause));
  }

  /// Makes `count` items of `item_bytes` each available, from the position on.
  void fetch(uint64_t count, uint64_t item_bytes) {
    if (count > (size_ - position_) / item_bytes) {
      file_.fail("the file ends inside its header, so it is cut short or damaged");
    }
    const uint64_t end = position_ + count * item_bytes;
    if (end <= fetched_) return;
    if (end > capacity_) damaged(fmt::format("its header is over {} MiB", kMaxHeaderBytes >> 20));
    const uint64_t ahead = fetched_ + std::max(kLeastFetch, fetched_ / 2);
    const std::span piece(file_.header_.get() + fetched_,
                          std::clamp(ahead, end, capacity_) - fetched_);
    file_.read(fetched_, std::as_writable_bytes(piece));
    fetched_ += piece.size();
  }

  std::string_view take(uint64_t count) {
    if (count > fetched_ - position_) fetch(count, 1);
    return {file_.header_.get() + std::exchange(position_, position_ + count), count};
  }

  template <class T>
  T number() {
    std::string_view bytes = take(sizeof(T));
    return pop_number<T>(bytes);
  }

  std::string_view string() { return take(number<uint64_t>()); }

  void check_signature() {
    if (size_ == 0) file_.fail("the file is empty");
    fetch(1, 1);
    const std::string_view start(file_.header_.get(), fetched_);
    if (start.starts_with("version https://git-lfs")) {
      file_.fail("this is a Git LFS pointer, not the file itself; run `git lfs pull`");
    }
    if (start.starts_with("lmgg") || start.starts_with("fmgg") || start.starts_with("tjgg")) {
      file_.fail_unsupported("this is a GGML file, the format before GGUF; download a GGUF");
    }
    if (!start.starts_with("GGUF")) file_.fail("this is not a GGUF file");
    take(4);
    const auto version = number<uint32_t>();
    if (version != 0 && version % (1 << 24) == 0) {
      file_.fail_unsupported("big-endian GGUF files are not supported; download the usual kind");
    }
    if (version != 2 && version != 3) {
      file_.fail_unsupported(
          fmt::format("GGUF version {} is not supported, only 2 and 3", version));
    }
  }

  Value value(std::string_view key) {
    // By type. A string takes at least its length.
    constexpr uint8_t kBytes[] = {1, 1, 2, 2, 4, 4, 4, 1, 8, 0, 8, 8, 8};
    Value result;
    result.type = number<Value::Type>();
    if (result.type == Value::Type::array) {
      result.is_array = true;
      result.type = number<Value::Type>();
      result.count = number<uint64_t>();
    }
    const auto type = static_cast<uint32_t>(result.type);
    if (type >= std::size(kBytes) || result.type == Value::Type::array) {
      damaged(fmt::format("the key {} has a value of type {}", quote(key), type));
    }
    fetch(result.count, kBytes[type]);
    const uint64_t start = position_;
    if (result.type == Value::Type::string) {
      for (size_t i = 0; i < result.count; ++i) string();
    } else {
      take(result.count * kBytes[type]);
    }
    result.bytes = {file_.header_.get() + start, position_ - start};
    return result;
  }

  /// Its offset is still from the start of the data.
  GgufTensor tensor() {
    // Low enough that no count of bytes overflows.
    constexpr uint64_t kMaxElements = uint64_t{1} << 48;
    GgufTensor result{.name = string(), .elements = 1};
    const auto refuse = [&](std::string_view complaint) {
      damaged(fmt::format("the tensor {} {}", quote(result.name), complaint));
    };
    const auto rank = number<uint32_t>();
    if (rank > result.dimensions.size()) refuse(fmt::format("has {} dimensions", rank));
    for (uint64_t& dimension : std::span(result.dimensions).first(rank)) {
      dimension = number<uint64_t>();
      if (dimension > kMaxElements / std::max<uint64_t>(result.elements, 1)) refuse("is too large");
      result.elements *= dimension;
    }
    result.type = find_gguf_type(number<uint32_t>());
    if (result.dimensions[0] % result.type.block_weights != 0) {
      refuse(fmt::format("has rows of {}, but {} has blocks of {}", result.dimensions[0],
                         result.type.name, result.type.block_weights));
    }
    result.bytes = result.elements / result.type.block_weights * result.type.block_bytes;
    result.offset = number<uint64_t>();
    if (result.offset > kMaxElements) refuse("lies outside the file");
    return result;
  }

  void place_tensors() {
    const int alignment = file_.find<int>("general.alignment").value_or(32);
    if (alignment < 1 || !std::has_single_bit(static_cast<unsigned>(alignment))) {
      damaged(fmt::format("general.alignment ({}) is not a power of 2", alignment));
    }
    std::ranges::sort(file_.tensors_, {}, [](const GgufTensor& tensor) {
      return std::pair(tensor.offset, tensor.bytes);
    });
    const uint64_t data_start = (position_ + alignment - 1) / alignment * alignment;
    uint64_t end = position_;
    for (GgufTensor& tensor : file_.tensors_) {
      tensor.offset += data_start;
      if (tensor.offset < end || tensor.offset % alignment != 0) {
        damaged(fmt::format("the tensor {} is misaligned or overlaps another", quote(tensor.name)));
      }
      end = tensor.offset + tensor.bytes;
    }
    if (end > size_) {
      file_.fail(fmt::format(
          "the file is cut short: it has {}, and its tensors need {} more; download it again",
          readable_bytes(size_), readable_bytes(end - size_)));
    }
  }

  GgufFile& file_;
  uint64_t size_;
  // position_ <= fetched_ <= capacity_ <= size_
  uint64_t capacity_;
  uint64_t fetched_ = 0;
  uint64_t position_ = 0;
};

GgufFile::GgufFile(const std::filesystem::path& path)
    : name_(path.string()),
      file_(std::make_shared<const OpenFile>(path)),
      read_bytes_(
          [file = file_](uint64_t offset, std::span<std::byte> out) { file->read(offset, out); }) {
  Parser(*this, file_->size()).parse();
}

GgufFile::GgufFile(std::string name, uint64_t size, ReadBytes read_bytes)
    : name_(std::move(name)), read_bytes_(std::move(read_bytes)) {
  Parser(*this, size).parse();
}

void GgufFile::fail(std::string_view problem) const {
  throw Error(ErrorCode::invalid_checkpoint, fmt::format("{}: {}", name_, problem));
}

void GgufFile::fail_unsupported(std::string_view problem) const {
  throw Error(ErrorCode::unsupported, fmt::format("{}: {}", name_, problem));
}

}  // namespace cria
