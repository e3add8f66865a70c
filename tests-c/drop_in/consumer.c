/* A program written for MIOpen, in C99 and C++11 alike: a ReLU on four numbers. It exits with 0 if they are right. */
#define CL_TARGET_OPENCL_VERSION 120
#include <miopen/miopen.h>
#include <miopen/miopen_ext.h>
#include <stdio.h>
#include <string.h>

#ifdef LOAD_AT_RUN_TIME
#include <dlfcn.h>
static void *library;
#define FUNCTION(name) (__extension__(__typeof__(&name)) dlsym(library, #name))
#else
#define FUNCTION(name) name
#endif

#define CALL(name, ...) \
    if (FUNCTION(name)(__VA_ARGS__) != miopenStatusSuccess) return printf(#name " failed\n"), 1

static int relu(void) {
    float values[] = {-2, 3, 0, 5}, one = 1, zero = 0;
    const float want[] = {0, 3, 0, 5};
    miopenHandle_t handle;
    miopenAcceleratorQueue_t queue;
    miopenTensorDescriptor_t tensor;
    miopenActivationDescriptor_t activation;
    CALL(miopenCreate, &handle);
    CALL(miopenGetStream, handle, &queue);
    CALL(miopenCreateTensorDescriptor, &tensor);
    CALL(miopenSet4dTensorDescriptor, tensor, miopenFloat, 1, 1, 2, 2);
    CALL(miopenCreateActivationDescriptor, &activation);
    CALL(miopenSetActivationDescriptor, activation, miopenActivationRELU, 0, 0, 0);
#if MIOPEN_BACKEND_OPENCL
    cl_context context;
    clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof context, &context, NULL);
    cl_mem data = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof values, values, NULL);
    CALL(miopenActivationForward, handle, activation, &one, tensor, data, &zero, tensor, data);
    clEnqueueReadBuffer(queue, data, CL_TRUE, 0, sizeof values, values, 0, NULL, NULL);
    clReleaseMemObject(data);
#else
    void *data;
    CALL(miopenExtAllocate, handle, sizeof values, &data);
    CALL(miopenExtWrite, handle, data, 0, sizeof values, values);
    CALL(miopenActivationForward, handle, activation, &one, tensor, data, &zero, tensor, data);
    CALL(miopenExtRead, handle, data, 0, sizeof values, values);
    CALL(miopenExtFree, handle, data);
#endif
    CALL(miopenDestroyActivationDescriptor, activation);
    CALL(miopenDestroyTensorDescriptor, tensor);
    CALL(miopenDestroy, handle);
    return memcmp(values, want, sizeof want) ? printf("wrong results\n"), 1 : 0;
}

int main(void) {
#ifdef LOAD_AT_RUN_TIME
    for (int round = 0; round < 3; round++) {
        library = dlopen("libMIOpen.so.1", RTLD_NOW | RTLD_LOCAL);
        if (!library) return printf("%s\n", dlerror()), 1;
        if (relu() || dlclose(library)) return 1;
    }
    return 0;
#else
    return relu();
#endif
}
