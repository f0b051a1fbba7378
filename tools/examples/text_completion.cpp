// A batch of prompts in, their texts out: the counterpart of Meta's text_completion.

#include <cria/engine.h>

#include <iostream>
#include <vector>

int main(int argc, char** argv) try {
  cria::Engine engine(argc > 1 ? argv[1] : ".");

  const cria::SamplingOptions sampling{.temperature = 0.6, .top_p = 0.9, .seed = 1};
  std::vector<cria::Request> requests;
  for (const char* prompt : {"The best way to learn a language is", "Bread rises because"}) {
    requests.push_back({.prompt = prompt, .max_tokens = 48, .sampling = sampling});
  }
  for (const cria::Result& result : engine.generate(requests)) {
    std::cout << (result.error ? result.error->what() : result.choices[0].text) << "\n---\n";
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
