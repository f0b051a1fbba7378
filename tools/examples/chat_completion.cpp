// A batch of dialogs in, the next reply to each out: the counterpart of Meta's chat_completion.

#include <cria/engine.h>

#include <iostream>
#include <vector>

int main(int argc, char** argv) try {
  cria::Engine engine(argc > 1 ? argv[1] : ".");

  const std::vector<std::vector<cria::Message>> dialogs = {
      {{"user", "Why does bread rise?"}},
      {{"system", "Answer in one sentence."},
       {"user", "What is the capital of Peru?"},
       {"assistant", "The capital of Peru is Lima."},
       {"user", "And of Chile?"}}};
  const cria::SamplingOptions sampling{.temperature = 0.6, .top_p = 0.9, .seed = 1};
  std::vector<cria::Request> requests;
  requests.reserve(dialogs.size());
  for (const auto& dialog : dialogs) {
    requests.push_back({.max_tokens = 64, .sampling = sampling, .messages = dialog});
  }
  for (const cria::Result& result : engine.generate(requests)) {
    std::cout << (result.error ? result.error->what() : result.choices[0].text) << "\n---\n";
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
