// A program that is slow because it waits. Two clerks share a ledger, and hold its lock while a slow supplier
// answers. Each thread times its own waits, so that a profile can be checked against what it prints.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#define ORDERS 10

struct clerk {
    const char *name;
    long for_ledger, for_supplier, lifetime;
};

static pthread_mutex_t ledger = PTHREAD_MUTEX_INITIALIZER;
static int questions[2], answers[2];

static long read_clock(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

// This clock runs only while the thread is off the CPU.
static long time_off_cpu(void) {
    return read_clock(CLOCK_MONOTONIC) - read_clock(CLOCK_THREAD_CPUTIME_ID);
}

static void price_order(void) {
    long end = read_clock(CLOCK_THREAD_CPUTIME_ID) + 12000000;
    while (read_clock(CLOCK_THREAD_CPUTIME_ID) < end)
        for (volatile int step = 0; step < 100000; step++) {}
}

static void open_ledger(void) {
    pthread_mutex_lock(&ledger);
}

static void ask_supplier(void) {
    char message = '?';
    if (write(questions[1], &message, 1) != 1) _exit(1);
    if (read(answers[0], &message, 1) != 1) _exit(1);
}

static void *clerk(void *argument) {
    struct clerk *self = argument;
    long start = read_clock(CLOCK_MONOTONIC);
    pthread_setname_np(pthread_self(), self->name);
    for (int order = 0; order < ORDERS; order++) {
        price_order();
        long before = time_off_cpu();
        open_ledger();
        long between = time_off_cpu();
        ask_supplier();
        self->for_supplier += time_off_cpu() - between;
        self->for_ledger += between - before;
        pthread_mutex_unlock(&ledger);
    }
    self->lifetime = read_clock(CLOCK_MONOTONIC) - start;
    return NULL;
}

static void *supplier(void *unused) {
    char message;
    pthread_setname_np(pthread_self(), "supplier");
    while (read(questions[0], &message, 1) == 1) {
        usleep(30000);
        if (write(answers[1], &message, 1) != 1) break;
    }
    return unused;
}

int main(void) {
    struct clerk clerks[2] = {{.name = "clerk-1"}, {.name = "clerk-2"}};
    pthread_t threads[3];
    if (pipe(questions) != 0 || pipe(answers) != 0) return 1;
    pthread_create(&threads[2], NULL, supplier, NULL);
    for (int index = 0; index < 2; index++) pthread_create(&threads[index], NULL, clerk, &clerks[index]);
    for (int index = 0; index < 2; index++) {
        pthread_join(threads[index], NULL);
        struct clerk *it = &clerks[index];
        printf("%s open_ledger %ld\n%s ask_supplier %ld\n", it->name, it->for_ledger, it->name, it->for_supplier);
        printf("%s lifetime %ld\n", it->name, it->lifetime);
    }
    close(questions[1]);
    return pthread_join(threads[2], NULL);
}
