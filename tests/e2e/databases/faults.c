/* Preloaded into a run, it makes the run's Nth step go wrong. A step is an operation that changes a file, or a
 * statement that changes a database; a COMMIT is two, as its answer may be lost too.
 *
 * FAULT_STATEMENTS, if set, makes only statements count.
 * FAULT_AT is N. FAULT is `kill` for SIGKILL, or `fail` for an I/O error. `fault:` on standard error says that it struck. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

static atomic_int steps;

static int strikes(const char *step) {
  if (++steps != atoi(getenv("FAULT_AT"))) return 0;
  dprintf(2, "fault: %s\n", step);
  if (!strcmp(getenv("FAULT"), "kill")) kill(getpid(), SIGKILL);
  errno = EIO;
  return 1;
}

static int is_file(int fd) {
  struct stat found;
  return fstat(fd, &found) == 0 && S_ISREG(found.st_mode);
}

static int file_strikes(const char *step) { return !getenv("FAULT_STATEMENTS") && strikes(step); }

#define STEP(type, name, counts, parameters, arguments) \
  type name parameters { return (counts) && file_strikes(#name) ? -1 : REAL(name) arguments; }

STEP(ssize_t, write, is_file(fd), (int fd, const void *bytes, size_t size), (fd, bytes, size))
STEP(ssize_t, pwrite64, 1, (int fd, const void *bytes, size_t size, off64_t at), (fd, bytes, size, at))
STEP(int, fsync, 1, (int fd), (fd))
STEP(int, fdatasync, 1, (int fd), (fd))
STEP(int, flock, 1, (int fd, int how), (fd, how))
STEP(int, mkdir, 1, (const char *path, mode_t mode), (path, mode))
STEP(int, rename, 1, (const char *from, const char *to), (from, to))
STEP(int, unlink, 1, (const char *path), (path))

int open64(const char *path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  int mode = flags & (O_CREAT | O_TMPFILE) ? va_arg(rest, int) : 0;
  va_end(rest);
  return (flags & O_ACCMODE) != O_RDONLY && file_strikes("open") ? -1 : REAL(open64)(path, flags, mode);
}

ssize_t send(int fd, const void *bytes, size_t size, int flags) {
  static const char *const verbs[] = {"CREATE ", "INSERT ", "UPDATE ", "FROM STDIN", "COMMIT"};
  const char *verb = NULL;
  for (size_t index = 0; index < sizeof verbs / sizeof *verbs; index++)
    if (memmem(bytes, size, verbs[index], strlen(verbs[index]))) verb = verbs[index];
  if (!verb) return REAL(send)(fd, bytes, size, flags);
  ssize_t sent = strikes(verb) ? -1 : REAL(send)(fd, bytes, size, flags);
  if (sent >= 0 && !strcmp(verb, "COMMIT") && strikes("the answer to COMMIT")) sent = -1;
  if (sent < 0 && errno == EIO) shutdown(fd, SHUT_RDWR);
  return sent;
}
