//! A checked program with its inputs.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, panic, thread};

use scl_lang::check::{Checked, Request, check, read_source};
use scl_lang::data::Data;
use scl_lang::diagnostic::Diagnostic;
use scl_lang::lower::lower;
use scl_lang::source::{FileId, Sources};
use scl_lang::tree;
use scl_lang::types::Type;
use serde::{Deserialize, Serialize};
use spp_placement::Plan;

use crate::{Error, error, formats};

/// The inputs that do not take their defaults.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Inputs {
    /// Each name with an SCL expression.
    pub set: Vec<(String, String)>,
    /// Each name with a file of one of the [`formats`].
    pub load: Vec<(String, PathBuf)>,
    /// Those whose data a caller of the library gives to each run.
    pub arguments: Vec<String>,
    /// The most bytes that a process may hold of them and of all else.
    pub memory: Option<usize>,
}

pub struct Script {
    pub(crate) sources: Arc<Sources>,
    pub(crate) program: Arc<tree::Program>,
    warnings: Vec<Diagnostic>,
    path: PathBuf,
    inputs: Inputs,
}

/// Of a thread whose stack holds the deepest nesting and recursion that SCL allows.
pub fn large_stack() -> thread::Builder {
    thread::Builder::new().name("spp".into()).stack_size(scl_lang::stack::bytes(1))
}

pub fn on_large_stack<T: Send>(work: impl FnOnce() -> Result<T, Error> + Send) -> Result<T, Error> {
    thread::scope(|scope| {
        let thread = large_stack().spawn_scoped(scope, work).map_err(Error::system("start a thread"))?;
        thread.join().unwrap_or_else(|payload| panic::resume_unwind(payload))
    })
}

impl Script {
    /// Reads and checks a program. The files of its inputs are not read yet.
    pub fn open(path: &Path, inputs: Inputs) -> Result<Script, Error> {
        Script::new(path, Script::read(path)?, inputs)
    }

    /// The text as it is in the file, with its own line endings.
    pub fn read(path: &Path) -> Result<String, Error> {
        read_source(path).map_err(|cause| Error::Source { path: path.into(), cause })
    }

    /// Checks `text` as if it were the file `path`.
    pub fn new(path: &Path, text: String, inputs: Inputs) -> Result<Script, Error> {
        inputs.refuse_repeats()?;
        let Checked { sources, program, diagnostics, unknown_inputs } = check(&inputs.request(path, text));
        if let Some((name, near)) = unknown_inputs.first() {
            let hint = near.as_ref().map(|near| format!("; did you mean `{near}`?")).unwrap_or_default();
            return Err(Error::Usage(format!("the program has no input `{name}`{hint}")));
        }
        let sources = Arc::new(sources);
        let refusal = |(span, path, ty): &(_, String, Type)| {
            formats::check_format(Path::new(path), ty).err().map(|why| Diagnostic::error(*span, why))
        };
        if let Some(error) = program.iter().flat_map(|program| &program.saves).find_map(refusal) {
            return Err(Error::at(error, &sources));
        }
        match program {
            Some(program) => Ok(Script {
                sources,
                program: program.into(),
                warnings: diagnostics,
                path: path.into(),
                inputs,
            }),
            None => Err(Error::Program { diagnostics, sources }),
        }
    }

    /// The same program, with another expression for an input that is set.
    pub fn with(&self, input: &str, expression: &str) -> Result<Script, Error> {
        let mut inputs = self.inputs.clone();
        inputs.set.iter_mut().filter(|(name, _)| name == input).for_each(|(_, old)| *old = expression.into());
        Ok(Script::new(&self.path, self.text().into(), inputs)?.reproducible(self.program.reproducible))
    }

    /// Says whether it must give the same bits on every placement.
    #[must_use]
    pub fn reproducible(mut self, reproducible: bool) -> Script {
        if reproducible {
            Arc::make_mut(&mut self.program).make_reproducible();
        }
        self
    }

    #[must_use]
    pub fn resumable(mut self, is_resumable: bool) -> Script {
        if is_resumable {
            Arc::make_mut(&mut self.program).is_resumable = true;
        }
        self
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn inputs(&self) -> &Inputs {
        &self.inputs
    }

    pub fn text(&self) -> &str {
        &self.sources.file(FileId::MAIN).text
    }

    /// A hash of its texts and of the lengths of its loaded files, by which ranks can tell that they run the same.
    pub fn digest(&self) -> [u8; 32] {
        let mut hasher = blake3::Hasher::new();
        self.sources.files().for_each(|file| _ = hasher.update(file.text.as_bytes()));
        for (_, path) in &self.inputs.load {
            hasher.update(&fs::metadata(formats::file_of(path)).map_or(0, |file| file.len()).to_le_bytes());
        }
        hasher.finalize().into()
    }

    /// Rendered for a terminal; empty if there are none.
    pub fn warnings(&self, colour: bool) -> String {
        error::render(&self.warnings, &self.sources, colour)
    }

    /// The name and type of each output, in order.
    pub fn outputs(&self) -> impl Iterator<Item = (&str, &Type)> {
        self.program.outputs.iter().map(|output| (output.name.as_str(), &output.ty))
    }

    /// Reads the files of the loaded inputs, in the order of their declarations. Fails if an input has no value.
    pub fn load(&self) -> Result<Vec<Data>, Error> {
        self.program.require_inputs().map_err(|error| Error::at(error, &self.sources))?;
        let files = self.program.inputs.iter().filter_map(|input| {
            let (_, path) = self.inputs.load.iter().find(|(name, _)| *name == input.name)?;
            Some(formats::load(path, &input.ty))
        });
        Ok(files.collect::<Result<_, _>>()?)
    }

    /// One plan serves every placement, and every value of the loaded inputs.
    pub fn plan(&self) -> Result<Arc<Plan>, Error> {
        let lowered = lower(&self.program, &self.sources).map_err(|error| Error::at(error, &self.sources))?;
        Ok(Arc::new(Plan::new(self.sources.clone(), self.program.clone(), lowered)))
    }
}

impl Inputs {
    /// What checks `text` as the file `path`, with these inputs.
    pub fn request(&self, path: &Path, text: String) -> Request {
        Request {
            name: path.display().to_string(),
            path: Some(path.into()),
            text,
            sets: self.set.clone(),
            loaded: self.as_data().cloned().collect(),
            memory_limit: self.memory,
            unsaved: Vec::new(),
        }
    }

    fn as_data(&self) -> impl Iterator<Item = &String> {
        self.load.iter().map(|(name, _)| name).chain(&self.arguments)
    }

    fn refuse_repeats(&self) -> Result<(), Error> {
        let set = self.set.iter().map(|(name, _)| name);
        let mut names: Vec<_> = set.chain(self.as_data()).collect();
        names.sort();
        match names.windows(2).find(|pair| pair[0] == pair[1]) {
            Some(pair) => Err(Error::Usage(format!("the input `{}` is given twice", pair[0]))),
            None => Ok(()),
        }
    }
}
