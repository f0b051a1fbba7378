// An input is: a text, NUL, a tokenizer_config.json or nothing, NUL, and a tokenizer.json, or a
// tokenizer.model if it starts as one does.

#include <cstdint>
#include <numeric>
#include <optional>
#include <vector>

#include "cria/error.h"
#include "engine/base/utf8.h"
#include "tests/fuzz/fuzz.h"
#include "tests/support/temp_folder.h"
#include "tokenizer/folder.h"
#include "tokenizer/stream_decoder.h"
#include "tokenizer/unicode.h"

namespace cria::testing {
namespace {

using tokenizer::Tokenizer;

void check_ids(const Tokenizer& loaded, const std::vector<int32_t>& ids) {
  for (const int32_t id : ids) check(loaded.contains(id), "an id that is given out exists");
  check(is_utf8(decode(loaded, ids)), "decoded text is UTF-8");
}

void encode(const Tokenizer& loaded, std::string_view text) {
  check_ids(loaded, loaded.encode(text, true));

  const std::vector<tokenizer::Range> half{{text.size() / 4, text.size() * 3 / 4}};
  check_ids(loaded, loaded.encode_rendered(text, half, {}));

  const std::vector<tokenizer::Range> all{{0, text.size()}};
  std::optional<int32_t> unknown;
  for (const int32_t id : loaded.encode_rendered(text, {}, all)) {
    if (!loaded.is_special(id)) continue;
    check(unknown.value_or(id) == id, "a message gives no special token but the unknown one");
    unknown = id;
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  std::string_view input(reinterpret_cast<const char*>(data), size);
  const std::string_view text = take_part(input);
  const std::string_view config = take_part(input);

  const TempFolder folder;
  folder.write(input.starts_with('\n') ? "tokenizer.model" : "tokenizer.json", input);
  if (!config.empty()) folder.write("tokenizer_config.json", config);
  std::shared_ptr<const Tokenizer> loaded;
  try {
    loaded = read_text_model(folder.path()).tokenizer;
  } catch (const Error& error) {
    check(std::string_view(error.what()).find('\n') == std::string_view::npos, "one line");
    return 0;
  }

  std::vector<int32_t> every_id(loaded->size() + 2);
  std::iota(every_id.begin(), every_id.end(), -1);
  check(is_utf8(decode(*loaded, every_id)), "decoded text is UTF-8");
  try {
    encode(*loaded, text);
  } catch (const Error& error) {
    const std::string_view cause = error.what();
    if (error.code() == ErrorCode::invalid_request) {
      check(!is_utf8(text), "only text that is not UTF-8 is refused");
    } else {
      check(cause.starts_with("the tokenizer's pattern"), "only a pattern gives up");
    }
  }
  return 0;
}

}  // namespace cria::testing
