//! The limits are refused with their name, under 2 GB of address space; what is within them works.

use crate::support::{gzip, ok, says};

fn refused(line: &str, input: impl AsRef<[u8]>, limit: &str) {
    says(&format!("ulimit -v 2000000; {line}"), input, 1, limit);
}

#[test]
fn a_stream_that_inflates_without_end_is_refused() {
    let block = vec![b'a'; 16 << 20];
    for member in [gzip(&block), zstd::encode_all(&block[..], 1).unwrap()] {
        for tool in ["stackcollapse", "pstack-group"] {
            refused(&format!("cat > m; while cat m; do :; done | {tool}; exit ${{PIPESTATUS[1]}}"), &member, "256 MiB");
        }
    }
}

#[test]
fn an_endless_record_is_refused() {
    for (tool, start) in [
        ("trace-strip", r#"[{"name":""#),
        ("stackcollapse", r#"{"unknown":""#),
        ("stackcollapse", "a 1 1.0: cycles:\n\t1 "),
        ("stackcollapse", "<trace-query-result>\n<row a='"),
    ] {
        refused(&format!("(cat; tr '\\0' a < /dev/zero) | {tool}; exit ${{PIPESTATUS[1]}}"), start, "256 MiB");
    }
}

#[test]
fn an_endless_stack_is_refused() {
    for (tool, start, frame) in [
        ("stackcollapse", "a 1 1.0: cycles:\n", "\t1 f (/a)"),
        ("stackcollapse", "@[\n", "    f+1"),
        ("pstack-group", "TID 1:\n", "#1 0x1 f"),
    ] {
        refused(&format!("(cat; yes '{frame}') | {tool}; exit ${{PIPESTATUS[1]}}"), start, "1,000,000 frames");
    }
    refused("stackcollapse", "f;".repeat(1_000_001) + " 1\n", "1,000,000 frames");
}

#[test]
fn json_nests_to_1024_and_no_further() {
    let nested = |depth: usize| format!("[{{\"args\":{}{}}}]\n", "[".repeat(depth - 2), "]".repeat(depth - 2));
    assert_eq!(ok("trace-strip", nested(1024)), nested(1024));
    refused("trace-strip", nested(1025), "1,024");
    refused("trace-strip", format!("{{\"other\":{}", "[".repeat(1 << 20)), "1,024");
}

#[test]
fn a_stack_of_a_million_frames_goes_through_every_tool() {
    let stack = (0..1_000_000).map(|depth| format!("f{}", depth % 7)).collect::<Vec<_>>().join(";") + " 1\n";
    let reversed = (0..1_000_000).rev().map(|depth| format!("f{}", depth % 7)).collect::<Vec<_>>().join(";") + " 1\n";
    let top = (0..7).map(|name| format!("{}\t1\tf{name}\n", u8::from(name == 0))).collect::<String>();
    for (line, expected) in [
        ("fold-filter --reverse in", &*reversed),
        ("fold-top --peek . --to tsv in | tail -n +2", &top),
        ("fold-tree in | tail -n 1 | grep -o '\\[.*'", "[999999] f0\n"),
        ("fold-tree --to json in | grep -c '\"total\":1,'", "1000001\n"),
        ("fold-flame in | grep -c '<title>f'", "2000\n"),
        ("fold-diff in in | cut -d ' ' -f 1,3", &stack),
        ("fold-export --to pstats in | grep -ao 'f[0-6]' | sort -u | wc -l | tr -d ' '", "7\n"),
        ("fold-export --to speedscope in | stackcollapse", &stack),
        ("fold-export --to pprof in | stackcollapse", &stack),
        ("fold-info in | grep -c '100.0%.* f0$'", "1\n"),
    ] {
        // A small machine stack shows any recursion.
        assert!(ok(&format!("cat > in; ulimit -s 512; {line}"), &stack) == expected, "{line}");
    }
}

#[test]
fn each_table_has_a_limit_that_one_flag_moves() {
    let numbers = |line: &str| format!("seq 3000 | sed 's/.*/{line}/' > in");
    let begins = r#"(echo '['; seq 3000 | sed 's/.*/{"ph":"b","id":&},/') > in"#;
    for (make, tool, limit) in [
        (&*numbers("f& 1"), "stackcollapse", "500 distinct names"),
        ("seq 1000 3999 | sed 's/./&;/g; s/$/ 1/' > in", "stackcollapse", "1,000 stack tree nodes"),
        (
            "yes f | head -n 300 | sed 's/f/a_long_name/' | paste -sd ';' | sed 's/$/ 1/' > in",
            "stackcollapse",
            "2,684 bytes in one written line",
        ),
        (
            r"printf 'goroutine profile: total 300\n300 @ 0x1\n#\t0x1\tmain.main+0x1\t/a.go:1\n' > in",
            "pstack-group",
            "100 threads",
        ),
        ("seq 3000 | sed 's/.*/TID 1:/' > in", "pstack-group -q", "1,000 entries in one table"),
        (begins, "trace-strip --min-dur 1us", "500 slices open at once"),
        (
            r#"(echo [; seq 1000 | sed 's/.*\(.\)/{"ph":"B","tid":\1,"ts":&},/') > in"#,
            "trace-strip --min-dur 1us",
            "500 slices open at once",
        ),
    ] {
        says(&format!("{make}; {tool} --raise-limits 0.00001 in"), "", 1, limit);
        says(&format!("{make}; {tool} --raise-limits 0.0001 in > out"), "", 0, "");
    }
}

#[test]
fn a_small_trace_that_unfolds_beyond_memory_is_refused() {
    let mut random = fastrand::Rng::with_seed(1);
    let begin = |time| format!(r#"{{"ph":"B","name":"f{}","ts":{time}}},"#, random.u8(..50));
    let trace = "[".to_owned() + &(0..20_000).map(begin).collect::<String>();
    says("ulimit -v 200000; fold-tree --reverse", trace, 1, "stack tree nodes");
}

#[test]
fn a_deep_tree_costs_its_nodes_and_not_their_square() {
    let slice = |depth: u32| format!(r#"{{"ph":"X","name":"f","ts":{depth},"dur":{}}},"#, 600_000 - 2 * depth);
    let trace = "[".to_owned() + &(0..300_000).map(slice).collect::<String>();
    assert_eq!(ok("fold-top --no-process --to tsv", trace), "self\ttotal\tname\n600000\t600000\tf\n");
}

#[test]
fn many_threads_and_deep_threads_are_grouped() {
    let thread = |id: u32, depth: u32| {
        let frames: String = (1..depth).map(|number| format!("#{number} 0x1 in f () at a.c:2\n")).collect();
        format!("Thread {id} (LWP {id}):\n#0  leaf{} () at a.c:1\n{frames}", id % 2)
    };
    for dump in [thread(1, 100_000) + &thread(2, 100_000), (1..=100_000).map(|id| thread(id, 3)).collect()] {
        assert_eq!(ok("pstack-group | grep -c '^Group'", &dump), "2\n");
        assert_eq!(ok("pstack-group --to tree | grep -c leaf", &dump), "2\n");
    }
}

#[test]
fn a_goroutine_profile_cannot_claim_more_threads_than_memory_holds() {
    let profile =
        |count: &str| format!("goroutine profile: total 2\n2 @ 0x1\n#\t0x1\tmain.a+0x1\ta.go:1\n\n{count} @ 0x1\n");
    for tool in ["stackcollapse", "pstack-group"] {
        refused(tool, profile("71183587"), "10,000,000 threads");
    }
    assert_eq!(ok("stackcollapse", profile("0x43e2ce3")), "main.a 2\n");
}
