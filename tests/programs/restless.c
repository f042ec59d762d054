/* restless MODE COUNTERS: a process that keeps doing what a tracer must not disturb.
 *
 * It always starts and ends threads, forks children, and counts the SIGRTMIN that it takes. In the mode `exec` it also
 * starts itself afresh every few milliseconds, from any thread, and in `exit` it soon ends with status 42. In the mode
 * `ambush` it has many threads, and calls exec as soon as a tracer has the first one.
 *
 * COUNTERS is a file with the numbers of `struct counters`, which last through an exec. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define TAKERS 2

static struct counters {
    atomic_long heartbeats, signals, starts, failed_children;
} *counters;
static char **arguments;
static sigset_t counted;
static atomic_int is_leaving, takers_done;

static void start(void *(*body)(void *)) {
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 128 << 10);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    /* It fails while another thread is in exec. */
    while (pthread_create(&thread, &attributes, body, NULL) != 0) usleep(1000);
}

static void count_signal(int number) { counters->signals++; }

/* An exec kills the other threads, and with them a signal that one has just taken. So the takers stand down first. */
static void *take_signals(void *none) {
    pthread_sigmask(SIG_UNBLOCK, &counted, NULL);
    while (!is_leaving) usleep(1000);
    pthread_sigmask(SIG_BLOCK, &counted, NULL);
    takers_done++;
    return none;
}

static void *rest(void *none) { for (;;) pause(); }
static void *live_briefly(void *none) { return usleep(random() % 2000), none; }
static void *start_threads(void *none) { for (;; usleep(1500)) start(live_briefly), counters->heartbeats++; }

static void *start_children(void *none) {
    for (int turn = 0;; usleep(10000), turn++) {
        int status = 0;
        pid_t child = turn % 2 ? fork() : vfork();
        if (child == 0) _exit(7);
        if (child > 0 && waitpid(child, &status, 0) == child && status != 7 << 8) counters->failed_children++;
    }
}

static void *leave(void *none) {
    int is_ambush = strcmp(arguments[1], "ambush") == 0;
    if (!is_ambush) usleep(random() % 40000);
    if (strcmp(arguments[1], "exit") == 0) exit(42);
    for (is_leaving = 1; takers_done < TAKERS;) usleep(200);
    int status = open("/proc/self/status", O_RDONLY | O_CLOEXEC);
    for (char text[512] = ""; is_ambush; usleep(50)) {
        if (pread(status, text, sizeof text - 1, 0) > 0 && !strstr(text, "TracerPid:\t0\n")) break;
    }
    execv(arguments[0], arguments);
    abort();
}

int main(int count, char **words) {
    arguments = words;
    const char *mode = words[1];
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    int file = open(words[2], O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (ftruncate(file, sizeof *counters) != 0) abort();
    counters = mmap(NULL, sizeof *counters, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    srandom(getpid() + counters->starts);
    /* The children of the program before this one. */
    while (waitpid(-1, NULL, WNOHANG) > 0) {}

    sigemptyset(&counted), sigaddset(&counted, SIGRTMIN);
    pthread_sigmask(SIG_BLOCK, &counted, NULL);
    signal(SIGRTMIN, count_signal);
    for (int left = TAKERS; left > 0; left--) start(take_signals);
    for (int left = strcmp(mode, "ambush") == 0 ? 300 : 20; left > 0; left--) start(rest);
    start(start_threads), start(start_children);
    if (counters->starts++ == 0) alarm(900), dprintf(1, "ready\n");

    if (strcmp(mode, "stay") == 0) rest(NULL);
    if (strcmp(mode, "ambush") != 0 && random() % 3 == 0) leave(NULL);
    start(leave), rest(NULL);
}
