// Any convolution, on definition.h: a work-item sums whole output elements.
// Compile time: GROUP_SIZE.
KERNEL(GROUP_SIZE) conv_fallback(Shape shape, Input a, Input b, BUFFER_OFFSET(flag), EPILOGUE_PARAMETERS) {
    if (flag_buffer && !*AT(int, flag)) return;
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
        finish_one(&epilogue, as_float(sum), offset, at[1], pixel);
    }
}
