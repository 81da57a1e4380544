//! Expressions that give a grid, and the forms that arrays and grids share.

use super::Generator;
use super::types::{Ty, commas};
use super::values::{extent, tuple};

impl Generator {
    pub fn grid(&mut self, rank: usize, element: &Ty) -> String {
        let ty = element.array(rank);
        match self.below(10) {
            0..2 if rank == 2 => format!("transpose({})", self.value(&ty)),
            2..4 => self.with_value(&ty, |this, grid| {
                format!("{grid}[{}]", commas((0..rank).map(|axis| this.range(&extent(grid, rank, axis)))))
            }),
            4 => self.with_value(&element.list(), |this, xs| {
                let (columns, layers) = (this.between(1, 4), if rank == 3 { "1, " } else { "" });
                let rows = format!("len({xs}) / {columns}");
                format!("reshape({xs}[..{rows} * {columns}], ({rows}, {layers}{columns}))")
            }),
            5 if *element == Ty::Int => {
                self.with_value(&ty, |this, grid| format!("({grid} * {grid} - {})", this.value(element)))
            }
            _ => self.built(rank, element),
        }
    }

    /// A new array or grid, element by element.
    pub fn built(&mut self, rank: usize, element: &Ty) -> String {
        match self.below(10) {
            0..2 => {
                format!("tabulate({}, {})", self.shape(rank), self.function(&vec![Ty::Int; rank], element))
            }
            2 => format!("fill({}, {})", self.shape(rank), self.repeated(|this| this.value(element))),
            3..5 => self.with_value(&element.array(rank), |this, array| this.stencil(array, rank, element)),
            _ => self.mapped(rank, element),
        }
    }

    pub fn mapped(&mut self, rank: usize, element: &Ty) -> String {
        let source = self.source_element(rank);
        let array = self.value(&source.array(rank));
        match self.below(5) {
            0..2 => format!("map({array}, {})", self.function(&[source], element)),
            2..4 => format!(
                "imap({array}, {})",
                self.function(&[vec![Ty::Int; rank], vec![source]].concat(), element)
            ),
            _ => self.naming(array, |this, array| {
                let other =
                    if rank == 1 { format!("rotate({array}, {})", this.index()) } else { array.to_owned() };
                format!("map({array}, {other}, {})", this.function(&[source.clone(), source], element))
            }),
        }
    }

    pub fn shape(&mut self, rank: usize) -> String {
        let extents: &[usize] = match (rank, self.level) {
            (1, _) => return self.length(),
            (2, 0) => &[0, 1, 2, 3, 5, 5, 7, 7, 11, 13, 17],
            (_, 0) => &[1, 2, 3, 4, 5, 7],
            _ => &[0, 1, 2, 2, 3],
        };
        tuple((0..rank).map(|_| self.pick(extents)))
    }

    fn stencil(&mut self, array: &str, rank: usize, element: &Ty) -> String {
        let (form, radius) = (self.pick(&["stencil", "periodic_stencil"]), self.between(1, 2));
        let f = self.function_with(&vec![Ty::Int; rank], |this, indices| {
            let mut neighbours = String::new();
            for _ in 0..2 {
                let offsets = commas(
                    indices.iter().map(|index| format!("{index} + {}", this.between(-radius, radius))),
                );
                neighbours += &format!("let {} = {array}[{offsets}]; ", this.declare("near", element, false));
            }
            // Other reads of the array are guarded, so they mean the same whether or not they wrap around.
            format!("{{ {neighbours}{} }}", this.at_depth(1, |this| this.value(element)))
        });
        format!("{form}({array}, {radius}, {f})")
    }
}
