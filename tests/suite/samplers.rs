//! The text of samplers and tracers, in the layouts that their writers have.

use crate::support::{json, ok, run, says};

#[test]
fn only_austin_gives_folded_stacks_a_unit() {
    let unit = |header: &str| json("fold-info --to json", format!("{header}\n\na;b 5\n"))["metrics"][0]["unit"].clone();
    assert_eq!(unit("# austin: 3.7.0\n# mode: wall"), "microseconds");
    assert_eq!(unit("# austin: 3.7.0\n# mode: memory"), "bytes");
    assert!(unit("# mode: memory").is_null());
}

#[test]
fn austins_full_mode_has_three_metrics() {
    let text = "# austin: 3.7.0\n# mode: full\n\nT1;work 30,0,4096\nT1;work 10,0,-1024\nT2;rest 25,1,0\nT3 7\n";
    assert_eq!(ok("stackcollapse --strict", text), "T1;work 40\nT2;rest 25\nT3 7\n");
    assert_eq!(ok("stackcollapse --metric cpu", text), "T1;work 40\n");
    assert_eq!(ok("stackcollapse --metric alloc", text), "T1;work 4096\n");
}

#[test]
fn a_last_weight_with_no_newline_may_be_cut() {
    assert_eq!(says("stackcollapse --strict", "a;b 52\na;c 4", 0, "stdin:2: the last line").out, "a;b 52\na;c 4\n");
    for whole in ["a;b 52", "a;b 52\na;c 4\n", "a;b 52\na;c 4\n# end"] {
        assert_eq!(run("stackcollapse", whole).err, "");
    }
}

#[test]
fn dtraces_other_keys_are_roots_in_their_order() {
    let frames = format!("{0:14}shop`pay+0x10\n{0:14}shop`main+0x17\n", "");
    let (name, pid, count) = (format!("  {:50}", "web shop"), format!("{:9}", 311), format!("{:17}\n", 6));
    for entry in [
        format!("{name}{pid}\n{frames}{count}"),
        format!("{name}\n{frames}{pid}{count}"),
        format!("\n{frames}{name}{pid}{count}"),
    ] {
        assert_eq!(
            ok("stackcollapse --strict", format!("\n{entry}{entry}")),
            "web_shop;311;shop`main;shop`pay 12\n",
            "{entry}"
        );
    }
    assert_eq!(ok("stackcollapse", format!("\n{pid}\n{frames}{count}")), "311;shop`main;shop`pay 6\n");
}

#[test]
fn stackcount_is_read_with_and_without_its_processes() {
    let text = |stacks: &str| {
        format!("Tracing 1 functions for \"vfs_read\"... Hit Ctrl-C to end.\n^C\n{stacks}\nDetaching...\n")
    };
    assert_eq!(
        ok("stackcollapse --strict", text("  vfs_read\n    --\n  main\n    b'web shop' [311]\n    2\n")),
        "web_shop;main;vfs_read 2\n"
    );
    assert_eq!(ok("stackcollapse --strict", text("  vfs_read\n  ksys_read\n    5\n")), "ksys_read;vfs_read 5\n");
}

#[test]
fn visual_studios_samples_keep_the_light_rows() {
    let text =
        "Level,Function Name,Exclusive Samples,Exclusive Samples %\n0,\"main\",\"90,000\",100.00\n1,\"round\",2,0.00\n";
    assert_eq!(ok("stackcollapse", text), "main 90000\nmain;round 2\n");
}

#[test]
fn dotnet_traces_last_frame_is_a_label() {
    let frames = r#"[{"name":"App!Main()"},{"name":"CPU_TIME"},{"name":"UNMANAGED_CODE_TIME"}]"#;
    let events = [('O', 0, 0), ('O', 1, 0), ('C', 1, 3), ('O', 2, 3), ('C', 2, 10), ('C', 0, 10)]
        .map(|(kind, frame, at)| format!(r#"{{"type":"{kind}","frame":{frame},"at":{at}}}"#));
    let file = format!(r#"{{"shared":{{"frames":{frames}}},"profiles":[{{"events":[{}]}}]}}"#, events.join(","));
    assert_eq!(ok("stackcollapse", &file), "App!Main() 10\n");
    assert_eq!(ok("stackcollapse --where code=managed", &file), "App!Main() 3\n");
}

#[test]
fn pyinstruments_frame_for_a_functions_own_time_is_that_function() {
    let rest = r#""shared":{"frames":[{"name":"spin"},{"name":"[self]"}]},"profiles":[{"samples":[[0],[0,1]],"weights":[1,2]}]"#;
    assert_eq!(ok("stackcollapse", format!(r#"{{{rest},"exporter":"pyinstrument"}}"#)), "spin 3\n");
    assert_eq!(ok("stackcollapse", format!("{{{rest}}}")), "spin 1\nspin;[self] 2\n");
}

#[test]
fn look_alikes_are_refused_with_a_way_out() {
    let frames = " fffffc7fee1e11a7 read (0, 8047c30, 400)\n 00000000004011ba main () + 5a\n";
    says("stackcollapse", format!("42:\t./shop\n{frames}"), 1, "Solaris");
    says("stackcollapse", format!("-------- thread# 1 / lwp# 1 --------\n{frames}"), 1, "Solaris");
    says("stackcollapse", "--- Execution profile ---\nTotal samples       : 3\n", 1, "-o collapsed");
    says("stackcollapse", b"MOJ\x03\x01austin\0", 1, "mojo2austin");
    assert_eq!(ok("stackcollapse", "MOJO;run 1\n"), "MOJO;run 1\n");
}

#[test]
fn a_blank_follows_the_name_of_every_format() {
    assert!(ok("stackcollapse --list-formats", "").contains("\ngperftools-heap  "));
}
