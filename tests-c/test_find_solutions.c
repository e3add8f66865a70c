// Find 2.0: problems, options, and solutions that are run, saved and loaded.
#include "child.h"
#include "convolution.h"
#include "job.h"

static const ConvShape PLAIN = CONV("plain", 2, 5, 7, {9, 11}, {3, 3}, {1, 1});
static const ConvShape TRANSPOSED = CONV("transposed", 2, 5, 7, {9, 11}, {3, 3}, {1, 1}, .transposed = true);
static const ConvShape DEEP = CONV("a deep sum, which a workspace helps", 8, 8, 8, {56, 56}, {3, 3}, {1, 1});

static void release_problem(void *problem) { miopenDestroyProblem(problem); }
static void release_options(void *options) { miopenDestroyFindOptions(options); }
static void release_solution(void *solution) { miopenDestroySolution(solution); }

static Conv *seeded(const ConvShape *shape, Direction direction) {
    return conv_make(shape, (ConvFormat)FORMAT(miopenFloat, PACKED), direction, RANDOM_REALS);
}

static miopenProblem_t problem_of(const Conv *conv) {
    miopenProblem_t problem;
    CHECK_OK(miopenCreateConvProblem(&problem, conv->desc, (miopenProblemDirection_t)conv->direction));
    at_test_end(release_problem, problem);
    // The first is replaced.
    CHECK_OK(miopenSetProblemTensorDescriptor(problem, miopenTensorConvolutionX, conv->w->desc));
    CHECK_OK(miopenSetProblemTensorDescriptor(problem, miopenTensorConvolutionX, conv->x->desc));
    CHECK_OK(miopenSetProblemTensorDescriptor(problem, miopenTensorConvolutionW, conv->w->desc));
    CHECK_OK(miopenSetProblemTensorDescriptor(problem, miopenTensorConvolutionY, conv->y->desc));
    return problem;
}

static miopenFindOptions_t options_make(void) {
    miopenFindOptions_t options;
    CHECK_OK(miopenCreateFindOptions(&options));
    at_test_end(release_options, options);
    return options;
}

typedef struct {
    size_t count;
    miopenSolution_t solutions[MOST_SOLUTIONS];
    size_t bytes[MOST_SOLUTIONS];
    float times[MOST_SOLUTIONS];
} Found;

// The problem is gone by the time this returns.
static Found find(const Conv *conv, miopenFindOptions_t options) {
    Found found = {0};
    const void *scope = test_scope();
    CHECK_OK(miopenFindSolutions(handle, problem_of(conv), options, found.solutions, &found.count, MOST_SOLUTIONS));
    end_test_scope(scope);
    CHECK(found.count > 0, "nothing was found");
    for (size_t i = 0; i < found.count; i++) {
        at_test_end(release_solution, found.solutions[i]);
        CHECK_OK(miopenGetSolutionWorkspaceSize(found.solutions[i], &found.bytes[i]));
        CHECK_OK(miopenGetSolutionTime(found.solutions[i], &found.times[i]));
    }
    return found;
}

static void check_run(const Conv *conv, miopenSolution_t solution, size_t workspace_bytes, bool describes) {
    const miopenTensorArgument_t tensors[] = {
        {miopenTensorConvolutionY, describes ? &conv->y->desc : NULL, conv->y->mem},
        {miopenTensorConvolutionX, describes ? &conv->x->desc : NULL, conv->x->mem},
        {miopenTensorConvolutionW, describes ? &conv->w->desc : NULL, conv->w->mem},
    };
    const Buffer *workspace = buffer_make(workspace_bytes);
    tensor_fill(conv->out, NAN);
    CHECK_OK(miopenRunSolution(handle, solution, COUNT(tensors), tensors, workspace->mem, workspace->bytes));
    CHECK_TENSOR(conv->out, conv_reference(conv));
    CHECK_GUARDS(workspace);
}

static void every_solution_runs(void) {
    EACH_DIRECTION(direction)
        for (int transposed = 0; transposed < 2; transposed++) {
            const Conv *conv = seeded(transposed ? &TRANSPOSED : &PLAIN, direction);
            const Found found = find(conv, NULL);
            miopenConvSolution_t listed[MOST_SOLUTIONS];
            size_t count = 0, bytes;
            CHECK_OK(conv_solutions(conv, MOST_SOLUTIONS, &count, listed));
            for (size_t i = 0; i < found.count; i++) {
                CHECK(found.times[i] > 0 && found.times[i] >= found.times[i ? i - 1 : 0], "time %zu is %g", i,
                      found.times[i]);
                uint64_t id = 0;
                miopenConvAlgorithm_t algorithm;
                CHECK_OK(miopenGetSolutionSolverId(found.solutions[i], &id));
                CHECK_OK(miopenGetSolverIdConvAlgorithm(id, &algorithm));
                CHECK_OK(conv_solution_workspace_size(conv, id, &bytes));
                for (size_t j = 0; j < count; j++)
                    if (listed[j].solution_id == id) CHECK_EQUAL(algorithm, listed[j].algorithm);
                check_run(conv, found.solutions[i], found.bytes[i], false);
            }
        }
}

static void a_run_may_describe_its_own_buffers(void) {
    const Found found = find(seeded(&PLAIN, FORWARD), NULL);
    check_run(conv_make(&PLAIN, (ConvFormat)FORMAT(miopenFloat, GAPPED), FORWARD, RANDOM_REALS), found.solutions[0], 0,
              true);
}

static void order_and_limit(void) {
    const Conv *conv = seeded(&DEEP, BACKWARD_WEIGHTS);
    const miopenFindOptions_t options = options_make();
    CHECK_OK(miopenSetFindOptionResultsOrder(options, miopenFindResultsOrderByWorkspaceSize));
    Found found = find(conv, options);
    for (size_t i = 1; i < found.count; i++) CHECK(found.bytes[i - 1] <= found.bytes[i], "not in order of workspace");
    check_run(conv, found.solutions[found.count - 1], 0, false);

    const Buffer *workspace = conv_workspace(conv);
    CHECK_OK(miopenSetFindOptionPreallocatedWorkspace(options, workspace->mem, workspace->bytes));
    CHECK_OK(miopenSetFindOptionWorkspaceLimit(options, 0));
    found = find(conv, options);
    for (size_t i = 0; i < found.count; i++) CHECK_EQUAL(found.bytes[i], 0);
}

static int allocated, freed;

// A callback may not use the handle that calls it.
static miopenHandle_t lender;

static void *counting_allocator(void *in, size_t bytes) {
    (void)in, allocated++;
    return memory_from(lender, bytes);
}

static void counting_deallocator(void *in, void *mem) {
    (void)in, freed++;
    CHECK_OK(miopenExtFree(lender, mem));
}

static void buffers_are_lent_or_allocated(void) {
    const Conv *conv = seeded(&PLAIN, FORWARD);
    const miopenFindOptions_t options = options_make();
    if (!lender) CHECK_OK(miopenCreateWithStream(&lender, queue));
    CHECK_OK(miopenSetAllocator(handle, counting_allocator, counting_deallocator, NULL));
    find(conv, options);
    CHECK(allocated >= 3 && freed == allocated, "%d buffers were allocated, and %d freed", allocated, freed);

    const Buffer *workspace = buffer_make(1 << 16);
    CHECK_OK(miopenSetFindOptionPreallocatedWorkspace(options, workspace->mem, workspace->bytes));
    CHECK_OK(miopenSetFindOptionPreallocatedTensor(options, miopenTensorConvolutionX, conv->x->mem));
    CHECK_OK(miopenSetFindOptionPreallocatedTensor(options, miopenTensorConvolutionW, conv->w->mem));
    CHECK_OK(miopenSetFindOptionPreallocatedTensor(options, miopenTensorConvolutionY, conv->y->mem));
    allocated = freed = 0;
    find(conv, options);
    CHECK_EQUAL(allocated, 0);

    // A search checks its candidates on data of its own.
    CHECK_OK(miopenSetFindOptionTuning(options, 7));
    find(conv, options);
    CHECK(allocated == 3 && freed == 3, "%d buffers were allocated, and %d freed", allocated, freed);
    CHECK_UNCHANGED(conv->x);
    CHECK_UNCHANGED(conv->w);
    CHECK_GUARDS(workspace);
    CHECK_OK(miopenSetAllocator(handle, NULL, NULL, NULL));
}

static void run_the_saved_solution(void) {
    char bytes[4096];
    FILE *file = fopen(getenv("SAVED_SOLUTION"), "rb");
    const size_t size = fread(bytes, 1, sizeof bytes, file);
    fclose(file);
    miopenSolution_t solution;
    if (!CHECK_OK(miopenLoadSolution(&solution, bytes, size))) return;
    check_run(seeded(&TRANSPOSED, BACKWARD_DATA), solution, 1 << 16, false);
    CHECK_OK(miopenDestroySolution(solution));
}

static void saved_and_loaded(void) {
    const Found found = find(seeded(&TRANSPOSED, BACKWARD_DATA), NULL);
    size_t size = 0;
    CHECK_OK(miopenGetSolutionSize(found.solutions[0], &size));
    char *bytes = test_alloc(size + 1, 1), *again = test_alloc(size, 1);
    CHECK_OK(miopenSaveSolution(found.solutions[0], bytes));
    CHECK(bytes[size - 1] && !bytes[size], "the size is not exact");
    miopenSolution_t loaded = NULL;
    CHECK_OK(miopenLoadSolution(&loaded, bytes, size));
    CHECK_OK(miopenSaveSolution(loaded, again));
    CHECK(!memcmp(bytes, again, size), "loading lost something");
    CHECK_OK(miopenDestroySolution(loaded));

    const char *path = test_format("%s/solution", test_folder());
    FILE *file = fopen(path, "wb");
    fwrite(bytes, 1, size, file);
    fclose(file);
    CHECK_PASSED(RUN_CHILD("run_the_saved_solution", test_format("SAVED_SOLUTION=%s", path)));

    loaded = NULL;
    for (size_t at = 1; at < size; at += 53) {
        CHECK_REFUSED(miopenLoadSolution(&loaded, bytes, at), "data");
        bytes[at] ^= 1;
        CHECK_REFUSED(miopenLoadSolution(&loaded, bytes, size), "data");
        bytes[at] ^= 1;
    }
    CHECK_REFUSED(miopenLoadSolution(&loaded, NULL, size), "data");
    CHECK_REFUSED(miopenLoadSolution(&loaded, bytes, 0), "size");
    CHECK_REFUSED(miopenLoadSolution(&loaded, bytes, SIZE_MAX), "size");
    CHECK(!loaded, "a refusal gave a solution");
}

static void refusals(void) {
    const Conv *conv = seeded(&PLAIN, FORWARD);
    miopenProblem_t problem;
    miopenSolution_t solution;
    miopenConvAlgorithm_t algorithm;
    CHECK_REFUSED(miopenCreateConvProblem(&problem, conv->desc, 3), "direction");
    CHECK_OK(miopenCreateConvProblem(&problem, conv->desc, miopenProblemDirectionForward));
    CHECK_REFUSED(miopenSetProblemTensorDescriptor(problem, miopenTensorArgumentIdInvalid, conv->x->desc), "id");
    CHECK_REFUSED(miopenFindSolutions(handle, problem, NULL, &solution, NULL, 1), "problem");
    CHECK_OK(miopenDestroyProblem(problem));
    CHECK_REFUSED(miopenFindSolutions(handle, problem_of(conv), NULL, &solution, NULL, 0), "maxSolutions");
    CHECK_REFUSED(miopenSetFindOptionResultsOrder(options_make(), 2), "value");
    CHECK_REFUSED(miopenGetSolverIdConvAlgorithm(0, &algorithm), "solverId");

    CHECK_OK(miopenFindSolutions(handle, problem_of(conv), NULL, &solution, NULL, 1));
    miopenTensorArgument_t tensors[] = {{miopenTensorConvolutionX, NULL, conv->x->mem},
                                        {miopenTensorConvolutionY, NULL, conv->y->mem},
                                        {miopenTensorConvolutionY, NULL, NULL}};
    CHECK_REFUSED(miopenRunSolution(handle, solution, 2, tensors, NULL, 0), "nInputs");
    CHECK_REFUSED(miopenRunSolution(handle, solution, 3, tensors, NULL, 0), "tensors");
    tensors[2].id = miopenTensorConvolutionW;
    CHECK_REFUSED(miopenRunSolution(handle, solution, 3, tensors, NULL, 0), "miopenTensorConvolutionW");
    CHECK_UNCHANGED(conv->y);
    CHECK_OK(miopenDestroySolution(solution));
}

static const Test CHILDREN[] = {TEST(run_the_saved_solution)};

TEST_MAIN_WITH_CHILDREN(CHILDREN, TEST(every_solution_runs), TEST(a_run_may_describe_its_own_buffers),
                        TEST(order_and_limit), TEST(buffers_are_lent_or_allocated), TEST(saved_and_loaded),
                        TEST(refusals))
