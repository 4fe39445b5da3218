
/* ---- threads that run at once ---- */

static pthread_barrier_t all_are_ready;

static void *run_at_once(void *steps) {
    is_at_once = 1;
    CHECK(cuCtxSetCurrent(context));
    pthread_barrier_wait(&all_are_ready);
    (*(void (**)(void))steps)();
    return NULL;
}

static void at_once(int count, void (*steps)(void)) {
    pthread_t threads[64];
    CHECK(pthread_barrier_init(&all_are_ready, NULL, (unsigned)count));
    for (int i = 0; i < count; i++) CHECK(pthread_create(&threads[i], NULL, run_at_once, &steps));
    for (int i = 0; i < count; i++) pthread_join(threads[i], NULL);
    pthread_barrier_destroy(&all_are_ready);
}
