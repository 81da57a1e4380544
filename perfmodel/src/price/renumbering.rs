//! Prices moving the columns of a mesh into another numbering, and stands in for them with ones whose links are short.

use spp_placement::plan::Contents;
use spp_placement::walk::Mesh;

use super::kernel::{Demand, WORD};
use super::pricer::Pricer;
use super::residency::Column;
use crate::Bound;
use crate::operations::Class;
use crate::sample::Summary;

/// The simple operations that a search takes for each link, and those that partitioning takes.
const SEARCHING: f64 = 20.0;
const PARTITIONING: f64 = 600.0;

impl<'p> Pricer<'_, 'p> {
    pub fn price_renumbering(
        &mut self,
        mesh: &Mesh<Column<'p>>,
        column: &Column<'p>,
        contents: Contents<&Column<'p>>,
    ) -> Column<'p> {
        self.current = Some(mesh.step);
        if !std::mem::replace(&mut mesh.links.borrow_mut().derived.is_searched, true) {
            self.search(mesh);
        }
        if let Some(copy) = &column.borrow().derived.copy {
            return copy.clone();
        }
        let (summary, width, is_input) = {
            let array = column.borrow();
            (array.summary.clone(), array.width, array.is_input)
        };
        let is_links = matches!(contents, Contents::Links(_));
        let (length, ranks) = (summary.length as f64, self.units.team.ranks);
        let summary =
            if is_links { Summary::banded(summary.length, mesh.points, mesh.reach) } else { summary };
        let copy = self.memories.column(summary, width as usize, self.current);
        self.lay_in_blocks(&copy);
        copy.borrow_mut().is_input = is_input;

        let (bytes, points) = (length * width / ranks as f64, mesh.points as f64);
        let mut demand = Demand::copying(bytes);
        demand.scattered.push((points / ranks as f64, length * width));
        demand.scattered.extend(is_links.then_some((length / ranks as f64, points * WORD)));
        let is_sent = !column.borrow().distribution.is_everywhere();
        let price = |this: &mut Self| {
            let threads = this.units.team.threads();
            this.spend(Bound::Memory, this.units.on_cpu(&demand, threads).seconds);
            if is_sent {
                this.exchange(ranks - 1, [bytes, bytes * (ranks - 1) as f64]);
            }
            this.grow(0, threads);
        };
        if is_input {
            self.once(true, price)
        } else {
            price(self)
        }
        if !matches!(contents, Contents::Values) {
            column.borrow_mut().derived.copy = Some(copy.clone());
        }
        copy
    }

    /// One thread of one rank does it.
    fn search(&mut self, mesh: &Mesh<Column<'p>>) {
        let (links, is_input) = (mesh.links.borrow().summary.length as f64, mesh.links.borrow().is_input);
        let mut demand = Demand { points: 1, ..Demand::default() };
        demand.operations[Class::Scalar] = links * if mesh.is_partitioned { PARTITIONING } else { SEARCHING };
        demand.chased.push((mesh.points as f64, links * WORD));
        let price = |this: &mut Self| this.spend(Bound::Memory, this.units.on_cpu(&demand, 1).seconds);
        if is_input { self.once(true, price) } else { price(self) }
    }
}
