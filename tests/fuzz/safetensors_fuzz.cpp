// An input is: a byte for rows, one for columns, a flag byte, an index or nothing, NUL, and a file.
// If the flag is odd the file is a header, NUL and data, and gets the right size in front, so that
// edits to the header are not all lost on that check.

#include <cstdint>
#include <string>
#include <vector>

#include "cria/error.h"
#include "engine/checkpoint/packed/packed_modules.h"
#include "engine/checkpoint/safetensors.h"
#include "tests/fuzz/fuzz.h"
#include "tests/support/temp_folder.h"

namespace cria::testing {
namespace {

std::string with_size(std::string_view parts) {
  const std::string_view header = take_part(parts);
  const uint64_t size = header.size();
  return std::string(reinterpret_cast<const char*>(&size), sizeof size)
      .append(header)
      .append(parts);
}

void read_tensors(const TensorFiles& files, int rows, int columns, std::string_view contents) {
  for (const std::string& name : files.names()) {
    try {
      const Tensor tensor =
          rows == 0 ? files.vector(name, columns) : files.matrix(name, rows, columns);
      check(tensor.offset + tensor.size() * size_of(tensor.dtype) <= contents.size(),
            "a tensor lies inside its file");
    } catch (const Error& error) {
      check(*error.what() != '\0', "a refusal has a cause");
    }
  }
}

/// As each method would.
void read_packed(const TensorFiles& files, int rows, int columns) {
  using enum PackingConfig::Method;
  if (rows == 0 || columns == 0) return;
  for (const PackingConfig::Method method : {awq, gptq, compressed_tensors, fp8}) {
    const PackingConfig config{method, {4, method == awq ? 4 : 8}, {{1, 32}, {3, 64}}};
    for (const std::string& name : unpacked_names(files, config)) {
      try {
        if (is_zero_bias(files, name) || !is_packed(files, config, name)) continue;
        const auto quantised = packed_weight(files, config, name, rows, columns).quantised;
        std::vector<QuantisedRow> read(rows, QuantisedRow(quantised->format, columns));
        quantised->open()(0, read);
        for (const uint8_t code : read.back().codes) {
          check(code >> quantised->format.bits == 0, "a code fits its bits");
        }
      } catch (const Error& error) {
        check(*error.what() != '\0', "a refusal has a cause");
      }
    }
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size < 3) return -1;
  std::string_view input(reinterpret_cast<const char*>(data) + 3, size - 3);
  const std::string_view index = take_part(input);
  const std::string contents = data[2] % 2 == 1 ? with_size(input) : std::string(input);

  const TempFolder folder;
  folder.write(index.empty() ? "model.safetensors" : "shard", contents);
  if (!index.empty()) folder.write("model.safetensors.index.json", index);
  try {
    const TensorFiles files(folder.path());
    read_tensors(files, data[0], data[1], contents);
    read_packed(files, data[0], data[1]);
  } catch (const Error& error) {
    check(*error.what() != '\0', "a refusal has a cause");
  }
  return 0;
}

}  // namespace cria::testing
