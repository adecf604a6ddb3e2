//! A rate that changes during a stage: a ramp, bursts or a series.

use super::fields::Fields;
use crate::error::{Error, Result};

pub const KEYS: [&str; 3] = ["end_rate", "burst", "rates"];
/// Keeps a request that is due between two pieces out of the earlier one.
const ROUNDING: f64 = 1e-6;
const MAX_BURSTS: f64 = 100_000.0;

#[derive(Clone, Debug)]
pub struct Curve {
    pieces: Vec<Piece>,
    pub is_poisson: bool,
}

/// The rate goes evenly from one value to the other.
#[derive(Clone, Copy, Debug)]
struct Piece {
    seconds: f64,
    from: f64,
    to: f64,
}

impl Piece {
    fn level(seconds: f64, rate: f64) -> Self {
        Self { seconds, from: rate, to: rate }
    }

    fn requests(self) -> f64 {
        self.seconds * (self.from + self.to) / 2.0
    }
}

impl Curve {
    /// None for a stage with one rate.
    pub fn of(stage: &Fields, is_poisson: bool) -> Result<Option<Self>> {
        let Some(shape) = KEYS.into_iter().find(|key| stage.get(key).is_some()) else { return Ok(None) };
        let mut others = KEYS.into_iter().chain(["num_requests"]).chain((shape == "rates").then_some("rate"));
        if let Some(other) = others.find(|key| *key != shape && stage.get(key).is_some()) {
            return Err(Error::input(format!("`{}` does not go with `{shape}`", stage.name(other))));
        }
        let rate = |fields: &Fields, key| fields.number(key, 0.0..=1e6)?.ok_or_else(|| fields.missing(key));
        let seconds = |fields: &Fields, key| {
            fields.positive_duration(key)?.map(|time| time.as_secs_f64()).ok_or_else(|| fields.missing(key))
        };
        let whole = seconds(stage, "duration")?;
        let pieces = match shape {
            "end_rate" => vec![Piece { seconds: whole, from: rate(stage, "rate")?, to: rate(stage, shape)? }],
            "rates" => {
                let rates = stage.numbers(shape, 0.0..=1e6)?;
                rates.iter().map(|rate| Piece::level(whole / rates.len() as f64, *rate)).collect()
            }
            _ => {
                let burst = stage.section(shape).keys(&["rate", "every", "duration"], &[])?;
                let (every, length) = (seconds(&burst, "every")?, seconds(&burst, "duration")?);
                if length > every || every - length >= whole || whole / every > MAX_BURSTS {
                    return Err(Error::input(format!("`{}` does not fit", stage.name(shape))).hint(format!(
                        "a burst ends each period of `every`, and a stage may have from 1 to {MAX_BURSTS} of them"
                    )));
                }
                let period = [
                    Piece::level(every - length, rate(stage, "rate")?),
                    Piece::level(length, rate(&burst, "rate")?),
                ];
                let cut = period.into_iter().cycle().scan(whole, |left, piece| {
                    let seconds = piece.seconds.min(Some(*left).filter(|left| *left > 0.0)?);
                    *left -= seconds;
                    Some(Piece { seconds, ..piece })
                });
                cut.collect()
            }
        };
        let curve = Self { pieces, is_poisson };
        if curve.requests() < 0.5 {
            return Err(Error::input(format!("with this `{}` the stage has no request", stage.name(shape))));
        }
        Ok(Some(curve))
    }

    pub fn seconds(&self) -> f64 {
        self.pieces.iter().map(|piece| piece.seconds).sum()
    }

    pub fn requests(&self) -> f64 {
        self.pieces.iter().map(|piece| piece.requests()).sum()
    }

    /// Takes times at the mean rate, in order, to those by which as many requests are due on the curve.
    pub fn warp(&self) -> impl FnMut(f64) -> f64 {
        let mean = self.requests() / self.seconds();
        let (mut pieces, mut start, mut before) = (self.pieces.as_slice(), 0.0, 0.0);
        move |time| {
            while let [piece, rest @ ..] = pieces
                && !rest.is_empty()
                && before + piece.requests() <= time * mean + ROUNDING
            {
                (pieces, start, before) = (rest, start + piece.seconds, before + piece.requests());
            }
            let (Piece { seconds, from, to }, due) = (pieces[0], (time * mean - before).max(0.0));
            let reached = (from * from + 2.0 * due * (to - from) / seconds).max(0.0).sqrt();
            start + if from + reached > 0.0 { 2.0 * due / (from + reached) } else { 0.0 }
        }
    }
}
