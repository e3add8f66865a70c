//! A GPU's properties.

use std::ffi::{c_int, CStr};

use super::comgr;
use super::runtime::{call, Runtime, Vendor};
use crate::backend::{nvvm, DeviceClass, DeviceProperties, MatrixUnits};
use crate::error::Result;

/// Each by its number in CUDA and in HIP.
type Attribute = [c_int; 2];
const CLOCK_KHZ: Attribute = [13, 5];
const COMPUTE_UNITS: Attribute = [16, 63];
const L2_BYTES: Attribute = [38, 19];
const LOCAL_BYTES: Attribute = [8, 74];
const GROUP_SIZE: Attribute = [1, 56];
const WARP_SIZE: Attribute = [10, 87];
pub const USES_HOST_PAGE_TABLES: Attribute = [100, 66];
/// Only in CUDA.
const CAPABILITY: [Attribute; 2] = [[75, -1], [76, -1]];

/// `hipGetDeviceProperties` keeps ROCm 5's layout in every release: its size, and where `gcnArchName` lies.
const PROPERTIES_BYTES: usize = 792;
const ARCH_NAME_OFFSET: usize = 396;

/// CUDA 12.5 came with driver 555.
const FIRST_WITH_TENSOR_MAPS: c_int = 12050;

pub fn attribute(runtime: &Runtime, ordinal: c_int, which: Attribute) -> Result<usize> {
    let (mut value, which) = (0, which[usize::from(matches!(runtime.vendor, Vendor::Amd(_)))]);
    call!(runtime, attribute(&mut value, which, ordinal)).map(|()| value.max(0) as usize)
}

fn text(bytes: &[u8]) -> String {
    CStr::from_bytes_until_nul(bytes).unwrap_or_default().to_string_lossy().into_owned()
}

/// What the compiler is asked for: "sm_90", or "gfx90a:sramecc+:xnack-".
pub fn target(runtime: &Runtime, ordinal: c_int) -> Result<String> {
    let Vendor::Amd(hip) = &runtime.vendor else {
        let [major, minor] = CAPABILITY.map(|which| attribute(runtime, ordinal, which));
        return Ok(format!("sm_{}{}", major?, minor?));
    };
    // With room for a later layout, should the name ever mean one.
    let mut properties = [0u64; PROPERTIES_BYTES];
    let code = unsafe { (hip.GetDeviceProperties)(properties.as_mut_ptr().cast(), ordinal) };
    runtime.check("hipGetDeviceProperties", code)?;
    Ok(text(&bytemuck::cast_slice(&properties)[ARCH_NAME_OFFSET..]))
}

pub fn properties(runtime: &Runtime, ordinal: c_int) -> Result<DeviceProperties> {
    let number = |which| attribute(runtime, ordinal, which);
    let (mut name, mut memory, mut version) = ([0u8; 256], 0, 0);
    call!(runtime, name(name.as_mut_ptr().cast(), name.len() as c_int - 1, ordinal))?;
    call!(runtime, total_memory(&mut memory, ordinal))?;
    call!(runtime, version(&mut version))?;
    let (target, is_amd) = (target(runtime, ordinal)?, matches!(runtime.vendor, Vendor::Amd(_)));
    let (platform, vendor, driver_version, compiler) = match is_amd {
        true => {
            let release = format!("HIP {}.{}", version / 10_000_000, version / 100_000 % 100);
            ("AMD HIP", "Advanced Micro Devices, Inc.", release, comgr::get(runtime).map(|it| &it.identity))
        }
        false => {
            let release = format!("CUDA {}.{}", version / 1000, version % 1000 / 10);
            ("NVIDIA CUDA", "NVIDIA Corporation", release, nvvm::get(runtime.folder.as_slice()).map(|it| &it.identity))
        }
    };
    let capability = || Ok((number(CAPABILITY[0])? as u32, number(CAPABILITY[1])? as u32));
    let compute_capability: Result<_> = (!is_amd).then(capability).transpose();
    Ok(DeviceProperties {
        raw: ordinal as usize,
        platform: platform.into(),
        vendor: vendor.into(),
        name: DeviceProperties::canonical_name(&if is_amd { target.clone() } else { text(&name) }).into(),
        reported_name: text(&name),
        toolchain: format!(
            "{platform}|{target}|{driver_version}|{}|with traits|",
            compiler.as_ref().map_or("", |it| it)
        ),
        device_version: target,
        driver_version,
        language_version: "OpenCL C 1.2".into(),
        is_gpu: true,
        unusable: compiler.err().map(|error| &*error.message),
        clock_mhz: number(CLOCK_KHZ)? / 1000,
        compute_units: number(COMPUTE_UNITS)?.max(1),
        global_memory_bytes: memory,
        max_allocation_bytes: memory,
        cache_bytes: number(L2_BYTES)?,
        local_memory_bytes: number(LOCAL_BYTES)?,
        max_group_size: number(GROUP_SIZE)?.max(1),
        max_launch_size: u32::MAX as usize,
        max_image3d_width: i32::MAX as usize,
        simd_width: number(WARP_SIZE)?.max(1),
        has_double: true,
        compute_capability: compute_capability?,
        has_tensor_maps: !is_amd && version >= FIRST_WITH_TENSOR_MAPS,
        class: DeviceClass::Gpu,
        matrix_units: MatrixUnits::Best,
        allows_tf32: false,
        allows_flushing: false,
    })
}
