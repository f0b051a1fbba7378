# cmake --install, find_package(cria) and CPack. The CUDA modules are a component of their own, so
# that the rest can be installed on a machine with no CUDA libraries.

include(CMakePackageConfigHelpers)

install(TARGETS cria cria_hub cria_headers EXPORT cria LIBRARY COMPONENT core)
install(DIRECTORY engine/include/cria TYPE INCLUDE COMPONENT core)
install(FILES CHANGELOG.md LICENSE README.md TYPE DOC COMPONENT core)
install(DIRECTORY docs TYPE DOC COMPONENT core)

# The public headers need no other package, so the exported targets are the whole configuration.
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/cria)
install(EXPORT cria NAMESPACE cria:: FILE criaConfig.cmake DESTINATION ${package_folder}
        COMPONENT core)
write_basic_package_version_file(criaConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/criaConfigVersion.cmake DESTINATION ${package_folder}
        COMPONENT core)

set(installed cria cria_hub)
if(CRIA_BUILD_TOOLS)
  file(RELATIVE_PATH to_libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_target_properties(cria-cli cria-bench PROPERTIES INSTALL_RPATH "$ORIGIN;$ORIGIN/${to_libraries}")
  list(APPEND installed cria-cli cria-bench cria_check)
  install(TARGETS cria-cli cria-bench RUNTIME COMPONENT core)
  install(TARGETS cria_check LIBRARY COMPONENT core NAMELINK_SKIP)
  # cria-bench holds the code that loads the modules, and is not installed beside them.
  set_property(SOURCE engine/backend/modules.cpp TARGET_DIRECTORY cria_core APPEND PROPERTY
               COMPILE_DEFINITIONS CRIA_LIBRARIES_FROM_PROGRAMS="${to_libraries}")
endif()

if(CRIA_HAS_CUDA)
  set(modules cria_cuda cria_cuda_probe)
  if(CRIA_BUILD_TOOLS)
    list(APPEND modules cria_cuda_ceilings cria_cuda_rigs)
  endif()
  list(APPEND installed ${modules})
  install(TARGETS ${modules} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT cuda)
endif()

# One RUNPATH serves the build folder and the installation. To have room to rewrite it, CMake would
# pad it with empty entries, which make the loader search the current folder. It names the folders
# of linked libraries too, since the CUDA toolkit's are seldom on the loader's own path.
set_target_properties(${installed} PROPERTIES
  BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH_USE_LINK_PATH ON)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB TGZ)
  set(CPACK_PACKAGE_CONTACT "The cria maintainers")
  set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
  set(CPACK_STRIP_FILES ON)
  set(CPACK_PACKAGE_FILE_NAME cria-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
  set(CPACK_DEB_COMPONENT_INSTALL ON)
  # Left to itself, CPack ignores the settings of a lone component, as in a build without CUDA.
  get_cmake_property(CPACK_COMPONENTS_ALL COMPONENTS)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION libs)
  set(CPACK_DEBIAN_CORE_PACKAGE_NAME cria)
  set(CPACK_DEBIAN_CORE_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_CUDA_PACKAGE_NAME cria-cuda)
  set(CPACK_DEBIAN_CUDA_PACKAGE_DEPENDS "cria (= ${PROJECT_VERSION})")
  set(CPACK_DEBIAN_CUDA_DESCRIPTION
      "The GPU back end. It needs the runtime and cuBLAS of CUDA ${CUDAToolkit_VERSION_MAJOR}.")
  include(CPack)
endif()
