//! A folder of checksummed entries that any number of processes may share without locks.
//!
//! An entry is one file, named by the SHA-256 of its key: a line `miopen-rs <format version> <SHA-256 of key and
//! payload>`, then the payload. It is written under a temporary name and renamed. A failure costs time, never a result.

use std::fs;
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::time::SystemTime;

use sha2::{Digest, Sha256};

#[derive(Clone, Debug)]
pub struct Folder {
    path: Option<PathBuf>,
    format_version: u32,
    holds_code: bool,
}

impl Folder {
    /// With no path, nothing is found and a write only warns.
    pub fn new(path: Option<PathBuf>, format_version: u32) -> Self {
        Self { path, format_version, holds_code: false }
    }

    /// An entry will run in this process, so it is read only if no one but this user or root can have written it.
    pub fn of_code(self) -> Self {
        Self { holds_code: true, ..self }
    }

    fn file(&self, key: &str) -> Option<PathBuf> {
        Some(self.path.as_ref()?.join(hex::encode(Sha256::digest(key))))
    }

    fn header(&self, key: &str, payload: &[u8]) -> String {
        let checksum = Sha256::new().chain_update(key).chain_update(payload).finalize();
        format!("miopen-rs {} {}\n", self.format_version, hex::encode(checksum))
    }

    /// It could hold the entry, and does not.
    pub fn lacks(&self, key: &str) -> bool {
        self.file(key).is_some_and(|file| !file.exists())
    }

    pub fn read(&self, key: &str) -> Option<Vec<u8>> {
        let file = self.file(key)?;
        let (mut opened, mut header) = (fs::File::open(&file).ok()?, Vec::new());
        let status = opened.metadata().ok()?;
        let is_trusted = [0, rustix::process::geteuid().as_raw()].contains(&status.uid()) && status.mode() & 0o022 == 0;
        if self.holds_code && !is_trusted {
            log::info!("{} is another user's, or another may write to it, so it is ignored", file.display());
            return None;
        }
        opened.read_to_end(&mut header).ok()?;
        let payload = header.split_off(header.iter().position(|&byte| byte == b'\n').map_or(0, |end| end + 1));
        let whole = header == self.header(key, &payload).as_bytes();
        if !whole {
            log::info!("{} is damaged or of another format version, and is ignored", file.display());
        }
        // The time of the last use, by which `trim` goes.
        _ = opened.set_modified(SystemTime::now());
        whole.then_some(payload)
    }

    pub fn write(&self, key: &str, payload: &[u8]) {
        static WARNED: Once = Once::new();
        let Err(error) = self.try_write(key, payload) else { return };
        WARNED.call_once(|| {
            let place = self.path.as_ref().map_or(String::new(), |path| format!(" in {}", path.display()));
            log::warn!(
                "cannot store kernels or tuning results{place} ({error}), so every start is slower; \
                 set MIOPEN_CUSTOM_CACHE_DIR and MIOPEN_USER_DB_PATH to a writable folder"
            );
        });
    }

    fn try_write(&self, key: &str, payload: &[u8]) -> io::Result<()> {
        let (folder, file) = self.path.as_ref().zip(self.file(key)).ok_or(io::Error::other("HOME is not set"))?;
        // Only the owner may write. The umask decides who may read.
        fs::DirBuilder::new().recursive(true).mode(0o755).create(folder)?;
        let create = |path: &Path| fs::File::options().write(true).create_new(true).mode(0o644).open(path);
        let mut temporary = tempfile::Builder::new().make_in(folder, create)?;
        temporary.write_all(self.header(key, payload).as_bytes())?;
        temporary.write_all(payload)?;
        temporary.persist(file)?;
        Ok(())
    }

    pub fn remove(&self, key: &str) {
        _ = self.file(key).map(fs::remove_file);
    }

    /// Removes the files that were used longest ago, until this folder and those beside it hold at most `limit` bytes.
    pub fn trim(&self, limit: u64) {
        let Some(parent) = self.path.as_deref().and_then(Path::parent) else { return };
        let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
        let describe = |file: fs::DirEntry| {
            let metadata = file.metadata().ok()?;
            Some((metadata.modified().ok()?, metadata.len(), file.path()))
        };
        let folders = entries(parent).filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        let mut files: Vec<_> = folders.flat_map(|folder| entries(&folder.path())).filter_map(describe).collect();
        files.sort_unstable();
        let mut total = 0;
        for (_, bytes, path) in files.into_iter().rev() {
            total += bytes;
            if total > limit {
                _ = fs::remove_file(path);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn trimming_drops_what_was_used_longest_ago_on_any_device() {
        let root = tempfile::tempdir().unwrap();
        let [first, second] = ["first", "second"].map(|device| Folder::new(Some(root.path().join(device)), 1));
        let entries = [(&first, "oldest"), (&second, "old"), (&first, "new")];
        for (age, (folder, key)) in (0..).zip(entries) {
            folder.write(key, &[0; 1000]);
            let written = SystemTime::UNIX_EPOCH + std::time::Duration::from_secs(age);
            fs::File::open(folder.file(key).unwrap()).unwrap().set_modified(written).unwrap();
        }
        first.read("oldest").unwrap();
        first.trim(2500);
        assert_eq!(entries.map(|(folder, key)| folder.read(key).is_some()), [true, false, true]);
    }
}
