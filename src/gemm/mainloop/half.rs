//! What the main loops for half and bfloat16 share. They also take int8 and TF32: see `Contraction::in_16_bits`.

use crate::gemm::arch::Mma;
use crate::gemm::contraction::{Contraction, A, OUT, ROWS};
use crate::gemm::tile::Tile;
use crate::runtime::{DeviceProperties, Program};
use crate::tensor::DataType;

pub(super) fn mma(data_type: DataType, device: &DeviceProperties) -> Option<&'static Mma> {
    Mma::with_asynchronous_loads(device, data_type).filter(|_| data_type.bytes() <= 2)
}

/// The defines of the main loop and of its epilogue, which stores along the index `stored`.
pub(super) fn define_blocks(c: &Contraction, program: Program, tile: &Tile, blocks: usize, stored: usize) -> Program {
    // The kernel that stores its own type also stores raw sums.
    let mut c = c.clone();
    if c.stores_raw() && c.true_type.is_none() && !c.in_halves {
        c.tensors[OUT].data_type = c.tensors[A].data_type;
    }
    let program = program
        .define("STAGES", tile.stages)
        .define("BLOCKS", blocks)
        .flag("OUT_ALONG_ROWS", stored == ROWS)
        .flag("OUT_IS_DATA", c.tensors[OUT].data_type == c.tensors[A].data_type);
    c.define_stores(program, stored, c.epilogue.store_width(4))
}
