// Two threads on one CPU pass a byte back and forth, so that each pass is a context switch.
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

static int out[2], back[2];

static void *return_byte(void *unused) {
    char byte;
    while (read(out[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1) {}
    return unused;
}

// The argument is the number of switches.
int main(int argc, char **argv) {
    cpu_set_t one_cpu;
    CPU_ZERO(&one_cpu);
    CPU_SET(sched_getcpu(), &one_cpu);
    if (argc != 2 || sched_setaffinity(0, sizeof one_cpu, &one_cpu) != 0 || pipe(out) != 0 || pipe(back) != 0) return 1;
    pthread_t partner;
    pthread_create(&partner, NULL, return_byte, NULL);
    char byte = 0;
    for (long rounds = atol(argv[1]) / 2; rounds > 0; rounds--)
        if (write(out[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1) return 1;
    close(out[1]);
    return pthread_join(partner, NULL);
}
