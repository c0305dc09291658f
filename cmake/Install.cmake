# Headers, libraries, the CMake package and pkg-config files, which all find their prefix by
# themselves; and the Debian package and archive of them.

include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/clattn)

install(TARGETS clattn_lib_clattn clattn_lib_clattn_static EXPORT clattn)
install(DIRECTORY include/clattn TYPE INCLUDE PATTERN io.h EXCLUDE)
if(CLATTN_IO)
  install(TARGETS clattn_lib_io clattn_lib_io_static EXPORT clattn)
  install(FILES include/clattn/io.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/clattn)
endif()
install(FILES LICENSE README.md CHANGELOG.md TYPE DOC)
install(DIRECTORY docs TYPE DOC PATTERN clattn.1 EXCLUDE) # the README links to it

install(EXPORT clattn NAMESPACE clattn:: FILE clattnTargets.cmake DESTINATION ${package_folder})
configure_file(cmake/clattnConfig.cmake.in clattnConfig.cmake @ONLY)
write_basic_package_version_file(clattnConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/clattnConfig.cmake ${PROJECT_BINARY_DIR}/clattnConfigVersion.cmake
        DESTINATION ${package_folder})

file(RELATIVE_PATH pc_libdir ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_LIBDIR})
file(RELATIVE_PATH pc_includedir ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
function(install_pkg_config name requires private_requires private_libs)
  configure_file(cmake/clattn.pc.in ${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()
if(NOT WIN32)
  set(core_private "-lpthread -ldl -lm")
endif()
install_pkg_config(clattn "" "" "${core_private}")
if(CLATTN_BUNDLED)
  # Such a package also has what its headers include, and what its static libraries call.
  install(DIRECTORY ${CLATTN_BUNDLED}/opencl/ TYPE INCLUDE)
  install(DIRECTORY ${CLATTN_BUNDLED}/licences TYPE DOC)
  install(FILES ${CLATTN_BUNDLED}/lib/libjson-c.a ${CLATTN_BUNDLED}/lib/libzip.a ${CLATTN_BUNDLED}/lib/libz.a
          DESTINATION ${CMAKE_INSTALL_LIBDIR}/clattn)
  install_pkg_config(clattn-io clattn "" "-L\${libdir}/clattn -ljson-c -lzip -lz")
elseif(CLATTN_IO)
  set(io_private json-c)
  if(CLATTN_NPZ)
    string(APPEND io_private " libzip")
  endif()
  install_pkg_config(clattn-io clattn "${io_private}" "")
endif()

if(top_level)
  set(CPACK_GENERATOR TGZ)
  if(WIN32)
    set(CPACK_GENERATOR ZIP)
  endif()
  set(CPACK_SYSTEM_NAME ${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR})
  set(CPACK_PACKAGE_CONTACT "The clattn authors")
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON) # and so runs ldconfig
  set(CPACK_DEBIAN_PACKAGE_DEPENDS opencl-c-headers)
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "pocl-opencl-icd | opencl-icd, ocl-icd-libopencl1, libclblast1, fonts-dejavu-core")
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libjson-c-dev, libzip-dev") # to link statically
  include(CPack)
endif()
