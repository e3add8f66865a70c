// A small convolutional network. All of its arithmetic is MIOpen's.
#pragma once

#include <miopen/miopen.h>

void network_create(miopenHandle_t on, int batch);
void network_destroy(void);

// From a batch of images to the probability of each class for each of them.
void network_forward(const float *images, bool training, float *probabilities);
// One step of gradient descent towards `targets`, after a forward pass in training.
void network_learn(const float *targets, float rate);
