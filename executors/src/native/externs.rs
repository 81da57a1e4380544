//! A program's C and Fortran kernels: each file becomes a library, and each kernel is called through a generated
//! C function that unpacks its arguments.

use std::collections::BTreeSet;
use std::collections::btree_map::{BTreeMap, Entry};
use std::ffi::c_void;
use std::fs;
use std::path::{Path, PathBuf};

use scl_lang::data::Leaf;
use scl_lang::reference;
use scl_lang::scalar::Scalar;
use scl_lang::tree::{self, Extern, ExternId, Language, Mode};
use scl_lang::types::{ScalarType, Type};

use super::compiler::{Compiler, Library};
use super::{Error, Memory};

#[derive(Default)]
pub struct Externs {
    kernels: Vec<Kernel>,
    /// They keep the kernels' code loaded.
    _libraries: Vec<Library>,
}

/// A leaf of a value, in host memory.
pub(super) enum Value {
    Scalar(Scalar),
    Column(Memory),
}

type Trampoline = unsafe extern "C" fn(kernel: usize, arguments: *const u64, result: *mut u64);

struct Kernel {
    address: usize,
    trampoline: Trampoline,
    /// For each parameter, its rank (0 for a scalar) and whether the kernel writes it.
    params: Vec<(usize, bool)>,
    result: Option<ScalarType>,
}

impl Externs {
    /// Compiles and loads every extern kernel of `program`. If it has none, this needs no compiler.
    pub fn build(program: &tree::Program, home: &Path) -> Result<Externs, Error> {
        Externs::from_declarations(&program.externs, home)
    }

    /// [`scl_lang::ir::Op::Extern`]. The error is the length of a column for which there is no memory.
    pub(super) fn run(&self, id: ExternId, mut args: &[Value]) -> Result<Vec<Value>, usize> {
        let kernel = &self.kernels[id.0];
        let (mut words, mut results) = (Vec::with_capacity(args.len()), Vec::new());
        for &(rank, written) in &kernel.params {
            let extents = args[..rank].iter().map(Value::bits);
            words.push(match &args[rank] {
                Value::Column(column) if written => {
                    let cells = extents.clone().fold(1, u64::wrapping_mul) as usize;
                    results.push(Value::Column(column.copy(cells).ok_or(cells)?));
                    results[results.len() - 1].bits()
                }
                value => value.bits(),
            });
            words.extend(extents);
            args = &args[rank + 1..];
        }
        let mut result = 0;
        // SAFETY: the words are those that the trampoline unpacks, and the columns outlive the call. That the
        // kernel has its declared signature and stays within its arrays is its author's promise.
        unsafe { (kernel.trampoline)(kernel.address, words.as_ptr(), &mut result) };
        results.splice(..0, kernel.result.map(|ty| Value::Scalar(Scalar::from_bits(ty, result))));
        Ok(results)
    }

    fn from_declarations(declared: &[Extern], home: &Path) -> Result<Externs, Error> {
        if declared.is_empty() {
            return Ok(Externs::default());
        }
        let text: String = declared.iter().enumerate().map(trampoline_text).collect();
        let trampolines =
            Compiler::find(Language::C, home)?.generated(&format!("{TRAMPOLINE_HEAD}{text}"))?;
        let mut files = BTreeMap::new();
        let mut kernels = Vec::new();
        for (number, kernel) in declared.iter().enumerate() {
            let blame = |cause| Error::Extern { span: kernel.span, cause: Box::new(cause) };
            let library = match files.entry(&kernel.path) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => entry.insert(compile(kernel, home).map_err(blame)?),
            };
            let trampoline = trampolines.function(&format!("spp_extern_{number}"));
            let trampoline = trampoline.expect("bug in spp: an extern kernel has no trampoline");
            kernels.push(Kernel {
                address: address(kernel, library).map_err(blame)?.expose_provenance(),
                // SAFETY: `trampoline_text` gives it this signature, and `Externs` keeps its library.
                trampoline: unsafe { std::mem::transmute::<*const c_void, Trampoline>(trampoline) },
                params: kernel.params.iter().map(|p| (rank(&p.ty), !matches!(p.mode, Mode::In))).collect(),
                result: kernel.result.as_ref().map(element),
            });
        }
        Ok(Externs { kernels, _libraries: files.into_values().chain([trampolines]).collect() })
    }
}

impl reference::Externs for Externs {
    fn call(&self, id: ExternId, args: Vec<Leaf>) -> Vec<Leaf> {
        let args: Vec<_> = args.into_iter().map(Value::from).collect();
        let results = self.run(id, &args).expect("there is no memory to copy an extern kernel's array");
        results.iter().map(Value::to_leaf).collect()
    }
}

impl Value {
    pub fn column(&self) -> Option<&Memory> {
        match self {
            Value::Scalar(_) => None,
            Value::Column(column) => Some(column),
        }
    }

    pub fn to_leaf(&self) -> Leaf {
        match self {
            Value::Scalar(value) => Leaf::Scalar(*value),
            Value::Column(column) => Leaf::Column(column.to_column()),
        }
    }

    /// The scalar itself, or the address of the column.
    fn bits(&self) -> u64 {
        match self {
            Value::Scalar(value) => value.to_bits(),
            Value::Column(column) => column.raw().bits,
        }
    }
}

impl From<Leaf> for Value {
    fn from(leaf: Leaf) -> Value {
        match leaf {
            Leaf::Scalar(value) => Value::Scalar(value),
            Leaf::Column(column) => Value::Column(Memory::shared(column)),
        }
    }
}

fn compile(kernel: &Extern, home: &Path) -> Result<Library, Error> {
    let mut contents = Vec::new();
    read_with_includes(&kernel.path, &mut BTreeSet::new(), &mut contents)
        .map_err(|cause| Error::Read { path: kernel.path.clone(), cause })?;
    let flags: &[&str] = match kernel.language {
        Language::C => &["-x", "c"],
        // Without it large local arrays are static, and threads would share them.
        Language::Fortran => &["-frecursive"],
    };
    Compiler::find(kernel.language, home)?.file(&kernel.path, flags, &contents)
}

/// Adds the file and those that it includes by a quoted name, so that a change to any of them is noticed.
fn read_with_includes(
    path: &Path,
    seen: &mut BTreeSet<PathBuf>,
    contents: &mut Vec<u8>,
) -> std::io::Result<()> {
    if !seen.insert(path.canonicalize()?) {
        return Ok(());
    }
    let bytes = fs::read(path)?;
    contents.extend(blake3::hash(&bytes).as_bytes());
    let text = String::from_utf8_lossy(&bytes);
    let includes = text.lines().filter(|line| line.to_ascii_lowercase().contains("include"));
    let names = includes.filter_map(|line| line.split(['"', '\'']).nth(1));
    let mut files = names.filter_map(|name| Some(path.parent()?.join(name))).filter(|file| file.is_file());
    files.try_for_each(|file| read_with_includes(&file, seen, contents))
}

fn address(kernel: &Extern, library: &Library) -> Result<*const c_void, Error> {
    let exact = library.function(&kernel.symbol);
    let (found, expected) = match kernel.language {
        Language::C => (exact, "a function, not `static`,"),
        // `bind(c)` without a `name` exports the name in lower case.
        Language::Fortran => {
            (exact.or_else(|| library.function(&kernel.symbol.to_lowercase())), "a `bind(c)` procedure")
        }
    };
    found.ok_or_else(|| Error::NoSymbol {
        path: kernel.path.clone(),
        symbol: kernel.symbol.clone(),
        expected,
    })
}

const TRAMPOLINE_HEAD: &str = include_str!("trampoline.h");

fn trampoline_text((number, kernel): (usize, &Extern)) -> String {
    let mut params = Vec::new();
    for param in &kernel.params {
        let rank = rank(&param.ty);
        params.push(if rank == 0 { c_type(element(&param.ty)) } else { "pointer" });
        params.extend(std::iter::repeat_n(c_type(ScalarType::Int), rank));
    }
    let arguments: Vec<_> = params.iter().enumerate().map(|(k, ty)| format!("words[{k}].as_{ty}")).collect();
    let params = if params.is_empty() { "void".into() } else { params.join(", ") };
    let returned = kernel.result.as_ref().map(|ty| c_type(element(ty)));
    let store = returned.map(|ty| format!("result->as_{ty} = ")).unwrap_or_default();
    let signature =
        format!("{} (*kernel)({params}), const word *words, word *result", returned.unwrap_or("void"));
    format!("\nvoid spp_extern_{number}({signature}) {{\n    {store}kernel({});\n}}\n", arguments.join(", "))
}

fn c_type(ty: ScalarType) -> &'static str {
    match ty {
        ScalarType::Int => "int64_t",
        ScalarType::F64 => "double",
        ScalarType::F32 => "float",
        ScalarType::Bool => "bool",
    }
}

fn rank(ty: &Type) -> usize {
    ty.leaves().len() - 1
}

/// The scalar type itself, or that of the array's elements.
fn element(ty: &Type) -> ScalarType {
    ty.leaves()[rank(ty)].scalar()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use scl_lang::data::Column;
    use scl_lang::reference::Externs as _;
    use scl_lang::source::{FileId, Span};
    use scl_lang::tree::ExternParam;

    use super::*;

    const SPAN: Span = Span { file: FileId::MAIN, start: 3, end: 9 };

    /// Builds the kernel `step`, a name that the C library has too, from `text`.
    fn build(
        folder: &Path,
        file: &str,
        text: &str,
        params: &[(Type, Mode)],
        result: Type,
    ) -> Result<Externs, Error> {
        let path = folder.join(file);
        fs::write(&path, text).unwrap();
        let language = if file.ends_with(".c") { Language::C } else { Language::Fortran };
        let params = params.iter().cloned().map(|(ty, mode)| ExternParam { ty, mode }).collect();
        let kernel =
            Extern { symbol: "step".into(), span: SPAN, language, path, params, result: Some(result) };
        Externs::from_declarations(&[kernel], folder)
    }

    fn int(value: i64) -> Leaf {
        Leaf::Scalar(Scalar::Int(value))
    }

    fn floats(values: &[f64]) -> Leaf {
        Leaf::Column(Arc::new(Column::F64(values.to_vec())))
    }

    #[test]
    fn c_takes_every_kind_of_parameter_and_leaves_the_callers_arrays_alone() {
        let folder = tempfile::tempdir().unwrap();
        let text = "float step(float by, double *g, long rows, long cols, _Bool down) {
            g[cols] += down ? -by : by;
            return rows * 10 + cols;
        }";
        let grid = Type::Array { rank: 2, element: Box::new(Type::F64) };
        let params = [(Type::F32, Mode::In), (grid, Mode::InOut), (Type::BOOL, Mode::In)];
        let externs = build(folder.path(), "-a $b.c", text, &params, Type::F32).unwrap();
        let [by, down, result] = [Scalar::F32(0.5), Scalar::Bool(true), Scalar::F32(21.0)].map(Leaf::Scalar);
        let cells = floats(&[1.0, 2.0, 9.0]);
        let results = externs.call(ExternId(0), vec![by, int(2), int(1), cells.clone(), down]);
        assert_eq!(results, [result, floats(&[1.0, 1.5])]);
        assert_eq!(cells, floats(&[1.0, 2.0, 9.0]));
    }

    #[test]
    fn fortran_takes_an_array_and_its_length() {
        let folder = tempfile::tempdir().unwrap();
        let text = "integer(8) function Step(xs, n) bind(c)
            integer(8), value :: n
            real(8) :: xs(n)
            step = maxloc(xs, 1)
        end function";
        match build(folder.path(), "k.f90", text, &[(Type::array(Type::F64), Mode::In)], Type::INT) {
            Ok(externs) => assert_eq!(externs.call(ExternId(0), vec![int(2), floats(&[1.0, 5.0])]), [int(2)]),
            Err(error) => assert!(error.to_string().contains("install gfortran"), "{error}"),
        }
    }

    #[test]
    fn a_changed_header_is_noticed() {
        let folder = tempfile::tempdir().unwrap();
        for value in [1, 2] {
            fs::write(folder.path().join("k.h"), format!("#define VALUE {value}\n")).unwrap();
            let text = "#include \"k.h\"\nlong step(void) { return VALUE; }";
            let externs = build(folder.path(), "k.c", text, &[], Type::INT).unwrap();
            assert_eq!(externs.call(ExternId(0), Vec::new()), [int(value)]);
        }
    }

    #[test]
    fn a_bad_file_is_blamed_on_its_declaration() {
        let folder = tempfile::tempdir().unwrap();
        let cases = [
            ("int puts(const char *); void other(void) { puts(\"\"); }", "does not define `step`"),
            ("long step(void) { return oops; }", "k.c:1:"),
            ("long absent(void); long step(void) { return absent(); }", "absent"),
        ];
        for (text, expected) in cases {
            let error = build(folder.path(), "k.c", text, &[], Type::INT).err().unwrap();
            assert!(error.to_string().contains(expected), "{error}");
            assert_eq!(error.span(), Some(SPAN));
        }
    }
}
