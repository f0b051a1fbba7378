#include <cria/engine.h>

#include <iostream>

int main(int argc, char** argv) try {
  cria::Engine engine(argc > 1 ? argv[1] : ".");  // a checkpoint folder or a .gguf file
  cria::Request request;
  request.prompt = "The future of AI is";
  request.max_tokens = 32;
  request.sampling.temperature = 0;  // <= 0 is greedy
  std::cout << engine.generate(request).choices[0].text << '\n';

  request.sampling.temperature = 0.7;
  for (const cria::Delta& delta : engine.submit(request)) std::cout << delta.text << std::flush;
  std::cout << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
