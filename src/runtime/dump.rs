//! `MIOPEN_DUMP_KERNELS`: each distinct kernel as a file that builds by itself, and beside it a file of its launches.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Write};
use std::path::Path;

use sha2::{Digest, Sha256};

use super::{logging, settings, Launch, Program};

fn write(program: &Program, extension: &str, write: impl FnOnce(&Path) -> io::Result<()>) {
    let Some(folder) = &settings::get().dump_folder else { return };
    let hash = hex::encode(&Sha256::digest(program.to_string())[..6]);
    let file = folder.join(format!("{}-{hash}.{extension}", program.source.name));
    if let Err(error) = fs::create_dir_all(folder).and_then(|()| write(&file)) {
        log::warn!("MIOPEN_DUMP_KERNELS: cannot write {}: {error}", file.display());
    }
}

pub fn source(program: &Program, text: &str) {
    write(program, "cl", |file| fs::write(file, text));
}

/// Adds a line for each launch that its program's file lacks: the kernel, its sizes, and what runs it.
pub fn launches(launches: &[Launch]) {
    if settings::get().dump_folder.is_none() {
        return;
    }
    let (origin, mut seen) = (logging::origin(), BTreeSet::new());
    for Launch { program, entry, groups: [x, y, z], group_size, .. } in launches {
        let line = format!("{entry} global={},{y},{z} local={group_size},1,1 {origin}\n", x * group_size);
        if !seen.insert((program.to_string(), line.clone())) {
            continue;
        }
        write(program, "txt", |file| match fs::read_to_string(file).is_ok_and(|known| known.contains(&line)) {
            true => Ok(()),
            false => fs::File::options().create(true).append(true).open(file)?.write_all(line.as_bytes()),
        });
    }
}
