# find_package(miopen) gives the target MIOpen.
include(CMakeFindDependencyMacro)
find_dependency(OpenCL)
include("${CMAKE_CURRENT_LIST_DIR}/miopen-targets.cmake")

# The variables that AMD's package sets.
get_target_property(miopen_INCLUDE_DIRS MIOpen INTERFACE_INCLUDE_DIRECTORIES)
set(MIOPEN_INCLUDE_DIRS "${miopen_INCLUDE_DIRS}")
set(miopen_LIBRARIES MIOpen)
set(MIOPEN_LIBRARIES MIOpen)
