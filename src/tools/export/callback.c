
/* ---- callbacks: a call that is made on the driver's own thread ---- */

typedef struct { int (*call)(void), code; } Pending;

static void run_pending(void *pending) { ((Pending *)pending)->code = ((Pending *)pending)->call(); }

HELPER int in_a_callback(CUstream stream, int (*call)(void)) {
    Pending pending = {call, 0};
    CHECK(cuLaunchHostFunc(stream, run_pending, &pending));
    CHECK(cuStreamSynchronize(stream));
    return pending.code;
}
