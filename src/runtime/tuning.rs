//! Stored Find and tuning results, by device and problem. The key holds no version, so results outlive upgrades.

use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::Serialize;

use super::disk::Folder;
use super::{settings, DeviceProperties};

const FORMAT_VERSION: u32 = 1;

/// It has a subfolder for each device.
pub fn folder_under(root: &Path) -> PathBuf {
    root.join("tuning")
}

fn folder(root: &Option<PathBuf>, device: &DeviceProperties) -> Option<Folder> {
    let path = root.as_ref().map(|root| folder_under(root).join(device.storage_name()));
    (!settings::get().disable_find_db).then(|| Folder::new(path, FORMAT_VERSION))
}

/// The user's own result, or else a shipped one.
pub fn load<T: DeserializeOwned>(device: &DeviceProperties, problem: &str) -> Option<T> {
    let settings = settings::get();
    [&settings.user_db_folder, &settings.system_db_folder]
        .into_iter()
        .find_map(|root| serde_json::from_slice(&folder(root, device)?.read(problem)?).ok())
}

pub fn store(device: &DeviceProperties, problem: &str, result: &impl Serialize) {
    if let Some(folder) = folder(&settings::get().user_db_folder, device) {
        folder.write(problem, &serde_json::to_vec(result).expect("results are plain data"));
    }
}

pub fn remove(device: &DeviceProperties, problem: &str) {
    if let Some(folder) = folder(&settings::get().user_db_folder, device) {
        folder.remove(problem);
    }
}
