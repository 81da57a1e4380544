//! A sparse direct solver. It remembers its latest factorisations, so solving with a matrix again costs only the
//! substitutions, although callers hold nothing but the matrix.

mod factors;
mod fronts;
mod system;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub use factors::{Cost, OutOfMemory};
pub use system::Outcome;
use system::{Scaled, System};

/// As many as a block preconditioner is likely to use in turn.
const REMEMBERED: usize = 4;
/// The share of the memory that factors may take.
const ROOM: f64 = 0.5;

/// A square matrix, row after row. The columns of each row ascend, and lie within the matrix.
#[derive(Clone, Copy)]
pub struct Matrix<'a> {
    pub lengths: &'a [i64],
    pub cols: &'a [i64],
    pub vals: &'a [f64],
}

/// A matrix that the solver has seen, and what it has worked out for it.
type Known = Arc<(Scaled, Mutex<System>)>;

#[derive(Default)]
pub struct Solver {
    memory: AtomicU64,
    /// The latest comes last.
    systems: Mutex<Vec<Known>>,
}

impl Solver {
    /// For a process that can have so many bytes.
    pub fn new(memory: u64) -> Solver {
        Solver { memory: memory.into(), ..Solver::default() }
    }

    pub fn limit_memory(&self, bytes: u64) {
        self.memory.fetch_min(bytes, Ordering::Relaxed);
    }

    /// The most bytes of factors.
    pub fn room(&self) -> f64 {
        ROOM * self.memory.load(Ordering::Relaxed) as f64
    }

    /// What factorising takes, by the symbolic analysis.
    pub fn cost(&self, matrix: Matrix) -> Result<Cost, OutOfMemory> {
        Ok(lock(&self.system(matrix)?.1).cost())
    }

    /// The solution, or zeros if there is none.
    pub fn solve(&self, matrix: Matrix, b: &[f64]) -> Result<(Vec<f64>, Outcome), OutOfMemory> {
        let found = self.system(matrix)?;
        let (scaled, system) = &*found;
        lock(system).solve(scaled, b, self.room())
    }

    fn system(&self, matrix: Matrix) -> Result<Known, OutOfMemory> {
        let known = lock(&self.systems).clone().into_iter().rfind(|known| known.0.is(matrix));
        let found = match known {
            Some(known) => known,
            None => {
                let scaled = Scaled::new(matrix);
                let system = System::new(&scaled)?;
                Arc::new((scaled, Mutex::new(system)))
            }
        };
        let mut systems = lock(&self.systems);
        systems.retain(|other| !Arc::ptr_eq(other, &found));
        systems.push(found.clone());
        let bytes =
            |own: &Arc<(Scaled, Mutex<System>)>| own.1.try_lock().map_or(0.0, |system| system.cost().bytes);
        while systems.len() > REMEMBERED
            || systems.len() > 1 && systems.iter().map(bytes).sum::<f64>() > self.room()
        {
            systems.remove(0);
        }
        Ok(found)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
