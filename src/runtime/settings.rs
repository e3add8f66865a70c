//! The `MIOPEN_*` environment variables, read once per process.

use std::path::PathBuf;
use std::time::Duration;

use etcetera::BaseStrategy;
use once_cell::sync::Lazy;

use crate::backend::{DeviceClass, Layout, MatrixUnits};

/// Everything that we store lies in a subfolder of this name, because AMD's library obeys the same settings.
const SUBFOLDER: &str = "miopen-rs";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FindMode {
    /// Time the candidates, whatever is stored.
    Normal,
    /// Use a stored result, else an estimate.
    Fast,
    /// Use a stored result, else time the candidates.
    Hybrid,
    /// The same, since no solver needs a build for each shape.
    DynamicHybrid,
    /// The same again, since stored results are always this library's own.
    TrustVerify,
    TrustVerifyFull,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FindEnforce {
    None,
    DbUpdate,
    Search,
    SearchDbUpdate,
    DbClean,
}

/// Which kernels to use, where the device's own properties should not decide.
pub type ForcedClass = (DeviceClass, MatrixUnits);

#[derive(Debug)]
pub struct Settings {
    pub device: Option<String>,
    pub device_class: Option<ForcedClass>,
    pub allow_tf32: bool,
    pub allow_flushing: bool,
    /// Restores the few behaviours of MIOpen 2.1.0 that 2.20.0 changed.
    pub compat_2_1: bool,
    pub build_timeout: Duration,
    parallel_builds: Option<usize>,
    pub gpu_sync: bool,
    pub dump_folder: Option<PathBuf>,
    /// A bit mask; 0 is off.
    pub check_numerics: u64,
    pub tensor_dump_prefix: Option<PathBuf>,

    pub log_level: log::LevelFilter,
    pub log_calls: bool,
    pub log_commands: bool,
    pub log_thread_ids: bool,
    pub log_elapsed_time: bool,

    pub disable_cache: bool,
    pub disable_find_db: bool,
    pub cache_folder: Option<PathBuf>,
    pub cache_limit_bytes: u64,
    pub user_db_folder: Option<PathBuf>,
    pub system_db_folder: Option<PathBuf>,

    pub find_mode: FindMode,
    pub find_enforce: FindEnforce,
    pub search_limit: Option<Duration>,
    pub only_solvers: Vec<String>,
    pub banned_solvers: Vec<String>,
    pub allow_direct: bool,
    pub allow_winograd: bool,
    pub allow_implicit_gemm: bool,

    /// Values that could not be read. They are logged once the logger, which needs the settings, exists.
    pub complaints: Vec<(log::Level, String)>,
}

pub fn get() -> &'static Settings {
    static SETTINGS: Lazy<Settings> =
        Lazy::new(|| Settings::read(&|name| std::env::var_os(name).map(|value| value.to_string_lossy().into_owned())));
    &SETTINGS
}

impl Settings {
    fn read(lookup: &dyn Fn(&str) -> Option<String>) -> Self {
        use log::{Level, LevelFilter};
        let mut env = Reader { lookup, complaints: Vec::new() };
        let home =
            etcetera::choose_base_strategy().ok().filter(|_| lookup("HOME").is_some_and(|home| !home.is_empty()));
        let default_folder = |xdg: &str, folder: Option<PathBuf>| {
            folder.or(lookup(xdg).map(PathBuf::from).filter(|path| path.is_absolute())).map(|path| path.join(SUBFOLDER))
        };
        let find_enforce = env.choice("MIOPEN_FIND_ENFORCE", Level::Error, FIND_ENFORCES).unwrap_or(FindEnforce::None);
        let find_mode = env.choice("MIOPEN_FIND_MODE", Level::Error, FIND_MODES).unwrap_or(FindMode::DynamicHybrid);
        Self {
            device: env.text("MIOPEN_DEVICE"),
            device_class: env.choice("MIOPEN_DEVICE_CLASS", Level::Warn, DEVICE_CLASSES),
            allow_tf32: env.switch("MIOPEN_ALLOW_TF32", false),
            allow_flushing: env.switch("MIOPEN_ALLOW_FLUSHING", false),
            compat_2_1: env.choice("MIOPEN_COMPAT", Level::Warn, COMPAT_VERSIONS).unwrap_or(false),
            build_timeout: env.seconds("MIOPEN_BUILD_TIMEOUT").unwrap_or(Duration::from_secs(50)),
            parallel_builds: env
                .parsed("MIOPEN_COMPILE_PARALLEL_LEVEL", Level::Warn, "a number above 0", |it| {
                    parse_number(it).filter(|&it| it > 0)
                })
                .map(|it| it as usize),
            gpu_sync: env.switch("MIOPEN_GPU_SYNC", false),
            dump_folder: env.path("MIOPEN_DUMP_KERNELS"),
            check_numerics: env.parsed("MIOPEN_CHECK_NUMERICS", Level::Warn, "a number", parse_number).unwrap_or(0),
            tensor_dump_prefix: env.path("MIOPEN_DUMP_TENSOR_PATH"),
            log_level: env.choice("MIOPEN_LOG_LEVEL", Level::Warn, LOG_LEVELS).unwrap_or(LevelFilter::Warn),
            log_calls: env.switch("MIOPEN_ENABLE_LOGGING", false),
            log_commands: env.switch("MIOPEN_ENABLE_LOGGING_CMD", false),
            log_thread_ids: env.switch("MIOPEN_ENABLE_LOGGING_MPMT", false),
            log_elapsed_time: env.switch("MIOPEN_ENABLE_LOGGING_ELAPSED_TIME", false),
            disable_cache: env.switch("MIOPEN_DISABLE_CACHE", false),
            disable_find_db: env.switch("MIOPEN_DEBUG_DISABLE_FIND_DB", false),
            cache_folder: env
                .folder("MIOPEN_CUSTOM_CACHE_DIR")
                .or(default_folder("XDG_CACHE_HOME", home.as_ref().map(BaseStrategy::cache_dir))),
            cache_limit_bytes: env.megabytes("MIOPEN_CACHE_LIMIT_MB").unwrap_or(1 << 30),
            user_db_folder: env
                .folder("MIOPEN_USER_DB_PATH")
                .or(default_folder("XDG_CONFIG_HOME", home.as_ref().map(BaseStrategy::config_dir))),
            system_db_folder: env.folder("MIOPEN_SYSTEM_DB_PATH"),
            find_mode: if find_enforce == FindEnforce::None { find_mode } else { FindMode::Normal },
            find_enforce,
            search_limit: env.seconds("MIOPEN_SEARCH_SECONDS"),
            only_solvers: env.list("MIOPEN_DEBUG_FIND_ONLY_SOLVER"),
            banned_solvers: env.list("MIOPEN_DEBUG_BAN_SOLVER"),
            allow_direct: env.switch("MIOPEN_DEBUG_CONV_DIRECT", true),
            allow_winograd: env.switch("MIOPEN_DEBUG_CONV_WINOGRAD", true),
            allow_implicit_gemm: env.switch("MIOPEN_DEBUG_CONV_IMPLICIT_GEMM", true),
            complaints: env.complaints,
        }
    }
}

/// Each meaning of a setting, with its spellings.
type Choices<T> = &'static [(&'static [&'static str], T)];

const SWITCH: Choices<bool> = &[
    (&["on", "1", "yes", "true", "enable", "enabled"], true),
    (&["off", "0", "no", "false", "disable", "disabled"], false),
];
const COMPAT_VERSIONS: Choices<bool> = &[(&["2.1", "2.1.0"], true), (&["2.20", "2.20.0", "3.5", "3.5.1"], false)];
const DEVICE_CLASSES: Choices<ForcedClass> = &[
    (&["cpu"], (DeviceClass::Cpu, MatrixUnits::Off)),
    (&["gpu"], (DeviceClass::Gpu, MatrixUnits::Off)),
    (&["mma"], (DeviceClass::Gpu, MatrixUnits::Synchronous)),
    (&["turing"], (DeviceClass::Gpu, MatrixUnits::Turing)),
    (&["emulated_tensor_cores"], (DeviceClass::Gpu, MatrixUnits::Emulated)),
    (&["emulated_turing"], (DeviceClass::Gpu, MatrixUnits::EmulatedFragments(Layout::Turing))),
    (&["emulated_cdna"], (DeviceClass::Gpu, MatrixUnits::EmulatedFragments(Layout::Cdna))),
    (&["emulated_rdna3"], (DeviceClass::Gpu, MatrixUnits::EmulatedFragments(Layout::Rdna3))),
    (&["emulated_rdna4"], (DeviceClass::Gpu, MatrixUnits::EmulatedFragments(Layout::Rdna4))),
    (&["emulated_wrong_layout"], (DeviceClass::Gpu, MatrixUnits::EmulatedFragments(Layout::Wrong))),
];
const LOG_LEVELS: Choices<log::LevelFilter> = &[
    (&["quiet", "1", "fatal", "2"], log::LevelFilter::Off),
    (&["error", "3"], log::LevelFilter::Error),
    (&["warning", "4", "warn", "default", "0"], log::LevelFilter::Warn),
    (&["info", "5"], log::LevelFilter::Info),
    (&["info2", "6"], log::LevelFilter::Debug),
    (&["trace", "7"], log::LevelFilter::Trace),
];
const FIND_MODES: Choices<FindMode> = &[
    (&["normal", "1", "4"], FindMode::Normal),
    (&["fast", "2"], FindMode::Fast),
    (&["hybrid", "3"], FindMode::Hybrid),
    (&["dynamic_hybrid", "5"], FindMode::DynamicHybrid),
    (&["trust_verify", "6"], FindMode::TrustVerify),
    (&["trust_verify_full", "7"], FindMode::TrustVerifyFull),
];
const FIND_ENFORCES: Choices<FindEnforce> = &[
    (&["none", "1"], FindEnforce::None),
    (&["db_update", "2"], FindEnforce::DbUpdate),
    (&["search", "3"], FindEnforce::Search),
    (&["search_db_update", "4"], FindEnforce::SearchDbUpdate),
    (&["db_clean", "5"], FindEnforce::DbClean),
];

struct Reader<'a> {
    lookup: &'a dyn Fn(&str) -> Option<String>,
    complaints: Vec<(log::Level, String)>,
}

pub fn parallel_builds() -> usize {
    static CORES: Lazy<usize> = Lazy::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    get().parallel_builds.unwrap_or_else(|| *CORES)
}

pub fn parse_number(text: &str) -> Option<u64> {
    match text.to_lowercase().strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}

fn parse_real(text: &str) -> Option<f64> {
    parse_number(text).map(|number| number as f64).or(text.parse().ok())
}

impl Reader<'_> {
    /// An empty value counts as unset.
    fn text(&self, name: &str) -> Option<String> {
        (self.lookup)(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
    }

    fn parsed<T>(
        &mut self,
        name: &str,
        level: log::Level,
        needed: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Option<T> {
        let text = self.text(name)?;
        let value = parse(&text);
        if value.is_none() {
            self.complaints.push((level, format!("{name} is {text:?}, but must be {needed}; it is ignored")));
        }
        value
    }

    fn choice<T: Copy>(&mut self, name: &str, level: log::Level, choices: Choices<T>) -> Option<T> {
        let names: Vec<String> = choices.iter().map(|(spellings, _)| spellings.join("/")).collect();
        self.parsed(name, level, &format!("one of {}", names.join(", ")), |text| {
            let word =
                parse_number(text).map_or(text.to_lowercase().replace(['-', ' '], "_"), |number| number.to_string());
            choices.iter().find(|(spellings, _)| spellings.contains(&word.as_str())).map(|(_, value)| *value)
        })
    }

    fn switch(&mut self, name: &str, default: bool) -> bool {
        self.choice(name, log::Level::Warn, SWITCH).unwrap_or(default)
    }

    fn seconds(&mut self, name: &str) -> Option<Duration> {
        self.parsed(name, log::Level::Warn, "a positive number of seconds", |text| {
            Duration::try_from_secs_f64(parse_real(text)?).ok().filter(|limit| !limit.is_zero())
        })
    }

    fn megabytes(&mut self, name: &str) -> Option<u64> {
        self.parsed(name, log::Level::Warn, "a positive number of megabytes", |text| {
            parse_real(text).filter(|&size| size > 0.0).map(|size| (size * f64::from(1 << 20)) as u64)
        })
    }

    fn path(&self, name: &str) -> Option<PathBuf> {
        self.text(name).map(|path| PathBuf::from(shellexpand::tilde(&path).as_ref()))
    }

    fn folder(&self, name: &str) -> Option<PathBuf> {
        self.path(name).map(|path| path.join(SUBFOLDER))
    }

    fn list(&self, name: &str) -> Vec<String> {
        let text = self.text(name).unwrap_or_default();
        text.split([';', ',', ' ']).filter(|item| !item.is_empty()).map(str::to_owned).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(name: &str, value: &str) -> Settings {
        Settings::read(&|asked| (asked == name).then(|| value.to_owned()))
    }

    #[test]
    fn ordinary_spellings_agree() {
        for on in ["1", "ON", " Yes ", "true", "Enabled", "0x1"] {
            assert!(with("MIOPEN_DISABLE_CACHE", on).disable_cache, "{on}");
        }
        for level in ["5", "0x5", "05", "Info"] {
            assert_eq!(with("MIOPEN_LOG_LEVEL", level).log_level, log::LevelFilter::Info, "{level}");
        }
        for enforce in ["4", "SEARCH_DB_UPDATE", "search-db-update"] {
            let settings = with("MIOPEN_FIND_ENFORCE", enforce);
            assert_eq!((settings.find_enforce, settings.find_mode), (FindEnforce::SearchDbUpdate, FindMode::Normal));
        }
        assert_eq!(with("MIOPEN_BUILD_TIMEOUT", "0.5").build_timeout, Duration::from_millis(500));
    }

    #[test]
    fn every_setting_is_in_the_manual() {
        Settings::read(&|name| {
            let row = format!("`{name}`");
            assert!(!name.starts_with("MIOPEN_") || include_str!("../../docs/settings.md").contains(&row), "{name}");
            None
        });
    }

    #[test]
    fn a_bad_value_is_named_and_means_unset() {
        let settings = with("MIOPEN_BUILD_TIMEOUT", "-3");
        assert_eq!(settings.build_timeout, Duration::from_secs(50));
        assert!(settings.complaints[0].1.starts_with("MIOPEN_BUILD_TIMEOUT is \"-3\""));
    }
}
