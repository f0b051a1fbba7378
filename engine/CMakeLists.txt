add_library(cria_headers INTERFACE)
target_include_directories(cria_headers INTERFACE ${CMAKE_CURRENT_SOURCE_DIR}/include)

add_subdirectory(hub)
