//! Lists the devices and picks one.

use std::fmt;

use super::settings;
use crate::backend::{self, Device, DeviceProperties, MatrixUnits, Queue, FLAVOUR};
use crate::error::{Error, Failure, Result};

/// A device's properties, as the settings would have them.
pub fn with_settings(properties: DeviceProperties) -> DeviceProperties {
    let settings = settings::get();
    let (class, matrix_units) = settings.device_class.unwrap_or((properties.class, MatrixUnits::Best));
    DeviceProperties {
        class,
        matrix_units,
        allows_tf32: settings.allow_tf32,
        allows_flushing: settings.allow_flushing,
        ..properties
    }
}

/// What a selector can name of a device.
struct Entry {
    /// The platform's index, and the device's within it.
    position: (usize, usize),
    platform: String,
    name: String,
    is_gpu: bool,
    is_current: bool,
    unusable: Option<&'static str>,
}

impl Entry {
    fn of(device: &Device) -> Self {
        let DeviceProperties { platform, name, reported_name, is_gpu, unusable, .. } = device.properties.clone();
        let name = if reported_name == name { name } else { format!("{reported_name} [{name}]") };
        Self { position: device.position, platform, name, is_gpu, is_current: device.is_current, unusable }
    }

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

/// A queue on the device that `choose` gives.
pub fn open(selector: Option<&str>) -> Result<Box<dyn Queue>> {
    // Listing the devices would load runtimes that a GPU's program has no use for.
    let is_default = selector.or(settings::get().device.as_deref()).is_none_or(|it| it.trim().is_empty());
    let current = if is_default { backend::current_queue()? } else { None };
    current.map_or_else(|| (choose(selector)?.1.open)(), Ok)
}

/// The index and device that `selector` names; without one, those of `MIOPEN_DEVICE`, or else the default.
pub fn choose(selector: Option<&str>) -> Result<(usize, Device)> {
    let mut devices = backend::devices()?;
    let entries: Vec<Entry> = devices.iter().map(Entry::of).collect();
    if !entries.iter().any(|entry| entry.is_usable()) {
        let found: String = entries.iter().map(|entry| format!(". Found {entry}")).collect();
        return Err(Error::new(Failure::NotInitialized, format_args!("{}{found}", FLAVOUR.advice)));
    }
    let (argument, selector) = match selector {
        Some(selector) => ("selector", selector),
        None => ("MIOPEN_DEVICE", settings::get().device.as_deref().unwrap_or("")),
    };
    let index = select(&entries, selector, std::process::id() as usize).map_err(|problem| {
        let all: Vec<String> = entries.iter().enumerate().map(|(index, entry)| format!("{index} = {entry}")).collect();
        Error::bad_parm(argument, format_args!("{selector:?} {problem}. The devices are: {}", all.join("; ")))
    })?;
    Ok((index, devices.swap_remove(index)))
}

/// At least one entry is available.
fn select(entries: &[Entry], selector: &str, process_id: usize) -> std::result::Result<usize, &'static str> {
    let matching = |test: &dyn Fn(usize, &Entry) -> bool| -> Vec<usize> {
        (0..entries.len()).filter(|&index| test(index, &entries[index])).collect()
    };
    let selector = selector.trim().to_lowercase();
    let numbers: Option<Vec<usize>> = selector.split(':').map(|part| part.trim().parse().ok()).collect();
    let found = match (selector.as_str(), numbers.as_deref()) {
        ("", _) if entries.iter().any(|entry| entry.is_current) => matching(&|_, entry| entry.is_current),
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
            is_current: false,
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
