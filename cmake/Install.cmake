install(TARGETS MIOpen EXPORT miopen-targets)
install(DIRECTORY include/ TYPE INCLUDE)
