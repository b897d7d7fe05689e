//! The numbers of system calls.

/// Each call's name, its number on x86-64, and its number on i386.
const NUMBERS: &str = "\
    read:0:3 write:1:4 open:2:5 close:3:6 stat:4:106 fstat:5:108 lstat:6:107 poll:7:168 lseek:8:19 mprotect:10:125 \
    munmap:11:91 brk:12:45 rt_sigaction:13:174 rt_sigprocmask:14:175 rt_sigreturn:15:173 ioctl:16:54 pread64:17:180 \
    pwrite64:18:181 readv:19:145 writev:20:146 access:21:33 pipe:22:42 select:23:82 sched_yield:24:158 mremap:25:163 \
    msync:26:144 madvise:28:219 dup:32:41 dup2:33:63 pause:34:29 nanosleep:35:162 alarm:37:27 setitimer:38:104 \
    getpid:39:20 sendfile:40:187 socket:41:359 connect:42:362 clone:56:120 fork:57:2 vfork:58:190 execve:59:11 \
    exit:60:1 wait4:61:114 kill:62:37 uname:63:122 fcntl:72:55 flock:73:143 fsync:74:118 fdatasync:75:148 \
    ftruncate:77:93 getcwd:79:183 chdir:80:12 rename:82:38 mkdir:83:39 creat:85:8 unlink:87:10 readlink:89:85 \
    chmod:90:15 umask:95:60 gettimeofday:96:78 getrlimit:97:76 getrusage:98:77 sysinfo:99:116 times:100:43 \
    ptrace:101:26 getuid:102:24 getgid:104:47 setuid:105:23 setgid:106:46 geteuid:107:49 getegid:108:50 setpgid:109:57 \
    getppid:110:64 getpgrp:111:65 setsid:112:66 setreuid:113:70 setregid:114:71 setresuid:117:164 setresgid:119:170 \
    getsid:124:147 sigaltstack:131:186 personality:135:136 mlock:149:150 munlock:150:151 mlockall:151:152 \
    modify_ldt:154:123 prctl:157:172 arch_prctl:158:384 setrlimit:160:75 gettid:186:224 tkill:200:238 time:201:13 \
    futex:202:240 sched_setaffinity:203:241 sched_getaffinity:204:242 set_thread_area:205:243 getdents64:217:220 \
    set_tid_address:218:258 fadvise64:221:250 clock_gettime:228:265 clock_getres:229:266 clock_nanosleep:230:267 \
    exit_group:231:252 tgkill:234:270 openat:257:295 newfstatat:262:- unlinkat:263:301 readlinkat:267:305 \
    faccessat:269:307 set_robust_list:273:311 dup3:292:330 pipe2:293:331 prlimit64:302:340 seccomp:317:354 \
    getrandom:318:355 memfd_create:319:356 execveat:322:358 statx:332:383 rseq:334:386 clone3:435:435 \
    faccessat2:439:439 waitpid:-:7 signal:-:48 sigaction:-:67 sigreturn:-:119 sigprocmask:-:126 socketcall:-:102 \
    _llseek:-:140 ugetrlimit:-:191 mmap2:-:192 stat64:-:195 lstat64:-:196 fstat64:-:197 fstatat64:-:300 fcntl64:-:221 \
    ftruncate64:-:194 getuid32:-:199 getgid32:-:200 geteuid32:-:201 getegid32:-:202 clock_gettime64:-:403 \
    clock_nanosleep_time64:-:407 futex_time64:-:422 mmap:9:- old_mmap:-:90";

/// No kernel has this call. The stand-in for the dynamic loader makes it.
pub const LINK: u32 = 0x3fff_0000;

pub fn name_of(number: u64, bits: u8) -> Option<&'static str> {
    static NAMES: std::sync::LazyLock<rustc_hash::FxHashMap<(u64, u8), &str>> = std::sync::LazyLock::new(|| {
        let numbered = |entry: &'static str| {
            let mut parts = entry.split(':');
            let name = parts.next().unwrap_or_default();
            parts.zip([64, 32]).filter_map(move |(number, bits)| Some(((number.parse().ok()?, bits), name)))
        };
        NUMBERS.split_ascii_whitespace().flat_map(numbered).collect()
    });
    if number == u64::from(LINK) { Some("link_dynamically") } else { NAMES.get(&(number, bits)).copied() }
}
