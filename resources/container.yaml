# How an engine's image is run, after alphastorm/omp-ninfer's launcher for the RTX 5090.
program_folder: /usr/local/bin
port: 8080
# Upstream's floor is 28,672 MiB with a pinned host cache of 20,868 MiB. Below it the engine is killed mid-request.
memory_beyond_host_cache_mib: 7804
# Upstream's own containers bear this label. They are never touched.
appliance_label: org.omp-ninfer.release

# Where each option's path appears in the container. A `folder` is writable, and so is the folder of an `output`.
mounts:
  --api-key-file: {kind: file, at: /run/secrets/ninfer_api_key}
  --session-checkpoint-dir: {kind: folder, at: /checkpoints}
  --slot-save-path: {kind: folder, at: /slots}
  --request-log-jsonl: {kind: output, at: /logs}
  --prefix-cache-file: {kind: output, at: /cache}
  --shutdown-report: {kind: output, at: /reports}

# The seccomp profile refuses every other system call. These are what an unprivileged program uses, and
# io_uring, which restoring a checkpoint needs and Docker's default profile refuses.
system_calls: >-
  io_uring_setup io_uring_enter io_uring_register
  read readv pread64 preadv preadv2 write writev pwrite64 pwritev pwritev2 open openat openat2 creat close
  close_range lseek dup dup2 dup3 fcntl flock ioctl pipe pipe2 splice tee sendfile copy_file_range readahead
  fadvise64 fallocate truncate ftruncate fsync fdatasync sync syncfs sync_file_range
  io_setup io_destroy io_submit io_cancel io_getevents io_pgetevents ioprio_get ioprio_set
  stat fstat lstat newfstatat statx statfs fstatfs access faccessat faccessat2 getdents getdents64 getcwd chdir
  fchdir mkdir mkdirat mknod mknodat rmdir rename renameat renameat2 link linkat symlink symlinkat unlink unlinkat
  readlink readlinkat chmod fchmod fchmodat fchmodat2 chown fchown fchownat lchown umask utime utimes utimensat
  futimesat getxattr lgetxattr fgetxattr listxattr llistxattr flistxattr setxattr lsetxattr fsetxattr removexattr
  lremovexattr fremovexattr inotify_init inotify_init1 inotify_add_watch inotify_rm_watch
  brk mmap munmap mremap mprotect madvise mincore msync mlock mlock2 munlock mlockall munlockall membarrier
  memfd_create map_shadow_stack pkey_alloc pkey_free pkey_mprotect
  shmget shmat shmdt shmctl semget semop semtimedop semctl msgget msgsnd msgrcv msgctl
  poll ppoll select pselect6 epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait epoll_pwait2 eventfd
  eventfd2 signalfd signalfd4 timerfd_create timerfd_settime timerfd_gettime
  socket socketpair bind listen accept accept4 connect shutdown getsockname getpeername getsockopt setsockopt
  sendto sendmsg sendmmsg recvfrom recvmsg recvmmsg
  fork vfork execve execveat exit exit_group wait4 waitid kill tkill tgkill pidfd_open pidfd_send_signal
  getpid getppid gettid getpgid getpgrp getsid setpgid setsid prctl arch_prctl seccomp set_tid_address
  set_robust_list get_robust_list rseq futex futex_waitv restart_syscall
  rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigsuspend rt_sigtimedwait rt_sigqueueinfo
  rt_tgsigqueueinfo sigaltstack pause alarm
  sched_yield sched_getaffinity sched_setaffinity sched_getparam sched_setparam sched_getscheduler
  sched_setscheduler sched_getattr sched_setattr sched_get_priority_max sched_get_priority_min
  sched_rr_get_interval getpriority setpriority getcpu
  getuid geteuid getgid getegid getgroups getresuid getresgid setuid setgid setgroups setreuid setregid
  setresuid setresgid setfsuid setfsgid capget capset
  getrlimit setrlimit prlimit64 getrusage times sysinfo uname getrandom
  time gettimeofday clock_gettime clock_getres clock_nanosleep nanosleep getitimer setitimer timer_create
  timer_settime timer_gettime timer_getoverrun timer_delete
