/* The ways to hold something and to wait for it, from which tests/suite/verdicts.rs builds programs.
 *
 * hold_KIND takes the object in a slot, and calls `rest` while it has it. wait_KIND asks for the same object, and
 * timed_KIND does so with a time limit. idle_KIND waits for work, and other_KIND reads. None of them returns. */
#ifdef __cplusplus
extern "C" {
#endif

#define SLOTS 16
#define KEEP __attribute__((noinline))
#define NO_TAIL_CALL __asm__ volatile("")
#define HOLD(kind) KEEP void hold_##kind(int slot, void (*rest)(void))
#define WAIT(kind) KEEP void wait_##kind(int slot)
#define TIMED(kind) KEEP void timed_##kind(int slot)
#define IDLE(kind) KEEP void idle_##kind(int slot)

struct part {
    void (*body)(void);
    int spins;
};

/* Waits until every thread holds what it is to hold. The caller's next wait is then its last. */
void meet(int thread);
/* Starts a thread named tN for each part, and prints "ready" once they all wait. */
void play(const struct part *parts, int count);

#ifdef __cplusplus
}
#endif
