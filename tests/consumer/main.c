#include <cria/c_api.h>
#include <stdio.h>

int main(int argc, char** argv) {
  char* error = NULL;
  char* result = NULL;
  cria_engine* engine = NULL;
  if (argc != 3) return 2;

  engine = cria_engine_open(argv[1], "{\"device\": \"cpu\"}", &error);
  if (engine) result = cria_generate(engine, argv[2], NULL, NULL, &error);
  puts(result ? result : error);
  cria_free(result);
  cria_free(error);
  cria_engine_close(engine);
  return 0;
}
