#include "tools/check/check.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "tools/cli/commands.h"
#include "tools/console/console.h"

namespace cria::cli {
namespace {

/// Later lines of the text start under its first.
void print_entry(std::string_view mark, const std::string& name, std::string_view text) {
  std::string lines = fmt::format("{:<5}{:<20} ", mark, name);
  const std::string indent(lines.size(), ' ');
  for (const char letter : text) {
    lines += letter;
    if (letter == '\n') lines += indent;
  }
  console::print(lines + "\n");
}

}  // namespace

int run_check(const Arguments& arguments) {
  check::Options options = arguments.check;
  options.engine = arguments.engine;
  if (!options.model_name.empty()) options.model = console::fetch_model(options.model_name);

  nlohmann::ordered_json summary = {{"ok", true}, {"facts", {}}, {"checks", {}}};
  std::vector<std::string> failed;
  const auto on_fact = [&](const std::string& name, const std::string& value) {
    auto& entry = summary["facts"][name];
    entry = entry.is_null() ? value : entry.get<std::string>() + "; " + value;
    if (!arguments.json) print_entry("", name, value);
  };
  const auto on_check = [&](const std::string& name, bool ok, const check::Finding& finding) {
    if (!ok) failed.push_back(name);
    nlohmann::ordered_json entry = {{"name", name}, {"ok", ok}, {"detail", finding.detail}};
    for (const auto& [figure, value] : finding.figures) entry[figure] = value;
    summary["checks"].push_back(entry);
    if (!arguments.json) print_entry(ok ? "ok" : "FAIL", name, finding.detail);
  };
  check::run(options, {on_fact, on_check});

  const size_t count = summary["checks"].size();
  summary["ok"] = failed.empty();
  if (arguments.json) {
    // A path or an environment variable need not be UTF-8.
    console::print(summary.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + "\n");
  } else if (failed.empty()) {
    console::print(fmt::format("\nPassed {0} of {0} checks.\n", count));
  }
  if (failed.empty()) return 0;
  console::report(
      fmt::format("{} of {} checks failed: {}", failed.size(), count, fmt::join(failed, ", ")));
  return 1;
}

}  // namespace cria::cli
