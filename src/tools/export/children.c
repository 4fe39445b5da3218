
/* ---- child processes: this program, started again with the number of a `process` step ---- */

#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

static pid_t child;
static int channel;

/* IPC handles travel in the environment: the size, the pattern, then the handle in hex. */
HELPER void share_with_child(const char *name, Group *group) {
    CUipcMemHandle handle;
    char text[256];
    int length = sprintf(text, "%lld %lld %d ", group->at[0].size, group->at[0].known, group->at[0].byte);
    CHECK(cuIpcGetMemHandle(&handle, group->at[0].address));
    for (size_t i = 0; i < sizeof handle; i++) length += sprintf(text + length, "%02x", (unsigned char)handle.reserved[i]);
    setenv(name, text, 1);
}

HELPER CUresult open_view(Buffer *it, const char *name) {
    CUipcMemHandle handle;
    const char *text = getenv(name);
    int length = 0;
    sscanf(text, "%lld %lld %d %n", &it->size, &it->known, &it->byte, &length);
    for (size_t i = 0; i < sizeof handle; i++) sscanf(text + length + 2 * i, "%2hhx", (unsigned char *)&handle.reserved[i]);
    return cuIpcOpenMemHandle(&it->address, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
}

/* Returns once the child has run its steps and said how much it has pinned. */
static void start_child(const char *step) {
    int ends[2];
    long long answer[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends)), fflush(stdout);
    if (!(child = fork())) dup2(ends[1], 0), execl("/proc/self/exe", "case", step, quiet ? "1" : "0", (char *)NULL), _exit(1);
    close(ends[1]), channel = ends[0];
    if (read(channel, answer, sizeof answer) != sizeof answer) puts("the child process failed"), exit(1);
    child_host = answer[0], missed |= (int)answer[1];
}

static void end_child(int by_force) {
    if (by_force) kill(child, SIGKILL);
    close(channel), waitpid(child, NULL, 0), child_host = 0;
}

static int be_child(void (*steps)(void), char **arguments) {
    quiet = atoi(arguments[0]), rebase(), steps(), fflush(stdout);
    long long answer[2] = {pinned_bytes(), missed};
    return write(0, answer, sizeof answer) < 0 || read(0, answer, 1) < 0;
}

static void no_steps(void) {}

/* A first child can take 64 KiB of the card for the kernel driver's records, which then stays for the next. */
static void warm_up_a_child(void) { start_child("-1"), end_child(1); }
