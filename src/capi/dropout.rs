//! Dropout.

use std::ffi::{c_ulonglong, c_void};
use std::mem::MaybeUninit;

use super::arg::{self, c_enum};
use super::commands;
use super::handle::miopenHandle_t;
use super::status::{guard, miopenStatus_t};
use super::tensor::miopenTensorDescriptor_t;
use crate::error::Result;
use crate::ops::dropout::xorwow::{self, Seeding};
use crate::ops::dropout::{Dropout, Problem, Rng};
use crate::runtime::{settings, Call, Handle, Operand};

/// A dropout rate, and the random generator that masks are drawn from.
pub type miopenDropoutDescriptor_t = *mut Dropout;

/// The random generator.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum miopenRNGType_t {
    MIOPEN_RNG_PSEUDO_XORWOW = 0,
}

c_enum!(miopenRNGType_t => Rng { MIOPEN_RNG_PSEUDO_XORWOW => Xorwow });

/// Makes a descriptor with rate 0 and no states.
#[no_mangle]
pub unsafe extern "C" fn miopenCreateDropoutDescriptor(dropoutDesc: *mut miopenDropoutDescriptor_t) -> miopenStatus_t {
    guard("miopenCreateDropoutDescriptor", || arg::create("dropoutDesc", dropoutDesc, Dropout::default()))
}

/// Frees a descriptor, but not its state buffer.
#[no_mangle]
pub unsafe extern "C" fn miopenDestroyDropoutDescriptor(dropoutDesc: miopenDropoutDescriptor_t) -> miopenStatus_t {
    guard("miopenDestroyDropoutDescriptor", || arg::destroy("dropoutDesc", dropoutDesc))
}

/// The size of a mask: one byte for each element, in row-major order; 1 is kept and 0 is dropped.
#[no_mangle]
pub unsafe extern "C" fn miopenDropoutGetReserveSpaceSize(
    xDesc: miopenTensorDescriptor_t,
    reserveSpaceSizeInBytes: *mut usize,
) -> miopenStatus_t {
    guard("miopenDropoutGetReserveSpaceSize", || {
        let xDesc = arg::tensor("xDesc", xDesc)?;
        arg::set_each(["reserveSpaceSizeInBytes"], [reserveSpaceSizeInBytes], [xDesc.count()])
    })
}

/// The size of a state buffer that serves tensors of any size.
#[no_mangle]
pub unsafe extern "C" fn miopenDropoutGetStatesSize(
    handle: miopenHandle_t,
    stateSizeInBytes: *mut usize,
) -> miopenStatus_t {
    guard("miopenDropoutGetStatesSize", || {
        let states = arg::object("handle", handle)?.with(|engine| Ok(xorwow::state_count(&engine.device())))?;
        arg::set_each(["stateSizeInBytes"], [stateSizeInBytes], [states * xorwow::STATE_BYTES])
    })
}

/// Reads the descriptor. Every output is required. The handle is not used, and may be null.
#[no_mangle]
pub unsafe extern "C" fn miopenGetDropoutDescriptor(
    dropoutDesc: miopenDropoutDescriptor_t,
    handle: miopenHandle_t,
    dropout: *mut f32,
    states: *mut *mut c_void,
    seed: *mut c_ulonglong,
    use_mask: *mut bool,
    state_evo: *mut bool,
    rng_mode: *mut miopenRNGType_t,
) -> miopenStatus_t {
    guard("miopenGetDropoutDescriptor", || {
        let stored = arg::object("dropoutDesc", dropoutDesc)?;
        arg::optional_object("handle", handle);
        let (dropout, states) = (arg::out("dropout", dropout)?, arg::out("states", states)?);
        let (seed, rng_mode) = (arg::out("seed", seed)?, arg::out("rng_mode", rng_mode)?);
        arg::set_each(["use_mask", "state_evo"], [use_mask, state_evo], [stored.uses_given_mask, stored.evolves])?;
        dropout.set(stored.rate);
        states.set(stored.states.raw());
        seed.set(stored.seed);
        rng_mode.set(stored.rng.into());
        Ok(())
    })
}

unsafe fn described(
    dropout: f32,
    states: *mut c_void,
    stateSizeInBytes: usize,
    seed: c_ulonglong,
    [use_mask, state_evo]: [bool; 2],
    rng_mode: MaybeUninit<miopenRNGType_t>,
) -> Result<Dropout> {
    Ok(Dropout {
        rate: arg::value("dropout", dropout),
        states: arg::mem("states", states),
        state_bytes: arg::value("stateSizeInBytes", stateSizeInBytes),
        seed: arg::value("seed", seed),
        uses_given_mask: arg::value("use_mask", use_mask),
        evolves: arg::value("state_evo", state_evo),
        rng: arg::enumeration("rng_mode", rng_mode)?,
    })
}

/// Like miopenSetDropoutDescriptor, but leaves the state buffer as it is, to go on from saved states.
#[no_mangle]
pub unsafe extern "C" fn miopenRestoreDropoutDescriptor(
    dropoutDesc: miopenDropoutDescriptor_t,
    handle: miopenHandle_t,
    dropout: f32,
    states: *mut c_void,
    stateSizeInBytes: usize,
    seed: c_ulonglong,
    use_mask: bool,
    state_evo: bool,
    rng_mode: MaybeUninit<miopenRNGType_t>,
) -> miopenStatus_t {
    guard("miopenRestoreDropoutDescriptor", || {
        let (stored, handle) = (arg::object_mut("dropoutDesc", dropoutDesc)?, arg::object("handle", handle)?);
        let new = described(dropout, states, stateSizeInBytes, seed, [use_mask, state_evo], rng_mode)?;
        handle.with(|engine| engine.check(&Call { operands: &[new.states_operand(true)], scalars: &[] }))?;
        *stored = new;
        Ok(())
    })
}

/// Sets the descriptor and seeds the state buffer, which it borrows. With use_mask, the reserve space holds the
/// caller's own mask. With state_evo, each forward call draws a new mask; without it, every call repeats the first.
///
/// @param dropout The chance that an element is dropped
/// @param states Device memory of the size that `miopenDropoutGetStatesSize` gives
#[no_mangle]
pub unsafe extern "C" fn miopenSetDropoutDescriptor(
    dropoutDesc: miopenDropoutDescriptor_t,
    handle: miopenHandle_t,
    dropout: f32,
    states: *mut c_void,
    stateSizeInBytes: usize,
    seed: c_ulonglong,
    use_mask: bool,
    state_evo: bool,
    rng_mode: MaybeUninit<miopenRNGType_t>,
) -> miopenStatus_t {
    guard("miopenSetDropoutDescriptor", || {
        let (stored, handle) = (arg::object_mut("dropoutDesc", dropoutDesc)?, arg::object("handle", handle)?);
        let new = described(dropout, states, stateSizeInBytes, seed, [use_mask, state_evo], rng_mode)?;
        let seeding = Seeding { states: new.generator().states, overlapping: settings::get().compat_2_1 };
        handle.run(
            &seeding,
            &Call { operands: &[new.states_operand(true).written(true)], scalars: &[("seed", new.seed.into())] },
        )?;
        *stored = new;
        Ok(())
    })
}

/// Runs either direction.
unsafe fn run(
    handle: &Handle,
    dropout: &Dropout,
    problem: &Problem,
    noise_shape: miopenTensorDescriptor_t,
    [from, to]: [Operand; 2],
    mask: Operand,
) -> Result<()> {
    if let Some(noise_shape) = arg::optional_object("noise_shape", noise_shape) {
        problem.require_no_broadcast(noise_shape)?;
    }
    let (to, mask) = (to.role("to").in_place_of(&["from"]), mask.role("mask").written(problem.draws()));
    let operands = [from.role("from"), to, mask, dropout.states_operand(problem.draws())];
    handle.run(problem, &Call { operands: &operands, scalars: &[("rate", dropout.rate.into())] })
}

/// A reserve space is optional, but one that is given must be large enough.
unsafe fn reserve(pointer: *mut c_void, declared: usize, count: usize) -> Result<Operand<'static>> {
    let needed = if pointer.is_null() { 0 } else { count };
    arg::space(["reserveSpace", "reserveSpaceSizeInBytes"], pointer, declared, needed)
}

/// y = x / (1 - rate) where the mask keeps an element, and 0 elsewhere. y may be x. The mask is stored in
/// reserveSpace, unless that is null. noise_shape may be null.
///
/// @param noise_shape Null, or a descriptor with the lengths of x
/// @param reserveSpace Device memory of the size that `miopenDropoutGetReserveSpaceSize` gives
#[no_mangle]
pub unsafe extern "C" fn miopenDropoutForward(
    handle: miopenHandle_t,
    dropoutDesc: miopenDropoutDescriptor_t,
    noise_shape: miopenTensorDescriptor_t,
    xDesc: miopenTensorDescriptor_t,
    x: *const c_void,
    yDesc: miopenTensorDescriptor_t,
    y: *mut c_void,
    reserveSpace: *mut c_void,
    reserveSpaceSizeInBytes: usize,
) -> miopenStatus_t {
    guard("miopenDropoutForward", || {
        let (handle, dropout) = (arg::object("handle", handle)?, arg::object("dropoutDesc", dropoutDesc)?);
        let (xDesc, yDesc) = (arg::tensor("xDesc", xDesc)?, arg::tensor("yDesc", yDesc)?);
        let problem = Problem::forward(dropout, xDesc, yDesc, !reserveSpace.is_null())?;
        let tensors = [Operand::input("x", xDesc, arg::mem("x", x)), Operand::output("y", yDesc, arg::mem("y", y))];
        commands::dropout(dropout, xDesc, false);
        let mask = reserve(reserveSpace, reserveSpaceSizeInBytes, xDesc.count())?;
        run(handle, dropout, &problem, noise_shape, tensors, mask)
    })
}

/// Applies the forward call's mask to dy: from reserveSpace, or drawn again if that is null. dx may be dy.
#[no_mangle]
pub unsafe extern "C" fn miopenDropoutBackward(
    handle: miopenHandle_t,
    dropoutDesc: miopenDropoutDescriptor_t,
    noise_shape: miopenTensorDescriptor_t,
    dyDesc: miopenTensorDescriptor_t,
    dy: *const c_void,
    dxDesc: miopenTensorDescriptor_t,
    dx: *mut c_void,
    reserveSpace: *mut c_void,
    reserveSpaceSizeInBytes: usize,
) -> miopenStatus_t {
    guard("miopenDropoutBackward", || {
        let (handle, dropout) = (arg::object("handle", handle)?, arg::object("dropoutDesc", dropoutDesc)?);
        let (dyDesc, dxDesc) = (arg::tensor("dyDesc", dyDesc)?, arg::tensor("dxDesc", dxDesc)?);
        let problem = Problem::backward(dropout, dyDesc, dxDesc, !reserveSpace.is_null())?;
        let tensors =
            [Operand::input("dy", dyDesc, arg::mem("dy", dy)), Operand::output("dx", dxDesc, arg::mem("dx", dx))];
        commands::dropout(dropout, dyDesc, true);
        let mask = reserve(reserveSpace, reserveSpaceSizeInBytes, dyDesc.count())?;
        run(handle, dropout, &problem, noise_shape, tensors, mask)
    })
}
