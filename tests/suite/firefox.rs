//! The Firefox Profiler's two forms, and samply's saved symbols.

use serde_json::{Value, json};

use crate::support::{fixture, ok, run, run_in, says};

const COLLAPSE: &str = "stackcollapse --no-process --symfs $F/perf-data/root";
/// That of `fixtures/perf-data/root/srv/demo/mill`.
const BREAKPAD_ID: &str = "49FFF036017F93CEF441A77BC772FD550";

/// samply's profile of `mill`, with a path at which there is no program.
fn without_program() -> Value {
    let mut profile: Value = serde_json::from_slice(&fixture("firefox/processed.json")).unwrap();
    profile["libs"] = json!([{"path": "/gone/mill", "debugName": "mill", "breakpadId": BREAKPAD_ID}]);
    profile
}

fn saved_symbols() -> Value {
    let inlined = json!([{"function": 3, "file": 4, "line": 7}, {"function": 2, "file": 4, "line": 8}]);
    json!({"string_table": ["_start", "work", "grind", "turn", "mill.c"], "data": [{
        "debug_name": "mill", "debug_id": "49fff036-017f-93ce-f441-a77bc772fd55",
        "symbol_table": [{"symbol": 0}, {"symbol": 1}, {"symbol": 2, "frames": inlined}],
        "known_addresses": [[330, 0], [340, 2], [478, 1]],
    }]})
}

/// Gecko's form, with a chain of these frames and a sample at each of `stacks`.
fn gecko(frames: &[&str], stacks: &[usize]) -> Value {
    let rows = 0..frames.len();
    let library = json!({"path": "/srv/demo/mill", "start": 0x40_0000, "end": 0x40_1000, "breakpadId": BREAKPAD_ID});
    json!({"meta": {"interval": 1, "version": 27}, "libs": [library], "threads": [{
        "name": "main", "stringTable": frames,
        "frameTable": {"schema": {"location": 0}, "data": Vec::from_iter(rows.clone().map(|row| [row]))},
        "stackTable": {"schema": {"prefix": 0, "frame": 1}, "data": Vec::from_iter(rows.map(|row| (row.checked_sub(1), row)))},
        "samples": {"schema": {"stack": 0}, "data": Vec::from_iter(stacks.iter().map(|stack| [stack]))},
    }]})
}

#[test]
fn saved_symbols_are_found_beside_the_profile() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("run.json.syms.json"), saved_symbols().to_string()).unwrap();
    let line = "gzip > run.json.gz; stackcollapse --no-process --lines run.json.gz";
    let named = run_in(line, without_program().to_string(), folder.path());
    assert_eq!([named.out, named.err], ["_start;work 1\n_start;work;grind (mill.c:8);turn (mill.c:7) 3\n", ""]);
}

#[test]
fn saved_symbols_may_follow_the_profile_and_name_only_their_own_build() {
    let stream = format!("{}{}", without_program(), saved_symbols());
    assert_eq!(ok(COLLAPSE, &stream), "_start;work 1\n_start;work;grind;turn 3\n");
    let other = says(COLLAPSE, stream.replace("49fff036-", "00fff036-"), 0, "not found");
    assert_eq!(other.out, "[mill];[mill] 1\n[mill];[mill];[mill] 3\n");
}

#[test]
fn saved_inlined_calls_hold_only_at_the_first_address_of_their_entry() {
    let mut symbols = saved_symbols();
    symbols["data"][0]["known_addresses"] = json!([[330, 0], [339, 2], [340, 2], [478, 1]]);
    assert_eq!(ok(COLLAPSE, format!("{}{symbols}", without_program())), "_start;work 1\n_start;work;grind 3\n");
}

#[test]
fn geckos_callers_are_looked_up_one_byte_back_and_its_leaves_are_not() {
    // This is the first byte of `work`, which follows `bake`.
    assert_eq!(ok(COLLAPSE, gecko(&["0x4001d6", "label"], &[0, 1]).to_string()), "bake;label 1\nwork 1\n");
}

#[test]
fn a_library_with_another_breakpad_id_gives_no_names() {
    let profile = gecko(&["0x4001d6"], &[0]).to_string().replace("49FFF036", "49FFF037");
    assert_eq!(says(COLLAPSE, profile, 0, "rebuilt since").out, "[mill] 1\n");
}

#[test]
fn samples_may_go_up_and_down_a_chain_of_callers() {
    let profile = gecko(&["a", "b", "c", "d"], &[3, 1, 2, 0, 3]).to_string();
    assert_eq!(ok("stackcollapse --no-merge --no-process", profile), "a;b;c;d 1\na;b 1\na;b;c 1\na 1\na;b;c;d 1\n");
}

#[test]
fn processes_count_however_they_are_nested() {
    let process = gecko(&["a"], &[0]);
    let mut child = process.clone();
    child["processes"] = json!([process]);
    let mut parent = process.clone();
    parent["processes"] = json!([child]);
    parent["threads"].as_array_mut().unwrap().push(process.to_string().into());
    assert_eq!(ok("stackcollapse", json!({"label": "", "profile": parent}).to_string()), "main;a 4\n");
}

#[test]
fn allocations_are_metrics_in_which_freeing_weighs_nothing() {
    let mut profile: Value = serde_json::from_slice(&fixture("firefox/processed.json")).unwrap();
    profile["threads"][0]["nativeAllocations"] = json!({"stack": [1, 1, 0], "weight": [500, -500, 20]});
    profile["threads"][0]["jsAllocations"] = json!({"stack": [0], "weight": [8]});
    says(COLLAPSE, profile.to_string(), 0, "the weights are samples; --metric picks another: js-alloc, alloc");
    assert_eq!(ok(&format!("{COLLAPSE} --strict --metric alloc"), profile.to_string()), "_start 20\n_start;work 500\n");
}

#[cfg(target_os = "linux")]
#[test]
fn markers_are_not_held() {
    let profile = gecko(&["a"], &[0]).to_string().replace(r#""name":"main""#, "\"name\":\"main\",\"markers\":[\n0]");
    let markers = format!("yes '\"{}\",' | head -n 150000", "x".repeat(1000));
    let line = format!("cat > p; (head -n 1 p; {markers}; tail -n 1 p) | (ulimit -v 120000; stackcollapse -j 1)");
    let read = run(&line, profile);
    assert_eq!(read.out, "main;a 1\n", "{}", read.err);
}
