//! The verdict on a Java hang, in each style of dump.

use crate::support::{fixture, json, ok, run, says};

const LOCKS: &str = "pstack-group --strict --locks --to tree";

#[track_caller]
fn assert_idle(dump: &str) {
    let report = ok(LOCKS, dump);
    assert!(report.contains("1 idle, 0 waiting") && report.contains("No thread waits for a lock"), "{report}");
}

#[track_caller]
fn assert_deadlock(dump: impl AsRef<[u8]>) {
    let run = run(LOCKS, dump);
    assert!(run.status == 3 && run.out.contains("Deadlock of 2 threads"), "{run:?}");
}

#[test]
fn a_thread_in_object_wait_is_idle_whatever_its_monitor_is_called() {
    let frames = "  at java.lang.Object.wait(Native Method)\n  at db.Pool.run(Pool.java:4)\n";
    let remarks = "  - waiting on <0x1f> (a db.Pool$Lock)\n  - locked <0x1f> (a db.Pool$Lock)\n";
    assert_idle(&format!("\"a\" id=3 state=WAITING\n{remarks}{frames}"));
    assert_idle(&format!("\"a\" Id=3 WAITING on db.Pool$Lock@1f owned by \"b\" Id=4\n{frames}"));
}

#[test]
fn a_lock_that_is_listed_as_awaited_and_as_locked_is_not_held() {
    let dump = "\"a\" id=3 state=WAITING\n  - waiting on <0x1f> (a db.SpinLock)\n  - locked <0x1f> (a db.SpinLock)\n\
        \x20 at sun.misc.Unsafe.park(Native Method)\n  owned by b id=4\n\n\"b\" id=4 state=RUNNABLE\n  at db.Log.run(Log.java:1)\n";
    assert!(ok(LOCKS, dump).contains("held by  \"b\""));
}

#[test]
fn relocking_is_a_wait_for_a_lock_only_when_blocked() {
    let dump = |state: &str| {
        format!(
            "\"a\" #3 prio=5 nid=0x3\n   java.lang.Thread.State: {state}\n\tat java.lang.Object.wait(Native Method)\n\
            \t- waiting on <no object reference available>\n\tat db.Pool.run(Pool.java:4)\n\
            \t- waiting to re-lock in wait() <0x1f> (a db.Pool)\n\n"
        )
    };
    assert_idle(&dump("TIMED_WAITING"));
    assert!(ok(LOCKS, dump("BLOCKED")).contains("Lock 0x1f <db.Pool>"));
}

#[test]
fn an_owner_is_believed_wherever_it_is_named() {
    type Header = fn(&str, u32, &str, u32) -> String;
    let styles: [Header; 3] = [
        |name, id, owner, its| {
            format!(
                "\"{name}\" prio=0 tid=0x0 nid=0x0 blocked\n  java.lang.Thread.State: BLOCKED\n \
                on db.Row@{id} owned by \"{owner}\" Id={its}\n"
            )
        },
        |name, id, owner, its| {
            format!("\"{name}\" Id={id} in BLOCKED on lock=db.Row@{id}\n  owned by {owner} Id={its}\n")
        },
        |name, id, owner, its| {
            format!("\"{name}\" Id={id} in WAITING on lock=db.Sync@{id}\n  owned by {owner} Id={its}\n")
        },
    ];
    let frame = "\tat db.Log.run(Log.java:1)\n\n";
    for header in styles {
        assert_deadlock([&header("a b", 1, "c", 2), frame, &header("c", 2, "a b", 1), frame].concat());
    }
    assert_deadlock(fixture("actuator/basic.json"));
}

#[test]
fn an_owners_name_that_two_threads_have_proves_nothing() {
    let thread = |name: &str, state: &str| {
        format!("\"{name}\" prio=0 tid=0x0 nid=0x0\n  java.lang.Thread.State: {state}\n\tat db.Log.run(Log.java:1)\n\n")
    };
    let dump = thread("pool", "RUNNABLE") + &thread("pool", "BLOCKED\n on db.Row@1 owned by \"pool\" Id=1");
    let run = run(LOCKS, dump);
    assert!(run.status == 0 && run.err.contains("cannot be ruled out"), "{run:?}");
}

#[test]
fn a_compiler_threads_task_casts_no_doubt() {
    let dump = "\"C2\" #7 prio=9 nid=0x7\n   java.lang.Thread.State: RUNNABLE\n   Compiling: 9  4  db.Log::flush (18 bytes)\n\n";
    let run = run(LOCKS, dump);
    assert!(run.out.contains("No thread waits") && run.err.is_empty(), "{run:?}");
}

#[test]
fn a_deadlocks_section_may_be_pasted_without_its_title() {
    let link = |name: &str, lock: u32, holder: &str| {
        format!(
            "\"{name}\":\n  waiting to lock monitor 0x9 (object 0x{lock}, a db.Row),\n  which is held by \"{holder}\"\n"
        )
    };
    let stack = |name: &str, wanted: u32, held: u32| {
        format!(
            "\"{name}\":\n\tat db.Log.run(Log.java:1)\n\t- waiting to lock <0x{wanted}> (a db.Row)\n\
            \t- locked <0x{held}> (a db.Row)\n"
        )
    };
    let rule = "=".repeat(29) + "\n";
    let stacks = format!("{rule}{}{}\nFound 1 deadlock.\n", stack("a", 1, 2), stack("b", 2, 1));
    let links = format!("{rule}{}{}", link("a", 1, "b"), link("b", 2, "a"));
    assert_deadlock(format!("{links}\nJava stack information for the threads listed above:\n{stacks}"));
    assert_deadlock(stacks);
}

#[test]
fn syslogs_octal_escapes_are_line_breaks_and_tabs() {
    let lines =
        ["\"a\" #1 prio=5 tid=0x1 nid=0x1", "#011at db.Log.flush(Log.java:2)", "#011at db.Log.main(Log.java:1)"];
    let prefix = "Apr  9 08:15:02 host db[640]: ";
    for joint in ["#012", &format!("\n{prefix}")] {
        assert_eq!(ok("stackcollapse", format!("{prefix}{}\n", lines.join(joint))), "db.Log.main;db.Log.flush 1\n");
    }
}

#[test]
fn generated_classes_lose_their_numbers_unless_names_are_full() {
    let dump = |number: u32| {
        format!(
            "\"a\" #1 prio=5 nid=0x1\n\tat jdk.internal.reflect.GeneratedMethodAccessor{number}.invoke(Unknown Source)\n\
            \tat jdk.proxy{number}/jdk.proxy{number}.$Proxy{number}.get(Unknown Source)\n\
            \tat db.Log$$Lambda${number}/0x0000000800c0{number}.run(Unknown Source)\n\n"
        )
    };
    let expected = "db.Log$$Lambda.run;jdk.proxy.$Proxy.get;jdk.internal.reflect.GeneratedMethodAccessor.invoke 2\n";
    for tool in ["stackcollapse", "pstack-group --to folded"] {
        assert_eq!(ok(tool, dump(1) + &dump(22)), expected);
        assert_eq!(ok(&format!("{tool} --names full"), dump(1) + &dump(22)).lines().count(), 2);
    }
}

#[test]
fn a_methods_name_may_hold_blanks_and_brackets() {
    let dump = "#1 \"main\"\n      db.LogTest.flushes (twice) a day(LogTest.kt:5)\n      db.Main.main(Main.kt:1)\n\n";
    assert_eq!(ok("stackcollapse", dump), "db.Main.main;db.LogTest.flushes (twice) a day 1\n");
}

#[test]
fn headers_without_quotes_count_once_one_has_a_frame() {
    let idle = "Signal Dispatcher id=4 state=RUNNABLE\n\n";
    let blocked = |name: &str, id: u32, owner: &str| {
        format!(
            "{name} id={id} state=BLOCKED\n    - waiting to lock <0x{id}> (a Object)\n     owned by {owner}\n    at Shop.run(Shop.java:1)\n\n"
        )
    };
    let dump = [idle, &blocked("a clerk", 12, "b id=13"), &blocked("b", 13, "a clerk id=12")].concat();
    let report = says("pstack-group --locks --to tree", dump, 3, "1 deadlock");
    assert!(report.out.starts_with("3 threads") && report.out.contains("\"a clerk\" waits"), "{}", report.out);
    says("pstack-group", idle, 1, "no thread dump");
}

#[test]
fn the_text_reports_join_generated_classes_and_keep_the_other_digests() {
    let thread = |name: &str, leaf: &str, lambda: u32| {
        format!(
            "\"{name}\" #1 prio=5 nid=0x1\n\tat Shop.{leaf}(Shop.java:1)\n\tat Shop$$Lambda${lambda}/0x1.run(Unknown Source)\n\n"
        )
    };
    let dump = [thread("a", "bake", 1), thread("b", "bake", 2), thread("c", "sell", 2)].concat();
    for flags in ["", "--flat"] {
        let joined = ok(&format!("pstack-group {flags}"), &dump);
        assert!(joined.starts_with("Total num of digest group: 2\n") && joined.contains("[a,b]"), "{joined}");
        let line_before_c = format!("pstack-group {flags} --names full | grep -B1 -F '[c]'");
        assert!(joined.contains(&ok(&line_before_c, &dump)), "{joined}");
    }
}

#[test]
fn a_dump_that_hides_the_waits_for_initialisers_gives_no_all_clear() {
    let owners_known = |header: &str, method: &str| {
        let thread = |name: &str| {
            let header = header.replace("NAME", name).replace("ID", if name == "A" { "21" } else { "22" });
            format!("{header}\n\tat {name}.{method}(A.java:3)\n\tat java.lang.Thread.run(Thread.java:840)\n\n")
        };
        let is_jstack = header.contains("nid=");
        let dump = thread("A") + &thread("B") + if is_jstack { "JNI global refs: 4, weak refs: 0\n" } else { "" };
        json("pstack-group --locks --to json", dump)["owners_known"] == true
    };
    let jstack =
        |status| format!("\"NAME\" #ID prio=5 tid=0x1 nid=0xID {status} [0x1]\n   java.lang.Thread.State: RUNNABLE");
    for header in ["\"NAME\" prio=5 Id=ID RUNNABLE", "#ID \"NAME\" RUNNABLE 2025-01-31T12:00:00.5Z"] {
        assert!(!owners_known(header, "<clinit>") && owners_known(header, "work"), "{header}");
    }
    assert!(!owners_known(&jstack("in Object.wait()"), "<clinit>"));
    assert!(owners_known(&jstack("runnable"), "<clinit>"));
}
