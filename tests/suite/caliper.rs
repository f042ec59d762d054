//! Which of Caliper's columns give the stack and the weight.

use serde_json::json;

use crate::support::{json, ok, says};

/// An event trace of one region, whose rows have the given attributes and data.
fn events(rows: &[&str]) -> String {
    let nodes = [
        "id=12,attr=8,data=time.unit",
        "id=13,attr=12,data=nsec",
        "id=14,attr=8,data=time.offset.ns,parent=13",
        "id=15,attr=8,data=time.duration.ns,parent=13",
        "id=16,attr=8,data=time.inclusive.duration.ns,parent=13",
        "id=17,attr=10,data=256",
        "id=18,attr=8,data=region,parent=17",
        "id=19,attr=18,data=main",
        r"id=20,attr=18,data=two\nlines,parent=19",
    ];
    let nodes = nodes.iter().map(|node| format!("__rec=node,{node}\n"));
    nodes.chain(rows.iter().map(|row| format!("__rec=ctx,{row}\n"))).collect()
}

#[test]
fn an_event_trace_weighs_its_durations() {
    let trace = events(&["ref=20,attr=14=16=15,data=9000=70=70", "ref=19,attr=14=16=15,data=9030=100=30"]);
    for options in ["", "--metric time.inclusive.duration.ns"] {
        assert_eq!(ok(&format!("stackcollapse {options}"), &trace), "main 30\nmain;two lines 70\n");
    }
    assert_eq!(json("fold-info --to json", &trace)["metrics"][0]["unit"], "nanoseconds");
    says("stackcollapse", events(&["ref=19,attr=14,data=9000"]), 1, "only points in time");
}

#[test]
fn the_stack_is_the_call_path_or_else_the_region_or_else_the_function() {
    let file = |row: [Option<u8>; 3]| {
        let is_node = json!({"is_value": false});
        let trace = json!({
            "data": [[row[0], row[1], row[2], 5], [null, null, 3, 1]],
            "columns": ["source.function#callpath.address", "path", "Function", "time"],
            "column_metadata": [is_node, is_node, is_node, {"is_value": true}],
            "nodes": [{"label": "main"}, {"label": "relax", "parent": 0}, {"label": "solve"}, {"label": "exp"}],
        });
        trace.to_string()
    };
    assert_eq!(
        says("stackcollapse", file([Some(1), Some(2), Some(3)]), 0, "1 that has no call path").out,
        "main;relax 5\n"
    );
    assert_eq!(ok("stackcollapse", file([None, Some(2), Some(3)])), "solve 5\n");
    assert_eq!(ok("stackcollapse", file([None, None, Some(3)])), "exp 6\n");
}
