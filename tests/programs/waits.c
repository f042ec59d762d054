/* The waits of the C library and the kernel. See waits.h. */
#define _GNU_SOURCE
#include "waits.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static pthread_t threads[SLOTS];
static atomic_int tids[SLOTS], holding, thread_count, about_to_wait[SLOTS];
static struct timespec far_off;

void meet(int thread) {
    holding++;
    while (thread_count == 0 || holding < thread_count) usleep(500);
    about_to_wait[thread] = 1;
}

static pthread_mutex_t *mutexes;

static void set_up(int slot, int (*set)(pthread_mutexattr_t *, int), int value) {
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    if (set(&attributes, value) != 0 || pthread_mutex_init(&mutexes[slot], &attributes) != 0) abort();
}

#define MUTEX(kind, set, value)                                                         \
    HOLD(kind) { set_up(slot, set, value), pthread_mutex_lock(&mutexes[slot]), rest(); } \
    WAIT(kind) { pthread_mutex_lock(&mutexes[slot]), abort(); }                          \
    TIMED(kind) { pthread_mutex_timedlock(&mutexes[slot], &far_off), abort(); }
MUTEX(mutex, pthread_mutexattr_settype, PTHREAD_MUTEX_NORMAL)
MUTEX(recursive, pthread_mutexattr_settype, PTHREAD_MUTEX_RECURSIVE)
MUTEX(checked, pthread_mutexattr_settype, PTHREAD_MUTEX_ERRORCHECK)
MUTEX(robust, pthread_mutexattr_setrobust, PTHREAD_MUTEX_ROBUST)
MUTEX(shared, pthread_mutexattr_setpshared, PTHREAD_PROCESS_SHARED)
MUTEX(inheriting, pthread_mutexattr_setprotocol, PTHREAD_PRIO_INHERIT)

static pthread_rwlock_t rwlocks[SLOTS];
HOLD(read_after_write) { pthread_rwlock_wrlock(&rwlocks[slot]), rest(); }
WAIT(read_after_write) { pthread_rwlock_rdlock(&rwlocks[slot]), abort(); }
TIMED(read_after_write) { pthread_rwlock_timedrdlock(&rwlocks[slot], &far_off), abort(); }
HOLD(write_after_write) { pthread_rwlock_wrlock(&rwlocks[slot]), rest(); }
WAIT(write_after_write) { pthread_rwlock_wrlock(&rwlocks[slot]), abort(); }
TIMED(write_after_write) { pthread_rwlock_timedwrlock(&rwlocks[slot], &far_off), abort(); }
HOLD(write_after_read) { pthread_rwlock_rdlock(&rwlocks[slot]), rest(); }
WAIT(write_after_read) { pthread_rwlock_wrlock(&rwlocks[slot]), abort(); }

static FILE *streams[SLOTS];
HOLD(stream) { flockfile(streams[slot] = fopen("/dev/null", "w")), rest(); }
WAIT(stream) { fputs("late\n", streams[slot]), abort(); }

HOLD(join) { rest(); }
WAIT(join) { pthread_join(threads[slot], NULL), abort(); }
TIMED(join) { pthread_timedjoin_np(threads[slot], NULL, &far_off), abort(); }

static pthread_spinlock_t spin_locks[SLOTS];
HOLD(spin) { pthread_spin_init(&spin_locks[slot], 0), pthread_spin_lock(&spin_locks[slot]), rest(); }
WAIT(spin) { pthread_spin_lock(&spin_locks[slot]), abort(); }

static pthread_once_t onces[SLOTS];
HOLD(once) { pthread_once(&onces[slot], rest), abort(); }
WAIT(once) { pthread_once(&onces[slot], abort), abort(); }

static sem_t semaphores[SLOTS];
HOLD(semaphore) { sem_init(&semaphores[slot], 0, 0), rest(); }
WAIT(semaphore) { for (;;) sem_wait(&semaphores[slot]); }

static pthread_barrier_t barriers[SLOTS];
HOLD(barrier) { pthread_barrier_init(&barriers[slot], NULL, 100), rest(); }
WAIT(barrier) { pthread_barrier_wait(&barriers[slot]), abort(); }

/* A futex of the program's own. Its next words are those of a mutex that its first waiter holds. */
static _Alignas(8) atomic_int gates[SLOTS][10];
HOLD(futex) { gates[slot][0] = 2, gates[slot][3] = 1, rest(); }
WAIT(futex) {
#ifndef NO_NAMES
    gates[slot][2] = gettid();
#endif
    for (;;) syscall(SYS_futex, gates[slot], 128 /* FUTEX_WAIT_PRIVATE */, 2, NULL);
}

static int open_file(int slot) {
    char name[] = {'f', 'a' + slot, 0};
    return open(name, O_RDWR | O_CREAT, 0600);
}
static const struct flock whole_file = {.l_type = F_WRLCK};
HOLD(flock) { flock(open_file(slot), LOCK_EX), rest(); }
WAIT(flock) { flock(open_file(slot), LOCK_EX), abort(); }
HOLD(file_range) { fcntl(open_file(slot), F_OFD_SETLK, &whole_file), rest(); }
WAIT(file_range) { fcntl(open_file(slot), F_OFD_SETLKW, &whole_file), abort(); }

/* A signal's handler sleeps until a flag is cleared, which never happens. */
KEEP static void on_signal(int number) { for (;;) sleep(100); }
HOLD(handler) { rest(); }
WAIT(handler) { signal(SIGUSR1, on_signal), raise(SIGUSR1), abort(); }

/* The holder is no thread of the program. */
static void *take_and_end(void *mutex) { return pthread_mutex_lock(mutex), NULL; }
HOLD(ended_holder) {
    pthread_t holder;
    set_up(slot, pthread_mutexattr_settype, PTHREAD_MUTEX_ERRORCHECK);
    pthread_create(&holder, NULL, take_and_end, &mutexes[slot]), pthread_join(holder, NULL), rest();
}
WAIT(ended_holder) { pthread_mutex_lock(&mutexes[slot]), abort(); }
HOLD(other_process) {
    atomic_int *is_taken = (atomic_int *)&mutexes[SLOTS + slot];
    set_up(slot, pthread_mutexattr_setpshared, PTHREAD_PROCESS_SHARED);
    if (fork() == 0) prctl(PR_SET_PDEATHSIG, SIGKILL), pthread_mutex_lock(&mutexes[slot]), *is_taken = 1, sleep(120), _exit(0);
    while (!*is_taken) usleep(500);
    rest();
}
WAIT(other_process) { pthread_mutex_lock(&mutexes[slot]), abort(); }

static pthread_mutex_t queues[SLOTS];
static pthread_cond_t conditions[SLOTS];
IDLE(condition) { for (pthread_mutex_lock(&queues[slot]);;) pthread_cond_wait(&conditions[slot], &queues[slot]); }
IDLE(timed_condition) {
    for (pthread_mutex_lock(&queues[slot]);;) pthread_cond_timedwait(&conditions[slot], &queues[slot], &far_off);
}
IDLE(sleep) { for (;;) sleep(1000); }
IDLE(poll) { for (;;) poll(NULL, 0, 1000000); }
IDLE(epoll) {
    struct epoll_event event;
    for (int set = epoll_create1(0);;) epoll_wait(set, &event, 1, -1);
}
IDLE(accept) {
    /* An address of no length is given a name of its own. */
    int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    struct sockaddr address = {AF_UNIX};
    if (bind(listener, &address, sizeof address.sa_family) != 0 || listen(listener, 1) != 0) abort();
    for (;;) accept(listener, NULL, NULL);
}
KEEP void other_read(int slot) {
    int ends[2];
    char byte;
    if (pipe(ends) == 0) while (read(ends[0], &byte, 1) != 0) {}
    abort();
}

static const struct part *all_parts;

static void *begin(void *number) {
    int index = (int)(long)number;
    char name[] = {'t', '0' + index, 0};
    prctl(PR_SET_NAME, name);
    tids[index] = gettid();
    all_parts[index].body();
    abort();
}

static int is_asleep(int index) {
    char path[64], text[256] = "";
    snprintf(path, sizeof path, "/proc/self/task/%d/stat", tids[index]);
    int file = open(path, O_RDONLY);
    if (read(file, text, sizeof text - 1) < 0) abort();
    close(file);
    return strstr(text, ") S ") != NULL;
}

static double cpu_seconds(int index) {
    clockid_t clock;
    struct timespec time;
    pthread_getcpuclockid(threads[index], &clock), clock_gettime(clock, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

void play(const struct part *parts, int count) {
    /* Where Yama is on, only a parent may attach without this. */
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    alarm(120);
    all_parts = parts;
    far_off.tv_sec = time(NULL) + 600;
    mutexes = mmap(NULL, 2 * SLOTS * sizeof *mutexes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pthread_attr_t small;
    pthread_attr_init(&small), pthread_attr_setstacksize(&small, 256 << 10);
    for (long index = 0; index < count; index++) pthread_create(&threads[index], &small, begin, (void *)index);
    thread_count = count;

    for (int index = 0; index < count; index++) {
        while (!about_to_wait[index]) usleep(500);
        /* A thread that has spun for a millisecond has reached its lock. */
        for (double start = cpu_seconds(index); parts[index].spins && cpu_seconds(index) < start + 1e-3;) usleep(500);
    }
    /* A thread may nap on its way, so all must be asleep several times in a row. */
    for (int calm = 0; calm < 4; usleep(1000)) {
        calm++;
        for (int index = 0; index < count; index++)
            if (!parts[index].spins && !is_asleep(index)) calm = 0;
    }
    dprintf(1, "ready\n");
    for (;;) pause();
}
