//! Generalised matrix products, at sizes that reach the edges of tiles, panels and blocks. They are too large for
//! the reference interpreter, so the programs in `tests/tiles/` check themselves.

#[allow(dead_code, reason = "each test crate uses a part of it")]
mod support;

use support::{Ended, spp};

const PRODUCTS: &str = "tests/tiles/products.scl";
const FAULTS: &str = "tests/tiles/faults.scl";

fn with_inputs(args: &[&str], inputs: &str) -> Ended {
    Ended::of(spp(args).args(inputs.split_whitespace().flat_map(|input| ["--set", input])))
}

fn run(program: &str, place: &str, inputs: &str) -> Ended {
    with_inputs(&["run", program, "--json", "--place", place], inputs)
}

#[track_caller]
fn assert_products_agree(place: &str, sizes: &str) {
    let result = run(PRODUCTS, place, sizes).json().unwrap();
    let outputs = result["outputs"].as_object().unwrap();
    assert!(!outputs.is_empty() && outputs.values().all(|count| count == 0), "{place} {sizes}: {outputs:?}");
}

fn tiled_passes(program: &str, inputs: &str) -> usize {
    with_inputs(&["explain", program, "--place", "cpu:2"], inputs).out.matches(" tile: a product").count()
}

#[test]
fn explain_says_which_passes_are_tiled() {
    assert_eq!(tiled_passes(PRODUCTS, "m=1 k=1 n=1"), 11);
    assert_eq!(tiled_passes(FAULTS, ""), 1);
    assert_eq!(tiled_passes("examples/heat/heat.scl", ""), 0);
}

#[test]
fn awkward_sizes_agree_with_plain_loops() {
    for sizes in ["m=13 k=523 n=7", "m=523 k=9 n=131", "m=6 k=256 n=128", "m=70 k=0 n=70", "m=0 k=99 n=99"] {
        assert_products_agree("cpu:1", sizes);
    }
}

#[test]
fn parts_of_a_grid_agree_with_plain_loops() {
    let ranks = cfg!(feature = "mpi").then_some("3xcpu:1");
    for place in ["cpu:3", "cpu:1=0.7+opencl=0.3"].into_iter().chain(ranks) {
        assert_products_agree(place, "m=43 k=67 n=41");
    }
}

#[test]
fn checks_and_guards_keep_their_meaning() {
    let total = |inputs| run(FAULTS, "cpu:2", inputs).json().unwrap()["outputs"]["total"].clone();
    assert_eq!(total(""), 29 * 37 * 300);
    assert_eq!(total("column=36 spoilt=-1"), 29 * 37 * 300 - 29);
    for inputs in ["row=0", "row=28", "column=0", "column=36"] {
        let ended = run(FAULTS, "cpu:2", inputs);
        assert!(ended.status == Some(1) && ended.err.contains("index 77"), "{inputs}: {ended:?}");
    }
}
