//! A user's C or Fortran file: what it is made of, its library, and whether that keeps data between calls.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{self, Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};
use scl_lang::tree::{Extern, Language};

use super::fortran;
use crate::Scratch;
use crate::native::Error;
use crate::native::compiler::{Compiler, Input, Library};

/// The data that the C runtime puts into every library.
const RUNTIME_DATA: [&str; 5] = ["completed.", "__dso_handle", "dtor_idx", "__TMC_END__", "__do_"];
/// The functions of the C and Fortran libraries that keep data of their own between calls.
const STATEFUL: [&str; 8] =
    ["rand", "random", "drand48", "lrand48", "mrand48", "strtok", "_gfortran_rand", "_gfortran_irand"];

pub(super) struct Source {
    /// Absolute.
    pub path: PathBuf,
    language: Language,
    compiler: Compiler,
    /// It changes with every file that the compiler reads.
    pub identity: Vec<u8>,
}

impl Source {
    pub fn read(kernel: &Extern, home: &Path) -> Result<Source, Error> {
        let unreadable = |cause| Error::Read { path: kernel.path.clone(), cause };
        let (path, text) = (path::absolute(&kernel.path), fs::read(&kernel.path).map_err(unreadable)?);
        let (language, compiler) = (kernel.language, Compiler::find(kernel.language, home)?);
        let mut source = Source { path: path.map_err(unreadable)?, language, compiler, identity: Vec::new() };
        let mut hasher = blake3::Hasher::new();
        hasher.update(source.path.as_os_str().as_bytes()).update(&text).update(source.compiler.identity());
        match source.inputs(home) {
            Ok(files) => files.iter().for_each(|file| _ = hasher.update(file.as_bytes())),
            // What is not known is never taken from the cache. If the file has an error, compiling it will tell.
            Err(_) => _ = hasher.update(format!("{:?}", SystemTime::now()).as_bytes()),
        }
        source.identity = hasher.finalize().as_bytes().into();
        Ok(source)
    }

    /// The library, and whether calls of it share data.
    pub fn build(&self, shown: &Path) -> Result<(Library, bool), Error> {
        let what = format!("`{}`", shown.display());
        let entry =
            self.compiler.cached(&what, self.flags(), &self.identity, |_| Ok(Input::from(&self.path)))?;
        let bytes = fs::read(&entry).map_err(|cause| Error::Read { path: entry.clone(), cause })?;
        let is_stateful = object::File::parse(&*bytes).map_or(true, |library| has_static_data(&library));
        Ok((Library::open(entry, &what)?, is_stateful))
    }

    /// The prototypes of a Fortran file's `bind(c)` procedures.
    pub fn as_c(&self, scratch: &Path) -> io::Result<String> {
        let printed = |flag| {
            let bytes = self.compiler.output(&["-fsyntax-only", flag], &self.path, scratch)?;
            io::Result::Ok(String::from_utf8_lossy(&bytes).into_owned())
        };
        let (prototypes, dump) = (printed("-fc-prototypes")?, printed("-fdump-fortran-original")?);
        Ok(format!("#include <stdint.h>\n{prototypes}{}", fortran::corrections(&dump)))
    }

    pub fn speaks_c(&self) -> bool {
        Scratch::within(&std::env::temp_dir()).and_then(|scratch| self.as_c(scratch.path())).is_ok()
    }

    fn flags(&self) -> &'static [&'static str] {
        match self.language {
            Language::C => &["-x", "c"],
            // Without it large local arrays are static, and threads would share them.
            Language::Fortran => &["-frecursive"],
        }
    }

    /// The hash of each header, included file and module, as the compiler finds them now.
    fn inputs(&self, home: &Path) -> io::Result<Vec<blake3::Hash>> {
        let scratch = Scratch::within(home)?;
        let listing: &[&str] =
            if self.language == Language::C { &["-M", "-x", "c"] } else { &["-M", "-cpp"] };
        let rule = self.compiler.output(listing, &self.path, scratch.path())?;
        let contents = |name: Vec<u8>| fs::read(scratch.path().join(OsStr::from_bytes(&name)));
        prerequisites(&rule).into_iter().map(|name| Ok(blake3::hash(&contents(name)?))).collect()
    }
}

/// The file names after the colon of a rule for `make`.
fn prerequisites(rule: &[u8]) -> Vec<Vec<u8>> {
    let colon = rule.windows(2).position(|pair| pair[0] == b':' && pair[1].is_ascii_whitespace());
    let (mut rest, mut names) = (&rule[colon.map_or(0, |at| at + 1)..], vec![Vec::new()]);
    while let (Some(name), false) = (names.last_mut(), rest.is_empty()) {
        let (kept, taken) = match rest {
            [b'\\', escaped @ (b' ' | b'#' | b':'), ..] | [b'$', escaped @ b'$', ..] => (Some(*escaped), 2),
            [b'\\', b'\n', ..] => (None, 2),
            _ => (Some(rest[0]).filter(|byte| !byte.is_ascii_whitespace()), 1),
        };
        match kept {
            Some(byte) => name.push(byte),
            None => names.push(Vec::new()),
        }
        rest = &rest[taken..];
    }
    names.retain(|name| !name.is_empty());
    names
}

/// A library that was stripped of its symbols may have any.
fn has_static_data(library: &object::File) -> bool {
    let is_data = |symbol: &object::Symbol| {
        let section = symbol.section_index().and_then(|index| library.section_by_index(index).ok());
        let is_writable =
            section.is_some_and(|s| matches!(s.name(), Ok(".data" | ".bss" | ".ldata" | ".lbss")));
        let is_own = symbol.name().is_ok_and(|name| !RUNTIME_DATA.iter().any(|data| name.starts_with(data)));
        symbol.kind() == SymbolKind::Data && symbol.size() > 0 && is_writable && is_own
    };
    let keeps_state =
        |name: &str| STATEFUL.contains(&name) || name.starts_with("_gfortran_") && name.contains("random");
    library.symbols().next().is_none()
        || library.symbols().any(|symbol| is_data(&symbol))
        || library
            .dynamic_symbols()
            .any(|symbol| symbol.is_undefined() && symbol.name().is_ok_and(keeps_state))
}

#[cfg(test)]
mod tests {
    #[test]
    fn names_in_a_rule_lose_their_escapes() {
        let names = super::prerequisites(b"a:b.o m.mod: /my\\ files/a$$.c \\\n /inc/\\#k.h\n");
        assert_eq!(names, [&b"/my files/a$.c"[..], b"/inc/#k.h"]);
    }
}
