// Every export, with each argument spoilt in turn and then with random mixes. No kernel can be built, so each call
// ends after its checks and its planning: it must return a status that is not a panic's, and after a failure it must
// have written nothing. The exact refusals are in each family's own tests.
#include <limits.h>
#include <signal.h>
#include <unistd.h>

#include "shim.h"

enum { MAX_PARAMETERS = 48, ROOM = 1024, UNWRITTEN = 0x5a, BUFFER_BYTES = 1 << 24, RANDOM_CALLS = 300 };

typedef struct {
    intptr_t word;
    double real;
} Value;

typedef struct {
    const char *type, *name;
    bool is_const;
    int least, most;  // of an enum's values; otherwise -1
} Parameter;

typedef struct {
    const char *name;
    miopenStatus_t (*call)(const Value *);
    int count;
    Parameter parameters[MAX_PARAMETERS];
} Export;

#include "exports.h"

typedef struct {
    const char *type, *create, *destroy, *setters[4];  // names, less "miopen"
} ObjectType;

#define DESCRIPTOR(name, ...)                                                                                  \
    {                                                                                                          \
        "miopen" name "Descriptor_t", "Create" name "Descriptor", "Destroy" name "Descriptor", { __VA_ARGS__ } \
    }
static const ObjectType OBJECT_TYPES[] = {
    DESCRIPTOR("Tensor", "SetTensorDescriptor", "SetNdTensorDescriptorWithLayout", "Set4dTensorDescriptorEx"),
    DESCRIPTOR("Convolution", "InitConvolutionDescriptor", "InitConvolutionNdDescriptor", "SetConvolutionGroupCount",
               "SetTransposeConvOutputPadding"),
    DESCRIPTOR("Pooling", "Set2dPoolingDescriptor", "SetNdPoolingDescriptor", "SetPoolingIndexType"),
    DESCRIPTOR("LRN", "SetLRNDescriptor"),
    DESCRIPTOR("Activation", "SetActivationDescriptor"),
    DESCRIPTOR("RNN", "SetRNNDescriptor", "SetRNNDescriptor_V2"),
    DESCRIPTOR("CTCLoss", "SetCTCLossDescriptor"),
    DESCRIPTOR("Dropout", "RestoreDropoutDescriptor"),
    DESCRIPTOR("ReduceTensor", "SetReduceTensorDescriptor"),
    DESCRIPTOR("SeqTensor", "SetRNNDataSeqTensorDescriptor"),
    {"miopenMhaDescriptor_t", "CreateMhaDescriptor", NULL, {"SetMhaDescriptor"}},
    {"miopenSoftmaxDescriptor_t", "CreateSoftmaxDescriptor", NULL, {"SetSoftmaxDescriptor"}},
    {"miopenFusionPlanDescriptor_t",
     "CreateFusionPlan",
     "DestroyFusionPlan",
     {"CreateOpConvForward", "CreateOpBiasForward", "CreateOpBatchNormInference", "CreateOpActivationForward"}},
    {"miopenFusionOpDescriptor_t", NULL, NULL, {0}},
    {"miopenOperatorArgs_t", "CreateOperatorArgs", "DestroyOperatorArgs", {"SetOpArgsConvForward"}},
    {"miopenProblem_t", "CreateConvProblem", "DestroyProblem", {"SetProblemTensorDescriptor"}},
    {"miopenFindOptions_t",
     "CreateFindOptions",
     "DestroyFindOptions",
     {"SetFindOptionWorkspaceLimit", "SetFindOptionPreallocatedTensor", "SetFindOptionPreallocatedWorkspace"}},
    {"miopenSolution_t", "FindSolutions", "DestroySolution", {0}},
};

// The ways to create the type that has none above.
static const char *const OPERATIONS[] = {
    "CreateOpConvForward",       "CreateOpBiasForward",        "CreateOpBatchNormInference", "CreateOpBatchNormForward",
    "CreateOpBatchNormBackward", "CreateOpActivationBackward", "CreateOpActivationForward",
};

// All unspoilt tensors of a call share one of these, which is what lets many calls pass their checks.
static const int SHAPES[][6] = {
    {4, 1, 1, 1, 1},
    {4, 2, 2, 1, 1},
    {4, 0, 0, 1, 1},
    {5, 1, 1, 1, 1, 1},
    {2, 1, 1},
    {3, 1, 1, 1},
    {3, 2, 2, 2},
    // From here on they are huge.
    {4, 65536, 65536, 1, 1},
    {4, 1 << 30, 1 << 30, 1, 1},
    {4, 1, 1, 1 << 30, 1 << 30},
    {4, INT_MAX, 1, 1, 1},
    {4, 1, INT_MAX, 1, 1},
    {5, 0, INT_MAX, INT_MAX, INT_MAX, INT_MAX},
    {2, INT_MAX, 1},
    {3, 1, INT_MAX, 1},
};
enum { SMALL_SHAPES = 7, GOOD = 0, NOTHING = 1, SPOILINGS = 8 };

static const int *shape;
static miopenDataType_t data_type;
static bool may_be_huge;  // not where a size tells how long the caller's own arrays are
static cl_mem buffers[MAX_PARAMETERS], one_byte;
static int accepted;      // calls that passed every check
static char story[8192];  // the calls that led here

static struct {
    const Export *destroy;
    Value object;
} made[1024];
static int made_count;

static bool is(const char *text, const char *other) { return !strcmp(text, other); }

static bool starts_with_any(const char *name, const char *const *prefixes) {
    while (*prefixes && strncmp(name, *prefixes, strlen(*prefixes))) prefixes++;
    return *prefixes;
}
#define STARTS(name, ...) starts_with_any(name, (const char *[]){__VA_ARGS__, NULL})
#define TELL(...) snprintf(story + strlen(story), sizeof story - strlen(story), __VA_ARGS__)

static const Export *export_named(const char *name) {
    EACH(Export, function, EXPORTS)
        if (name && is(function->name + strlen("miopen"), name)) return function;
    return NULL;
}

static int random_shape(void) { return random_int(0, (may_be_huge ? COUNT(SHAPES) : SMALL_SHAPES) - 1); }

// Spoils about two of a call's arguments.
static void spoil_some(const Export *function, int *spoilings) {
    for (int i = 0; i < function->count; i++)
        spoilings[i] = random_int(0, function->count) < 2 ? random_int(1, SPOILINGS) : GOOD;
}

static intptr_t call(const Export *function, const int *spoilings, const ObjectType *type, intptr_t object);

static intptr_t make_object(const ObjectType *type, int spoiling) {
    enum { NEVER_SET = 2 };
    int spoilings[MAX_PARAMETERS] = {GOOD};
    const char *create = type->create ? type->create : OPERATIONS[random_int(0, COUNT(OPERATIONS) - 1)];
    const intptr_t object = spoiling == NOTHING ? 0 : call(export_named(create), spoilings, type, 0);
    if (!object) return 0;
    if (spoiling == NEVER_SET) return object;
    if (type == OBJECT_TYPES) {
        const int *own = spoiling == GOOD ? shape : SHAPES[random_shape()];
        const miopenDataType_t own_type = spoiling % 2 ? (miopenDataType_t)random_int(0, miopenDouble) : data_type;
        miopenSetTensorDescriptor((miopenTensorDescriptor_t)object, own_type, own[0], own + 1, NULL);
        if (spoiling != GOOD) TELL("tensor(shape %td, type %d) ", (own - SHAPES[0]) / 6, own_type);
        if (spoiling < SPOILINGS - 1) return object;
    } else if (is(type->type, "miopenProblem_t")) {
        for (miopenTensorArgumentId_t id = miopenTensorConvolutionX; id <= miopenTensorConvolutionY; id++)
            miopenSetProblemTensorDescriptor((miopenProblem_t)object, id, (void *)make_object(OBJECT_TYPES, GOOD));
    } else if (type->setters[0]) {
        call(export_named(type->setters[0]), spoilings, type, object);
    }
    for (size_t i = 0; spoiling != GOOD && i < COUNT(type->setters) && type->setters[i]; i++) {
        if (i > 0 && random_int(0, 1)) continue;
        spoil_some(export_named(type->setters[i]), spoilings);
        call(export_named(type->setters[i]), spoilings, type, object);
    }
    return object;
}

static intptr_t make_integer(const Parameter *parameter, int spoiling) {
    const char *name = parameter->name;
    const bool is_wide = !STARTS(parameter->type, "int", "unsigned int", "uint32");
    const intptr_t spoilt[] = {0, -1, 2, 3, 9, is_wide ? INTPTR_MAX : INT_MAX, INT_MIN, 1 << 16};
    const bool counts_array =
        STARTS(name, "seq", "nInputs", "batchSize", "xCount", "indexCount", "dimCount", "sliceCount") ||
        is(name, "size");
    if (spoiling != GOOD) {
        const intptr_t value = spoilt[spoiling - 1];
        const bool is_huge = value > 9 || (is_wide && value < 0);
        return is_huge && (counts_array || !may_be_huge) ? 4 : value;
    }
    if (STARTS(name, "pad", "adj", "layer", "paramID", "biasID", "blank", "op_idx", "labels", "offset", "sliceCount") ||
        is(name, "dim") || (is(name, "dims") && strchr(parameter->type, '*')))
        return 0;
    if (STARTS(name, "spatialDim", "nbDims", "requestedSpatialDim")) return 2;
    if (STARTS(name, "num_lens") || is(name, "dims")) return 4;
    if (counts_array) return is(name, "nInputs") ? 3 : 1;
    return (strstr(name, "Size") && !is(name, "vectorSize")) || strstr(name, "Bytes") ? BUFFER_BYTES : 1;
}

// A few tensors must differ from the others of their call.
static intptr_t make_tensor(const char *function, const char *name, int spoiling) {
    const intptr_t tensor = make_object(OBJECT_TYPES, spoiling);
    const bool is_index = strstr(function, "Getitem") && STARTS(name, "index", "error");
    const bool is_line = is_index || (strstr(function, "PReLU") && strstr(name, "weight")) ||
                         (strstr(function, "MultiMargin") && !is(name, "inputDesc"));
    if (spoiling == GOOD && (is_line || is(name, "hDesc") || is(name, "cDesc")) && (is_line || strstr(function, "RNN")))
        miopenSetTensorDescriptor((void *)tensor, is_index ? miopenInt32 : data_type, is_line ? 1 : 3, (int[]){1, 1, 1},
                                  NULL);
    return tensor;
}

// `room` is host memory for the argument to point to. It is left unwritten where the library is to write.
static Value make_value(const Export *function, const Parameter *parameter, int spoiling, void *room) {
    const char *type = parameter->type, *name = parameter->name;
    if (is(type, OBJECT_TYPES->type)) return (Value){.word = make_tensor(function->name, name, spoiling)};
    EACH(ObjectType, known, OBJECT_TYPES)
        if (is(type, known->type)) return (Value){.word = make_object(known, spoiling)};
    if (is(type, "float") || is(type, "double"))
        return (Value){.real = (double[]){0.5, 0, -1, 1, 2, NAN, INFINITY, -INFINITY, 1e30}[spoiling]};
    if (is(type, "bool")) return (Value){.word = spoiling % 2};
    if (parameter->most >= 0) {
        const int good =
            is(type, "miopenDataType_t") ? (int)data_type : parameter->least + is(type, "miopenRNNBaseLayout_t");
        const int spoilt[] = {good, -1, parameter->most + 1, INT_MAX};
        return (Value){.word = spoiling < 4 ? spoilt[spoiling] : random_int(parameter->least, parameter->most)};
    }
    if (STARTS(type, "int", "unsigned", "size_t", "uint", "long") && !strchr(type, '*'))
        return (Value){.word = make_integer(parameter, spoiling)};
    if (spoiling == NOTHING || strstr(type, "llocatorFunction") || is(name, "allocatorContext")) return (Value){0};
    if (is(type, "miopenHandle_t")) return (Value){.word = (intptr_t)handle};
    if (is(type, "miopenAcceleratorQueue_t")) return (Value){.word = (intptr_t)queue};
    cl_mem buffer = spoiling == GOOD ? buffers[parameter - function->parameters] : spoiling % 2 ? buffers[0] : one_byte;
    if (is(name, "indices")) return (Value){.word = (intptr_t)buffer};
    if (is(type, "void*") && !STARTS(name, "alpha", "beta", "paddingMarker")) return (Value){.word = (intptr_t)buffer};

    if (is(type, "void*")) {
        memcpy(room, (float[]){spoiling ? NAN : 1, 0}, 2 * sizeof(float));
    } else if ((is(type, "int*") || is(type, "int32_t*")) && parameter->is_const) {
        const int value = (int)make_integer(parameter, spoiling == SPOILINGS ? NOTHING : spoiling);
        for (size_t i = 0; i < ROOM / sizeof(int); i++) ((int *)room)[i] = value;
    } else if (is(type, "size_t*") && parameter->is_const) {
        for (size_t i = 0; i < ROOM / sizeof(size_t); i++) ((intptr_t *)room)[i] = make_integer(parameter, spoiling);
    } else if (is(type, "void* const*")) {
        for (size_t i = 0; i < ROOM / sizeof buffer; i++) ((cl_mem *)room)[i] = buffer;
    } else if (is(type, "miopenTensorDescriptor_t*") && (parameter->is_const || strstr(function->name, "RNN"))) {
        const intptr_t first = make_tensor(function->name, name, GOOD);
        const intptr_t rest = spoiling ? make_object(OBJECT_TYPES, spoiling - 1) : first;
        for (size_t i = 0; i < ROOM / sizeof first; i++) ((intptr_t *)room)[i] = i ? rest : first;
    } else if (is(type, "miopenTensorArgument_t*")) {
        miopenTensorArgument_t *tensors = memset(room, 0, ROOM);
        for (int i = 0; i < 9; i++)
            tensors[i].id = i + 1 + spoiling / 4, tensors[i].buffer = spoiling ? buffer : buffers[i];
    }
    return (Value){.word = (intptr_t)room};
}

// With a `type`, `object` is the argument of that type; if it is 0, the result is the one that the call makes.
static intptr_t call(const Export *function, const int *spoilings, const ObjectType *type, intptr_t object) {
    Value values[MAX_PARAMETERS];
    intptr_t rooms[function->count][ROOM / sizeof(intptr_t)], before[function->count][ROOM / sizeof(intptr_t)];
    memset(rooms, UNWRITTEN, sizeof rooms);
    const char *must_refuse = NULL;
    for (int i = 0; i < function->count; i++) {
        const Parameter *parameter = &function->parameters[i];
        const bool is_given = object && is(parameter->type, type->type);
        values[i] = is_given ? (Value){.word = object} : make_value(function, parameter, spoilings[i], rooms[i]);
        const bool is_bad_enum = parameter->most >= 0 && (values[i].word < 0 || values[i].word > parameter->most);
        const bool needs_handle = is(parameter->name, "handle") && !is(function->name, "miopenGetDropoutDescriptor");
        if (is_bad_enum || (needs_handle && !values[i].word)) must_refuse = parameter->name;
    }
    memcpy(before, rooms, sizeof rooms);
    if (!type || memcmp(spoilings, (int[MAX_PARAMETERS]){GOOD}, sizeof(int[MAX_PARAMETERS]))) {
        TELL("%s(", function->name);
        for (int i = 0; i < function->count; i++)
            if (spoilings[i]) TELL("%s #%d = %td; ", function->parameters[i].name, spoilings[i], values[i].word);
        TELL(") ");
    }

    const miopenStatus_t status = function->call(values);
    const char *message = miopenExtGetLastError();
    if (!type) accepted += status == miopenStatusSuccess || strstr(message, "clCreateProgramWithSource");
    CHECK(status != miopenStatusInternalError, "%s\n    after %s", message, story);
    CHECK(!must_refuse || status != miopenStatusSuccess, "%s was accepted: %s", must_refuse, story);
    if (status != miopenStatusSuccess) {
        CHECK(STARTS(message, function->name), "the message is \"%s\": %s", message, story);
        CHECK(!memcmp(before, rooms, sizeof rooms), "a failed call wrote a result: %s\n    after %s", message, story);
        return 0;
    }
    intptr_t result = 0;
    EACH(ObjectType, known, OBJECT_TYPES)
        for (int i = 0; i < function->count; i++) {
            const char *own = function->parameters[i].type;
            if (!STARTS(own, known->type) || !strchr(own, '*')) continue;
            if (known == type) result = rooms[i][0];
            if (!known->destroy || !STARTS(function->name, "miopenCreate", "miopenFindSol")) continue;
            for (int slot = 0; rooms[i][slot] != before[i][slot]; slot++)
                made[made_count].destroy = export_named(known->destroy),
                made[made_count++].object.word = rooms[i][slot];
        }
    return result;
}

static void try_once(const Export *function, const int *spoilings, bool random_setting) {
    may_be_huge = !strstr(function->name, "CTCLossWork") && !is(function->name, "miopenCTCLoss");
    const int usual = strstr(function->name, "RNN") ? 4 : strstr(function->name, "CTC") ? 6 : 0;
    const int index = random_setting ? random_shape() : usual;
    shape = SHAPES[index];
    data_type = random_setting && random_int(0, 1) ? (miopenDataType_t)random_int(0, miopenDouble) : miopenFloat;
    shim.buffers_are_endless = random_setting && random_int(0, 3);
    snprintf(story, sizeof story, "shape %d, type %d, endless buffers %d: ", index, data_type,
             shim.buffers_are_endless);
    alarm(60);
    call(function, spoilings, NULL, 0);
    alarm(0);
    while (made_count) made_count--, CHECK_OK(made[made_count].destroy->call(&made[made_count].object));
}

static void tell_and_die(int number) {
    printf("%s after %s\n", strsignal(number), story);
    _exit(1);
}

static void every_export(void) {
    const int fatal[] = {SIGALRM, SIGSEGV, SIGABRT};
    EACH(int, number, fatal) signal(*number, tell_and_die);
    for (int i = 0; i < MAX_PARAMETERS; i++)
        buffers[i] = clCreateBuffer(context, CL_MEM_READ_WRITE, BUFFER_BYTES, NULL, NULL);
    one_byte = clCreateBuffer(context, CL_MEM_READ_WRITE, 1, NULL, NULL);
    shim.refuse_builds = true;
    shim.largest_buffer = BUFFER_BYTES;
    EACH(Export, function, EXPORTS) {
        test_case("%s", function->name);
        int spoilings[MAX_PARAMETERS] = {GOOD};
        // The handle's tests make and destroy handles. Destroying anything else is tried after each call here.
        if (is(function->parameters[0].type, "miopenHandle_t*")) continue;
        if (strstr(function->name, "Destroy")) {
            CHECK_OK(function->call(&(Value){0}));
            continue;
        }
        accepted = 0;
        for (int i = 0; i < function->count; spoilings[i++] = GOOD)
            for (spoilings[i] = 1; spoilings[i] <= SPOILINGS; spoilings[i]++) try_once(function, spoilings, false);
        for (int round = 0; round < RANDOM_CALLS; round++) {
            spoil_some(function, spoilings);
            try_once(function, round % 4 ? spoilings : (int[MAX_PARAMETERS]){GOOD}, true);
        }
        // These two need a built plan and a saved solution.
        CHECK(accepted || STARTS(function->name, "miopenExecuteFusionPlan", "miopenLoadSolution"),
              "no call passed its checks, so the test stopped short");
    }
    CHECK(shim.from_source > 1000, "only %ld calls got as far as a build", shim.from_source);
    CHECK_EQUAL(shim.launches, 0);
    EACH(cl_mem, buffer, buffers) REQUIRE_CL(clReleaseMemObject(*buffer));
    REQUIRE_CL(clReleaseMemObject(one_byte));
}

__attribute__((constructor)) static void choose_settings(void) {
    setenv("MIOPEN_LOG_LEVEL", "quiet", true);
    setenv("MIOPEN_DISABLE_CACHE", "1", true);
    setenv("MIOPEN_DEBUG_DISABLE_FIND_DB", "1", true);
    setenv("MIOPEN_FIND_MODE", "fast", false);  // which yields solutions without a build
}

TEST_MAIN(TEST(every_export))
