//! What changed between two profiles, function by function, and whether that is more than sampling noise.

use std::cmp::Reverse;

use ethnum::I256;

use super::functions::{Figures, FunctionId, Functions};
use crate::io::Result;
use crate::profile::{ColumnId, Id, Profile, Tally, Weight};

/// A change of fewer standard errors than this is noise.
const SIGNIFICANT_Z: f64 = 3.0;

/// How the number of samples behind one side's weights is known.
#[derive(Clone, Copy)]
pub enum Sampling {
    Counted,
    /// Each sample weighs this.
    Even(Weight),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Status {
    New,
    Gone,
    Noise,
    Changed,
}

pub struct Change {
    id: FunctionId,
    pub before: Figures,
    pub after: Figures,
    /// The changes of share, times both sides' totals, which keeps them exact.
    pub own: I256,
    pub total: I256,
    pub is_noise: bool,
}

pub struct Diff<'a> {
    pub profile: &'a Profile,
    functions: Functions<'a>,
    /// From the most grown to the most shrunk.
    pub changes: Vec<Change>,
    pub is_tested: bool,
}

impl<'a> Diff<'a> {
    /// `sampling` is for before and after; without it, no change is tested for noise.
    pub fn new(profile: &'a Profile, sampling: Option<[Sampling; 2]>) -> Result<Diff<'a>> {
        let functions = Functions::new(profile, |frame| profile.tables.frames.name(frame).into())?;
        let before = functions.figures(ColumnId::BEFORE, |tally| tally.weight)?;
        let after = functions.figures(ColumnId::MAIN, |tally| tally.weight)?;
        let samples = match sampling {
            Some([before, after]) => Some([
                Samples::of(profile, &functions, ColumnId::BEFORE, before)?,
                Samples::of(profile, &functions, ColumnId::MAIN, after)?,
            ]),
            None => None,
        };
        let [whole_before, whole_after] = totals(profile);
        let growth =
            |before: Weight, after: Weight| after.wide() * whole_before.wide() - before.wide() * whole_after.wide();
        let change = |id: FunctionId| {
            let (before, after) = (before[id.index()], after[id.index()]);
            let (own, total) = (growth(before.own, after.own), growth(before.total, after.total));
            let is_noise = own == 0 && total == 0 || samples.as_ref().is_some_and(|samples| is_noise(samples, id));
            (!before.total.is_zero() || !after.total.is_zero()).then_some(Change {
                id,
                before,
                after,
                own,
                total,
                is_noise,
            })
        };
        let mut changes: Vec<Change> = functions.names.ids().filter_map(change).collect();
        changes.sort_unstable_by_key(|change| {
            let larger = if change.total.abs() > change.own.abs() { change.total } else { change.own };
            (Reverse(larger), Reverse(change.own), functions.names.get(change.id))
        });
        Ok(Diff { profile, functions, changes, is_tested: sampling.is_some() })
    }

    /// The functions whose total share grew by more than `points`, beyond noise, and by how much; the most first.
    pub fn grown_beyond(&self, points: Weight) -> Vec<(&[u8], f64)> {
        let real = self.changes.iter().filter(|change| !change.is_noise);
        let mut grown: Vec<_> = real.map(|change| (self.name(change), self.points(change.total))).collect();
        grown.retain(|&(_, growth)| growth > points.to_f64());
        grown.sort_by(|a, b| b.1.total_cmp(&a.1));
        grown
    }

    pub fn name(&self, change: &Change) -> &[u8] {
        self.functions.names.get(change.id)
    }

    pub fn points(&self, growth: I256) -> f64 {
        let [before, after] = totals(self.profile);
        percentage(growth, before.wide() * after.wide())
    }
}

/// The whole weight, before and after.
pub fn totals(profile: &Profile) -> [Weight; 2] {
    [ColumnId::BEFORE, ColumnId::MAIN].map(|column| profile.weights.total(column).weight)
}

/// By how many percent the whole weight grew.
pub fn weight_growth(profile: &Profile) -> f64 {
    let [before, after] = totals(profile);
    percentage(after.wide() - before.wide(), before.wide())
}

/// To nine decimals, so that a change of exactly 10 is not above 10.
fn percentage(part: I256, whole: I256) -> f64 {
    // Adding zero turns -0 into 0.
    (part.as_f64() / whole.as_f64() * 1e11).round() / 1e9 + 0.0
}

impl Change {
    pub fn status(&self) -> Status {
        match (self.before.total.is_zero(), self.after.total.is_zero()) {
            (true, _) => Status::New,
            (_, true) => Status::Gone,
            _ if self.is_noise => Status::Noise,
            _ => Status::Changed,
        }
    }
}

/// One side's numbers of samples.
struct Samples {
    figures: Vec<Figures>,
    whole: Weight,
    /// What one sample counts for in those.
    each: f64,
}

impl Samples {
    fn of(profile: &Profile, functions: &Functions<'_>, column: ColumnId, sampling: Sampling) -> Result<Samples> {
        let measure = |tally: Tally| match sampling {
            Sampling::Counted => tally.samples.into(),
            Sampling::Even(_) => tally.weight,
        };
        let each = if let Sampling::Even(weight) = sampling { weight.to_f64() } else { 1.0 };
        Ok(Samples {
            figures: functions.figures(column, measure)?,
            whole: measure(profile.weights.total(column)),
            each,
        })
    }
}

/// A pooled two-proportion test, on the self share and on the total share.
fn is_noise([before, after]: &[Samples; 2], id: FunctionId) -> bool {
    let (n1, n2) = (before.whole.to_f64() / before.each, after.whole.to_f64() / after.each);
    let is_alike = |part: fn(Figures) -> Weight| {
        let [p1, p2] = [before, after].map(|side| part(side.figures[id.index()]).share_of(side.whole));
        let pooled = (p1 * n1 + p2 * n2) / (n1 + n2);
        let standard_error = (pooled * (1.0 - pooled) * (1.0 / n1 + 1.0 / n2)).sqrt();
        p1 == p2 || (p2 - p1).abs() < SIGNIFICANT_Z * standard_error
    };
    is_alike(|figures| figures.own) && is_alike(|figures| figures.total)
}
