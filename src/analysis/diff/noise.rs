//! How far a change may be off: by the spread between runs, or by the chance in sampling.

/// A change of fewer standard errors than this is noise.
const STANDARD_ERRORS: f64 = 3.0;
/// With few runs the spread is itself a rough guess. These are Student's 99th percentiles, by degrees of freedom.
const WITH_FEW_RUNS: [f64; 6] = [31.821, 6.965, 4.541, 3.747, 3.365, 3.143];

/// A change, give or take its margin.
#[derive(Clone, Copy)]
pub struct Estimate {
    pub change: f64,
    /// `None` where nothing is known of the noise.
    pub margin: Option<f64>,
}

impl Estimate {
    /// By Welch's method. A side with one run is taken to spread as the other does.
    pub fn of_runs(before: &[f64], after: &[f64]) -> Estimate {
        let change = mean(after) - mean(before);
        let (variance, freedom) = match [before, after].map(|runs| (variance(runs), runs.len() as f64)) {
            [(None, _), (None, _)] => return Estimate { change, margin: None },
            [(Some(variance), runs), (None, _)] | [(None, _), (Some(variance), runs)] => {
                (variance + variance / runs, runs - 1.0)
            }
            [(Some(before), m), (Some(after), n)] => {
                let a = before / m;
                let b = after / n;
                (a + b, (a + b).powi(2) / (a * a / (m - 1.0) + b * b / (n - 1.0)))
            }
        };
        let errors = WITH_FEW_RUNS.get((freedom.round() as usize).saturating_sub(1)).unwrap_or(&STANDARD_ERRORS);
        Estimate { change, margin: Some(errors * variance.sqrt()) }
    }

    /// Each side is a mean weight, and the number of samples in all its runs. That number varies by its square root.
    pub fn of_samples(before: (f64, f64), after: (f64, f64)) -> Estimate {
        let variance = |(weight, samples): (f64, f64)| if samples > 0.0 { weight * weight / samples } else { 0.0 };
        Estimate {
            change: after.0 - before.0,
            margin: Some(STANDARD_ERRORS * (variance(before) + variance(after)).sqrt()),
        }
    }

    /// A few runs may agree by chance more closely than sampling allows.
    pub fn at_least_as_wide_as(self, other: Option<Estimate>) -> Estimate {
        let margins = self.margin.into_iter().chain(other.and_then(|other| other.margin));
        Estimate { margin: margins.reduce(f64::max), ..self }
    }

    /// The least that it has grown by.
    pub fn low(self) -> f64 {
        self.change - self.margin.unwrap_or(0.0)
    }

    pub fn high(self) -> f64 {
        self.change + self.margin.unwrap_or(0.0)
    }

    pub fn is_noise(self) -> bool {
        self.low() <= 0.0 && 0.0 <= self.high()
    }
}

fn mean(runs: &[f64]) -> f64 {
    // Counted from the first, so that runs which are all the same have exactly that mean.
    runs[0] + runs.iter().map(|run| run - runs[0]).sum::<f64>() / runs.len() as f64
}

fn variance(runs: &[f64]) -> Option<f64> {
    let mean = mean(runs);
    (runs.len() > 1).then(|| runs.iter().map(|run| (run - mean).powi(2)).sum::<f64>() / (runs.len() - 1) as f64)
}

/// A pooled two-proportion test. Each side is a share, and the number of samples that it is a share of.
pub fn are_alike((p1, n1): (f64, f64), (p2, n2): (f64, f64)) -> bool {
    let pooled = (p1 * n1 + p2 * n2) / (n1 + n2);
    let standard_error = (pooled * (1.0 - pooled) * (1.0 / n1 + 1.0 / n2)).sqrt();
    p1 == p2 || (p2 - p1).abs() < STANDARD_ERRORS * standard_error
}
