// Contexts and queues as a caller would make them, and a way to hold their work back.
#pragma once

#include "check.h"

cl_context context_of(cl_command_queue on);
cl_device_id device_of(cl_command_queue on);

cl_context context_make(cl_device_id device);
// A null `owner` means a new context. The queue comes with a reference to its context, which queue_release drops too.
cl_command_queue queue_make(cl_context owner, cl_command_queue_properties properties);
void queue_release(cl_command_queue made);

// A gate is an event that ends at gate_open; nothing enqueued after gate_close starts before that. A call that waits
// for a closed gate ends the program after a minute.
cl_event gate_make(cl_context owner);
cl_event gate_close(cl_command_queue on);
void gate_open(cl_event gate);

// Polls until the condition holds, for what another thread does in its own time, and gives up after a minute.
#define EVENTUALLY(condition)                                                       \
    ({                                                                              \
        for (int tries = 0; tries < 6000 && !(condition); tries++) pause_briefly(); \
        (condition);                                                                \
    })
void pause_briefly(void);
