//! What all charts look like: frames, text, colours, markers and the legend. Lengths are pixels of the layout.

use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::axis::Axis;

pub const FONT: &str = "sans-serif";
const INK: RGBColor = RGBColor(0x24, 0x29, 0x2f);
pub const GREY: RGBColor = RGBColor(0x8c, 0x95, 0x9f);
const GRID: RGBColor = RGBColor(0xe6, 0xe9, 0xed);
/// Okabe and Ito's, which most colour-blind readers can tell apart.
const COLOURS: [RGBColor; 7] = [
    BLUE,
    RGBColor(0xd5, 0x5e, 0x00),
    RGBColor(0x00, 0x9e, 0x73),
    RGBColor(0xcc, 0x79, 0xa7),
    ORANGE,
    RGBColor(0x56, 0xb4, 0xe9),
    INK,
];
pub const BLUE: RGBColor = RGBColor(0x00, 0x72, 0xb2);
pub const ORANGE: RGBColor = RGBColor(0xe6, 0x9f, 0x00);
/// The corners of each marker: an octagon, a square, a triangle and a diamond.
const MARKERS: [&[(i32, i32)]; 4] = [
    &[(-2, -5), (2, -5), (5, -2), (5, 2), (2, 5), (-2, 5), (-5, 2), (-5, -2)],
    &[(-4, -4), (4, -4), (4, 4), (-4, 4)],
    &[(0, -6), (6, 4), (-6, 4)],
    &[(0, -6), (6, 0), (0, 6), (-6, 0)],
];
pub const LEGEND_HEIGHT: u32 = 44;
const MOST_CHARACTERS: usize = 40;

pub type Drawn<B, T = ()> = Result<T, DrawingAreaErrorKind<<B as DrawingBackend>::ErrorType>>;
pub type Plot<'a, B> = ChartContext<'a, B, Cartesian2d<Axis, Axis>>;

pub struct Canvas<B: DrawingBackend> {
    pub area: DrawingArea<B, Shift>,
    scale: u32,
}

/// What stands around a plot.
pub struct Frame<'a> {
    pub title: &'a str,
    pub x: (Axis, &'a str),
    pub y: (Axis, &'a str),
    /// The room for the labels of `y`.
    pub left: u32,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Look {
    pub colour: RGBColor,
    marker: &'static [(i32, i32)],
}

impl<B: DrawingBackend> Canvas<B> {
    pub fn new(backend: B, scale: u32) -> Drawn<B, Canvas<B>> {
        let area = backend.into_drawing_area();
        area.fill(&WHITE)?;
        Ok(Canvas { area, scale })
    }

    /// Draws a legend along the bottom, and gives `count` canvases side by side above it.
    pub fn panels(&self, count: usize, legend: &[(Look, &str)]) -> Drawn<B, Vec<Canvas<B>>> {
        let height = self.area.dim_in_pixel().1;
        let (above, below) = self.area.split_vertically(height - self.scale * LEGEND_HEIGHT);
        Canvas { area: below, scale: self.scale }.legend(legend)?;
        let panels = above.split_evenly((1, count.max(1))).into_iter();
        Ok(panels.map(|area| Canvas { area, scale: self.scale }).collect())
    }

    pub fn plot(&self, Frame { title, x, y, left }: Frame) -> Drawn<B, Plot<'_, B>> {
        let mut plot = ChartBuilder::on(&self.area)
            .caption(label(title), self.text(19))
            .margin(8 * self.scale)
            .margin_right(26 * self.scale)
            .x_label_area_size(44 * self.scale)
            .y_label_area_size(left * self.scale)
            .build_cartesian_2d(x.0, y.0)?;
        plot.configure_mesh()
            .x_desc(label(x.1))
            .y_desc(label(y.1))
            .label_style(self.text(15))
            .axis_desc_style(self.text(16))
            .axis_style(self.pen(GREY, 1))
            .bold_line_style(self.pen(GRID, 1))
            .set_all_tick_mark_size(4 * self.scale)
            .draw()?;
        Ok(plot)
    }

    pub fn line(
        &self,
        plot: &mut Plot<B>,
        points: Vec<(f64, f64)>,
        colour: impl Color,
        width: u32,
    ) -> Drawn<B> {
        plot.draw_series(LineSeries::new(points, self.pen(colour, width))).map(drop)
    }

    pub fn dashes(&self, plot: &mut Plot<B>, points: Vec<(f64, f64)>, colour: impl Color) -> Drawn<B> {
        let dashes = DashedLineSeries::new(points, 5 * self.scale, 4 * self.scale, self.pen(colour, 1));
        plot.draw_series(dashes).map(drop)
    }

    pub fn marker(&self, plot: &Plot<B>, at: (f64, f64), look: Look) -> Drawn<B> {
        plot.plotting_area().draw(&(EmptyElement::at(at) + self.shape((0, 0), look)))
    }

    /// Text that starts a little to the right of `at`.
    pub fn note(&self, plot: &Plot<B>, at: (f64, f64), text: &str) -> Drawn<B> {
        let text = Text::new(label(text), (5 * self.scale as i32, 0), self.running_text(14));
        plot.plotting_area().draw(&(EmptyElement::at(at) + text))
    }

    /// It takes two lines at most, and ends in an ellipsis if that is too few.
    fn legend(&self, entries: &[(Look, &str)]) -> Drawn<B> {
        let [left, indent, gap, line] = [84, 12, 28, 20].map(|length| length * self.scale as i32);
        let (style, width) = (self.running_text(16), self.area.dim_in_pixel().0 as i32);
        let (mut x, mut y) = (left, line / 2);
        for &(look, name) in entries {
            let name = label(name);
            let length = indent + self.area.estimate_text_size(&name, &style)?.0 as i32 + gap;
            if x + length > width && y > line {
                return self.area.draw_text("…", &style, (x - indent, y));
            } else if x + length > width {
                (x, y) = (left, y + line);
            }
            self.area.draw(&self.shape((x, y), look))?;
            self.area.draw_text(&name, &style, (x + indent, y))?;
            x += length;
        }
        Ok(())
    }

    fn shape(&self, (x, y): (i32, i32), look: Look) -> Polygon<(i32, i32)> {
        let scale = self.scale as i32;
        let corners = look.marker.iter().map(|(dx, dy)| (x + dx * scale, y + dy * scale));
        Polygon::new(corners.collect::<Vec<_>>(), look.colour)
    }

    fn pen(&self, colour: impl Color, width: u32) -> ShapeStyle {
        colour.stroke_width(width * self.scale)
    }

    fn text(&self, size: u32) -> TextStyle<'static> {
        (FONT, size * self.scale).into_font().color(&INK)
    }

    fn running_text(&self, size: u32) -> TextStyle<'static> {
        self.text(size).pos(Pos::new(HPos::Left, VPos::Center))
    }
}

impl Look {
    pub fn of_series(number: usize) -> Look {
        Look { colour: COLOURS[number % COLOURS.len()], marker: MARKERS[number % MARKERS.len()] }
    }

    /// With a square, to stand for an area.
    pub const fn filled(colour: RGBColor) -> Look {
        Look { colour, marker: MARKERS[1] }
    }
}

/// A user's text on one short line. The SVG back end escapes markup, but not the characters that XML forbids.
pub fn label(text: &str) -> String {
    let shown =
        text.chars().map(|c| if c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}') { ' ' } else { c });
    match text.chars().count() > MOST_CHARACTERS {
        true => shown.take(MOST_CHARACTERS - 1).chain(['…']).collect(),
        false => shown.collect(),
    }
}
