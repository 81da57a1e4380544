//! `spp rewrite`, `spp run --rewrite` and the warnings of `spp check`, priced on a shipped profile.

use std::fs::{self, File};

use serde_json::{Value, json};

use super::support::{Ended, ROOT, spp};
use super::{Project, assert_fails};

const PREFIXES: &str = "\
input n: int = 1_000;
input probe: int = 0;
law distributes(add, max);
// The best prefix.
let xs = tabulate(n, |i| floor(9.0 * random(1, i)) - 4.0);
let sums = scan(xs, 0.0, add);
output best = maximum(sums);
output turned = rotate(rotate([1, 2, 3], 1), 1)[probe];
";

fn project(program: &str) -> Project {
    let project = Project::new(program);
    fs::copy(format!("{ROOT}/perfmodel/profiles/workstation.toml"), project.0.path().join("m.toml")).unwrap();
    project
}

fn read(project: &Project, name: &str) -> String {
    fs::read_to_string(project.0.path().join(name)).unwrap()
}

fn rules(rewrites: &Value) -> Vec<&str> {
    rewrites.as_array().unwrap().iter().map(|rewrite| rewrite["rule"].as_str().unwrap()).collect()
}

#[test]
fn matches_are_listed_with_their_lines_and_times() {
    let project = project(PREFIXES);
    let result = project.json("rewrite main.scl --machine m.toml --set n=20_000_000");
    assert_eq!(rules(&result["matches"]), ["scan_reduce", "rotation_fusion"]);
    let first = &result["matches"][0];
    assert_eq!(first["lines"], json!([6, 7]));
    assert!(first["after"]["run"].as_f64() < first["before"]["run"].as_f64(), "{first}");
    let listing = project.spp("rewrite main.scl --machine m.toml").out;
    assert!(
        listing.contains("\n1  scan_reduce      6, 7 ") && listing.contains("=> reduce(map(xs"),
        "{listing}"
    );
}

#[test]
fn the_result_goes_to_standard_output_or_to_a_file() {
    let project = project(&PREFIXES.replace('\n', "\r\n"));
    let shown = project.spp("rewrite main.scl --machine m.toml --apply 2 --apply 1");
    assert!(shown.err.contains("Applied rotation_fusion at line 8"), "{shown:?}");
    assert!(shown.out.contains("// The best prefix.\r\n") && !shown.out.contains("scan("), "{shown:?}");
    assert_eq!(shown.out.matches('\n').count(), shown.out.matches("\r\n").count());
    let expected = project.json("run main.scl --place reference");
    project.spp("rewrite main.scl --machine m.toml --apply 2 --apply 1 --out main.scl");
    assert_eq!(read(&project, "main.scl"), shown.out);
    assert_eq!(project.json("run main.scl --place reference")["outputs"], expected["outputs"]);
}

#[test]
fn a_file_written_elsewhere_still_finds_its_imports() {
    let project = project("use \"mine.scl\"; output y = rotate(ones(), 0);");
    project.write("mine.scl", "skeleton ones() { [1, 1] }");
    fs::create_dir(project.0.path().join("fast")).unwrap();
    project.spp("rewrite main.scl --machine m.toml --apply 1 --out fast/main.scl");
    assert_eq!(read(&project, "fast/main.scl"), "use \"../mine.scl\"; output y = ones();");
}

#[test]
fn wrong_calls_are_refused() {
    let project = project(PREFIXES);
    assert_fails(
        &project.spp("rewrite main.scl --machine m.toml --apply 3"),
        2,
        "there is no match 3; the list has 2",
    );
    assert_fails(&project.spp("rewrite main.scl --auto --budget nan"), 2, "positive number of seconds");
    assert_fails(&project.spp("rewrite main.scl --machine m.toml --place reference"), 2, "no predicted time");
    assert_fails(
        &project.spp("rewrite main.scl --machine m.toml --place opencl:7"),
        1,
        "cannot predict opencl:7",
    );
    assert_fails(
        &project.spp("rewrite main.scl --auto --out nowhere/x.scl"),
        1,
        "cannot write in the folder",
    );
}

#[test]
fn a_dialogue_applies_undoes_and_writes() {
    let project = project(PREFIXES);
    project.write("typed", "u\n1\n9\nwhat\nw one.scl\nundo\n2\nq\n");
    let mut command = project.command("rewrite main.scl --machine m.toml --interactive --out two.scl");
    let ended = Ended::of(command.stdin(File::open(project.0.path().join("typed")).unwrap()));
    for said in ["nothing to undo", "there is no match 9", "`what` is none of the choices", "Wrote one.scl"] {
        assert!(ended.out.contains(said), "{ended:?}");
    }
    let has_scan = |name| read(&project, name).contains("scan(");
    assert!(!has_scan("one.scl") && has_scan("two.scl") && read(&project, "two.scl").contains("period"));
}

#[test]
fn the_graph_shows_forms_and_matches() {
    let project = project(PREFIXES);
    project.write("<a>&.scl", PREFIXES);
    project.spp("rewrite <a>&.scl --machine m.toml --graph g.svg");
    let svg = read(&project, "g.svg");
    assert_eq!(
        [svg.matches("class=\"node matched\"").count(), svg.matches("class=\"edge matched\"").count()],
        [4, 2]
    );
    assert!(
        ["sums, line 6", "#1 scan_reduce, lines 6, 7", "&lt;a&gt;&amp;.scl"]
            .iter()
            .all(|part| svg.contains(part)),
        "{svg}"
    );
}

#[test]
fn a_run_takes_the_best_form_and_keeps_its_line_numbers() {
    let project = project(PREFIXES);
    let run = "run main.scl --machine m.toml --place cpu:2 --rewrite --budget 200";
    let ended = project.spp(&format!("{run} --json"));
    assert!(ended.err.contains("Applied scan_reduce") && ended.err.contains("stopped because"), "{ended:?}");
    assert_eq!(ended.json().unwrap()["outputs"], project.json("run main.scl --place reference")["outputs"]);
    let failed = project.spp(&format!("{run} --set probe=3"));
    assert!(failed.status == Some(1) && failed.err.contains("main.scl:8:"), "{failed:?}");
}

#[test]
fn the_search_takes_slow_stream_formulations_to_the_price_of_the_farm() {
    let example = Ended::of(&mut spp(&["example", "stream"])).out;
    let (opening, branches) = example.split_once("let results = ").unwrap();
    // Each stands alone, so that the search spends no time in the branches that are not taken.
    let forms = branches.lines().filter(|line| line.starts_with(' ') && !line.contains("//"));
    let prices = |form| {
        let project = project(&format!("{opening}output total = sum({form});"));
        let result = project.json("rewrite main.scl --machine m.toml --place cpu:4 --auto --budget 200");
        ["original", "predicted"].map(|which| result[which]["run"].as_f64().unwrap())
    };
    let prices: Vec<[f64; 2]> = forms.take(3).map(prices).collect();
    let farm = prices[1][0];
    for [before, after] in [prices[0], prices[2]] {
        assert!(before > 1.3 * farm && after < 1.05 * farm, "{prices:?}");
    }
}

#[test]
fn check_warns_of_a_false_law_and_succeeds() {
    let ended = Project::new("law distributes(add, add);").spp("check main.scl");
    assert_eq!((ended.status, ended.out.as_str()), (Some(0), ""));
    assert!(
        ended.err.contains("main.scl:1:5") && ended.err.contains("does not hold: with a = "),
        "{ended:?}"
    );
    assert_eq!(Project::new(PREFIXES).spp("check main.scl").err, "");
}
