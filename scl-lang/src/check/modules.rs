//! Reads and parses the main file, the prelude, all that they import, and the `--set` expressions.
//! Each file is read once, however many routes or cycles lead to it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;

use super::{MOST_ERRORS, Request, suggest};
use crate::diagnostic::Diagnostic;
use crate::source::{FileId, SourceFile, Sources, Span};
use crate::syntax::{self, ast};

const MOST_BYTES: usize = 4 << 20;

/// It is added right after the main file.
pub const PRELUDE: FileId = FileId::PRELUDE;

#[derive(Default)]
pub struct Modules {
    pub files: BTreeMap<FileId, Module>,
    /// Each `--set`, in order.
    pub sets: Vec<(String, ast::Expr)>,
}

pub struct Module {
    pub stmts: Vec<ast::Stmt>,
    /// The files that it imports, and the library modules.
    pub imports: Vec<FileId>,
    pub libraries: Vec<FileId>,
}

impl Module {
    /// Each item, with the attributes before it.
    pub fn items(&self) -> impl Iterator<Item = (&ast::Item, &[ast::Attribute])> {
        self.stmts.iter().filter_map(|stmt| match &stmt.kind {
            ast::StmtKind::Item(item) => Some((item, stmt.attributes.as_slice())),
            _ => None,
        })
    }
}

impl Modules {
    pub fn load(request: &Request) -> (Sources, Result<Modules, Vec<Diagnostic>>) {
        let (sources, known, waiting, errors) = Default::default();
        let mut loader = Loader { request, sources, known, waiting, errors };
        let main = loader.add(&request.name, request.path.clone(), false, &request.text);
        let prelude = loader.add("prelude.scl", None, true, app_skeletons::PRELUDE);
        loader.known.extend(
            request.path.iter().flat_map(|path| path.canonicalize()).map(|path| (Origin::File(path), main)),
        );
        loader.waiting = vec![prelude, main];
        let mut modules = Modules::default();
        while let Some(file) = loader.waiting.pop() {
            modules.files.insert(file, loader.module(file));
        }
        for (name, text) in &request.sets {
            let file = loader.add(&format!("--set {name}"), None, false, text);
            modules
                .sets
                .extend(loader.parse(file, syntax::parse_expression).map(|expr| (name.clone(), expr)));
        }
        loader.errors.truncate(MOST_ERRORS);
        (loader.sources, if loader.errors.is_empty() { Ok(modules) } else { Err(loader.errors) })
    }

    pub fn main(&self) -> &Module {
        &self.files[&FileId::MAIN]
    }
}

/// The file that `written` names, seen from the file that it is written in.
pub fn path_beside(sources: &Sources, written: &ast::Name) -> PathBuf {
    let folder = sources.file(written.span.file).path.as_deref().and_then(Path::parent);
    folder.unwrap_or(Path::new("")).join(&written.text)
}

#[derive(PartialEq, Eq, Hash)]
enum Origin {
    Library(String),
    File(PathBuf),
}

struct Loader<'a> {
    request: &'a Request,
    sources: Sources,
    known: FxHashMap<Origin, FileId>,
    waiting: Vec<FileId>,
    errors: Vec<Diagnostic>,
}

impl Loader<'_> {
    fn add(&mut self, name: &str, path: Option<PathBuf>, imported: bool, text: &str) -> FileId {
        let too_long = text.len() > MOST_BYTES;
        let text = if too_long { "" } else { text.strip_prefix('\u{feff}').unwrap_or(text) };
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let file = self.sources.add(SourceFile { name: name.to_owned(), path, imported, text });
        if too_long {
            let message = format!("{name} is longer than {} MiB", MOST_BYTES >> 20);
            let error = Diagnostic::error(Span { file, start: 0, end: 0 }, message);
            self.errors.push(error.help("give large data to an input with `--load`"));
        }
        file
    }

    fn parse<T>(
        &mut self,
        file: FileId,
        parser: fn(FileId, &str) -> Result<T, Vec<Diagnostic>>,
    ) -> Option<T> {
        parser(file, &self.sources.file(file).text).map_err(|errors| self.errors.extend(errors)).ok()
    }

    fn module(&mut self, file: FileId) -> Module {
        let stmts = self.parse(file, syntax::parse_file).unwrap_or_default();
        let mut module = Module { stmts, imports: Vec::new(), libraries: Vec::new() };
        let imports = module.items().filter_map(|(item, _)| {
            let imported = match item {
                ast::Item::UseModule(name) => self.library(name),
                ast::Item::UseFile(written) => self.file(written),
                _ => return None,
            };
            imported.map_err(|error| self.errors.push(error)).ok()
        });
        let imports: BTreeSet<FileId> = imports.collect();
        (module.imports, module.libraries) =
            imports.into_iter().partition(|&file| self.sources.file(file).path.is_some());
        module
    }

    fn library(&mut self, name: &ast::Name) -> Result<FileId, Diagnostic> {
        let Some(text) = app_skeletons::module(&name.text) else {
            let known: Vec<_> = app_skeletons::MODULES.iter().map(|(name, _)| *name).collect();
            let help = suggest::did_you_mean(&name.text, known.iter().copied()).unwrap_or_else(|| {
                format!(
                    "the library holds {}; import a file with `use \"path.scl\";`",
                    suggest::quoted(known)
                )
            });
            return Err(Diagnostic::error(name.span, format!("there is no library module `{}`", name.text))
                .help(help));
        };
        let text = &text.replace(
            "_OUT_OF_CORE = false",
            &format!("_OUT_OF_CORE = {}", self.request.memory_limit.is_some()),
        );
        Ok(self.import(Origin::Library(name.text.clone()), &format!("{}.scl", name.text), None, text))
    }

    fn file(&mut self, written: &ast::Name) -> Result<FileId, Diagnostic> {
        let path = path_beside(&self.sources, written);
        let name = path.display().to_string();
        let unreadable = |error| {
            Diagnostic::error(written.span, format!("cannot read {name}: {error}"))
                .help("the path is relative to the file that holds the `use`")
        };
        let whole = path.canonicalize().map_err(unreadable)?;
        if !path.is_file() {
            return Err(unreadable(io::Error::other("it is not a regular file")));
        }
        let unsaved =
            self.request.unsaved.iter().find(|(own, _)| *own == whole).map(|(_, text)| text.clone());
        let text = unsaved.map_or_else(|| read_source(&path), Ok).map_err(unreadable)?;
        Ok(self.import(Origin::File(whole), &name, Some(path), &text))
    }

    fn import(&mut self, origin: Origin, name: &str, path: Option<PathBuf>, text: &str) -> FileId {
        if let Some(&file) = self.known.get(&origin) {
            return file;
        }
        let file = self.add(name, path, true, text);
        self.known.insert(origin, file);
        self.waiting.push(file);
        file
    }
}

/// Reads no more than shows that the file is too long.
pub fn read_source(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MOST_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > MOST_BYTES {
        return Ok(String::from_utf8_lossy(&bytes).into_owned());
    }
    String::from_utf8(bytes).map_err(|error| {
        let line = error.as_bytes()[..error.utf8_error().valid_up_to()].split(|&byte| byte == b'\n').count();
        io::Error::other(format!("line {line} is not UTF-8; save the file in that encoding"))
    })
}
