# Reads what MIOPEN_ENABLE_LOGGING wrote, and names each parameter that a call which succeeded has no line for.
# A failed call stops at its first bad argument; its error follows the closing brace.
function settle(i, name) {
    for (i in parameters) {
        name = parameters[i]
        sub(/.*[ *]/, "", name)
        if (!(name in seen)) missing[call ": " name] = 1
    }
}
sub(/^MIOpen\((OpenCL|HIP)\): miopenStatus_t /, "") {
    settle()
    split($0, parts, /[()]/)
    call = parts[1]
    split(parts[2], parameters, ", ")
    delete seen
}
/^MIOpen\((OpenCL|HIP)\): \t/ { seen[$2] = 1 }
/^MIOpen Error: / { delete parameters }
END {
    settle()
    for (name in missing) print name
}
