# The licences of other people's code that is compiled into ours. Those that only the distribution
# has as files are added while packaging, by CompletePackage.cmake.

set(licence_folder ${CMAKE_INSTALL_DOCDIR}/licences)

# For a library whose licence is the comment that opens its header.
function(cria_install_notice name header destination component)
  file(READ ${header} start LIMIT 4096)
  string(REGEX MATCH "^(/\\*([^*]|\\*+[^*/])*\\*+/\n|//[^\n]*\n)+" notice "${start}")
  file(WRITE ${PROJECT_BINARY_DIR}/licences/${name}/NOTICE "${notice}")
  install(DIRECTORY ${PROJECT_BINARY_DIR}/licences/${name} DESTINATION ${destination}
          COMPONENT ${component})
endfunction()

FetchContent_GetProperties(xgrammar)
set(xgrammar_folder ${CMAKE_INSTALL_DOCDIR}/xgrammar)
install(FILES ${xgrammar_SOURCE_DIR}/LICENSE ${xgrammar_SOURCE_DIR}/NOTICE
        DESTINATION ${xgrammar_folder} COMPONENT core)
install(FILES ${xgrammar_SOURCE_DIR}/3rdparty/dlpack/LICENSE
        DESTINATION ${xgrammar_folder}/dlpack COMPONENT core)
cria_install_notice(picojson ${xgrammar_SOURCE_DIR}/3rdparty/picojson/picojson.h
                    ${xgrammar_folder} core)

if(CRIA_HAS_CUDA)
  set(names cub thrust nvtx)
  set(headers cub/block/block_scan.cuh thrust/version.h nvtx3/nvToolsExt.h)
  foreach(name header IN ZIP_LISTS names headers)
    find_file(${name}_header ${header} HINTS ${CUDAToolkit_INCLUDE_DIRS} PATH_SUFFIXES cccl
              NO_CACHE REQUIRED)
    cria_install_notice(${name} ${${name}_header} ${licence_folder} cuda)
  endforeach()
endif()
