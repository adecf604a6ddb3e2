//! Lines and marks on two axes that start at zero, as inline SVG.

use maud::{Markup, PreEscaped, html};
use plotters::prelude::*;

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
pub const PALETTE: [RGBColor; 8] = [BLUE, GREEN, AMBER, VIOLET, PINK, CYAN, GREY, RED];
/// style.css swaps this colour for the theme's.
const GRID: RGBColor = RGBColor(0xdd, 0xdd, 0xdd);
const SIZE: (u32, u32) = (360, 240);
const WIDE: (u32, u32) = (560, 200);

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    Line,
    Dots,
    JoinedDots,
    Crosses,
}

pub struct Series {
    pub name: String,
    pub colour: RGBColor,
    pub shape: Shape,
    pub points: Vec<(f64, f64)>,
}

#[derive(Default)]
pub struct Chart {
    pub title: String,
    pub x: &'static str,
    pub y: &'static str,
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
}

/// Those that have something to show.
pub fn figures(charts: impl IntoIterator<Item = Chart>) -> Result<Vec<Markup>> {
    let mut figures = Vec::new();
    for mut chart in charts {
        chart.series.retain(|series| !series.points.is_empty());
        if !chart.series.is_empty() {
            figures.push(chart.figure()?);
        }
    }
    Ok(figures)
}

impl Chart {
    fn figure(&self) -> Result<Markup> {
        let mut svg = String::new();
        self.draw(&mut svg).context(Kind::Failed, format_args!("cannot draw {}", self.title))?;
        Ok(html! {
            figure.wide[self.seconds.is_some()] {
                figcaption { (self.title) }
                // plotters escapes the text that it draws.
                div role="img" aria-label={ (self.title) ": " (self.y) " against " (self.x) } { (PreEscaped(svg)) }
                ul.legend {
                    @for Series { name, colour: RGBColor(r, g, b), shape, .. } in &self.series {
                        @let sign = match shape { Shape::Line => "━", Shape::Crosses => "✕", _ => "●" };
                        li { span style=(format!("color:rgb({r},{g},{b})")) { (sign) } " " (name) }
                    }
                }
            }
        })
    }

    fn end(&self, of: fn(&(f64, f64)) -> f64) -> f64 {
        let most = self.series.iter().flat_map(|series| &series.points).map(of).fold(0.0, f64::max);
        if most > 0.0 { most.clamp(1e-3, 1e15) * 1.1 } else { 1.0 }
    }

    fn draw(&self, svg: &mut String) -> Result<(), DrawingAreaErrorKind<std::io::Error>> {
        let area = SVGBackend::with_string(svg, if self.seconds.is_some() { WIDE } else { SIZE })
            .into_drawing_area();
        let x_end = self.seconds.unwrap_or_else(|| self.end(|point| point.0));
        let mut plot = ChartBuilder::on(&area)
            .margin_top(8)
            .margin_right(14)
            .x_label_area_size(40)
            .y_label_area_size(56)
            .build_cartesian_2d(0.0..x_end, 0.0..self.end(|point| point.1))?;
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
            .y_desc(self.y)
            .draw()?;
        for Series { colour, shape, points, .. } in &self.series {
            let (each, stroke) = (points.iter().copied(), colour.stroke_width(2));
            if matches!(shape, Shape::Line | Shape::JoinedDots) {
                plot.draw_series(LineSeries::new(each.clone(), stroke))?;
            }
            if *shape == Shape::Crosses {
                plot.draw_series(each.map(|at| Cross::new(at, 4, stroke)))?;
            } else if *shape != Shape::Line || points.len() == 1 {
                plot.draw_series(each.map(|at| Circle::new(at, 4, colour.filled())))?;
            }
        }
        let mut taken: Vec<(i32, i32)> = Vec::new();
        for (at, label) in &self.labels {
            let (x, y) = plot.backend_coord(at);
            if taken.iter().all(|other| (other.0 - x).abs() > 24 || (other.1 - y).abs() > 12) {
                area.draw(&Text::new(label.as_str(), (x + 6, y + 3), font))?;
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
    format!("{}{unit}", crate::load::rounded(scaled))
}
