//! `MIOPEN_DUMP_KERNELS`: each distinct kernel as a file that builds by itself.

use std::fs;

use sha2::{Digest, Sha256};

use super::{settings, Program};

pub fn source(program: &Program, text: &str) {
    let Some(folder) = &settings::get().dump_folder else { return };
    let file =
        folder.join(format!("{}-{}.cl", program.source.name, hex::encode(&Sha256::digest(program.to_string())[..6])));
    if let Err(error) = fs::create_dir_all(folder).and_then(|()| fs::write(&file, text)) {
        log::warn!("MIOPEN_DUMP_KERNELS: cannot write {}: {error}", file.display());
    }
}
