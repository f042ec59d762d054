//! The waits of Rust's standard library and of parking_lot. See waits.h.

use std::process::abort;
use std::sync::{Barrier, Condvar, Mutex, Once, RwLock, mpsc};

const SLOTS: usize = 16;

static MUTEXES: [Mutex<()>; SLOTS] = [const { Mutex::new(()) }; SLOTS];
static RWLOCKS: [RwLock<()>; SLOTS] = [const { RwLock::new(()) }; SLOTS];
static ONCES: [Once; SLOTS] = [const { Once::new() }; SLOTS];
static BARRIERS: [Barrier; SLOTS] = [const { Barrier::new(100) }; SLOTS];
static PARKING_MUTEXES: [parking_lot::Mutex<()>; SLOTS] = [const { parking_lot::Mutex::new(()) }; SLOTS];
static PARKING_RWLOCKS: [parking_lot::RwLock<()>; SLOTS] = [const { parking_lot::RwLock::new(()) }; SLOTS];

macro_rules! kind {
    ($hold:ident, $wait:ident, |$slot:ident, $rest:ident| $take:expr, $ask:expr) => {
        #[unsafe(no_mangle)]
        extern "C" fn $hold($slot: i32, $rest: extern "C" fn()) {
            let $slot = $slot as usize;
            let _held = $take;
            $rest();
        }

        #[unsafe(no_mangle)]
        extern "C" fn $wait($slot: i32) {
            let $slot = $slot as usize;
            let _got = $ask;
            abort();
        }
    };
}

kind!(hold_rust_mutex, wait_rust_mutex, |slot, rest| MUTEXES[slot].lock(), MUTEXES[slot].lock());
kind!(hold_rust_rwlock, wait_rust_rwlock, |slot, rest| RWLOCKS[slot].read(), RWLOCKS[slot].write());
kind!(hold_rust_once, wait_rust_once, |slot, rest| ONCES[slot].call_once(|| rest()), ONCES[slot].call_once(|| {}));
kind!(hold_rust_barrier, wait_rust_barrier, |slot, rest| slot, BARRIERS[slot].wait());
kind!(hold_rust_full_channel, wait_rust_full_channel, |slot, rest| slot, {
    let (sender, _receiver) = mpsc::sync_channel(0);
    sender.send(slot)
});
kind!(hold_parking_mutex, wait_parking_mutex, |slot, rest| PARKING_MUTEXES[slot].lock(), PARKING_MUTEXES[slot].lock());
kind!(
    hold_parking_rwlock,
    wait_parking_rwlock,
    |slot, rest| PARKING_RWLOCKS[slot].write(),
    PARKING_RWLOCKS[slot].read()
);

#[unsafe(no_mangle)]
extern "C" fn idle_rust_condition(_: i32) {
    drop(Condvar::new().wait_while(Mutex::new(()).lock().unwrap(), |()| true));
}

#[unsafe(no_mangle)]
extern "C" fn idle_rust_channel(_: i32) {
    let (_sender, receiver) = mpsc::channel::<()>();
    receiver.recv().unwrap();
}
