find_package(OpenSSL 3 REQUIRED COMPONENTS Crypto)

add_library(cria_hub SHARED
  cache.cpp
  checkpoint_files.cpp
  digest.cpp
  download.cpp
  file.cpp
  http.cpp
  names.cpp
  remote.cpp
  resolve.cpp
  settings.cpp)
add_library(cria::hub ALIAS cria_hub)
set_target_properties(cria_hub PROPERTIES EXPORT_NAME hub)
target_compile_definitions(cria_hub PRIVATE CRIA_USER_AGENT="cria/${PROJECT_VERSION}")
target_link_libraries(cria_hub
  PUBLIC cria_headers
  PRIVATE CURL::libcurl OpenSSL::Crypto fmt::fmt nlohmann_json::nlohmann_json)
