//! `--sbatch`: a job script for Slurm, which asks for what a prediction needs.

use std::path::{Path, absolute};

use spp_perfmodel::{Footprint, Prediction};

use super::arguments::Choice;
use crate::{Error, Placement, Script};

/// What is asked for beyond the prediction: a factor, and the MiB of each rank and the seconds that do not grow with the job.
const MARGIN: f64 = 1.25;
const RANK_MIB: f64 = 256.0;
const SECONDS: f64 = 120.0;
/// Before the time limit, for the last checkpoint.
const WARNING_SECONDS: u32 = 60;

/// `loading` is the seconds that the files took here.
pub fn script(
    script: &Script,
    choice: &Choice,
    (placement, prediction): (&Placement, &Prediction),
    loading: f64,
) -> Result<String, Error> {
    if let Some(lack) = prediction.shortfall {
        return Err(Error::Machine(format!("even the best placement, {placement}, {lack}").into()));
    }
    let Footprint { nodes, local_ranks, threads, gpus, node_bytes } = prediction.footprint;
    let stem = script.path().file_stem().unwrap_or_default().to_string_lossy();
    let name = stem.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    let mib = (MARGIN * node_bytes / f64::from(1 << 20) + RANK_MIB * local_ranks as f64).ceil();
    let minutes = ((MARGIN * (prediction.interval.end + loading) + SECONDS) / 60.0).ceil() as u64;
    let mut options = vec![
        format!("job-name={name}"),
        format!("nodes={nodes}"),
        format!("ntasks={}", placement.ranks),
        format!("cpus-per-task={threads}"),
        format!("mem={mib}M"),
        format!("time={}:{:02}:00", minutes / 60, minutes % 60),
        format!("signal=TERM@{WARNING_SECONDS}"),
    ];
    options.extend((gpus > 0).then(|| format!("gpus-per-node={gpus}")));

    let whole = |path: &Path| absolute(path).unwrap_or(path.into()).display().to_string();
    let mut words = vec!["run".into(), whole(script.path()), "--place".into(), placement.to_string()];
    let inputs = script.inputs();
    words.extend(inputs.set.iter().flat_map(|(name, value)| ["--set".into(), format!("{name}={value}")]));
    words.extend(
        inputs.load.iter().flat_map(|(name, path)| ["--load".into(), format!("{name}={}", whole(path))]),
    );
    words.extend(choice.reproducible.then(|| "--reproducible".into()));
    words.extend(choice.memory.map(|bytes| format!("--memory={bytes}")));
    words.push(format!("--checkpoint={name}.checkpoint"));
    let command = shlex::try_join(words.iter().map(String::as_str)).map_err(Error::machine)?;
    let launcher = if placement.ranks > 1 { " --mpi=pmix" } else { "" };
    let header: String = options.iter().map(|option| format!("#SBATCH --{option}\n")).collect();
    Ok(format!(
        "#!/bin/sh\n{header}\n# If it meets its time limit, submit it again to resume.\nsrun{launcher} --cpus-per-task={threads} spp {command}\n"
    ))
}
