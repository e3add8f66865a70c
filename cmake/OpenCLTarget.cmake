# Makes sure of the target OpenCL::OpenCL. A project's own FindOpenCL.cmake need not define it, so this uses CMake's
# module, in a scope where it cannot overwrite the project's variables. What the project has found is searched first.
function(miopen_find_opencl)
    if(TARGET OpenCL::OpenCL)
        return()
    endif()
    set(CMAKE_MODULE_PATH "")
    list(PREPEND CMAKE_INCLUDE_PATH ${OpenCL_INCLUDE_DIRS} ${OPENCL_INCLUDE_DIRS})
    foreach(library IN LISTS OpenCL_LIBRARIES OPENCL_LIBRARIES)
        get_filename_component(folder "${library}" DIRECTORY)
        list(PREPEND CMAKE_LIBRARY_PATH ${folder})
    endforeach()
    find_package(OpenCL MODULE ${ARGN})
endfunction()
