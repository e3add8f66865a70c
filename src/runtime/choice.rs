//! Lists the devices and picks one.

use std::fmt;

use parking_lot::Mutex;

use super::{settings, DeviceProperties};
use crate::backend::opencl as cl;
use crate::error::{Error, Failure, Result};

pub struct Listed {
    pub device: cl::Device,
    pub entry: Entry,
}

/// What a selector can name of a device.
pub struct Entry {
    /// The platform's index, and the device's within it.
    position: (usize, usize),
    platform: String,
    name: String,
    is_gpu: bool,
    unusable: Option<&'static str>,
}

impl Entry {
    fn is_usable(&self) -> bool {
        self.unusable.is_none()
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let kind = if self.is_gpu { "GPU" } else { "CPU" };
        write!(f, "{}:{} {} ({kind}, {})", self.position.0, self.position.1, self.name, self.platform)?;
        self.unusable.map_or(Ok(()), |why| write!(f, " unavailable: {why}"))
    }
}

/// Every device of every platform. A platform that fails is left out, unless no other has a device.
pub fn list() -> Result<Vec<Listed>> {
    // Some implementations set themselves up in the first query, and not safely from two threads.
    static DISCOVERY: Mutex<()> = Mutex::new(());
    cl::require_same_process()?; // a forked child may find the lock taken
    let _alone = DISCOVERY.lock();
    let (mut listed, mut failure) = (Vec::new(), None);
    for (index, platform) in cl::Platform::all()?.into_iter().enumerate() {
        match list_platform(index, platform) {
            Ok(devices) => listed.extend(devices),
            Err(error) => {
                log::warn!("OpenCL platform {index} is left out: {error}");
                failure = Some(error);
            }
        }
    }
    failure.filter(|_| listed.is_empty()).map_or(Ok(listed), |error| Err(error.into()))
}

fn list_platform(platform_index: usize, platform: cl::Platform) -> cl::Result<Vec<Listed>> {
    let describe = |(index, device): (usize, cl::Device)| {
        let DeviceProperties { platform, name, is_gpu, unusable, .. } = DeviceProperties::query(device)?;
        let reported = device.text(opencl_sys::CL_DEVICE_NAME)?;
        let name = if reported == name { name } else { format!("{reported} [{name}]") };
        Ok(Listed { device, entry: Entry { position: (platform_index, index), platform, name, is_gpu, unusable } })
    };
    platform.devices()?.into_iter().enumerate().map(describe).collect()
}

/// The index and device that `selector` names; without one, those of `MIOPEN_DEVICE`, or else the default.
pub fn choose(selector: Option<&str>) -> Result<(usize, cl::Device)> {
    let (devices, entries): (Vec<_>, Vec<_>) = list()?.into_iter().map(|listed| (listed.device, listed.entry)).unzip();
    if !entries.iter().any(|entry| entry.is_usable()) {
        let found: String = entries.iter().map(|entry| format!(". Found {entry}")).collect();
        let advice =
            format!("no OpenCL device is available; install a GPU's OpenCL driver, or PoCL to run on the CPU{found}");
        return Err(Error::new(Failure::NotInitialized, advice));
    }
    let (argument, selector) = match selector {
        Some(selector) => ("selector", selector),
        None => ("MIOPEN_DEVICE", settings::get().device.as_deref().unwrap_or("")),
    };
    let index = select(&entries, selector, std::process::id() as usize).map_err(|problem| {
        let all: Vec<String> = entries.iter().enumerate().map(|(index, entry)| format!("{index} = {entry}")).collect();
        Error::bad_parm(argument, format_args!("{selector:?} {problem}. The devices are: {}", all.join("; ")))
    })?;
    Ok((index, devices[index]))
}

/// At least one entry is available.
fn select(entries: &[Entry], selector: &str, process_id: usize) -> std::result::Result<usize, &'static str> {
    let matching = |test: &dyn Fn(usize, &Entry) -> bool| -> Vec<usize> {
        (0..entries.len()).filter(|&index| test(index, &entries[index])).collect()
    };
    let selector = selector.trim().to_lowercase();
    let numbers: Option<Vec<usize>> = selector.split(':').map(|part| part.trim().parse().ok()).collect();
    let found = match (selector.as_str(), numbers.as_deref()) {
        ("" | "spread", _) => {
            let has_gpu = entries.iter().any(|entry| entry.is_usable() && entry.is_gpu);
            let best = matching(&|_, entry| entry.is_usable() && entry.is_gpu == has_gpu);
            vec![best[if selector.is_empty() { 0 } else { process_id % best.len() }]]
        }
        (_, Some(&[wanted])) if wanted < entries.len() => vec![wanted],
        (_, Some(&[platform, device])) => matching(&|_, entry| entry.position == (platform, device)),
        // A small number is an index out of range; a large one, such as 4090, is part of a name.
        (_, Some(&[..100])) => Vec::new(),
        _ => matching(&|_, entry| {
            let text = format!("{} {} {}", entry.platform, entry.name, if entry.is_gpu { "gpu" } else { "cpu" });
            let text = text.to_lowercase();
            selector.split_whitespace().all(|word| text.contains(word))
        }),
    };
    match found[..] {
        [] => Err("matches no device"),
        [index] if entries[index].is_usable() => Ok(index),
        [_] => Err("names a device that is not available"),
        _ => Err("matches more than one device"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entries() -> Vec<Entry> {
        let entry = |position, platform: &str, name: &str, is_gpu, available: bool| Entry {
            position,
            platform: platform.into(),
            name: name.into(),
            is_gpu,
            unusable: (!available).then_some("it has no compiler"),
        };
        vec![
            entry((0, 0), "Portable Computing Language", "pthread-haswell", false, true),
            entry((1, 0), "NVIDIA CUDA", "NVIDIA T4", true, false),
            entry((1, 1), "NVIDIA CUDA", "NVIDIA H200", true, true),
            entry((1, 2), "NVIDIA CUDA", "NVIDIA GeForce RTX 4090", true, true),
        ]
    }

    #[test]
    fn a_gpu_on_any_platform_comes_before_a_cpu() {
        assert_eq!(select(&entries(), "", 7), Ok(2));
        assert_eq!(select(&entries()[..2], "", 7), Ok(0));
    }

    #[test]
    fn selectors_name_one_device() {
        let cases = [
            ("0", 0),
            (" 3 ", 3),
            ("1:1", 2),
            ("1 : 2", 3),
            ("h200 Nvidia", 2),
            ("PORTABLE", 0),
            ("cpu", 0),
            ("4090", 3),
        ];
        for (selector, index) in cases {
            assert_eq!(select(&entries(), selector, 0), Ok(index), "{selector}");
        }
    }

    #[test]
    fn spread_shares_out_the_available_gpus() {
        assert_eq!([10, 11, 12].map(|process| select(&entries(), "Spread", process)), [Ok(2), Ok(3), Ok(2)]);
    }

    #[test]
    fn other_selectors_are_refused() {
        for selector in ["4", "2:0", "radeon"] {
            assert_eq!(select(&entries(), selector, 0), Err("matches no device"), "{selector}");
        }
        assert_eq!(select(&entries(), "nvidia", 0), Err("matches more than one device"));
        assert_eq!(select(&entries(), "t4", 0), Err("names a device that is not available"));
    }
}
