# cmake --install, find_package(cria), pkg-config and CPack. The CUDA modules are a component of
# their own, so that the rest can be installed on a machine with no CUDA libraries.

include(CMakePackageConfigHelpers)

install(TARGETS cria cria_hub cria_headers EXPORT cria LIBRARY COMPONENT core)
install(DIRECTORY engine/include/cria TYPE INCLUDE COMPONENT core)
install(FILES CHANGELOG.md LICENSE README.md TYPE DOC COMPONENT core)
install(DIRECTORY docs TYPE DOC COMPONENT core)
include(cmake/Licences.cmake)

# The public headers need no other package, so the exported targets are the whole configuration.
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/cria)
install(EXPORT cria NAMESPACE cria:: FILE criaConfig.cmake DESTINATION ${package_folder}
        COMPONENT core)
write_basic_package_version_file(criaConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/criaConfigVersion.cmake DESTINATION ${package_folder}
        COMPONENT core)

# Its paths start from its own folder, so the installation can be moved.
function(cria_install_pkg_config library description requires)
  string(REPLACE _ - name ${library})
  file(RELATIVE_PATH pc_to_prefix ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
  string(REGEX REPLACE "/$" "" pc_to_prefix ${pc_to_prefix})
  file(RELATIVE_PATH prefix_to_headers ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  file(RELATIVE_PATH prefix_to_libraries ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_LIBDIR})
  configure_file(cmake/library.pc.in ${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig
          COMPONENT core)
endfunction()
cria_install_pkg_config(cria "${PROJECT_DESCRIPTION}" "")
cria_install_pkg_config(cria_hub "Downloads models for cria" "cria = ${PROJECT_VERSION}")

set(installed cria cria_hub)
if(CRIA_BUILD_TOOLS)
  file(RELATIVE_PATH to_libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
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

# An archive's copies of other libraries have a folder of their own. Beside ours, they would take
# the place of the system's for any program that links cria and one of them.
set(bundled cria-bundled)
set_target_properties(${installed} PROPERTIES INSTALL_RPATH "$ORIGIN/${bundled};$ORIGIN")
if(CRIA_BUILD_TOOLS)
  set_target_properties(cria-cli cria-bench PROPERTIES
    INSTALL_RPATH "$ORIGIN;$ORIGIN/${to_libraries}/${bundled};$ORIGIN/${to_libraries}")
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

  set(CPACK_PRE_BUILD_SCRIPTS ${PROJECT_SOURCE_DIR}/cmake/CompletePackage.cmake)
  set(CPACK_CRIA_PROGRAMS ${CMAKE_INSTALL_BINDIR})
  set(CPACK_CRIA_LIBRARIES ${CMAKE_INSTALL_LIBDIR})
  set(CPACK_CRIA_BUNDLED_LIBRARIES ${CMAKE_INSTALL_LIBDIR}/${bundled})
  set(CPACK_CRIA_LICENCES ${licence_folder})
  # A header of each library that is compiled in and has no file of its own to carry.
  find_file(boost_header boost/json.hpp HINTS ${Boost_INCLUDE_DIRS} NO_CACHE REQUIRED)
  set(CPACK_CRIA_COMPILED_IN ${boost_header})
  if(CRIA_BUILD_TOOLS)
    get_target_property(cli11_folders CLI11::CLI11 INTERFACE_INCLUDE_DIRECTORIES)
    find_file(cli11_header CLI/CLI.hpp HINTS ${cli11_folders} NO_CACHE REQUIRED)
    list(APPEND CPACK_CRIA_COMPILED_IN ${cli11_header})
  endif()
  include(CPack)
endif()
