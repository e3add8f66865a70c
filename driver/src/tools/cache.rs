//! `cache`: shows and clears the library's folders, each of which has a subfolder for each device.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;

use clap::ArgMatches;
use indicatif::HumanBytes;
use serde::Serialize;
use serde_json::json;

use crate::failure::{Failure, Result};
use crate::session::print;

/// In the order of `miopen_rs::cache_folders`.
pub const KINDS: [&str; 2] = ["kernels", "tuning"];

#[derive(Serialize)]
struct Usage {
    device: String,
    entries: usize,
    bytes: u64,
}

fn survey(folder: &Path) -> io::Result<Vec<Usage>> {
    let devices = match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        devices => devices?.flatten().filter(|device| device.path().is_dir()),
    };
    let usage = |device: fs::DirEntry| {
        let sizes: Vec<u64> =
            fs::read_dir(device.path())?.flatten().flat_map(|file| file.metadata()).map(|it| it.len()).collect();
        Ok(Usage {
            device: device.file_name().to_string_lossy().into_owned(),
            entries: sizes.len(),
            bytes: sizes.iter().sum(),
        })
    };
    let mut found = devices.map(usage).collect::<io::Result<Vec<_>>>()?;
    found.sort_by(|a, b| a.device.cmp(&b.device));
    Ok(found)
}

/// Of all devices.
pub fn kernel_count() -> Result<usize> {
    let [folder, _] = miopen_rs::cache_folders()?;
    Ok(folder.and_then(|it| survey(&it).ok()).unwrap_or_default().iter().map(|it| it.entries).sum())
}

pub fn run(options: &ArgMatches, json: bool) -> Result<()> {
    let mut summary = json!({});
    for (kind, folder) in KINDS.into_iter().zip(miopen_rs::cache_folders()?) {
        let Some(folder) = folder else {
            summary[kind] = json!(null);
            if !json {
                print(format_args!("{kind}: no folder, because HOME is not set"));
            }
            continue;
        };
        let blame = |error| Failure::Resource(format!("{}: {error}", folder.display()));
        let devices = survey(&folder).map_err(blame)?;
        let wanted = options.subcommand_matches("clear").map(|clear| clear.get_one::<String>("KIND"));
        let cleared = wanted.is_some_and(|only| only.is_none_or(|only| only == kind));
        if cleared && folder.exists() {
            fs::remove_dir_all(&folder).map_err(blame)?;
        }
        summary[kind] = json!({"folder": folder.to_string_lossy(), "devices": devices, "cleared": cleared});
        if json {
            continue;
        }
        print(format_args!("{kind}: {}{}", folder.display(), if devices.is_empty() { " (empty)" } else { "" }));
        for Usage { device, entries, bytes } in devices {
            let fate = if cleared { ", now deleted" } else { "" };
            print(format_args!("   {device}: {entries} entries, {}{fate}", HumanBytes(bytes)));
        }
    }
    if json {
        print(summary);
    }
    Ok(())
}
