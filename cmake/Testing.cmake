enable_testing()

# add_suite_test(NAME COMMAND SETTING=value...), where COMMAND is a program, or a quoted list of one and its arguments.
# Tests never touch the user's stored kernels and tuning results.
function(add_suite_test name command)
    add_test(NAME ${name} COMMAND ${command})
    set(environment MIOPEN_DISABLE_CACHE=1 MIOPEN_DEBUG_DISABLE_FIND_DB=1 ${ARGN})
    set_tests_properties(${name} PROPERTIES ENVIRONMENT "${environment}" TIMEOUT 900)
    # CI leaves these out. Nearly all of their time goes to builds for a CPU that plays a GPU.
    set(long "^(convolution.(gpu_class|split_tf32)|(attention|rnn).gpu_class|(batch_norm|reduce).small_groups)$")
    string(APPEND long "|[.](turing|cdna|rdna3|rdna4|routes|selftest)$")
    set(short_with_hip "(shifted|exact|dropout.shifted.gpu_class)$|^(amd|drop_in|streams|example.first|driver.commands|python$)")
    if(name MATCHES "${long}" OR (MIOPEN_FLAVOUR STREQUAL HIP AND NOT name MATCHES "${short_with_hip}"))
        set_tests_properties(${name} PROPERTIES LABELS long)
    endif()
    # A kernel that does not build gives way to another, whose right result would hide it.
    if(name MATCHES "^(attention|convolution|fusion|find_solutions|driver)")
        set_tests_properties(${name} PROPERTIES FAIL_REGULAR_EXPRESSION "does not (build|run), and")
    endif()
endfunction()
