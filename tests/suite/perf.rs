//! `perf script` text, and the names of native symbols.

use crate::support::{ok, says};

/// A frame line as perf writes it.
pub fn frame(address: u64, text: &str) -> String {
    format!("\t{address:16x} {text}\n")
}

fn sample(header: &str, frames: &[&str]) -> String {
    format!("{header}\n{}\n", frames.iter().map(|text| frame(0x11f4, text)).collect::<String>())
}

#[test]
fn any_header_field_may_be_missing() {
    for (header, root_and_weight) in [
        ("pool 3 1  411/412 [002] K   103.100000:         20 cycles:P: ", ("pool_3_1-411/412;", 20)),
        ("7    55   103.200000: cycles: ", ("7-?/55;", 1)),
        ("Worker 2   103.200000: ", ("Worker_2-?/?;", 1)),
        (":-1    -1 [001]   103.400000:         50 cycles: ", (":-1-?/-1;", 50)),
        ("dd  5013    3344481 ", ("dd-?/5013;", 3344481)),
        ("cc1 2 ", ("cc1_2-?/?;", 1)),
        ("app  5013 2026-01-31 12:00:00.000001   103.200000:          9 cycles: ", ("app-?/5013;", 9)),
        ("app  5013 [001]   103.200000: sched:sched_switch: prev_comm=a 1.5: x", ("app-?/5013;", 1)),
        (" 5013 ", ("", 1)),
        ("   5000000 ", ("", 5000000)),
        ("", ("", 1)),
    ] {
        let (root, weight) = root_and_weight;
        assert_eq!(
            ok("stackcollapse --tid --strict", sample(header, &["f (/a)"])),
            format!("{root}f {weight}\n"),
            "{header}"
        );
    }
}

#[test]
fn a_recording_without_call_chains_has_one_line_a_sample() {
    for (line, folded) in [
        ("             app  8453   702.925243:       1000 cycles:      557e936e515b main+0x1 (/a)", "app;main 2000\n"),
        ("              dd  8453       1000      557e936e515b main (/a)", "dd;main 2000\n"),
        ("             app   702.925243:            401000 main", "app;main 2\n"),
        ("     557e936e515b main", "main 2\n"),
    ] {
        assert_eq!(ok("stackcollapse --strict", format!("{line}\n{line}\n")), folded, "{line}");
    }
}

#[test]
fn last_sample_counts_without_a_blank_line() {
    assert_eq!(
        ok("stackcollapse", "app 1 1.0: 5 cycles:\n\t10 f (/a)\napp 1 1.1: 7 cycles:\n\t10 g (/a)"),
        "app;f 5\napp;g 7\n"
    );
}

#[test]
fn a_message_inside_a_sample_is_neither_frame_nor_process() {
    let input = format!(
        "app 1 1.0: 5 cycles:\n{}120 out of order events recorded.\nWarning:\n{}",
        frame(1, "f (/a)"),
        frame(2, "main (/a)")
    );
    assert_eq!(says("stackcollapse", &input, 0, "stdin:3: skipped").out, "app;main;f 5\n");
    says("stackcollapse --strict", &input, 1, "stdin:3:");
}

#[test]
fn the_tail_of_a_sample_is_not_counted() {
    let input = frame(1, "main (/a)") + "\n" + &sample("app 1 1.0: 5 cycles:", &["f (/a)"]);
    assert_eq!(says("stackcollapse", input, 0, "stdin:1: skipped").out, "app;f 5\n");
}

#[test]
fn line_numbers_stay_true_across_threads() {
    let samples = sample("app 1 1.0: 5 cycles:", &["f (/a)"]).repeat(40_000);
    says("cat > in; stackcollapse -j 4 in", format!("{samples}lost 3 chunks\n\n{samples}"), 0, "in:120001: skipped");
}

#[test]
fn the_first_event_holds_for_every_file() {
    let input = sample("app 1 1.0: 5 page-faults:", &["f (/a)"]);
    assert_eq!(says("stackcollapse - $F/perf/basic.txt", input, 0, "cpu-clock:u").out, "app;f 5\njava;db::main 7\n");
    says("stackcollapse --event cycles $F/perf/basic.txt", "", 1, "cpu-clock:u, page-faults");
}

#[test]
fn both_kinds_of_core_are_one_event() {
    let input = sample("app 1 1.0: 5 cpu_atom/cycles/P:", &[]) + &sample("app 1 1.1: 7 cpu_core/cycles/P:", &[]);
    assert_eq!(ok("stackcollapse", &input), "app 12\n");
    assert_eq!(ok("stackcollapse --event cycles", &input), "app 12\n");
    assert_eq!(ok("stackcollapse --event cpu_core/cycles/", &input), "app 7\n");
}

#[test]
fn marks_addresses_lines_and_windows() {
    let first = "[libc.so.6 <891f5>];db::flush (log.cpp:88);vfs_write_[k] 1\n";
    assert_eq!(ok("stackcollapse --no-process --all --addrs --lines --count --until 0.1 $F/perf/basic.txt", ""), first);
    assert_eq!(
        ok("stackcollapse --jit --since 100ms $F/perf/basic.txt", ""),
        "java;db::main;db/Log:::flush_[j];db/Page:::size_[i] 500\n"
    );
    says("stackcollapse --since 1", sample("app  5013 cycles:", &["f (/a)"]), 1, "need times");
}

#[test]
fn skip_idle_keeps_work_on_a_running_cpu() {
    let stacks =
        [&["native_safe_halt (k)", "do_idle (k)"][..], &["net_rx_action (k)", "do_idle (k)"], &["futex_wait (k)"]];
    let input: String = stacks.iter().map(|frames| sample("s 0 1.0: cycles:", frames)).collect();
    assert_eq!(ok("stackcollapse --skip-idle", input), "s;do_idle;net_rx_action 1\ns;futex_wait 1\n");
}

#[test]
fn names_are_tidied_and_shortened() {
    for (printed, tidy, short) in [
        ("Grid<(Axis)0, A<B> >::step(double) const", "Grid<(Axis)0, A<B> >::step", "Grid::step"),
        ("run(int) const::{lambda(int)#1}::operator()(int)", "run(int) const::{lambda(int)#1}::operator()", ""),
        ("operator<< <char>(Stream&)", "operator<< <char>", "operator<<"),
        ("Ptr<int>::operator->() const", "Ptr<int>::operator->", "Ptr::operator->"),
        ("net/http.(*conn).serve", "net/http.(*conn).serve", ""),
        ("<Vec<fn() -> u8> as Drop>::drop::<u8>", "<Vec<fn() -> u8> as Drop>::drop::<u8>", "<Vec as Drop>::drop"),
        ("_ZN2db3Log5flushIiEEvT_@plt", "db::Log::flush<int>", "db::Log::flush"),
        ("_ZN2db4main17h0123456789abcdefE", "db::main", ""),
        ("_RNvCs1234_2db4main", "db::main", ""),
        ("db..Log::run::_$u7b$$u7b$closure$u7d$$u7d$::h0123456789abcdef", "db::Log::run::{{closure}}", ""),
    ] {
        let input = sample("", &[&format!("{printed}+0x1a (/a)")]);
        assert_eq!(ok("stackcollapse", &input), format!("{tidy} 1\n"));
        assert_eq!(
            ok("stackcollapse --names short", &input),
            format!("{} 1\n", if short.is_empty() { tidy } else { short })
        );
        assert_eq!(ok("stackcollapse --names full", &input), format!("{printed} 1\n"));
    }
}
