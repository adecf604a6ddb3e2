//! Lines and marks on two axes, as inline SVG.

use maud::{Markup, PreEscaped, html};
use plotters::coord::ranged1d::{AsRangedCoord, ValueFormatter};
use plotters::prelude::*;
use plotters::series::DashedLineSeries;

use super::page::number;
use crate::error::{Context, Kind, Result};

pub const BLUE: RGBColor = RGBColor(0x3b, 0x82, 0xf6);
pub const GREEN: RGBColor = RGBColor(0x10, 0xa3, 0x7f);
pub const AMBER: RGBColor = RGBColor(0xe0, 0x91, 0x1b);
pub const RED: RGBColor = RGBColor(0xe5, 0x48, 0x4d);
pub const GREY: RGBColor = RGBColor(0x8b, 0x96, 0xa8);
const VIOLET: RGBColor = RGBColor(0x9b, 0x6b, 0xf2);
const PINK: RGBColor = RGBColor(0xe0, 0x60, 0xb0);
const CYAN: RGBColor = RGBColor(0x22, 0xb8, 0xd6);
/// Of a band. style.css swaps it for the theme's.
pub const PALE: RGBColor = RGBColor(0xc4, 0xcf, 0xe0);
pub const PALETTE: [RGBColor; 8] = [BLUE, GREEN, AMBER, VIOLET, PINK, CYAN, GREY, RED];
/// style.css swaps this colour for the theme's.
const GRID: RGBColor = RGBColor(0xdd, 0xdd, 0xdd);
const SIZE: (u32, u32) = (360, 240);
const WIDE: (u32, u32) = (560, 200);
/// Values further apart than this many times would leave the lower ones in a heap.
const WIDEST_LINEAR: f64 = 20.0;
/// A limit that is further out than this many times the data would squeeze those into a corner.
const FURTHEST_RULE: f64 = 4.0;

type Drawn = Result<(), DrawingAreaErrorKind<std::io::Error>>;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Scale {
    #[default]
    FromZero,
    Percent,
    LogIfWide,
    /// Around the values, so that a step of a few percent shows.
    Close,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    Line,
    Dots,
    JoinedDots,
    Crosses,
    /// Broad and pale, to lie under other marks.
    Band,
    /// A dashed line across the chart, at its one point's height or at its place on the other axis.
    Level,
    Mark,
}

pub struct Series {
    pub name: String,
    pub colour: RGBColor,
    pub shape: Shape,
    pub points: Vec<(f64, f64)>,
}

#[derive(Default)]
pub struct Chart<'a> {
    pub title: String,
    pub x: &'a str,
    pub y: &'a str,
    pub scale: Scale,
    pub series: Vec<Series>,
    /// One that would cover an earlier one is left out.
    pub labels: Vec<((f64, f64), String)>,
    /// Makes it a timeline: wide, and as long as those that it is read beside.
    pub seconds: Option<f64>,
}

impl Series {
    pub fn new(name: impl Into<String>, colour: RGBColor, shape: Shape, points: Vec<(f64, f64)>) -> Self {
        Self { name: name.into(), colour, shape, points }
    }

    pub fn rule(name: impl Into<String>, colour: RGBColor, shape: Shape, at: f64) -> Self {
        Self::new(name, colour, shape, vec![(at, at)])
    }
}

/// Those that have more than one dot to show.
pub fn figures<'a>(charts: impl IntoIterator<Item = Chart<'a>>) -> Result<Vec<Markup>> {
    let mut figures = Vec::new();
    for mut chart in charts {
        let (x_end, y_end) = (chart.end(Shape::Mark, false), chart.end(Shape::Level, false));
        chart.series.retain(|series| match (series.shape, series.points.first()) {
            (Shape::Mark, Some((at, _))) => *at <= x_end * FURTHEST_RULE,
            (Shape::Level, Some((at, _))) => *at <= y_end * FURTHEST_RULE,
            (_, first) => first.is_some(),
        });
        let first = chart.points().next();
        if chart.points().any(|point| Some(point) != first) {
            figures.push(chart.figure()?);
        }
    }
    Ok(figures)
}

impl Chart<'_> {
    fn figure(&self) -> Result<Markup> {
        let mut svg = String::new();
        let highest = self.end(Shape::Level, true);
        let lowest = self.points().map(|point| point.1).fold(highest, f64::min);
        match self.scale {
            Scale::Percent => self.draw(&mut svg, 0.0..100.0, self.y),
            Scale::Close if lowest > 0.0 => self.draw(&mut svg, lowest * 0.9..highest, self.y),
            Scale::LogIfWide if lowest >= 1e-3 && highest > lowest * WIDEST_LINEAR => {
                let range = lowest / 1.5..highest * 1.2;
                let steps: &[f64] = if highest > lowest * 1e3 { &[1.0] } else { &[1.0, 2.0, 5.0] };
                let ticks =
                    (-3..16).flat_map(|power| steps.iter().map(move |step| step * 10_f64.powi(power)));
                let ticks = ticks.filter(|tick| range.contains(tick)).collect();
                self.draw(
                    &mut svg,
                    range.log_scale().with_key_points(ticks),
                    &format!("{}, log scale", self.y),
                )
            }
            _ => self.draw(&mut svg, 0.0..highest, self.y),
        }
        .context(Kind::Failed, format_args!("cannot draw {}", self.title))?;
        Ok(html! {
            figure.wide[self.seconds.is_some()] {
                figcaption { (self.title) }
                // plotters escapes the text that it draws.
                div role="img" aria-label={ (self.title) ": " (self.y) " against " (self.x) } { (PreEscaped(svg)) }
                ul.legend {
                    @for Series { name, colour: RGBColor(r, g, b), shape, .. } in &self.series {
                        @let sign = match shape { Shape::Line => "━", Shape::Band => "▬", Shape::Crosses => "✕", Shape::Level => "╍", Shape::Mark => "╏", _ => "●" };
                        li { span style=(format!("color:rgb({r},{g},{b})")) { (sign) } " " (name) }
                    }
                }
            }
        })
    }

    fn points(&self) -> impl Iterator<Item = &(f64, f64)> {
        let data = self.series.iter().filter(|series| !matches!(series.shape, Shape::Level | Shape::Mark));
        data.flat_map(|series| &series.points)
    }

    /// Of the axis that this kind of rule crosses.
    fn end(&self, rule: Shape, with_rules: bool) -> f64 {
        let rules = self
            .series
            .iter()
            .filter(|series| with_rules && series.shape == rule)
            .flat_map(|series| &series.points);
        let most = self
            .points()
            .chain(rules)
            .map(|(x, y)| if rule == Shape::Mark { *x } else { *y })
            .fold(0.0, f64::max);
        if most > 0.0 { most.clamp(1e-3, 1e15) * 1.1 } else { 1.0 }
    }

    fn draw<Y>(&self, svg: &mut String, y: Y, y_name: &str) -> Drawn
    where
        Y: AsRangedCoord<Value = f64, CoordDescType: ValueFormatter<f64>>,
    {
        let area = SVGBackend::with_string(svg, if self.seconds.is_some() { WIDE } else { SIZE })
            .into_drawing_area();
        let x_end = self.seconds.unwrap_or_else(|| self.end(Shape::Mark, true));
        let mut plot = ChartBuilder::on(&area)
            .margin_top(8)
            .margin_right(14)
            .x_label_area_size(40)
            .y_label_area_size(56)
            .build_cartesian_2d(0.0..x_end, y)?;
        let font = ("sans-serif", 14);
        plot.configure_mesh()
            .max_light_lines(0)
            .light_line_style(TRANSPARENT)
            .bold_line_style(GRID)
            .axis_style(GRID)
            .x_labels(7)
            .y_labels(7)
            .x_label_formatter(&tick)
            .y_label_formatter(&tick)
            .label_style(font)
            .x_desc(self.x)
            .y_desc(y_name)
            .draw()?;
        for Series { colour, shape, points, .. } in &self.series {
            let (each, stroke) = (points.iter().copied(), colour.stroke_width(2));
            let (line, dot) = match shape {
                Shape::Line => (Some(stroke), (points.len() == 1).then(|| (4, colour.filled()))),
                Shape::Dots => (None, Some((3, colour.filled()))),
                Shape::JoinedDots => (Some(colour.stroke_width(1)), Some((3, colour.filled()))),
                Shape::Band => (Some(colour.stroke_width(5)), Some((7, colour.filled()))),
                Shape::Level | Shape::Mark => {
                    let (at, ys) = (points[0].0, plot.y_range());
                    let ends = if *shape == Shape::Level {
                        [(0.0, at), (x_end, at)]
                    } else {
                        [(at, ys.start), (at, ys.end)]
                    };
                    plot.draw_series(DashedLineSeries::new(ends, 5, 4, colour.stroke_width(1)))?;
                    continue;
                }
                Shape::Crosses => {
                    plot.draw_series(each.map(|at| Cross::new(at, 4, stroke)))?;
                    continue;
                }
            };
            if let Some(style) = line {
                plot.draw_series(LineSeries::new(each.clone(), style))?;
            }
            if let Some((size, style)) = dot {
                plot.draw_series(each.map(|at| Circle::new(at, size, style)))?;
            }
        }
        let mut taken: Vec<(i32, i32)> = Vec::new();
        for (at, label) in &self.labels {
            let (x, y) = plot.backend_coord(at);
            if taken.iter().all(|other| (other.0 - x).abs() > 24 || (other.1 - y).abs() > 12) {
                area.draw(&Text::new(label.as_str(), (x + 7, y + 4), font))?;
                taken.push((x, y));
            }
        }
        area.present()
    }
}

fn tick(value: &f64) -> String {
    let (scaled, unit) = match *value {
        1e6.. => (value / 1e6, "M"),
        1e4.. => (value / 1e3, "k"),
        100.0.. => return number(*value),
        _ => (*value, ""),
    };
    format!("{}{unit}", crate::summary::rounded(scaled))
}
