find_package(OpenSSL 3 REQUIRED COMPONENTS Crypto)

add_library(cria_hub SHARED c_api.cpp
  cache.cpp cached_models.cpp checkpoint_files.cpp digest.cpp download.cpp file.cpp gguf_names.cpp
  http.cpp lock.cpp model_name.cpp names.cpp partial_files.cpp refusal.cpp remote.cpp repository.cpp
  resolve.cpp resolve_checkpoint.cpp resolve_gguf.cpp settings.cpp stand_ins.cpp)
cria_compile_together(cria_hub)
add_library(cria::hub ALIAS cria_hub)
set_target_properties(cria_hub PROPERTIES EXPORT_NAME hub)
target_link_libraries(cria_hub PUBLIC cria_headers PRIVATE cria_base CURL::libcurl OpenSSL::Crypto
  Threads::Threads)
# Its time goes to the network and to OpenSSL, so more would only slow the build.
target_compile_options(cria_hub PRIVATE -O1)
