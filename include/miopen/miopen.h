/* The C interface of miopen-rs. Generated from src/capi by cbindgen: do not edit.
 *
 * Unless a function says otherwise:
 * - A `void *` that follows a descriptor, or that is a workspace, is device memory: a cl_mem of the handle's context
 *   in the OpenCL flavour, and a device pointer in the HIP flavour.
 * - alpha and beta each point to a float in host memory. With a beta of 0, the output is not read.
 * - dx is the gradient of x, and so on. Lengths are in N, C, [D,] H, W order, and strides count elements.
 * - A call queues its work and returns. After a failure, nothing has changed. */

#ifndef MIOPEN_GUARD_MIOPEN_H_
#define MIOPEN_GUARD_MIOPEN_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <miopen/config.h>
#include <miopen/export.h>

#if MIOPEN_BACKEND_OPENCL
#ifndef CL_USE_DEPRECATED_OPENCL_1_2_APIS
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#endif
#include <CL/cl.h>
/* The queue on which a handle's work is enqueued. */
typedef cl_command_queue miopenAcceleratorQueue_t;
#else
#include <miopen/stream.h>
#endif

/* miopenReduceTensor and its descriptor are there. */
#define MIOPEN_API_VERSION_REDUCE_TENSOR 1

#define miopenConvolutionFindModeDefault miopenConvolutionFindModeDynamicHybrid

/* Declares an empty struct, and name_t as a pointer to it. */
#define MIOPEN_DECLARE_OBJECT(name) struct name {}; typedef struct name *name##_t;

/* As in MIOpen, a few enumerators need all 32 bits. */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wpedantic"

/**
 * The result of a call. After a failure, `miopenExtGetLastError` and a line on stderr name the cause.
 *
 * An output or a workspace that shares a byte with another argument gives `miopenStatusBadParm`, unless the function
 * says that the one may be the other. Both must then start at the same byte, and have the same strides.
 */
typedef enum {
  miopenStatusSuccess = 0,
  miopenStatusNotInitialized = 1,
  miopenStatusInvalidValue = 2,
  miopenStatusBadParm = 3,
  miopenStatusAllocFailed = 4,
  miopenStatusInternalError = 5,
  miopenStatusNotImplemented = 6,
  miopenStatusUnknownError = 7,
  miopenStatusUnsupportedOp = 8,
  miopenStatusGpuOperationsSkipped = 9,
  miopenStatusVersionMismatch = 10,
} miopenStatus_t;

/**
 * What an activation computes from x. NaN gives NaN in every mode, and the gradient at NaN is PyTorch's.
 */
typedef enum {
  /**
   * x
   */
  miopenActivationPASTHRU = 0,
  /**
   * 1 / (1 + exp(-x))
   */
  miopenActivationLOGISTIC = 1,
  /**
   * b * tanh(a * x)
   */
  miopenActivationTANH = 2,
  /**
   * max(x, 0)
   */
  miopenActivationRELU = 3,
  /**
   * log(1 + exp(x))
   */
  miopenActivationSOFTRELU = 4,
  /**
   * abs(x)
   */
  miopenActivationABS = 5,
  /**
   * pow(a + b * x, g), and 0 where the base is not positive
   */
  miopenActivationPOWER = 6,
  /**
   * min(a, max(x, 0))
   */
  miopenActivationCLIPPEDRELU = 7,
  /**
   * x if it is positive, else a * x
   */
  miopenActivationLEAKYRELU = 8,
  /**
   * x if it is positive, else a * (exp(x) - 1)
   */
  miopenActivationELU = 9,
  /**
   * max(a, min(b, x))
   */
  miopenActivationCLAMP = 10,
  /**
   * x * (1 + erf(x / sqrt(2))) / 2. MIOpen lacks this and those that follow.
   */
  miopenExtActivationGELU = 100,
  /**
   * x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3))) / 2
   */
  miopenExtActivationGELUTANH = 101,
  /**
   * x / (1 + exp(-x))
   */
  miopenExtActivationSILU = 102,
  /**
   * x * min(max(x + 3, 0), 6) / 6
   */
  miopenExtActivationHARDSWISH = 103,
} miopenActivationMode_t;

/**
 * Which values share a mean and a variance.
 */
typedef enum {
  /**
   * Those at one position of each image: parameters are 1 x C x [D x] H x W.
   */
  miopenBNPerActivation = 0,
  /**
   * All those of a channel: parameters are 1 x C x [1 x] 1 x 1.
   */
  miopenBNSpatial = 1,
} miopenBatchNormMode_t;

/**
 * Ordinary or transposed.
 */
typedef enum {
  /**
   * Cross-correlation, with weights of lengths K, C / groups, ...
   */
  miopenConvolution = 0,
  /**
   * Its adjoint, with weights of lengths C, K / groups, ...
   */
  miopenTranspose = 1,
  /**
   * The same as `miopenConvolution`; set the group count apart.
   */
  miopenGroupConv = 2,
  /**
   * The same as `miopenConvolution`; set the group count apart.
   */
  miopenDepthwise = 3,
} miopenConvolutionMode_t;

/**
 * The attributes of a convolution.
 */
typedef enum {
  /**
   * -1 (the default), 0 or 1. It is stored, and changes nothing.
   */
  MIOPEN_CONVOLUTION_ATTRIB_FP16_ALT_IMPL = 0,
  /**
   * 1 pins the cost model's choice of solver, whatever Find has timed. The default is 0.
   */
  MIOPEN_CONVOLUTION_ATTRIB_DETERMINISTIC = 1,
  /**
   * 0 or 1 (the default). It is stored, and changes nothing.
   */
  MIOPEN_CONVOLUTION_ATTRIB_FP8_ROUNDING_MODE = 2,
} miopenConvolutionAttrib_t;

/**
 * How much a Find times. The values are those of `MIOPEN_FIND_MODE`, which gives the default.
 */
typedef enum {
  /**
   * Times every candidate, whatever is stored.
   */
  miopenConvolutionFindModeNormal = 1,
  /**
   * Uses a stored result, else an estimate.
   */
  miopenConvolutionFindModeFast = 2,
  /**
   * Uses a stored result, else times the likeliest candidates.
   */
  miopenConvolutionFindModeHybrid = 3,
  /**
   * The same as Normal.
   */
  miopenConvolutionFindModeReserved_4 = 4,
  /**
   * This and the next two are the same as Hybrid.
   */
  miopenConvolutionFindModeDynamicHybrid = 5,
  miopenConvolutionFindModeTrustVerify = 6,
  miopenConvolutionFindModeTrustVerifyFull = 7,
} miopenConvolutionFindMode_t;

/**
 * The values of `MIOPEN_FIND_ENFORCE`.
 */
typedef enum {
  /**
   * The setting decides.
   */
  miopenTuningPolicyNone = 1,
  /**
   * A search that is asked for ignores stored tuning.
   */
  miopenTuningPolicyDbUpdate = 2,
  /**
   * Every Find searches, unless that has been done.
   */
  miopenTuningPolicySearch = 3,
  /**
   * Every Find searches.
   */
  miopenTuningPolicySearchDbUpdate = 4,
  /**
   * Find drops the problem's stored tuning, and does not search.
   */
  miopenTuningPolicyDbClean = 5,
} miopenTuningPolicy_t;

/**
 * A hint for the forward pass.
 * Any value gives the right result; one that Find has reported for the problem selects that algorithm.
 */
typedef enum {
  miopenConvolutionFwdAlgoGEMM = 0,
  miopenConvolutionFwdAlgoDirect = 1,
  miopenConvolutionFwdAlgoFFT = 2,
  miopenConvolutionFwdAlgoWinograd = 3,
  miopenConvolutionFwdAlgoImplicitGEMM = 5,
  miopenConvolutionFwdAlgoStaticCompiledGEMM = 6,
} miopenConvFwdAlgorithm_t;

/**
 * The family to which a solver belongs.
 */
typedef enum {
  miopenConvolutionAlgoGEMM = 0,
  miopenConvolutionAlgoDirect = 1,
  miopenConvolutionAlgoFFT = 2,
  miopenConvolutionAlgoWinograd = 3,
  miopenConvolutionAlgoImplicitGEMM = 5,
  miopenConvolutionAlgoStaticCompiledGEMM = 6,
} miopenConvAlgorithm_t;

/**
 * A hint for the gradient of the data, like `miopenConvFwdAlgorithm_t`.
 */
typedef enum {
  miopenConvolutionBwdDataAlgoGEMM = 0,
  miopenConvolutionBwdDataAlgoDirect = 1,
  miopenConvolutionBwdDataAlgoFFT = 2,
  miopenConvolutionBwdDataAlgoWinograd = 3,
  miopenTransposeBwdDataAlgoGEMM = 4,
  miopenConvolutionBwdDataAlgoImplicitGEMM = 5,
} miopenConvBwdDataAlgorithm_t;

/**
 * A hint for the gradient of the weights, like `miopenConvFwdAlgorithm_t`.
 */
typedef enum {
  miopenConvolutionBwdWeightsAlgoGEMM = 0,
  miopenConvolutionBwdWeightsAlgoDirect = 1,
  miopenConvolutionBwdWeightsAlgoWinograd = 3,
  miopenConvolutionBwdWeightsAlgoImplicitGEMM = 5,
} miopenConvBwdWeightsAlgorithm_t;

/**
 * The type of a tensor's elements.
 */
typedef enum {
  miopenHalf = 0,
  miopenFloat = 1,
  miopenInt32 = 2,
  miopenInt8 = 3,
  miopenInt8x4 = 4,
  miopenBFloat16 = 5,
  miopenDouble = 6,
  /**
   * The two 8-bit float types give `miopenStatusNotImplemented`.
   */
  miopenFloat8_fnuz = 7,
  miopenBFloat8_fnuz = 8,
  /**
   * For indices and labels.
   */
  miopenInt64 = 9,
} miopenDataType_t;

/**
 * How the loss is computed.
 */
typedef enum {
  MIOPEN_CTC_LOSS_ALGO_DETERMINISTIC = 0,
} miopenCTCLossAlgo_t;

/**
 * The random generator.
 */
typedef enum {
  MIOPEN_RNG_PSEUDO_XORWOW = 0,
} miopenRNGType_t;

/**
 * What softmax computes. m is the largest x of the group.
 */
typedef enum {
  /**
   * The same as MIOPEN_SOFTMAX_ACCURATE.
   */
  MIOPEN_SOFTMAX_FAST = 0,
  /**
   * exp(x - m) / sum(exp(x - m))
   */
  MIOPEN_SOFTMAX_ACCURATE = 1,
  /**
   * x - m - log(sum(exp(x - m)))
   */
  MIOPEN_SOFTMAX_LOG = 2,
} miopenSoftmaxAlgorithm_t;

/**
 * Which values form a group.
 */
typedef enum {
  /**
   * All those of an image.
   */
  MIOPEN_SOFTMAX_MODE_INSTANCE = 0,
  /**
   * The channels at one position of an image.
   */
  MIOPEN_SOFTMAX_MODE_CHANNEL = 1,
} miopenSoftmaxMode_t;

/**
 * What `miopenFindSolutions` sorts by, least first.
 */
typedef enum {
  miopenFindResultsOrderByTime = 0,
  miopenFindResultsOrderByWorkspaceSize = 1,
} miopenFindResultsOrder_t;

/**
 * A convolution's tensors go by their parts in the forward pass, whatever the direction and the mode. From
 * miopenTensorArgumentIsScalar on, a buffer is a value in host memory: a miopenMhaMask_t, or else a double.
 */
typedef enum {
  miopenTensorArgumentIdInvalid = 0,
  miopenTensorConvolutionX = 1,
  miopenTensorConvolutionW = 2,
  miopenTensorConvolutionY = 3,
  miopenTensorMhaK = 4,
  miopenTensorMhaQ = 5,
  miopenTensorMhaV = 6,
  miopenTensorMhaDescaleK = 7,
  miopenTensorMhaDescaleQ = 8,
  miopenTensorMhaDescaleV = 9,
  miopenTensorMhaDescaleS = 10,
  miopenTensorMhaScaleS = 11,
  miopenTensorMhaScaleO = 12,
  miopenTensorMhaDropoutProbability = 13,
  miopenTensorMhaDropoutSeed = 14,
  miopenTensorMhaDropoutOffset = 15,
  miopenTensorMhaO = 16,
  miopenTensorMhaAmaxO = 17,
  miopenTensorMhaAmaxS = 18,
  miopenTensorMhaM = 19,
  miopenTensorMhaZInv = 20,
  miopenTensorMhaDO = 21,
  miopenTensorMhaDescaleO = 22,
  miopenTensorMhaDescaleDO = 23,
  miopenTensorMhaDescaleDS = 24,
  miopenTensorMhaScaleDS = 25,
  miopenTensorMhaScaleDQ = 26,
  miopenTensorMhaScaleDK = 27,
  miopenTensorMhaScaleDV = 28,
  miopenTensorMhaDQ = 29,
  miopenTensorMhaDK = 30,
  miopenTensorMhaDV = 31,
  miopenTensorMhaAmaxDQ = 32,
  miopenTensorMhaAmaxDK = 33,
  miopenTensorMhaAmaxDV = 34,
  miopenTensorMhaAmaxDS = 35,
  miopenTensorMhaBias = 36,
  miopenTensorActivationX = 37,
  miopenTensorActivationY = 38,
  miopenTensorActivationDX = 39,
  miopenTensorActivationDY = 40,
  miopenTensorBiasX = 41,
  miopenTensorBiasY = 42,
  miopenTensorBias = 43,
  miopenTensorSoftmaxX = 44,
  miopenTensorSoftmaxY = 45,
  miopenTensorSoftmaxDX = 46,
  miopenTensorSoftmaxDY = 47,
  miopenTensorBatchnormX = 48,
  miopenTensorBatchnormY = 49,
  miopenTensorBatchnormRunningMean = 50,
  miopenTensorBatchnormRunningVariance = 51,
  miopenTensorBatchnormSavedMean = 52,
  miopenTensorBatchnormSavedVariance = 53,
  miopenTensorBatchnormScale = 54,
  miopenTensorBatchnormScaleDiff = 55,
  miopenTensorBatchnormEstimatedMean = 56,
  miopenTensorBatchnormEstimatedVariance = 57,
  miopenTensorBatchnormBias = 58,
  miopenTensorBatchnormBiasDiff = 59,
  miopenTensorBatchnormDX = 60,
  miopenTensorBatchnormDY = 61,
  miopenTensorArgumentIsScalar = 2147483648,
  miopenTensorMhaMask = 2147483649,
  miopenScalarBatchnormExpAvgFactor = 2147483650,
  miopenScalarBatchnormEpsilon = 2147483651,
} miopenTensorArgumentId_t;

/**
 * Only a convolution has BackwardWeights, and only a batch norm has Inference.
 */
typedef enum {
  miopenProblemDirectionForward = 0,
  miopenProblemDirectionBackward = 1,
  miopenProblemDirectionBackwardWeights = 2,
  miopenProblemDirectionInference = 4,
} miopenProblemDirection_t;

/**
 * Only a vertical plan compiles.
 */
typedef enum {
  miopenVerticalFusion = 0,
  miopenHorizontalFusion = 1,
} miopenFusionDirection_t;

/**
 * With SUM and MEAN, the output is one element.
 */
typedef enum {
  MIOPEN_LOSS_REDUCTION_NONE = 0,
  MIOPEN_LOSS_REDUCTION_SUM = 1,
  MIOPEN_LOSS_REDUCTION_MEAN = 2,
} miopenLossReductionMode_t;

/**
 * Where the window lies.
 */
typedef enum {
  /**
   * n x n positions of one channel.
   */
  miopenLRNWithinChannel = 0,
  /**
   * n channels at one position.
   */
  miopenLRNCrossChannel = 1,
} miopenLRNMode_t;

/**
 * Whether a norm has parameters. Despite their names, the ELEMENTWISE_AFFINE modes have none: a weight of 1 and a
 * bias of 0. The FUSED_ADD pair is for `miopenAddLayerNormForward`, and the T5 pair for the RMS norm.
 */
typedef enum {
  MIOPEN_ELEMENTWISE_AFFINE = 0,
  MIOPEN_WEIGHT_BIAS = 1,
  MIOPEN_ELEMENTWISE_AFFINE_FUSED_ADD = 2,
  MIOPEN_WEIGHT_BIAS_FUSED_ADD = 3,
  MIOPEN_ELEMENTWISE_AFFINE_T5 = 4,
  MIOPEN_WEIGHT_BIAS_T5 = 5,
} miopenNormMode_t;

/**
 * The integer type of the indices that max pooling saves.
 */
typedef enum {
  miopenIndexUint8 = 0,
  miopenIndexUint16 = 1,
  miopenIndexUint32 = 2,
  miopenIndexUint64 = 3,
} miopenIndexType_t;

/**
 * What those indices count in.
 */
typedef enum {
  /**
   * The window, padding included, in row-major order.
   */
  miopenPoolingWorkspaceIndexMask = 0,
  /**
   * One channel of the input, in row-major order.
   */
  miopenPoolingWorkspaceIndexImage = 1,
} miopenPoolingWorkspaceIndexMode_t;

/**
 * What pooling makes of a window.
 */
typedef enum {
  /**
   * The largest element, or NaN if there is one. The index is that of the first largest, or of the last NaN.
   * A window that lies wholly in the padding gives the lowest finite value.
   */
  miopenPoolingMax = 0,
  /**
   * The mean of the elements inside the tensor.
   */
  miopenPoolingAverage = 1,
  /**
   * The mean over the whole window, with zeros outside the tensor.
   */
  miopenPoolingAverageInclusive = 2,
} miopenPoolingMode_t;

/**
 * What a reduction computes from the elements x behind each result.
 */
typedef enum {
  /**
   * The sum.
   */
  MIOPEN_REDUCE_TENSOR_ADD = 0,
  /**
   * The product.
   */
  MIOPEN_REDUCE_TENSOR_MUL = 1,
  /**
   * The smallest.
   */
  MIOPEN_REDUCE_TENSOR_MIN = 2,
  /**
   * The largest.
   */
  MIOPEN_REDUCE_TENSOR_MAX = 3,
  /**
   * The largest abs(x).
   */
  MIOPEN_REDUCE_TENSOR_AMAX = 4,
  /**
   * The mean.
   */
  MIOPEN_REDUCE_TENSOR_AVG = 5,
  /**
   * The sum of abs(x).
   */
  MIOPEN_REDUCE_TENSOR_NORM1 = 6,
  /**
   * The root of the sum of squares.
   */
  MIOPEN_REDUCE_TENSOR_NORM2 = 7,
} miopenReduceTensorOp_t;

/**
 * What MIN, MAX and AMAX make of NaN. The other reductions always give NaN.
 */
typedef enum {
  /**
   * They skip it.
   */
  MIOPEN_NOT_PROPAGATE_NAN = 0,
  /**
   * They give NaN, and the index of the last one.
   */
  MIOPEN_PROPAGATE_NAN = 1,
} miopenNanPropagation_t;

/**
 * Whether MIN, MAX and AMAX also say where they found each result.
 */
typedef enum {
  MIOPEN_REDUCE_TENSOR_NO_INDICES = 0,
  /**
   * The row-major position within the reduced axes; the lowest, if several tie.
   */
  MIOPEN_REDUCE_TENSOR_FLATTENED_INDICES = 1,
} miopenReduceTensorIndices_t;

/**
 * The size of a reduction's indices. Only 32 bits can be produced.
 */
typedef enum {
  MIOPEN_32BIT_INDICES = 0,
  MIOPEN_64BIT_INDICES = 1,
  MIOPEN_16BIT_INDICES = 2,
  MIOPEN_8BIT_INDICES = 3,
} miopenIndicesType_t;

/**
 * What `miopenReduceCalculationForward` computes.
 */
typedef enum {
  MIOPEN_REDUCE_CALCULATION_PROD = 1,
  MIOPEN_REDUCE_CALCULATION_SUM = 2,
} miopenReduceCalculationOp_t;

/**
 * As in MIOpen, each does the opposite of what its name suggests.
 */
typedef enum {
  /**
   * A NaN makes the result NaN.
   */
  MIOPEN_REDUCE_CALCULATION_NOT_PROPAGATE_NAN = 0,
  /**
   * A NaN counts as 0 in a sum, and as 1 in a product.
   */
  MIOPEN_REDUCE_CALCULATION_PROPAGATE_NAN = 1,
} miopenReduceCalculationNanPropagation_t;

/**
 * The ARG forms write only the indices.
 */
typedef enum {
  MIOPEN_REDUCE_EXTREME_ARGMIN = 1,
  MIOPEN_REDUCE_EXTREME_ARGMAX = 2,
  MIOPEN_REDUCE_EXTREME_MIN = 3,
  MIOPEN_REDUCE_EXTREME_MAX = 4,
} miopenReduceExtremeOp_t;

/**
 * The cell. Each gate has an input term a = W x + bW and a recurrent term u = R h + bR; s is the logistic function.
 */
typedef enum {
  /**
   * h = max(a + u, 0)
   */
  miopenRNNRELU = 0,
  /**
   * h = tanh(a + u)
   */
  miopenRNNTANH = 1,
  /**
   * Gates i, f, o = s(a + u) and g = tanh(a + u), in this order; c = f c + i g; h = o tanh(c)
   */
  miopenLSTM = 2,
  /**
   * Gates z, r = s(a + u) and n = tanh(a + r u), in this order; h = (1 - z) n + z h
   */
  miopenGRU = 3,
} miopenRNNMode_t;

/**
 * All values give the same results.
 */
typedef enum {
  miopenRNNdefault = 0,
  miopenRNNfundamental = 1,
  miopenRNNroundedDynamic = 2,
} miopenRNNAlgo_t;

/**
 * How the first layer takes its input.
 */
typedef enum {
  /**
   * a = W x + bW
   */
  miopenRNNlinear = 0,
  /**
   * a = x + bW, so x is as wide as the hidden size
   */
  miopenRNNskip = 1,
} miopenRNNInputMode_t;

/**
 * With both directions, a row of a layer's output has the forward half first.
 */
typedef enum {
  miopenRNNunidirection = 0,
  miopenRNNbidirection = 1,
} miopenRNNDirectionMode_t;

/**
 * Whether the gates have the biases bW and bR.
 */
typedef enum {
  miopenRNNNoBias = 0,
  miopenRNNwithBias = 1,
} miopenRNNBiasMode_t;

/**
 * How x and y lie in the calls that take a descriptor for each time step.
 */
typedef enum {
  /**
   * The steps lie back to back.
   */
  miopenRNNIONotPadded = 0,
  /**
   * Every step takes the room of the first, which is packed. An output has zeros in the gaps.
   */
  miopenRNNIOWithPadding = 1,
} miopenRNNPaddingMode_t;

/**
 * How the sequences lie.
 */
typedef enum {
  miopenRNNDataUnknownLayout = 0,
  /**
   * Step after step, each with only the sequences that are that long. The longest comes first.
   */
  miopenRNNDataSeqMajorNotPadded = 1,
  /**
   * Steps x batch x width, in any order of length.
   */
  miopenRNNDataSeqMajorPadded = 2,
  /**
   * Batch x steps x width, in any order of length.
   */
  miopenRNNDataBatchMajorPadded = 3,
} miopenRNNBaseLayout_t;

/**
 * Training applies dropout, and fills the reserve space.
 */
typedef enum {
  miopenRNNTraining = 0,
  miopenRNNInference = 1,
} miopenRNNFWDMode_t;

/**
 * The order of a tensor's axes in memory, slowest first.
 */
typedef enum {
  miopenTensorNCHW = 0,
  miopenTensorNHWC = 1,
  miopenTensorCHWN = 2,
  miopenTensorNCHWc4 = 3,
  miopenTensorNCHWc8 = 4,
  miopenTensorCHWNc4 = 5,
  miopenTensorCHWNc8 = 6,
  miopenTensorNCDHW = 7,
  miopenTensorNDHWC = 8,
} miopenTensorLayout_t;

/**
 * How `miopenOpTensor` combines two elements. NaN on either side gives NaN.
 */
typedef enum {
  miopenTensorOpAdd = 0,
  miopenTensorOpMul = 1,
  miopenTensorOpMin = 2,
  miopenTensorOpMax = 3,
} miopenTensorOp_t;

/**
 * No function takes this: programs use it to work out their own padding.
 */
typedef enum {
  miopenPaddingDefault = 0,
  miopenPaddingSame = 1,
  miopenPaddingValid = 2,
} miopenPaddingMode_t;

/**
 * What miopenTensorMhaMask points to.
 */
typedef enum {
  miopenMhaMaskNone = 0,
  /**
   * Query i sees keys 0 to i.
   */
  miopenMhaMaskCausal = 1,
} miopenMhaMask_t;

/**
 * No function takes this.
 */
typedef enum {
  miopenRNNAlgoGEMM = 0,
} miopenRNNGEMMalgoMode_t;

/**
 * An activation function and its parameters a, b and g.
 */
typedef struct miopenActivationDescriptor *miopenActivationDescriptor_t;

/**
 * A device, a queue, and the kernels built for them. Threads may share one: their calls take turns. In a process
 * that was forked after its parent made a handle, calls that need a device give `miopenStatusNotInitialized`.
 */
typedef struct miopenHandle *miopenHandle_t;

/**
 * A tensor's type, lengths and strides. Strides count elements; the rank is from 1 to 8.
 */
typedef struct miopenTensorDescriptor *miopenTensorDescriptor_t;

/**
 * A convolution's mode, padding, strides, dilations, groups and attributes.
 */
typedef struct miopenConvolutionDescriptor *miopenConvolutionDescriptor_t;

/**
 * One result of a Find: an algorithm, its time in milliseconds, and its workspace in bytes.
 */
typedef struct {
  __extension__ union { miopenConvFwdAlgorithm_t fwd_algo; miopenConvBwdWeightsAlgorithm_t bwd_weights_algo; miopenConvBwdDataAlgorithm_t bwd_data_algo; } ;
  float time;
  size_t memory;
} miopenConvAlgoPerf_t;

/**
 * A solver that takes a problem.
 */
typedef struct {
  /**
   * In milliseconds: what Find has measured, or else an estimate.
   */
  float time;
  size_t workspace_size;
  /**
   * The same in every process and release.
   */
  uint64_t solution_id;
  miopenConvAlgorithm_t algorithm;
} miopenConvSolution_t;

/**
 * Which class is the blank, and whether the inputs are raw scores.
 */
typedef struct miopenCTCLossDescriptor *miopenCTCLossDescriptor_t;

/**
 * A dropout rate, and the random generator that masks are drawn from.
 */
typedef struct miopenDropoutDescriptor *miopenDropoutDescriptor_t;

/**
 * The scale of attention's scores. MIOpen has no call that frees one.
 */
typedef struct miopenMhaDescriptor *miopenMhaDescriptor_t;

/**
 * The arguments of `miopenSoftmaxForward_V2` that are no tensors. MIOpen has no call that frees one.
 */
typedef struct miopenSoftmaxDescriptor *miopenSoftmaxDescriptor_t;

/**
 * How `miopenFindSolutions` searches, and what it may borrow.
 */
typedef struct miopenFindOptions *miopenFindOptions_t;

/**
 * An operator, a direction and tensor descriptors; or several of those, fused.
 */
typedef struct miopenProblem *miopenProblem_t;

/**
 * A problem with one way to compute it. It belongs to no handle.
 */
typedef struct miopenSolution *miopenSolution_t;

/**
 * One tensor of `miopenRunSolution`.
 */
typedef struct {
  miopenTensorArgumentId_t id;
  /**
   * Points to the buffer's descriptor, or is null for the problem's own.
   */
  miopenTensorDescriptor_t *descriptor;
  void *buffer;
} miopenTensorArgument_t;

/**
 * The buffers and scalars of a plan's operations. They may be set before or after compiling, and set again.
 * The alpha and beta of the `miopenSetOpArgs` calls are never read.
 */
typedef struct miopenOperatorArgs *miopenOperatorArgs_t;

/**
 * One operation. Its plan owns it.
 */
typedef struct miopenFusionOpDescriptor *miopenFusionOpDescriptor_t;

/**
 * A chain of operations, each fed by the one before, that runs with no pass over memory between them.
 */
typedef struct miopenFusionPlanDescriptor *miopenFusionPlanDescriptor_t;

/**
 * Returns device memory of at least `sizeBytes`. Anything else gives `miopenStatusAllocFailed`.
 */
typedef void *(*miopenAllocatorFunction)(void *context, size_t sizeBytes);

/**
 * Takes back device memory that no queued work of the library uses any more.
 */
typedef void (*miopenDeallocatorFunction)(void *context, void *memory);

/**
 * Describes y = x * pow(S, -B), where S = K + A * (the mean of x * x over a window, with zeros outside the tensor).
 */
typedef struct miopenLRNDescriptor *miopenLRNDescriptor_t;

/**
 * A pooling's mode, window, padding and stride, and the form of the indices that max pooling saves.
 */
typedef struct miopenPoolingDescriptor *miopenPoolingDescriptor_t;

/**
 * A reduction's operation, precision, treatment of NaN and indices.
 */
typedef struct miopenReduceTensorDescriptor *miopenReduceTensorDescriptor_t;

/**
 * A recurrent network's cell, size and type.
 */
typedef struct miopenRNNDescriptor *miopenRNNDescriptor_t;

/**
 * A batch of sequences: their layout, width and lengths.
 */
typedef struct miopenSeqTensorDescriptor *miopenSeqTensorDescriptor_t;

/**
 * No function takes this.
 */
typedef struct miopenOperatorDescriptor *miopenOperatorDescriptor_t;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * Makes a descriptor that passes x through.
 */
MIOPEN_EXPORT miopenStatus_t miopenCreateActivationDescriptor(miopenActivationDescriptor_t *activDesc);

/**
 * Sets the mode and its parameters a, b and g.
 *
 * @param activAlpha a, in the formulas of `miopenActivationMode_t`
 * @param activBeta b
 * @param activGamma g
 */
MIOPEN_EXPORT
miopenStatus_t miopenSetActivationDescriptor(miopenActivationDescriptor_t activDesc,
                                             miopenActivationMode_t mode,
                                             double activAlpha,
                                             double activBeta,
                                             double activGamma);

/**
 * Reads the descriptor. Every output is required.
 */
MIOPEN_EXPORT
miopenStatus_t miopenGetActivationDescriptor(miopenActivationDescriptor_t activDesc,
                                             miopenActivationMode_t *mode,
                                             double *activAlpha,
                                             double *activBeta,
                                             double *activGamma);

/**
 * y = alpha * f(x) + beta * y. y may be x.
 */
MIOPEN_EXPORT
miopenStatus_t miopenActivationForward(miopenHandle_t handle,
                                       miopenActivationDescriptor_t activDesc,
                                       const void *alpha,
                                       miopenTensorDescriptor_t xDesc,
                                       const void *x,
                                       const void *beta,
                                       miopenTensorDescriptor_t yDesc,
                                       void *y);

/**
 * dx = alpha * dy * f'(x) + beta * dx, where y is the plain forward result. dx may be dy, x or y.
 */
MIOPEN_EXPORT
miopenStatus_t miopenActivationBackward(miopenHandle_t handle,
                                        miopenActivationDescriptor_t activDesc,
                                        const void *alpha,
                                        miopenTensorDescriptor_t yDesc,
                                        const void *y,
                                        miopenTensorDescriptor_t dyDesc,
                                        const void *dy,
                                        miopenTensorDescriptor_t xDesc,
                                        const void *x,
                                        const void *beta,
                                        miopenTensorDescriptor_t dxDesc,
                                        void *dx);

/**
 * Frees a descriptor.
 */
MIOPEN_EXPORT miopenStatus_t miopenDestroyActivationDescriptor(miopenActivationDescriptor_t activDesc);

/**
 * One step of PyTorch's Adam, or AdamW, in place. The moments are float, or of the parameters' type.
 *
 * @param maxExpAvgSq Used only with amsgrad
 * @param stateStep Null, or one int32 or float on the device: the steps taken so far, to which the call adds 1
 * @param state_step The number of this step, from 1, if stateStep is null
 * @param gradScale Null, or one int32 or float on the device, by which the gradient is divided
 * @param foundInf Null, or a flag on the device: a float if its descriptor says so, or else one byte. Unless it is 0,
 * the step is skipped
 */
MIOPEN_EXPORT
miopenStatus_t miopenFusedAdam(miopenHandle_t handle,
                               miopenTensorDescriptor_t paramDesc,
                               void *param,
                               miopenTensorDescriptor_t gradDesc,
                               const void *grad,
                               miopenTensorDescriptor_t expAvgDesc,
                               void *expAvg,
                               miopenTensorDescriptor_t expAvgSqDesc,
                               void *expAvgSq,
                               miopenTensorDescriptor_t maxExpAvgSqDesc,
                               void *maxExpAvgSq,
                               miopenTensorDescriptor_t stateStepDesc,
                               void *stateStep,
                               unsigned int state_step,
                               float lr,
                               float beta1,
                               float beta2,
                               float weight_decay,
                               float eps,
                               bool amsgrad,
                               bool maximize,
                               bool adamw,
                               miopenTensorDescriptor_t gradScaleDesc,
                               const void *gradScale,
                               miopenTensorDescriptor_t foundInfDesc,
                               const void *foundInf);

/**
 * Like `miopenFusedAdam`, with each result in a tensor of its own. That may be its input, or null for the same.
 *
 * @param paramOutFloat16 Null, or gets a copy of the new parameters in half or bfloat16
 */
MIOPEN_EXPORT
miopenStatus_t miopenFusedAdamWithOutput(miopenHandle_t handle,
                                         miopenTensorDescriptor_t paramInDesc,
                                         void *paramIn,
                                         miopenTensorDescriptor_t paramOutDesc,
                                         void *paramOut,
                                         miopenTensorDescriptor_t paramOutFloat16Desc,
                                         void *paramOutFloat16,
                                         miopenTensorDescriptor_t gradInDesc,
                                         const void *gradIn,
                                         miopenTensorDescriptor_t expAvgInDesc,
                                         void *expAvgIn,
                                         miopenTensorDescriptor_t expAvgOutDesc,
                                         void *expAvgOut,
                                         miopenTensorDescriptor_t expAvgSqInDesc,
                                         void *expAvgSqIn,
                                         miopenTensorDescriptor_t expAvgSqOutDesc,
                                         void *expAvgSqOut,
                                         miopenTensorDescriptor_t maxExpAvgSqInDesc,
                                         void *maxExpAvgSqIn,
                                         miopenTensorDescriptor_t maxExpAvgSqOutDesc,
                                         void *maxExpAvgSqOut,
                                         miopenTensorDescriptor_t stateStepInDesc,
                                         void *stateStepIn,
                                         miopenTensorDescriptor_t stateStepOutDesc,
                                         void *stateStepOut,
                                         unsigned int state_step,
                                         float lr,
                                         float beta1,
                                         float beta2,
                                         float weight_decay,
                                         float eps,
                                         bool amsgrad,
                                         bool maximize,
                                         bool adamw,
                                         miopenTensorDescriptor_t gradScaleDesc,
                                         const void *gradScale,
                                         miopenTensorDescriptor_t foundInfDesc,
                                         const void *foundInf);

/**
 * One step of AdamW as Hugging Face's Transformers has it: eps comes before the bias correction, and the weight decay
 * after the step. The other arguments are those of `miopenFusedAdam`.
 */
MIOPEN_EXPORT
miopenStatus_t miopenTransformersAdamW(miopenHandle_t handle,
                                       miopenTensorDescriptor_t paramDesc,
                                       void *param,
                                       miopenTensorDescriptor_t gradDesc,
                                       const void *grad,
                                       miopenTensorDescriptor_t expAvgDesc,
                                       void *expAvg,
                                       miopenTensorDescriptor_t expAvgSqDesc,
                                       void *expAvgSq,
                                       miopenTensorDescriptor_t stateStepDesc,
                                       void *stateStep,
                                       unsigned int state_step,
                                       float lr,
                                       float beta1,
                                       float beta2,
                                       float weight_decay,
                                       float eps,
                                       bool correct_bias,
                                       miopenTensorDescriptor_t gradScaleDesc,
                                       const void *gradScale,
                                       miopenTensorDescriptor_t foundInfDesc,
                                       const void *foundInf);

/**
 * Like `miopenTransformersAdamW`, with the outputs of `miopenFusedAdamWithOutput`.
 *
 * @param step_size Takes the place of lr and the bias correction, unless it is negative
 */
MIOPEN_EXPORT
miopenStatus_t miopenTransformersAdamWWithOutput(miopenHandle_t handle,
                                                 miopenTensorDescriptor_t paramInDesc,
                                                 void *paramIn,
                                                 miopenTensorDescriptor_t paramOutDesc,
                                                 void *paramOut,
                                                 miopenTensorDescriptor_t paramOutFloat16Desc,
                                                 void *paramOutFloat16,
                                                 miopenTensorDescriptor_t gradInDesc,
                                                 const void *gradIn,
                                                 miopenTensorDescriptor_t expAvgInDesc,
                                                 void *expAvgIn,
                                                 miopenTensorDescriptor_t expAvgOutDesc,
                                                 void *expAvgOut,
                                                 miopenTensorDescriptor_t expAvgSqInDesc,
                                                 void *expAvgSqIn,
                                                 miopenTensorDescriptor_t expAvgSqOutDesc,
                                                 void *expAvgSqOut,
                                                 miopenTensorDescriptor_t stateStepInDesc,
                                                 void *stateStepIn,
                                                 miopenTensorDescriptor_t stateStepOutDesc,
                                                 void *stateStepOut,
                                                 unsigned int state_step,
                                                 float lr,
                                                 float beta1,
                                                 float beta2,
                                                 float weight_decay,
                                                 float eps,
                                                 float step_size,
                                                 bool correct_bias,
                                                 miopenTensorDescriptor_t gradScaleDesc,
                                                 const void *gradScale,
                                                 miopenTensorDescriptor_t foundInfDesc,
                                                 const void *foundInf);

/**
 * Sets the packed float descriptor of the scale, bias and statistics for an x of rank 2 to 5.
 */
MIOPEN_EXPORT
miopenStatus_t miopenDeriveBNTensorDescriptor(miopenTensorDescriptor_t derivedBnDesc,
                                              miopenTensorDescriptor_t xDesc,
                                              miopenBatchNormMode_t bn_mode);

/**
 * y = alpha * (scale * (x - mean) / sqrt(variance + epsilon) + bias) + beta * y, with the batch's own statistics.
 * The running pair moves by expAvgFactor towards the mean and the unbiased variance. The saved pair gets the mean
 * and 1 / sqrt(variance + epsilon). A pair with a null pointer is not written. y may be x.
 *
 * @param bnScaleBiasMeanVarDesc Describes the six device buffers after it: see `miopenDeriveBNTensorDescriptor`
 * @param expAvgFactor The weight of this batch: running = (1 - expAvgFactor) * running + expAvgFactor * batch
 * @param resultSaveInvVariance Gets the inverse of the standard deviation, despite its name
 */
MIOPEN_EXPORT
miopenStatus_t miopenBatchNormalizationForwardTraining(miopenHandle_t handle,
                                                       miopenBatchNormMode_t bn_mode,
                                                       void *alpha,
                                                       void *beta,
                                                       miopenTensorDescriptor_t xDesc,
                                                       const void *x,
                                                       miopenTensorDescriptor_t yDesc,
                                                       void *y,
                                                       miopenTensorDescriptor_t bnScaleBiasMeanVarDesc,
                                                       void *bnScale,
                                                       void *bnBias,
                                                       double expAvgFactor,
                                                       void *resultRunningMean,
                                                       void *resultRunningVariance,
                                                       double epsilon,
                                                       void *resultSaveMean,
                                                       void *resultSaveInvVariance);

/**
 * Normalises as in training, but with the estimated mean and variance. If either is null, it uses the batch's own.
 *
 * @param bnScaleBiasMeanVarDesc Describes the four device buffers after it
 * @param estimatedMean With estimatedVariance, the running pair of training
 */
MIOPEN_EXPORT
miopenStatus_t miopenBatchNormalizationForwardInference(miopenHandle_t handle,
                                                        miopenBatchNormMode_t bn_mode,
                                                        void *alpha,
                                                        void *beta,
                                                        miopenTensorDescriptor_t xDesc,
                                                        const void *x,
                                                        miopenTensorDescriptor_t yDesc,
                                                        void *y,
                                                        miopenTensorDescriptor_t bnScaleBiasMeanVarDesc,
                                                        void *bnScale,
                                                        void *bnBias,
                                                        void *estimatedMean,
                                                        void *estimatedVariance,
                                                        double epsilon);

/**
 * The gradients of training: dx, blended by the Data scalars, and those of scale and bias, by the Param scalars.
 * If either saved pointer is null, the statistics are computed again from x and epsilon. dx may be dy or x.
 *
 * @param bnScaleBiasDiffDesc Describes bnScale, the two gradients after it, and the saved pair
 * @param savedMean With savedInvVariance, what the forward call wrote to its saved pair
 */
MIOPEN_EXPORT
miopenStatus_t miopenBatchNormalizationBackward(miopenHandle_t handle,
                                                miopenBatchNormMode_t bn_mode,
                                                const void *alphaDataDiff,
                                                const void *betaDataDiff,
                                                const void *alphaParamDiff,
                                                const void *betaParamDiff,
                                                miopenTensorDescriptor_t xDesc,
                                                const void *x,
                                                miopenTensorDescriptor_t dyDesc,
                                                const void *dy,
                                                miopenTensorDescriptor_t dxDesc,
                                                void *dx,
                                                miopenTensorDescriptor_t bnScaleBiasDiffDesc,
                                                const void *bnScale,
                                                void *resultBnScaleDiff,
                                                void *resultBnBiasDiff,
                                                double epsilon,
                                                const void *savedMean,
                                                const void *savedInvVariance);

/**
 * `miopenBatchNormalizationForwardTraining` with four descriptors, so that the statistics may be float beside a
 * scale and a bias of x's type. savedMeanDesc and savedVarDesc describe the running pair too.
 */
MIOPEN_EXPORT
miopenStatus_t miopenBatchNormalizationForwardTraining_V2(miopenHandle_t handle,
                                                          miopenBatchNormMode_t bn_mode,
                                                          void *alpha,
                                                          void *beta,
                                                          miopenTensorDescriptor_t xDesc,
                                                          const void *x,
                                                          miopenTensorDescriptor_t yDesc,
                                                          void *y,
                                                          miopenTensorDescriptor_t scaleDesc,
                                                          miopenTensorDescriptor_t biasVarDesc,
                                                          miopenTensorDescriptor_t savedMeanDesc,
                                                          miopenTensorDescriptor_t savedVarDesc,
                                                          void *bnScale,
                                                          void *bnBias,
                                                          double expAvgFactor,
                                                          void *resultRunningMean,
                                                          void *resultRunningVariance,
                                                          double epsilon,
                                                          void *resultSaveMean,
                                                          void *resultSaveInvVariance);

/**
 * The same, with an activation before y is blended.
 */
MIOPEN_EXPORT
miopenStatus_t miopenBatchNormForwardTrainingActivation(miopenHandle_t handle,
                                                        miopenBatchNormMode_t bn_mode,
                                                        void *alpha,
                                                        void *beta,
                                                        miopenTensorDescriptor_t xDesc,
                                                        const void *x,
                                                        miopenTensorDescriptor_t yDesc,
                                                        void *y,
                                                        miopenTensorDescriptor_t scaleDesc,
                                                        miopenTensorDescriptor_t biasVarDesc,
                                                        miopenTensorDescriptor_t savedMeanDesc,
                                                        miopenTensorDescriptor_t savedVarDesc,
                                                        void *bnScale,
                                                        void *bnBias,
                                                        double expAvgFactor,
                                                        void *resultRunningMean,
                                                        void *resultRunningVariance,
                                                        double epsilon,
                                                        void *resultSaveMean,
                                                        void *resultSaveInvVariance,
                                                        miopenActivationDescriptor_t activDesc);

/**
 * `miopenBatchNormalizationForwardInference` with four descriptors.
 */
MIOPEN_EXPORT
miopenStatus_t miopenBatchNormalizationForwardInference_V2(miopenHandle_t handle,
                                                           miopenBatchNormMode_t bn_mode,
                                                           void *alpha,
                                                           void *beta,
                                                           miopenTensorDescriptor_t xDesc,
                                                           const void *x,
                                                           miopenTensorDescriptor_t yDesc,
                                                           void *y,
                                                           miopenTensorDescriptor_t scaleDesc,
                                                           miopenTensorDescriptor_t biasDesc,
                                                           miopenTensorDescriptor_t estMeanDesc,
                                                           miopenTensorDescriptor_t estVarianceDesc,
                                                           void *bnScale,
                                                           void *bnBias,
                                                           void *estimatedMean,
                                                           void *estimatedVariance,
                                                           double epsilon);

/**
 * The same, with an activation before y is blended.
 */
MIOPEN_EXPORT
miopenStatus_t miopenBatchNormForwardInferenceActivation(miopenHandle_t handle,
                                                         miopenBatchNormMode_t bn_mode,
                                                         void *alpha,
                                                         void *beta,
                                                         miopenTensorDescriptor_t xDesc,
                                                         const void *x,
                                                         miopenTensorDescriptor_t yDesc,
                                                         void *y,
                                                         miopenTensorDescriptor_t scaleDesc,
                                                         miopenTensorDescriptor_t biasDesc,
                                                         miopenTensorDescriptor_t estMeanDesc,
                                                         miopenTensorDescriptor_t estVarianceDesc,
                                                         void *bnScale,
                                                         void *bnBias,
                                                         void *estimatedMean,
                                                         void *estimatedVariance,
                                                         double epsilon,
                                                         miopenActivationDescriptor_t activDesc);

/**
 * `miopenBatchNormalizationBackward` with four descriptors. The two results are like the scale and the bias.
 */
MIOPEN_EXPORT
miopenStatus_t miopenBatchNormalizationBackward_V2(miopenHandle_t handle,
                                                   miopenBatchNormMode_t bn_mode,
                                                   const void *alphaDataDiff,
                                                   const void *betaDataDiff,
                                                   const void *alphaParamDiff,
                                                   const void *betaParamDiff,
                                                   miopenTensorDescriptor_t xDesc,
                                                   const void *x,
                                                   miopenTensorDescriptor_t dyDesc,
                                                   const void *dy,
                                                   miopenTensorDescriptor_t dxDesc,
                                                   void *dx,
                                                   miopenTensorDescriptor_t scaleDesc,
                                                   miopenTensorDescriptor_t biasDesc,
                                                   miopenTensorDescriptor_t savedMeanDesc,
                                                   miopenTensorDescriptor_t savedVarDesc,
                                                   const void *bnScale,
                                                   void *resultBnScaleDiff,
                                                   void *resultBnBiasDiff,
                                                   double epsilon,
                                                   const void *savedMean,
                                                   const void *savedInvVariance);

/**
 * The gradients of `miopenBatchNormForwardTrainingActivation`. The activation's input is computed again from x.
 */
MIOPEN_EXPORT
miopenStatus_t miopenBatchNormBackwardActivation(miopenHandle_t handle,
                                                 miopenBatchNormMode_t bn_mode,
                                                 const void *alphaDataDiff,
                                                 const void *betaDataDiff,
                                                 const void *alphaParamDiff,
                                                 const void *betaParamDiff,
                                                 miopenTensorDescriptor_t xDesc,
                                                 const void *x,
                                                 miopenTensorDescriptor_t dyDesc,
                                                 const void *dy,
                                                 miopenTensorDescriptor_t dxDesc,
                                                 void *dx,
                                                 miopenTensorDescriptor_t scaleDesc,
                                                 miopenTensorDescriptor_t biasDesc,
                                                 miopenTensorDescriptor_t savedMeanDesc,
                                                 miopenTensorDescriptor_t savedVarianceDesc,
                                                 const void *bnScale,
                                                 const void *bnBias,
                                                 void *resultBnScaleDiff,
                                                 void *resultBnBiasDiff,
                                                 double epsilon,
                                                 const void *savedMean,
                                                 const void *savedInvVariance,
                                                 miopenActivationDescriptor_t activDesc);

/**
 * Makes a 2-D descriptor with no padding, and stride, dilation and group count 1.
 */
MIOPEN_EXPORT miopenStatus_t miopenCreateConvolutionDescriptor(miopenConvolutionDescriptor_t *convDesc);

/**
 * Sets a 2-D convolution, and resets the group count, the output padding and the attributes.
 *
 * @param pad_h With pad_w, the zeros on each side of x
 * @param dilation_h With dilation_w, the distance between the taps of the filter: 1 for an ordinary one
 */
MIOPEN_EXPORT
miopenStatus_t miopenInitConvolutionDescriptor(miopenConvolutionDescriptor_t convDesc,
                                               miopenConvolutionMode_t c_mode,
                                               int pad_h,
                                               int pad_w,
                                               int stride_h,
                                               int stride_w,
                                               int dilation_h,
                                               int dilation_w);

/**
 * The same for 2 or 3 spatial axes, with arrays in [D,] H, W order.
 */
MIOPEN_EXPORT
miopenStatus_t miopenInitConvolutionNdDescriptor(miopenConvolutionDescriptor_t convDesc,
                                                 int spatialDim,
                                                 const int *padA,
                                                 const int *strideA,
                                                 const int *dilationA,
                                                 miopenConvolutionMode_t c_mode);

/**
 * Gives the number of spatial axes.
 */
MIOPEN_EXPORT miopenStatus_t miopenGetConvolutionSpatialDim(miopenConvolutionDescriptor_t convDesc, int *spatialDim);

/**
 * Reads a 2-D descriptor. Every output is required.
 */
MIOPEN_EXPORT
miopenStatus_t miopenGetConvolutionDescriptor(miopenConvolutionDescriptor_t convDesc,
                                              miopenConvolutionMode_t *c_mode,
                                              int *pad_h,
                                              int *pad_w,
                                              int *stride_h,
                                              int *stride_w,
                                              int *dilation_h,
                                              int *dilation_w);

/**
 * Reads the first `requestedSpatialDim` axes. `spatialDim`, which gets the true count, and `c_mode` may be null.
 */
MIOPEN_EXPORT
miopenStatus_t miopenGetConvolutionNdDescriptor(miopenConvolutionDescriptor_t convDesc,
                                                int requestedSpatialDim,
                                                int *spatialDim,
                                                int *padA,
                                                int *strideA,
                                                int *dilationA,
                                                miopenConvolutionMode_t *c_mode);

/**
 * Splits the channels of x and of y into groups that do not mix. Depthwise has as many groups as x has channels.
 */
MIOPEN_EXPORT miopenStatus_t miopenSetConvolutionGroupCount(miopenConvolutionDescriptor_t convDesc, int groupCount);

/**
 * Lengthens a 2-D transposed convolution's output. Each value must be below its stride.
 */
MIOPEN_EXPORT
miopenStatus_t miopenSetTransposeConvOutputPadding(miopenConvolutionDescriptor_t convDesc,
                                                   int adj_h,
                                                   int adj_w);

/**
 * The same, with one value for each of the descriptor's spatial axes.
 */
MIOPEN_EXPORT
miopenStatus_t miopenSetTransposeConvNdOutputPadding(miopenConvolutionDescriptor_t convDesc,
                                                     int spatialDim,
                                                     const int *adjA);

/**
 * Gives the lengths of a 2-D convolution's output. With weights in a vector layout, `c` counts vectors.
 */
MIOPEN_EXPORT
miopenStatus_t miopenGetConvolutionForwardOutputDim(miopenConvolutionDescriptor_t convDesc,
                                                    miopenTensorDescriptor_t inputTensorDesc,
                                                    miopenTensorDescriptor_t filterDesc,
                                                    int *n,
                                                    int *c,
                                                    int *h,
                                                    int *w);

/**
 * Gives the output's rank and its lengths, N and K first.
 */
MIOPEN_EXPORT
miopenStatus_t miopenGetConvolutionNdForwardOutputDim(miopenConvolutionDescriptor_t convDesc,
                                                      miopenTensorDescriptor_t inputTensorDesc,
                                                      miopenTensorDescriptor_t filterDesc,
                                                      int *nDim,
                                                      int *outputTensorDimA);

/**
 * Reads the number of groups.
 */
MIOPEN_EXPORT miopenStatus_t miopenGetConvolutionGroupCount(miopenConvolutionDescriptor_t convDesc, int *groupCount);

/**
 * Sets an attribute.
 */
MIOPEN_EXPORT
miopenStatus_t miopenSetConvolutionAttribute(miopenConvolutionDescriptor_t convDesc,
                                             miopenConvolutionAttrib_t attr,
                                             int value);

/**
 * Reads an attribute.
 */
MIOPEN_EXPORT
miopenStatus_t miopenGetConvolutionAttribute(miopenConvolutionDescriptor_t convDesc,
                                             miopenConvolutionAttrib_t attr,
                                             int *value);

/**
 * Frees a descriptor.
 */
MIOPEN_EXPORT miopenStatus_t miopenDestroyConvolutionDescriptor(miopenConvolutionDescriptor_t convDesc);

/**
 * Times the likeliest solvers that fit the workspace, stores the times for later calls and processes, and reports the
 * best of each algorithm, fastest first. An exhaustive search checks and times them all. It may overwrite y.
 *
 * @param requestAlgoCount The room in perfResults
 * @param returnedAlgoCount Gets the number of results written
 * @param workSpaceSize In bytes. Solvers that need more are left out: see `miopenConvolutionForwardGetWorkSpaceSize`
 */
MIOPEN_EXPORT
miopenStatus_t miopenFindConvolutionForwardAlgorithm(miopenHandle_t handle,
                                                     miopenTensorDescriptor_t xDesc,
                                                     const void *x,
                                                     miopenTensorDescriptor_t wDesc,
                                                     const void *w,
                                                     miopenConvolutionDescriptor_t convDesc,
                                                     miopenTensorDescriptor_t yDesc,
                                                     void *y,
                                                     int requestAlgoCount,
                                                     int *returnedAlgoCount,
                                                     miopenConvAlgoPerf_t *perfResults,
                                                     void *workSpace,
                                                     size_t workSpaceSize,
                                                     bool exhaustiveSearch);

/**
 * Like `miopenFindConvolutionForwardAlgorithm`, for the gradient of the data. It may overwrite dx.
 */
MIOPEN_EXPORT
miopenStatus_t miopenFindConvolutionBackwardDataAlgorithm(miopenHandle_t handle,
                                                          miopenTensorDescriptor_t dyDesc,
                                                          const void *dy,
                                                          miopenTensorDescriptor_t wDesc,
                                                          const void *w,
                                                          miopenConvolutionDescriptor_t convDesc,
                                                          miopenTensorDescriptor_t dxDesc,
                                                          void *dx,
                                                          int requestAlgoCount,
                                                          int *returnedAlgoCount,
                                                          miopenConvAlgoPerf_t *perfResults,
                                                          void *workSpace,
                                                          size_t workSpaceSize,
                                                          bool exhaustiveSearch);

/**
 * Like `miopenFindConvolutionForwardAlgorithm`, for the gradient of the weights. It may overwrite dw.
 */
MIOPEN_EXPORT
miopenStatus_t miopenFindConvolutionBackwardWeightsAlgorithm(miopenHandle_t handle,
                                                             miopenTensorDescriptor_t dyDesc,
                                                             const void *dy,
                                                             miopenTensorDescriptor_t xDesc,
                                                             const void *x,
                                                             miopenConvolutionDescriptor_t convDesc,
                                                             miopenTensorDescriptor_t dwDesc,
                                                             void *dw,
                                                             int requestAlgoCount,
                                                             int *returnedAlgoCount,
                                                             miopenConvAlgoPerf_t *perfResults,
                                                             void *workSpace,
                                                             size_t workSpaceSize,
                                                             bool exhaustiveSearch);

/**
 * Sets the mode of each later Find with this descriptor. Initialising the descriptor resets it.
 */
MIOPEN_EXPORT
miopenStatus_t miopenSetConvolutionFindMode(miopenConvolutionDescriptor_t convDesc,
                                            miopenConvolutionFindMode_t findMode);

/**
 * Reads the descriptor's find mode.
 */
MIOPEN_EXPORT
miopenStatus_t miopenGetConvolutionFindMode(miopenConvolutionDescriptor_t convDesc,
                                            miopenConvolutionFindMode_t *findMode);

/**
 * Takes the place of `MIOPEN_FIND_ENFORCE` on this handle.
 */
MIOPEN_EXPORT miopenStatus_t miopenSetTuningPolicy(miopenHandle_t handle, miopenTuningPolicy_t newValue);

/**
 * Reads the handle's tuning policy.
 */
MIOPEN_EXPORT miopenStatus_t miopenGetTuningPolicy(miopenHandle_t handle, miopenTuningPolicy_t *value);

/**
 * y = activation(alpha1 * conv(x, w) + alpha2 * z + bias), with one bias for each channel. A null alpha means 1, and a
 * null z drops its term, as does a null bias with a null biasDesc. z may be y. The algorithm and the workspace are
 * hints.
 */
MIOPEN_EXPORT
miopenStatus_t miopenConvolutionBiasActivationForward(miopenHandle_t handle,
                                                      const void *alpha1,
                                                      miopenTensorDescriptor_t xDesc,
                                                      const void *x,
                                                      miopenTensorDescriptor_t wDesc,
                                                      const void *w,
                                                      miopenConvolutionDescriptor_t convDesc,
                                                      miopenConvFwdAlgorithm_t algo,
                                                      void *workspace,
                                                      size_t workspaceSizeInBytes,
                                                      const void *alpha2,
                                                      miopenTensorDescriptor_t zDesc,
                                                      const void *z,
                                                      miopenTensorDescriptor_t biasDesc,
                                                      const void *bias,
                                                      miopenActivationDescriptor_t activationDesc,
                                                      miopenTensorDescriptor_t yDesc,
                                                      void *y);

/**
 * Counts the solvers that take the forward pass.
 */
MIOPEN_EXPORT
miopenStatus_t miopenConvolutionForwardGetSolutionCount(miopenHandle_t handle,
                                                        miopenTensorDescriptor_t wDesc,
                                                        miopenTensorDescriptor_t xDesc,
                                                        miopenConvolutionDescriptor_t convDesc,
                                                        miopenTensorDescriptor_t yDesc,
                                                        size_t *solutionCount);

/**
 * Lists them, best first and the slow fallback last. Either output may be null.
 *
 * @param maxSolutionCount The room in solutions
 * @param solutionCount Gets the number written
 */
MIOPEN_EXPORT
miopenStatus_t miopenConvolutionForwardGetSolution(miopenHandle_t handle,
                                                   miopenTensorDescriptor_t wDesc,
                                                   miopenTensorDescriptor_t xDesc,
                                                   miopenConvolutionDescriptor_t convDesc,
                                                   miopenTensorDescriptor_t yDesc,
                                                   size_t maxSolutionCount,
                                                   size_t *solutionCount,
                                                   miopenConvSolution_t *solutions);

/**
 * Gives a listed solution's workspace in bytes.
 */
MIOPEN_EXPORT
miopenStatus_t miopenConvolutionForwardGetSolutionWorkspaceSize(miopenHandle_t handle,
                                                                miopenTensorDescriptor_t wDesc,
                                                                miopenTensorDescriptor_t xDesc,
                                                                miopenConvolutionDescriptor_t convDesc,
                                                                miopenTensorDescriptor_t yDesc,
                                                                uint64_t solution_id,
                                                                size_t *workSpaceSize);

/**
 * Builds a solution's kernels ahead of its first run.
 */
MIOPEN_EXPORT
miopenStatus_t miopenConvolutionForwardCompileSolution(miopenHandle_t handle,
                                                       miopenTensorDescriptor_t wDesc,
                                                       miopenTensorDescriptor_t xDesc,
                                                       miopenConvolutionDescriptor_t convDesc,
                                                       miopenTensorDescriptor_t yDesc,
                                                       uint64_t solution_id);

/**
 * Runs a solution with alpha 1 and beta 0. With too little workspace, another that fits runs instead.
 *
 * @param solution_id From `miopenConvolutionForwardGetSolution`
 */
MIOPEN_EXPORT
miopenStatus_t miopenConvolutionForwardImmediate(miopenHandle_t handle,
                                                 miopenTensorDescriptor_t wDesc,
                                                 const void *w,
                                                 miopenTensorDescriptor_t xDesc,
                                                 const void *x,
                                                 miopenConvolutionDescriptor_t convDesc,
                                                 miopenTensorDescriptor_t yDesc,
                                                 void *y,
                                                 void *workSpace,
                                                 size_t workSpaceSize,
                                                 uint64_t solution_id);

/**
 * Counts the solvers that take the gradient of the data.
 */
MIOPEN_EXPORT
miopenStatus_t miopenConvolutionBackwardDataGetSolutionCount(miopenHandle_t handle,
                                                             miopenTensorDescriptor_t dyDesc,
                                                             miopenTensorDescriptor_t wDesc,
                                                             miopenConvolutionDescriptor_t convDesc,
                                                             miopenTensorDescriptor_t dxDesc,
                                                             size_t *solutionCount);

/**
 * Lists them, best first and the slow fallback last. Either output may be null.
 */
MIOPEN_EXPORT
miopenStatus_t miopenConvolutionBackwardDataGetSolution(miopenHandle_t handle,
                                                        miopenTensorDescriptor_t dyDesc,
                                                        miopenTensorDescriptor_t wDesc,
                                                        miopenConvolutionDescriptor_t convDesc,
                                                        miopenTensorDescriptor_t dxDesc,
                                                        size_t maxSolutionCount,
                                                        size_t *solutionCount,
                                                        miopenConvSolution_t *solutions);

/**
 * Gives a listed solution's workspace in bytes.
 */
MIOPEN_EXPORT
miopenStatus_t miopenConvolutionBackwardDataGetSolutionWorkspaceSize(miopenHandle_t handle,
                                                                     miopenTensorDescriptor_t dyDesc,
                                                                     miopenTensorDescriptor_t wDesc,
                                                                     miopenConvolutionDescriptor_t convDesc,
                                                                     miopenTensorDescriptor_t dxDesc,
                                                                     uint64_t solution_id,
                                                                     size_t *workSpaceSize);

/**
 * Builds a solution's kernels ahead of its first run.
 */
MIOPEN_EXPORT
miopenStatus_t miopenConvolutionBackwardDataCompileSolution(miopenHandle_t handle,
                                                            miopenTensorDescriptor_t dyDesc,
                                                            miopenTensorDescriptor_t wDesc,
                                                            miopenConvolutionDescriptor_t convDesc,
                                                            miopenTensorDescriptor_t dxDesc,
                                                            uint64_t solution_id);

/**
 * Runs a solution with alpha 1 and beta 0. With too little workspace, another that fits runs instead.
 */
MIOPEN_EXPORT
miopenStatus_t miopenConvolutionBackwardDataImmediate(miopenHandle_t handle,
                                                      miopenTensorDescriptor_t dyDesc,
                                                      const void *dy,
                                                      miopenTensorDescriptor_t wDesc,
                                                      const void *w,
                                                      miopenConvolutionDescriptor_t convDesc,
                                                      miopenTensorDescriptor_t dxDesc,
                                                      void *dx,
                                                      void *workSpace,
                                                      size_t workSpaceSize,
                                                      uint64_t solution_id);

/**
 * Counts the solvers that take the gradient of the weights.
 */
MIOPEN_EXPORT
miopenStatus_t miopenConvolutionBackwardWeightsGetSolutionCount(miopenHandle_t handle,
                                                                miopenTensorDescriptor_t dyDesc,
                                                                miopenTensorDescriptor_t xDesc,
                                                                miopenConvolutionDescriptor_t convDesc,
                                                                miopenTensorDescriptor_t dwDesc,
                                                                size_t *solutionCount);

/**
 * Lists them, best first and the slow fallback last. Either output may be null.
 */
MIOPEN_EXPORT
miopenStatus_t miopenConvolutionBackwardWeightsGetSolution(miopenHandle_t handle,
                                                           miopenTensorDescriptor_t dyDesc,
                                                           miopenTensorDescriptor_t xDesc,
                                                           miopenConvolutionDescriptor_t convDesc,
                                                           miopenTensorDescriptor_t dwDesc,
                                                           size_t maxSolutionCount,
                                                           size_t *solutionCount,
                                                           miopenConvSolution_t *solutions);

/**
 * Gives a listed solution's workspace in bytes.
 */
MIOPEN_EXPORT
miopenStatus_t miopenConvolutionBackwardWeightsGetSolutionWorkspaceSize(miopenHandle_t handle,
                                                                        miopenTensorDescriptor_t dyDesc,
                                                                        miopenTensorDescriptor_t xDesc,
                                                                        miopenConvolutionDescriptor_t convDesc,
                                                                        miopenTensorDescriptor_t dwDesc,
                                                                        uint64_t solution_id,
                                                                        size_t *workSpaceSize);

/**
 * Builds a solution's kernels ahead of its first run.
 */
MIOPEN_EXPORT
miopenStatus_t miopenConvolutionBackwardWeightsCompileSolution(miopenHandle_t handle,
                                                               miopenTensorDescriptor_t dyDesc,
                                                               miopenTensorDescriptor_t xDesc,
                                                               miopenConvolutionDescriptor_t convDesc,
                                                               miopenTensorDescriptor_t dwDesc,
                                                               uint64_t solution_id);

/**
 * Runs a solution with alpha 1 and beta 0. With too little workspace, another that fits runs instead.
 */
MIOPEN_EXPORT
miopenStatus_t miopenConvolutionBackwardWeightsImmediate(miopenHandle_t handle,
                                                         miopenTensorDescriptor_t dyDesc,
                                                         const void *dy,
                                                         miopenTensorDescriptor_t xDesc,
                                                         const void *x,
                                                         miopenConvolutionDescriptor_t convDesc,
                                                         miopenTensorDescriptor_t dwDesc,
                                                         void *dw,
                                                         void *workSpace,
                                                         size_t workSpaceSize,
                                                         uint64_t solution_id);

/**
 * Gives the bytes with which every solver of the forward pass can run; at most twice the three tensors.
 */
MIOPEN_EXPORT
miopenStatus_t miopenConvolutionForwardGetWorkSpaceSize(miopenHandle_t handle,
                                                        miopenTensorDescriptor_t wDesc,
                                                        miopenTensorDescriptor_t xDesc,
                                                        miopenConvolutionDescriptor_t convDesc,
                                                        miopenTensorDescriptor_t yDesc,
                                                        size_t *workSpaceSize);

/**
 * y = alpha * conv(x, w) + beta * y. No Find is needed, and any workspace will do, none included.
 *
 * @param wDesc K x C / groups x [D x] H x W; for a transposed convolution, C x K / groups x ...
 * @param algo Any value, unless Find has reported one for this problem
 * @param workSpace Device memory of workSpaceSize bytes, or null. With less than the query gives, a slower solver may
 * run
 */
MIOPEN_EXPORT
miopenStatus_t miopenConvolutionForward(miopenHandle_t handle,
                                        const void *alpha,
                                        miopenTensorDescriptor_t xDesc,
                                        const void *x,
                                        miopenTensorDescriptor_t wDesc,
                                        const void *w,
                                        miopenConvolutionDescriptor_t convDesc,
                                        miopenConvFwdAlgorithm_t algo,
                                        const void *beta,
                                        miopenTensorDescriptor_t yDesc,
                                        void *y,
                                        void *workSpace,
                                        size_t workSpaceSize);

/**
 * Gives the bytes with which every solver of the gradient of the data can run; at most twice the three tensors.
 */
MIOPEN_EXPORT
miopenStatus_t miopenConvolutionBackwardDataGetWorkSpaceSize(miopenHandle_t handle,
                                                             miopenTensorDescriptor_t dyDesc,
                                                             miopenTensorDescriptor_t wDesc,
                                                             miopenConvolutionDescriptor_t convDesc,
                                                             miopenTensorDescriptor_t dxDesc,
                                                             size_t *workSpaceSize);

/**
 * dx = alpha * the gradient of x + beta * dx. The algorithm and the workspace are hints.
 */
MIOPEN_EXPORT
miopenStatus_t miopenConvolutionBackwardData(miopenHandle_t handle,
                                             const void *alpha,
                                             miopenTensorDescriptor_t dyDesc,
                                             const void *dy,
                                             miopenTensorDescriptor_t wDesc,
                                             const void *w,
                                             miopenConvolutionDescriptor_t convDesc,
                                             miopenConvBwdDataAlgorithm_t algo,
                                             const void *beta,
                                             miopenTensorDescriptor_t dxDesc,
                                             void *dx,
                                             void *workSpace,
                                             size_t workSpaceSize);

/**
 * Gives the bytes with which every solver of the gradient of the weights can run; at most twice the three tensors.
 */
MIOPEN_EXPORT
miopenStatus_t miopenConvolutionBackwardWeightsGetWorkSpaceSize(miopenHandle_t handle,
                                                                miopenTensorDescriptor_t dyDesc,
                                                                miopenTensorDescriptor_t xDesc,
                                                                miopenConvolutionDescriptor_t convDesc,
                                                                miopenTensorDescriptor_t dwDesc,
                                                                size_t *workSpaceSize);

/**
 * dw = alpha * the gradient of w, summed over the batch, + beta * dw. The algorithm and the workspace are hints.
 */
MIOPEN_EXPORT
miopenStatus_t miopenConvolutionBackwardWeights(miopenHandle_t handle,
                                                const void *alpha,
                                                miopenTensorDescriptor_t dyDesc,
                                                const void *dy,
                                                miopenTensorDescriptor_t xDesc,
                                                const void *x,
                                                miopenConvolutionDescriptor_t convDesc,
                                                miopenConvBwdWeightsAlgorithm_t algo,
                                                const void *beta,
                                                miopenTensorDescriptor_t dwDesc,
                                                void *dw,
                                                void *workSpace,
                                                size_t workSpaceSize);

/**
 * Makes a descriptor for float, with blank 0 and softmax on.
 */
MIOPEN_EXPORT miopenStatus_t miopenCreateCTCLossDescriptor(miopenCTCLossDescriptor_t *ctcLossDesc);

/**
 * Reads the descriptor. Only dataType is required.
 */
MIOPEN_EXPORT
miopenStatus_t miopenGetCTCLossDescriptor(miopenCTCLossDescriptor_t ctcLossDesc,
                                          miopenDataType_t *dataType,
                                          int *blank_label_id,
                                          bool *apply_softmax_layer);

/**
 * Frees a descriptor.
 */
MIOPEN_EXPORT miopenStatus_t miopenDestroyCTCLossDescriptor(miopenCTCLossDescriptor_t ctcLossDesc);

/**
 * Sets the descriptor. The blank must be one of the classes when it is used. The tensors, not dataType, decide the
 * type.
 */
MIOPEN_EXPORT
miopenStatus_t miopenSetCTCLossDescriptor(miopenCTCLossDescriptor_t ctcLossDesc,
                                          miopenDataType_t dataType,
                                          int blank_label_id,
                                          bool apply_softmax_layer);

/**
 * The workspace that miopenCTCLoss needs for these arguments. It grows with the longest label.
 */
MIOPEN_EXPORT
miopenStatus_t miopenGetCTCLossWorkspaceSize(miopenHandle_t handle,
                                             miopenTensorDescriptor_t probsDesc,
                                             miopenTensorDescriptor_t gradientsDesc,
                                             const int *labels,
                                             const int *labelLengths,
                                             const int *inputLengths,
                                             miopenCTCLossAlgo_t algo,
                                             miopenCTCLossDescriptor_t ctcLossDesc,
                                             size_t *workSpaceSize);

/**
 * losses[n] = -ln P(label n), and its gradient. probs and gradients are time x batch x classes, and may be one buffer.
 * With softmax on, probs holds raw scores. With it off, probs holds log probabilities, and the gradient is with
 * respect to the probabilities. Gradients past inputLengths[n] are 0. A label of probability 0, such as one that its
 * steps cannot hold, has the loss Inf and gradients of 0. labels (joined without padding), labelLengths and
 * inputLengths are host arrays, free to reuse once the call returns.
 *
 * @param labelLengths The length of each sample's label
 * @param inputLengths The number of each sample's time steps
 * @param losses Device memory for one value for each sample, in the type of probs
 */
MIOPEN_EXPORT
miopenStatus_t miopenCTCLoss(miopenHandle_t handle,
                             miopenTensorDescriptor_t probsDesc,
                             const void *probs,
                             const int *labels,
                             const int *labelLengths,
                             const int *inputLengths,
                             void *losses,
                             miopenTensorDescriptor_t gradientsDesc,
                             void *gradients,
                             miopenCTCLossAlgo_t algo,
                             miopenCTCLossDescriptor_t ctcLossDesc,
                             void *workSpace,
                             size_t workSpaceSize);

/**
 * Makes a descriptor with rate 0 and no states.
 */
MIOPEN_EXPORT miopenStatus_t miopenCreateDropoutDescriptor(miopenDropoutDescriptor_t *dropoutDesc);

/**
 * Frees a descriptor, but not its state buffer.
 */
MIOPEN_EXPORT miopenStatus_t miopenDestroyDropoutDescriptor(miopenDropoutDescriptor_t dropoutDesc);

/**
 * The size of a mask: one byte for each element, in row-major order; 1 is kept and 0 is dropped.
 */
MIOPEN_EXPORT
miopenStatus_t miopenDropoutGetReserveSpaceSize(miopenTensorDescriptor_t xDesc,
                                                size_t *reserveSpaceSizeInBytes);

/**
 * The size of a state buffer that serves tensors of any size.
 */
MIOPEN_EXPORT miopenStatus_t miopenDropoutGetStatesSize(miopenHandle_t handle, size_t *stateSizeInBytes);

/**
 * Reads the descriptor. Every output is required. The handle is not used, and may be null.
 */
MIOPEN_EXPORT
miopenStatus_t miopenGetDropoutDescriptor(miopenDropoutDescriptor_t dropoutDesc,
                                          miopenHandle_t handle,
                                          float *dropout,
                                          void **states,
                                          unsigned long long *seed,
                                          bool *use_mask,
                                          bool *state_evo,
                                          miopenRNGType_t *rng_mode);

/**
 * Like miopenSetDropoutDescriptor, but leaves the state buffer as it is, to go on from saved states.
 */
MIOPEN_EXPORT
miopenStatus_t miopenRestoreDropoutDescriptor(miopenDropoutDescriptor_t dropoutDesc,
                                              miopenHandle_t handle,
                                              float dropout,
                                              void *states,
                                              size_t stateSizeInBytes,
                                              unsigned long long seed,
                                              bool use_mask,
                                              bool state_evo,
                                              miopenRNGType_t rng_mode);

/**
 * Sets the descriptor and seeds the state buffer, which it borrows. With use_mask, the reserve space holds the
 * caller's own mask. With state_evo, each forward call draws a new mask; without it, every call repeats the first.
 *
 * @param dropout The chance that an element is dropped
 * @param states Device memory of the size that `miopenDropoutGetStatesSize` gives
 */
MIOPEN_EXPORT
miopenStatus_t miopenSetDropoutDescriptor(miopenDropoutDescriptor_t dropoutDesc,
                                          miopenHandle_t handle,
                                          float dropout,
                                          void *states,
                                          size_t stateSizeInBytes,
                                          unsigned long long seed,
                                          bool use_mask,
                                          bool state_evo,
                                          miopenRNGType_t rng_mode);

/**
 * y = x / (1 - rate) where the mask keeps an element, and 0 elsewhere. y may be x. The mask is stored in
 * reserveSpace, unless that is null. noise_shape may be null.
 *
 * @param noise_shape Null, or a descriptor with the lengths of x
 * @param reserveSpace Device memory of the size that `miopenDropoutGetReserveSpaceSize` gives
 */
MIOPEN_EXPORT
miopenStatus_t miopenDropoutForward(miopenHandle_t handle,
                                    miopenDropoutDescriptor_t dropoutDesc,
                                    miopenTensorDescriptor_t noise_shape,
                                    miopenTensorDescriptor_t xDesc,
                                    const void *x,
                                    miopenTensorDescriptor_t yDesc,
                                    void *y,
                                    void *reserveSpace,
                                    size_t reserveSpaceSizeInBytes);

/**
 * Applies the forward call's mask to dy: from reserveSpace, or drawn again if that is null. dx may be dy.
 */
MIOPEN_EXPORT
miopenStatus_t miopenDropoutBackward(miopenHandle_t handle,
                                     miopenDropoutDescriptor_t dropoutDesc,
                                     miopenTensorDescriptor_t noise_shape,
                                     miopenTensorDescriptor_t dyDesc,
                                     const void *dy,
                                     miopenTensorDescriptor_t dxDesc,
                                     void *dx,
                                     void *reserveSpace,
                                     size_t reserveSpaceSizeInBytes);

/**
 * Makes a descriptor with a scale of 1.
 */
MIOPEN_EXPORT miopenStatus_t miopenCreateMhaDescriptor(miopenMhaDescriptor_t *mhaDesc);

/**
 * Sets the factor of Q K^T.
 */
MIOPEN_EXPORT miopenStatus_t miopenSetMhaDescriptor(miopenMhaDescriptor_t mhaDesc, float scale);

/**
 * Reads the scale.
 */
MIOPEN_EXPORT miopenStatus_t miopenGetMhaDescriptor(miopenMhaDescriptor_t mhaDesc, float *scale);

/**
 * Makes a descriptor of the plain softmax over channels.
 */
MIOPEN_EXPORT miopenStatus_t miopenCreateSoftmaxDescriptor(miopenSoftmaxDescriptor_t *softmaxDesc);

/**
 * Sets the descriptor.
 */
MIOPEN_EXPORT
miopenStatus_t miopenSetSoftmaxDescriptor(miopenSoftmaxDescriptor_t softmaxDesc,
                                          float alpha,
                                          float beta,
                                          miopenSoftmaxAlgorithm_t algorithm,
                                          miopenSoftmaxMode_t mode);

/**
 * Reads the descriptor.
 */
MIOPEN_EXPORT
miopenStatus_t miopenGetSoftmaxDescriptor(miopenSoftmaxDescriptor_t softmaxDesc,
                                          float *alpha,
                                          float *beta,
                                          miopenSoftmaxAlgorithm_t *algorithm,
                                          miopenSoftmaxMode_t *mode);

/**
 * Makes the default options: no tuning, order by time, no workspace limit, nothing preallocated.
 */
MIOPEN_EXPORT miopenStatus_t miopenCreateFindOptions(miopenFindOptions_t *options);

/**
 * Frees the options.
 */
MIOPEN_EXPORT miopenStatus_t miopenDestroyFindOptions(miopenFindOptions_t options);

/**
 * Any value but 0 asks for an exhaustive search.
 */
MIOPEN_EXPORT miopenStatus_t miopenSetFindOptionTuning(miopenFindOptions_t options, int value);

/**
 * Sets the order of the solutions.
 */
MIOPEN_EXPORT
miopenStatus_t miopenSetFindOptionResultsOrder(miopenFindOptions_t options,
                                               miopenFindResultsOrder_t value);

/**
 * Leaves out the solutions that need more bytes of workspace than this.
 */
MIOPEN_EXPORT miopenStatus_t miopenSetFindOptionWorkspaceLimit(miopenFindOptions_t options, size_t value);

/**
 * Lends a workspace, whose size is then a limit too. Null undoes this.
 */
MIOPEN_EXPORT
miopenStatus_t miopenSetFindOptionPreallocatedWorkspace(miopenFindOptions_t options,
                                                        void *buffer,
                                                        size_t size);

/**
 * Lends a tensor's buffer. The output's may be overwritten. Null undoes this.
 */
MIOPEN_EXPORT
miopenStatus_t miopenSetFindOptionPreallocatedTensor(miopenFindOptions_t options,
                                                     miopenTensorArgumentId_t id,
                                                     void *buffer);

/**
 * Has no effect: a saved solution never holds compiled code, which the kernel cache keeps.
 */
MIOPEN_EXPORT miopenStatus_t miopenSetFindOptionAttachBinaries(miopenFindOptions_t options, unsigned int attach);

/**
 * Makes a problem from a copy of the convolution descriptor.
 */
MIOPEN_EXPORT
miopenStatus_t miopenCreateConvProblem(miopenProblem_t *problem,
                                       miopenConvolutionDescriptor_t operatorDesc,
                                       miopenProblemDirection_t direction);

/**
 * Makes a problem from a copy of the activation descriptor. It has X and Y, and going backward also DY and DX.
 */
MIOPEN_EXPORT
miopenStatus_t miopenCreateActivationProblem(miopenProblem_t *problem,
                                             miopenActivationDescriptor_t operatorDesc,
                                             miopenProblemDirection_t direction);

/**
 * Makes the problem BiasY = BiasX + Bias. Going backward, BiasY holds a gradient, and Bias gets its sums.
 */
MIOPEN_EXPORT miopenStatus_t miopenCreateBiasProblem(miopenProblem_t *problem, miopenProblemDirection_t direction);

/**
 * Makes a batch norm problem. It needs descriptors for X and Scale, and any other is by default like one of those.
 *
 * @param runningMeanVariance Whether training updates RunningMean and RunningVariance
 */
MIOPEN_EXPORT
miopenStatus_t miopenCreateBatchnormProblem(miopenProblem_t *problem,
                                            miopenBatchNormMode_t mode,
                                            bool runningMeanVariance,
                                            miopenProblemDirection_t direction);

/**
 * Makes a problem from a copy of the softmax descriptor. It has X and Y, or going backward Y, DY and DX.
 */
MIOPEN_EXPORT
miopenStatus_t miopenCreateSoftmaxProblem(miopenProblem_t *problem,
                                          miopenSoftmaxDescriptor_t operatorDesc,
                                          miopenProblemDirection_t direction);

/**
 * Makes an attention problem, on Q, K, V and O as `miopenExtAttentionForward` takes them. Going backward, it also
 * needs M, ZInv, DO, DQ, DK and DV. All other tensors are optional.
 */
MIOPEN_EXPORT
miopenStatus_t miopenCreateMhaProblem(miopenProblem_t *problem,
                                      miopenMhaDescriptor_t operatorDesc,
                                      miopenProblemDirection_t direction);

/**
 * Appends a copy of problem2 to problem1, so that it takes problem1's output as its input. A run then needs no
 * buffers for the tensors between them. `miopenFindSolutions` refuses a chain that cannot be fused.
 */
MIOPEN_EXPORT miopenStatus_t miopenFuseProblems(miopenProblem_t problem1, miopenProblem_t problem2);

/**
 * Frees a problem. Its solutions live on.
 */
MIOPEN_EXPORT miopenStatus_t miopenDestroyProblem(miopenProblem_t problem);

/**
 * Copies a descriptor into the problem, in place of any earlier one with this id.
 */
MIOPEN_EXPORT
miopenStatus_t miopenSetProblemTensorDescriptor(miopenProblem_t problem,
                                                miopenTensorArgumentId_t id,
                                                miopenTensorDescriptor_t descriptor);

/**
 * Runs a Find, on buffers from the allocator where none were lent, and gives up to `maxSolutions` solutions, each of
 * another solver. The caller destroys each. `options` and `numSolutions` may be null.
 */
MIOPEN_EXPORT
miopenStatus_t miopenFindSolutions(miopenHandle_t handle,
                                   miopenProblem_t problem,
                                   miopenFindOptions_t options,
                                   miopenSolution_t *solutions,
                                   size_t *numSolutions,
                                   size_t maxSolutions);

/**
 * Runs a solution. `tensors` holds its arguments in any order. Any workspace will do.
 *
 * @param nInputs The length of tensors
 */
MIOPEN_EXPORT
miopenStatus_t miopenRunSolution(miopenHandle_t handle,
                                 miopenSolution_t solution,
                                 size_t nInputs,
                                 const miopenTensorArgument_t *tensors,
                                 void *workspace,
                                 size_t workspaceSize);

/**
 * Frees a solution.
 */
MIOPEN_EXPORT miopenStatus_t miopenDestroySolution(miopenSolution_t solution);

/**
 * Makes a solution from the bytes that `miopenSaveSolution` wrote, in any process. Foreign or damaged bytes give
 * `miopenStatusBadParm`, and those of another format version `miopenStatusVersionMismatch`.
 */
MIOPEN_EXPORT miopenStatus_t miopenLoadSolution(miopenSolution_t *solution, const char *data, size_t size);

/**
 * Writes as many bytes as `miopenGetSolutionSize` gives. They hold no compiled code.
 */
MIOPEN_EXPORT miopenStatus_t miopenSaveSolution(miopenSolution_t solution, char *data);

/**
 * Gives the size in bytes of the saved solution.
 */
MIOPEN_EXPORT miopenStatus_t miopenGetSolutionSize(miopenSolution_t solution, size_t *size);

/**
 * Gives the bytes of workspace that the solution needs to run as it was timed.
 */
MIOPEN_EXPORT miopenStatus_t miopenGetSolutionWorkspaceSize(miopenSolution_t solution, size_t *workspaceSize);

/**
 * Gives its time in milliseconds.
 */
MIOPEN_EXPORT miopenStatus_t miopenGetSolutionTime(miopenSolution_t solution, float *time);

/**
 * Gives a convolution's solver, as a solution id of immediate mode; for any other problem, 0.
 */
MIOPEN_EXPORT miopenStatus_t miopenGetSolutionSolverId(miopenSolution_t solution, uint64_t *solverId);

/**
 * Gives the algorithm to which a solver belongs.
 */
MIOPEN_EXPORT miopenStatus_t miopenGetSolverIdConvAlgorithm(uint64_t solverId, miopenConvAlgorithm_t *result);

/**
 * Makes an empty set of arguments.
 */
MIOPEN_EXPORT miopenStatus_t miopenCreateOperatorArgs(miopenOperatorArgs_t *args);

/**
 * Frees the set, and none of the buffers that it names.
 */
MIOPEN_EXPORT miopenStatus_t miopenDestroyOperatorArgs(miopenOperatorArgs_t args);

/**
 * Sets a convolution's weights.
 */
MIOPEN_EXPORT
miopenStatus_t miopenSetOpArgsConvForward(miopenOperatorArgs_t args,
                                          miopenFusionOpDescriptor_t convOp,
                                          const void *alpha,
                                          const void *beta,
                                          const void *w);

/**
 * Sets a bias's values.
 */
MIOPEN_EXPORT
miopenStatus_t miopenSetOpArgsBiasForward(miopenOperatorArgs_t args,
                                          miopenFusionOpDescriptor_t biasOp,
                                          const void *alpha,
                                          const void *beta,
                                          const void *bias);

/**
 * Sets an activation's parameters a, b and g.
 */
MIOPEN_EXPORT
miopenStatus_t miopenSetOpArgsActivForward(miopenOperatorArgs_t args,
                                           miopenFusionOpDescriptor_t activFwdOp,
                                           const void *alpha,
                                           const void *beta,
                                           double activAlpha,
                                           double activBeta,
                                           double activGamma);

/**
 * Sets the forward output y, which lies like the plan's input, and the parameters. `reserved` is ignored.
 */
MIOPEN_EXPORT
miopenStatus_t miopenSetOpArgsActivBackward(miopenOperatorArgs_t args,
                                            miopenFusionOpDescriptor_t activBwdOp,
                                            const void *alpha,
                                            const void *beta,
                                            const void *y,
                                            const void *reserved,
                                            double activAlpha,
                                            double activBeta,
                                            double activGamma);

/**
 * Sets an inference batch norm's parameters. Both estimates are required.
 */
MIOPEN_EXPORT
miopenStatus_t miopenSetOpArgsBatchNormInference(miopenOperatorArgs_t args,
                                                 miopenFusionOpDescriptor_t bnOp,
                                                 const void *alpha,
                                                 const void *beta,
                                                 const void *bnScale,
                                                 const void *bnBias,
                                                 const void *estimatedMean,
                                                 const void *estimatedVariance,
                                                 double epsilon);

/**
 * Sets a training batch norm's parameters. The saved pair may be null. The running pair is required if the operation
 * was created to update it, and is left alone otherwise.
 */
MIOPEN_EXPORT
miopenStatus_t miopenSetOpArgsBatchNormForward(miopenOperatorArgs_t args,
                                               miopenFusionOpDescriptor_t bnOp,
                                               const void *alpha,
                                               const void *beta,
                                               const void *bnScale,
                                               const void *bnBias,
                                               void *savedMean,
                                               void *savedInvVariance,
                                               void *runningMean,
                                               void *runningVariance,
                                               double expAvgFactor,
                                               double epsilon);

/**
 * Sets the forward input x, which lies like the plan's input, the parameters, where their gradients go, and the saved
 * pair, which is required.
 */
MIOPEN_EXPORT
miopenStatus_t miopenSetOpArgsBatchNormBackward(miopenOperatorArgs_t args,
                                                miopenFusionOpDescriptor_t bnOp,
                                                const void *alpha,
                                                const void *beta,
                                                const void *x,
                                                const void *bnScale,
                                                const void *bnBias,
                                                void *resultBnScaleDiff,
                                                void *resultBnBiasDiff,
                                                const void *savedMean,
                                                const void *savedInvVariance);

/**
 * Makes an empty plan for an input like `inputDesc`. A plan copies every descriptor that it is given.
 */
MIOPEN_EXPORT
miopenStatus_t miopenCreateFusionPlan(miopenFusionPlanDescriptor_t *fusePlanDesc,
                                      miopenFusionDirection_t fuseDirection,
                                      miopenTensorDescriptor_t inputDesc);

/**
 * Frees a plan and its operations.
 */
MIOPEN_EXPORT miopenStatus_t miopenDestroyFusionPlan(miopenFusionPlanDescriptor_t fusePlanDesc);

/**
 * Builds the plan's kernels. These sequences compile, and any other gives `miopenStatusUnsupportedOp`:
 * - ConvForward, then any of BiasForward, BatchNormInference and ActivationForward, in that order
 * - BatchNormInference or BatchNormForward, then ActivationForward
 * - BatchNormBackward, then ActivationBackward
 */
MIOPEN_EXPORT miopenStatus_t miopenCompileFusionPlan(miopenHandle_t handle, miopenFusionPlanDescriptor_t fusePlanDesc);

/**
 * Gives the operation at a position, counted from 0 in the order of creation.
 */
MIOPEN_EXPORT
miopenStatus_t miopenFusionPlanGetOp(miopenFusionPlanDescriptor_t fusePlanDesc,
                                     int op_idx,
                                     miopenFusionOpDescriptor_t *op);

/**
 * Gives 0: a plan takes what it needs from the handle's allocator.
 */
MIOPEN_EXPORT
miopenStatus_t miopenFusionPlanGetWorkSpaceSize(miopenHandle_t handle,
                                                miopenFusionPlanDescriptor_t fusePlanDesc,
                                                size_t *workSpaceSize,
                                                miopenConvFwdAlgorithm_t algo);

/**
 * Gives Direct and Winograd, or as many of them as requested.
 */
MIOPEN_EXPORT
miopenStatus_t miopenFusionPlanConvolutionGetAlgo(miopenFusionPlanDescriptor_t fusePlanDesc,
                                                  int requestAlgoCount,
                                                  int *returnedAlgoCount,
                                                  miopenConvFwdAlgorithm_t *returnedAlgos);

/**
 * Accepts any algorithm. A plan always runs the best solver for its convolution.
 */
MIOPEN_EXPORT
miopenStatus_t miopenFusionPlanConvolutionSetAlgo(miopenFusionPlanDescriptor_t fusePlanDesc,
                                                  miopenConvFwdAlgorithm_t algo);

/**
 * Appends a convolution, which may be grouped, transposed or 3-D.
 */
MIOPEN_EXPORT
miopenStatus_t miopenCreateOpConvForward(miopenFusionPlanDescriptor_t fusePlanDesc,
                                         miopenFusionOpDescriptor_t *convOp,
                                         miopenConvolutionDescriptor_t convDesc,
                                         miopenTensorDescriptor_t wDesc);

/**
 * Appends a bias of one value for each channel, in the data's type or in float.
 */
MIOPEN_EXPORT
miopenStatus_t miopenCreateOpBiasForward(miopenFusionPlanDescriptor_t fusePlanDesc,
                                         miopenFusionOpDescriptor_t *biasOp,
                                         miopenTensorDescriptor_t bDesc);

/**
 * Appends an activation.
 */
MIOPEN_EXPORT
miopenStatus_t miopenCreateOpActivationForward(miopenFusionPlanDescriptor_t fusePlanDesc,
                                               miopenFusionOpDescriptor_t *activFwdOp,
                                               miopenActivationMode_t mode);

/**
 * Appends an activation's gradient. It is applied first, though it is created after the batch norm's.
 */
MIOPEN_EXPORT
miopenStatus_t miopenCreateOpActivationBackward(miopenFusionPlanDescriptor_t fusePlanDesc,
                                                miopenFusionOpDescriptor_t *activBwdOp,
                                                miopenActivationMode_t mode);

/**
 * Appends a batch norm with estimated statistics.
 *
 * @param bnScaleBiasMeanVarDesc Describes the scale, the bias, the mean and the variance alike
 */
MIOPEN_EXPORT
miopenStatus_t miopenCreateOpBatchNormInference(miopenFusionPlanDescriptor_t fusePlanDesc,
                                                miopenFusionOpDescriptor_t *bnOp,
                                                miopenBatchNormMode_t bn_mode,
                                                miopenTensorDescriptor_t bnScaleBiasMeanVarDesc);

/**
 * Appends a training batch norm with packed float parameters, which updates the running statistics if asked to.
 */
MIOPEN_EXPORT
miopenStatus_t miopenCreateOpBatchNormForward(miopenFusionPlanDescriptor_t fusePlanDesc,
                                              miopenFusionOpDescriptor_t *bnFwdOp,
                                              miopenBatchNormMode_t bn_mode,
                                              bool runningMeanVariance);

/**
 * Appends a batch norm's gradient. The plan's input is then dy, and its output dx.
 */
MIOPEN_EXPORT
miopenStatus_t miopenCreateOpBatchNormBackward(miopenFusionPlanDescriptor_t fusePlanDesc,
                                               miopenFusionOpDescriptor_t *bnBwdOp,
                                               miopenBatchNormMode_t bn_mode);

/**
 * Runs a compiled plan. `inputDesc` must be the plan's own; the output may have any strides. It may be the
 * input, unless the plan has a convolution.
 */
MIOPEN_EXPORT
miopenStatus_t miopenExecuteFusionPlan(miopenHandle_t handle,
                                       miopenFusionPlanDescriptor_t fusePlanDesc,
                                       miopenTensorDescriptor_t inputDesc,
                                       const void *input,
                                       miopenTensorDescriptor_t outputDesc,
                                       void *output,
                                       miopenOperatorArgs_t args);

/**
 * `miopenExecuteFusionPlan` with a workspace for its convolution. Without one, it takes memory from the allocator.
 */
MIOPEN_EXPORT
miopenStatus_t miopenExecuteFusionPlan_v2(miopenHandle_t handle,
                                          miopenFusionPlanDescriptor_t fusePlanDesc,
                                          miopenTensorDescriptor_t inputDesc,
                                          const void *input,
                                          miopenTensorDescriptor_t outputDesc,
                                          void *output,
                                          miopenOperatorArgs_t args,
                                          void *workspace,
                                          size_t workspaceSize);

/**
 * Splits axis dim of the input into halves a and b: output = a / (1 + exp(-b)).
 */
MIOPEN_EXPORT
miopenStatus_t miopenGLUForward(miopenHandle_t handle,
                                miopenTensorDescriptor_t inputDesc,
                                const void *input,
                                miopenTensorDescriptor_t outputDesc,
                                void *output,
                                uint32_t dim);

/**
 * The gradient of `miopenGLUForward`.
 */
MIOPEN_EXPORT
miopenStatus_t miopenGLUBackward(miopenHandle_t handle,
                                 miopenTensorDescriptor_t inputDesc,
                                 const void *input,
                                 miopenTensorDescriptor_t outputGradDesc,
                                 const void *outputGrad,
                                 miopenTensorDescriptor_t inputGradDesc,
                                 void *inputGrad,
                                 uint32_t dim);

/**
 * Checks the descriptors, and gives 0: the call needs no workspace.
 */
MIOPEN_EXPORT
miopenStatus_t miopenGetPReLUBackwardWorkspaceSize(miopenHandle_t handle,
                                                   miopenTensorDescriptor_t inputDesc,
                                                   miopenTensorDescriptor_t weightDesc,
                                                   size_t *sizeInBytes);

/**
 * The gradients of input > 0 ? input : weight * input, with one weight in all or one for each channel. dinput and
 * dweight may each be null. dinput may be doutput or input.
 */
MIOPEN_EXPORT
miopenStatus_t miopenPReLUBackward(miopenHandle_t handle,
                                   void *workspace,
                                   size_t workspaceSizeInBytes,
                                   miopenTensorDescriptor_t inputDesc,
                                   const void *input,
                                   miopenTensorDescriptor_t weightDesc,
                                   const void *weight,
                                   miopenTensorDescriptor_t doutputDesc,
                                   const void *doutput,
                                   miopenTensorDescriptor_t dinputDesc,
                                   void *dinput,
                                   miopenTensorDescriptor_t dweightDesc,
                                   void *dweight);

/**
 * The release of MIOpen whose interface this library offers. Any pointer may be null.
 */
MIOPEN_EXPORT miopenStatus_t miopenGetVersion(size_t *major, size_t *minor, size_t *patch);

/**
 * Makes a handle on the device that `MIOPEN_DEVICE` names, or else on a GPU, or else on a CPU. With OpenCL that is the
 * first GPU, with a new context and queue. With HIP it is the thread's current one, with the default stream.
 */
MIOPEN_EXPORT miopenStatus_t miopenCreate(miopenHandle_t *handle);

/**
 * Makes a handle on the caller's queue or stream. An OpenCL queue is retained, may be out of order, and may lack
 * profiling. A null stream is the default one.
 */
MIOPEN_EXPORT miopenStatus_t miopenCreateWithStream(miopenHandle_t *handle, miopenAcceleratorQueue_t stream);

/**
 * Releases the handle's queue and kernels. It waits only for work that uses the handle's scratch memory, and
 * with OpenCL only if that is from the caller's allocator.
 */
MIOPEN_EXPORT miopenStatus_t miopenDestroy(miopenHandle_t handle);

/**
 * Moves the handle to another queue or stream. It does not wait. An OpenCL queue may be of another context or
 * device; a stream may not.
 */
MIOPEN_EXPORT miopenStatus_t miopenSetStream(miopenHandle_t handle, miopenAcceleratorQueue_t streamID);

/**
 * The handle's queue. It is not retained for the caller, who must not release it.
 */
MIOPEN_EXPORT miopenStatus_t miopenGetStream(miopenHandle_t handle, miopenAcceleratorQueue_t *streamID);

/**
 * Sets the callbacks through which the library gets and returns its scratch memory. A null callback means the
 * runtime's plain call. With a null `allocatorContext`, OpenCL's callbacks receive the handle's `cl_context`.
 */
MIOPEN_EXPORT
miopenStatus_t miopenSetAllocator(miopenHandle_t handle,
                                  miopenAllocatorFunction allocator,
                                  miopenDeallocatorFunction deallocator,
                                  void *allocatorContext);

/**
 * The device time, in milliseconds, of all kernels of the latest profiled call.
 */
MIOPEN_EXPORT miopenStatus_t miopenGetKernelTime(miopenHandle_t handle, float *time);

/**
 * While profiling is on, each call waits for its kernels and times them. A queue without profiling gives times of 0.
 */
MIOPEN_EXPORT miopenStatus_t miopenEnableProfiling(miopenHandle_t handle, bool enable);

/**
 * Joins xCount tensors along axis dim. They have y's type, and its lengths along the other axes.
 *
 * @param xDescs A host array of xCount descriptors
 * @param xs A host array of their buffers
 */
MIOPEN_EXPORT
miopenStatus_t miopenCatForward(miopenHandle_t handle,
                                int32_t xCount,
                                const miopenTensorDescriptor_t *xDescs,
                                const void *const *xs,
                                miopenTensorDescriptor_t yDesc,
                                void *y,
                                int32_t dim);

/**
 * Checks the descriptors, and gives 0: the call needs no workspace.
 */
MIOPEN_EXPORT
miopenStatus_t miopenGetGetitemWorkspaceSize(miopenHandle_t handle,
                                             uint32_t indexCount,
                                             const miopenTensorDescriptor_t *indexDescs,
                                             size_t *sizeInBytes);

/**
 * Adds dy to the places in dx that indexing took it from: dx[.., index0[i], index1[i], ..] += dy[.., i, ..]. Repeated
 * places are summed in order, so the bits repeat.
 *
 * @param indexs A host array of indexCount buffers, each of equally many int32 or int64 values, at most 2^20. A
 * negative one counts from the end
 * @param error Null, or indexCount int32 values: one becomes -1 if that index is out of range, which then adds nothing
 * @param dims A host array of the neighbouring axes of dx that are indexed
 * @param slices A host array of an axis, a start, an end and a step for each slice that comes before the indexing
 * @param offset The elements of dx before its first
 */
MIOPEN_EXPORT
miopenStatus_t miopenGetitemBackward(miopenHandle_t handle,
                                     void *workspace,
                                     size_t workspaceSizeInBytes,
                                     miopenTensorDescriptor_t dyDesc,
                                     const void *dy,
                                     uint32_t indexCount,
                                     const miopenTensorDescriptor_t *indexDescs,
                                     const void *const *indexs,
                                     miopenTensorDescriptor_t dxDesc,
                                     void *dx,
                                     miopenTensorDescriptor_t errorDesc,
                                     void *error,
                                     uint32_t dimCount,
                                     const int32_t *dims,
                                     uint32_t sliceCount,
                                     const int32_t *slices,
                                     uint32_t offset);

/**
 * Checks the descriptors, and gives 0: the call needs no workspace.
 */
MIOPEN_EXPORT
miopenStatus_t miopenGetSoftMarginLossForwardWorkspaceSize(miopenHandle_t handle,
                                                           miopenTensorDescriptor_t inputDesc,
                                                           miopenTensorDescriptor_t targetDesc,
                                                           miopenTensorDescriptor_t outputDesc,
                                                           miopenLossReductionMode_t reduction,
                                                           size_t *sizeInBytes);

/**
 * output = log(1 + exp(-input * target)), for each element or reduced.
 */
MIOPEN_EXPORT
miopenStatus_t miopenSoftMarginLossForward(miopenHandle_t handle,
                                           miopenTensorDescriptor_t inputDesc,
                                           const void *input,
                                           miopenTensorDescriptor_t targetDesc,
                                           const void *target,
                                           miopenTensorDescriptor_t outputDesc,
                                           void *output,
                                           miopenLossReductionMode_t reduction,
                                           void *workspace,
                                           size_t workspaceSizeInBytes);

/**
 * The gradient of `miopenSoftMarginLossForward`. doutput is shaped like the output, or like the input.
 */
MIOPEN_EXPORT
miopenStatus_t miopenSoftMarginLossBackward(miopenHandle_t handle,
                                            miopenTensorDescriptor_t inputDesc,
                                            const void *input,
                                            miopenTensorDescriptor_t targetDesc,
                                            const void *target,
                                            miopenTensorDescriptor_t doutputDesc,
                                            const void *doutput,
                                            miopenTensorDescriptor_t dinputDesc,
                                            void *dinput,
                                            miopenLossReductionMode_t reduction);

/**
 * Checks the descriptors, and gives 0: the call needs no workspace.
 */
MIOPEN_EXPORT
miopenStatus_t miopenGetMultiMarginLossForwardWorkspaceSize(miopenHandle_t handle,
                                                            miopenTensorDescriptor_t inputDesc,
                                                            miopenTensorDescriptor_t targetDesc,
                                                            miopenTensorDescriptor_t weightDesc,
                                                            miopenTensorDescriptor_t outputDesc,
                                                            long p,
                                                            float margin,
                                                            miopenLossReductionMode_t reduction,
                                                            size_t *sizeInBytes);

/**
 * For an N x C input, a sample with target t loses weight[t] / C times the sum, over the other classes c, of
 * max(0, margin - input[t] + input[c])^p. p is 1 or 2.
 *
 * @param target N classes of 64 bits each, whatever the descriptor's type
 * @param weight C values. With weightDesc and weight both null, each is 1
 */
MIOPEN_EXPORT
miopenStatus_t miopenMultiMarginLossForward(miopenHandle_t handle,
                                            miopenTensorDescriptor_t inputDesc,
                                            const void *input,
                                            miopenTensorDescriptor_t targetDesc,
                                            const void *target,
                                            miopenTensorDescriptor_t weightDesc,
                                            const void *weight,
                                            miopenTensorDescriptor_t outputDesc,
                                            void *output,
                                            long p,
                                            float margin,
                                            miopenLossReductionMode_t reduction,
                                            void *workspace,
                                            size_t workspaceSizeInBytes);

/**
 * Makes a descriptor, which must be set before use.
 */
MIOPEN_EXPORT miopenStatus_t miopenCreateLRNDescriptor(miopenLRNDescriptor_t *lrnDesc);

/**
 * Sets the mode, n, A, B and K. An even window reaches one further after its element than before it; with
 * MIOPEN_COMPAT=2.1, the reverse holds within a channel.
 *
 * @param lrnN The size of the window
 * @param lrnAlpha A, in the formula of `miopenLRNDescriptor_t`
 * @param lrnBeta B
 * @param lrnK K
 */
MIOPEN_EXPORT
miopenStatus_t miopenSetLRNDescriptor(miopenLRNDescriptor_t lrnDesc,
                                      miopenLRNMode_t mode,
                                      unsigned int lrnN,
                                      double lrnAlpha,
                                      double lrnBeta,
                                      double lrnK);

/**
 * Reads the descriptor. Every output is required.
 */
MIOPEN_EXPORT
miopenStatus_t miopenGetLRNDescriptor(miopenLRNDescriptor_t lrnDesc,
                                      miopenLRNMode_t *mode,
                                      unsigned int *lrnN,
                                      double *lrnAlpha,
                                      double *lrnBeta,
                                      double *lrnK);

/**
 * The size of the workspace, which holds S in y's type and at y's strides.
 */
MIOPEN_EXPORT miopenStatus_t miopenLRNGetWorkSpaceSize(miopenTensorDescriptor_t yDesc, size_t *workSpaceSize);

/**
 * y = alpha * lrn(x) + beta * y; y may not be x. With `do_backward` it saves S; otherwise the workspace may be null.
 * A null alpha is 1, and a null beta 0. With half tensors they may also point to a half 1 and a half 0; so a float
 * alpha whose low 16 bits are 0x3c00, with a beta whose low 16 bits are 0, counts as that pair.
 */
MIOPEN_EXPORT
miopenStatus_t miopenLRNForward(miopenHandle_t handle,
                                miopenLRNDescriptor_t lrnDesc,
                                const void *alpha,
                                miopenTensorDescriptor_t xDesc,
                                const void *x,
                                const void *beta,
                                miopenTensorDescriptor_t yDesc,
                                void *y,
                                bool do_backward,
                                void *workSpace);

/**
 * dx = alpha * gradient + beta * dx, from the plain forward result and its workspace. dx may be x, but not dy or y.
 * alpha and beta are as in miopenLRNForward.
 */
MIOPEN_EXPORT
miopenStatus_t miopenLRNBackward(miopenHandle_t handle,
                                 miopenLRNDescriptor_t lrnDesc,
                                 const void *alpha,
                                 miopenTensorDescriptor_t yDesc,
                                 const void *y,
                                 miopenTensorDescriptor_t dyDesc,
                                 const void *dy,
                                 miopenTensorDescriptor_t xDesc,
                                 const void *x,
                                 const void *beta,
                                 miopenTensorDescriptor_t dxDesc,
                                 void *dx,
                                 const void *workSpace);

/**
 * Frees a descriptor.
 */
MIOPEN_EXPORT miopenStatus_t miopenDestroyLRNDescriptor(miopenLRNDescriptor_t lrnDesc);

/**
 * y = (x - mean) * rstd * weight + bias, where rstd = 1 / sqrt(variance + epsilon). Each row, which is the axes from
 * normalized_dim on, has its own mean and variance. y may be x.
 *
 * @param weight With bias, one value for each element of a row, in float or in x's type. With biasDesc and bias both
 * null, the bias is 0
 * @param mean With rstd, gets one value for each row, in float or in x's type. Each may be null
 */
MIOPEN_EXPORT
miopenStatus_t miopenLayerNormForward(miopenHandle_t handle,
                                      miopenNormMode_t mode,
                                      miopenTensorDescriptor_t xDesc,
                                      const void *x,
                                      miopenTensorDescriptor_t weightDesc,
                                      const void *weight,
                                      miopenTensorDescriptor_t biasDesc,
                                      const void *bias,
                                      float epsilon,
                                      int32_t normalized_dim,
                                      miopenTensorDescriptor_t yDesc,
                                      void *y,
                                      miopenTensorDescriptor_t meanDesc,
                                      void *mean,
                                      miopenTensorDescriptor_t rstdDesc,
                                      void *rstd);

/**
 * `miopenLayerNormForward` of x + x2. y may be either.
 */
MIOPEN_EXPORT
miopenStatus_t miopenAddLayerNormForward(miopenHandle_t handle,
                                         miopenNormMode_t mode,
                                         miopenTensorDescriptor_t xDesc,
                                         const void *x,
                                         miopenTensorDescriptor_t x2Desc,
                                         const void *x2,
                                         miopenTensorDescriptor_t weightDesc,
                                         const void *weight,
                                         miopenTensorDescriptor_t biasDesc,
                                         const void *bias,
                                         float epsilon,
                                         int32_t normalized_dim,
                                         miopenTensorDescriptor_t yDesc,
                                         void *y,
                                         miopenTensorDescriptor_t meanDesc,
                                         void *mean,
                                         miopenTensorDescriptor_t rstdDesc,
                                         void *rstd);

/**
 * The RMS norm of the last axis: y = x * rstd * weight, where rstd = 1 / sqrt(mean(x^2) + epsilon). rstd may be
 * null, and y may be x.
 */
MIOPEN_EXPORT
miopenStatus_t miopenT5LayerNormForward(miopenHandle_t handle,
                                        miopenNormMode_t mode,
                                        miopenTensorDescriptor_t xDesc,
                                        const void *x,
                                        miopenTensorDescriptor_t weightDesc,
                                        const void *weight,
                                        float epsilon,
                                        miopenTensorDescriptor_t yDesc,
                                        void *y,
                                        miopenTensorDescriptor_t rstdDesc,
                                        void *rstd);

/**
 * Checks the descriptors, and gives 0: the call needs no workspace.
 */
MIOPEN_EXPORT
miopenStatus_t miopenGetLayerNormBackwardWorkspaceSize(miopenHandle_t handle,
                                                       miopenNormMode_t mode,
                                                       miopenTensorDescriptor_t dyDesc,
                                                       miopenTensorDescriptor_t xDesc,
                                                       miopenTensorDescriptor_t weightDesc,
                                                       miopenTensorDescriptor_t meanDesc,
                                                       miopenTensorDescriptor_t rstdDesc,
                                                       int32_t normalized_dim,
                                                       miopenTensorDescriptor_t dxDesc,
                                                       miopenTensorDescriptor_t dwDesc,
                                                       miopenTensorDescriptor_t dbDesc,
                                                       size_t *sizeInBytes);

/**
 * The gradients of `miopenLayerNormForward`, from the mean and rstd that it wrote. dw and db may each be null. dx may
 * be dy or x.
 */
MIOPEN_EXPORT
miopenStatus_t miopenLayerNormBackward(miopenHandle_t handle,
                                       miopenNormMode_t mode,
                                       void *workspace,
                                       size_t workspaceSizeInBytes,
                                       miopenTensorDescriptor_t dyDesc,
                                       const void *dy,
                                       miopenTensorDescriptor_t xDesc,
                                       const void *x,
                                       miopenTensorDescriptor_t weightDesc,
                                       const void *weight,
                                       miopenTensorDescriptor_t meanDesc,
                                       const void *mean,
                                       miopenTensorDescriptor_t rstdDesc,
                                       const void *rstd,
                                       int32_t normalized_dim,
                                       miopenTensorDescriptor_t dxDesc,
                                       void *dx,
                                       miopenTensorDescriptor_t dwDesc,
                                       void *dw,
                                       miopenTensorDescriptor_t dbDesc,
                                       void *db);

/**
 * Checks the descriptors, and gives 0: the call needs no workspace.
 */
MIOPEN_EXPORT
miopenStatus_t miopenGetT5LayerNormBackwardWorkspaceSize(miopenHandle_t handle,
                                                         miopenNormMode_t mode,
                                                         miopenTensorDescriptor_t dyDesc,
                                                         miopenTensorDescriptor_t xDesc,
                                                         miopenTensorDescriptor_t weightDesc,
                                                         miopenTensorDescriptor_t rstdDesc,
                                                         miopenTensorDescriptor_t dxDesc,
                                                         miopenTensorDescriptor_t dwDesc,
                                                         size_t *sizeInBytes);

/**
 * The gradients of `miopenT5LayerNormForward`, from the rstd that it wrote. dw may be null. dx may be dy or x.
 */
MIOPEN_EXPORT
miopenStatus_t miopenT5LayerNormBackward(miopenHandle_t handle,
                                         miopenNormMode_t mode,
                                         void *workspace,
                                         size_t workspaceSizeInBytes,
                                         miopenTensorDescriptor_t dyDesc,
                                         const void *dy,
                                         miopenTensorDescriptor_t xDesc,
                                         const void *x,
                                         miopenTensorDescriptor_t weightDesc,
                                         const void *weight,
                                         miopenTensorDescriptor_t rstdDesc,
                                         const void *rstd,
                                         miopenTensorDescriptor_t dxDesc,
                                         void *dx,
                                         miopenTensorDescriptor_t dwDesc,
                                         void *dw);

/**
 * Normalises each of num_groups groups of channels in each image, and applies each channel's weight and bias.
 * y may be x.
 *
 * @param mean With rstd, gets one value for each group of each image. Each may be null
 */
MIOPEN_EXPORT
miopenStatus_t miopenGroupNormForward(miopenHandle_t handle,
                                      miopenNormMode_t mode,
                                      miopenTensorDescriptor_t xDesc,
                                      const void *x,
                                      miopenTensorDescriptor_t weightDesc,
                                      const void *weight,
                                      miopenTensorDescriptor_t biasDesc,
                                      const void *bias,
                                      uint64_t num_groups,
                                      float epsilon,
                                      miopenTensorDescriptor_t yDesc,
                                      void *y,
                                      miopenTensorDescriptor_t meanDesc,
                                      void *mean,
                                      miopenTensorDescriptor_t rstdDesc,
                                      void *rstd);

/**
 * Makes a descriptor, which must be set before use.
 */
MIOPEN_EXPORT miopenStatus_t miopenCreatePoolingDescriptor(miopenPoolingDescriptor_t *poolDesc);

/**
 * Sets the type of the saved indices. Call it after setting the window, which resets it.
 */
MIOPEN_EXPORT
miopenStatus_t miopenSetPoolingIndexType(miopenPoolingDescriptor_t poolDesc,
                                         miopenIndexType_t index_type);

/**
 * The type of the saved indices.
 */
MIOPEN_EXPORT
miopenStatus_t miopenGetPoolingIndexType(miopenPoolingDescriptor_t poolDesc,
                                         miopenIndexType_t *index_type);

/**
 * Sets what the saved indices count in. Call it after setting the window, which resets it.
 */
MIOPEN_EXPORT
miopenStatus_t miopenSetPoolingWorkSpaceIndexMode(miopenPoolingDescriptor_t poolDesc,
                                                  miopenPoolingWorkspaceIndexMode_t workspace_index);

/**
 * What the saved indices count in.
 */
MIOPEN_EXPORT
miopenStatus_t miopenGetPoolingWorkSpaceIndexMode(miopenPoolingDescriptor_t poolDesc,
                                                  miopenPoolingWorkspaceIndexMode_t *workspace_index);

/**
 * Describes pooling over H and W, with uint8 indices that count in the window.
 */
MIOPEN_EXPORT
miopenStatus_t miopenSet2dPoolingDescriptor(miopenPoolingDescriptor_t poolDesc,
                                            miopenPoolingMode_t mode,
                                            int windowHeight,
                                            int windowWidth,
                                            int pad_h,
                                            int pad_w,
                                            int stride_h,
                                            int stride_w);

/**
 * Reads a descriptor of two axes. Every output is required.
 */
MIOPEN_EXPORT
miopenStatus_t miopenGet2dPoolingDescriptor(miopenPoolingDescriptor_t poolDesc,
                                            miopenPoolingMode_t *mode,
                                            int *windowHeight,
                                            int *windowWidth,
                                            int *pad_h,
                                            int *pad_w,
                                            int *stride_h,
                                            int *stride_w);

/**
 * The lengths of the output of pooling over two axes: rounded down, or with MIOPEN_COMPAT=2.1, up. An input in which
 * no window fits is refused.
 */
MIOPEN_EXPORT
miopenStatus_t miopenGetPoolingForwardOutputDim(miopenPoolingDescriptor_t poolDesc,
                                                miopenTensorDescriptor_t tensorDesc,
                                                int *n,
                                                int *c,
                                                int *h,
                                                int *w);

/**
 * Describes pooling over 2 or 3 axes, in [D,] H, W order. Indices become uint8, and count in the window for 2 axes
 * and in the image for 3.
 */
MIOPEN_EXPORT
miopenStatus_t miopenSetNdPoolingDescriptor(miopenPoolingDescriptor_t poolDesc,
                                            miopenPoolingMode_t mode,
                                            int nbDims,
                                            const int *windowDimA,
                                            const int *padA,
                                            const int *stridesA);

/**
 * Reads the first `nbDimsRequested` axes, and how many there are. Each output may be null.
 */
MIOPEN_EXPORT
miopenStatus_t miopenGetNdPoolingDescriptor(miopenPoolingDescriptor_t poolDesc,
                                            int nbDimsRequested,
                                            miopenPoolingMode_t *mode,
                                            int *nbDims,
                                            int *windowDimA,
                                            int *padA,
                                            int *stridesA);

/**
 * The first `dims` lengths of the output, from N on: rounded down, or with MIOPEN_COMPAT=2.1, up. An input in which
 * no window fits is refused.
 */
MIOPEN_EXPORT
miopenStatus_t miopenGetPoolingNdForwardOutputDim(miopenPoolingDescriptor_t poolDesc,
                                                  miopenTensorDescriptor_t tensorDesc,
                                                  int dims,
                                                  int *tensorDimArr);

/**
 * The size of the workspace for uint8 indices.
 */
MIOPEN_EXPORT miopenStatus_t miopenPoolingGetWorkSpaceSize(miopenTensorDescriptor_t yDesc, size_t *workSpaceSize);

/**
 * The size of the workspace: one index for each element of y in max pooling, and 0 for an average.
 */
MIOPEN_EXPORT
miopenStatus_t miopenPoolingGetWorkSpaceSizeV2(miopenPoolingDescriptor_t poolDesc,
                                               miopenTensorDescriptor_t yDesc,
                                               size_t *workSpaceSize);

/**
 * y = alpha * pool(x) + beta * y. Each of y's lengths may be rounded down or up, or be 1 to take the first window.
 * With `do_backward`, max pooling saves its indices in the workspace, in packed N, C, [D,] H, W order; otherwise the
 * workspace may be null. A `workSpaceSize` of 0 stands for the buffer's own size.
 */
MIOPEN_EXPORT
miopenStatus_t miopenPoolingForward(miopenHandle_t handle,
                                    miopenPoolingDescriptor_t poolDesc,
                                    const void *alpha,
                                    miopenTensorDescriptor_t xDesc,
                                    const void *x,
                                    const void *beta,
                                    miopenTensorDescriptor_t yDesc,
                                    void *y,
                                    bool do_backward,
                                    void *workSpace,
                                    size_t workSpaceSize);

/**
 * dx = alpha * gradient + beta * dx. Max pooling needs the workspace of its forward call. x and y may be null.
 */
MIOPEN_EXPORT
miopenStatus_t miopenPoolingBackward(miopenHandle_t handle,
                                     miopenPoolingDescriptor_t poolDesc,
                                     const void *alpha,
                                     miopenTensorDescriptor_t yDesc,
                                     const void *y,
                                     miopenTensorDescriptor_t dyDesc,
                                     const void *dy,
                                     miopenTensorDescriptor_t xDesc,
                                     const void *x,
                                     const void *beta,
                                     miopenTensorDescriptor_t dxDesc,
                                     void *dx,
                                     const void *workSpace);

/**
 * Frees a descriptor.
 */
MIOPEN_EXPORT miopenStatus_t miopenDestroyPoolingDescriptor(miopenPoolingDescriptor_t poolDesc);

/**
 * Makes a descriptor that sums in float.
 */
MIOPEN_EXPORT miopenStatus_t miopenCreateReduceTensorDescriptor(miopenReduceTensorDescriptor_t *reduceTensorDesc);

/**
 * Frees a descriptor.
 */
MIOPEN_EXPORT miopenStatus_t miopenDestroyReduceTensorDescriptor(miopenReduceTensorDescriptor_t reduceTensorDesc);

/**
 * Sets the descriptor. The arithmetic is in double if the compute type or a tensor is double, and else in float.
 */
MIOPEN_EXPORT
miopenStatus_t miopenSetReduceTensorDescriptor(miopenReduceTensorDescriptor_t reduceTensorDesc,
                                               miopenReduceTensorOp_t reduceTensorOp,
                                               miopenDataType_t reduceTensorCompType,
                                               miopenNanPropagation_t reduceTensorNanOpt,
                                               miopenReduceTensorIndices_t reduceTensorIndices,
                                               miopenIndicesType_t reduceTensorIndicesType);

/**
 * Reads the descriptor. Every output is required.
 */
MIOPEN_EXPORT
miopenStatus_t miopenGetReduceTensorDescriptor(miopenReduceTensorDescriptor_t reduceTensorDesc,
                                               miopenReduceTensorOp_t *reduceTensorOp,
                                               miopenDataType_t *reduceTensorCompType,
                                               miopenNanPropagation_t *reduceTensorNanOpt,
                                               miopenReduceTensorIndices_t *reduceTensorIndices,
                                               miopenIndicesType_t *reduceTensorIndicesType);

/**
 * The bytes of the indices: an int32 for each element of C, or 0 if the reduction gives none.
 */
MIOPEN_EXPORT
miopenStatus_t miopenGetReductionIndicesSize(miopenHandle_t handle,
                                             miopenReduceTensorDescriptor_t reduceTensorDesc,
                                             miopenTensorDescriptor_t aDesc,
                                             miopenTensorDescriptor_t cDesc,
                                             size_t *sizeInBytes);

/**
 * The bytes of the workspace. Partial results go to the handle's scratch memory, so this is 0.
 */
MIOPEN_EXPORT
miopenStatus_t miopenGetReductionWorkspaceSize(miopenHandle_t handle,
                                               miopenReduceTensorDescriptor_t reduceTensorDesc,
                                               miopenTensorDescriptor_t aDesc,
                                               miopenTensorDescriptor_t cDesc,
                                               size_t *sizeInBytes);

/**
 * C = alpha * reduction(A) + beta * C, over the axes on which C has length 1. The rank is at most 6, and the types may
 * differ. alpha and beta point to doubles if A is double, and else to floats.
 *
 * @param indices Device memory of the size that `miopenGetReductionIndicesSize` gives, or null if that is 0
 * @param workspace Not used, and may be null
 */
MIOPEN_EXPORT
miopenStatus_t miopenReduceTensor(miopenHandle_t handle,
                                  miopenReduceTensorDescriptor_t reduceTensorDesc,
                                  void *indices,
                                  size_t indicesSizeInBytes,
                                  void *workspace,
                                  size_t workspaceSizeInBytes,
                                  const void *alpha,
                                  miopenTensorDescriptor_t aDesc,
                                  const void *A,
                                  const void *beta,
                                  miopenTensorDescriptor_t cDesc,
                                  void *C);

/**
 * db = alpha * (the sum of dy over all axes but the channels) + beta * db. db's other lengths are 1.
 */
MIOPEN_EXPORT
miopenStatus_t miopenConvolutionBackwardBias(miopenHandle_t handle,
                                             const void *alpha,
                                             miopenTensorDescriptor_t dyDesc,
                                             const void *dy,
                                             const void *beta,
                                             miopenTensorDescriptor_t dbDesc,
                                             void *db);

/**
 * Checks the descriptors, and gives 0: the call needs no workspace.
 */
MIOPEN_EXPORT
miopenStatus_t miopenGetReduceCalculationWorkspaceSize(miopenHandle_t handle,
                                                       miopenTensorDescriptor_t xDesc,
                                                       int32_t dim,
                                                       miopenReduceCalculationOp_t reduceCalculationOp,
                                                       miopenTensorDescriptor_t reduceDesc,
                                                       size_t *sizeInBytes);

/**
 * The sum or the product along axis dim. y lacks that axis, or has 1 there.
 */
MIOPEN_EXPORT
miopenStatus_t miopenReduceCalculationForward(miopenHandle_t handle,
                                              miopenReduceCalculationNanPropagation_t nanPropagation,
                                              void *workspace,
                                              size_t workspaceSizeInBytes,
                                              miopenTensorDescriptor_t xDesc,
                                              const void *x,
                                              int32_t dim,
                                              miopenReduceCalculationOp_t reduceCalculationOp,
                                              miopenTensorDescriptor_t reduceDesc,
                                              void *y);

/**
 * The least or greatest value along axis dim, and its first index, as int32. NaN wins. With MIN and MAX, indice may
 * be null.
 */
MIOPEN_EXPORT
miopenStatus_t miopenReduceExtremeForward(miopenHandle_t handle,
                                          miopenTensorDescriptor_t xDesc,
                                          const void *x,
                                          int32_t dim,
                                          miopenReduceExtremeOp_t reduceExtremeOp,
                                          miopenTensorDescriptor_t yDesc,
                                          void *y,
                                          miopenTensorDescriptor_t indiceDesc,
                                          void *indice);

/**
 * The k-th smallest value along axis dim, from k = 1, and its index. NaN counts as the greatest.
 *
 * @param indices Device memory, with 64 bits for each index whatever the descriptor's type
 * @param keepDim Whether the results have 1 in place of the axis, and not none
 */
MIOPEN_EXPORT
miopenStatus_t miopenKthvalueForward(miopenHandle_t handle,
                                     miopenTensorDescriptor_t inputDesc,
                                     const void *input,
                                     miopenTensorDescriptor_t outputDesc,
                                     void *output,
                                     miopenTensorDescriptor_t indicesDesc,
                                     size_t *indices,
                                     size_t k,
                                     int32_t dim,
                                     bool keepDim);

/**
 * Makes a descriptor of one tanh layer with 0 units, which must be set before use.
 */
MIOPEN_EXPORT miopenStatus_t miopenCreateRNNDescriptor(miopenRNNDescriptor_t *rnnDesc);

/**
 * Reads the descriptor. Any output may be null.
 */
MIOPEN_EXPORT
miopenStatus_t miopenGetRNNDescriptor(miopenRNNDescriptor_t rnnDesc,
                                      miopenRNNMode_t *rnnMode,
                                      miopenRNNAlgo_t *algoMode,
                                      miopenRNNInputMode_t *inputMode,
                                      miopenRNNDirectionMode_t *dirMode,
                                      miopenRNNBiasMode_t *biasMode,
                                      int *hiddenSize,
                                      int *layer);

/**
 * Reads the descriptor. Any output may be null. After miopenSetRNNDescriptor, the dropout descriptor is one of rate 0
 * that belongs to rnnDesc.
 */
MIOPEN_EXPORT
miopenStatus_t miopenGetRNNDescriptor_V2(miopenRNNDescriptor_t rnnDesc,
                                         int *hiddenSize,
                                         int *layer,
                                         miopenDropoutDescriptor_t *dropoutDesc,
                                         miopenRNNInputMode_t *inputMode,
                                         miopenRNNDirectionMode_t *dirMode,
                                         miopenRNNMode_t *rnnMode,
                                         miopenRNNBiasMode_t *biasMode,
                                         miopenRNNAlgo_t *algoMode,
                                         miopenDataType_t *dataType);

/**
 * Frees a descriptor, but not a dropout descriptor that it borrows.
 */
MIOPEN_EXPORT miopenStatus_t miopenDestroyRNNDescriptor(miopenRNNDescriptor_t rnnDesc);

/**
 * Describes nlayers layers of hsize units in each direction, without dropout.
 */
MIOPEN_EXPORT
miopenStatus_t miopenSetRNNDescriptor(miopenRNNDescriptor_t rnnDesc,
                                      int hsize,
                                      int nlayers,
                                      miopenRNNInputMode_t inMode,
                                      miopenRNNDirectionMode_t direction,
                                      miopenRNNMode_t rnnMode,
                                      miopenRNNBiasMode_t biasMode,
                                      miopenRNNAlgo_t algo,
                                      miopenDataType_t dataType);

/**
 * The same, with dropout between the layers in training. dropoutDesc is borrowed, so it must outlive its use here, and
 * later changes to it take effect. It may be null. Unless it has state_evo set, all layers and calls share one mask.
 * The masks are the last bytes of the reserve space's queried size: for each layer but the last, one byte for each
 * element of its packed output. With use_mask they are read from there, and none is drawn.
 */
MIOPEN_EXPORT
miopenStatus_t miopenSetRNNDescriptor_V2(miopenRNNDescriptor_t rnnDesc,
                                         int hsize,
                                         int nlayers,
                                         miopenDropoutDescriptor_t dropoutDesc,
                                         miopenRNNInputMode_t inMode,
                                         miopenRNNDirectionMode_t direction,
                                         miopenRNNMode_t rnnMode,
                                         miopenRNNBiasMode_t biasMode,
                                         miopenRNNAlgo_t algo,
                                         miopenDataType_t dataType);

/**
 * Sets the padding mode. A sequence descriptor has its own layout, which this does not change.
 */
MIOPEN_EXPORT miopenStatus_t miopenSetRNNPaddingMode(miopenRNNDescriptor_t rnnDesc, miopenRNNPaddingMode_t paddingMode);

/**
 * Reads the padding mode.
 */
MIOPEN_EXPORT
miopenStatus_t miopenGetRNNPaddingMode(miopenRNNDescriptor_t rnnDesc,
                                       miopenRNNPaddingMode_t *paddingMode);

/**
 * The size of the weight buffer. xDesc is one step's descriptor.
 */
MIOPEN_EXPORT
miopenStatus_t miopenGetRNNParamsSize(miopenHandle_t handle,
                                      miopenRNNDescriptor_t rnnDesc,
                                      miopenTensorDescriptor_t xDesc,
                                      size_t *numBytes,
                                      miopenDataType_t dtype);

/**
 * Sets wDesc to a packed tensor as large as the weight buffer.
 */
MIOPEN_EXPORT
miopenStatus_t miopenGetRNNParamsDescriptor(miopenHandle_t handle,
                                            miopenRNNDescriptor_t rnnDesc,
                                            miopenTensorDescriptor_t xDesc,
                                            miopenTensorDescriptor_t wDesc,
                                            miopenDataType_t dtype);

/**
 * The size of one gate's matrix. `layer` is the layer times the directions, plus the direction. With G gates, paramID
 * is g for gate g's input weights and G + g for its recurrent weights. A matrix has one row for each unit.
 */
MIOPEN_EXPORT
miopenStatus_t miopenGetRNNLayerParamSize(miopenHandle_t handle,
                                          miopenRNNDescriptor_t rnnDesc,
                                          int layer,
                                          miopenTensorDescriptor_t xDesc,
                                          int paramID,
                                          size_t *numBytes);

/**
 * The size of one gate's bias. `layer` and biasID count as for the matrices.
 */
MIOPEN_EXPORT
miopenStatus_t miopenGetRNNLayerBiasSize(miopenHandle_t handle,
                                         miopenRNNDescriptor_t rnnDesc,
                                         int layer,
                                         int biasID,
                                         size_t *numBytes);

/**
 * Describes a matrix in paramDesc and, unless layerParam is null, copies it there from w.
 */
MIOPEN_EXPORT
miopenStatus_t miopenGetRNNLayerParam(miopenHandle_t handle,
                                      miopenRNNDescriptor_t rnnDesc,
                                      int layer,
                                      miopenTensorDescriptor_t xDesc,
                                      miopenTensorDescriptor_t wDesc,
                                      const void *w,
                                      int paramID,
                                      miopenTensorDescriptor_t paramDesc,
                                      void *layerParam);

/**
 * Describes a bias in biasDesc and, unless layerBias is null, copies it there from w. Without biases it does nothing.
 */
MIOPEN_EXPORT
miopenStatus_t miopenGetRNNLayerBias(miopenHandle_t handle,
                                     miopenRNNDescriptor_t rnnDesc,
                                     int layer,
                                     miopenTensorDescriptor_t xDesc,
                                     miopenTensorDescriptor_t wDesc,
                                     const void *w,
                                     int biasID,
                                     miopenTensorDescriptor_t biasDesc,
                                     void *layerBias);

/**
 * Describes a matrix in paramDesc, and gives its offset in w, in elements, unless that pointer is null.
 */
MIOPEN_EXPORT
miopenStatus_t miopenGetRNNLayerParamOffset(miopenRNNDescriptor_t rnnDesc,
                                            int layer,
                                            miopenTensorDescriptor_t xDesc,
                                            int paramID,
                                            miopenTensorDescriptor_t paramDesc,
                                            size_t *layerParamOffset);

/**
 * The same for a bias. Without biases it does nothing.
 */
MIOPEN_EXPORT
miopenStatus_t miopenGetRNNLayerBiasOffset(miopenRNNDescriptor_t rnnDesc,
                                           int layer,
                                           miopenTensorDescriptor_t xDesc,
                                           int biasID,
                                           miopenTensorDescriptor_t biasDesc,
                                           size_t *layerBiasOffset);

/**
 * Copies a matrix into w.
 */
MIOPEN_EXPORT
miopenStatus_t miopenSetRNNLayerParam(miopenHandle_t handle,
                                      miopenRNNDescriptor_t rnnDesc,
                                      int layer,
                                      miopenTensorDescriptor_t xDesc,
                                      miopenTensorDescriptor_t wDesc,
                                      void *w,
                                      int paramID,
                                      miopenTensorDescriptor_t paramDesc,
                                      const void *layerParam);

/**
 * Copies a bias into w. Without biases it does nothing.
 */
MIOPEN_EXPORT
miopenStatus_t miopenSetRNNLayerBias(miopenHandle_t handle,
                                     miopenRNNDescriptor_t rnnDesc,
                                     int layer,
                                     miopenTensorDescriptor_t xDesc,
                                     miopenTensorDescriptor_t wDesc,
                                     void *w,
                                     int biasID,
                                     miopenTensorDescriptor_t biasDesc,
                                     const void *layerBias);

/**
 * Like miopenRNNForwardInference, but applies dropout, and keeps what the backward calls need in reserveSpace.
 *
 * @param reserveSpace Device memory of the size that `miopenGetRNNTrainingReserveSize` gives
 */
MIOPEN_EXPORT
miopenStatus_t miopenRNNForwardTraining(miopenHandle_t handle,
                                        miopenRNNDescriptor_t rnnDesc,
                                        int sequenceLen,
                                        const miopenTensorDescriptor_t *xDesc,
                                        const void *x,
                                        miopenTensorDescriptor_t hxDesc,
                                        const void *hx,
                                        miopenTensorDescriptor_t cxDesc,
                                        const void *cx,
                                        miopenTensorDescriptor_t wDesc,
                                        const void *w,
                                        const miopenTensorDescriptor_t *yDesc,
                                        void *y,
                                        miopenTensorDescriptor_t hyDesc,
                                        void *hy,
                                        miopenTensorDescriptor_t cyDesc,
                                        void *cy,
                                        void *workSpace,
                                        size_t workSpaceNumBytes,
                                        void *reserveSpace,
                                        size_t reserveSpaceNumBytes);

/**
 * The gradients of x, hx and cx, after miopenRNNForwardTraining with the same w. Null dhy and dcy are zeros;
 * null dhx and dcx are not written. y, hx and cx are not read. dx, dhx and dcx may overlap dy, dhy and dcy.
 */
MIOPEN_EXPORT
miopenStatus_t miopenRNNBackwardData(miopenHandle_t handle,
                                     miopenRNNDescriptor_t rnnDesc,
                                     int sequenceLen,
                                     const miopenTensorDescriptor_t *yDesc,
                                     const void *y,
                                     const miopenTensorDescriptor_t *dyDesc,
                                     const void *dy,
                                     miopenTensorDescriptor_t dhyDesc,
                                     const void *dhy,
                                     miopenTensorDescriptor_t dcyDesc,
                                     const void *dcy,
                                     miopenTensorDescriptor_t wDesc,
                                     const void *w,
                                     miopenTensorDescriptor_t hxDesc,
                                     const void *hx,
                                     miopenTensorDescriptor_t cxDesc,
                                     const void *cx,
                                     const miopenTensorDescriptor_t *dxDesc,
                                     void *dx,
                                     miopenTensorDescriptor_t dhxDesc,
                                     void *dhx,
                                     miopenTensorDescriptor_t dcxDesc,
                                     void *dcx,
                                     void *workSpace,
                                     size_t workSpaceNumBytes,
                                     void *reserveSpace,
                                     size_t reserveSpaceNumBytes);

/**
 * Overwrites dw with the gradient of w. workSpace must be as miopenRNNBackwardData left it. y is not read.
 */
MIOPEN_EXPORT
miopenStatus_t miopenRNNBackwardWeights(miopenHandle_t handle,
                                        miopenRNNDescriptor_t rnnDesc,
                                        int sequenceLen,
                                        const miopenTensorDescriptor_t *xDesc,
                                        const void *x,
                                        miopenTensorDescriptor_t hxDesc,
                                        const void *hx,
                                        const miopenTensorDescriptor_t *yDesc,
                                        const void *y,
                                        miopenTensorDescriptor_t dwDesc,
                                        void *dw,
                                        void *workSpace,
                                        size_t workSpaceNumBytes,
                                        const void *reserveSpace,
                                        size_t reserveSpaceNumBytes);

/**
 * Runs the network. xDesc and yDesc hold a batch x width descriptor for each time step, and the steps lie back to
 * back. The batch may shrink from step to step, so sequences are sorted longest first. The states are (layers *
 * directions) x batch x units, and each may be null. A null hx or cx is zeros. y, hy and cy may overlap x, hx and cx.
 * sequenceLen times the layers is at most 1,048,576.
 *
 * @param xDesc A host array of sequenceLen descriptors; so is yDesc
 * @param hx With cx, the first hidden and cell states. Only an LSTM has cell states
 * @param w All weights and biases: see `miopenGetRNNParamsSize` and `miopenGetRNNLayerParamOffset`
 * @param hy With cy, gets the last states
 * @param workSpace Device memory of the size that `miopenGetRNNWorkspaceSize` gives
 */
MIOPEN_EXPORT
miopenStatus_t miopenRNNForwardInference(miopenHandle_t handle,
                                         miopenRNNDescriptor_t rnnDesc,
                                         int sequenceLen,
                                         const miopenTensorDescriptor_t *xDesc,
                                         const void *x,
                                         miopenTensorDescriptor_t hxDesc,
                                         const void *hx,
                                         miopenTensorDescriptor_t cxDesc,
                                         const void *cx,
                                         miopenTensorDescriptor_t wDesc,
                                         const void *w,
                                         const miopenTensorDescriptor_t *yDesc,
                                         void *y,
                                         miopenTensorDescriptor_t hyDesc,
                                         void *hy,
                                         miopenTensorDescriptor_t cyDesc,
                                         void *cy,
                                         void *workSpace,
                                         size_t workSpaceNumBytes);

/**
 * Makes a descriptor, which must be set before use.
 */
MIOPEN_EXPORT miopenStatus_t miopenCreateSeqTensorDescriptor(miopenSeqTensorDescriptor_t *tensorDesc);

/**
 * Frees a descriptor.
 */
MIOPEN_EXPORT miopenStatus_t miopenDestroySeqTensorDescriptor(miopenSeqTensorDescriptor_t tensorDesc);

/**
 * Describes batchSize sequences of vectorSize values in each step.
 *
 * @param sequenceLenArray A host array of batchSize lengths. A pass needs each to be at least 1
 * @param paddingMarker Null for 0, or points to the element, in host memory, that an output has past a sequence's end
 */
MIOPEN_EXPORT
miopenStatus_t miopenSetRNNDataSeqTensorDescriptor(miopenSeqTensorDescriptor_t seqTensorDesc,
                                                   miopenDataType_t dataType,
                                                   miopenRNNBaseLayout_t layout,
                                                   int maxSequenceLen,
                                                   int batchSize,
                                                   int vectorSize,
                                                   const int *sequenceLenArray,
                                                   void *paddingMarker);

/**
 * Reads the descriptor, with at most sequenceLenArrayLimit lengths. Any output may be null. paddingMarker is written
 * only if one was set.
 */
MIOPEN_EXPORT
miopenStatus_t miopenGetRNNDataSeqTensorDescriptor(miopenSeqTensorDescriptor_t seqTensorDesc,
                                                   miopenDataType_t *dataType,
                                                   miopenRNNBaseLayout_t *layout,
                                                   int *maxSequenceLen,
                                                   int *batchSize,
                                                   int *vectorSize,
                                                   int sequenceLenArrayLimit,
                                                   int *sequenceLenArray,
                                                   void *paddingMarker);

/**
 * Gives the sizes of the workspace and the reserve space. Inference needs no reserve space. Either output may be null.
 */
MIOPEN_EXPORT
miopenStatus_t miopenGetRNNTempSpaceSizes(miopenHandle_t handle,
                                          miopenRNNDescriptor_t rnnDesc,
                                          miopenSeqTensorDescriptor_t xDesc,
                                          miopenRNNFWDMode_t fwdMode,
                                          size_t *workSpaceSize,
                                          size_t *reserveSpaceSize);

/**
 * `miopenRNNForwardTraining` or `miopenRNNForwardInference`, on sequence tensors. xDesc and yDesc have the same
 * lengths, and may differ in layout. The states keep the sequences in the caller's order.
 */
MIOPEN_EXPORT
miopenStatus_t miopenRNNForward(miopenHandle_t handle,
                                miopenRNNDescriptor_t rnnDesc,
                                miopenRNNFWDMode_t fwdMode,
                                miopenSeqTensorDescriptor_t xDesc,
                                const void *x,
                                miopenTensorDescriptor_t hDesc,
                                const void *hx,
                                void *hy,
                                miopenTensorDescriptor_t cDesc,
                                const void *cx,
                                void *cy,
                                miopenSeqTensorDescriptor_t yDesc,
                                void *y,
                                const void *w,
                                size_t weightSpaceSize,
                                void *workSpace,
                                size_t workSpaceNumBytes,
                                void *reserveSpace,
                                size_t reserveSpaceNumBytes);

/**
 * `miopenRNNBackwardData` on sequence tensors.
 */
MIOPEN_EXPORT
miopenStatus_t miopenRNNBackwardSeqData(miopenHandle_t handle,
                                        miopenRNNDescriptor_t rnnDesc,
                                        miopenSeqTensorDescriptor_t yDesc,
                                        const void *y,
                                        const void *dy,
                                        miopenTensorDescriptor_t hDesc,
                                        const void *hx,
                                        const void *dhy,
                                        void *dhx,
                                        miopenTensorDescriptor_t cDesc,
                                        const void *cx,
                                        const void *dcy,
                                        void *dcx,
                                        miopenSeqTensorDescriptor_t xDesc,
                                        void *dx,
                                        const void *w,
                                        size_t weightSpaceSize,
                                        void *workSpace,
                                        size_t workSpaceNumBytes,
                                        void *reserveSpace,
                                        size_t reserveSpaceNumBytes);

/**
 * `miopenRNNBackwardWeights` on sequence tensors.
 */
MIOPEN_EXPORT
miopenStatus_t miopenRNNBackwardWeightsSeqTensor(miopenHandle_t handle,
                                                 miopenRNNDescriptor_t rnnDesc,
                                                 miopenSeqTensorDescriptor_t xDesc,
                                                 const void *x,
                                                 miopenTensorDescriptor_t hDesc,
                                                 const void *hx,
                                                 miopenSeqTensorDescriptor_t yDesc,
                                                 const void *y,
                                                 void *dw,
                                                 size_t weightSpaceSize,
                                                 void *workSpace,
                                                 size_t workSpaceNumBytes,
                                                 const void *reserveSpace,
                                                 size_t reserveSpaceNumBytes);

/**
 * The workspace that every pass needs. It carries data from miopenRNNBackwardData to miopenRNNBackwardWeights.
 */
MIOPEN_EXPORT
miopenStatus_t miopenGetRNNWorkspaceSize(miopenHandle_t handle,
                                         miopenRNNDescriptor_t rnnDesc,
                                         int sequenceLen,
                                         const miopenTensorDescriptor_t *xDesc,
                                         size_t *numBytes);

/**
 * The reserve space that carries data from miopenRNNForwardTraining to both backward calls.
 */
MIOPEN_EXPORT
miopenStatus_t miopenGetRNNTrainingReserveSize(miopenHandle_t handle,
                                               miopenRNNDescriptor_t rnnDesc,
                                               int sequenceLen,
                                               const miopenTensorDescriptor_t *xDesc,
                                               size_t *numBytes);

/**
 * The size of x, if it is packed.
 */
MIOPEN_EXPORT
miopenStatus_t miopenGetRNNInputTensorSize(miopenHandle_t handle,
                                           miopenRNNDescriptor_t rnnDesc,
                                           int seqLen,
                                           miopenTensorDescriptor_t *xDesc,
                                           size_t *numBytes);

/**
 * The size of a hidden or cell state, if it is packed.
 */
MIOPEN_EXPORT
miopenStatus_t miopenGetRNNHiddenTensorSize(miopenHandle_t handle,
                                            miopenRNNDescriptor_t rnnDesc,
                                            int seqLen,
                                            miopenTensorDescriptor_t *xDesc,
                                            size_t *numBytes);

/**
 * Rotates each pair of neighbours along the last axis: y[2i] = x[2i] cos[2i] - x[2i + 1] sin[2i], and
 * y[2i + 1] = x[2i + 1] cos[2i + 1] + x[2i] sin[2i + 1]. cos and sin have x's last axes, or 1 in their place, and
 * repeat along the others. y may be x.
 */
MIOPEN_EXPORT
miopenStatus_t miopenRoPEForward(miopenHandle_t handle,
                                 miopenTensorDescriptor_t xDesc,
                                 const void *x,
                                 miopenTensorDescriptor_t cosDesc,
                                 const void *cos,
                                 miopenTensorDescriptor_t sinDesc,
                                 const void *sin,
                                 miopenTensorDescriptor_t yDesc,
                                 void *y);

/**
 * The gradient of `miopenRoPEForward`. dx may be dy.
 */
MIOPEN_EXPORT
miopenStatus_t miopenRoPEBackward(miopenHandle_t handle,
                                  miopenTensorDescriptor_t dyDesc,
                                  const void *dy,
                                  miopenTensorDescriptor_t cosDesc,
                                  const void *cos,
                                  miopenTensorDescriptor_t sinDesc,
                                  const void *sin,
                                  miopenTensorDescriptor_t dxDesc,
                                  void *dx);

/**
 * y = alpha * softmax(x) + beta * y, over the channels. y may be x.
 */
MIOPEN_EXPORT
miopenStatus_t miopenSoftmaxForward(miopenHandle_t handle,
                                    const void *alpha,
                                    miopenTensorDescriptor_t xDesc,
                                    const void *x,
                                    const void *beta,
                                    miopenTensorDescriptor_t yDesc,
                                    void *y);

/**
 * dx = alpha * y * (dy - sum(dy * y)) + beta * dx, over the channels. dx may be dy or y.
 */
MIOPEN_EXPORT
miopenStatus_t miopenSoftmaxBackward(miopenHandle_t handle,
                                     const void *alpha,
                                     miopenTensorDescriptor_t yDesc,
                                     const void *y,
                                     miopenTensorDescriptor_t dyDesc,
                                     const void *dy,
                                     const void *beta,
                                     miopenTensorDescriptor_t dxDesc,
                                     void *dx);

/**
 * Like miopenSoftmaxForward, with a choice of algorithm and mode.
 */
MIOPEN_EXPORT
miopenStatus_t miopenSoftmaxForward_V2(miopenHandle_t handle,
                                       const void *alpha,
                                       miopenTensorDescriptor_t xDesc,
                                       const void *x,
                                       const void *beta,
                                       miopenTensorDescriptor_t yDesc,
                                       void *y,
                                       miopenSoftmaxAlgorithm_t algorithm,
                                       miopenSoftmaxMode_t mode);

/**
 * Like miopenSoftmaxBackward, with a choice of algorithm and mode. y is the plain result of that forward call.
 */
MIOPEN_EXPORT
miopenStatus_t miopenSoftmaxBackward_V2(miopenHandle_t handle,
                                        const void *alpha,
                                        miopenTensorDescriptor_t yDesc,
                                        const void *y,
                                        miopenTensorDescriptor_t dyDesc,
                                        const void *dy,
                                        const void *beta,
                                        miopenTensorDescriptor_t dxDesc,
                                        void *dx,
                                        miopenSoftmaxAlgorithm_t algorithm,
                                        miopenSoftmaxMode_t mode);

/**
 * The name of a status, such as "miopenStatusBadParm", in static storage.
 */
MIOPEN_EXPORT const char *miopenGetErrorString(miopenStatus_t error);

/**
 * Makes a descriptor of rank 0, which must be set before use.
 */
MIOPEN_EXPORT miopenStatus_t miopenCreateTensorDescriptor(miopenTensorDescriptor_t *tensorDesc);

/**
 * Describes a packed NCHW tensor.
 */
MIOPEN_EXPORT
miopenStatus_t miopenSet4dTensorDescriptor(miopenTensorDescriptor_t tensorDesc,
                                           miopenDataType_t dataType,
                                           int n,
                                           int c,
                                           int h,
                                           int w);

/**
 * Describes a tensor in a named layout. `lens` is in N, C, [D,] H, W order, whatever the layout.
 */
MIOPEN_EXPORT
miopenStatus_t miopenSetNdTensorDescriptorWithLayout(miopenTensorDescriptor_t tensorDesc,
                                                     miopenDataType_t dataType,
                                                     miopenTensorLayout_t tensorLayout,
                                                     const int *lens,
                                                     int num_lens);

/**
 * Describes a tensor of rank 4 with any strides.
 */
MIOPEN_EXPORT
miopenStatus_t miopenSet4dTensorDescriptorEx(miopenTensorDescriptor_t tensorDesc,
                                             miopenDataType_t dataType,
                                             int n,
                                             int c,
                                             int h,
                                             int w,
                                             int nStride,
                                             int cStride,
                                             int hStride,
                                             int wStride);

/**
 * Reads a descriptor of rank 4. Every output is required.
 */
MIOPEN_EXPORT
miopenStatus_t miopenGet4dTensorDescriptor(miopenTensorDescriptor_t tensorDesc,
                                           miopenDataType_t *dataType,
                                           int *n,
                                           int *c,
                                           int *h,
                                           int *w,
                                           int *nStride,
                                           int *cStride,
                                           int *hStride,
                                           int *wStride);

/**
 * Describes a tensor of any rank. With null `stridesA` it is packed, the last axis fastest.
 *
 * @param nbDims The rank, from 1 to 8: the length of the host arrays dimsA and stridesA
 */
MIOPEN_EXPORT
miopenStatus_t miopenSetTensorDescriptor(miopenTensorDescriptor_t tensorDesc,
                                         miopenDataType_t dataType,
                                         int nbDims,
                                         const int *dimsA,
                                         const int *stridesA);

/**
 * `miopenSetTensorDescriptor` with 64-bit lengths and strides.
 */
MIOPEN_EXPORT
miopenStatus_t miopenSetTensorDescriptorV2(miopenTensorDescriptor_t tensorDesc,
                                           miopenDataType_t dataType,
                                           int nbDims,
                                           const size_t *dimsA,
                                           const size_t *stridesA);

/**
 * MIOpen casts a convolution's operands to 8-bit floats with this. Here only the tensor's own type is taken.
 */
MIOPEN_EXPORT miopenStatus_t miopenSetTensorCastType(miopenTensorDescriptor_t tensorDesc, miopenDataType_t cast_type);

/**
 * The descriptor's rank.
 */
MIOPEN_EXPORT miopenStatus_t miopenGetTensorDescriptorSize(miopenTensorDescriptor_t tensorDesc, int *size);

/**
 * Reads a descriptor of any rank. Each output may be null.
 */
MIOPEN_EXPORT
miopenStatus_t miopenGetTensorDescriptor(miopenTensorDescriptor_t tensorDesc,
                                         miopenDataType_t *dataType,
                                         int *dimsA,
                                         int *stridesA);

/**
 * Frees a descriptor.
 */
MIOPEN_EXPORT miopenStatus_t miopenDestroyTensorDescriptor(miopenTensorDescriptor_t tensorDesc);

/**
 * The least size of a buffer that holds the tensor, gaps included.
 */
MIOPEN_EXPORT miopenStatus_t miopenGetTensorNumBytes(miopenTensorDescriptor_t tensorDesc, size_t *numBytes);

/**
 * C = op(alpha1 * A, alpha2 * B) + beta * C, with float scalars. B is repeated along its axes of length 1. C may be
 * A or B. If C is 1 x 1 x W and B is 1 x M x W, the results for B's M rows are added up.
 */
MIOPEN_EXPORT
miopenStatus_t miopenOpTensor(miopenHandle_t handle,
                              miopenTensorOp_t tensorOp,
                              const void *alpha1,
                              miopenTensorDescriptor_t aDesc,
                              const void *A,
                              const void *alpha2,
                              miopenTensorDescriptor_t bDesc,
                              const void *B,
                              const void *beta,
                              miopenTensorDescriptor_t cDesc,
                              void *C);

/**
 * y = alpha * (y + b) + beta * y. b is repeated along its axes of length 1.
 */
MIOPEN_EXPORT
miopenStatus_t miopenConvolutionForwardBias(miopenHandle_t handle,
                                            const void *alpha,
                                            miopenTensorDescriptor_t bDesc,
                                            const void *b,
                                            const void *beta,
                                            miopenTensorDescriptor_t yDesc,
                                            void *y);

/**
 * Sets every element to `*alpha`, which has the tensor's own type.
 */
MIOPEN_EXPORT
miopenStatus_t miopenSetTensor(miopenHandle_t handle,
                               miopenTensorDescriptor_t yDesc,
                               void *y,
                               const void *alpha);

/**
 * Multiplies every element by `*alpha`, which has the tensor's own type: a float type, int32 or double.
 */
MIOPEN_EXPORT
miopenStatus_t miopenScaleTensor(miopenHandle_t handle,
                                 miopenTensorDescriptor_t yDesc,
                                 void *y,
                                 const void *alpha);

/**
 * y = alpha * x + beta * y between any two layouts, with scalars of the tensors' own type. If one tensor is int8, the
 * scalars are floats, the other may be int8x4, and the channels may be padded with zeros to a multiple of 4, or cut.
 * Between two different float types it casts, and the scalars are floats. y may be x only if their descriptors agree.
 */
MIOPEN_EXPORT
miopenStatus_t miopenTransformTensor(miopenHandle_t handle,
                                     const void *alpha,
                                     miopenTensorDescriptor_t xDesc,
                                     const void *x,
                                     const void *beta,
                                     miopenTensorDescriptor_t yDesc,
                                     void *y);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* MIOPEN_GUARD_MIOPEN_H_ */

#ifndef MIOPEN_GUARD_TRAILER_
#define MIOPEN_GUARD_TRAILER_
#pragma GCC diagnostic pop
#ifdef __cplusplus
/* MIOpen's default arguments. GCC would make them part of the functions' own types, which could not be declared again. */
inline miopenStatus_t miopenKthvalueForwardWithDefaults(miopenHandle_t handle, miopenTensorDescriptor_t inputDesc,
    const void *input, miopenTensorDescriptor_t outputDesc, void *output, miopenTensorDescriptor_t indicesDesc,
    size_t *indices, size_t k, int32_t dim = -1, bool keepDim = false) {
    return miopenKthvalueForward(handle, inputDesc, input, outputDesc, output, indicesDesc, indices, k, dim, keepDim);
}
inline miopenStatus_t miopenSoftMarginLossForwardWithDefaults(miopenHandle_t handle, miopenTensorDescriptor_t inputDesc,
    const void *input, miopenTensorDescriptor_t targetDesc, const void *target, miopenTensorDescriptor_t outputDesc,
    void *output, miopenLossReductionMode_t reduction, void *workspace = nullptr, size_t bytes = 0) {
    return miopenSoftMarginLossForward(handle, inputDesc, input, targetDesc, target, outputDesc, output, reduction,
        workspace, bytes);
}
#define miopenKthvalueForward(...) miopenKthvalueForwardWithDefaults(__VA_ARGS__)
#define miopenSoftMarginLossForward(...) miopenSoftMarginLossForwardWithDefaults(__VA_ARGS__)
#endif
#endif
