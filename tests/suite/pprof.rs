//! What a pprof file may ask of its reader, on made-up files.

use crate::support::{ok, says};

pub fn number(field: u8, mut value: u64) -> Vec<u8> {
    let mut bytes = vec![field << 3];
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    [bytes, vec![value as u8]].concat()
}

pub fn message(field: u8, body: &[u8]) -> Vec<u8> {
    let mut head = number(field, body.len() as u64);
    head[0] |= 2;
    [&head, body].concat()
}

/// Each function has its system name alone, and a location with the index of that for its id.
fn profile(functions: &[&str], samples: &[(&[&str], [i64; 2])], drop_and_keep: [&str; 2]) -> Vec<u8> {
    let strings = [&["", "alloc_space", "inuse_space", "bytes"], &drop_and_keep[..], functions].concat();
    let id = |name: &str| strings.iter().rposition(|string| *string == name).unwrap() as u64;
    let mut fields = Vec::from([1, 2].map(|name| message(1, &[number(1, name), number(2, 3)].concat())));
    for (stack, values) in samples {
        let locations = stack.iter().rev().map(|name| number(1, id(name)));
        fields.push(message(2, &Vec::from_iter(locations.chain(values.map(|value| number(2, value as u64)))).concat()));
    }
    for id in functions.iter().map(|name| id(name)) {
        fields.push(message(4, &[number(1, id), message(4, &number(1, id))].concat()));
        fields.push(message(5, &[number(1, id), number(3, id)].concat()));
    }
    fields.extend(strings.iter().map(|string| message(6, string.as_bytes())));
    [fields.concat(), number(7, 4), number(8, 5)].concat()
}

#[test]
fn a_system_name_is_demangled() {
    let file = profile(&["_ZN2db3Log5flushEi"], &[(&["_ZN2db3Log5flushEi"], [1, 1])], ["", ""]);
    assert_eq!(ok("stackcollapse", &file), "db::Log::flush 1\n");
    assert_eq!(ok("stackcollapse --names full", &file), "_ZN2db3Log5flushEi 1\n");
}

#[test]
fn frames_that_the_file_asks_to_drop_go_with_all_that_they_call() {
    let samples: [(&[&str], _); 4] = [
        (&["main", "malloc", "sample"], [0, 1]),
        (&["main", "_Znwm"], [0, 2]),
        (&["main", "my_alloc"], [0, 4]),
        (&["malloc", "sample"], [0, 8]),
    ];
    let file = profile(&["main", "malloc", "sample", "_Znwm", "my_alloc"], &samples, [".*alloc|operator new", "my_.*"]);
    assert_eq!(ok("stackcollapse", file), "main 3\nmain;my_alloc 4\nmalloc;sample 8\n");
}

#[test]
fn a_negative_metric_is_refused_with_one_that_can_be_read() {
    let file = profile(&["main"], &[(&["main"], [5, -3])], ["", ""]);
    says("stackcollapse", &file, 1, "with none: alloc_space");
    assert_eq!(ok("stackcollapse --metric alloc_space", &file), "main 5\n");
}

#[test]
fn a_program_with_no_build_id_is_checked_against_the_callers() {
    let unnamed = |caller: u64| {
        let strings = ["", "samples", "/srv/demo/mill"].map(|string| message(6, string.as_bytes()));
        let location = |id, address| message(4, &[number(1, id), number(2, 1), number(3, address)].concat());
        let sample = message(2, &[number(1, 1), number(1, 2), number(2, 5)].concat());
        let mapping = message(3, &[number(1, 1), number(2, 0x1000), number(5, 2)].concat());
        [message(1, &number(1, 1)), sample, mapping, location(1, 0x118d), location(2, caller), strings.concat()]
            .concat()
    };
    let collapse = "stackcollapse --symfs $F/perf-data/root";
    for caller in [0x11b8, 0x11bc, 0x11bd] {
        assert_eq!(ok(collapse, unnamed(caller)), "bake;sift 5\n");
    }
    assert_eq!(says(collapse, unnamed(0x11c8), 0, "rebuilt since").out, "0x11c8;0x118d 5\n");
}
