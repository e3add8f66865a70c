#include "queues.h"

#include <unistd.h>

cl_context context_of(cl_command_queue on) {
    cl_context found;
    REQUIRE_CL(clGetCommandQueueInfo(on, CL_QUEUE_CONTEXT, sizeof found, &found, NULL));
    return found;
}

cl_device_id device_of(cl_command_queue on) {
    cl_device_id found;
    REQUIRE_CL(clGetCommandQueueInfo(on, CL_QUEUE_DEVICE, sizeof found, &found, NULL));
    return found;
}

cl_context context_make(cl_device_id device) {
    cl_int code;
    cl_context made = clCreateContext(NULL, 1, &device, NULL, NULL, &code);
    REQUIRE_CL(code);
    return made;
}

cl_command_queue queue_make(cl_context owner, cl_command_queue_properties properties) {
    cl_context used = owner ? owner : context_make(device_of(queue));
    cl_device_id device;
    cl_int code;
    REQUIRE_CL(clGetContextInfo(used, CL_CONTEXT_DEVICES, sizeof device, &device, NULL));
    cl_command_queue made = clCreateCommandQueue(used, device, properties, &code);
    REQUIRE_CL(code);
    if (owner) REQUIRE_CL(clRetainContext(owner));
    return made;
}

void queue_release(cl_command_queue made) {
    cl_context owner = context_of(made);
    REQUIRE_CL(clReleaseCommandQueue(made));
    REQUIRE_CL(clReleaseContext(owner));
}

cl_event gate_make(cl_context owner) {
    cl_int code;
    cl_event gate = clCreateUserEvent(owner, &code);
    REQUIRE_CL(code);
    alarm(60);
    return gate;
}

cl_event gate_close(cl_command_queue on) {
    cl_event gate = gate_make(context_of(on));
    REQUIRE_CL(clEnqueueBarrierWithWaitList(on, 1, &gate, NULL));
    return gate;
}

void gate_open(cl_event gate) {
    alarm(0);
    REQUIRE_CL(clSetUserEventStatus(gate, CL_COMPLETE));
    REQUIRE_CL(clReleaseEvent(gate));
}

void pause_briefly(void) { usleep(10000); }
