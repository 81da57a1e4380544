//! What gfortran's C prototypes leave out, read from its dump of the parsed file (`-fdump-fortran-original`).

/// How the dump marks an array that is passed by a descriptor, not by its address.
const DESCRIBED: [&str; 3] = ["AS_ASSUMED_SHAPE", "AS_ASSUMED_RANK", "AS_DEFERRED"];

/// C text to follow the prototypes. It makes the questions about them come out right.
pub(super) fn corrections(dump: &str) -> String {
    let mut text = String::new();
    for procedure in dump.split("procedure name = ").skip(1) {
        let name = procedure.split_whitespace().next().unwrap_or_default();
        let arrays =
            || procedure.split("symtree: ").filter(|s| s.contains(" DUMMY") && s.contains(" DIMENSION"));
        // An `intent(in)` array may be handed on to such an argument, and be written there.
        if arrays().any(|array| !array.contains("DUMMY(")) {
            text += "#ifdef SPP_KEEPS_CONST\n#error an array has no intent\n#endif\n";
        }
        if arrays().any(|array| DESCRIBED.iter().any(|kind| array.contains(kind))) {
            for label in labels(dump, name) {
                text += &format!("#define {label} spp_described\nextern void spp_described(void **);\n");
            }
        }
    }
    text
}

/// The names in C of the procedures that are called `name`.
fn labels<'d>(dump: &'d str, name: &str) -> Vec<&'d str> {
    let symbol = format!("symbol: '{name}'");
    let label = |line: &'d str| line.split_once("binding_label: '")?.1.split('\'').next();
    dump.lines().filter(|line| line.contains(&symbol)).filter_map(label).collect()
}
