enable_testing()

# add_suite_test(NAME COMMAND SETTING=value...), where COMMAND is a program, or a quoted list of one and its arguments.
# Tests never touch the user's stored kernels and tuning results.
function(add_suite_test name command)
    add_test(NAME ${name} COMMAND ${command})
    set(environment MIOPEN_DISABLE_CACHE=1 MIOPEN_DEBUG_DISABLE_FIND_DB=1 ${ARGN})
    set_tests_properties(${name} PROPERTIES ENVIRONMENT "${environment}" TIMEOUT 900)
    # CI leaves out those that are long. Nearly all of the time goes to PoCL's builds, at a second or more for each kernel.
    if(MIOPEN_FLAVOUR STREQUAL HIP)
        set(long ".")
        set(short "^(amd|drop_in|streams|example.first|python$)|^dropout.shifted.gpu_class$")
        string(APPEND short "|^(batch_norm|convolution_views|ctc|dropout|gemm|indexing|tensor_op)[.]shifted$")
        string(APPEND short "|^(activation|batch_norm|convolution_views|gemm|norms|pooling|reduce|softmax|transform)[.]exact$")
    else()
        set(long "^(attention|builds|cache|convolution|convolution.merged|convolution_numbers(.tma)?|find_layers|fusion|long_runs|nvidia.faults|tf32)$")
        string(APPEND long "|[.](gpu_class|small_groups|tensor_cores|simt|split_tf32|int8|turing|cdna|rdna3|rdna4)$")
        string(APPEND long "|^driver[.](commands|diagnostics|limits|matrix_units.attention|replay|routes|selftest|sliding_windows)$")
        set(short "^(compat_.*|gemm|norms)[.]gpu_class$")
    endif()
    if(name MATCHES "${long}" AND NOT name MATCHES "${short}")
        set_tests_properties(${name} PROPERTIES LABELS long)
    endif()
    # A kernel that does not build gives way to another, whose right result would hide it.
    if(name MATCHES "^(attention|convolution|fusion|find_solutions|driver|split_tf32|tf32)")
        set_tests_properties(${name} PROPERTIES FAIL_REGULAR_EXPRESSION "does not (build|run), and")
    endif()
endfunction()
