// The two ways to read text as it is made.

#include <cria/engine.h>

#include <iostream>

int main(int argc, char** argv) try {
  cria::Engine engine(argc > 1 ? argv[1] : ".");
  const cria::Request request{.prompt = "Once upon a time,", .max_tokens = 48};

  cria::Stream stream = engine.submit(request);  // returns at once
  for (const cria::Delta& delta : stream) std::cout << delta.text << std::flush;
  std::cout << "\n(seed " << stream.seed() << ")\n";

  engine.generate(request, [](const cria::Delta& delta) {
    std::cout << delta.text << std::flush;
    return delta.text.find('.') == std::string::npos;  // false cancels the rest
  });
  std::cout << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
