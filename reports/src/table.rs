//! Aligns rows of text in columns.

#[derive(Clone, Copy)]
pub enum Align {
    Left,
    Right,
}

/// A line of headings, then a line per row. No line ends in a space.
pub fn render<const N: usize>(
    columns: [(&str, Align); N],
    rows: impl Iterator<Item = [String; N]>,
) -> String {
    let rows: Vec<_> = [columns.map(|(heading, _)| heading.to_owned())].into_iter().chain(rows).collect();
    let widths: [usize; N] =
        std::array::from_fn(|k| rows.iter().map(|row| row[k].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).zip(columns).map(|((cell, width), (_, align))| match align {
            Align::Left => format!("{cell:<width$}"),
            Align::Right => format!("{cell:>width$}"),
        });
        format!("{}\n", cells.collect::<Vec<_>>().join("  ").trim_end())
    };
    rows.iter().map(line).collect()
}
