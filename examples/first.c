// A first program: it sums each 2 x 2 window of a 3 x 3 image, by one convolution.
#include <miopen/miopen.h>
#include <miopen/miopen_ext.h>
#include <stdio.h>
#include <stdlib.h>

// The library has already logged the cause on stderr.
static void check(miopenStatus_t status) {
    if (status != miopenStatusSuccess) exit(1);
}

// A tensor is a descriptor and device memory. miopenExtAllocate is a convenience: your own buffers do as well.
static void *upload(miopenHandle_t handle, const float *values, size_t bytes) {
    void *memory;
    check(miopenExtAllocate(handle, bytes, &memory));
    check(miopenExtWrite(handle, memory, 0, bytes, values));
    return memory;
}

static miopenTensorDescriptor_t image(int height, int width) {
    miopenTensorDescriptor_t descriptor;
    check(miopenCreateTensorDescriptor(&descriptor));
    check(miopenSet4dTensorDescriptor(descriptor, miopenFloat, 1, 1, height, width));
    return descriptor;
}

int main(void) {
    float x[9] = {1, 2, 3, 4, 5, 6, 7, 8, 9}, w[4] = {1, 1, 1, 1}, y[4] = {0};
    miopenHandle_t handle;
    check(miopenCreate(&handle));
    miopenTensorDescriptor_t xDesc = image(3, 3), wDesc = image(2, 2), yDesc = image(2, 2);
    void *xMem = upload(handle, x, sizeof x), *wMem = upload(handle, w, sizeof w), *yMem = upload(handle, y, sizeof y);

    miopenConvolutionDescriptor_t convolution;  // with no padding, and a stride of 1
    check(miopenCreateConvolutionDescriptor(&convolution));
    const float alpha = 1, beta = 0;  // y = alpha * result + beta * y
    check(miopenConvolutionForward(handle, &alpha, xDesc, xMem, wDesc, wMem, convolution,
                                   miopenConvolutionFwdAlgoImplicitGEMM, &beta, yDesc, yMem, NULL, 0));
    check(miopenExtRead(handle, yMem, 0, sizeof y, y));  // waits for the convolution
    printf("%g %g\n%g %g\n", y[0], y[1], y[2], y[3]);

    miopenDestroyConvolutionDescriptor(convolution);
    miopenDestroyTensorDescriptor(xDesc), miopenDestroyTensorDescriptor(wDesc), miopenDestroyTensorDescriptor(yDesc);
    miopenExtFree(handle, xMem), miopenExtFree(handle, wMem), miopenExtFree(handle, yMem);
    miopenDestroy(handle);
    return y[0] == 12 && y[1] == 16 && y[2] == 24 && y[3] == 28 ? 0 : 1;
}
