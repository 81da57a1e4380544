//! The typed tree: a checked program, with every name resolved, every conversion explicit, and each skeleton
//! and `|…|` function instantiated at the types of its calls.
//!
//! It is first-order. A function value has become the tuple of what it captured, and its code a [`Function`].
//! The reference interpreter runs this tree, and lowering turns it into the IR.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::diagnostic::Diagnostic;
use crate::operators::Verdicts;
use crate::scalar::{Binary, Scalar, Unary};
use crate::source::Span;
use crate::types::Type;

#[derive(Clone, Debug)]
pub struct Program {
    pub functions: Vec<Function>,
    /// The Rhai kernels of every file, as written.
    pub kernels: Vec<Kernel>,
    pub externs: Vec<Extern>,
    /// The functions of the prelude that kernels may call.
    pub overloads: Vec<Overload>,
    /// The place, the path as it is written, and the type of each `save`.
    pub saves: Vec<(Span, String, Type)>,
    /// In order. Input `k` is local `k` of the top level.
    pub inputs: Vec<Input>,
    pub outputs: Vec<Output>,
    /// The variables of the top level, shared by the inputs' values and `body`.
    pub locals: Vec<Local>,
    pub body: Block,
    /// The property of each law about one skeleton or kernel, with the span of that function.
    pub laws: Vec<(String, Span)>,
    pub operators: Verdicts,
    /// Whether its floats must round alike on every placement.
    pub reproducible: bool,
    /// The bytes that a rank is to keep within.
    pub memory_limit: Option<usize>,
    /// Whether its loops must pause for checkpoints.
    pub is_resumable: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FunctionId(pub usize);

/// A variable of the enclosing function. Each `let` makes new ones, so there is no shadowing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct LocalId(pub usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct KernelId(pub usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ExternId(pub usize);

#[derive(Clone, Debug)]
pub struct Local {
    pub name: String,
    pub ty: Type,
}

#[derive(Clone, Debug)]
pub struct Input {
    pub name: String,
    pub ty: Type,
    pub span: Span,
    pub value: InputValue,
}

#[derive(Clone, Debug)]
pub enum InputValue {
    /// Its default, or what `--set` gave. It reads earlier inputs only.
    Computed(Expr),
    /// It comes as data, when the program runs.
    Loaded,
    /// It has no default and was not given, so the program can be checked but not run.
    Missing,
}

#[derive(Clone, Debug)]
pub struct Output {
    pub name: String,
    pub ty: Type,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct Function {
    pub name: String,
    pub span: Span,
    /// The first `arity` are its parameters.
    pub locals: Vec<Local>,
    pub arity: usize,
    pub result: Type,
    /// Attributes on its declaration. The expression of `@cost` reads its parameters.
    pub attributes: Vec<Attribute>,
    pub body: Body,
}

#[derive(Clone, Debug)]
pub enum Body {
    Code(Expr),
    /// A Rhai kernel, with its translation or the reason that it has none.
    Kernel {
        id: KernelId,
        code: Result<Expr, Obstacle>,
    },
    /// It takes the parameters that are not `out`, and gives what a call in SCL gives.
    Extern(ExternId),
}

/// What keeps a kernel from being compiled.
#[derive(Clone, Debug)]
pub struct Obstacle {
    pub span: Span,
    pub why: String,
}

#[derive(Clone, Debug)]
pub struct Kernel {
    pub name: String,
    pub span: Span,
    pub params: Vec<Local>,
    pub result: Type,
    /// Its Rhai text, braces included.
    pub body: Span,
    /// The kernels that its file can see and its text names.
    pub named: Vec<KernelId>,
    /// The same for constants, each with the function that gives it.
    pub constants: Vec<(String, FunctionId)>,
}

#[derive(Clone, Debug)]
pub struct Overload {
    pub name: &'static str,
    pub params: Vec<Type>,
    pub function: FunctionId,
}

/// The line of a `print`, or the path of a `save`, whose last value is what is saved.
#[derive(Clone, Debug)]
pub struct Label {
    /// The values stand between these.
    pub texts: Vec<String>,
    pub is_path: bool,
}

#[derive(Clone, Debug)]
pub struct Extern {
    pub symbol: String,
    pub span: Span,
    /// Whether it is one of `spp`'s own, which only a library module can declare. It then has no file.
    pub is_built_in: bool,
    pub language: Language,
    pub path: PathBuf,
    pub params: Vec<ExternParam>,
    pub result: Option<Type>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Language {
    C,
    Fortran,
}

/// A scalar, or an array or grid of scalars.
#[derive(Clone, Debug)]
pub struct ExternParam {
    pub name: String,
    pub ty: Type,
    pub mode: Mode,
}

#[derive(Clone, Debug)]
pub enum Mode {
    In,
    InOut,
    /// With its extents, as expressions in the locals of the [`Function`] whose body this is.
    Out(Vec<Expr>),
}

#[derive(Clone, Debug)]
pub enum Attribute {
    On(UnitKind),
    Expect(Expr),
    Async(Expr),
    Cost(Expr),
    Layout(Owner),
    Topology(Topology),
}

#[derive(Clone, Debug)]
pub enum Owner {
    Blocks,
    /// With the length of a turn, if it is given.
    Cyclic(Option<Expr>),
    Function(Closure),
}

#[derive(Clone, Debug)]
pub enum Topology {
    Line,
    Mesh,
    Function(Closure),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum UnitKind {
    Cpu,
    OpenCl,
}

#[derive(Clone, Debug, Default)]
pub struct Block {
    pub stmts: Vec<Stmt>,
    /// Without one, the block gives the empty tuple, unless it always jumps or fails: then its type is
    /// whatever its context needs.
    pub result: Option<Box<Expr>>,
}

#[derive(Clone, Debug)]
pub struct Stmt {
    pub kind: StmtKind,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum StmtKind {
    Let(LocalId, Expr),
    /// The value is evaluated first, then the indices of the path from left to right. A path that ends in a
    /// view takes a value of the view's shape, or one element for all of it.
    Assign {
        local: LocalId,
        path: Vec<Access>,
        value: Expr,
    },
    Expr(Expr),
    While {
        condition: Expr,
        body: Block,
    },
    /// `start`, `end` and `step` are evaluated once. The counter stops before `end`, and never wraps.
    For {
        counter: LocalId,
        start: Expr,
        end: Expr,
        step: Box<Expr>,
        body: Block,
    },
    /// Over a value taken once; a grid goes in row-major order.
    ForEach {
        element: LocalId,
        array: Expr,
        body: Block,
    },
    Break,
    Continue,
    Return(Expr),
    Assert {
        condition: Expr,
        /// The values, a few scalars, stand between these.
        texts: Vec<String>,
        values: Vec<Expr>,
    },
    Print {
        label: Label,
        values: Vec<Expr>,
    },
    /// Gives output number `index` its value. It stands only directly in the top level.
    Output {
        index: usize,
        value: Expr,
    },
    /// Statements under attributes. They open no scope.
    Attributed(Vec<Attribute>, Vec<Stmt>),
}

/// One step into a value.
#[derive(Clone, Debug)]
pub enum Access {
    Field(usize),
    /// One subscript per axis. With no range it picks an element; otherwise a view with an axis per range.
    Index(Vec<Subscript>, Span),
}

#[derive(Clone, Debug)]
pub enum Subscript {
    At(Expr),
    /// Rhai's index: a negative one counts from the end.
    FromEitherEnd(Expr),
    Range(Option<Expr>, Option<Expr>),
    /// The start, the end and the step, as in a `for`.
    Stepped(Box<[Expr; 3]>),
}

impl Subscript {
    /// Whether it leaves its axis in the result.
    pub fn is_range(&self) -> bool {
        matches!(self, Subscript::Range(..) | Subscript::Stepped(_))
    }
}

#[derive(Clone, Debug)]
pub struct Expr {
    pub kind: ExprKind,
    pub ty: Type,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum ExprKind {
    Const(Scalar),
    Local(LocalId),
    /// On scalars, as is `Binary`. Arithmetic on arrays has become a `Map`, and `&&` and `||` an `If`.
    Unary(Unary, Box<Expr>),
    Binary(Binary, Box<Expr>, Box<Expr>),
    /// A tuple or record, with its fields in the order of its type.
    Fields(Vec<Expr>),
    Array(Vec<Expr>),
    Access(Box<Expr>, Box<Access>),
    If(Box<Expr>, Block, Block),
    Block(Block),
    Call(FunctionId, Vec<Expr>),
    Form(Box<Form>),
}

/// A function given to a form. `captured` is evaluated once, and goes before the form's own arguments.
#[derive(Clone, Debug)]
pub struct Closure {
    pub function: FunctionId,
    pub captured: Vec<Expr>,
}

/// The forms that the prelude cannot express. "Array" includes grids unless a form says otherwise.
#[derive(Clone, Debug)]
pub enum Form {
    /// The extent of an array along an axis.
    Extent(Expr, usize),
    /// `f` takes an index per extent.
    Tabulate {
        extents: Vec<Expr>,
        f: Closure,
    },
    /// `f` takes an index per axis if `indexed`, then an element of each array. The shapes must be equal.
    Map {
        arrays: Vec<Expr>,
        indexed: bool,
        f: Closure,
        dealing: Dealing,
    },
    Reduce {
        array: Expr,
        neutral: Expr,
        op: Closure,
    },
    /// The result has the shape of `array`.
    Scan {
        array: Expr,
        neutral: Expr,
        op: Closure,
    },
    /// On rank 1, as are the forms down to `SortBy`, except `Flatten`.
    Filter {
        array: Expr,
        keep: Closure,
    },
    Concat(Vec<Expr>),
    /// An array of rank 1 from a grid, or from an array of arrays.
    Flatten(Expr),
    Segment {
        array: Expr,
        lengths: Expr,
    },
    Reshape {
        array: Expr,
        extents: Vec<Expr>,
    },
    Scatter {
        array: Expr,
        indices: Expr,
        values: Expr,
        op: Closure,
    },
    GroupBy {
        array: Expr,
        groups: Expr,
        key: Closure,
    },
    /// The fixed point of the values `start` on the graph `rows`, which is also what `plain` gives. `send` takes a
    /// value and an edge, and gives a target and an offer. `merge` takes a value and an offer, and gives whether that
    /// changes it, and the new value.
    Propagate {
        rows: Expr,
        start: Expr,
        sources: Expr,
        send: Closure,
        merge: Closure,
        plain: Closure,
    },
    /// By the elements themselves when there is no `key`.
    SortBy {
        array: Expr,
        key: Option<Closure>,
    },
    /// `radius` is an int, or one per axis. `f` takes an index per axis. If `periodic`, element reads of this very array wrap around inside it.
    Stencil {
        array: Expr,
        radius: Expr,
        periodic: bool,
        f: Closure,
    },
    Pipe {
        items: Expr,
        stages: Vec<Stage>,
    },
    Partition(Vec<Closure>),
    Choose(Vec<Closure>),
    TeamSize,
    TeamChildren,
    Spmd(Closure),
    Barrier,
    Broadcast {
        value: Expr,
        from: Expr,
    },
    AllReduce {
        value: Expr,
        op: Closure,
    },
    /// It gives what `f` gives on this worker.
    SplitTeam {
        colour: Expr,
        f: Closure,
    },
}

/// How the elements of a map go to workers. It never changes the result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dealing {
    Blocks,
    Farm,
    TeamSplit,
}

#[derive(Clone, Debug)]
pub struct Stage {
    pub f: Closure,
    /// Whether it was written `farm(f)`.
    pub replicated: bool,
}

impl Form {
    pub fn makes_subteams(&self) -> bool {
        matches!(self, Form::Pipe { .. } | Form::Partition(_) | Form::Map { dealing: Dealing::TeamSplit, .. })
    }

    pub fn changes_length(&self) -> bool {
        matches!(self, Form::Concat(_) | Form::Filter { .. })
    }

    /// Whether its function is applied to each point by whichever worker has that point.
    pub fn is_pointwise(&self) -> bool {
        matches!(self, Form::Tabulate { .. } | Form::Map { .. } | Form::Stencil { .. } | Form::Filter { .. })
            && !self.makes_subteams()
    }

    /// Its name, if it is one at which the workers of an `spmd` meet.
    pub fn collective(&self) -> Option<&'static str> {
        match self {
            Form::Barrier => Some("barrier"),
            Form::Broadcast { .. } => Some("broadcast"),
            Form::AllReduce { .. } => Some("allreduce"),
            Form::SplitTeam { .. } => Some("split_team"),
            _ => None,
        }
    }
}

impl Program {
    /// Fails if an input has no value.
    pub fn require_inputs(&self) -> Result<(), Diagnostic> {
        match self.inputs.iter().find(|input| matches!(input.value, InputValue::Missing)) {
            None => Ok(()),
            Some(Input { name, span, .. }) => {
                Err(Diagnostic::error(*span, format!("the input `{name}` has no value"))
                    .help(format!("give it with `--set {name}=EXPR` or `--load {name}=FILE`")))
            }
        }
    }
}
