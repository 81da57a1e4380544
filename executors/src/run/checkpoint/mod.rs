//! Stores the walker's variables between two trips of a loop, and takes a run up again from them. Each rank writes and reads its
//! own block of each column, so any placement can go on from any other.

mod file;

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use scl_lang::ir::Var;
use scl_lang::scalar::Scalar;
use serde::{Deserialize, Serialize};
use spp_placement::plan::LoopId;
use spp_placement::team::Cut;
use spp_placement::walk::{Frame, Value};

use super::error::{Error, Stop};
use super::executor::Executor;
use super::memories::Column;
pub use file::Identity;
use file::{FORMAT, Header, Stored, checksum, damaged, next_place, write_through};

/// Setting it has a run with checkpoints write one at its next trip, and end.
pub static SUSPEND: AtomicBool = AtomicBool::new(false);

/// The seconds between two looks at the clock and at that flag.
const LOOKS: f64 = 0.5;
/// The bytes that are summed and written at a time, while the cache has them.
const PIECE: usize = 4 << 20;
/// How long the ranks of a run that was killed may linger.
const LINGERING: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Checkpoints {
    pub folder: PathBuf,
    /// Seconds.
    pub every: f64,
    pub identity: Identity,
}

pub(super) struct Keeper {
    settings: Checkpoints,
    print: fn(&str),
    /// Held so that none is changed in place.
    inputs: Vec<Value<Column>>,
    /// The last look, and the end of the last write.
    times: [Instant; 2],
    _lock: Option<File>,
}

/// The loop to go on in, and the variables there.
type State = (LoopId, Vec<(Var, Value<Column>)>);

impl Checkpoints {
    pub fn path(&self) -> PathBuf {
        self.folder.join("checkpoint")
    }

    fn draft(&self) -> PathBuf {
        self.folder.join("checkpoint.draft")
    }

    /// For a run that has come to its end.
    pub fn remove(&self) {
        [self.path(), self.draft()].iter().for_each(|path| _ = fs::remove_file(path));
    }

    /// Fails if the folder holds a checkpoint of another run.
    pub fn check(&self) -> Result<(), Error> {
        Header::read(&self.path(), &self.identity).map(drop).map_err(|cause| self.refusal(cause))
    }

    fn refusal(&self, cause: io::Error) -> Error {
        let path = self.path();
        Error::Checkpoint(format!(
            "cannot resume from {}: {cause}; remove it, or name another folder",
            path.display()
        ))
    }

    /// A file system without locks serves all the same.
    fn lock(&self) -> io::Result<File> {
        fs::create_dir_all(&self.folder)?;
        let (folder, since) = (File::open(&self.folder)?, Instant::now());
        while let Err(TryLockError::WouldBlock) = folder.try_lock() {
            if since.elapsed() > LINGERING {
                return Err(io::Error::other("another run is using it"));
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        File::create(self.draft()).and_then(|_| fs::remove_file(self.draft())).map(|()| folder)
    }
}

fn unwritten(folder: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| Error::Checkpoint(format!("cannot write a checkpoint in {}: {cause}", folder.display()))
}

impl Executor<'_> {
    /// Starts keeping checkpoints, and gives the state in the latest, if there is one.
    pub(super) fn keep(
        &mut self,
        settings: &Checkpoints,
        inputs: &[Value<Column>],
        print: fn(&str),
    ) -> Result<Option<State>, Stop> {
        let lock = (self.comm.rank() == 0).then(|| settings.lock()).transpose();
        let _lock = self.comm.agree(lock.map_err(unwritten(&settings.folder))).map_err(Stop::Together)?;
        let found = self.agreed(settings, Header::read(&settings.path(), &settings.identity))?;
        if self.comm.first_failed(found.is_some()).is_some() {
            self.agreed(settings, found.as_ref().ok_or(io::Error::other("not every node sees it")))?;
        }
        let state = found.map(|found| self.restore(settings, found, inputs)).transpose()?;
        if let Some((at, values)) = state.as_ref().filter(|_| self.comm.rank() == 0) {
            let (plan, counter) = (&self.common.plan, self.common.plan.counter_of(*at));
            let trips =
                values.iter().find(|(var, _)| Some(*var) == counter).and_then(|(_, value)| value.scalar());
            let place = plan.sources.position(plan.loops[at.0].0.user_span());
            let trips = trips.map_or(0, Scalar::to_int);
            print(&format!("Resuming after {trips} trips of the loop at {}:{}.", place.file, place.line));
        }
        let (settings, inputs, times) = (settings.clone(), inputs.to_vec(), [Instant::now(); 2]);
        self.keeper = Some(Keeper { settings, print, inputs, times, _lock });
        Ok(state)
    }

    fn agreed<T>(&self, settings: &Checkpoints, own: io::Result<T>) -> Result<T, Stop> {
        self.comm.agree(own.map_err(|cause| settings.refusal(cause))).map_err(Stop::Together)
    }

    fn restore(
        &mut self,
        settings: &Checkpoints,
        (file, header, mut place): (File, Header, u64),
        inputs: &[Value<Column>],
    ) -> Result<State, Stop> {
        let (plan, mut sum, mut read) = (self.common.plan.clone(), 0u64, Ok(()));
        let ty = |var: u32| plan.program.vars.ty(Var(var)).scalar();
        let scalar = |&(var, bits): &(u32, u64)| (Var(var), Value::Scalar(Scalar::from_bits(ty(var), bits)));
        let mut values: Vec<_> = header.scalars.iter().map(scalar).collect();
        for Stored { vars, len, input } in header.columns {
            let value = match input {
                Some(leaf) => inputs[leaf].clone(),
                None => {
                    let (cut, ty) = (Cut::of_array(len), ty(vars[0]));
                    let (own, blocks) = (
                        cut.rank(&self.team, self.comm.rank()),
                        self.memories.distributions.of_cut(&self.team, &cut),
                    );
                    let (column, start) =
                        (self.memories.column(ty, len, blocks)?, place + (own.start * ty.bytes()) as u64);
                    let mut array = column.borrow_mut();
                    let bytes = self.memories.host_of(&mut array)?.bytes_mut(own.clone());
                    read = read.and_then(|()| file.read_exact_at(bytes, start));
                    sum = sum.wrapping_add(checksum(bytes, ty.bytes(), start));
                    (array.held.on_host, place) = (own.into(), next_place(place, len * ty.bytes()));
                    Value::Column(column.clone())
                }
            };
            values.extend(vars.into_iter().map(|var| (Var(var), value.clone())));
        }
        let (sum, mut stored) = (self.sum_of(sum), [0; 8]);
        let is_whole =
            read.and_then(|()| file.read_exact_at(&mut stored, place)).is_ok() && sum.to_le_bytes() == stored;
        self.agreed(settings, if is_whole { Ok((header.at, values)) } else { Err(damaged()) })
    }

    fn sum_of(&self, own: u64) -> u64 {
        self.comm.all_reduce(vec![own], |_, left, right| left[0] = left[0].wrapping_add(right[0]))[0]
    }

    /// Writes a checkpoint if one is due. Gives the time since the last call, over what that should be.
    pub(super) fn look(&mut self, at: LoopId, frame: &Frame<Column>) -> Result<f64, Stop> {
        let Some(mut keeper) = self.keeper.take() else { return Ok(0.0) };
        let [looked, written] = keeper.times.map(|since| since.elapsed().as_secs_f64());
        let [looked, written, suspends] =
            self.comm.slowest([looked, written, SUSPEND.load(Ordering::SeqCst).into()]);
        let (Checkpoints { folder, every, .. }, leads) = (&keeper.settings, self.comm.rank() == 0);
        if suspends > 0.0 || written >= *every {
            match self.write(&keeper, at, frame) {
                Ok(()) if suspends > 0.0 => {
                    let said = format!(
                        "The state is in {}, and the same command resumes from it.",
                        folder.display()
                    );
                    leads.then(|| (keeper.print)(&said));
                    return Err(Stop::Together(Error::Checkpoint("stopped on request".into())));
                }
                // A full disk is no reason to lose the run as well.
                Err(Stop::Together(error @ (Error::Checkpoint(_) | Error::OtherRank { .. }))) => {
                    leads.then(|| (keeper.print)(&format!("Note: {error}")));
                    _ = fs::remove_file(keeper.settings.draft());
                    if suspends > 0.0 {
                        return Err(Stop::Together(error));
                    }
                }
                written => written?,
            }
            keeper.times[1] = Instant::now();
        }
        let pace = looked / LOOKS.min(every / 2.0);
        keeper.times[0] = Instant::now();
        self.keeper = Some(keeper);
        Ok(pace)
    }

    fn write(&mut self, keeper: &Keeper, at: LoopId, frame: &Frame<Column>) -> Result<(), Stop> {
        let Keeper { settings, inputs, .. } = keeper;
        let (identity, scalars, columns) = (settings.identity.clone(), Vec::new(), Vec::new());
        let (mut header, mut columns) =
            (Header { format: FORMAT, identity, at, scalars, columns }, Vec::<&Column>::new());
        for (var, value) in frame.in_order() {
            header.scalars.extend(value.scalar().map(|value| (var.0, value.to_bits())));
            let Some(column) = value.column() else { continue };
            let known = columns.iter().position(|other| Rc::ptr_eq(other, column)).unwrap_or_else(|| {
                let input =
                    inputs.iter().position(|own| own.column().is_some_and(|own| Rc::ptr_eq(own, column)));
                header.columns.push(Stored { vars: Vec::new(), len: column.borrow().len, input });
                columns.push(column);
                columns.len() - 1
            });
            header.columns[known].vars.push(var.0);
        }
        let (comm, head, draft) = (self.comm, header.encode(), settings.draft());
        let agreed = |own: io::Result<()>| {
            comm.agree(own.map_err(unwritten(&settings.folder))).map_err(Stop::Together)
        };
        let first =
            |work: &dyn Fn() -> io::Result<()>| agreed(if comm.rank() == 0 { work() } else { Ok(()) });
        first(&|| fs::write(&draft, &head))?;

        let (mut file, mut place, mut sum) =
            (File::options().write(true).open(&draft), head.len() as u64, 0u64);
        for (column, _) in
            columns.into_iter().zip(&header.columns).filter(|(_, stored)| stored.input.is_none())
        {
            self.memories.unpark(column)?;
            let array = &mut *column.borrow_mut();
            let (own, width) = (Cut::of_array(array.len).rank(&self.team, comm.rank()), array.ty.bytes());
            self.memories.fetch(array, &own.clone().into())?;
            let (start, bytes) = (place + (own.start * width) as u64, array.memory().bytes(own));
            for (piece, at) in bytes.chunks(PIECE).zip((start..).step_by(PIECE)) {
                sum = sum.wrapping_add(checksum(piece, width, at));
                file = file.and_then(|file| write_through(&file, piece, at).map(|()| file));
            }
            place = next_place(place, array.len * width);
        }
        let sum = self.sum_of(sum).to_le_bytes();
        let trailer = if comm.rank() == 0 { &sum[..] } else { &[] };
        agreed(file.and_then(|file| file.write_all_at(trailer, place).and_then(|()| file.sync_data())))?;
        first(&|| fs::rename(&draft, settings.path()).and_then(|()| File::open(&settings.folder)?.sync_all()))
    }
}
