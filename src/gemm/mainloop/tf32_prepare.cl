// Splits the operand B of tf32.cl once, where many tiles of rows would each split it again, and lays it out as that
// loop's stages hold it. A work-group takes one step of 32 columns; a work-item, four K indices of one.
KERNEL(256)
tf32_prepare(Contraction contraction, BUFFER_OFFSET(skip), BUFFER_OFFSET(b), BUFFER_OFFSET(prepared), uint tile_columns,
             int is_in_vector_order) {
    RETURN_IF_SET(skip);
    const Contraction *c = &contraction;
    const Tile tile = own_tile(c);
    const int column = tile.column + ITEM / 8, first = ITEM % 8 * 4;
    const Position outer = B_outer(c, &tile, ITEM / 8, 1);
    float values[4];
    UNROLL for (int i = 0; i < 4; i++) {
        const int k = tile.k + (is_in_vector_order ? IN_VECTOR_ORDER(first + i) : first + i);
        const float value = AT(Element, b)[outer.offset + B_k(c, min(k, tile.k_end - 1)).offset];
        values[i] = k < tile.k_end ? value : 0.0f;
    }
    const float4 x = (float4)(values[0], values[1], values[2], values[3]), high = HIGH(4, x);
    const uint part_bytes = tile_columns * LINE_BYTES;
    global uchar *to = AT(uchar, prepared) + swizzled(column % tile_columns, 4 * first) +
                       image_at(c, tile_columns, tile.group, column, tile.k) * PARTS * part_bytes;
    *(global float4 *)to = high;
    if (IS_3X) *(global float4 *)(to + part_bytes) = SECOND_OF_B(4, x, high);
}
