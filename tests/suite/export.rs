//! `fold-export`. The round trips are in `properties`.

use crate::support::{json, ok, on_terminal, run, says};

/// Reads one value of Python's `marshal` format, and writes it as Python would.
fn unmarshal(bytes: &mut &[u8]) -> String {
    let take = |bytes: &mut &[u8], count: usize| bytes.split_off(..count).unwrap().to_vec();
    let number = |bytes: &mut &[u8]| u32::from_le_bytes(take(bytes, 4).try_into().unwrap()) as usize;
    match take(bytes, 1)[0] {
        b'T' => "True".into(),
        b'i' => number(bytes).to_string(),
        b'l' => (0..number(bytes))
            .map(|digit| u128::from(u16::from_le_bytes(take(bytes, 2).try_into().unwrap())) << (15 * digit))
            .sum::<u128>()
            .to_string(),
        b'g' => format!("{:?}", f64::from_le_bytes(take(bytes, 8).try_into().unwrap())),
        b'u' => {
            let length = number(bytes);
            format!("'{}'", String::from_utf8(take(bytes, length)).unwrap())
        }
        b'(' => format!("({})", (0..number(bytes)).map(|_| unmarshal(bytes)).collect::<Vec<_>>().join(", ")),
        b'{' => {
            let mut items = Vec::new();
            while bytes[0] != b'0' {
                items.push(format!("{}: {}", unmarshal(bytes), unmarshal(bytes)));
            }
            take(bytes, 1);
            format!("{{{}}}", items.join(", "))
        }
        other => panic!("type {other}"),
    }
}

fn pstats(options: &str, input: &str) -> String {
    unmarshal(&mut &run(&format!("fold-export {options}"), input).bytes[..])
}

const RECURSIVE: &str = "tid:7;m.py:main:1;f;f;f 3\ntid:7;m.py:main:1 1\n";

#[test]
fn pstats_counts_a_recursive_call_once_a_stack() {
    let expected = "{('m.py', 1, 'main'): (4, 4, 1.0, 4.0, {}), \
        ('~', 0, 'f'): (3, 3, 3.0, 3.0, {('m.py', 1, 'main'): (3, 3, 0.0, 3.0), ('~', 0, 'f'): (3, 3, 3.0, 3.0)})}";
    assert_eq!(pstats("--to pstats --interval 1s", RECURSIVE), expected);
}

#[test]
fn sampled_pstats_counts_it_every_time() {
    let expected = "{('m.py', 1, 'main'): (1, 4, 0.001, 0.004, {}), \
        ('~', 0, 'f'): (3, 3, 0.003, 0.003, {('m.py', 1, 'main'): 3, ('~', 0, 'f'): 6}), ('__sampled__'): True}";
    assert_eq!(pstats("--to pstats-sampled", RECURSIVE), expected);
}

#[test]
fn weights_that_are_times_need_no_interval() {
    assert_eq!(
        pstats("--to pstats", "app 1 1.0: 4000000000 cpu-clock:\n"),
        "{('~', 0, 'app'): (4000000000, 4000000000, 4.0, 4.0, {})}"
    );
}

#[test]
fn the_suffix_picks_the_format_and_pprof_is_gzipped_once() {
    for name in ["a.pb", "a.pb.gz"] {
        assert_eq!(ok(&format!("fold-export -o {name}; gzip -dc < {name} | head -c 1"), "a 1\n"), "\n");
    }
    assert_eq!(
        json("fold-export -o a.speedscope.json $F/trace.json; cat a.*", "")["profiles"][0]["unit"],
        "microseconds"
    );
    says("fold-export -o a.txt", "a 1\n", 2, "--to");
}

#[test]
fn pprof_keeps_the_unit_and_refuses_fractions() {
    assert!(
        ok("fold-export --to pprof --scale 1000 $F/trace.json | fold-top", "").starts_with("Total 40,000 nanoseconds")
    );
    says("fold-export --to pprof", "a 0.25\n", 1, "--scale");
}

#[test]
fn no_binary_output_goes_to_a_terminal() {
    let (status, shown) = on_terminal("fold-export --to pstats $F/folded.txt", 100);
    assert!(status == 2 && shown.contains("-o FILE"));
}
