//! `fold-diff`'s checks for CI, and what each says when it trips.

use clap::Args;

use crate::analysis::diff::{Diff, Identity, Measure, Sides, whole_grown_beyond};
use crate::analysis::functions::By;
use crate::io::text::{counted, excerpt_of_name};
use crate::io::{Log, Result};
use crate::profile::{Profile, Weight};

const MAX_NAMED: usize = 8;

#[derive(Args)]
pub struct Gates {
    /// Exit 3 if a function's total weight grew by more than P% of BEFORE's whole, beyond noise
    #[arg(long, value_name = "P%", value_parser = parse_percent)]
    fail_growth_above: Option<Weight>,

    /// Exit 3 if a function's total share grew by more than P points, beyond noise
    #[arg(long, value_name = "P", value_parser = parse_percent)]
    fail_share_above: Option<Weight>,

    /// Exit 3 if the whole weight grew by more than P%
    #[arg(long, value_name = "P%", value_parser = parse_percent)]
    fail_weight_above: Option<Weight>,
}

impl Gates {
    /// Whether any check goes function by function, and so also tests for noise.
    pub fn judge_functions(&self) -> bool {
        self.fail_growth_above.is_some() || self.fail_share_above.is_some()
    }

    /// A sentence for each check that trips.
    pub fn check(&self, profile: &Profile, sides: &Sides, by: Option<By>, log: &mut Log) -> Result<Vec<String>> {
        let mut tripped = Vec::new();
        let diff = |measure| {
            let functions = Identity::new(profile, by.unwrap_or(By::Function))?.functions_to_judge()?;
            Diff::new(profile, sides, functions, measure)
        };
        if let Some(most) = self.fail_growth_above {
            if !sides.has_spread() {
                log.note("one run a side cannot show how much runs differ; give five each to --before and --after");
            }
            let diff = diff(Measure::Weight)?;
            let grown = diff.weights_grown_beyond(most)?;
            tripped.extend(named(&grown, "%").map(|(count, names)| {
                format!("{count} grew by more than {most}% of the earlier whole, beyond noise: {names}")
            }));
        }
        if let Some(most) = self.fail_weight_above
            && let Some(growth) = whole_grown_beyond(profile, sides, most)
        {
            tripped.push(format!("the whole weight grew by {growth:.1}%, and --fail-weight-above allows {most}%"));
        }
        if let Some(most) = self.fail_share_above {
            let diff = diff(Measure::Share)?;
            let grown = named(&diff.shares_grown_beyond(most), "");
            tripped.extend(
                grown.map(|(count, names)| format!("the share of {count} grew by more than {most} points: {names}")),
            );
        }
        Ok(tripped)
    }
}

/// How many functions there are, and the first few with their growth. `None` if there are none.
fn named(grown: &[(&[u8], f64)], unit: &str) -> Option<(String, String)> {
    let names =
        grown.iter().take(MAX_NAMED).map(|(name, growth)| format!("{} {growth:+.1}{unit}", excerpt_of_name(name)));
    (!grown.is_empty()).then(|| (counted(grown.len(), "function"), Vec::from_iter(names).join(", ")))
}

fn parse_percent(text: &str) -> Result<Weight, &'static str> {
    text.strip_suffix('%').unwrap_or(text).parse()
}
