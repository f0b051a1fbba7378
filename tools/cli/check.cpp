#include "tools/check/check.h"

#include <boost/json/value.hpp>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "engine/base/json_writer.h"
#include "tools/cli/commands.h"
#include "tools/console/console.h"
#include "tools/console/fetch.h"

namespace cria::cli {
namespace {

/// Indents the text's later lines to the column of its first.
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
  options.model_name = arguments.model.name;
  if (!options.model_name.empty()) options.model = console::fetch_model(arguments.model);

  boost::json::object facts;
  boost::json::array checks;
  std::vector<std::string> failed;
  const auto on_fact = [&](const std::string& name, const std::string& value) {
    const auto [fact, is_new] = facts.emplace(name, value);
    if (!is_new) fact->value().as_string().append("; " + value);
    if (!arguments.json) print_entry("", name, value);
  };
  const auto on_check = [&](const std::string& name, bool ok, const check::Finding& finding) {
    if (!ok) failed.push_back(name);
    boost::json::object entry = {{"name", name}, {"ok", ok}, {"detail", finding.detail}};
    for (const auto& [figure, value] : finding.figures) entry[figure] = value;
    checks.emplace_back(std::move(entry));
    if (!arguments.json) print_entry(ok ? "ok" : "FAIL", name, finding.detail);
  };
  check::run(options, {on_fact, on_check});

  const size_t count = checks.size();
  if (arguments.json) {
    const boost::json::object summary{{"ok", failed.empty()}, {"facts", facts}, {"checks", checks}};
    console::print(write_json(summary) + "\n");
  } else if (failed.empty()) {
    console::print(fmt::format("\nPassed {0} of {0} checks.\n", count));
  }
  if (failed.empty()) return 0;
  console::report(
      fmt::format("{} of {} checks failed: {}", failed.size(), count, fmt::join(failed, ", ")));
  return 1;
}

}  // namespace cria::cli
