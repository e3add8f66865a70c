# What `cmake --install` and CPack ship. Every path is relative, so that an installed tree can be moved.
include(CMakePackageConfigHelpers)
set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake")

install(TARGETS MIOpen EXPORT miopen-targets)
install(DIRECTORY include/ TYPE INCLUDE)
install(PROGRAMS "${MIOPEN_CARGO_OUTPUT}/MIOpenDriver" TYPE BIN OPTIONAL)
install(FILES LICENSE DESTINATION "${CMAKE_INSTALL_DATAROOTDIR}/doc/miopen-rs")

write_basic_package_version_file(miopen-config-version.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT miopen-targets DESTINATION "${package_dir}/miopen")
install(FILES cmake/miopen-config.cmake cmake/OpenCLTarget.cmake "${PROJECT_BINARY_DIR}/miopen-config-version.cmake"
    DESTINATION "${package_dir}/miopen")

install(TARGETS miopengemm EXPORT miopengemm-targets)
install(EXPORT miopengemm-targets DESTINATION "${package_dir}/miopengemm")
install(FILES cmake/miopengemm-config.cmake DESTINATION "${package_dir}/miopengemm")

file(RELATIVE_PATH include_from_lib "${CMAKE_INSTALL_FULL_LIBDIR}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
configure_file(cmake/miopen.pc.in miopen.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/miopen.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")

if(PROJECT_IS_TOP_LEVEL)
    set(CPACK_GENERATOR DEB TGZ)
    set(CPACK_PACKAGE_NAME miopen-rs)
    set(CPACK_PACKAGE_VENDOR miopen-rs)
    set(CPACK_PACKAGE_CONTACT "The miopen-rs project")
    set(CPACK_PACKAGE_FILE_NAME "miopen-rs-${PROJECT_VERSION}-${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR}")
    set(CPACK_PACKAGE_DESCRIPTION "libMIOpen.so.1 with its headers, its CMake and pkg-config files, and MIOpenDriver.")
    set(CPACK_RESOURCE_FILE_LICENSE "${PROJECT_SOURCE_DIR}/LICENSE")
    set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
    set(CPACK_DEBIAN_PACKAGE_SECTION libs)
    set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
    set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "pocl-opencl-icd | opencl-icd, ocl-icd-opencl-dev | opencl-dev")
    include(CPack)
endif()
