//! What `pstack-group` makes of the waits in text dumps.

use serde_json::{Value, json as value};

use crate::support::{ok, run, says};

/// A gdb dump. Each thread is its functions, leaf first.
fn gdb(threads: &[&str]) -> String {
    let mut text = String::new();
    for (functions, id) in threads.iter().zip(1..) {
        text += &format!("Thread {id} (Thread 0x7f00 (LWP 10{id})):\n");
        for (number, function) in functions.split(' ').chain(["main"]).enumerate() {
            text += &format!("#{number}  0x0000000000001000 in {function} () at a.c:{id}{number}\n");
        }
    }
    text
}

fn summary(dump: &str) -> String {
    ok("pstack-group --to tree | sed -n 1p", dump).trim().to_owned()
}

fn report(dump: &str) -> Value {
    serde_json::from_str(&run("pstack-group --locks --to json", dump).out).unwrap()
}

#[test]
fn a_wait_that_nothing_explains_is_shown_and_gets_no_all_clear() {
    let dump = gdb(&["syscall pass_gate", "futex_wait pthread_cond_wait serve", "sem_wait take_permit", "read fetch"]);
    assert_eq!(summary(&dump), "4 threads: 1 idle, 0 waiting for a lock, 2 waiting, 1 other");
    let run = says("pstack-group --locks --skip-idle --to tree", &dump, 0, "2 threads wait ");
    assert!(run.out.matches("[waiting]").count() == 2 && !run.out.contains("No thread waits"), "{}", run.out);
    assert_eq!(ok("stackcollapse --skip-idle | wc -l", &dump).trim(), "3");
}

#[test]
fn a_cycle_through_a_timed_lock_will_time_out() {
    let dump =
        gdb(&["pthread_mutex_lock", "pthread_mutex_clocklock"]) + "futex 1 0xa0 owner 102\nfutex 2 0xb0 owner 101\n";
    assert_eq!((&report(&dump)["deadlocks"], &report(&dump)["locks"][1]["timed"]), (&value!([]), &value!(["2"])));
    assert!(ok("pstack-group --locks", &dump).contains("will time out"));
    says("pstack-group --locks", dump.replace("clocklock", "lock"), 3, "1 deadlock");
}

#[test]
fn the_words_that_gdb_prints_name_an_owner_only_inside_a_pthread_mutex() {
    let dump =
        gdb(&["pthread_rwlock_wrlock", "syscall Mutex::lock"]) + "futex 1 0xa0 owner 102\nfutex 2 0xb0 owner 101\n";
    assert_eq!(report(&dump)["locks"], value!([{"lock": null, "label": null, "owner": null, "waiters": ["1", "2"]}]));
}

#[test]
fn an_owner_that_one_waiter_names_closes_the_cycle_of_another() {
    let waiter = |id: u32, mutex: &str| {
        format!("Thread {id} (LWP 10{id}):\n#0  0x1 in pthread_mutex_lock (mutex={mutex}) at a.c:1\n\n")
    };
    let dump = [waiter(1, "0xa0"), waiter(2, "0xb0"), waiter(3, "0xa0")].concat();
    says("pstack-group --locks", dump + "futex 2 0xb0 owner 101\nfutex 3 0xa0 owner 102\n", 3, "1 deadlock");
}

#[test]
fn a_goroutine_is_idle_only_if_it_waits_for_work() {
    let goroutine = |id: u32, state: &str, functions: &str| {
        let frames = String::from_iter(functions.split(' ').map(|name| format!("{name}(...)\n\t/src/a.go:{id}\n")));
        format!("goroutine {id} [{state}]:\n{frames}\n")
    };
    let dump = [
        goroutine(1, "semacquire", "runtime.gopark runtime.goparkunlock sync.(*RWMutex).RLock main.main"),
        goroutine(2, "chan send", "main.produce"),
        goroutine(3, "chan receive (nil chan)", "main.listen"),
        goroutine(4, "semacquire", "sync.runtime_Semacquire sync.(*WaitGroup).Wait main.audit"),
        goroutine(5, "chan receive", "runtime.gopark main.serve"),
        goroutine(6, "GC sweep wait", "runtime.gopark runtime.goparkunlock runtime.bgsweep"),
    ];
    assert_eq!(summary(&dump.concat()), "6 threads: 2 idle, 1 waiting for a lock, 3 waiting, 0 other");
}

#[test]
fn a_java_cycle_with_a_time_limit_is_a_deadlock_only_by_the_jvms_own_word() {
    let thread = |name: &str, state: &str, wants: &str, has: &str| {
        format!(
            "\"{name}\" #1 prio=5 nid=0x1 waiting on condition\n   java.lang.Thread.State: {state} (parking)\n\
            \tat jdk.internal.misc.Unsafe.park(Native Method)\n\
            \t- parking to wait for  <{wants}> (a java.util.concurrent.locks.ReentrantLock$NonfairSync)\n\
            \tat java.lang.Thread.run(Thread.java:840)\n\n   Locked ownable synchronizers:\n\t- <{has}> (a Sync)\n\n"
        )
    };
    let dump = thread("a", "WAITING", "0x1", "0x2") + &thread("b", "TIMED_WAITING", "0x2", "0x1");
    assert!(ok("pstack-group --locks", &dump).contains("will time out"));
    let link = |name: &str, lock: &str, holder: &str| {
        format!("\"{name}\":\n  waiting for ownable synchronizer {lock}, (a Sync),\n  which is held by \"{holder}\"\n")
    };
    let stated = dump + "Found one Java-level deadlock:\n" + &link("a", "0x1", "b") + &link("b", "0x2", "a");
    says("pstack-group --locks", stated, 3, "1 deadlock");
}

#[test]
fn the_native_frames_of_a_runtime_with_its_own_threads_get_no_all_clear() {
    let dump = gdb(&["runtime.futex runtime.notesleep runtime.stopm runtime.mcall"]);
    assert_eq!(summary(&dump), "1 thread: 1 idle, 0 waiting for a lock, 0 other");
    says("pstack-group --locks", dump, 0, "runtime's own threads and locks");
}

#[test]
fn the_tree_has_every_line_at_which_a_groups_own_code_waits() {
    let lock = "syscall <std[1f2e]::sys::Mutex>::lock_contended take_both";
    let tree = ok("pstack-group --to tree", gdb(&[lock, lock, "pthread_cond_wait take_both"]));
    assert!(tree.contains("from take_both (a.c:12, a.c:22)") && tree.contains("from take_both (a.c:31)"), "{tree}");
}

#[test]
fn a_holder_that_joins_a_thread_gets_no_all_clear() {
    let owner = "futex 1 0xa0 owner 102\n";
    let joining = gdb(&["pthread_mutex_lock", "futex_wait pthread_join"]) + owner;
    says("pstack-group --locks", &joining, 0, "waits for a thread to end");
    assert_eq!(report(&joining)["owners_known"], false);
    assert_eq!(report(&(gdb(&["pthread_mutex_lock", "nanosleep"]) + owner))["owners_known"], true);
}

#[test]
fn a_writer_that_waits_for_room_in_a_pipe_is_not_idle() {
    let dump =
        "goroutine 20 [select]:\nio.(*pipe).write(0x1)\n\t/go/src/io/pipe.go:86 +0x212\nmain.main()\n\t/a.go:3 +0x1\n";
    assert!(ok("pstack-group --locks", dump).contains("Some threads wait, though not for a known lock"));
}
