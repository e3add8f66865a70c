# find_package(miopen) gives the target MIOpen.
include("${CMAKE_CURRENT_LIST_DIR}/OpenCLTarget.cmake")
miopen_find_opencl(QUIET)
if(NOT TARGET OpenCL::OpenCL)
    set(${CMAKE_FIND_PACKAGE_NAME}_FOUND FALSE)
    set(${CMAKE_FIND_PACKAGE_NAME}_NOT_FOUND_MESSAGE
        "OpenCL's loader or headers were not found: set OpenCL_LIBRARY and OpenCL_INCLUDE_DIR")
    return()
endif()
include("${CMAKE_CURRENT_LIST_DIR}/miopen-targets.cmake")

# The variables that AMD's package sets.
get_target_property(miopen_INCLUDE_DIRS MIOpen INTERFACE_INCLUDE_DIRECTORIES)
foreach(miopen_spelling miopen MIOpen MIOPEN)
    set(${miopen_spelling}_INCLUDE_DIR "${miopen_INCLUDE_DIRS}")
    set(${miopen_spelling}_INCLUDE_DIRS "${miopen_INCLUDE_DIRS}")
    set(${miopen_spelling}_LIBRARY MIOpen)
    set(${miopen_spelling}_LIBRARIES MIOpen)
endforeach()
