// Lets an earlier kernel cancel a launch, so that a plan can branch on the data with no wait on the host.
// `name` is a BUFFER_OFFSET that holds an int, or is null.
#define RETURN_IF_SET(name) \
    if (name##_buffer && *AT(int, name)) return
