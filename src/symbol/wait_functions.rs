//! The functions in which threads wait, by their canonical names. A `*` stands for any text, and the first row that
//! matches decides. A function of Python's standard library is written `py:MODULE:FUNCTION`.
//!
//! A name that is missing here can only make a wait unexplained, which is the safe side. So a function belongs among
//! those that wait for work only if it never runs the program's own code.

use super::waits::{LockKind, Role};

pub(super) const WAIT_FUNCTIONS: [(Role, &str); 18] = [
    (
        Role::IdleLoop,
        "native_halt native_safe_halt pv_native_safe_halt default_idle arch_cpu_idle poll_idle mwait_idle xen_idle
        cpu_do_idle cpu_idle intel_idle* mwait_idle_with_hints* acpi_safe_halt acpi_idle_do_entry acpi_idle_enter*
        acpi_processor_ffh_cstate_enter cpuidle_enter cpuidle_enter_state default_idle_call do_idle cpu_idle_poll*
        xen_safe_halt tdx_safe_halt arch_safe_halt xen_hypercall_sched_op io_idle snooze_loop mach_cpu_idle i86_mwait
        machine_idle",
    ),
    (Role::SignalFrame, "restore_rt sigtramp kernel_rt_sigreturn"),
    (
        Role::Lock(LockKind::PthreadMutex),
        "pthread_mutex_lock* pthread_mutex_timedlock* pthread_mutex_clocklock* pthread_mutex_cond_lock*
        pthread_mutex_firstfit_lock* mtx_lock mtx_timedlock",
    ),
    (
        Role::Lock(LockKind::OtherOfCLibrary),
        "pthread_rwlock_*rdlock* pthread_rwlock_*wrlock* pthread_spin_lock lll_lock_wait* lll_timedlock_wait*
        lll_robust_lock_wait lll_mutex_lock* futex_lock_pi* futex_clocklock* flockfile IO_flockfile lockfile",
    ),
    (
        Role::Lock(LockKind::Other),
        "flock lockf* fcntl fcntl64* fcntl_nocancel* syscall.Flock syscall.FcntlFlock sun.nio.ch.*.lock0
        cxa_guard_acquire gthread_*mutex_lock gthread_*mutex_timedlock std::*mutex::lock* std::*mutex*::try_lock_*
        std::*shared_mutex*::lock* boost::*mutex::lock*
        psynch_mutexwait psynch_rw_*lock os_unfair_lock_lock* Rtl*CriticalSection* RtlAcquireSRWLock*
        *Mutex::lock* *Mutex::Lock* *Mutex::Reader*Lock *Mutex::WriterLock *SpinLock::*Lock *SpinLock::lock*
        *RwLock::read* *RwLock::write* *RwLock::lock* *RwLock::upgrade* *RwLock::wait_for_readers
        g_mutex_lock* g_rec_mutex_lock g_rw_lock_reader_lock g_rw_lock_writer_lock g_bit_lock g_pointer_bit_lock*
        g_once_init_enter* uv_mutex_lock uv_rwlock_rdlock uv_rwlock_wrlock
        take_gil PyEval_RestoreThread PyEval_AcquireThread PyEval_AcquireLock PyGILState_Ensure PyThreadState_Attach
        LWLockAcquire* LWLockWaitForVar WaitOnLock ProcSleep s_lock perform_spin_delay LockBufferForCleanup
        sync.runtime_Semacquire*Mutex* sync.(*Mutex).Lock sync.(*Mutex).lockSlow sync.(*RWMutex).RLock
        internal/sync.*Mutex* runtime.lock2
        java.util.concurrent.locks.Reentrant* java.util.concurrent.locks.Stamped* ObjectMonitor::enter*",
    ),
    (
        Role::Initialiser,
        "pthread_once* call_once gthread_once std::call_once std::*::call_once std::*Once::call* std::*Once::wait*
        parking_lot::*Once::call* once_cell::imp::initialize* once_cell::imp::wait absl::*CallOnceImpl
        g_once_impl Py_HandlePending drop_gil",
    ),
    (
        Role::AwaitsResult,
        "pthread_barrier_wait std::*future*::get std::*future*::wait* std::*future_base*::wait*
        std::*future_base*::_M_get_result std::*assoc_sub_state::*wait* std::*latch::*wait std::*barrier*::*wait
        boost::*future*::get boost::*future*::wait* absl::*Notification::Wait* absl::*BlockingCounter::Wait
        absl::*Barrier::Block std::*Barrier::wait *mpmc::*::send* *mpsc::*::send* crossbeam_channel::*::send*
        crossbeam_utils::*WaitGroup::wait rayon_core::*Latch::wait* tokio::*::block_on futures_executor::*block_on
        futures_executor::*run_executor async_io::*block_on pollster::block_on
        c10d::*Work*::wait c10d::*Work*::synchronize* c10d::*Store::wait c10d::*Store::doWait gloo::*Buffer::wait*
        cuda*Synchronize cu*Synchronize hip*Synchronize MPI_Wait* MPI_Barrier MPI_All* MPI_Bcast MPI_Reduce* MPI_Send
        PMPI_Wait* PMPI_Barrier PMPI_All* PMPI_Bcast PMPI_Reduce* PMPI_Send
        PyThread_acquire_lock* acquire_timed lock_PyThread_acquire_lock rlock_acquire PyMutex_Lock* PyParkingLot_Park
        PyEvent_Wait*
        py:_base:result py:_base:exception py:_base:wait py:_base:as_completed py:queue:put py:queue:join py:queues:put
        py:threading:acquire py:threading:__enter__ py:threading:_acquire_restore py:threading:_wait
        py:pool:get py:pool:wait py:pool:next
        runtime.chansend* sync.(*WaitGroup).Wait sync.runtime_SemacquireWaitGroup internal/poll.(*pollDesc).waitWrite
        io.(*pipe).write io.(*pipe).Write net.(*pipe).write net.(*pipe).Write database/sql.(*DB).conn *semaphore.(*Weighted).Acquire
        *Future.get *Future.join *Future.waitingGet *Future.timedGet *Future.await* *FutureTask.get *Promise.await*
        *ForkJoinTask.*wait* *ForkJoinTask.join *ForkJoinTask.get *CountDownLatch.await *CyclicBarrier.*wait
        *ExecutorService.invokeAny *ExecutorService.doInvokeAny *Phaser.*waitAdvance* *Exchanger.exchange *Queue.put *Queue.offer *Deque.put* *Deque.offer*
        *LinkedTransferQueue.transfer java.io.PipedInputStream.awaitSpace java.io.PipedReader.receive",
    ),
    (
        Role::Condition,
        "pthread_cond_*wait* cnd_wait cnd_timedwait psynch_cvwait g_cond_wait* uv_cond_*wait
        std::*condition_variable*::*wait* *Condvar::wait* absl::*CondVar::Wait* absl::*Mutex::Await*
        java.lang.Object.wait java.lang.Object.wait0 java.util.concurrent.locks.*Condition*.await*
        java.util.concurrent.locks.*ConditionNode.block sync.runtime_notifyListWait sync.(*Cond).Wait
        py:threading:wait Condition.wait Event.wait",
    ),
    (
        Role::Join,
        "pthread_*join* thrd_join std::*thread::join std::*Thread::join std::*JoinInner::join std::*JoinHandle::join
        java.lang.Thread.join py:threading:join py:threading:_wait_for_tstate_lock py:threading:_shutdown
        wait_for_tstate_lock Thread._wait_for_tstate_lock",
    ),
    (
        Role::Sleep,
        "epoll_wait epoll_pwait* uv__epoll_*wait poll ppoll poll_chk select select6* select$* pselect pselect6* accept accept4
        nanosleep* clock_nanosleep* sleep usleep pause sigwait* sigtimedwait* sigsuspend waitpid waitid wait4
        msgrcv mq_*receive io_getevents io_uring_enter* io_uring_get_cqe io_uring_wait_cqe* kevent* port_get port_getn
        semwait_signal workq_kernreturn mach_msg* ZwDelayExecution NtDelayExecution
        ZwRemoveIoCompletion* NtRemoveIoCompletion* ZwWaitForWorkViaWorkerFactory NtWaitForWorkViaWorkerFactory
        std::thread::sleep std::thread::*::sleep",
    ),
    (
        Role::RuntimeSleep,
        "java.lang.Thread.sleep* java.lang.ref.Reference.waitForReferencePendingList
        java.lang.ProcessHandleImpl.waitForProcessExit0 java.lang.UNIXProcess.waitForProcessExit
        sun.nio.*.poll sun.nio.*.poll0 sun.nio.*.epollWait sun.nio.*.wait sun.nio.*.accept sun.nio.*.accept0
        sun.nio.*.kevent* java.net.*.socketAccept java.net.*.accept0 io.netty.*.epollWait* io.netty.*.keventWait
        time.Sleep runtime.chanrecv* runtime.selectgo runtime.block runtime.netpoll* runtime.epollwait runtime.usleep
        runtime.notesleep runtime.notetsleep* *syscall.EpollWait internal/poll.runtime_pollWait os/signal.signal_recv
        py:selectors:select py:socket:accept py:subprocess:*wait py:popen_fork:poll py:thread:_worker
        Popen.wait *Selector.select socket.accept",
    ),
    (
        Role::AwaitsWork,
        "*mpmc::*::recv* *mpsc::*::recv* *mpsc::*Iter::next crossbeam_channel::*::recv* crossbeam_channel::*select*
        flume::*::recv* g_async_queue_*pop* std::thread::scope* rayon_core::sleep::Sleep::*
        tokio::*multi_thread::*::park* tokio::*thread_pool::*::park* tokio::runtime::blocking::pool::Inner::run
        node::*StartIoThreadMain node::inspector::StartIoThread*
        GangWorker::* GangTaskDispatcher::worker_* WorkerThread::run WorkerTaskDispatcher::worker_* signal_thread_entry
        check_pending_signals os::signal_wait G1ConcurrentRefineThread::* G1*ConcurrentRefineThread::wait*
        *Queue.take *Queue.poll *Deque.take* *Deque.poll* *ReferenceQueue.remove* *ThreadPoolExecutor.getTask
        *ThreadPoolExecutor.awaitTermination *ForkJoinPool.awaitWork *ForkJoinPool.runWorker *ForkJoinPool.scan
        java.util.concurrent.DelayScheduler.loop java.lang.VirtualThread.sleep* java.lang.VirtualThread.joinNanos
        java.lang.VirtualThread.takeVirtualThreadListToUnblock sun.nio.ch.Poller.*
        *CoroutineScheduler$Worker.park *ReservedThread.reservedWait *ReservedThread.waitForTask
        runtime.stopm runtime.bgsweep runtime.bgscavenge runtime.forcegchelper runtime.gcBgMarkWorker runtime.runfinq
        runtime.runFinalizers runtime.runCleanups runtime.updateMaxProcsGoroutine py:queue:get py:queues:get
        queue_SimpleQueue_get* py:pool:worker py:pool:_handle_*",
    ),
    (
        Role::Blocks,
        "futex* do_futex* *_futex_wait* *::futex_wait *atomic_futex_unsigned* timedwait timedwait_cp ulock_wait* lwp_park
        sem_*wait* new_sem_*wait* semop semtimedop semaphore_*wait* uv_sem_wait uv__sem_wait *Semaphore::wait*
        WaitFor*Object* ZwWaitFor* NtWaitFor* std::thread::park* std::thread::*::park* *::Parker::park*
        parking_lot_core::*park* absl::*Waiter::Wait Parker::park Unsafe_Park
        runtime.futex* runtime.gopark* runtime.semacquire* sync.runtime_Semacquire*
        *.misc.Unsafe.park java.util.concurrent.locks.LockSupport.park* java.lang.VirtualThread.park*
        java.lang.VirtualThread.yieldContinuation jdk.internal.vm.Continuation.yield*",
    ),
    (Role::RawSystemCall, "syscall"),
    (
        Role::Wrapper,
        "*syscall_cancel* syscall_cp* cp_begin cp_end sccp syscall0 syscall1 syscall2 syscall3 syscall4 syscall5
        syscall6 kernel_vsyscall L_lock_* L_cond_lock_* WaitEventSetWait* WaitLatch*",
    ),
    (
        Role::ForkedMain,
        "AuxiliaryProcessMain StartAutoVacLauncher StartAutoVacWorker StartBackgroundWorker SysLogger_Start pgarch_start
        pgstat_start",
    ),
    (Role::Interpreter, "PyEval_EvalFrame*"),
    (
        Role::HidesThreads,
        "runtime.mstart* runtime.mcall runtime.rt0_go JLI_Launch JavaMain JavaCalls::* thread_native_entry vm_exec_core",
    ),
];
