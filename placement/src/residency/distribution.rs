//! Which rank answers for each element of a column, and so whether a read takes messages.

use std::ops::Range;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use crate::access::{Pattern, Read};
use crate::ranges::Ranges;
use crate::team::{Cut, Team};
use crate::walk::Launch;

/// Gaps of at most this many elements are sent along, since copying a run costs about as much.
pub const GAP: i64 = 8;

/// For each [watched](Distributions::watched) rank, the elements that others must ask it for, and then one set for all
/// other ranks. Every rank holds the elements that are in none of the sets. All ranks keep the same `Distribution` for a
/// column, which is what lets them meet in exchanges.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Distribution(pub Vec<Ranges>);

/// What the parts of a pass need of a column that it reads.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Need {
    /// The elements at their own points, which their rank holds.
    Own,
    All,
    /// What the indices of the read come to.
    Inspected,
}

/// The distributions that passes have given their results so far.
#[derive(Default)]
pub struct Distributions {
    is_sampled: bool,
    everywhere: Rc<Distribution>,
    by_cut: FxHashMap<[usize; 4], Rc<Distribution>>,
    by_spread: FxHashMap<u64, Rc<Distribution>>,
}

impl Distribution {
    pub fn is_everywhere(&self) -> bool {
        self.0.iter().all(Ranges::is_empty)
    }

    pub fn of(&self, position: usize) -> Ranges {
        self.0.get(position).cloned().unwrap_or_default()
    }

    /// What a rank that has `needed` asks of each other.
    pub fn wanted(&self, position: usize, needed: &Ranges) -> impl Iterator<Item = Ranges> {
        let needed = needed.clone().bridged(GAP);
        (0..)
            .zip(&self.0)
            .map(move |(k, set)| if k == position { Ranges::default() } else { needed.intersection(set) })
    }

    pub fn shifted(&self, by: i64) -> Distribution {
        Distribution(self.0.iter().map(|set| set.shifted(by)).collect())
    }

    /// That of a column of `len`, once `elements` of `source` have been pasted into it from `at`. They stay on their ranks.
    pub fn pasted(
        &self,
        len: usize,
        (source, elements): (&Distribution, Range<usize>),
        at: usize,
    ) -> Distribution {
        let untouched = Ranges::from(0..len).without(&(at..at + elements.len()).into());
        let (shift, elements) = (at as i64 - elements.start as i64, elements.into());
        let owned = |k| {
            self.of(k).intersection(&untouched).union(&source.of(k).intersection(&elements).shifted(shift))
        };
        Distribution((0..self.0.len().max(source.0.len())).map(owned).collect())
    }
}

impl Distributions {
    /// They watch the middle rank and its two neighbours only, so that they take no longer for many ranks.
    pub fn sampled() -> Distributions {
        Distributions { is_sampled: true, ..Distributions::default() }
    }

    pub fn watched(&self, &Team { ranks, .. }: &Team) -> Range<usize> {
        if self.is_sampled { (ranks / 2).saturating_sub(1)..ranks.min(ranks / 2 + 2) } else { 0..ranks }
    }

    pub fn everywhere(&self) -> Rc<Distribution> {
        self.everywhere.clone()
    }

    /// That of a column whose elements lie with the ranks that `cut` gives them to.
    pub fn of_cut(&mut self, team: &Team, cut: &Cut) -> Rc<Distribution> {
        if team.ranks == 1 {
            return self.everywhere();
        }
        let (key, watched) = ([cut.rows, cut.width, cut.manner(team), team.ranks], self.watched(team));
        let sets = || among(cut.size(), watched.map(|rank| cut.rank(team, rank).into()).collect());
        self.by_cut.entry(key).or_insert_with(sets).clone()
    }

    /// That of what a pass writes.
    pub fn of_pass<C>(&mut self, team: &Team, launch: &Launch<C>) -> Rc<Distribution> {
        let Some(spread) = launch.spread.as_ref().filter(|_| team.ranks > 1) else {
            return self.of_cut(team, &launch.cut);
        };
        let of_rank = |rank| Ranges::union_of((0..team.units.len()).map(|unit| spread.part(rank, unit)));
        let sets = self.watched(team).map(of_rank);
        self.by_spread.entry(spread.id).or_insert_with(|| among(launch.cut.size(), sets.collect())).clone()
    }

    /// `parts` are the points of one rank's units, and the column that is read has this length and distribution.
    pub fn need<C>(
        &mut self,
        (team, launch, parts): (&Team, &Launch<C>, &[Range<usize>]),
        read: &Read,
        (len, distribution): (usize, &Rc<Distribution>),
    ) -> Need {
        let mut is_aligned = || distribution.is_everywhere() || *distribution == self.of_pass(team, launch);
        match read.pattern {
            Pattern::Own if len >= launch.cut.size() && is_aligned() => Need::Own,
            Pattern::Whole => Need::All,
            _ if team.ranks == 1 && parts.iter().filter(|part| !part.is_empty()).count() <= 1 => Need::All,
            _ => Need::Inspected,
        }
    }
}

/// With one more set for those of `len` elements that are in none of `sets`, if there are any.
fn among(len: usize, mut sets: Vec<Ranges>) -> Rc<Distribution> {
    sets.extend(Some(Ranges::from(0..len).without(&Ranges::union_of(&sets))).filter(|rest| !rest.is_empty()));
    Rc::new(Distribution(sets))
}
