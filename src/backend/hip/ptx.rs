//! Turns the PTX of an OpenCL kernel into that of a CUDA kernel.

use crate::backend::PtxEdits;
use crate::error::{Error, Failure, Result};

/// CUDA allows a kernel more local memory than this only if it is dynamic.
const MOST_STATIC_BYTES: u32 = 48 << 10;

/// What OpenCL's driver passes in `%envreg0` and on: the first group's number, the global offset, and the groups.
const ENVIRONMENT: [&str; 9] = ["0", "0", "0", "0", "0", "0", "%nctaid.x", "%nctaid.y", "%nctaid.z"];

/// Also gives the bytes of dynamic local memory.
pub fn for_cuda(mut ptx: String, edits: Option<PtxEdits>) -> Result<(String, u32)> {
    if let Some(edits) = edits {
        ptx = edits.apply(&ptx)?;
    }
    for (register, value) in ENVIRONMENT.iter().enumerate() {
        ptx = ptx.replace(&format!("%envreg{register};"), &format!("{value};"));
    }
    if let Some(line) = ptx.lines().find(|line| line.contains("%envreg")) {
        return Err(Error::new(Failure::KernelRefused, format_args!("CUDA does not set the register in {line:?}")));
    }
    Ok(with_dynamic_array(&ptx).unwrap_or((ptx, 0)))
}

/// For programmatic dependent launch, from Hopper on. A kernel may then start before the one in front of it has ended,
/// which hides the gap between them. It waits for that before its first instruction, and then lets the next one start.
pub fn overlapping(ptx: &str) -> Option<String> {
    let target = ptx.split_once(".target sm_")?.1.split(|c: char| !c.is_ascii_digit()).next()?;
    let (head, entries) = ptx.split_once(".entry ").filter(|_| target.parse().is_ok_and(|it: u32| it >= 90))?;
    let waiting = |entry: &str| {
        let (declaration, body) = entry.split_once("\n{")?;
        // The assembler could move a non-coherent load above the wait.
        Some(format!(
            ".entry {declaration}\n{{\n\tgriddepcontrol.wait;\n\tgriddepcontrol.launch_dependents;{}",
            body.replace("ld.global.nc", "ld.global")
        ))
    };
    Some(head.to_owned() + &entries.split(".entry ").map(waiting).collect::<Option<String>>()?)
}

/// Makes the largest local array dynamic. `None` if there is no need.
fn with_dynamic_array(ptx: &str) -> Option<(String, u32)> {
    // Such as ".shared .align 16 .b8 name[216064];".
    let array = |line| {
        let (declaration, bytes) = str::trim(line).strip_prefix(".shared ")?.strip_suffix("];")?.split_once('[')?;
        Some((bytes.parse::<u32>().ok()?, declaration, line))
    };
    let arrays: Vec<_> = ptx.lines().filter_map(array).collect();
    // Some room is left for their alignment, and for variables that are no arrays.
    let is_needed = arrays.iter().map(|(bytes, ..)| bytes).sum::<u32>() + 256 > MOST_STATIC_BYTES;
    let (bytes, declaration, line) = arrays.into_iter().max().filter(|_| is_needed)?;
    let head = ".address_size 64\n";
    let moved = ptx.replacen(line, "", 1).replacen(head, &format!("{head}.extern .shared {declaration}[];\n"), 1);
    Some((moved, bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kernel(bytes: u32, register: u32) -> String {
        format!(
            ".address_size 64\n.entry k() {{\n\t.shared .align 4 .b8 small[512];\n\
             \t.shared .align 16 .b8 large[{bytes}];\n\tmov.b32 %r1, %envreg{register};\n}}"
        )
    }

    #[test]
    fn registers_of_opencl_are_replaced_or_refused() {
        assert!(for_cuda(kernel(16, 0), None).unwrap().0.contains("%r1, 0;"));
        assert!(for_cuda(kernel(16, 6), None).unwrap().0.contains("%r1, %nctaid.x;"));
        assert_eq!(for_cuda(kernel(16, 10), None).unwrap_err().failure, Failure::KernelRefused);
    }

    #[test]
    fn from_hopper_on_every_kernel_first_waits_for_the_one_before() {
        let module = |target| format!(".target {target}\n.entry a()\n{{\n\tret;\n}}\n.entry b()\n{{\n\tret;\n}}");
        assert_eq!(overlapping(&module("sm_89")), None);
        assert_eq!(overlapping(&module("sm_90a")).unwrap().matches("{\n\tgriddepcontrol.wait;").count(), 2);
    }

    #[test]
    fn the_largest_array_becomes_dynamic_when_all_do_not_fit() {
        assert_eq!(for_cuda(kernel(40_000, 0), None).unwrap().1, 0);
        let (ptx, bytes) = for_cuda(kernel(49_000, 0), None).unwrap();
        assert_eq!(bytes, 49_000);
        assert!(ptx.contains(".extern .shared .align 16 .b8 large[];") && !ptx.contains("large[49000]"));
        assert!(ptx.contains("small[512]"));
    }
}
