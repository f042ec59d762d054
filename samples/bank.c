/* Hangs on purpose: two threads take two mutexes in opposite orders, among many that wait for work.
 *
 * usage: bank [IDLE_THREADS]
 *
 * It prints "ready" once the deadlock is certain, and ends by itself after two minutes. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

pthread_mutex_t accounts = PTHREAD_MUTEX_INITIALIZER, journal = PTHREAD_MUTEX_INITIALIZER;
pthread_mutex_t queue = PTHREAD_MUTEX_INITIALIZER;
pthread_cond_t has_work = PTHREAD_COND_INITIALIZER;
pthread_barrier_t both_hold_one;

void *transfer(void *unused) {
    pthread_mutex_lock(&accounts);
    pthread_barrier_wait(&both_hold_one);
    pthread_mutex_lock(&journal);
    return unused;
}

void *audit(void *unused) {
    pthread_mutex_lock(&journal);
    pthread_barrier_wait(&both_hold_one);
    pthread_mutex_lock(&accounts);
    return unused;
}

void next_request(void) {
    pthread_mutex_lock(&queue);
    for (;;) pthread_cond_wait(&has_work, &queue);
}

void *serve(void *unused) {
    next_request();
    return unused;
}

void start(void *(*run)(void *), const char *name) {
    pthread_t thread;
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 256 << 10);
    if (pthread_create(&thread, &small, run, NULL) != 0) exit(1);
    pthread_setname_np(thread, name);
}

int main(int count, char **arguments) {
    /* Where Yama is on, only a parent may attach without this. */
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    pthread_barrier_init(&both_hold_one, NULL, 3);
    for (int idle = count > 1 ? atoi(arguments[1]) : 40; idle > 0; idle--) start(serve, "worker");
    start(transfer, "transfer");
    start(audit, "audit");
    pthread_barrier_wait(&both_hold_one);
    usleep(300000);
    puts("ready");
    fflush(stdout);
    sleep(120);
}
