// What the release 3309fa5 stored still opens, and is used. Both name a candidate that no estimate would choose.
#include <glob.h>

#include "child.h"
#include "convolution.h"

#define PORTABLE "MIOPEN_DEVICE_CLASS=gpu"
#define STORED_CHOICE "ConvImplicitGemmGpu:128x128x16-t256-s2-k1"

static const ConvShape LAYER = CONV("stored", 2, 5, 7, {9, 11}, {2, 3});

static Conv *layer(void) { return conv_make(&LAYER, (ConvFormat)FORMAT(miopenFloat, PACKED), FORWARD, RANDOM_REALS); }

// Byte for byte as that release wrote them. Never regenerate these.
static const char TUNING_RESULT_NAME[] = "da914d990f6677e4474abbdf9ab8b7e841372183d3df454ec878c4d7b23461f5";
static const char TUNING_RESULT[] =
    "miopen-rs 1 1ea1a05ccc07ef29e093395742a99e40d224bbeb703dad42574138c26fbebe0a\n"
    "{\"problem\":\"fwd n2 g1 c5 k7 i9x11 o8x9 f2x3 p0x0 s1x1 d1x1 x:f32:nchw w:f32:nchw y:f32:nch"
    "w\",\"trials\":[{\"solver\":2,\"config\":\"128x128x16-t256-s2-k1\",\"outcome\":{\"timed\":{\"microsecond"
    "s\":642.113,\"verified\":false}}}]}";
static const char SAVED_SOLUTION[] =
    "miopen-rs solution e52812a602da7d8beca74b170430b849461fb7467e91c72a8df23d1233d26515\n"
    "{\"version\":1,\"direction\":\"Forward\",\"mode\":\"Ordinary\",\"windows\":[{\"pad\":0,\"stride\":1,\"dilat"
    "ion\":1,\"output_pad\":0},{\"pad\":0,\"stride\":1,\"dilation\":1,\"output_pad\":0}],\"groups\":1,\"deter"
    "ministic\":false,\"fp16_alt_impl\":-1,\"tensors\":[{\"data_type\":\"Float\",\"lengths\":[2,5,9,11],\"s"
    "trides\":[495,99,11,1],\"vector_layout\":null},{\"data_type\":\"Float\",\"lengths\":[7,5,2,3],\"stri"
    "des\":[30,6,3,1],\"vector_layout\":null},{\"data_type\":\"Float\",\"lengths\":[2,7,8,9],\"strides\":["
    "504,72,9,1],\"vector_layout\":null}],\"solver\":2,\"config\":\"128x128x16-t256-s2-k1\",\"millisecon"
    "ds\":0.642113,\"workspace_bytes\":0}";

static void runs(void) {
    const Conv *conv = layer();
    CHECK_OK(conv_run(conv, 0, 1, 0, NULL));
    CHECK_TENSOR(conv->y, conv_reference(conv));
}

static void finds(void) {
    miopenConvAlgoPerf_t result;
    int count;
    CHECK_OK(conv_find(layer(), 1, &count, &result, NULL, false));
}

static void loads_the_solution(void) {
    const Conv *conv = layer();
    miopenSolution_t solution;
    if (!CHECK_OK(miopenLoadSolution(&solution, SAVED_SOLUTION, strlen(SAVED_SOLUTION)))) return;
    const miopenTensorArgument_t tensors[] = {{miopenTensorConvolutionX, NULL, conv->x->mem},
                                              {miopenTensorConvolutionW, NULL, conv->w->mem},
                                              {miopenTensorConvolutionY, NULL, conv->y->mem}};
    CHECK_OK(miopenRunSolution(handle, solution, COUNT(tensors), tensors, NULL, 0));
    CHECK_TENSOR(conv->y, conv_reference(conv));
    CHECK_OK(miopenDestroySolution(solution));
}

static void check_chooses(const Child *child, const char *how) {
    CHECK_PASSED(child);
    CHECK_COUNT(child->err, test_format("] chose " STORED_CHOICE " %s", how), 1);
}

static void a_tuning_result_is_used(void) {
    const char *root = test_folder(), *setting = test_format("MIOPEN_USER_DB_PATH=%s", root);
#define STORING PORTABLE, setting, "MIOPEN_DEBUG_DISABLE_FIND_DB", "MIOPEN_LOG_LEVEL=5"
#define ONLY_STORED "MIOPEN_DEBUG_FIND_ONLY_SOLVER=" STORED_CHOICE
    check_chooses(RUN_CHILD("runs", STORING, ONLY_STORED), "(estimated");
    // A Find makes this device's folder, and a file that must have the released one's name.
    CHECK_PASSED(RUN_CHILD("finds", STORING, "MIOPEN_DEBUG_FIND_ONLY_SOLVER=1"));
    glob_t found;
    if (!CHECK_EQUAL(glob(test_format("%s/miopen-rs/tuning/*/%s", root, TUNING_RESULT_NAME), 0, NULL, &found), 0))
        return;
    FILE *file = fopen(found.gl_pathv[0], "w");
    CHECK(file && fputs(TUNING_RESULT, file) >= 0 && !fclose(file), "cannot write %s", found.gl_pathv[0]);
    globfree(&found);
    check_chooses(RUN_CHILD("runs", STORING, ONLY_STORED), "(measured 642.11 us)");
}

static void a_saved_solution_is_used(void) { check_chooses(RUN_CHILD("loads", PORTABLE, "MIOPEN_LOG_LEVEL=5"), ""); }

static const Test CHILDREN[] = {TEST(runs), TEST(finds), TEST(loads_the_solution)};

TEST_MAIN_WITH_CHILDREN(CHILDREN, TEST(a_tuning_result_is_used), TEST(a_saved_solution_is_used))
