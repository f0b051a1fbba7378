# CPack runs this on each package's staged files. It gives an archive the libraries that a .deb
# depends on, and each package the licences of what it holds from the distribution.

cmake_minimum_required(VERSION 3.25)

# These stay the host's, since they must match its loader, its other libraries and its driver.
set(c_runtime "^(ld-linux.*|lib(anl|c|dl|m|mvec|pthread|resolv|rt|util))\\.so")
set(cxx_runtime "^lib(gcc_s|stdc\\+\\+)\\.so")
set(cuda "^lib(cublas|cuda|nccl|nv)")

# Copies all that our files need, directly or not, and sets `originals` to the files copied.
# The copies keep their sonames. Under new ones, a process could hold two copies of a library, and
# the loader would bind some of its functions to each.
function(bundle_libraries prefix originals)
  find_program(patchelf patchelf REQUIRED)
  file(GLOB programs ${prefix}/${CPACK_CRIA_PROGRAMS}/*)
  file(GLOB libraries ${prefix}/${CPACK_CRIA_LIBRARIES}/libcria*.so*)
  file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${programs} LIBRARIES ${libraries}
       PRE_EXCLUDE_REGEXES ^libcria ${c_runtime} ${cxx_runtime} ${cuda}
       RESOLVED_DEPENDENCIES_VAR needed)
  set(folder ${prefix}/${CPACK_CRIA_BUNDLED_LIBRARIES})
  file(MAKE_DIRECTORY ${folder})
  foreach(library IN LISTS needed)
    cmake_path(GET library FILENAME soname)
    file(REAL_PATH ${library} original)
    file(COPY_FILE ${original} ${folder}/${soname})
    # A RUNPATH serves only the needs of the file that has it.
    execute_process(COMMAND ${patchelf} --set-rpath $ORIGIN ${folder}/${soname}
                    COMMAND_ERROR_IS_FATAL ANY)
    list(APPEND ${originals} ${original})
  endforeach()
  return(PROPAGATE ${originals})
endfunction()

# Copies the licence of each file's package, and lists in SOURCES where each file is from.
function(add_licences folder)
  # dpkg knows some files in /usr/lib by their older place, /lib.
  list(TRANSFORM ARGN REPLACE "^/usr/" "/" OUTPUT_VARIABLE paths)
  list(TRANSFORM paths PREPEND "*" OUTPUT_VARIABLE patterns)
  execute_process(COMMAND dpkg-query --search ${patterns} OUTPUT_VARIABLE owners ERROR_QUIET)
  string(REPLACE ": /usr/" ": /" owners "\n${owners}")
  set(sources "FILE\tLICENCE\tSOURCE PACKAGE\n")
  foreach(path IN LISTS paths)
    cmake_path(GET path FILENAME name)
    string(REPLACE "+" "\\+" pattern ${path})
    if(NOT owners MATCHES "\n(([^ :\n]+)[^ \n]*): ${pattern}\n")
      message(WARNING "No Debian package holds ${name}. Add its licence before you ship it.")
      string(APPEND sources "${name}\tunknown\tunknown\n")
      continue()
    endif()
    set(package ${CMAKE_MATCH_2})
    execute_process(COMMAND dpkg-query --showformat [[${source:Package}=${source:Version}]]
                            --show ${CMAKE_MATCH_1}
                    OUTPUT_VARIABLE source COMMAND_ERROR_IS_FATAL ANY)
    file(MAKE_DIRECTORY ${folder}/${package})
    file(COPY_FILE /usr/share/doc/${package}/copyright ${folder}/${package}/copyright)
    string(APPEND sources "${name}\t${package}/copyright\t${source}\n")
  endforeach()
  cmake_host_system_information(RESULT distribution QUERY DISTRIB_PRETTY_NAME)
  file(WRITE ${folder}/SOURCES
       "From ${distribution}, where `apt-get source` fetches a source package.\n\n${sources}")
endfunction()

set(prefix ${CPACK_TEMPORARY_DIRECTORY}${CPACK_PACKAGING_INSTALL_PREFIX})
set(borrowed ${CPACK_CRIA_COMPILED_IN})
if(CPACK_GENERATOR STREQUAL DEB)
  set(prefix ${CPACK_TEMPORARY_DIRECTORY}/core${CPACK_PACKAGING_INSTALL_PREFIX})
else()
  bundle_libraries(${prefix} borrowed)
  # The packages' licences refer to these texts.
  if(EXISTS /usr/share/common-licenses)
    file(COPY /usr/share/common-licenses DESTINATION ${prefix}/${CPACK_CRIA_LICENCES})
  endif()
endif()
add_licences(${prefix}/${CPACK_CRIA_LICENCES} ${borrowed})
