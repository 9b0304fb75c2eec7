//! How much memory and disk this process has, and may have.

use std::fs::Metadata;
use std::os::fd::RawFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

#[derive(Clone, Copy, Debug)]
pub struct Status {
    /// Bytes of memory, now and at the highest.
    pub resident: u64,
    pub peak_resident: u64,
    /// The resident part that is no file's pages, and the addresses taken for data and for libraries' code.
    pub anonymous: u64,
    pub data: u64,
    pub code: u64,
    /// As by `pthread_exit`.
    pub main_thread_has_ended: bool,
}

/// `None` without `/proc`.
pub fn status() -> Option<Status> {
    let read = |path, main_thread_has_ended| {
        let text = std::fs::read(path).ok()?;
        let is_wanted = |line: &&[u8]| matches!(line, [b'V', b'm', ..] | [b'R', ..]);
        let lines = text.split(|&byte| byte == b'\n').filter(is_wanted).filter_map(|line| str::from_utf8(line).ok());
        let lines = Vec::from_iter(lines);
        let field =
            |name| lines.iter().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok());
        let bytes = |name| field(name).map(|kib: u64| kib << 10);
        let resident = bytes("VmRSS:")?;
        Some(Status {
            resident,
            peak_resident: bytes("VmHWM:").unwrap_or(resident),
            anonymous: bytes("RssAnon:").unwrap_or(resident),
            data: bytes("VmData:").unwrap_or(resident),
            code: bytes("VmLib:").unwrap_or(0),
            main_thread_has_ended,
        })
    };
    // A main thread that has ended is still counted, but no longer shows the memory.
    read("/proc/self/status", false).or_else(|| read("/proc/thread-self/status", true))
}

/// Whether the main thread has ended, as by `pthread_exit`, and only h5tame's own threads are left.
pub fn is_orphaned() -> bool {
    let is_ours = |task: std::fs::DirEntry| {
        let is_main = task.file_name().to_str() == Some(&std::process::id().to_string());
        is_main || std::fs::read(task.path().join("comm")).is_ok_and(|name| name.starts_with(b"h5tame-"))
    };
    status().is_some_and(|status| status.main_thread_has_ended)
        && std::fs::read_dir("/proc/self/task").is_ok_and(|tasks| tasks.flatten().all(is_ours))
}

/// How many times longer this process's threads have taken than if each had always found a free processor. It is 1 if
/// the kernel does not tell.
pub fn slowdown() -> f64 {
    let times = |task: std::fs::DirEntry| {
        let text = std::fs::read_to_string(task.path().join("schedstat")).ok()?;
        let mut numbers = text.split_whitespace().map(|number| number.parse::<f64>().ok());
        Some((numbers.next()??, numbers.next()??))
    };
    let tasks = std::fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
    let (running, queued) = tasks.filter_map(times).fold((0.0, 0.0), |sum, task| (sum.0 + task.0, sum.1 + task.1));
    if running > 0.0 { 1.0 + queued / running } else { 1.0 }
}

/// Whether a descriptor is open for writing, and to this file.
pub fn writes_to(fd: RawFd, file: &Metadata) -> bool {
    // SAFETY: the struct is plain integers, for which zero is valid, and the call only fills it.
    unsafe {
        let mut own: libc::stat = std::mem::zeroed();
        libc::fcntl(fd, libc::F_GETFL) & libc::O_ACCMODE != libc::O_RDONLY
            && libc::fstat(fd, &mut own) == 0
            && (own.st_dev, own.st_ino) == (file.dev(), file.ino())
    }
}

pub fn file_size(fd: RawFd) -> Option<u64> {
    // SAFETY: the struct is plain integers, for which zero is valid, and the call only fills it.
    unsafe {
        let mut file: libc::stat = std::mem::zeroed();
        (libc::fstat(fd, &mut file) == 0).then_some(file.st_size as u64)
    }
}

/// By how many bytes an open file can grow before the disk is full or the file size limit is reached.
pub fn room_to_grow(fd: RawFd) -> u64 {
    // SAFETY: all three structs are plain integers, for which zero is valid, and the calls only fill them.
    unsafe {
        let (mut disk, mut file, mut limit) = std::mem::zeroed::<(libc::statvfs, libc::stat, libc::rlimit)>();
        if libc::fstatvfs(fd, &mut disk) | libc::fstat(fd, &mut file) | libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit)
            != 0
        {
            return 0;
        }
        // Some file systems do not tell their size.
        let free = if disk.f_blocks == 0 { u64::MAX } else { disk.f_bavail.saturating_mul(disk.f_frsize) };
        free.min(limit.rlim_cur.saturating_sub(file.st_size as u64))
    }
}

/// Gives a range of a file its blocks, and changes neither its content nor its length. It fails only for lack of room.
pub fn reserve(fd: RawFd, range: std::ops::Range<u64>) -> std::io::Result<()> {
    let (offset, length) = (range.start as i64, (range.end - range.start) as i64);
    // SAFETY: no pointers.
    if unsafe { libc::fallocate(fd, libc::FALLOC_FL_KEEP_SIZE, offset, length) } == 0 {
        return Ok(());
    }
    let error = std::io::Error::last_os_error();
    if matches!(error.raw_os_error(), Some(libc::ENOSPC | libc::EDQUOT)) { Err(error) } else { Ok(()) }
}

/// For a file that stock would not make this long. A write past `ulimit -f` would kill the program.
pub fn check_file_size(bytes: u64) -> std::io::Result<()> {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: the call only fills the struct.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    if bytes > limit.rlim_cur { Err(std::io::Error::from_raw_os_error(libc::EFBIG)) } else { Ok(()) }
}

/// The memory that this process may use: the machine's, or the lowest limit of its control groups.
pub fn memory_limit() -> u64 {
    // SAFETY: no pointers.
    let machine = unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) as u64 * libc::sysconf(libc::_SC_PAGESIZE) as u64 };
    let groups = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    group_limit(&groups, Path::new("/sys/fs/cgroup")).map_or(machine, |limit| limit.min(machine))
}

/// `groups` has a line for each hierarchy: its number, its controllers if it is of version 1, and the group's path.
fn group_limit(groups: &str, root: &Path) -> Option<u64> {
    let limit = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        let (top, file) = match controllers {
            "" => (root.into(), "memory.max"),
            _ => controllers
                .split(',')
                .any(|name| name == "memory")
                .then(|| (root.join("memory"), "memory.limit_in_bytes"))?,
        };
        let read = |group: &Path| std::fs::read_to_string(top.join(group).join(file)).ok()?.trim().parse::<u64>().ok();
        Path::new(group).ancestors().filter_map(read).min()
    };
    groups.lines().filter_map(limit).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_limit_on_the_way_to_the_root_holds() {
        let root = std::env::temp_dir().join(format!("h5tame-cgroup-{}", std::process::id()));
        for (file, limit) in
            [("job/step/memory.max", "max"), ("job/memory.max", "4096"), ("memory/memory.limit_in_bytes", "512")]
        {
            std::fs::create_dir_all(root.join(file).parent().unwrap()).unwrap();
            std::fs::write(root.join(file), format!("{limit}\n")).unwrap();
        }
        let limits =
            ["0::/job/step", "3:cpu:/job\n4:memory:/docker/1f", "0::/"].map(|groups| group_limit(groups, &root));
        std::fs::remove_dir_all(root).unwrap();
        assert_eq!(limits, [Some(4096), Some(512), None]);
    }
}
