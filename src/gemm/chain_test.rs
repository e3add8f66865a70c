//! An architecture's MMA can chain two GEMMs of different shapes in one kernel, as attention needs.

use super::arch::Mma;
use super::source;
use crate::error::Result;
use crate::runtime::{
    choice, Call, DeviceProperties, Engine, Handle, Hooks, MatrixUnits, Operand, Operation, Plan, Source,
};
use crate::tensor::DataType;

static SOURCE: Source = Source { name: "chain_test", parts: &[include_str!("chain_test.cl")] };

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Chain;

impl Operation for Chain {
    fn plan(&self, device: &DeviceProperties) -> Result<Plan> {
        let emulated = DeviceProperties { matrix_units: MatrixUnits::Emulated, ..device.clone() };
        let mma = Mma::of(device, DataType::Half).or(Mma::of(&emulated, DataType::Half)).unwrap();
        let mut program = source::mma_program(&SOURCE, mma, 1, &[64, 128]).define("THREADS", 128);
        for name in ["ACTIVATION", "INDEX_64", "A_MODES", "B_MODES", "K_MODES"] {
            program = program.define(name, 0);
        }
        let program = program.define("DATA", "f16").define("OUT", "f32").define("OUT_VEC", 1);
        Ok(program.launch("chain", 1, 128).buffer("out").into())
    }
}

#[test]
fn two_gemms_chain() {
    let element = |matrix: usize, row: usize, column: usize| ((matrix + 7 * row + row * column) % 5) as f32 - 2.0;
    let first = |row, column| (0..64).map(|k| element(0, row, k) * element(1, column, k)).sum::<f32>();
    let second = |row, column| (0..64).map(|k| first(row, k) * element(2, column, k)).sum::<f32>();
    let want: Vec<f32> = (0..64 * 128).map(|i| second(i / 128, i % 128)).collect();

    let hooks = Hooks { execute: Engine::execute_uninspected, copy: |_, _, _| unreachable!() };
    let handle = Handle::new(choice::open(None).unwrap(), hooks).unwrap();
    let run = |engine: &mut Engine| {
        let (bytes, mut got) = (size_of_val(&want[..]), vec![0f32; want.len()]);
        let out = engine.allocate_for_caller(bytes)?;
        engine.run(&Chain, &Call { operands: &[Operand::bytes("out", bytes, out)], scalars: &[] })?;
        engine.queue().read(out, 0, bytemuck::cast_slice_mut(&mut got)).map(|()| got)
    };
    assert!(handle.with(run).unwrap() == want);
}
