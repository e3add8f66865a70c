//! Rough speeds of a device, from its facts: the units of every cost model.

use crate::runtime::{DeviceClass, DeviceFacts};

#[derive(Clone, Copy, Debug)]
pub struct Rates {
    /// Clock cycles in a microsecond.
    pub cycles: f64,
    /// Float multiply-adds that one compute unit starts in a cycle.
    pub lanes: f64,
    /// Bytes to or from the device's memory in a microsecond.
    pub bytes: f64,
    /// Microseconds that one more launch adds.
    pub launch: f64,
}

impl Rates {
    pub fn of(device: &DeviceFacts) -> Self {
        // Some drivers report no clock at all.
        let cycles = if device.clock_mhz < 200 { 1500.0 } else { device.clock_mhz as f64 };
        let units = device.compute_units as f64;
        if device.class == DeviceClass::Cpu {
            return Self { cycles, lanes: 2.0 * device.simd_width as f64, bytes: 8e3 * units.min(12.0), launch: 20.0 };
        }
        let lanes = match device.compute_capability {
            Some((6, 0) | (7, _) | (8, 0)) => 64.0,
            Some(_) => 128.0,
            // Intel counts each vector engine as a compute unit.
            None if device.vendor.contains("Intel") => 8.0,
            None => 64.0,
        };
        // OpenCL does not report bandwidth, but GPUs are built with about a byte for every ten multiply-adds.
        Self { cycles, lanes, bytes: units * lanes * cycles / 10.0, launch: 4.0 }
    }

    /// Microseconds for one launch that moves this many bytes.
    pub fn pass(&self, bytes: usize) -> f64 {
        self.launch + bytes as f64 / self.bytes
    }
}
