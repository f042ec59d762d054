//! `--rank`: which of a parallel program's ranks to show, or how to join them.

use std::collections::BTreeSet;
use std::str::FromStr;

use crate::io::{Advice, Error, Log, Message, Position, Result};
use crate::profile::Weight;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rank {
    One(u64),
    Sum,
    Mean,
    Max,
}

impl FromStr for Rank {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Rank, Self::Err> {
        match text {
            "sum" => Ok(Rank::Sum),
            "mean" => Ok(Rank::Mean),
            "max" => Ok(Rank::Max),
            _ => text.parse().map(Rank::One).map_err(|_| "expected a rank's number, sum, mean or max"),
        }
    }
}

/// The choice of `--rank`, checked against the ranks of one input.
#[derive(Clone, Copy)]
pub struct RankChoice {
    rank: Rank,
    count: u64,
}

impl RankChoice {
    pub(super) fn new(wanted: Option<Rank>, ranks: &BTreeSet<u64>, log: &mut Log) -> Result<RankChoice> {
        let first = ranks.first().unwrap_or(&0);
        let last = ranks.last().unwrap_or(&0);
        let count = ranks.len();
        let choices = if first == last { first.to_string() } else { format!("{first} to {last}") };
        match wanted {
            Some(Rank::One(rank)) if !ranks.contains(&rank) => {
                return Err(Error::failed(format!("there is no rank {rank}; this profile has {choices}")));
            }
            Some(Rank::Max) if count > 1 => {
                log.note(Advice::LargestOfRanks);
            }
            None if count > 1 => {
                let note = Message::from(format!("this is rank {first} of {count}"));
                log.note_at(Position::Whole, note.advise(Advice::PickRank(choices)));
            }
            _ => {}
        }
        Ok(RankChoice { rank: wanted.unwrap_or(Rank::One(*first)), count: count as u64 })
    }

    /// Returns the weights that count for one stack, each with its rank. A mean or a maximum belongs to no single rank.
    pub fn apply(self, by_rank: &[(u64, Weight)]) -> Result<Vec<(Option<u64>, Weight)>> {
        let mut weights = by_rank.iter().map(|&(_, weight)| weight);
        let each = by_rank.iter().map(|&(rank, weight)| (Some(rank), weight));
        Ok(match self.rank {
            Rank::One(wanted) => each.filter(|&(rank, _)| rank == Some(wanted)).collect(),
            Rank::Sum => each.collect(),
            Rank::Max => vec![(None, weights.max().unwrap_or_default())],
            Rank::Mean => {
                let sum = weights.try_fold(Weight::ZERO, Weight::checked_add)?;
                vec![(None, sum.times_ratio(Weight::ONE, self.count.into())?)]
            }
        })
    }
}
