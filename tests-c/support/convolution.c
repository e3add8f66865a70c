#include "convolution.h"

static void release_descriptor(void *desc) { miopenDestroyConvolutionDescriptor(desc); }

static int spatial_axes(const ConvShape *shape) { return shape->input[2] ? 3 : shape->filter[1] ? 2 : 1; }

static ConvShape with_defaults(ConvShape shape) {
    if (!shape.groups) shape.groups = 1;
    for (int axis = 0; axis < 3; axis++) {
        if (!shape.stride[axis]) shape.stride[axis] = 1;
        if (!shape.dilation[axis]) shape.dilation[axis] = 1;
    }
    return shape;
}

static int output_length(const ConvShape *s, int axis) {
    const long long input = s->input[axis], pads = 2LL * s->pad[axis], stride = s->stride[axis];
    const long long reach = (long long)s->dilation[axis] * (s->filter[axis] - 1) + 1;
    if (s->output[axis]) return s->output[axis];
    const long long length = s->transposed ? stride * (input - 1) + reach - pads + s->output_pad[axis]
                                           : (input + pads - reach + stride) / stride;
    return length > 0 ? (int)length : 0;
}

// Lengthens the input on each axis where it gives no output.
static ConvShape with_output(ConvShape shape) {
    shape = with_defaults(shape);
    for (int axis = 0; axis < spatial_axes(&shape); axis++)
        while (output_length(&shape, axis) == 0) shape.input[axis]++;
    return shape;
}

ConvShape conv_draw_shape(void) {
    ConvShape s = {.n = draw_length("n", 4), .transposed = draw_flag("transposed", 6)};
    const bool depthwise = draw_flag("depthwise", 5), usual = draw_flag("usual_filter", 2);
    s.groups = depthwise ? draw_length("groups", 48) : draw_flag("grouped", 5) ? draw("groups", 2, 4) : 1;
    s.c = s.groups * (depthwise ? 1 : draw_length("inputs", 80 / s.groups));
    s.k = s.groups * draw_length("outputs", depthwise ? 2 : 80 / s.groups);
    const int axes = draw_flag("3-D", 6) ? 3 : draw_flag("1-D", 6) ? 1 : 2;
    const int square = usual ? 1 + 2 * draw("square_pad", 0, 1) : 0, step = usual ? 1 + draw_flag("halves", 3) : 0;
    for (int axis = 0; axis < axes; axis++) {
        s.input[axis] = draw_length("input", axes == 3 ? 8 : axes == 2 ? 24 : 300);
        s.filter[axis] = usual ? square : draw("filter", 1, axes == 3 ? 3 : 5);
        s.pad[axis] = usual ? square / 2 : draw("pad", 0, 3);
        s.stride[axis] = usual ? step : draw("stride", 1, 3);
        s.dilation[axis] = usual ? 1 : draw_length("dilation", 3);
        s.output_pad[axis] = s.transposed ? draw("output_pad", 0, s.stride[axis] - 1) : 0;
    }
    return with_output(s);
}

ConvFormat conv_draw_format(void) {
    ConvFormat format = {.type = draw_float_type()};
    format.x = draw_arrangement("x");
    format.w = draw_arrangement_near("w", format.x);
    format.y = draw_arrangement_near("y", format.x);
    return format;
}

static void describe(Conv *conv, ConvFormat format) {
    static const char *const DIRECTIONS[] = {"forward", "backward data", "backward weights"};
    const ConvShape *s = &conv->shape;
    FILE *text = fmemopen(conv->text, sizeof conv->text, "w");
    fprintf(text, "%s: %s%s %s %s/%s/%s n%d g%d c%d k%d", s->name, s->transposed ? "transposed " : "",
            DIRECTIONS[conv->direction], type_name(format.type), arrangement_name(format.x), arrangement_name(format.w),
            arrangement_name(format.y), s->n, s->groups, s->c, s->k);
    const int *const fields[] = {s->input, s->filter, s->pad, s->stride, s->dilation};
    for (size_t field = 0; field < COUNT(fields); field++) {
        fprintf(text, " %c%d", "ifpsd"[field], fields[field][0]);
        for (int axis = 1; axis < spatial_axes(s); axis++) fprintf(text, "x%d", fields[field][axis]);
    }
    fclose(text);
    test_case("%s", conv->text);
}

static void seed(Tensor *tensor, ConvData data) {
    for (size_t i = 0; i < tensor->count; i++)
        tensor->values[i] =
            data == RANDOM_REALS ? random_uniform(-1, 1) : random_int(1, 3) * (random_int(0, 1) * 2 - 1);
    tensor_upload(tensor);
}

Conv *conv_make(const ConvShape *shape, ConvFormat format, Direction direction, ConvData data) {
    Conv *conv = test_alloc(1, sizeof *conv);
    *conv = (Conv){.shape = with_defaults(*shape), .direction = direction};
    describe(conv, format);
    const ConvShape *s = &conv->shape;
    const int axes = spatial_axes(s);
    CHECK_OK(miopenCreateConvolutionDescriptor(&conv->desc));
    at_test_end(release_descriptor, conv->desc);
    const miopenConvolutionMode_t mode = s->transposed ? miopenTranspose : miopenConvolution;
    CHECK_OK(miopenInitConvolutionNdDescriptor(conv->desc, axes, s->pad, s->stride, s->dilation, mode));
    CHECK_OK(miopenSetConvolutionGroupCount(conv->desc, s->groups));
    CHECK_OK(miopenSetTransposeConvNdOutputPadding(conv->desc, axes, s->output_pad));

    Shape x = {axes + 2, {s->n, s->c}}, y = {axes + 2, {s->n, s->k}};
    Shape w = {axes + 2, {s->transposed ? s->c : s->k, (s->transposed ? s->k : s->c) / s->groups}};
    for (int axis = 0; axis < axes; axis++) {
        x.lengths[2 + axis] = s->input[axis];
        w.lengths[2 + axis] = s->filter[axis];
        y.lengths[2 + axis] = output_length(s, axis);
    }
    conv->x = tensor_make(format.type, x, format.x);
    conv->w = tensor_make(format.type, w, format.w);
    conv->y = tensor_make(type_bytes(format.type) == 1 ? miopenInt32 : format.type, y, format.y);
    conv->out = direction == FORWARD ? conv->y : direction == BACKWARD_DATA ? conv->x : conv->w;
    seed(conv->a = direction == BACKWARD_DATA ? conv->y : conv->x, data);
    seed(conv->b = direction == BACKWARD_WEIGHTS ? conv->y : conv->w, data);
    return conv;
}

// Positions within a plane of x, w and y that meet in one product.
typedef struct {
    size_t at[3];
} Meeting;

static size_t plane_size(const Tensor *tensor) {
    size_t size = 1;
    for (int axis = 2; axis < tensor->shape.rank; axis++) size *= (size_t)tensor->shape.lengths[axis];
    return size;
}

// The filter slides over x, or in a transposed convolution over y.
static Meeting *meetings(const Conv *conv, size_t *count) {
    const ConvShape *s = &conv->shape;
    const Tensor *under = s->transposed ? conv->y : conv->x, *stops = s->transposed ? conv->x : conv->y;
    const size_t taps = plane_size(conv->w), stop_count = plane_size(stops);
    Meeting *list = test_alloc(taps * stop_count, sizeof *list);
    *count = 0;
    for (size_t pair = 0; pair < taps * stop_count; pair++) {
        size_t tap = pair % taps, stop = pair / taps, position = 0, step = 1;
        bool inside = true;
        for (int axis = spatial_axes(s) - 1; axis >= 0; axis--) {
            const size_t filter = (size_t)s->filter[axis], length = (size_t)stops->shape.lengths[2 + axis];
            const long long i = (long long)(stop % length) * s->stride[axis] - s->pad[axis] +
                                (long long)(tap % filter) * s->dilation[axis];
            inside = inside && i >= 0 && i < under->shape.lengths[2 + axis];
            position += (size_t)i * step;
            step *= (size_t)under->shape.lengths[2 + axis];
            tap /= filter, stop /= length;
        }
        const size_t x = s->transposed ? pair / taps : position, y = s->transposed ? position : pair / taps;
        if (inside) list[(*count)++] = (Meeting){{x, pair % taps, y}};
    }
    return list;
}

static double root_mean_square(const Tensor *tensor) {
    double squares = 0;
    for (size_t i = 0; i < tensor->count; i++) squares += isfinite(tensor->values[i]) ? pow(tensor->values[i], 2) : 0;
    return tensor->count ? sqrt(squares / (double)tensor->count) : 0;
}

// The terms behind one output, those in the padding included.
static double sum_depth(const Conv *conv) {
    const ConvShape *s = &conv->shape;
    if (conv->direction == BACKWARD_WEIGHTS)
        return (double)s->n * (double)plane_size(s->transposed ? conv->x : conv->y);
    return (double)((conv->direction == FORWARD ? s->c : s->k) / s->groups) * (double)plane_size(conv->w);
}

// The size of a sum of that many terms with random signs.
static double typical_sum(const Conv *conv) {
    return sqrt(sum_depth(conv)) * root_mean_square(conv->a) * root_mean_square(conv->b);
}

// Each of `depth` additions rounds a partial sum of about the typical size, and these errors add like a random walk:
// their deviation is 0.3 * epsilon * sqrt(depth) * typical. The tail is exponential, since partial sums wander too, and
// falls below 1e-9 at 6. Tensor cores cut a partial sum short after every 16 terms, and that error does not cancel.
static double rounding_bound(const Conv *conv, double depth, double size) {
    const double truncations = type_bytes(conv->a->type) == 2 ? depth / 16 : 0;
    return FLOAT_EPSILON * size * (6 * sqrt(depth) + 4 * truncations);
}

// The exact sums. In place of each bound is the sum of its terms' magnitudes, or of their squares.
static Expected *sum_terms(const Conv *conv, bool squares) {
    const ConvShape *s = &conv->shape;
    // Positions among x, w and y.
    const int out = conv->out == conv->x ? 0 : conv->out == conv->w ? 1 : 2;
    const int a = conv->a == conv->x ? 0 : 2, b = 3 - out - a;
    const int inputs = s->c / s->groups, outputs = s->k / s->groups;
    size_t count;
    const Meeting *list = meetings(conv, &count);
    Expected *want = expected_make(conv->out);
    for (int n = 0; n < s->n; n++)
        for (int k = 0; k < s->k; k++)
            for (int i = 0; i < inputs; i++) {
                const int c = k / outputs * inputs + i;
                const int filter = s->transposed ? c * outputs + k % outputs : k * inputs + i;
                const size_t planes[] = {(size_t)(n * s->c + c) * plane_size(conv->x),
                                         (size_t)filter * plane_size(conv->w),
                                         (size_t)(n * s->k + k) * plane_size(conv->y)};
                const double *as = conv->a->values + planes[a], *bs = conv->b->values + planes[b];
                for (const Meeting *m = list; m < list + count; m++) {
                    const double term = as[m->at[a]] * bs[m->at[b]];
                    Expected *sum = &want[planes[out] + m->at[out]];
                    sum->value += term;
                    sum->bound += squares ? term * term : fabs(term);
                }
            }
    return want;
}

Expected *conv_reference(const Conv *conv) {
    Expected *want = sum_terms(conv, true);
    const double depth = sum_depth(conv), typical = typical_sum(conv);
    for (size_t i = 0; i < conv->out->count; i++)
        want[i].bound = rounding_bound(conv, depth, fmax(sqrt(want[i].bound), typical));
    return want;
}

// No partial sum is larger than the sum of the magnitudes. Each addition can also lose half the least subnormal.
Expected *conv_own_terms(const Conv *conv) {
    Expected *want = sum_terms(conv, false);
    const double depth = sum_depth(conv);
    for (size_t i = 0; i < conv->out->count; i++)
        if (want[i].bound > 0) want[i].bound = rounding_bound(conv, depth, want[i].bound) + depth * 0x1p-150;
    return want;
}

Expected *conv_expected(const Conv *conv, const Expected *reference, ConvData data, uint64_t solver) {
    // Winograd's transforms hold fractions, so it may miss by a few ulps of the sums that share a tile.
    const double ulps = solver == WINOGRAD_ID ? 8 : 0, typical = typical_sum(conv);
    Expected *want = memcpy(expected_make(conv->out), reference, conv->out->count * sizeof *want);
    // Larger tiles turn integers into reals before the sum, and so have the bound of reals.
    if (data == SMALL_INTEGERS && solver != WINOGRAD_6X6_ID && solver != WINOGRAD_1X8_ID)
        for (size_t i = 0; i < conv->out->count; i++)
            want[i].bound = ulps * 2 * FLOAT_EPSILON * (fabs(want[i].value) + typical);
    return want;
}

// Each direction's calls take the same arguments, in an order of their own.
#define BY_DIRECTION(forward, data, weights) \
    (conv->direction == FORWARD ? forward : conv->direction == BACKWARD_DATA ? data : weights)
#define CALL(prefix, suffix) \
    BY_DIRECTION(prefix##Forward##suffix, prefix##BackwardData##suffix, prefix##BackwardWeights##suffix)
#define FIRST BY_DIRECTION(conv->w, conv->y, conv->y)
#define SECOND BY_DIRECTION(conv->x, conv->w, conv->x)
#define DESCRIPTORS handle, FIRST->desc, SECOND->desc, conv->desc, conv->out->desc
#define TENSOR(tensor) (tensor)->desc, (tensor)->mem
#define INPUTS \
    TENSOR(BY_DIRECTION(conv->x, conv->y, conv->y)), TENSOR(BY_DIRECTION(conv->w, conv->w, conv->x)), conv->desc
#define WORKSPACE workspace ? workspace->mem : NULL, workspace ? workspace->bytes : 0

miopenStatus_t conv_run(const Conv *conv, int algorithm, float alpha, float beta, const Buffer *workspace) {
#define RUN(function) function(handle, &alpha, INPUTS, algorithm, &beta, TENSOR(conv->out), WORKSPACE)
    return BY_DIRECTION(RUN(miopenConvolutionForward), RUN(miopenConvolutionBackwardData),
                        RUN(miopenConvolutionBackwardWeights));
}

miopenStatus_t conv_workspace_size(const Conv *conv, size_t *bytes) {
    return CALL(miopenConvolution, GetWorkSpaceSize)(DESCRIPTORS, bytes);
}

Buffer *conv_workspace(const Conv *conv) {
    size_t bytes = 0;
    CHECK_OK(conv_workspace_size(conv, &bytes));
    return buffer_make(bytes);
}

miopenStatus_t conv_find(const Conv *conv, int most, int *count, miopenConvAlgoPerf_t *results, const Buffer *workspace,
                         bool exhaustive) {
    return CALL(miopenFindConvolution, Algorithm)(handle, INPUTS, TENSOR(conv->out), most, count, results, WORKSPACE,
                                                  exhaustive);
}

miopenStatus_t conv_solution_count(const Conv *conv, size_t *count) {
    return CALL(miopenConvolution, GetSolutionCount)(DESCRIPTORS, count);
}

miopenStatus_t conv_solutions(const Conv *conv, size_t most, size_t *count, miopenConvSolution_t *solutions) {
    return CALL(miopenConvolution, GetSolution)(DESCRIPTORS, most, count, solutions);
}

miopenStatus_t conv_solution_workspace_size(const Conv *conv, uint64_t id, size_t *bytes) {
    return CALL(miopenConvolution, GetSolutionWorkspaceSize)(DESCRIPTORS, id, bytes);
}

miopenStatus_t conv_compile(const Conv *conv, uint64_t id) {
    return CALL(miopenConvolution, CompileSolution)(DESCRIPTORS, id);
}

miopenStatus_t conv_immediate(const Conv *conv, uint64_t id, const Buffer *workspace) {
    return CALL(miopenConvolution, Immediate)(handle, TENSOR(FIRST), TENSOR(SECOND), conv->desc, TENSOR(conv->out),
                                              WORKSPACE, id);
}

int conv_check_every_solution(const Conv *conv, const Expected *want) {
    miopenConvSolution_t solutions[MOST_SOLUTIONS];
    size_t count = 0;
    CHECK_OK(conv_solutions(conv, MOST_SOLUTIONS, &count, solutions));
    for (const miopenConvSolution_t *s = solutions; s < solutions + count; s++) {
        test_case("%s, %s", conv->text, solver_name(s->solution_id));
        const Buffer *workspace = buffer_make(s->workspace_size);
        tensor_fill(conv->out, NAN);
        if (CHECK_OK(conv_immediate(conv, s->solution_id, workspace))) CHECK_TENSOR(conv->out, want);
        CHECK_GUARDS(workspace);
    }
    return (int)count;
}

const char *solver_name(uint64_t id) {
    const char *name = "?";
    CHECK_OK(miopenExtGetSolverName(id, &name));
    return name;
}
