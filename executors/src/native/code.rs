//! The compiled steps of a plan, and calls into them. `codegen/support/runtime.h` is the other side.

use std::ffi::c_void;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};
use std::{ptr, thread};

use rustc_hash::FxHashMap;
use scl_lang::data::LeafType;
use scl_lang::fault::Fault;
use scl_lang::ir::{Op, SinkKind};
use scl_lang::scalar::Scalar;
use scl_lang::tree::ExternId;
use scl_lang::types::ScalarType;
use spp_placement::Plan;
use spp_placement::kernel::{Kernel, Rewrite, Target};
use spp_placement::partials::{FAULT_WORDS, partial_words};
use spp_placement::plan::{Step, StepId};

use super::compiler::{Compiler, Library};
use super::runtime::{Launch, Printer, Runtime, Services, Visit};
use super::units::{sources, text_of, units};
use super::{Error, Externs, Memory, RawValue};
use crate::codegen::{self, Possible, RuntimeCall, Source};
use crate::pool;
use crate::sell::SellRows;

pub struct Code {
    services: Services,
    compiler: Compiler,
    /// By step.
    entries: Vec<OnceLock<Entry>>,
    /// By the text of a step.
    functions: Mutex<FxHashMap<String, Function>>,
    /// Each build that is under way holds a reference.
    builds: Arc<()>,
}

pub enum Argument<'a> {
    Scalar(Scalar),
    Borrowed(&'a Memory),
    /// A column that the step may update in place, or free.
    Owned(Memory),
}

pub enum Outcome {
    Scalar(Scalar),
    New(Memory),
    /// The borrowed argument at this position.
    SameAsArgument(usize),
    /// The same column as an earlier result.
    SameAsResult(usize),
}

/// A pass with its arguments and outputs, which several threads may run on different points.
pub struct BoundPass<'a> {
    entry: &'a Entry,
    launch: Launch<'a>,
    outputs: &'a [RawValue],
    variant: Option<Rewrite>,
    size: usize,
}

struct Entry {
    kernel: Arc<Kernel>,
    function: Function,
    faults: Vec<Possible>,
    calls: Vec<RuntimeCall>,
    partial_words: usize,
    /// Of the partial result of one row's fold.
    row_words: usize,
    appended: Vec<ScalarType>,
}

type StepFunction = unsafe extern "C" fn(*mut Task);

/// With the library that keeps it loaded.
type Function = (StepFunction, Arc<Library>);

/// `spp_task`.
#[repr(C)]
struct Task<'a> {
    runtime: &'a Runtime<'a>,
    mode: Mode,
    variant: i64,
    first: usize,
    last: usize,
    args: *const RawValue,
    results: *mut RawValue,
    partial: *mut u64,
    other: *const u64,
    slices: *const c_void,
}

#[derive(Clone, Copy)]
#[repr(i64)]
enum Mode {
    Run,
    Neutral,
    Combine,
    Carry,
    LongRows,
}

/// The part of a [`Task`] that differs from call to call.
struct Request<'a> {
    mode: Mode,
    variant: Option<Rewrite>,
    points: Range<usize>,
    results: *mut RawValue,
    other: &'a [u64],
    slices: *const c_void,
    visit: Visit<'a>,
}

impl Code {
    /// It has no steps yet. `print` gets what they print or save.
    pub fn new(plan: Arc<Plan>, home: &Path, print: Printer) -> Result<Code, Error> {
        let compiler = Compiler::for_program(&plan.tree, home)?;
        let externs = Externs::build(&plan.tree, home)?;
        let entries = plan.steps.iter().map(|_| OnceLock::new()).collect();
        Ok(Code {
            services: Services {
                plan,
                externs,
                print,
                interrupt: Arc::default(),
                interpreter: OnceLock::new(),
            },
            compiler,
            entries,
            functions: Mutex::default(),
            builds: Arc::default(),
        })
    }

    /// Its steps end early once `interrupt` is set.
    pub fn heeding(mut self, interrupt: Arc<std::sync::atomic::AtomicBool>) -> Code {
        self.services.interrupt = interrupt;
        self
    }

    pub fn heed(&self) -> Result<(), Fault> {
        self.services.heed()
    }

    pub fn externs(&self) -> &Externs {
        &self.services.externs
    }

    /// Whether `step` calls an extern kernel of which only one call runs at a time.
    pub fn takes_turns(&self, step: &Step) -> bool {
        let Services { plan, externs, .. } = &self.services;
        let takes_turns = |op: &Op| matches!(op, Op::Extern { id, .. } if externs.takes_turns(*id));
        let reaches =
            |op: &Op| takes_turns(op) || matches!(op, Op::Call { .. }) && plan.program.calls_may(takes_turns);
        (0..plan.tree.externs.len()).any(|id| externs.takes_turns(ExternId(id)))
            && step.stmt.any(&mut |stmt| reaches(&stmt.op))
    }

    /// Compiles and loads those of `steps` that it does not have, as several units side by side. Threads that
    /// ask for the same step at once each compile it.
    pub fn build(&self, steps: &[StepId]) -> Result<(), Error> {
        let (plan, _building) = (&*self.services.plan, self.builds.clone());
        let wanted = sources(plan, |id| steps.contains(&id) && !self.has(id));
        let units = {
            let known = pool::lock(&self.functions);
            units(wanted.iter().filter(|(_, source)| !known.contains_key(&source.text)))
        };
        let libraries = self.compile(&units.iter().map(|unit| text_of(unit)).collect::<Vec<_>>())?;
        let mut known = pool::lock(&self.functions);
        for (unit, library) in units.iter().zip(libraries.into_iter().map(Arc::new)) {
            for (number, (_, source)) in unit.iter().enumerate() {
                let address =
                    library.function(&format!("spp_step_{number}")).expect("bug in spp: a unit lacks a step");
                // SAFETY: every step is generated with this signature.
                let function = unsafe { std::mem::transmute::<*const c_void, StepFunction>(address) };
                known.insert(source.text.clone(), (function, library.clone()));
            }
        }
        for (step, source) in wanted {
            self.entries[step.id.0]
                .get_or_init(|| Entry::new(plan, step, known[&source.text].clone(), source));
        }
        Ok(())
    }

    /// Those of `steps` that [`Code::build`] would have to compile.
    pub fn lacking(plan: &Plan, home: &Path, steps: &[StepId]) -> Vec<StepId> {
        let (compiler, wanted) =
            (Compiler::for_program(&plan.tree, home).ok(), sources(plan, |id| steps.contains(&id)));
        let mut units = units(wanted.iter());
        units.retain(|unit| !compiler.iter().any(|compiler| compiler.has_generated(&text_of(unit))));
        units.into_iter().flatten().map(|(step, _)| step.id).collect()
    }

    pub fn kernel(&self, id: StepId) -> &Kernel {
        &self.entry(id).kernel
    }

    pub fn is_compiling(&self) -> bool {
        Arc::strong_count(&self.builds) > 1
    }

    pub fn has(&self, id: StepId) -> bool {
        self.entries[id.0].get().is_some()
    }

    /// # Safety
    /// `args` are the step's captures and `outputs` its written and scanned columns at their full length, all
    /// borrowed and alive while the result is. Nothing else writes them meanwhile, or reads the outputs. Calls
    /// that overlap in time have different points, the pass has at least `size`, and any `slices` are those of its rows. A
    /// `variant` that reads those is given them.
    pub unsafe fn pass<'a>(
        &'a self,
        (id, variant, size): (StepId, Option<Rewrite>, usize),
        args: &'a [RawValue],
        outputs: &'a [RawValue],
    ) -> BoundPass<'a> {
        let entry = self.entry(id);
        BoundPass { entry, launch: self.launch(entry, args), outputs, variant, size }
    }

    /// Runs a step on this thread. `args` are the values of its captures, and `rows` the copy of its inner rows.
    pub fn sequential(
        &self,
        id: StepId,
        args: Vec<Argument>,
        visit: Visit,
        rows: Option<(&SellRows, Rewrite)>,
    ) -> Result<Vec<Outcome>, Fault> {
        let (entry, plan) = (self.entry(id), &self.services.plan);
        let (step, vars) = (&plan.steps[id.0], &plan.program.vars);
        let types = step.captures.iter().map(|&var| vars.ty(var));
        assert!(args.iter().map(Argument::ty).eq(types), "bug in spp: a step gets the wrong arguments");
        let (raw_args, mut lent): (Vec<_>, Vec<_>) = args.into_iter().map(Argument::hand_over).unzip();
        let mut results = vec![RawValue::default(); step.stmt.results.len()];
        let (variant, slices) =
            rows.map_or((None, ptr::null()), |(rows, variant)| (Some(variant), rows.raw()));
        let request = Request { visit, variant, slices, ..Request::new(Mode::Run, results.as_mut_ptr()) };
        // SAFETY: the arguments have the captures' types, `lent` keeps the borrowed ones alive, and there is room
        // for the results.
        unsafe { entry.enter(&self.launch(entry, &raw_args), request, &mut [0; FAULT_WORDS]) }?;

        let types: Vec<_> = step.stmt.results.iter().map(|&var| vars.ty(var)).collect();
        let outcome = |(position, &raw): (usize, &RawValue)| {
            let LeafType::Column(ty) = types[position] else {
                return Outcome::Scalar(raw.to_scalar(types[position].scalar()));
            };
            if let Some(earlier) = (0..position).find(|&k| types[k] == types[position] && results[k] == raw) {
                return Outcome::SameAsResult(earlier);
            }
            let is_source = |k: &usize| vars.ty(step.captures[*k]) == types[position] && raw_args[*k] == raw;
            match (0..raw_args.len()).find(is_source).filter(|_| !raw.is_owned()) {
                Some(k) => match lent[k].take() {
                    Some(Argument::Owned(column)) => Outcome::New(column),
                    _ => Outcome::SameAsArgument(k),
                },
                // SAFETY: a result that is not a borrowed argument is owned or empty, and its other references are
                // later results, which take the branch above.
                None => Outcome::New(unsafe { Memory::from_raw(ty, raw) }),
            }
        };
        Ok(results.iter().enumerate().map(outcome).collect())
    }

    fn compile(&self, sources: &[String]) -> Result<Vec<Library>, Error> {
        let build = |source: &String| {
            pool::unpin();
            self.compiler.generated(source)
        };
        thread::scope(|scope| {
            let builders: Vec<_> = sources.iter().map(|source| scope.spawn(|| build(source))).collect();
            builders.into_iter().map(|b| b.join().expect("bug in spp: a build panicked")).collect()
        })
    }

    fn entry(&self, id: StepId) -> &Entry {
        self.entries[id.0].get().expect("bug in spp: a step runs before it is built")
    }

    fn launch<'a>(&'a self, entry: &'a Entry, args: &'a [RawValue]) -> Launch<'a> {
        Launch { services: &self.services, calls: &entry.calls, args, copies: Mutex::default() }
    }
}

impl BoundPass<'_> {
    /// Runs `points`, which are not empty, and writes their partial result. It gives the columns that they append.
    /// `slices` come with the partial results of every share of their long rows.
    pub fn run(
        &self,
        points: Range<usize>,
        slices: Option<(*const c_void, &[u64])>,
        partial: &mut [u64],
    ) -> Result<Vec<Memory>, Fault> {
        assert!(points.end <= self.size, "bug in spp: points outside a pass");
        let (slices, other) = slices.unwrap_or((ptr::null(), &[]));
        let request = Request { points, slices, other, variant: self.variant, ..self.request(Mode::Run) };
        let appended = &self.entry.appended;
        if appended.is_empty() {
            return self.enter(request, partial).map(|()| Vec::new());
        }
        let mut results = self.outputs.to_vec();
        results.resize(self.outputs.len() + appended.len(), RawValue::default());
        self.enter(Request { results: results.as_mut_ptr(), ..request }, partial)?;
        let columns = appended.iter().zip(&results[self.outputs.len()..]);
        // SAFETY: each appended column is empty or the only reference to a block.
        Ok(columns.map(|(&ty, &raw)| unsafe { Memory::from_raw(ty, raw) }).collect())
    }

    /// Folds one share of each of the `count` long rows of `slices`, and gives their partial results.
    pub fn fold_long_rows(
        &self,
        slices: *const c_void,
        count: usize,
        share: usize,
    ) -> Result<Vec<u64>, Fault> {
        let mut partial_results = vec![0; count * self.entry.row_words];
        let request = Request {
            points: share..share,
            slices,
            ..Request::new(Mode::LongRows, partial_results.as_mut_ptr().cast())
        };
        self.enter(request, &mut vec![0; self.entry.partial_words]).map(|()| partial_results)
    }

    /// Writes the partial result of no points.
    pub fn neutral(&self, partial: &mut [u64]) {
        self.enter(self.request(Mode::Neutral), partial)
            .expect("bug in spp: a neutral partial result has a fault");
    }

    /// Makes `partial` that of its own points followed by those of `other`.
    pub fn combine(&self, partial: &mut [u64], other: &[u64]) -> Result<(), Fault> {
        self.enter(
            Request { other: &other[..self.entry.partial_words], ..self.request(Mode::Combine) },
            partial,
        )
    }

    /// Puts `carry`, the partial result of all earlier points, in front of the prefixes that `points` have scanned.
    pub fn carry(&self, points: Range<usize>, carry: &[u64]) -> Result<(), Fault> {
        assert!(points.end <= self.size, "bug in spp: points outside a pass");
        let other = &carry[..self.entry.partial_words];
        self.enter(Request { points, other, ..self.request(Mode::Carry) }, &mut other.to_vec())
    }

    /// Generated code only reads the descriptions of the outputs.
    fn request(&self, mode: Mode) -> Request<'_> {
        Request::new(mode, self.outputs.as_ptr().cast_mut())
    }

    fn enter(&self, request: Request, partial: &mut [u64]) -> Result<(), Fault> {
        // SAFETY: the caller of `Code::pass` vouches for the arguments, outputs, points and slices. The methods
        // above supply `other` and room for appended columns where the mode needs them.
        unsafe { self.entry.enter(&self.launch, request, partial) }
    }
}

impl Entry {
    fn new(plan: &Plan, step: &Step, function: Function, Source { faults, calls, .. }: Source) -> Entry {
        let pass = step.pass().map(|(pass, _)| pass);
        let sinks = pass.into_iter().flat_map(|pass| pass.sinks_with(&step.stmt.results));
        let appends = sinks.filter(|(sink, _)| matches!(sink.kind, SinkKind::Append(_)));
        let columns = appends.flat_map(|(_, results)| &results[1..]);
        let kernel = plan.kernel(step.id, Target::cpu());
        Entry {
            function,
            faults,
            calls,
            partial_words: pass.map_or(FAULT_WORDS, partial_words),
            row_words: kernel.sell.first().map_or(0, |sell| FAULT_WORDS + sell.totals.len()),
            kernel,
            appended: columns.map(|&column| plan.program.vars.ty(column).scalar()).collect(),
        }
    }

    /// # Safety
    /// The launch's arguments and `request` are what this step expects in that mode.
    unsafe fn enter(&self, launch: &Launch, request: Request, partial: &mut [u64]) -> Result<(), Fault> {
        let Request { mode, variant, points, results, other, slices, visit } = request;
        let partial = &mut partial[..self.partial_words];
        let held = launch.with_runtime(visit, |runtime| {
            let (first, last, args, other) = (points.start, points.end, launch.args.as_ptr(), other.as_ptr());
            let partial = partial.as_mut_ptr();
            // SAFETY: the partial result has its full length, and the caller vouches for the rest. A fault jumps only over
            // frames of C, since callbacks report theirs by returning.
            unsafe {
                (self.function.0)(&mut Task {
                    runtime,
                    mode,
                    variant: variant.map_or(0, Rewrite::number),
                    first,
                    last,
                    args,
                    results,
                    partial,
                    other,
                    slices,
                })
            }
        });
        held.or_else(|| codegen::fault_of(partial, &self.faults)).map_or(Ok(()), Err)
    }
}

impl Request<'_> {
    fn new(mode: Mode, results: *mut RawValue) -> Self {
        Request {
            mode,
            variant: None,
            points: 0..0,
            results,
            other: &[],
            slices: ptr::null(),
            visit: Visit::default(),
        }
    }
}

impl Argument<'_> {
    fn ty(&self) -> LeafType {
        match self {
            Argument::Scalar(value) => LeafType::Scalar(value.ty()),
            Argument::Borrowed(column) => LeafType::Column(column.ty()),
            Argument::Owned(column) => LeafType::Column(column.ty()),
        }
    }

    /// Its form for generated code, and itself unless that code now owns it.
    fn hand_over(self) -> (RawValue, Option<Self>) {
        match self {
            Argument::Scalar(value) => (RawValue::scalar(value), None),
            Argument::Owned(column) if column.is_writable() => (column.into_raw(), None),
            Argument::Owned(ref column) => (column.raw(), Some(self)),
            Argument::Borrowed(column) => (column.raw(), Some(self)),
        }
    }
}
