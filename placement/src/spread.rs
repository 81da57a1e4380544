//! An index space that is not cut into one run of rows per part. Its *holders*, the working units of all ranks, form a
//! mesh. Each axis's indices are dealt to the holders along it, and each takes every combination of its own indices.

use std::hash::{BuildHasher, Hash};

use rustc_hash::{FxBuildHasher, FxHashMap};
use scl_lang::ir::{Atom, Function, LayoutRule, Owner, Pass, Topology, Var};
use scl_lang::scalar::Scalar;

use crate::ranges::Ranges;
use crate::team::{Eligible, Team, block};
use crate::walk::evaluate;

/// With fewer rows than this for each rank, halos outweigh what a mesh loses by its shorter runs.
const THIN: usize = 8;

#[derive(Debug)]
pub struct Spread {
    /// The same for equal spreads.
    pub id: u64,
    /// The units of each rank that are holders.
    units: Vec<usize>,
    extents: Vec<usize>,
    /// By axis and by part along it.
    indices: Vec<Vec<Ranges>>,
}

type Scalars = FxHashMap<Var, Scalar>;

impl Spread {
    /// `None` if `rule` comes to one run of rows per holder. `args` are the values of what it captures. An attribute
    /// never changes a result, so a function that fails or gives counts that do not fit is passed over.
    pub fn of(
        rule: &LayoutRule,
        args: &[Scalar],
        extents: &[usize],
        team: &Team,
        eligible: Eligible,
    ) -> Option<Spread> {
        let units = team.working(eligible);
        let holders = team.ranks * units.len();
        let mut scalars: Scalars = rule.captured.iter().copied().zip(args.iter().copied()).collect();
        let counts = counts(&rule.topology, extents, holders, team, &mut scalars);
        let blocks =
            |extent: usize, parts: usize| (0..parts).map(|k| block(0..extent, parts, k).into()).collect();
        let deal = |(&extent, &parts): (&usize, &usize)| {
            let dealt = (parts > 1).then(|| dealt(&rule.owner, extent, parts, &mut scalars));
            dealt.flatten().unwrap_or_else(|| blocks(extent, parts))
        };
        let indices: Vec<Vec<Ranges>> = extents.iter().zip(&counts).map(deal).collect();
        let id = hash((extents, &indices, &units));
        (indices[0] != blocks(extents[0], holders)).then(|| Spread {
            id,
            units,
            extents: extents.into(),
            indices,
        })
    }

    pub fn holder(&self, rank: usize, unit: usize) -> Option<usize> {
        Some(rank * self.units.len() + self.units.iter().position(|&own| own == unit)?)
    }

    /// Whether any axis but the first is dealt out.
    pub fn cuts_rows(&self) -> bool {
        self.indices[1..].iter().any(|parts| parts.len() > 1)
    }

    /// The points of one unit of one rank.
    pub fn part(&self, rank: usize, unit: usize) -> Ranges {
        self.holder(rank, unit).map(|holder| self.points(holder)).unwrap_or_default()
    }

    /// The indices of `holder` on each axis.
    pub fn axes(&self, mut holder: usize) -> Vec<&Ranges> {
        let mut own = Vec::new();
        for parts in self.indices.iter().rev() {
            own.insert(0, &parts[holder % parts.len()]);
            holder /= parts.len();
        }
        own
    }

    /// The points of `holder`, by their row-major positions.
    pub fn points(&self, holder: usize) -> Ranges {
        let deepen = |rows: Ranges, (own, &extent): (&Ranges, &usize)| {
            let starts = rows.indices().flatten().map(|row| (row * extent) as i64);
            Ranges::of(
                starts
                    .flat_map(|start| own.runs().iter().map(move |run| start + run.start..start + run.end))
                    .collect(),
            )
        };
        self.axes(holder).into_iter().zip(&self.extents).fold(Ranges::run(0..1), deepen)
    }
}

/// Why `pass` is cut into runs of rows on `team`, whatever its attributes say.
pub fn obstacle(pass: &Pass, team: &Team) -> Option<&'static str> {
    match () {
        () if team.ranks == 1 && team.working(Eligible::All).len() == 1 => {
            Some("there is one rank, with one unit")
        }
        () if pass.uneven => Some("its points are dealt out as workers come free"),
        () if !pass.may_interleave() => Some("the order of its points matters"),
        () => None,
    }
}

pub(crate) fn hash(value: impl Hash) -> u64 {
    FxBuildHasher.hash_one(value)
}

/// The parts along each axis.
fn counts(
    topology: &Topology,
    extents: &[usize],
    holders: usize,
    team: &Team,
    scalars: &mut Scalars,
) -> Vec<usize> {
    let padded = |mut counts: Vec<usize>| {
        let beyond: usize = counts.drain(extents.len().min(counts.len())..).product();
        counts[0] *= beyond;
        counts.resize(extents.len(), 1);
        counts
    };
    let given = match topology {
        Topology::Line => Some(vec![holders]),
        Topology::Mesh => Some(mesh(extents, holders).1),
        Topology::Function(arrange) => call(arrange, &[holders], scalars).and_then(|counts| {
            let counts: Vec<usize> =
                counts.into_iter().map(usize::try_from).collect::<Result<_, _>>().ok()?;
            (counts.iter().try_fold(1, |all: usize, &count| all.checked_mul(count)) == Some(holders))
                .then_some(counts)
        }),
        Topology::Chosen => None,
    };
    let large = extents.iter().product::<usize>() as u64 >= team.grain * holders as u64;
    let chosen = || {
        let meshes = team.choices.tuning.mesh.unwrap_or(large && extents[0] < THIN * holders);
        if meshes { mesh(extents, holders).1 } else { vec![holders] }
    };
    padded(given.unwrap_or_else(chosen))
}

/// The counts whose cuts have the least surface per point, with that surface. Ties go to the earlier axes.
fn mesh(extents: &[usize], parts: usize) -> (f64, Vec<usize>) {
    let surface = |count: usize| (count - 1) as f64 / extents[0].max(1) as f64;
    if extents.len() == 1 {
        return (surface(parts), vec![parts]);
    }
    let with = |count: usize| {
        let (rest, counts) = mesh(&extents[1..], parts / count);
        (surface(count) + rest, [vec![count], counts].concat())
    };
    let divisors = (1..=parts).rev().filter(|&count| parts.is_multiple_of(count));
    divisors.map(with).min_by(|a, b| a.0.total_cmp(&b.0)).expect("bug in spp: a team has no ranks")
}

/// The indices of each part, unless they are blocks.
fn dealt(owner: &Owner, extent: usize, parts: usize, scalars: &mut Scalars) -> Option<Vec<Ranges>> {
    let mut runs = vec![Vec::new(); parts];
    match owner {
        Owner::Blocks => return None,
        Owner::Cyclic(length) => {
            let length = usize::try_from(int(*length, scalars)?).ok().filter(|&length| length > 0)?;
            for (turn, start) in (0..extent).step_by(length).enumerate() {
                runs[turn % parts].push(start as i64..start.saturating_add(length).min(extent) as i64);
            }
        }
        Owner::Function(owner) => {
            for index in 0..extent {
                let part = call(owner, &[index, extent, parts], scalars)?[0].rem_euclid(parts as i64);
                runs[part as usize].push(index as i64..index as i64 + 1);
            }
        }
    }
    Some(runs.into_iter().map(Ranges::of).collect())
}

fn call(function: &Function, args: &[usize], scalars: &mut Scalars) -> Option<Vec<i64>> {
    scalars.extend(function.params.iter().zip(args).map(|(&param, &arg)| (param, Scalar::Int(arg as i64))));
    function.body.stmts.iter().try_for_each(|stmt| evaluate(stmt, scalars)).ok()?;
    function.body.yields.iter().map(|&atom| int(atom, scalars)).collect()
}

fn int(atom: Atom, scalars: &Scalars) -> Option<i64> {
    atom.as_int().or_else(|| Some(scalars.get(&atom.var()?)?.to_int()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spread(owner: Owner, topology: Topology, extents: &[usize], ranks: usize) -> Option<Spread> {
        let team = Team::new(&format!("{ranks}xcpu:1").parse().unwrap(), 1);
        Spread::of(
            &LayoutRule { owner, topology, ..LayoutRule::default() },
            &[],
            extents,
            &team,
            Eligible::All,
        )
    }

    #[test]
    fn a_mesh_has_the_least_surface() {
        assert_eq!(mesh(&[90, 90], 9).1, [3, 3]);
        assert_eq!(mesh(&[10, 1000], 6).1, [1, 6]);
        assert_eq!(mesh(&[50, 50, 50], 12).1, [3, 2, 2]);
    }

    #[test]
    fn every_point_has_one_rank() {
        for owner in [Owner::Blocks, Owner::Cyclic(Atom::int(1)), Owner::Cyclic(Atom::int(3))] {
            for extents in [&[7, 9][..], &[5, 1, 11], &[2, 2]] {
                let spread = spread(owner.clone(), Topology::Mesh, extents, 6).unwrap();
                let mut points: Vec<usize> = Vec::new();
                (0..6).for_each(|rank| points.extend(spread.points(rank).indices().flatten()));
                points.sort();
                assert!(points.into_iter().eq(0..extents.iter().product()));
            }
        }
    }

    #[test]
    fn without_attributes_only_thin_strips_become_a_mesh() {
        assert!(spread(Owner::Blocks, Topology::Chosen, &[5000, 5000], 9).is_none());
        assert!(spread(Owner::Blocks, Topology::Line, &[10, 50_000], 9).is_none());
        assert_eq!(spread(Owner::Blocks, Topology::Chosen, &[10, 50_000], 9).unwrap().indices[1].len(), 9);
    }
}
