//! `--rank-per-file`, which finds each file's rank in its path.

use regex::Regex;

/// Returns the rank of each path. It is the number after `rank`, or else the last number in which the paths differ.
/// Returns `None` if there is neither.
pub fn ranks_of(paths: &[String]) -> Option<Vec<u64>> {
    let after_word = Regex::new(r"(?i-u)rank[._-]?([0-9]+)").ok()?;
    let named = paths.iter().map(|path| after_word.captures_iter(path).last()?[1].parse().ok());
    named.collect::<Option<_>>().or_else(|| last_differing_numbers(paths))
}

fn last_differing_numbers(paths: &[String]) -> Option<Vec<u64>> {
    let last_first = |path: &String| {
        Vec::from_iter(
            path.rsplit(|letter: char| !letter.is_ascii_digit()).filter_map(|digits| digits.parse::<u64>().ok()),
        )
    };
    let numbers = Vec::from_iter(paths.iter().map(last_first));
    let columns = (0..).map_while(|from_end| numbers.iter().map(|of_path| of_path.get(from_end).copied()).collect());
    columns.take(numbers.first()?.len()).find(|column: &Vec<u64>| column.iter().any(|&number| number != column[0]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rank_follows_its_word_or_is_the_last_number_that_differs() {
        let ranks = |paths: &[&str]| ranks_of(&Vec::from_iter(paths.iter().map(|path| path.to_string())));
        assert_eq!(ranks(&["out/rank.03/try1.log", "out/rank_12/try2.log"]), Some(vec![3, 12]));
        assert_eq!(ranks(&["node1/job88-0.v2.gz", "node2/job88-10.v2.gz"]), Some(vec![0, 10]));
        assert_eq!(ranks(&["rank7.txt"]), Some(vec![7]));
        assert_eq!(ranks(&["a1.txt", "b1.txt"]), None);
        assert_eq!(ranks(&["a1.txt", "b.txt"]), None);
    }
}
