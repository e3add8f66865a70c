// Any convolution, on definition.h: a work-item sums whole output elements.
// Compile time: GROUP_SIZE, INTEGER_STORE (OUT is i32, with no fusion).
KERNEL(GROUP_SIZE) conv_fallback(Shape shape, Input a, Input b, EPILOGUE_PARAMETERS) {
    const Epilogue epilogue = EPILOGUE;
    const Storage to = DIRECTION == FORWARD ? shape.y : DIRECTION == BACKWARD_DATA ? shape.x : shape.w;
    const long first = (long)GLOBAL_ID * shape.run, end = min(first + shape.run, shape.count);
    for (long index = first; index < end; index++) {
        long at[5], rest = index;
    UNROLL for (int axis = 4; axis >= 0; axis--) {
            at[axis] = rest % shape.lengths[axis];
            rest /= shape.lengths[axis];
        }
        const Sum sum = sum_element(&shape, at, a, b);
        const long offset = offset_of(&to, at);
        const long pixel = ((at[0] * shape.lengths[2] + at[2]) * shape.lengths[3] + at[3]) * shape.lengths[4] + at[4];
#if INTEGER_STORE
        // A float would round sums above 2^24.
        if (alpha == 1.0f && (beta == 0.0f || beta == 1.0f)) {
            epilogue.out[offset] = as_int(beta == 0.0f ? sum : sum + as_uint(epilogue.old[offset]));
            continue;
        }
#endif
#if INTEGER_SUM
        finish_one(&epilogue, (float)as_int(sum), offset, at[1], pixel);
#else
        finish_one(&epilogue, sum, offset, at[1], pixel);
#endif
    }
}
