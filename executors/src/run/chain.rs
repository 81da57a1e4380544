//! Holds the launches of a chain back, and then runs them tile by tile. Each thread runs a trapezoid of the rows that depend on no
//! other thread's, and the rows between those are filled in afterwards.

use std::ops::Range;
use std::rc::Rc;
use std::time::Instant;

use scl_lang::fault::Fault;
use scl_lang::tree::UnitKind;
use scl_lang::types::ScalarType;
use spp_placement::chain::{Front, Link, trapezoid};
use spp_placement::kernel::Rewrite;
use spp_placement::ledger::{Activity, Entry, Tally};
use spp_placement::partials::FAULT_WORDS;
use spp_placement::plan::StepId;
use spp_placement::walk::{Chained, Launch, Value};

use super::arguments::{OnHost, Output};
use super::error::Stop;
use super::executor::Executor;
use super::memories::{Column, is_unique};
use crate::native::BoundPass;

#[derive(Default)]
pub(super) struct Chain {
    links: Vec<Link>,
    waiting: Vec<Waiting>,
    /// Once each, all columns that those name.
    held: Vec<Column>,
    stride: f64,
}

struct Waiting {
    step: StepId,
    operands: OnHost<'static>,
    variant: Option<Rewrite>,
    width: usize,
    bytes: u64,
}

/// The fault that would come first if the launches ran one by one, with its link and rows. Later links cannot run after it.
#[derive(Clone, Default)]
struct FirstFault(Option<((usize, usize), Fault)>);

impl Chain {
    /// Whether nothing but a launch and the chain holds `column`.
    pub fn leaves_unique(&self, column: &Column) -> bool {
        let holders = 1 + usize::from(self.held.iter().any(|own| Rc::ptr_eq(own, column)));
        Rc::strong_count(column) == holders && column.borrow().is_writable()
    }

    /// Lets go of what the next link holds, so that it may write there in place.
    pub fn lend(&mut self, launch: &Launch<Column>) {
        let lent = || launch.args.values.iter().filter_map(Value::column);
        self.held.retain(|own| !lent().any(|column| Rc::ptr_eq(own, column)));
    }

    /// A column that the program is done with. The order of the tiles protects those who have yet to read it.
    pub fn spare(&mut self, ty: ScalarType, len: usize) -> Option<Column> {
        let fits = |own: &Column| is_unique(own) && (own.borrow().ty, own.borrow().len) == (ty, len);
        self.held.iter().rposition(fits).map(|at| self.held.remove(at))
    }
}

impl Executor<'_> {
    pub(super) fn add_link(
        &mut self,
        launch: &Launch<Column>,
        Chained { link, depth }: Chained,
        outputs: &[Output],
    ) -> Result<(), Stop> {
        let (step, all) = (launch.args.step.id, (0, &(0..launch.cut.size())));
        let (variant, bytes) = (self.share_of(launch, all, false).variant, self.bytes(launch, all, None));
        let entry = Entry { step, activity: Activity::Kernel, unit: UnitKind::Cpu };
        self.accounts.add(entry, Tally { calls: 1, bytes, ..Tally::default() }.of_variant(variant));
        let Chain { links, waiting, held, stride } = &mut self.chain;
        for column in
            launch.args.values.iter().filter_map(Value::column).chain(outputs.iter().map(|own| &own.column))
        {
            if !held.iter().any(|own| Rc::ptr_eq(own, column)) {
                held.push(column.clone());
            }
        }
        let operands = OnHost::of(launch, outputs).detached();
        waiting.push(Waiting { step, operands, variant, width: launch.cut.width, bytes });
        links.push(link);
        *stride = depth.stride;
        if links.len() >= depth.links { self.run_chain() } else { Ok(()) }
    }

    /// Anything but a further link must call this first.
    pub(super) fn run_chain(&mut self) -> Result<(), Stop> {
        if self.chain.links.is_empty() {
            return Ok(());
        }
        let (Chain { links, waiting, held, stride }, since) =
            (std::mem::take(&mut self.chain), Instant::now());
        #[allow(unsafe_code)]
        // SAFETY: `held` keeps the columns alive, and nothing that could move them has run since. Rows that run at one time are of one
        // link, or of different trapezoids.
        let bound: Vec<_> = waiting
            .iter()
            .map(|own| (unsafe { own.operands.bind(&self.cpu.code, own.variant) }, own.width))
            .collect();
        let (pool, threads, recorder) = (&self.cpu.pool, self.team.threads(), self.common.recorder);
        let first = waiting[0].step;
        let edge = |thread: usize| match thread {
            0 => f64::NEG_INFINITY,
            _ if thread == threads => f64::INFINITY,
            _ => thread as f64 / threads as f64,
        };
        let (trapezoids, faults): (Vec<_>, Vec<_>) = pool
            .map(threads, threads, |thread| {
                let _span = recorder.span(first, "tile").numbered(thread);
                let places = edge(thread)..edge(thread + 1);
                let (whole, mut fault) = (trapezoid(&links, places.clone()), FirstFault::default());
                let fronts = (1..).map(|tile| places.start.max(0.0) + f64::from(tile) * stride);
                let mut left = whole.clone();
                for place in fronts.take_while(|&place| place < places.end.min(1.0)).chain([places.end]) {
                    let mut front = Front::at(place);
                    for (k, left) in left.iter_mut().enumerate() {
                        let end = front.rows(&links[k]).clamp(left.start, left.end);
                        fault.run(&bound, k, std::mem::replace(&mut left.start, end)..end);
                    }
                }
                (whole, fault)
            })
            .into_iter()
            .unzip();
        let mut fault = FirstFault::of(faults);
        for k in 0..links.len() {
            let gaps: Vec<_> = trapezoids.windows(2).map(|pair| pair[0][k].end..pair[1][k].start).collect();
            let faults = pool.map(threads, gaps.len(), |gap| {
                let mut fault = fault.clone();
                fault.run(&bound, k, gaps[gap].clone());
                fault
            });
            fault = FirstFault::of(faults.into_iter().chain([fault]));
        }
        drop((bound, held));
        self.accounts.share_out(&waiting.iter().map(|own| (own.step, own.bytes)).collect::<Vec<_>>(), since);
        fault.0.map_or(Ok(()), |(_, fault)| Err(fault.into()))
    }
}

impl FirstFault {
    fn of(all: impl IntoIterator<Item = FirstFault>) -> FirstFault {
        FirstFault(all.into_iter().filter_map(|own| own.0).min_by_key(|&(at, _)| at))
    }

    fn run(&mut self, links: &[(BoundPass, usize)], link: usize, rows: Range<usize>) {
        let ((bound, width), at) = (&links[link], (link, rows.start));
        if !rows.is_empty()
            && self.0.as_ref().is_none_or(|(first, _)| at < *first)
            && let Err(fault) = bound.run(rows.start * width..rows.end * width, None, &mut [0; FAULT_WORDS])
        {
            self.0 = Some((at, fault));
        }
    }
}
