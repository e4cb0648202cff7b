//! Writes the tools' reports without destroying anything.
//!
//! A path is checked before the run, so that a wrong one does not cost a whole run, but nothing is
//! written to it until the report is complete.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::{self, File, Metadata, OpenOptions, Permissions};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use moontide::{Lua, StdLib};

use crate::failure::Failure;

/// The most symbolic links that Linux follows in one path.
const MAX_LINKS: usize = 40;

/// Checks the paths of one run's reports against what it reads, and against each other.
pub(crate) struct Outputs {
    inputs: Vec<Metadata>,
    claimed: HashSet<PathBuf>,
}

/// Where one report will go.
pub(crate) struct Output {
    path: PathBuf,
    target: Target,
}

enum Target {
    /// A pipe, a device or a descriptor that the process was given. The report is added to it.
    Stream(File),
    /// A regular file, which need not exist yet. The report takes its place.
    File {
        /// Free of symbolic links, which therefore stay as they are.
        path: PathBuf,
        /// Closed just before writing, so that a script that has used up all descriptors still gets its report.
        spare: File,
    },
}

impl Outputs {
    /// Standard input counts as one of the `inputs`.
    pub(crate) fn sparing<'a>(inputs: impl IntoIterator<Item = &'a Path>) -> Outputs {
        let stdin = duplicate(io::stdin()).and_then(|file| file.metadata());
        let inputs = inputs.into_iter().map(fs::metadata).chain([stdin]).flatten();
        Outputs { inputs: inputs.filter(Metadata::is_file).collect(), claimed: HashSet::new() }
    }

    pub(crate) fn claim(&mut self, path: &Path) -> Result<Output, Failure> {
        let target = self.target(path).map_err(|error| cannot_write(path, error))?;
        Ok(Output { path: path.into(), target })
    }

    fn target(&mut self, path: &Path) -> io::Result<Target> {
        let existing = fs::metadata(path).ok();
        if existing.as_ref().is_some_and(|file| self.inputs.iter().any(|input| is_same_file(input, file))) {
            return Err(io::Error::other("that would overwrite the script or its input"));
        }
        refuse_lua_name(path)?;
        if let Some(stream) = existing.as_ref().and_then(standard_stream) {
            return Ok(Target::Stream(stream));
        }
        let is_special = existing.as_ref().is_some_and(|file| !file.is_file());
        let Some(path) = resolve(path)?.filter(|_| !is_special) else {
            return OpenOptions::new().append(true).open(path).map(Target::Stream);
        };
        refuse_lua_name(&path)?;
        refuse_lua_contents(&path)?;
        if self.claimed.contains(&path) {
            return Err(io::Error::other("another report goes there"));
        }
        let spare = match existing {
            Some(_) => OpenOptions::new().write(true).open(&path)?,
            None => probe_folder(folder_of(&path))?,
        };
        self.claimed.insert(path.clone());
        Ok(Target::File { path, spare })
    }
}

impl Output {
    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn write(self, report: &str) -> Result<(), Failure> {
        let written = match self.target {
            Target::Stream(mut stream) => stream.write_all(report.as_bytes()),
            Target::File { path, spare } => {
                drop(spare);
                // The run itself may have put a module there.
                refuse_lua_contents(&path).and_then(|()| replace(&path, report))
            }
        };
        written.map_err(|error| cannot_write(&self.path, error))
    }
}

/// Makes a folder for reports, and checks that files can be made in it.
pub(crate) fn create_folder(path: &Path) -> Result<(), Failure> {
    fs::create_dir_all(path).and_then(|()| probe_folder(path)).map_err(|error| cannot_write(path, error))?;
    Ok(())
}

fn cannot_write(path: &Path, error: io::Error) -> Failure {
    format!("cannot write {}: {error}", path.display()).into()
}

/// Makes a file without a name, which leaves nothing behind however the process ends.
fn probe_folder(folder: &Path) -> io::Result<File> {
    tempfile::tempfile_in(folder)
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn is_same_file(a: &Metadata, b: &Metadata) -> bool {
    (a.dev(), a.ino()) == (b.dev(), b.ino())
}

fn duplicate(stream: impl AsFd) -> io::Result<File> {
    stream.as_fd().try_clone_to_owned().map(File::from)
}

/// Standard output or standard error, if it goes to `file`. A report then follows what was printed there.
fn standard_stream(file: &Metadata) -> Option<File> {
    let mut streams = [duplicate(io::stdout()), duplicate(io::stderr())].into_iter().flatten();
    streams.find(|stream| stream.metadata().is_ok_and(|stream| is_same_file(&stream, file)))
}

/// The file to which `path` leads, even if that does not exist yet. Gives `None` for the name of an
/// open descriptor, such as `/dev/fd/3`, whose owner would not see a file that took its place.
fn resolve(path: &Path) -> io::Result<Option<PathBuf>> {
    let mut path = path.to_owned();
    for _ in 0..=MAX_LINKS {
        // `file_name` overlooks a slash at the end.
        let ends_in_name =
            |name: &&OsStr| path.as_os_str().as_encoded_bytes().ends_with(name.as_encoded_bytes());
        let name = path.file_name().filter(ends_in_name).ok_or(io::ErrorKind::IsADirectory)?;
        let folder = folder_of(&path).canonicalize()?;
        if folder.starts_with("/proc") || folder == Path::new("/dev/fd") {
            return Ok(None);
        }
        let file = folder.join(name);
        match file.read_link() {
            Ok(next) => path = folder.join(next),
            Err(_) if fs::exists(&file).is_ok() => return Ok(Some(file)),
            Err(error) => return Err(error),
        }
    }
    Err(moontide_platform::file::too_many_links())
}

pub(crate) fn has_lua_name(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("lua"))
}

fn refuse_lua_name(path: &Path) -> io::Result<()> {
    if has_lua_name(path) { Err(io::Error::other("that is the name of a Lua source")) } else { Ok(()) }
}

/// No report is valid Lua, and every module is, whatever it is called and however it gets loaded.
fn refuse_lua_contents(path: &Path) -> io::Result<()> {
    if fs::read(path).is_ok_and(|contents| !contents.trim_ascii().is_empty()) {
        let lua = Lua::builder()
            .libraries(StdLib::empty())
            .binary_chunks(true)
            .build()
            .map_err(io::Error::other)?;
        if lua.load_file(path).into_function().is_ok() {
            return Err(io::Error::other("that would overwrite Lua code"));
        }
    }
    Ok(())
}

/// Renames a complete file to `path`, so that a full disk or a kill leaves the old one as it was.
fn replace(path: &Path, report: &str) -> io::Result<()> {
    // Where the file may be written but not replaced, as in another user's folder or when it is a
    // mount point, there is no other way.
    let write_in_place = |error: io::Error| match error.kind() {
        io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem | io::ErrorKind::ResourceBusy => {
            fs::write(path, report)
        }
        _ => Err(error),
    };
    // As for any new file, the umask decides.
    let usual = Permissions::from_mode(0o666);
    let draft =
        match tempfile::Builder::new().prefix(".moontide").permissions(usual).tempfile_in(folder_of(path)) {
            Ok(draft) => draft,
            Err(error) => return write_in_place(error),
        };
    if let Ok(old) = fs::metadata(path) {
        // Some file systems have no permissions to keep.
        let _ = draft.as_file().set_permissions(old.permissions());
    }
    draft.as_file().write_all(report.as_bytes())?;
    draft.persist(path).map(drop).or_else(|refusal| write_in_place(refusal.error))
}
