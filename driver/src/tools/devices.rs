//! `devices`

use indicatif::HumanBytes;
use miopen_rs::DeviceInfo;
use serde_json::json;

use crate::failure::Result;
use crate::session::print;

pub fn run(json: bool) -> Result<()> {
    // The list is of most use when MIOPEN_DEVICE matches nothing, so that failure waits until it is printed.
    let (devices, chosen) = (DeviceInfo::all()?, DeviceInfo::default_index());
    let default = chosen.as_ref().ok().copied();
    if json {
        print(json!({"default": default, "devices": devices}));
        return Ok(());
    }
    for (index, device) in devices.iter().enumerate() {
        let DeviceInfo { name, platform, vendor, compute_units, clock_mhz, simd_width, .. } = device;
        let DeviceInfo { device_version, driver_version, language_version, max_work_group_size, .. } = device;
        let mark = if default == Some(index) { " (default)" } else { "" };
        let [global, buffer, cache, local] =
            [device.global_memory_bytes, device.max_allocation_bytes, device.cache_bytes, device.local_memory_bytes]
                .map(|bytes| HumanBytes(bytes as u64));
        print(format_args!(
            "{index}: {name}{mark}\n   \
             platform   {platform}\n   \
             kind       {} by {vendor}{}\n   \
             versions   {device_version}; driver {driver_version}; {language_version}\n   \
             compute    {compute_units} units at {clock_mhz} MHz, SIMD width {simd_width}, \
             work-groups of up to {max_work_group_size}\n   \
             memory     {global} (buffers of up to {buffer}), {cache} of cache, {local} local\n   \
             stored as  {}",
            if device.is_gpu { "GPU" } else { "CPU or accelerator" },
            if device.available { "" } else { ", not available" },
            device.storage_name,
        ));
    }
    chosen?;
    print("MIOPEN_DEVICE picks another, by its number or by words from its name.");
    Ok(())
}
