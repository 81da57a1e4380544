//! From C or Fortran source to a loaded library, through a cache of compiled files.
//!
//! An entry is named by a hash of the source, the flags, the compiler and the processor, so finding one starts no
//! process. It appears atomically and ends with its own checksum, so a damaged one is built again, never loaded.

use std::ffi::{CStr, OsStr, c_void};
use std::fs::{self, File, TryLockError};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use libloading::os::unix::{self, RTLD_LOCAL, RTLD_NOW};
use scl_lang::tree::{Language, Program};

use super::Error;
use crate::{Scratch, cached};

/// With `-Bsymbolic`, a library's calls reach its own functions even where the C library has one of that name.
const COMMON_FLAGS: &[&str] = &["-O3", "-march=native", "-shared", "-fPIC", "-Wl,-Bsymbolic"];
const GENERATED_FLAGS: &[&str] =
    &["-fwrapv", "-fno-math-errno", "-fno-trapping-math", "-fno-strict-aliasing"];
/// GCC 12 fuses alternating sums and differences of products in spite of the first, unless it has no instruction to.
const UNFUSED_FLAGS: &[&str] = match cfg!(target_arch = "x86_64") {
    true => &["-ffp-contract=off", "-mno-fma", "-mno-fma4", "-mno-avx512f"],
    false => &["-ffp-contract=off"],
};
const LOG_LINES: usize = 40;

pub struct Compiler {
    program: PathBuf,
    /// The words of `$CC` or `$FC` after the first.
    arguments: Vec<String>,
    /// A hash of everything but the source and its flags that decides what the compiler produces.
    identity: blake3::Hasher,
    folder: PathBuf,
}

pub struct Library {
    handle: unix::Library,
    path: PathBuf,
}

impl Compiler {
    /// The one that `$CC` or `$FC` names, or else the usual one.
    pub fn find(language: Language, home: &Path) -> Result<Compiler, Error> {
        let (variable, usual) = match language {
            Language::C => ("CC", "cc"),
            Language::Fortran => ("FC", "gfortran"),
        };
        let chosen = std::env::var(variable).ok().filter(|command| !command.trim().is_empty());
        Compiler::named(chosen.as_deref().unwrap_or(usual), language, home)
    }

    /// The one for the C that spp generates from `program`.
    pub fn for_program(program: &Program, home: &Path) -> Result<Compiler, Error> {
        let mut compiler = Compiler::find(Language::C, home)?;
        if program.reproducible {
            compiler.arguments.extend(UNFUSED_FLAGS.iter().map(|&flag| flag.into()));
            compiler.identity.update(UNFUSED_FLAGS.concat().as_bytes());
        }
        Ok(compiler)
    }

    /// Builds C that spp generated.
    pub fn generated(&self, text: &str) -> Result<Library, Error> {
        self.cached("the generated code", GENERATED_FLAGS, text.as_bytes(), |scratch| {
            fs::write(scratch.join("steps.c"), text).map(|()| "steps.c".into())
        })
    }

    /// Whether [`Compiler::generated`] would find `text` in the cache.
    pub fn has_generated(&self, text: &str) -> bool {
        self.entry(GENERATED_FLAGS, text.as_bytes()).exists()
    }

    /// Builds a user's file. `contents` are those of the file and of what it includes.
    pub fn file(&self, path: &Path, flags: &[&str], contents: &[u8]) -> Result<Library, Error> {
        let absolute = std::path::absolute(path).map_err(|cause| Error::Read { path: path.into(), cause })?;
        let source = [absolute.as_os_str().as_bytes(), contents].join(&0);
        self.cached(&format!("`{}`", path.display()), flags, &source, |_| Ok(absolute))
    }

    fn named(command: &str, language: Language, home: &Path) -> Result<Compiler, Error> {
        let mut words = command.split_whitespace();
        let Some((program, file)) = words.next().and_then(locate) else {
            let (language, package, variable) = match language {
                Language::C => ("C", "gcc or clang", "CC"),
                Language::Fortran => ("Fortran", "gfortran", "FC"),
            };
            return Err(Error::NoCompiler { language, command: command.into(), package, variable });
        };
        let mut identity = blake3::Hasher::new();
        let version = (file.len(), file.mtime());
        identity.update(format!("{:?}", (command, &program, version, &*PROCESSOR, COMMON_FLAGS)).as_bytes());
        Ok(Compiler {
            program,
            arguments: words.map(String::from).collect(),
            identity,
            folder: home.join(cached::NATIVE),
        })
    }

    fn entry(&self, flags: &[&str], source: &[u8]) -> PathBuf {
        let key = self.identity.clone().update(format!("{flags:?}").as_bytes()).update(source).finalize();
        self.folder.join(format!("{}.so", &key.to_hex()[..32]))
    }

    /// `input` gives the file to compile, as seen from the scratch folder that it is handed.
    fn cached(
        &self,
        what: &str,
        flags: &[&str],
        source: &[u8],
        input: impl FnOnce(&Path) -> io::Result<PathBuf>,
    ) -> Result<Library, Error> {
        let entry = self.entry(flags, source);
        if !is_intact(&entry) {
            let unwritable = |cause| Error::Cache { folder: self.folder.clone(), cause };
            fs::create_dir_all(&self.folder).map_err(unwritable)?;
            let _turn = Turn::take(entry.with_extension("lock"));
            if !is_intact(&entry) {
                let scratch = Scratch::within(&self.folder).map_err(unwritable)?;
                let input = input(scratch.path()).map_err(unwritable)?;
                let built = self.compile(what, flags, &input, scratch.path())?;
                seal(&built).and_then(|()| fs::rename(&built, &entry)).map_err(unwritable)?;
            }
        }
        // Eviction goes by this time.
        _ = File::open(&entry).and_then(|file| file.set_modified(SystemTime::now()));
        Library::open(entry).map_err(|reason| Error::Load { what: what.into(), reason })
    }

    /// It works in `scratch`, where Fortran's module files also go.
    fn compile(&self, what: &str, flags: &[&str], input: &Path, scratch: &Path) -> Result<PathBuf, Error> {
        const OUTPUT: &str = "library.so";
        let mut command = Command::new(&self.program);
        command.args(&self.arguments).args(COMMON_FLAGS).args(flags).arg(input).args(["-o", OUTPUT, "-lm"]);
        let output = command.current_dir(scratch).stdin(Stdio::null()).output();
        let output = output.map_err(|cause| Error::Start { command: self.program.clone(), cause })?;
        let built = scratch.join(OUTPUT);
        if output.status.success() && built.exists() {
            return Ok(built);
        }
        let messages = String::from_utf8_lossy(&output.stderr);
        let status = format!("({})", output.status);
        let log = messages.lines().take(LOG_LINES).chain([status.as_str()]).collect::<Vec<_>>().join("\n");
        Err(Error::Compile { command: self.program.clone(), what: what.into(), log })
    }
}

impl Library {
    /// The address of a function that this library defines itself, rather than one that it links to.
    pub fn function(&self, name: &str) -> Option<*const c_void> {
        // SAFETY: the symbol is taken as a bare address, and not used here.
        let address = *unsafe { self.handle.get::<*const c_void>(name) }.ok()?;
        // SAFETY: zeros are a `Dl_info`, and on success `dladdr` points `dli_fname` at a string of the loader's.
        let owner = unsafe {
            let mut info: libc::Dl_info = std::mem::zeroed();
            (libc::dladdr(address, &mut info) != 0).then(|| CStr::from_ptr(info.dli_fname))
        }?;
        (Path::new(OsStr::from_bytes(owner.to_bytes())).file_name() == self.path.file_name())
            .then_some(address)
    }

    fn open(path: PathBuf) -> Result<Library, String> {
        // SAFETY: loading runs the library's initialisers. It is generated code, which has none, or a file that the
        // program asks to run.
        match unsafe { unix::Library::open(Some(&path), RTLD_NOW | RTLD_LOCAL) } {
            Ok(handle) => Ok(Library { handle, path }),
            Err(error) => Err(std::error::Error::source(&error).unwrap_or(&error).to_string()),
        }
    }
}

/// The turn to build one entry, so that processes which share a cache build it once. It only saves work: where the
/// file system has no locks, or the holder is stuck, each builds for itself.
struct Turn {
    path: PathBuf,
    _locked: File,
}

impl Turn {
    fn take(path: PathBuf) -> Option<Turn> {
        const LONGEST_WAIT: Duration = Duration::from_secs(30);
        let (file, since) = (File::create(&path).ok()?, Instant::now());
        while matches!(file.try_lock(), Err(TryLockError::WouldBlock)) && since.elapsed() < LONGEST_WAIT {
            thread::sleep(Duration::from_millis(5));
        }
        Some(Turn { path, _locked: file })
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.path);
    }
}

/// What `-march=native` depends on, since machines may share a cache folder.
static PROCESSOR: LazyLock<Vec<String>> = LazyLock::new(|| {
    const FIELDS: &[&str] = &["model", "flags", "Features", "CPU ", "cpu\t", "isa"];
    let lines = File::open("/proc/cpuinfo").into_iter().flat_map(|file| BufReader::new(file).lines());
    let first_cpu = lines.map_while(Result::ok).take_while(|line| !line.is_empty());
    first_cpu.filter(|line| FIELDS.iter().any(|field| line.starts_with(field))).collect()
});

/// The executable file that a shell would run for `name`.
fn locate(name: &str) -> Option<(PathBuf, fs::Metadata)> {
    let search = if name.contains('/') { ".".into() } else { std::env::var_os("PATH")? };
    std::env::split_paths(&search).find_map(|folder| {
        let path = std::path::absolute(folder.join(name)).ok()?;
        let file = fs::metadata(&path).ok()?;
        (file.is_file() && file.mode() & 0o111 != 0).then_some((path, file))
    })
}

/// Appends the checksum, which the loader ignores.
fn seal(library: &Path) -> io::Result<()> {
    let checksum = blake3::hash(&fs::read(library)?);
    File::options().append(true).open(library)?.write_all(checksum.as_bytes())
}

fn is_intact(entry: &Path) -> bool {
    let bytes = fs::read(entry).unwrap_or_default();
    bytes.split_last_chunk().is_some_and(|(library, checksum)| blake3::hash(library).as_bytes() == checksum)
}

#[cfg(test)]
mod tests {
    use super::*;

    const SOURCE: &str =
        "int puts(const char *); int answer(void) { return 42; } void hi(void) { puts(\"\"); }";

    fn answer(compiler: &Compiler) -> i32 {
        let library = compiler.generated(SOURCE).unwrap();
        assert!(library.function("puts").is_none());
        // SAFETY: that is its type in `SOURCE`, and the library outlives the call.
        unsafe {
            std::mem::transmute::<*const c_void, extern "C" fn() -> i32>(library.function("answer").unwrap())(
            )
        }
    }

    fn only_entry(compiler: &Compiler) -> PathBuf {
        let entries: Vec<_> = fs::read_dir(&compiler.folder).unwrap().map(|e| e.unwrap().path()).collect();
        assert_eq!(entries.len(), 1, "{entries:?}");
        entries[0].clone()
    }

    #[test]
    fn concurrent_writers_leave_one_entry_that_needs_no_compiler() {
        let home = tempfile::tempdir().unwrap();
        let mut compiler = Compiler::find(Language::C, home.path()).unwrap();
        thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(|| assert_eq!(answer(&compiler), 42))));
        only_entry(&compiler);
        compiler.program = home.path().join("gone");
        assert_eq!(answer(&compiler), 42);
    }

    #[test]
    fn a_damaged_entry_is_built_again() {
        let home = tempfile::tempdir().unwrap();
        let compiler = Compiler::find(Language::C, home.path()).unwrap();
        answer(&compiler);
        let entry = only_entry(&compiler);
        let whole = fs::read(&entry).unwrap();
        for length in [0, whole.len() / 2] {
            fs::remove_file(&entry).unwrap();
            fs::write(&entry, &whole[..length]).unwrap();
            assert_eq!(answer(&compiler), 42);
            assert!(is_intact(&entry));
        }
    }

    #[test]
    fn each_failure_says_what_to_do() {
        let home = tempfile::NamedTempFile::new().unwrap();
        let missing = Compiler::named("no-such-cc -O1", Language::C, home.path()).err().unwrap();
        assert_eq!(
            missing.to_string(),
            "the C compiler `no-such-cc -O1` was not found; install gcc or clang, or set CC to a compiler"
        );
        let unwritable = Compiler::find(Language::C, home.path()).unwrap().generated(SOURCE).err().unwrap();
        assert!(unwritable.to_string().contains("set SPP_HOME"), "{unwritable}");
    }
}
