# One line for each family. NAME.cpp defines `Family families::NAME()`.
set(families
  llama
  mistral
  qwen2
  qwen3
  qwen3_moe
  mixtral
  ministral3
  gemma2
  gemma3
  gemma4
  phi3
  smollm3
  granite
  gpt2
)

list(TRANSFORM families APPEND "()" OUTPUT_VARIABLE declarations)
list(JOIN declarations ";\nFamily " declarations)
list(JOIN families ", " functions)
configure_file(family_list.h.in family_list.h)

# They are compiled as one unit, so a family's private names include its own.
list(TRANSFORM families APPEND .cpp OUTPUT_VARIABLE sources)
cria_add_folder(cria_checkpoint . expert_reader.cpp gemma_reader.cpp llama_reader.cpp ${sources})
target_include_directories(cria_checkpoint PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
