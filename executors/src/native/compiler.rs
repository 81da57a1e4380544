//! From C or Fortran source to a loaded library, through a cache of compiled files.
//!
//! An entry is named by a hash of the source, the flags, the compiler and the processor, so finding one starts no
//! process. It appears atomically and ends with its own checksum, so a damaged one is built again, never loaded.

use std::ffi::{CStr, OsStr, OsString, c_void};
use std::fs::{self, File, TryLockError};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{self, Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{LazyLock, OnceLock};
use std::time::{Duration, Instant, SystemTime};
use std::{env, thread};

use libloading::os::unix::{self, RTLD_LOCAL, RTLD_NOW};
use scl_lang::tree::{Language, Program};
use spp_placement::host::Host;

use super::Error;
use crate::{Scratch, cached};

/// With `-Bsymbolic`, a library's calls reach its own functions even where the C library has one of that name.
/// Fast math would also flush subnormals in the whole process, once such a library is loaded.
const COMMON_FLAGS: &[&str] = &["-O3", "-shared", "-fPIC", "-Wl,-Bsymbolic", "-fno-fast-math"];
/// Of each row the first that the compiler takes, unless `$CC` has one of that kind. Only the second row ends the
/// fast math of Intel's compilers.
const OPTIONAL_FLAGS: [&[&str]; 2] = [&["-march=native", "-mcpu=native"], &["-fp-model=precise"]];
/// One more row where kernels have such vectors. For Intel's processors, compilers would do many of their operations in halves.
const WIDE_FLAGS: (u8, &[&str]) = (64, &["-mprefer-vector-width=512"]);
const GENERATED_FLAGS: &[&str] = &[
    "-fno-unsafe-math-optimizations",
    "-fwrapv",
    "-fno-math-errno",
    "-fno-trapping-math",
    "-fno-strict-aliasing",
];
/// glibc's, if it has all of them, as from 2.35 on x86-64. The system's own decides, since conda's compilers and Zig bring the headers and
/// libraries of an older one.
static VECTOR_FUNCTIONS: LazyLock<Option<unix::Library>> = LazyLock::new(|| {
    // SAFETY: it is part of the C library, and the symbol is not used.
    unsafe {
        let library = unix::Library::open(Some("libmvec.so.1"), RTLD_NOW | unix::RTLD_GLOBAL).ok()?;
        library.get::<*const c_void>("_ZGVbN2v_tanh").is_ok().then_some(library)
    }
});
/// Clang would fuse only within a statement, and each operation has its own.
const FUSED_FLAGS: &[&str] = &["-ffp-contract=fast"];
/// GCC 12 fuses alternating sums and differences of products in spite of the first, unless it has no instruction to.
const UNFUSED_FLAGS: &[&str] = match cfg!(target_arch = "x86_64") {
    true => &["-ffp-contract=off", "-mno-fma", "-mno-fma4", "-mno-avx512f"],
    false => &["-ffp-contract=off"],
};
const SEARCH_PATHS: [&str; 2] = ["CPATH", "C_INCLUDE_PATH"];
const LOG_LINES: usize = 40;

pub struct Compiler {
    program: PathBuf,
    /// The words of `$CC` or `$FC` after the first.
    arguments: Vec<OsString>,
    language: Language,
    contraction: &'static [&'static str],
    /// Those of [`OPTIONAL_FLAGS`] that it takes.
    optional: OnceLock<Vec<&'static str>>,
    /// A hash of everything but the source and its flags that decides what the compiler produces.
    identity: blake3::Hash,
    folder: PathBuf,
}

/// A file to compile, as seen from the compiler's scratch folder.
pub struct Input {
    file: PathBuf,
    /// One that is read before it.
    pub included: Option<PathBuf>,
}

impl<P: AsRef<Path>> From<P> for Input {
    fn from(file: P) -> Input {
        Input { file: file.as_ref().into(), included: None }
    }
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
        let chosen = env::var(variable).ok().filter(|command| !command.trim().is_empty());
        Compiler::named(chosen.as_deref().unwrap_or(usual), language, home)
    }

    /// The one for the C that spp generates from `program`.
    pub fn for_program(program: &Program, home: &Path) -> Result<Compiler, Error> {
        let contraction = if program.reproducible { UNFUSED_FLAGS } else { FUSED_FLAGS };
        Ok(Compiler { contraction, ..Compiler::find(Language::C, home)? })
    }

    pub fn identity(&self) -> &[u8] {
        self.identity.as_bytes()
    }

    /// Builds C that spp generated.
    pub fn generated(&self, text: &str) -> Result<Library, Error> {
        const WHAT: &str = "the generated code";
        let write = |scratch: &Path| fs::write(scratch.join("steps.c"), text).map(|()| "steps.c".into());
        Library::open(self.cached(WHAT, &self.generated_flags(), text.as_bytes(), write)?, WHAT)
    }

    /// Whether [`Compiler::generated`] would find `text` in the cache.
    pub fn has_generated(&self, text: &str) -> bool {
        self.entry(&self.generated_flags(), text.as_bytes()).exists()
    }

    /// What it prints when it is run on `file` in `scratch`.
    pub fn output(&self, flags: &[&str], file: &Path, scratch: &Path) -> io::Result<Vec<u8>> {
        let output = self.command(scratch).args(flags).arg(file).output()?;
        if output.status.success() {
            Ok(output.stdout)
        } else {
            Err(io::Error::other("the compiler refuses it"))
        }
    }

    fn generated_flags(&self) -> Vec<&'static str> {
        let functions = VECTOR_FUNCTIONS.iter().map(|_| "-DSPP_LIBMVEC");
        GENERATED_FLAGS.iter().chain(self.contraction).copied().chain(functions).collect()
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
        let version = (file.len(), file.mtime());
        let identity = format!(
            "{:?}",
            (command, &program, version, &*PROCESSOR, COMMON_FLAGS, OPTIONAL_FLAGS, WIDE_FLAGS)
        );
        Ok(Compiler {
            program,
            arguments: with_absolute_folders(words),
            language,
            contraction: &[],
            optional: OnceLock::new(),
            identity: blake3::hash(identity.as_bytes()),
            folder: home.join(cached::NATIVE),
        })
    }

    fn entry(&self, flags: &[&str], source: &[u8]) -> PathBuf {
        let mut key = blake3::Hasher::new_keyed(self.identity.as_bytes());
        let key = key.update(format!("{flags:?}").as_bytes()).update(source).finalize();
        self.folder.join(format!("{}.so", &key.to_hex()[..32]))
    }

    /// The file that the compiler makes of `input`, which is handed a scratch folder. `source` must change whenever that does.
    pub fn cached(
        &self,
        what: &str,
        flags: &[&str],
        source: &[u8],
        input: impl FnOnce(&Path) -> io::Result<Input>,
    ) -> Result<PathBuf, Error> {
        let entry = self.entry(flags, source);
        let unwritable = |cause| Error::Cache { folder: self.folder.clone(), cause };
        if !is_intact(&entry) {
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
        Ok(entry)
    }

    /// It works in `scratch`, where Fortran's module files also go.
    fn command(&self, scratch: &Path) -> Command {
        let mut command = Command::new(&self.program);
        for (name, folders) in SEARCH_PATHS.into_iter().filter_map(|name| Some((name, env::var_os(name)?))) {
            command.env(name, env::join_paths(env::split_paths(&folders).map(absolute)).unwrap_or(folders));
        }
        command.args(&self.arguments).current_dir(scratch).stdin(Stdio::null());
        command
    }

    fn optional_flags(&self, scratch: &Path) -> &[&'static str] {
        let empty = Path::new(if self.language == Language::C { "empty.c" } else { "empty.f90" });
        let is_given = |flag: &&str| {
            let kind = flag.split_inclusive('=').next().unwrap_or(flag);
            self.arguments.iter().any(|word| word.as_bytes().starts_with(kind.as_bytes()))
        };
        let is_taken = |flag: &&str| self.output(&[flag, "-fsyntax-only"], empty, scratch).is_ok();
        self.optional.get_or_init(|| {
            _ = fs::write(scratch.join(empty), "\n");
            let wide = (Host::vectors().0 == WIDE_FLAGS.0).then_some(WIDE_FLAGS.1);
            let open = OPTIONAL_FLAGS.into_iter().chain(wide).filter(|row| !row.iter().any(is_given));
            thread::scope(|scope| {
                let trials: Vec<_> =
                    open.map(|row| scope.spawn(move || row.iter().copied().find(is_taken))).collect();
                trials
                    .into_iter()
                    .filter_map(|trial| trial.join().expect("bug in spp: a trial of flags panicked"))
                    .collect()
            })
        })
    }

    fn compile(&self, what: &str, flags: &[&str], input: &Input, scratch: &Path) -> Result<PathBuf, Error> {
        const OUTPUT: &str = "library.so";
        let mut command = self.command(scratch);
        command.args(COMMON_FLAGS).args(self.optional_flags(scratch)).args(flags);
        command.args(input.included.iter().flat_map(|file| [OsStr::new("-include"), file.as_os_str()]));
        let output = command.arg(&input.file).args(["-o", OUTPUT, "-lm"]).output();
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

    pub fn open(path: PathBuf, what: &str) -> Result<Library, Error> {
        // SAFETY: loading runs the library's initialisers. It is generated code, which has none, or a file that the
        // program asks to run.
        match unsafe { unix::Library::open(Some(&path), RTLD_NOW | RTLD_LOCAL) } {
            Ok(handle) => Ok(Library { handle, path }),
            Err(error) => {
                let reason = std::error::Error::source(&error).unwrap_or(&error).to_string();
                Err(Error::Load { what: what.into(), reason })
            }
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

/// The compiler works in another folder than the user does.
fn absolute(folder: impl AsRef<Path>) -> PathBuf {
    path::absolute(Path::new(".").join(&folder)).unwrap_or_else(|_| folder.as_ref().into())
}

fn with_absolute_folders<'w>(mut words: impl Iterator<Item = &'w str>) -> Vec<OsString> {
    let mut arguments = Vec::new();
    while let Some(word) = words.next() {
        match ["-I", "-isystem", "-iquote"]
            .into_iter()
            .find_map(|flag| Some((flag, word.strip_prefix(flag)?)))
        {
            Some((flag, "")) => arguments.extend([flag.into(), absolute(words.next().unwrap_or(".")).into()]),
            Some((flag, folder)) => arguments.extend([flag.into(), absolute(folder).into()]),
            None => arguments.push(word.into()),
        }
    }
    arguments
}

/// The executable file that a shell would run for `name`.
fn locate(name: &str) -> Option<(PathBuf, fs::Metadata)> {
    let path = which::which(name).ok()?;
    fs::metadata(&path).ok().map(|file| (path, file))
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
