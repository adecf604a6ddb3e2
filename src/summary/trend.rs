//! Whether a latency rose over a stage, as it does while a queue grows.

/// So many standard errors come off a slope, so that scatter is not taken for a rise.
const DOUBT: f64 = 3.0;

/// A least-squares line, kept as running means and sums of products about them.
#[derive(Default)]
pub struct Trend {
    count: f64,
    mean_x: f64,
    mean_y: f64,
    xx: f64,
    xy: f64,
    yy: f64,
}

impl Trend {
    pub fn add(&mut self, x: f64, y: f64) {
        let (dx, dy) = (x - self.mean_x, y - self.mean_y);
        self.count += 1.0;
        self.mean_x += dx / self.count;
        self.mean_y += dy / self.count;
        self.xx += dx * (x - self.mean_x);
        self.xy += dx * (y - self.mean_y);
        self.yy += dy * (y - self.mean_y);
    }

    /// The least slope that the points make sure of, or 0.
    pub fn sure_rise(&self) -> Option<f64> {
        (self.count > 2.0 && self.xx > 0.0).then(|| {
            let slope = self.xy / self.xx;
            let variance = (self.yy - slope * self.xy).max(0.0) / (self.count - 2.0) / self.xx;
            (slope - DOUBT * variance.sqrt()).max(0.0)
        })
    }
}
