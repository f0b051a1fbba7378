#include "tools/cli/batch/saved_results.h"

#include <boost/json/parse.hpp>
#include <boost/json/value.hpp>
#include <fmt/format.h>

#include <algorithm>

#include "engine/base/json.h"
#include "engine/base/json_writer.h"
#include "engine/base/request_id.h"

namespace cria::cli {
namespace {

bool has_member(const boost::json::value& value, std::string_view key,
                const boost::json::value& wanted) {
  const boost::json::value* found =
      value.is_object() ? value.get_object().if_contains(key) : nullptr;
  return found != nullptr && *found == wanted;
}

/// Empty if it is missing or no string.
std::string string_member(const boost::json::object& object, std::string_view key) {
  const boost::json::value* found = object.if_contains(key);
  return found != nullptr && found->is_string() ? std::string(found->get_string()) : "";
}

/// Nothing if the object is no result.
std::optional<SavedResult> describe_result(const boost::json::object& object,
                                           std::string_view text) {
  SavedResult result{.json = std::string(text)};
  if (object.contains("custom_id") && object.contains("response")) {
    result.is_openai = true;
    if (!object.at("custom_id").is_null()) result.id = write_json(object.at("custom_id"));
    result.is_finished = has_member(object.at("response"), "status_code", 200);
    const std::string own_id = string_member(object, "id");
    if (const size_t dash = own_id.find('-'); dash != own_id.npos)
      result.digest = own_id.substr(dash + 1);
    return result;
  }
  result.id = json::id_as_written(text);
  result.digest = string_member(object, "digest");
  if (object.contains("error")) return result;
  const boost::json::value* choices = object.if_contains("choices");
  if (choices == nullptr || !choices->is_array()) return std::nullopt;
  result.is_finished = std::ranges::none_of(choices->get_array(), [](const auto& choice) {
    return has_member(choice, "finish_reason", "cancelled");
  });
  return result;
}

/// After a power cut, a file may end in zeros.
bool may_start_result(std::string_view text) { return text.front() == '{' || text.front() == '\0'; }

}  // namespace

std::string with_digest(std::string result, bool is_openai, const std::string& digest) {
  if (is_openai) {
    result.insert(result.find(R"(","custom_id":)"), '-' + digest);
  } else {
    result.insert(result.size() - 1, fmt::format(R"(,"digest":"{}")", digest));
  }
  return result;
}

std::optional<SavedResult> SavedResults::next() {
  // Several times the text of the largest result that the engine gives.
  constexpr size_t kMaxResultBytes = size_t{4} << 30;
  for (std::string line; input_.read_line(line, kMaxResultBytes) != Input::Found::end;) {
    ++lines_read_;
    const std::string_view text = trim_saved_line(line);
    if (text.empty()) continue;
    // A result may be larger than `JsonDocument` allows.
    boost::system::error_code malformed;
    const boost::json::value value =
        boost::json::parse(text, malformed, {}, {.max_depth = kMaxJsonDepth});
    if (value.is_object()) {
      if (auto result = describe_result(value.get_object(), text)) return result;
    }
    if (malformed && input_.has_ended() && may_start_result(text)) break;
    throw Error(ErrorCode::invalid_request,
                fmt::format("cannot resume: line {} of {} is not a batch's result; give --output "
                            "another file, or remove that one",
                            lines_read_, input_.name()));
  }
  return std::nullopt;
}

}  // namespace cria::cli
