//! A kernel as text for people.

use std::fmt;

use scl_lang::ir::{Var, listing};

use super::import::Importer;
use super::{Guard, Kernel, Size};

impl fmt::Display for Kernel {
    /// Its variables are numbered afresh, so that the text shows nothing of how it came about.
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut importer = Importer::new(&self.vars);
        for (title, vars) in [("captures", &self.captures), ("outputs", &self.outputs)] {
            let vars = importer.define(vars);
            let name = |var: Var| format!(" {}%{}", importer.vars.name(var).unwrap_or_default(), var.0);
            writeln!(out, "{title}:{}", vars.into_iter().map(name).collect::<String>())?;
        }
        for variant in &self.variants {
            let size = |size: &Size| match *size {
                Size::Of(atom) => {
                    importer.names.get(atom).var().map_or("constant".into(), |var| format!("%{}", var.0))
                }
                other => format!("{other:?}").to_lowercase(),
            };
            let guard = |guard: &Guard| match guard {
                Guard::AtLeast(sizes, least) => {
                    format!("{} >= {least}", sizes.iter().map(size).collect::<Vec<_>>().join(" * "))
                }
                Guard::Few(length) => format!("its points are few for loops of {}", size(length)),
                Guard::Apart => "its trips are independent".into(),
                Guard::Group => "its work-groups are wide enough".into(),
                Guard::Stored => "its rows are stored so".into(),
            };
            let guards: Vec<_> = variant.guards.iter().map(guard).collect();
            writeln!(
                out,
                "variant {}, {}: if {}",
                variant.rewrite.number(),
                variant.rewrite.name(),
                guards.join(" and ")
            )?;
        }
        for part in self.parts().filter(|part| !part.body.stmts.is_empty()) {
            let part = importer.function(part);
            listing(out, &importer.vars, &self.functions, &part)?;
        }
        Ok(())
    }
}
