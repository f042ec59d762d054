//! Class histograms, tracemalloc's snapshots, and listings of what grew.

use serde_json::json;

use crate::support::{fixture, json, ok, run, says};

const SNAPSHOTS: &str = "$F/tracemalloc/more/early.snapshot $F/tracemalloc/late.snapshot";

#[test]
fn only_the_last_histogram_counts_and_a_cut_one_is_noted() {
    let histogram = |count: u64| {
        let row = |number, name| format!("{number:4}: {count:10} {:10}  {name}\n", 16 * count);
        let rows =
            row(1, "[[Ldb.Row; (db@1)") + &row(2, "db.Log$$Lambda$1/0x0008") + &row(3, "db.Log$$Lambda$2/0x0009");
        format!(
            " num     #instances         #bytes  class name (module)\n-----\n{rows}Total {} {}\n",
            3 * count,
            48 * count
        )
    };
    let both = histogram(1) + &histogram(5);
    let run = says("stackcollapse --modules --metric inuse_objects", &both, 0, "only the last counts");
    assert_eq!(run.out, "db.Log$$Lambda 10\ndb@1`db.Row[][] 5\n");
    assert_eq!(says("sed -n 1,3p | stackcollapse", &both, 0, "cut off").out, "db.Row[][] 16\n");
    assert_eq!(
        says("sed -n 3,6p | stackcollapse", &both, 0, "inuse_objects").out,
        "db.Log$$Lambda 32\ndb.Row[][] 16\n"
    );
    says("grep -v Row | stackcollapse", &both, 0, "the rows add up to 160 bytes, and the total is 240");
}

#[test]
fn another_pickle_is_refused_and_nothing_in_it_is_run() {
    let calls_a_shell = b"\x80\x04\x8c\x02os\x8c\x06system\x93\x8c\x09touch ran\x85R.";
    for pickle in [&calls_a_shell[..], b"\x80\x02}q\0.", b"(dp0\n.", b"\x80\x05K\x01."] {
        says("stackcollapse; status=$?; test -e ran || exit $status", pickle, 1, "a pickle, but no snapshot");
    }
}

#[test]
fn a_damaged_snapshot_gets_a_message_or_a_result() {
    let snapshot = fixture("tracemalloc/late.snapshot");
    for seed in 0..150 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut damaged = snapshot.clone();
        damaged[random.usize(2..snapshot.len())] = random.choice(*b"(tej\x85\x86\x8a\x93\xffXb.").unwrap();
        let run = run("stackcollapse", damaged);
        assert!(run.status == 0 || run.status == 1 && run.err.contains("stdin"), "{run:?}");
    }
}

#[test]
fn an_exported_snapshot_keeps_its_frames() {
    let exported = ok("fold-export --to pprof | stackcollapse --lines", fixture("tracemalloc/late.snapshot"));
    assert_eq!(exported.as_bytes(), fixture("tracemalloc/late.folded"));
}

#[test]
fn a_listing_sets_each_line_beside_its_earlier_weight() {
    let command = format!("fold-diff --list cache --source $F/tracemalloc/source {SNAPSHOTS}");
    let listing = &json(&format!("{command} --to json"), "")["listings"][0];
    let line = listing["lines"].as_array().unwrap().iter().find(|line| line["line"] == 8).unwrap();
    assert_eq!(line["self"], json!([10_330, 30_990]));
    assert!(line["text"].as_str().unwrap().contains("bytes(1000)"));
    let table = ok(&command, "");
    assert!(regex::Regex::new(r"10\.1 KiB +30\.3 KiB +\+20\.2 KiB +8 ").unwrap().is_match(&table), "{table}");
    says(&format!("{command} --to folded"), "", 2, "--list");
}

#[test]
fn listings_go_by_growth_and_see_through_a_moved_folder() {
    let write = "printf '%s\\n' 'f (/a/x.c:1) 50' 'g (/a/x.c:5) 1' 'h (/a/x.c:9) 2' > a; printf '%s\\n' 'f (/b/x.c:1) 51' 'g (/b/x.c:6) 9' > b";
    let report = json(&format!("{write}; fold-diff --list . --to json a b"), "");
    let rows = report["listings"].as_array().unwrap().iter().map(|listing| json!([listing["name"], listing["total"]]));
    assert_eq!(Vec::from_iter(rows), [json!(["g", [1, 9]]), json!(["f", [50, 51]]), json!(["h", [2, 0]])]);
}
