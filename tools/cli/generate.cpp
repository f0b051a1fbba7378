#include <fmt/format.h>

#include "cria/engine.h"
#include "cria/json.h"
#include "tools/cli/commands.h"
#include "tools/cli/console.h"

namespace cria::cli {

int run_generate(const Arguments& arguments) {
  Notices notices;
  Engine engine(fetch_model(arguments.model), notices.attach(arguments.engine));
  Stream stream = engine.submit(arguments.request);
  notices.show();
  if (arguments.json) {
    print(json::format(stream.result(), arguments.id) + "\n");
    return 0;
  }

  // The first choice streams, and the others follow it whole.
  for (const Delta& delta : stream) {
    if (delta.index == 0) print(delta.text);
  }
  print("\n");
  const Result result = stream.result();
  for (size_t index = 1; index < result.choices.size(); ++index) {
    print(fmt::format("---\n{}\n", result.choices[index].text));
  }
  return 0;
}

}  // namespace cria::cli
