// The waits of Abseil, GLib and CPython, which must be installed. See waits.h.
#include <Python.h>
#include <absl/base/call_once.h>
#include <absl/synchronization/mutex.h>
#include <absl/synchronization/notification.h>
#include <glib.h>

#include "waits.h"

// A debugging build of Abseil would end the program at a cycle, where it is meant to hang.
static const bool hangs = (absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore), true);
static absl::Mutex mutexes[SLOTS];
static absl::once_flag onces[SLOTS];
static absl::Notification notifications[SLOTS];
static GMutex g_mutexes[SLOTS];
static GRWLock g_rwlocks[SLOTS];
static gsize g_onces[SLOTS];
static PyThread_type_lock python_locks[SLOTS];

// The interpreter starts before the threads do, and nothing holds its lock.
static PyThreadState *main_state = (Py_InitializeEx(0), PyEval_SaveThread());

extern "C" {
HOLD(absl_mutex) { mutexes[slot].Lock(), rest(); }
WAIT(absl_mutex) { mutexes[slot].ReaderLock(), abort(); }
HOLD(absl_once) { absl::call_once(onces[slot], rest), abort(); }
WAIT(absl_once) { absl::call_once(onces[slot], abort), abort(); }
HOLD(absl_notification) { rest(); }
WAIT(absl_notification) { notifications[slot].WaitForNotification(), abort(); }
HOLD(glib_mutex) { g_mutex_lock(&g_mutexes[slot]), rest(); }
WAIT(glib_mutex) { g_mutex_lock(&g_mutexes[slot]), abort(); }
HOLD(glib_rwlock) { g_rw_lock_reader_lock(&g_rwlocks[slot]), rest(); }
WAIT(glib_rwlock) { g_rw_lock_writer_lock(&g_rwlocks[slot]), abort(); }
HOLD(glib_once) { if (g_once_init_enter(&g_onces[slot])) rest(); }
WAIT(glib_once) { (void)g_once_init_enter(&g_onces[slot]), abort(); }
HOLD(gil) { PyGILState_Ensure(), rest(); }
WAIT(gil) { PyGILState_Ensure(), abort(); }
HOLD(python_lock) { PyThread_acquire_lock(python_locks[slot] = PyThread_allocate_lock(), WAIT_LOCK), rest(); }
WAIT(python_lock) { PyThread_acquire_lock(python_locks[slot], WAIT_LOCK), abort(); }
IDLE(glib_queue) { g_async_queue_pop(g_async_queue_new()), abort(); }
}
