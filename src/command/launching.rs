//! Runs a script on ranks that `spp` starts itself: several through the launcher, or one as a plain process.
//!
//! The ranks find their job in a temporary folder, and leave there either the execution or one error. They then
//! end with status 0 either way, so that the launcher adds no complaints of its own.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;
use std::{env, fs, io};

use crate::{Error, Inputs, Runner, Script};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::execution::{Execution, Order, execute};

const JOB: &str = "job.json";
const REPLY: &str = "reply.json";

#[derive(Serialize, Deserialize)]
pub struct Job {
    pub file: PathBuf,
    /// The file may have been a pipe, which cannot be read again.
    pub text: String,
    pub inputs: Inputs,
    pub reproducible: bool,
    pub order: Order,
    /// Whether an error may be rendered in colour.
    pub colour: bool,
}

#[derive(Serialize, Deserialize)]
enum Reply {
    /// With the seconds from joining the ranks to this reply; the rest of their lives is the launch.
    Done(Box<Execution>, f64),
    Failed {
        message: String,
        status: u8,
    },
}

impl Reply {
    fn failed(error: &Error, colour: bool) -> Reply {
        Reply::Failed { message: error.render(colour), status: error.status() }
    }
}

pub fn launch(runner: &Runner, job: &Job) -> Result<Execution, Error> {
    // Ranks on other nodes are more likely to see the cache folder than this node's /tmp.
    let folder = tempfile::Builder::new().prefix("job-").tempdir_in(runner.home()?);
    let folder = folder.map_err(Error::system("make a folder in the cache folder"))?;
    write(&folder.path().join(JOB), job)?;

    let spp = env::current_exe().map_err(Error::system("find spp's own executable"))?;
    let (ranks, args) = (job.order.placement.ranks, ["rank".into(), folder.path().into()]);
    let launched = Instant::now();
    let status = match ranks {
        1 => Command::new(spp).args(args).status().map_err(Error::system("start another spp"))?,
        _ => spp_executors::launch(ranks, &spp, &args).map_err(Error::machine)?,
    };
    let lifetime = launched.elapsed().as_secs_f64();
    match read(&folder.path().join(REPLY)) {
        Ok(Reply::Failed { message, status }) => Err(Error::Relayed { message, status }),
        Ok(Reply::Done(mut execution, busy)) => {
            if ranks > 1 {
                execution.times.startup += lifetime - busy;
            }
            Ok(*execution)
        }
        Err(_) => Err(Error::Machine(format!("the ranks ended without a result ({status})").into())),
    }
}

/// What each of those ranks does.
pub fn serve(runner: &Runner, folder: &Path) -> Result<(), Error> {
    let joined = Instant::now();
    let job: Job = runner.together(read(&folder.join(JOB)))?;
    let (reply, colour) = (folder.join(REPLY), job.colour);
    runner.may_exit(move |error| _ = write(&reply, &Reply::failed(&error, colour)));
    let ready = Script::new(&job.file, job.text, job.inputs)
        .map(|script| script.reproducible(job.reproducible))
        .and_then(|script| Ok((script.plan()?, script.load()?, script)));
    let execution = runner
        .together(ready)
        .and_then(|(plan, loaded, script)| execute(runner, &script, &plan, loaded, &job.order));
    let reply = match execution {
        Ok(execution) if runner.leads() => Reply::Done(Box::new(execution), joined.elapsed().as_secs_f64()),
        Ok(_) | Err(Error::Relayed { .. }) => return Ok(()),
        Err(error) => Reply::failed(&error, colour),
    };
    write(&folder.join(REPLY), &reply)
}

fn write(path: &Path, value: &impl Serialize) -> Result<(), Error> {
    let written = serde_json::to_vec(value).map_err(io::Error::from).and_then(|json| fs::write(path, json));
    written.map_err(Error::system("write the job that the ranks share"))
}

fn read<T: DeserializeOwned>(path: &Path) -> Result<T, Error> {
    let value = fs::read(path).and_then(|json| Ok(serde_json::from_slice(&json)?));
    value.map_err(Error::system("read the ranks' job from the cache folder, which every node must see"))
}
