//! Reads and writes profiles. A profile that has been read holds no figure that would make a price meaningless.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::{fs, iter};

use serde::Deserialize;

use super::sheet::Sheet;
use super::{Curve, Link, Profile, Rates, Shared, Writes};

/// Cores, nodes or lanes beyond this are taken for a slip of the finger.
const MOST_WORKERS: usize = 1 << 24;

const HEADING: &str = "\
# A machine profile for spp. Edit a copy to ask what if, and pass it with --machine.
# Keys end in their unit. A curve is a list of points [KiB, figure].

";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read the profile {}: {cause}", path.display())]
    Read { path: PathBuf, cause: io::Error },
    #[error("cannot write the profile {}: {cause}", path.display())]
    Write { path: PathBuf, cause: io::Error },
    #[error("{} is not a usable profile: {why}", path.display())]
    Invalid { path: PathBuf, why: String },
}

impl Profile {
    pub fn load(path: &Path) -> Result<Profile, Error> {
        let text = fs::read_to_string(path).map_err(|cause| Error::Read { path: path.into(), cause })?;
        Profile::parse(&text).map_err(|why| Error::Invalid { path: path.into(), why })
    }

    /// Replaces the file in one move, so that another process never reads half of it.
    pub fn save(&self, path: &Path) -> Result<(), Error> {
        let write = || {
            let folder = path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
            fs::create_dir_all(folder)?;
            let create = |path: &Path| fs::File::create_new(path);
            let mut file = tempfile::Builder::new().make_in(folder, create)?;
            file.write_all(self.to_toml().as_bytes())?;
            file.persist(path).map(drop).map_err(io::Error::from)
        };
        write().map_err(|cause| Error::Write { path: path.into(), cause })
    }

    /// A text without a `format` and an `origin` is a data sheet.
    pub fn parse(text: &str) -> Result<Profile, String> {
        #[derive(Deserialize)]
        struct Version {
            format: Option<u32>,
            origin: Option<toml::Value>,
        }
        let explain = |error: toml::de::Error| error.to_string().trim_end().to_owned();
        let profile = match toml::from_str(text).map_err(explain)? {
            Version { format: None, origin: None } => {
                toml::from_str::<Sheet>(text).map_err(explain)?.profile()?
            }
            Version { format: Some(format), .. } if format != Profile::FORMAT => {
                let known = Profile::FORMAT;
                return Err(format!(
                    "it has format {format}, and this spp reads {known}; `spp calibrate` makes one"
                ));
            }
            _ => toml::from_str(text).map_err(explain)?,
        };
        profile.check().map(|()| profile)
    }

    pub fn to_toml(&self) -> String {
        let body = toml::to_string(self).expect("bug in spp: a profile has no TOML form");
        format!("{HEADING}{body}")
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        let cpu = &self.cpu;
        not_negative("noise", [self.noise])?;
        require("each of the errors", self.errors.all(), "a number", |_| true)?;
        counted("cpu.cores", cpu.cores)?;
        counted("cpu.sockets", cpu.sockets.unwrap_or(1))?;
        positive("cpu.memory_gb", [cpu.memory_gb])?;
        positive("cpu.disk_gb_per_s", cpu.disk_gb_per_s)?;
        let times = [cpu.launch_us, cpu.queued_us, cpu.crowded_launch_us, cpu.reduce_us];
        not_negative("each time in cpu", [cpu.startup_s, cpu.compile_s].into_iter().chain(times))?;
        cpu.rates.check("cpu.rates")?;
        cpu.shared.iter().try_for_each(Shared::check)?;
        if !cpu.shared.is_sorted_by(|a, b| a.threads < b.threads) {
            return Err("cpu.shared must be in order of rising threads".into());
        }
        for (index, device) in self.devices.iter().enumerate() {
            let key = format!("devices[{index}]");
            counted(&format!("{key}.lanes"), device.lanes)?;
            positive(&format!("each size in {key}"), [device.memory_gb, device.largest_buffer_gb])?;
            let times = [device.launch_us, device.reduce_us, device.read_back_us, device.queued_us];
            let times = [device.startup_s, device.compile_s, device.lane_wait_ns, device.sharing_us]
                .into_iter()
                .chain(times);
            not_negative(&format!("each time in {key}"), times)?;
            positive(&format!("{key}.sharing"), [device.sharing])?;
            device.link.check(&format!("{key}.link"))?;
            device.rates.check(&format!("{key}.rates"))?;
        }
        let Some(ranks) = &self.ranks else { return Ok(()) };
        counted("ranks.nodes", ranks.nodes)?;
        not_negative("each time in ranks", [ranks.startup_s, ranks.collective_us])?;
        positive("ranks.slowdown", [ranks.slowdown])?;
        ranks.link.check("ranks.link")?;
        ranks.network.as_ref().map_or(Ok(()), |network| network.check("ranks.network"))
    }
}

impl Rates {
    fn check(&self, key: &str) -> Result<(), String> {
        positive(&format!("{key}.stream_gb_per_s"), self.stream_gb_per_s.figures())?;
        positive(&format!("{key}.lone_stream"), self.lone_stream.figures())?;
        positive(&format!("{key}.fresh_gb_per_s"), iter::once(self.fresh_gb_per_s))?;
        not_negative(&format!("{key}.scattered_ns"), self.scattered_ns.figures())?;
        not_negative(&format!("{key}.chased_ns"), self.chased_ns.figures())?;
        not_negative(&format!("{key}.writes"), self.writes.figures())?;
        not_negative(&format!("{key}.branches_learnt"), [self.branches_learnt])?;
        not_negative(&format!("{key}.operation_ns"), self.operation_ns.0)
    }
}

impl Shared {
    fn check(&self) -> Result<(), String> {
        counted("cpu.shared.threads", self.threads)?;
        positive("cpu.shared.speedup", [self.speedup])?;
        not_negative(
            "each time in cpu.shared",
            [self.launch_us, self.queued_us, self.append_ns, self.bucket_ns],
        )?;
        positive("cpu.shared.stream_gb_per_s", self.stream_gb_per_s.figures())?;
        not_negative("cpu.shared.writes", self.writes.iter().flat_map(Writes::figures))?;
        not_negative("cpu.shared.scattered_ns", self.scattered_ns.iter().flat_map(Curve::figures))?;
        positive("cpu.shared.fresh_gb_per_s", self.fresh_gb_per_s)
    }
}

impl Writes {
    fn figures(&self) -> impl Iterator<Item = f64> {
        self.in_place.figures().chain(self.elsewhere.figures())
    }
}

impl Link {
    fn check(&self, key: &str) -> Result<(), String> {
        not_negative(&format!("{key}.latency_us"), [self.latency_us])?;
        positive(&format!("{key}.efficiency"), self.efficiency.iter().flat_map(Curve::figures))?;
        positive(&format!("{key}.gb_per_s"), [self.gb_per_s])
    }
}

pub(super) fn counted(key: &str, count: usize) -> Result<(), String> {
    let rule = format!("from 1 to {MOST_WORKERS}");
    require(key, [count as f64], &rule, |_| (1..=MOST_WORKERS).contains(&count))
}

pub(super) fn positive(key: &str, figures: impl IntoIterator<Item = f64>) -> Result<(), String> {
    require(key, figures, "above 0", |figure| figure > 0.0)
}

pub(super) fn not_negative(key: &str, figures: impl IntoIterator<Item = f64>) -> Result<(), String> {
    require(key, figures, "0 or more", |figure| figure >= 0.0)
}

fn require(
    key: &str,
    figures: impl IntoIterator<Item = f64>,
    rule: &str,
    holds: impl Fn(f64) -> bool,
) -> Result<(), String> {
    let wrong = figures.into_iter().find(|&figure| !(figure.is_finite() && holds(figure)));
    wrong.map_or(Ok(()), |figure| Err(format!("{key} must be {rule}, not {figure}")))
}
