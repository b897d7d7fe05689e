//! The files that a program sees, and its descriptors. All of it is in memory: nothing reaches the host.

use std::collections::BTreeMap;
use std::rc::Rc;

pub const WORKING_DIRECTORY: &str = "/home/user";
/// Of all files and unread output together.
const MOST_BYTES: u64 = 512 << 20;
const MOST_DESCRIPTORS: u64 = 1024;
const MOST_FILES: usize = 1 << 12;
const MOST_MISSING: usize = 64;
/// How much of an endless device a reader sees at once.
const DEVICE_WINDOW: usize = 1 << 16;
/// Standard input, among the contents.
const INPUT: usize = 0;

/// A reason for failure, as Linux numbers it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Errno(pub u32);

impl Errno {
    pub const NOT_FOUND: Errno = Errno(2);
    pub const BAD_DESCRIPTOR: Errno = Errno(9);
    pub const EXISTS: Errno = Errno(17);
    pub const INVALID: Errno = Errno(22);
    pub const TOO_MANY_FILES: Errno = Errno(24);
    pub const NO_SPACE: Errno = Errno(28);
    pub const CANNOT_SEEK: Errno = Errno(29);
    pub const RANGE: Errno = Errno(34);
}

/// Where a program's output goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channel {
    /// Standard output.
    Output,
    /// Standard error.
    Error,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mode {
    pub reads: bool,
    pub writes: bool,
    pub appends: bool,
    pub creates: bool,
    pub truncates: bool,
    /// Fails if the file exists.
    pub is_exclusive: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Node {
    /// An index into the contents.
    File(usize),
    /// Like a file that is written at its end and cannot seek. Standard input is one.
    Pipe(usize),
    Console(Channel),
    Null,
    Zero,
    /// The same bytes in every run.
    Random,
}

/// What `open` makes. Duplicated descriptors share one.
#[derive(Clone, Debug)]
pub struct OpenFile {
    pub node: Node,
    pub mode: Mode,
    pub position: u64,
}

/// The bytes that a reader has not yet taken.
pub struct Unread {
    pub(super) data: Rc<Vec<u8>>,
    pub(super) start: usize,
}

impl std::ops::Deref for Unread {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.data.get(self.start..).unwrap_or_default()
    }
}

#[derive(Clone)]
pub struct Files {
    /// Standard input may yet grow, so a read past its end pauses the run instead of meeting the end of the file.
    pub is_input_open: bool,
    /// The standard descriptors claim to be a terminal.
    pub is_terminal: bool,
    /// What has reached standard output and standard error, in order.
    pub output: Vec<(Channel, Vec<u8>)>,
    /// The files that the program asked for and was not given, as it spelled them.
    pub missing: Vec<String>,
    ignores_case: bool,
    /// By absolute path.
    names: BTreeMap<String, Node>,
    contents: Vec<Rc<Vec<u8>>>,
    stored_bytes: u64,
    /// Each has a descriptor, or else is free to be reused.
    open: Vec<OpenFile>,
    descriptors: BTreeMap<u64, usize>,
}

impl Files {
    /// With `ignores_case`, paths are those of Windows.
    pub fn new(ignores_case: bool) -> Files {
        let standard = |node| {
            let reads = node == Node::Pipe(INPUT);
            OpenFile { node, mode: Mode { reads, writes: !reads, ..Mode::default() }, position: 0 }
        };
        Files {
            is_input_open: false,
            is_terminal: false,
            output: Vec::new(),
            missing: Vec::new(),
            ignores_case,
            names: BTreeMap::new(),
            contents: vec![Rc::default()],
            stored_bytes: 0,
            open: vec![
                standard(Node::Pipe(INPUT)),
                standard(Node::Console(Channel::Output)),
                standard(Node::Console(Channel::Error)),
            ],
            descriptors: [(0, 0), (1, 1), (2, 2)].into(),
        }
    }

    /// The absolute path, with no `.` or `..`.
    pub fn resolve(&self, name: &str) -> String {
        let mut name = name.to_owned();
        if self.ignores_case {
            name = name.to_lowercase().replace('\\', "/");
            name = name.split_once(':').map_or(&*name, |(_drive, path)| path).to_owned();
        }
        let base = if name.starts_with('/') { "" } else { WORKING_DIRECTORY };
        let mut parts = Vec::new();
        for part in base.split('/').chain(name.split('/')) {
            match part {
                "" | "." => {}
                ".." => _ = parts.pop(),
                _ => parts.push(part),
            }
        }
        format!("/{}", parts.join("/"))
    }

    pub fn add(&mut self, name: &str, bytes: Vec<u8>) -> Node {
        let node = Node::File(self.contents.len());
        self.contents.push(Rc::new(bytes));
        self.link(name, node);
        node
    }

    pub fn link(&mut self, name: &str, node: Node) {
        self.names.insert(self.resolve(name), node);
    }

    pub fn remove(&mut self, name: &str) -> Result<Node, Errno> {
        self.names.remove(&self.resolve(name)).ok_or(Errno::NOT_FOUND)
    }

    pub fn add_input(&mut self, bytes: &[u8]) {
        Rc::make_mut(&mut self.contents[INPUT]).extend_from_slice(bytes);
    }

    /// All that has reached a channel, and is still in [`Files::output`].
    pub fn written(&self, channel: Channel) -> Vec<u8> {
        self.output.iter().filter(|(own, _)| *own == channel).flat_map(|(_, bytes)| bytes).copied().collect()
    }

    /// Hands over [`Files::output`], which then no longer counts against the limit on stored bytes.
    pub fn take_output(&mut self) -> Vec<(Channel, Vec<u8>)> {
        self.stored_bytes -= self.output.iter().map(|(_, bytes)| bytes.len() as u64).sum::<u64>();
        std::mem::take(&mut self.output)
    }

    fn look_up(&self, name: &str) -> Option<Node> {
        let path = self.resolve(name);
        self.names.get(&path).copied().or(match path.as_str() {
            "/dev/null" => Some(Node::Null),
            "/dev/zero" => Some(Node::Zero),
            "/dev/random" | "/dev/urandom" => Some(Node::Random),
            "/dev/stdin" | "/dev/fd/0" | "/proc/self/fd/0" => Some(Node::Pipe(INPUT)),
            "/dev/stdout" | "/dev/fd/1" | "/proc/self/fd/1" => Some(Node::Console(Channel::Output)),
            "/dev/stderr" | "/dev/fd/2" | "/proc/self/fd/2" => Some(Node::Console(Channel::Error)),
            _ => None,
        })
    }

    /// A name that is not found joins [`Files::missing`], unless it is one that the C library only probes for.
    pub fn find(&mut self, name: &str) -> Result<Node, Errno> {
        let found = self.look_up(name);
        let is_probe = ["/etc/ld.so.", "/usr/lib/locale/", "/usr/share/locale/"].iter().any(|it| name.starts_with(it));
        if found.is_none()
            && !is_probe
            && self.missing.len() < MOST_MISSING
            && !self.missing.iter().any(|own| own == name)
        {
            self.missing.push(name.to_owned());
        }
        found.ok_or(Errno::NOT_FOUND)
    }

    pub fn contents(&self, node: Node) -> Rc<Vec<u8>> {
        match node {
            Node::File(index) | Node::Pipe(index) => self.contents[index].clone(),
            _ => Rc::default(),
        }
    }

    /// Gives the lowest free descriptor.
    pub fn open(&mut self, name: &str, mode: Mode) -> Result<u64, Errno> {
        let node = match self.look_up(name) {
            Some(_) if mode.creates && mode.is_exclusive => return Err(Errno::EXISTS),
            None if mode.creates && self.contents.len() >= MOST_FILES => return Err(Errno::NO_SPACE),
            None if mode.creates => self.add(name, Vec::new()),
            _ => self.find(name)?,
        };
        if let (Node::File(index), true) = (node, mode.truncates) {
            self.contents[index] = Rc::default();
        }
        // Standard input has one position, however it is opened.
        if node == Node::Pipe(INPUT) && self.get(0).is_ok_and(|file| file.node == node) {
            return self.duplicate(0, None);
        }
        self.install(OpenFile { node, mode, position: 0 })
    }

    /// Gives the end that reads, then the end that writes.
    pub fn pipe(&mut self) -> Result<[u64; 2], Errno> {
        let node = Some(Node::Pipe(self.contents.len())).filter(|_| self.contents.len() < MOST_FILES);
        let node = node.ok_or(Errno::TOO_MANY_FILES)?;
        self.contents.push(Rc::default());
        let mut end = |reads| {
            let mode = Mode { reads, writes: !reads, appends: true, ..Mode::default() };
            self.install(OpenFile { node, mode, position: 0 })
        };
        Ok([end(true)?, end(false)?])
    }

    fn free_descriptor(&self) -> Result<u64, Errno> {
        (0..MOST_DESCRIPTORS).find(|descriptor| !self.descriptors.contains_key(descriptor)).ok_or(Errno::TOO_MANY_FILES)
    }

    fn install(&mut self, file: OpenFile) -> Result<u64, Errno> {
        let descriptor = self.free_descriptor()?;
        let mut is_used = vec![false; self.open.len()];
        self.descriptors.values().for_each(|&index| is_used[index] = true);
        let index = is_used.iter().position(|&is_used| !is_used).unwrap_or(self.open.len());
        self.open.splice(index..self.open.len().min(index + 1), [file]);
        self.descriptors.insert(descriptor, index);
        Ok(descriptor)
    }

    pub fn duplicate(&mut self, descriptor: u64, to: Option<u64>) -> Result<u64, Errno> {
        let index = self.index(descriptor)?;
        let to = match to {
            Some(MOST_DESCRIPTORS..) => return Err(Errno::BAD_DESCRIPTOR),
            Some(to) => to,
            None => self.free_descriptor()?,
        };
        self.descriptors.insert(to, index);
        Ok(to)
    }

    pub fn close(&mut self, descriptor: u64) -> Result<(), Errno> {
        self.descriptors.remove(&(descriptor & 0xffff_ffff)).map(drop).ok_or(Errno::BAD_DESCRIPTOR)
    }

    /// A descriptor is an `int`, so the rest of its register does not count.
    fn index(&self, descriptor: u64) -> Result<usize, Errno> {
        self.descriptors.get(&(descriptor & 0xffff_ffff)).copied().ok_or(Errno::BAD_DESCRIPTOR)
    }

    pub fn get(&self, descriptor: u64) -> Result<&OpenFile, Errno> {
        Ok(&self.open[self.index(descriptor)?])
    }

    pub fn get_mut(&mut self, descriptor: u64) -> Result<&mut OpenFile, Errno> {
        self.index(descriptor).map(|index| &mut self.open[index])
    }

    pub fn descriptors(&self) -> impl Iterator<Item = (u64, &OpenFile)> {
        self.descriptors.iter().map(|(&descriptor, &index)| (descriptor, &self.open[index]))
    }

    /// Whether the descriptor reads standard input, and that may yet grow.
    pub fn may_grow(&self, descriptor: u64) -> bool {
        self.is_input_open && self.get(descriptor).is_ok_and(|file| file.node == Node::Pipe(INPUT))
    }

    pub fn unread(&self, descriptor: u64) -> Result<Unread, Errno> {
        let file = Some(self.get(descriptor)?).filter(|file| file.mode.reads).ok_or(Errno::BAD_DESCRIPTOR)?;
        let device = match file.node {
            Node::Zero => vec![0; DEVICE_WINDOW],
            Node::Random => {
                let mut bytes = vec![0; DEVICE_WINDOW];
                fastrand::Rng::with_seed(file.position).fill(&mut bytes);
                bytes
            }
            node => return Ok(Unread { data: self.contents(node), start: file.position.min(MOST_BYTES) as usize }),
        };
        Ok(Unread { data: Rc::new(device), start: 0 })
    }

    pub fn read(&mut self, descriptor: u64, most: u64) -> Result<Vec<u8>, Errno> {
        let unread = self.unread(descriptor)?;
        let count = most.min(unread.len() as u64);
        self.get_mut(descriptor)?.position += count;
        Ok(unread[..count as usize].to_vec())
    }

    pub fn write(&mut self, descriptor: u64, bytes: &[u8]) -> Result<(), Errno> {
        let file = Some(self.get(descriptor)?).filter(|file| file.mode.writes).ok_or(Errno::BAD_DESCRIPTOR)?;
        match file.node {
            _ if bytes.is_empty() => {}
            Node::Console(channel) => {
                self.reserve(bytes.len() as u64)?;
                match self.output.last_mut() {
                    Some((last, earlier)) if *last == channel => earlier.extend_from_slice(bytes),
                    _ => self.output.push((channel, bytes.to_vec())),
                }
            }
            Node::File(index) | Node::Pipe(index) => {
                let length = self.contents[index].len() as u64;
                let start = if file.mode.appends { length } else { file.position };
                let end = start.saturating_add(bytes.len() as u64);
                self.resize(Node::File(index), end.max(length))?;
                Rc::make_mut(&mut self.contents[index])[start as usize..end as usize].copy_from_slice(bytes);
                self.get_mut(descriptor)?.position = end;
            }
            Node::Null | Node::Zero | Node::Random => {}
        }
        Ok(())
    }

    /// Replaces bytes that the file already has.
    pub fn overwrite(&mut self, node: Node, offset: usize, bytes: &[u8]) {
        if let Node::File(index) = node {
            Rc::make_mut(&mut self.contents[index])[offset..][..bytes.len()].copy_from_slice(bytes);
        }
    }

    fn reserve(&mut self, bytes: u64) -> Result<(), Errno> {
        let total = Some(self.stored_bytes.saturating_add(bytes)).filter(|&total| total <= MOST_BYTES);
        self.stored_bytes = total.ok_or(Errno::NO_SPACE)?;
        Ok(())
    }

    pub fn resize(&mut self, node: Node, length: u64) -> Result<(), Errno> {
        let Node::File(index) = node else { return Err(Errno::INVALID) };
        self.reserve(length.saturating_sub(self.contents[index].len() as u64))?;
        Rc::make_mut(&mut self.contents[index]).resize(length as usize, 0);
        Ok(())
    }

    /// `whence` is 0, 1 or 2, for the start, the present position or the end. Gives the new position.
    pub fn seek(&mut self, descriptor: u64, offset: i64, whence: u32) -> Result<u64, Errno> {
        let file = self.get(descriptor)?;
        let from = match whence {
            _ if matches!(file.node, Node::Pipe(_) | Node::Console(_)) => return Err(Errno::CANNOT_SEEK),
            0 => 0,
            1 => file.position,
            2 => self.contents(file.node).len() as u64,
            _ => return Err(Errno::INVALID),
        };
        let position =
            from.checked_add_signed(offset).filter(|&position| position as i64 >= 0).ok_or(Errno::INVALID)?;
        self.get_mut(descriptor)?.position = position;
        Ok(position)
    }
}
