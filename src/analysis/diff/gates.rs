//! The checks that fail a build. Each gives what tripped it, the worst first.

use super::noise::Estimate;
use super::runs::{Amount, Sides};
use super::{Diff, totals, weight_growth};
use crate::io::Result;
use crate::io::limits::TREE_NODES;
use crate::profile::{Id, Profile, Weight};

/// A function is named if this much of the bound is its own doing, and not that of a callee that tripped too.
const OWN_PART: f64 = 0.25;

/// By how many percent the whole grew, if that is more than `percent`. Between runs, it must be so beyond noise.
pub fn whole_grown_beyond(profile: &Profile, sides: &Sides, percent: Weight) -> Option<f64> {
    let mut least = weight_growth(profile);
    if sides.has_spread() {
        least = 100.0 * sides.weight_change(&sides.wholes(profile)).low() / totals(profile)[0].to_f64();
    }
    (least > percent.to_f64()).then(|| weight_growth(profile))
}

impl Diff<'_> {
    /// The functions whose total share grew by more than `points`, beyond noise, and by how much.
    pub fn shares_grown_beyond(&self, points: Weight) -> Vec<(&[u8], f64)> {
        let real = self.changes.iter().filter(|change| !change.is_total_share_noise);
        let mut grown: Vec<_> = real.map(|change| (self.name(change), self.points(change.total))).collect();
        grown.retain(|&(_, growth)| growth > points.to_f64());
        grown.sort_by(|a, b| b.1.total_cmp(&a.1));
        grown
    }

    /// The innermost functions whose total weight grew by more than `percent` of the earlier whole, beyond noise,
    /// and by how many percent of it.
    pub fn weights_grown_beyond(&self, percent: Weight) -> Result<Vec<(&[u8], f64)>> {
        let one_percent = totals(self.profile)[0].to_f64() / 100.0;
        let bound = percent.to_f64() * one_percent * (1.0 + 1e-12);
        let tripped = Vec::from_iter(self.changes.iter().filter(|change| change.total_weight.low() > bound));
        let mut places = vec![None; self.functions.len()];
        tripped.iter().zip(0..).for_each(|(change, place)| places[change.id.index()] = Some(place));
        let mut own = Vec::from_iter(tripped.iter().zip(self.growth_where_innermost(&places, tripped.len())?));
        own.sort_by(|a, b| b.1.low().total_cmp(&a.1.low()));
        let named = own
            .iter()
            .enumerate()
            .filter(|(rank, (_, own))| *rank == 0 || own.low() > 0.0 && own.change > OWN_PART * bound);
        let mut grown =
            Vec::from_iter(named.map(|(_, (change, _))| (self.name(change), change.total_weight.change / one_percent)));
        grown.sort_by(|a, b| b.1.total_cmp(&a.1));
        Ok(grown)
    }

    /// For each of `count` functions, whose `places` are by id: the growth of the stacks in which it is the innermost.
    fn growth_where_innermost(&self, places: &[Option<u32>], count: usize) -> Result<Vec<Estimate>> {
        let Profile { tree, weights, .. } = self.profile;
        let mut innermost = TREE_NODES.filled(tree.len(), None)?;
        for node in tree.nodes() {
            innermost[node.index()] = places[self.functions.of(node).index()].or(innermost[tree.parent(node).index()]);
        }
        let mut amounts = vec![vec![Amount::default(); self.sides.runs().count()]; count];
        for (index, run) in self.sides.runs().enumerate() {
            for (row, tally) in weights.tallies(run.column) {
                let Some(place) = innermost[weights.node(row).index()] else { continue };
                let Amount { weight, samples } = run.amount(tally);
                let sum = &mut amounts[place as usize][index];
                *sum = Amount { weight: sum.weight + weight, samples: sum.samples + samples };
            }
        }
        Ok(amounts.iter().map(|amounts| self.sides.weight_change(amounts)).collect())
    }
}
