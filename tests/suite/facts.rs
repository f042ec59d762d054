//! Labels, modules, units, and the rules for adding inputs up.

use serde_json::json as value;

use crate::perf::frame;
use crate::support::{json, ok, on_terminal, run, says};

/// Four samples of three threads, over three seconds.
pub fn recording() -> String {
    let sample = |who: &str, time: &str, period: u64, frames: &[&str]| {
        let frames: String = frames.iter().zip(1..).map(|(text, address)| frame(address, text)).collect();
        format!("{who}   {time}:    {period} cpu-clock: \n{frames}\n")
    };
    sample("db writer    70/71    [003]", "50.000000", 2_000_000, &["crc (/lib/libz.so.1)", "main (/opt/db)"])
        + &sample("db    70/70    [000]", "50.500000", 3_000_000, &["parse (/opt/db)", "main (/opt/db)"])
        + &sample(
            "db writer    70/710   [003]",
            "51.000000",
            5_000_000,
            &["[unknown] (/lib/libz.so.1)", "main (/opt/db)"],
        )
        + &sample("backup    90/90    [010]", "53.000000", 10_000_000, &["crc (/lib/libz.so.1)", "main (/opt/backup)"])
}

#[test]
fn where_matches_whole_values_and_all_must_hold() {
    for (options, folded) in [
        ("--where tid=71", "db_writer;main;crc 1\n"),
        ("--where 'thread=db writer' --where 'tid!=71'", "db_writer;main;[libz.so.1] 1\n"),
        ("--where 'cpu=0|10'", "backup;main;crc 1\ndb;main;parse 1\n"),
        ("-i --where process=BACKUP", "backup;main;crc 1\n"),
        ("-F --where process=d.", ""),
    ] {
        for merging in ["", "--no-merge"] {
            assert_eq!(
                ok(&format!("stackcollapse --count {merging} {options} | sort"), recording()),
                folded,
                "{options}"
            );
        }
    }
    says("stackcollapse --where tid=7", recording(), 0, "--where left none of the 4 samples");
    says("stackcollapse --where tid", recording(), 2, "KEY=RE");
}

#[test]
fn a_key_that_no_sample_has_is_an_error_that_says_how_to_get_it() {
    says("stackcollapse --root-by tenant", recording(), 1, "process, thread, pid, tid, cpu");
    says("stackcollapse --where pid=1", "app  71 1.0: 5 cycles:\n", 1, "perf script -F +pid");
    says("fold-top --where thread=a", "a 1\n", 1, "has no labels");
    says("pstack-group --where cpu=1 $F/jstack/basic.txt", "", 1, "thread, tid, state");
}

#[test]
fn root_by_adds_frames_before_the_steps_run() {
    let folded = ok("fold-filter --count --root-by pid --root-by cpu --max-depth 3", recording());
    assert_eq!(folded, "70;3;db_writer 2\n70;0;db 1\n90;10;backup 1\n");
    assert_eq!(ok("fold-filter --root-by tenant --max-depth 1 $F/go-profile/basic.txt", ""), "north 3\n[unknown] 1\n");
}

#[test]
fn every_format_reports_the_labels_that_it_knows() {
    for (file, key, heaviest) in [
        ("bpftrace/bcc.txt", "pid", "4021"),
        ("bpftrace/basic.txt", "key1", "db writer"),
        ("caliper/basic.json", "rank", "0"),
        ("coredumpctl/basic.txt", "process", "server"),
        ("eu-stack/basic.txt", "tid", "4021"),
        ("faulthandler/basic.txt", "thread", "0x00007f3c1e000740"),
        ("gdb/basic.txt", "thread", "db writer"),
        ("go/cgo.txt", "state", "syscall"),
        ("go/cgo.txt", "tenant", "a b"),
        ("go-profile/basic.txt", "route", "/pay, now"),
        ("jcmd/jdk25.txt", "state", "BLOCKED"),
        ("jcmd-json/basic.json", "pid", "4021"),
        ("jstack/thread-info.txt", "state", "BLOCKED"),
        ("lldb/basic.txt", "thread", "db writer"),
        ("py-spy/basic.txt", "pid", "4021"),
        ("sample/basic.txt", "tid", "4027"),
        ("speedscope/basic.json", "thread", "two"),
        ("trace/basic.json", "thread", "writer"),
        ("trace/tables.json", "tid", "2"),
    ] {
        let info = json(&format!("fold-info --to json $F/{file}"), "");
        assert_eq!(info["labels"][key][0]["value"], heaviest, "{file}: {info}");
    }
}

#[test]
fn xctrace_knows_owners_and_modules_by_reference() {
    let first = r#"<row><thread id="1" fmt="io  0x2a (db, pid: 7)"><process id="2" fmt="db (7)"/></thread><core id="3" fmt="CPU 6 (P Core)"/>
        <thread-state id="4" fmt="Running"/><backtrace id="5"><frame id="6" name="f"><binary id="7" name="libdb"/></frame></backtrace></row>"#;
    let second = r#"<row><thread ref="1"/><process ref="2"/><core ref="3"/><thread-state ref="4"/>
        <backtrace id="8"><frame id="9" name="g"><binary ref="7"/></frame><frame ref="6"/></backtrace></row>"#;
    let keys = ["process", "pid", "thread", "tid", "cpu", "state"].map(|key| format!("--root-by {key}")).join(" ");
    assert_eq!(
        ok(
            &format!("stackcollapse --modules {keys}"),
            format!("<trace-query-result>{first}{second}</trace-query-result>")
        ),
        "db;7;io;42;6;Running;libdb`f 1\ndb;7;io;42;6;Running;libdb`f;libdb`g 1\n"
    );
}

#[test]
fn threads_of_a_dump_are_chosen_by_label() {
    assert_eq!(
        ok("pstack-group --where state=BLOCKED --where 'thread!=#.*' --to folded $F/jcmd/jdk25.txt", ""),
        "java.lang.VirtualThread.run;db.Log.flush 1\n"
    );
}

#[test]
fn modules_are_written_once_and_read_back() {
    let folded = "backup`main;libz.so.1`crc 1\ndb`main;[libz.so.1] 1\ndb`main;db`parse 1\ndb`main;libz.so.1`crc 1\n";
    assert_eq!(ok("stackcollapse --no-process --count --modules", recording()), folded);
    let by_module = "self\ttotal\tname\n3\t3\tlibz.so.1\n1\t3\tdb\n0\t1\tbackup\n";
    assert_eq!(ok("fold-top --no-process --count --by module --to tsv", recording()), by_module);
    assert_eq!(ok("fold-top --by module --to tsv", folded), by_module);
    assert_eq!(
        ok("fold-export --no-process --count --modules --to pprof | stackcollapse --modules", recording()),
        folded
    );
    says("fold-top --by module", "a;b 1\n", 0, "no frame has a module");
    says("fold-top --by file", recording(), 0, "no frame has a file");
}

#[test]
fn an_inlined_frame_has_the_module_that_it_was_inlined_into() {
    let input = format!(
        "app 1 1.0: 1 cycles:\n{}{}{}\n",
        frame(7, "mix (inlined)"),
        frame(7, "sum (/lib/a.so)"),
        frame(9, "lone (inlined)")
    );
    assert_eq!(ok("stackcollapse --no-process --modules", input), "lone;a.so`sum;a.so`mix 1\n");
}

#[test]
fn frames_that_differ_only_in_origin_are_one_to_the_steps_and_to_min() {
    let line = |number: u32| format!("{}  a.c:{number}\n", frame(1, "f (/a)"));
    let sample = |lines: &[u32]| {
        format!("app 1 1.0: 2 cycles:\n{}\n", lines.iter().map(|&number| line(number)).collect::<String>())
    };
    let input = sample(&[1, 2]) + &sample(&[3]);
    assert_eq!(ok("fold-export --fold-recursion --min 4 --to pprof | stackcollapse", &input), "app;f 4\n");
    assert_eq!(ok("fold-top --no-process --rename f g --by file --to tsv", &input), "self\ttotal\tname\n4\t4\ta.c\n");
}

#[test]
fn weights_that_measure_different_things_are_never_added() {
    let trace = r#"[{"ph":"X","name":"f","ts":0,"dur":9}]"#;
    says("fold-top --count - $F/perf/basic.txt", trace, 1, "nanoseconds, but earlier ones are microseconds");
    says("fold-top --count --metric time - $F/cpuprofile/basic.json", trace, 1, "--count would add");
    says("fold-top $F/perf/basic.txt $F/gdb/basic.txt", "", 1, "threads, but earlier ones are nanoseconds");
    let maps = says(r"stackcollapse <(printf '@bytes[a]: 5\n') <(printf '@usecs[a]: 7\n')", "", 0, "@usecs");
    assert_eq!(maps.out, "a 5\n");
    // The first input's choice holds for the second, whose own default is `samples`.
    assert_eq!(ok("fold-filter --prefix all --max-depth 1 - $F/cpuprofile/basic.json", trace), "all 359\n");
}

#[test]
fn a_flag_that_means_nothing_for_any_input_is_noted() {
    for flag in
        ["--rank 2", "--pid", "--no-process", "--kernel", "--jit", "--addrs", "--modules", "--lines", "--unit ms"]
    {
        says(&format!("fold-top {flag}"), "a 1\n", 0, &format!("{} does nothing", flag.split(' ').next().unwrap()));
    }
    assert_eq!(run("stackcollapse --pid --kernel --modules - <(echo a 1)", recording()).err, "");
    says("stackcollapse --since 9", recording(), 0, "the recording is 3s long");
}

#[test]
fn weights_take_human_units_and_a_filter_gives_its_share() {
    let table = ok("fold-top --unit ms --where pid=90 -n 1", recording());
    assert!(table.starts_with("Total 10.000 ms; 1 of 3 names; 50.0% of the whole 20.000 ms\n"), "{table}");
    assert!(
        ok("fold-tree --focus parse", recording())
            .starts_with("Total 3,000,000 nanoseconds; 15.0% of the whole 20,000,000")
    );
    assert!(ok("fold-top --unit auto $F/heapprofile/basic.json", "").contains("8.0 KiB"));
    assert!(on_terminal("fold-top -q $F/pprof/basic.pb", 80).1.contains("Total 150.0 ms"));
    assert!(on_terminal("fold-top -q --unit raw $F/pprof/basic.pb", 80).1.contains("Total 150,000,000 nanoseconds"));
}

#[test]
fn limit_also_shortens_the_lists_of_callers() {
    let table = ok("seq 9 | sed 's/.*/c&;f &/' | fold-top -n 2 --peek '^f'", "");
    let callers: Vec<_> = table.lines().filter_map(|line| Some(line.split_once("called by ")?.1)).collect();
    assert_eq!(callers, ["c9", "c8", "(7 more)"]);
}

#[test]
fn info_gives_metrics_labels_modules_and_a_timeline() {
    let input = recording() + "db    70/70    [000]   52.000000:    4 page-faults: \n\n";
    let info = json("fold-info --to json", &input);
    assert_eq!((&info["format"], &info["seconds"]), (&value!("perf"), &value!(3)));
    let metrics = value!([
        {"name": "cpu-clock", "unit": "nanoseconds", "total": 20_000_000, "samples": 4},
        {"name": "page-faults", "unit": "page-faults", "total": 4, "samples": 1},
    ]);
    assert_eq!(info["metrics"], metrics);
    assert_eq!(info["labels"]["cpu"][1], value!({"value": "3", "weight": 7_000_000}));
    assert_eq!(
        info["modules"],
        value!([{"name": "libz.so.1", "weight": 17_000_000}, {"name": "db", "weight": 3_000_000}])
    );
    let parts = info["timeline"].as_array().unwrap();
    assert_eq!((parts.len(), &parts[1]), (11, &value!({"start": 0.3, "weight": 3_000_000, "hottest": "parse"})));
    let text = ok("fold-info", &input);
    assert!(text.lines().count() <= 30 && text.contains("fold-top --where process=backup FILE"), "{text}");
}

#[test]
fn a_timeline_has_equal_parts_that_add_up_whatever_the_length() {
    let mut random = fastrand::Rng::with_seed(1);
    for length in [1u64, 7, 999, 1_000_001, 86_400_000_000] {
        let slice = |tid| {
            format!(
                r#"{{"ph":"X","name":"f{tid}","tid":{tid},"ts":{},"dur":{}}},"#,
                random.u64(..length),
                random.u64(1..=length)
            )
        };
        let info = json("fold-info --to json", "[".to_owned() + &(0..20).map(slice).collect::<String>());
        let column = |key: &str| {
            Vec::from_iter(info["timeline"].as_array().unwrap().iter().map(|part| part[key].as_f64().unwrap()))
        };
        let (starts, total) = (column("start"), info["metrics"][0]["total"].as_f64().unwrap());
        assert!((10..=15).contains(&starts.len()), "{info}");
        assert!(starts.windows(2).all(|pair| ((pair[1] - pair[0]) / starts[1] - 1.0).abs() < 1e-6), "{info}");
        assert!((column("weight").iter().sum::<f64>() / total - 1.0).abs() < 1e-9, "{info}");
    }
}

#[test]
fn a_long_recording_s_timeline_is_exact_after_its_samples_are_joined() {
    // Each 70 microseconds has a slice of 50, and some of those lie across the edge of a part.
    let slice = |index: u64| {
        format!(r#"{{"ph":"X","name":"f{}","pid":1,"tid":1,"ts":{},"dur":50}},"#, index / 50_000, 70 * index)
    };
    let report = json("fold-info --to json", "[".to_owned() + &String::from_iter((0..100_000).map(slice)));
    let busy_before = |micros: u64| (micros / 70 * 50 + (micros % 70).min(50)).min(5_000_000);
    let parts = report["timeline"].as_array().unwrap();
    assert_eq!(parts.len(), 12);
    for (part, start) in parts.iter().zip((0..).step_by(600_000)) {
        assert_eq!(part["weight"], busy_before(start + 600_000) - busy_before(start));
        assert_eq!(part["hottest"], if start < 3_500_000 { "f0" } else { "f1" });
    }
}
