// What a caller does with CUDA or HIP, through whichever of them the library has loaded.
#pragma once

#include "check.h"

typedef miopenAcceleratorQueue_t Stream;

// A function of the runtime, by its name in CUDA and in HIP. A failure of the call ends the program.
#define GPU(cuda, hip, ...) require_gpu(((int (*)())gpu_function(cuda, hip))(__VA_ARGS__), cuda, __LINE__)
void *gpu_function(const char *cuda, const char *hip);
void require_gpu(int code, const char *name, int line);
bool is_nvidia(void);
// False under the stand-in for AMD's runtime, which checks launches and runs none.
bool gpu_computes(void);

// It does not wait for the default stream, and is destroyed by stream_destroy.
Stream stream_make(void);
void stream_destroy(Stream stream);

// Nothing that is enqueued after gate_close starts before gate_open. A call that waits ends the program after a minute.
typedef struct Gate Gate;
Gate *gate_close(Stream stream);
void gate_open(Gate *gate);

void capture_begin(Stream stream);
// Gives the graph in its executable form.
void *capture_end(Stream stream);
void graph_launch(void *graph, Stream stream);
void graph_destroy(void *graph);
