#include <cria/engine.h>
#include <cria/hub.h>
#include <cria/json.h>

#include <iostream>

int main(int, char** argv) try {
  cria::Engine engine(cria::hub::resolve(argv[1]), {.device = "cpu"});
  std::cout << cria::json::format(engine.generate(cria::json::parse_request(argv[2]))) << '\n';
} catch (const cria::Error& error) {
  std::cout << cria::to_string(error.code()) << '\n';
  return 1;
}
