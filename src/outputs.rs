//! A program's outputs as JSON and as text for people. Only the elements that are shown are ever read.

use scl_lang::data::{Column, Data, Leaf};
use scl_lang::scalar::Scalar;
use scl_lang::types::Type;
use serde_json::{Value, json};

/// JSON gives only the size of an array or grid with more elements than this.
const MOST_IN_JSON: usize = 1000;
/// Text shows a longer axis by its ends.
const MOST_IN_TEXT: usize = 20;
const SHOWN_AT_EACH_END: usize = 3;

pub fn to_json(data: &Data) -> Value {
    View::of(&data.ty, &data.leaves, None).to_json()
}

/// In SCL's own notation, where nothing is left out.
pub fn to_text(data: &Data) -> String {
    View::of(&data.ty, &data.leaves, None).to_text()
}

/// For each leaf of these outputs, the elements that are shown, or `None` for all. Each says whether it is needed whole.
pub fn wanted(outputs: &[(Type, bool)], scalars: &[Option<Scalar>]) -> Vec<Option<Vec<usize>>> {
    let mut wanted = Vec::new();
    let mut open: Vec<_> = outputs.iter().rev().map(|(ty, is_whole)| (ty, *is_whole)).collect();
    while let Some((ty, is_whole)) = open.pop() {
        let mut cells = None;
        match ty {
            Type::Tuple(fields) => {
                open.extend(fields.iter().rev().map(|field| (field, is_whole)));
                continue;
            }
            Type::Record(fields) => {
                open.extend(fields.iter().rev().map(|(_, field)| (field, is_whole)));
                continue;
            }
            // Where the rows of a nested array lie is not known without its offsets.
            Type::Array { rank, element }
                if !is_whole && element.leaves().iter().all(|leaf| !leaf.is_column()) =>
            {
                let extents =
                    scalars[wanted.len()..][..*rank].iter().flatten().map(|size| size.to_int() as usize);
                cells = shown_cells(&extents.collect::<Vec<_>>());
            }
            _ => {}
        }
        wanted.extend(vec![cells; ty.leaves().len()]);
    }
    wanted
}

/// `None` if JSON lists them all.
fn shown_cells(extents: &[usize]) -> Option<Vec<usize>> {
    let along = |cells: Vec<usize>, &extent: &usize| {
        let left_out =
            if extent > MOST_IN_TEXT { SHOWN_AT_EACH_END..extent - SHOWN_AT_EACH_END } else { 0..0 };
        let shown =
            |cell: usize| (0..left_out.start).chain(left_out.end..extent).map(move |at| cell * extent + at);
        cells.into_iter().flat_map(shown).collect()
    };
    let is_long = !extents.contains(&0) && extents.iter().product::<usize>() > MOST_IN_JSON;
    is_long.then(|| extents.iter().fold(vec![0], along))
}

/// One level of a value, which is opened further on demand.
enum View<'a> {
    Scalar(Scalar),
    Complex([Scalar; 2]),
    Tuple(Vec<View<'a>>),
    Record(Vec<(&'a str, View<'a>)>),
    Array(Cells<'a>),
}

/// An array or grid whose cells lie in `columns`, from row `first` on.
struct Cells<'a> {
    element: &'a Type,
    columns: &'a [Leaf],
    first: usize,
    extents: Vec<usize>,
}

impl<'a> View<'a> {
    /// The value that `leaves` start with or, with a `row`, that element of the columns that they start with.
    fn of(ty: &'a Type, leaves: &'a [Leaf], row: Option<usize>) -> View<'a> {
        let size = |leaf: &Leaf, row| scalar(leaf, row).to_int() as usize;
        let mut rest = leaves;
        let mut next_field = |field: &'a Type| {
            let view = View::of(field, rest, row);
            rest = &rest[if row.is_some() { field.columns().len() } else { field.leaves().len() }..];
            view
        };
        match ty {
            Type::Scalar(_) => View::Scalar(scalar(&leaves[0], row)),
            Type::Complex => View::Complex([0, 1].map(|part| scalar(&leaves[part], row))),
            Type::Tuple(fields) => View::Tuple(fields.iter().map(next_field).collect()),
            Type::Record(fields) => {
                View::Record(fields.iter().map(|(name, field)| (name.as_str(), next_field(field))).collect())
            }
            Type::Array { rank, element } => {
                let (first, after) =
                    if row.is_some() { (size(&leaves[0], row), &leaves[1..]) } else { (0, leaves) };
                let (extents, columns) = match (row, rank) {
                    (Some(row), 1) => (vec![size(&leaves[0], Some(row + 1)) - first], after),
                    _ => (after[..*rank].iter().map(|leaf| size(leaf, row)).collect(), &after[*rank..]),
                };
                View::Array(Cells { element, columns, first, extents })
            }
        }
    }

    fn to_json(&self) -> Value {
        match self {
            View::Scalar(Scalar::Int(value)) => json!(value),
            View::Scalar(Scalar::Bool(value)) => json!(value),
            View::Scalar(float) if float.to_f64().is_finite() => json!(float.to_f64()),
            View::Scalar(float) => json!(float.to_string().to_lowercase()),
            View::Complex(parts) => parts.iter().map(|&part| View::Scalar(part).to_json()).collect(),
            View::Tuple(fields) => fields.iter().map(View::to_json).collect(),
            View::Record(fields) => fields.iter().map(|(name, field)| (*name, field.to_json())).collect(),
            View::Array(cells) => match cells.extents[..] {
                _ if cells.listed() <= MOST_IN_JSON => {
                    (0..cells.extents[0]).map(|index| cells.item(index).to_json()).collect()
                }
                [length] => json!({ "len": length }),
                _ => json!({ "shape": cells.extents }),
            },
        }
    }

    fn to_text(&self) -> String {
        match self {
            View::Scalar(value) => value.to_string(),
            View::Complex([re, im]) => scl_lang::reference::show_complex(re.to_f64(), im.to_f64()),
            View::Tuple(fields) => format!("({})", list(fields.iter().map(View::to_text))),
            View::Record(fields) => {
                format!(
                    "#{{ {} }}",
                    list(fields.iter().map(|(name, field)| format!("{name}: {}", field.to_text())))
                )
            }
            View::Array(cells) => {
                let length = cells.extents[0];
                let items =
                    |range: std::ops::Range<usize>| list(range.map(|index| cells.item(index).to_text()));
                if length <= MOST_IN_TEXT {
                    return format!("[{}]", items(0..length));
                }
                let flat = cells.extents.len() == 1 && cells.element.columns().len() == 1;
                let shown = if flat { SHOWN_AT_EACH_END } else { 1 };
                format!(
                    "[{}, … {} more …, {}]",
                    items(0..shown),
                    length - 2 * shown,
                    items(length - shown..length)
                )
            }
        }
    }
}

impl<'a> Cells<'a> {
    /// An element of an array, or a row or plane of a grid.
    fn item(&self, index: usize) -> View<'a> {
        match &self.extents[1..] {
            [] => View::of(self.element, self.columns, Some(self.first + index)),
            inner => {
                let offset = inner.iter().fold(index, |offset, &extent| offset.saturating_mul(extent));
                let first = self.first + offset;
                View::Array(Cells { first, extents: inner.to_vec(), ..*self })
            }
        }
    }

    /// The cells, or the empty rows of a grid that has no cells.
    fn listed(&self) -> usize {
        self.extents
            .iter()
            .take_while(|&&extent| extent > 0)
            .fold(1, |count, &extent| count.saturating_mul(extent))
    }
}

fn scalar(leaf: &Leaf, row: Option<usize>) -> Scalar {
    match leaf {
        Leaf::Scalar(value) => *value,
        Leaf::Column(column) => Column::get(column, row.unwrap_or(0)),
    }
}

fn list(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(", ")
}
