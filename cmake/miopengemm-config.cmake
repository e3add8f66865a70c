# find_package(miopengemm) gives the target miopengemm: a header over the GEMM of the MIOpen installed beside it.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
find_dependency(miopen HINTS "${CMAKE_CURRENT_LIST_DIR}/../miopen")
include("${CMAKE_CURRENT_LIST_DIR}/miopengemm-targets.cmake")
