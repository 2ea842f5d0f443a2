/* Preloaded into a compiler, this logs each path and variable that it asks the C library about.
 *
 * A record is "KIND MODE INODE CTIME NAME\0". trace.py builds the library, and reads the log. It may run in the
 * child of a vfork, so it allocates nothing. Each wrapper passes on six words, which covers every function here.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static char log_path[PATH_MAX];
static int is_started, is_interpreter;

static char* variable(const char* name) {
  size_t length = strlen(name);
  for (char** entry = environ; entry && *entry; entry++)
    if (!strncmp(*entry, name, length) && (*entry)[length] == '=') return *entry + length + 1;
  return NULL;
}

/* Logs this process to an existing file. An empty path stops that. */
void goldendb_trace(const char* path) {
  is_started = 1;
  snprintf(log_path, sizeof log_path, "%s", path ? path : "");
}

static int is_logging(void) {
  if (!is_started) goldendb_trace(variable("GOLDENDB_TRACE"));
  return log_path[0];
}

/* A log with a record missing would be trusted, so it is removed. */
static void give_up(void) { syscall(SYS_unlinkat, AT_FDCWD, log_path, 0); }

static void append(char kind, const struct stat* status, const char* folder, const char* name) {
  char record[2 * PATH_MAX + 80];
  long size = 1 + snprintf(record, sizeof record, "%c %u %llu %lld %s%s", kind, (unsigned)status->st_mode,
                           (unsigned long long)status->st_ino,
                           status->st_ctim.tv_sec * 1000000000LL + status->st_ctim.tv_nsec, folder, name);
  if (size > (long)sizeof record) return; /* no file has so long a name */
  /* Opened each time, since programs close and reuse descriptors that they do not know. */
  long log = syscall(SYS_openat, AT_FDCWD, log_path, O_WRONLY | O_APPEND | O_CLOEXEC);
  if (log < 0 || syscall(SYS_write, log, record, size) != size) give_up();
  if (log >= 0) syscall(SYS_close, log);
}

/* A lower-case kind has a name, and an upper-case one a path. */
__attribute__((noinline)) static void note(char kind, int at, const char* name) {
  int saved = errno;
  struct stat status = {0};
  char folder[PATH_MAX + 2] = "";
  if (kind < 'a' && name[0] != '/') {
    char link[40];
    snprintf(link, sizeof link, "/proc/self/fd/%d", at);
    long size = at == AT_FDCWD ? syscall(SYS_getcwd, folder, PATH_MAX) - 1
                               : syscall(SYS_readlinkat, AT_FDCWD, link, folder, PATH_MAX);
    if (size > 0) strcpy(folder + size, "/");
    else give_up();
  }
  if (kind < 'a') syscall(SYS_newfstatat, at, name, &status, 0);
  append(kind, &status, folder, name);
  if (kind == 'R' && is_interpreter) append('T', &status, folder, name); /* a Text that may name variables */
  errno = saved;
}

static void* original(const char* name) {
  /* Some releases of glibc give dlsym the oldest realpath, and no __xstat at all. */
  void* found = strcmp(name, "realpath") ? NULL : dlvsym(RTLD_NEXT, name, "GLIBC_2.3");
  if (!found) found = dlsym(RTLD_NEXT, name);
  const char* versions[] = {"GLIBC_2.2.5", "GLIBC_2.4", "GLIBC_2.17"};
  for (int i = 0; i < 3 && !found; i++) found = dlvsym(RTLD_NEXT, name, versions[i]);
  return found;
}

#define WRAP(name, kind, at, path)                                          \
  long wrap_##name(long, long, long, long, long, long) __asm__(#name);      \
  long wrap_##name(long a, long b, long c, long d, long e, long f) {        \
    static long (*next)(long, ...);                                         \
    if (!next) next = (long (*)(long, ...))original(#name);                 \
    if (is_logging() && path && *(char*)path) note(kind, at, (char*)path);  \
    return next(a, b, c, d, e, f);                                          \
  }
#define FIRST(name, kind) WRAP(name, kind, AT_FDCWD, a)
#define SECOND(name, kind) WRAP(name, kind, AT_FDCWD, b)
#define AT(name, kind) WRAP(name, kind, (int)a, b)

/* Read, Write, Stat, resolve Links, list a Directory, eXecute. A program without a slash is on PATH. */
#define OPENED(flags) ((flags) & O_ACCMODE ? 'W' : (flags) & O_DIRECTORY ? 'D' : 'R')
#define STREAM (*(char*)b == 'r' ? 'R' : 'W')
#define SEARCHED(path) (strchr((char*)path, '/') ? 'X' : 'x')

FIRST(open, OPENED(b)) FIRST(open64, OPENED(b)) FIRST(__open_2, OPENED(b)) FIRST(__open64_2, OPENED(b))
AT(openat, OPENED(c)) AT(openat64, OPENED(c)) AT(__openat_2, OPENED(c)) AT(__openat64_2, OPENED(c))
FIRST(fopen, STREAM) FIRST(fopen64, STREAM) FIRST(freopen, STREAM) FIRST(freopen64, STREAM)
FIRST(stat, 'S') FIRST(stat64, 'S') FIRST(lstat, 'S') FIRST(lstat64, 'S')
SECOND(__xstat, 'S') SECOND(__xstat64, 'S') SECOND(__lxstat, 'S') SECOND(__lxstat64, 'S')
AT(fstatat, 'S') AT(fstatat64, 'S') AT(statx, 'S') WRAP(__fxstatat, 'S', (int)b, c) WRAP(__fxstatat64, 'S', (int)b, c)
FIRST(access, 'S') FIRST(eaccess, 'S') FIRST(euidaccess, 'S') AT(faccessat, 'S')
FIRST(realpath, 'L') FIRST(__realpath_chk, 'L') FIRST(canonicalize_file_name, 'L')
FIRST(readlink, 'L') FIRST(__readlink_chk, 'L') AT(readlinkat, 'L')
FIRST(opendir, 'D')
FIRST(execve, 'X') FIRST(execv, 'X') FIRST(execvp, SEARCHED(a))
SECOND(posix_spawn, 'X') SECOND(posix_spawnp, SEARCHED(b))

char* getenv(const char* name) {
  if (is_logging()) note('e', AT_FDCWD, name);
  return variable(name);
}

static int note_library(struct dl_phdr_info* library, size_t size, void* unused) {
  if (strchr(library->dlpi_name, '/')) note('O', AT_FDCWD, library->dlpi_name);
  return 0;
}

/* The loader goes round the wrappers. At the end, the list also has what dlopen added. */
__attribute__((destructor)) static void note_libraries(void) {
  if (is_logging()) dl_iterate_phdr(note_library, NULL);
}

/* Where GOLDENDB_CALLS names a folder, each process leaves its program and its arguments in a file there. */
static void note_call(const char* program, char** arguments) {
  const char* folder = variable("GOLDENDB_CALLS");
  if (!folder) return;
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/%d", folder, (int)getpid());
  long file = syscall(SYS_openat, AT_FDCWD, path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
  syscall(SYS_write, file, program, strlen(program) + 1);
  for (; *arguments; arguments++) syscall(SYS_write, file, *arguments, strlen(*arguments) + 1);
  syscall(SYS_close, file);
}

__attribute__((constructor)) static void note_program(int count, char** arguments) {
  if (!is_logging()) return;
  char program[PATH_MAX + 1] = "";
  if (syscall(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", program, PATH_MAX) > 0) note('X', AT_FDCWD, program);
  note_call(program, arguments);
  const char* interpreters[] = {"sh", "bash", "dash", "ksh", "zsh", "busybox", "python", "perl", "ruby", "node", NULL};
  for (const char** name = interpreters; *name; name++)
    is_interpreter |= !strncmp(basename(program), *name, strlen(*name));
  note('X', AT_FDCWD, (const char*)getauxval(AT_EXECFN)); /* of a script, the other is its interpreter */
  note_libraries();
}
