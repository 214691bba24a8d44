// The program's end of the connection. The process has one channel for callbacks, and each thread has one for its calls.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "client.h"

// These are in protocol.py too.
enum { DEVICE_ARENA_BITS = 44, SHARED_ARENA_BITS = 39, TEXT_BYTES = 4096, FAILURE = 2 };
enum news { HELLO, NEW_THREAD, CALLBACK_RETURNED, TOUCHED_DEVICE };
enum { RETURN, PRINT, CALL_BACK, EXIT };
struct order {
  uint64_t kind, values[4];
  char text[TEXT_BYTES];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int process_channel = -1, refusal;
static struct request *deferred;
static size_t deferred_count, deferred_room;
static void *device_arena;
static pthread_key_t channel_key;
static __thread int thread_channel = -1;
static __thread bool runs_callbacks;

static _Noreturn void stop(void) {
  fflush(stdout);
  _exit(FAILURE);
}

static void require(bool holds, const char *action) {
  if (holds) return;
  fprintf(stderr, "warpsim's CUDA runtime could not %s: %s\n", action, strerror(errno));
  stop();
}

static void tell(enum news news, const void *const addresses[3], const int *files, size_t file_count) {
  uint64_t words[4] = {news};
  if (addresses) memcpy(&words[1], addresses, 3 * sizeof *addresses);
  _Alignas(struct cmsghdr) char room[CMSG_SPACE(2 * sizeof *files)] = {0};
  struct msghdr message = {.msg_iov = &(struct iovec){words, sizeof words}, .msg_iovlen = 1};
  if (file_count) {
    message.msg_control = room, message.msg_controllen = CMSG_SPACE(file_count * sizeof *files);
    struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    *header = (struct cmsghdr){CMSG_LEN(file_count * sizeof *files), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(header), files, file_count * sizeof *files);
  }
  require(TEMP_FAILURE_RETRY(sendmsg(process_channel, &message, MSG_NOSIGNAL)) > 0, "reach warpsim");
  while (file_count--) close(files[file_count]);
}

// Follows the server's orders until one of them is to return.
static int obey(int channel) {
  for (struct order order;;) {
    ssize_t size = TEMP_FAILURE_RETRY(recv(channel, &order, sizeof order, 0));
    if (size <= 0 || order.kind == EXIT) stop();
    if (order.kind == RETURN) return order.values[0];
    if (order.kind == PRINT) fwrite(order.text, 1, size - offsetof(struct order, text), stdout);
    if (order.kind == CALL_BACK) {
      ((void (*)(uint64_t, uint64_t, uint64_t))order.values[0])(order.values[1], order.values[2], order.values[3]);
      tell(CALLBACK_RETURNED, NULL, NULL, 0);
    }
  }
}

static void *run_callbacks(void *unused) {
  runs_callbacks = true;
  obey(process_channel);
  return unused;
}

static void start_callback_thread(void) {
  pthread_t thread;
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  require(!(errno = pthread_create(&thread, NULL, run_callbacks, NULL)), "start a thread");
  pthread_sigmask(SIG_SETMASK, &before, NULL);
}

// It asks for the same place in every run, so that a program which prints its pointers repeats.
static void *arena(uintptr_t place, int bits, int protection, int flags, int file) {
  void *start = mmap((void *)place, (size_t)1 << bits, protection, flags | MAP_NORESERVE, file, 0);
  require(start != MAP_FAILED, "reserve addresses for the GPU's memory, which `ulimit -v` must allow");
  madvise(start, (size_t)1 << bits, MADV_DONTDUMP);
  return start;
}

// It runs once, and the program then dies as it would have.
static void report_crash(int number, siginfo_t *crash, void *unused) {
  uintptr_t offset = (uintptr_t)crash->si_addr - (uintptr_t)device_arena;
  if (process_channel >= 0 && crash->si_code == SEGV_ACCERR && offset < ((uintptr_t)1 << DEVICE_ARENA_BITS))
    tell(TOUCHED_DEVICE, (const void *[3]){crash->si_addr}, NULL, 0);
  raise(number);
}

// A handler of the program's own stays.
static void watch_for_crashes(void) {
  struct sigaction present, ours = {.sa_sigaction = report_crash, .sa_flags = SA_SIGINFO | SA_RESETHAND};
  if (!sigaction(SIGSEGV, NULL, &present) && present.sa_handler == SIG_DFL) sigaction(SIGSEGV, &ours, NULL);
}

static void close_thread_channel(void *unused) {
  close(thread_channel);
  thread_channel = -1;
}

// As with a GPU, a process can't use what its parent has initialised.
static void leave_parent(void) {
  pthread_mutex_init(&lock, NULL);
  refusal = NOT_INITIALIZED;
  close(process_channel);
  process_channel = -1;
}

static void connect_process(void) {
  struct sockaddr_un server = {AF_UNIX};
  const char *path = getenv("WARPSIM_CUDA");
  snprintf(server.sun_path, sizeof server.sun_path, "%s", path ? path : "");
  process_channel = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
  require(!connect(process_channel, (struct sockaddr *)&server, sizeof server), "reach `warpsim profile`");
  int own = open("/proc/self/mem", O_RDWR | O_CLOEXEC), shared = memfd_create("warpsim", MFD_CLOEXEC);
  require(own >= 0 && shared >= 0 && !ftruncate(shared, (off_t)1 << SHARED_ARENA_BITS), "share its memory");
  device_arena = arena(0x200000000000, DEVICE_ARENA_BITS, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
  const void *addresses[] = {
      device_arena,
      arena(0x400000000000, SHARED_ARENA_BITS, PROT_READ | PROT_WRITE, MAP_SHARED, shared),
      warpsim_entry_points,
  };
  tell(HELLO, addresses, (int[]){own, shared}, 2);
  pthread_key_create(&channel_key, close_thread_channel);
  pthread_atfork(NULL, NULL, leave_parent);
  watch_for_crashes();
  start_callback_thread();
}

static void connect_thread(void) {
  int ends[2];
  require(!socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends), "open a channel");
  tell(NEW_THREAD, NULL, &ends[1], 1);
  thread_channel = ends[0];
  pthread_setspecific(channel_key, &thread_channel);
}

static int exchange(const struct request *request) {
  if (TEMP_FAILURE_RETRY(send(thread_channel, request, sizeof *request, MSG_NOSIGNAL)) < 0) stop();
  return obey(thread_channel);
}

// PyTorch's own kernels are machine code. It must find no GPU, so that hosts/python/ can run them on the CPU.
static bool is_pytorch(void) { return dlopen("libc10_cuda.so", RTLD_LAZY | RTLD_NOLOAD); }

int warpsim_call(const struct request *request) {
  if (runs_callbacks) return NOT_PERMITTED;
  if (thread_channel < 0 && !refusal && is_pytorch()) refusal = NO_DEVICE;
  if (refusal) return refusal;
  pthread_mutex_lock(&lock);
  if (process_channel < 0) connect_process();
  if (thread_channel < 0) connect_thread();
  for (size_t i = 0; i < deferred_count; i++) exchange(&deferred[i]);
  deferred_count = 0;
  pthread_mutex_unlock(&lock);
  return exchange(request);
}

int warpsim_defer(const struct request *request) {
  pthread_mutex_lock(&lock);
  if (deferred_count == deferred_room) {
    deferred_room = 2 * deferred_room + 16;
    require((deferred = realloc(deferred, deferred_room * sizeof *deferred)), "register a kernel");
  }
  deferred[deferred_count++] = *request;
  pthread_mutex_unlock(&lock);
  return SUCCESS;
}

void warpsim_forget(uint64_t first_argument) {
  pthread_mutex_lock(&lock);
  size_t kept = 0;
  for (size_t i = 0; i < deferred_count; i++)
    if (deferred[i].arguments[0] != first_argument) deferred[kept++] = deferred[i];
  deferred_count = kept;
  pthread_mutex_unlock(&lock);
}
