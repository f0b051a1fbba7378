#include "engine/grammar/validation/pattern_search.h"

#define PCRE2_CODE_UNIT_WIDTH 8

#include <pcre2.h>

#include <cstdlib>
#include <string>

namespace cria::grammar {
namespace {

constexpr uint32_t kMaxHeapKiB = 16 << 10;

template <class Object>
auto own(Object* object, void (*free)(Object*)) {
  return std::unique_ptr<Object, void (*)(Object*)>(object, free);
}

/// Respells what PCRE2 reads differently from Python and JavaScript.
std::string respell(std::string_view pattern) {
  std::string spelled;
  size_t class_start = std::string_view::npos;  // of the members, inside a class
  for (size_t at = 0; at < pattern.size();) {
    const std::string_view rest = pattern.substr(at);
    const bool is_in_class = class_start != std::string_view::npos;
    size_t size = rest[0] == '\\' ? 2 : 1;
    if (rest.starts_with("\\u") || rest.starts_with("\\U")) {
      size = rest[1] == 'u' ? 6 : 10;
      spelled.append("\\x{").append(rest.substr(2, size - 2)).append("}");
    } else if (rest.starts_with("\\v")) {
      spelled += "\\x0b";
    } else if (!is_in_class && rest.starts_with("{,") &&
               rest.substr(std::min(rest.find_first_not_of("0123456789", 2), rest.size()))
                   .starts_with('}')) {
      spelled += "{0";
    } else {
      if (!is_in_class && rest[0] == '[') class_start = at + (rest.starts_with("[^") ? 2 : 1);
      if (is_in_class && rest[0] == ']' && at > class_start) class_start = std::string_view::npos;
      spelled += rest.substr(0, size);
    }
    at += size;
  }
  return spelled;
}

struct Meter {
  int64_t& operations_left;
  int64_t position = 0;
};

/// PCRE2's own limit starts again at each place in the text, and a run of one class escapes it.
int charge(pcre2_callout_block* block, void* data) {
  Meter& meter = *static_cast<Meter*>(data);
  const auto position = static_cast<int64_t>(block->current_position);
  meter.operations_left -= 1 + std::abs(position - meter.position) / 8;
  meter.position = position;
  return meter.operations_left < 0 ? PCRE2_ERROR_CALLOUT : 0;
}

}  // namespace

PatternSearch::PatternSearch(std::string_view pattern) {
  const auto context = own(pcre2_compile_context_create(nullptr), pcre2_compile_context_free);
#ifdef PCRE2_EXTRA_ASCII_BSW
  // From this version on, `\w` would also take the combining marks that a mask's `\W` allows.
  pcre2_set_compile_extra_options(context.get(), PCRE2_EXTRA_ASCII_BSW);
#endif
  const std::string spelled = respell(pattern);
  int error = 0;
  PCRE2_SIZE offset = 0;
  code_ =
      own(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(spelled.data()), spelled.size(),
                        PCRE2_UTF | PCRE2_UCP | PCRE2_AUTO_CALLOUT, &error, &offset, context.get()),
          pcre2_code_free);
}

std::optional<bool> PatternSearch::is_found_in(std::string_view text,
                                               int64_t& operations_left) const {
  const auto data = own(pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  const auto context = own(pcre2_match_context_create(nullptr), pcre2_match_context_free);
  if (!code_ || !data || !context || operations_left < 0) return std::nullopt;
  Meter meter{operations_left};
  pcre2_set_callout(context.get(), charge, &meter);
  pcre2_set_heap_limit(context.get(), kMaxHeapKiB);
  const int result = pcre2_match(static_cast<const pcre2_code*>(code_.get()),
                                 reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), 0, 0,
                                 data.get(), context.get());
  if (result < 0 && result != PCRE2_ERROR_NOMATCH) return std::nullopt;
  return result >= 0;
}

size_t PatternSearch::compiled_bytes() const {
  size_t bytes = 0;
  if (code_)
    pcre2_pattern_info(static_cast<const pcre2_code*>(code_.get()), PCRE2_INFO_SIZE, &bytes);
  return bytes;
}

}  // namespace cria::grammar
