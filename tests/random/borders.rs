//! Random time loops that sweep grids of one to three axes, and then set their borders by views, by loops and by single elements.

use fastrand::Rng;

const COUNTERS: [&str; 3] = ["i", "j", "k"];

pub fn program(seed: i64) -> String {
    let (mut rng, mut text) = (Rng::with_seed(seed as u64), String::new());
    for rank in 1..=3 {
        let extents: Vec<String> = (0..rank).map(|axis| format!("n{rank}{axis}")).collect();
        for extent in &extents {
            let size = [rng.usize(3..6), rng.usize(17..40)][rng.usize(..2)];
            text +=
                &format!("{} {extent}: int = {size};\n", if rng.usize(..4) > 0 { "input" } else { "let" });
        }
        let (shape, at) = (extents.join(", "), COUNTERS[..rank].join(", "));
        let place =
            COUNTERS[..rank].iter().fold("0".to_owned(), |before, own| format!("({before} * 41 + {own})"));
        let beside = |by: &str| {
            COUNTERS[..rank].iter().map(|own| format!("{own} {by}")).collect::<Vec<_>>().join(", ")
        };
        let (ahead, behind) = (beside("+ 1"), beside("- 1"));
        text += &format!(
            "let a = tabulate(({shape}), |{at}| to_int(255.0 * random({seed}, {place})));\nlet b = a + 7;\n"
        );
        text += &format!("for t in 0..{} {{\n", rng.usize(2..9));
        text += &match rng.usize(..4) {
            3 => format!(
                "    let flux = imap(a, |{at}, x| x * b[{at}] + {place});\n    a = stencil(flux, 1, |{at}| (flux[{ahead}] - flux[{behind}]) & 255);\n"
            ),
            0 => format!(
                "    a = stencil(a, 1, |{at}| (a[{ahead}] + 3 * b[{behind}]) & 255);\n    b = (b + t) & 255;\n"
            ),
            1 => format!(
                "    (a, b) = (periodic_stencil(a, 1, |{at}| (b[{at}] + a[{ahead}]) & 255), (a - b) & 255);\n"
            ),
            _ => format!(
                "    b = stencil(b, 1, |{at}| (a[{at}] + b[{behind}]) & 255);\n    a = (a + sum(b)) & 255;\n"
            ),
        };
        (0..rng.usize(1..7)).for_each(|_| text += &format!("    {}\n", border(&mut rng, &extents)));
        text += &format!("}}\noutput total{rank} = sum(imap(a * 257 + b, |{at}, x| x * ({place} + 1)));\n");
    }
    text
}

/// Some statements, which go along the same axes.
fn border(rng: &mut Rng, extents: &[String]) -> String {
    let (fixed, by_loops) = (rng.usize(..extents.len()), rng.bool());
    let ranges: Vec<Option<String>> = (extents.iter().enumerate())
        .map(|(axis, extent)| {
            let range = format!("{}..{extent}{}", rng.usize(..2), ["", " - 1"][rng.usize(..2)]);
            (axis != fixed && rng.usize(..5) > 0).then_some(range)
        })
        .collect();
    let view = |rng: &mut Rng, name: &str| {
        let index = |(axis, range): (usize, &Option<String>)| match (range, rng.usize(..3)) {
            (Some(_), _) if by_loops => COUNTERS[axis].to_owned(),
            (Some(range), _) => range.clone(),
            (None, line) if rng.bool() => line.to_string(),
            (None, line) => format!("{} - {}", extents[axis], line + 1),
        };
        format!("{name}[{}]", ranges.iter().enumerate().map(index).collect::<Vec<_>>().join(", "))
    };
    let assignment = |_| {
        let [own, other] = [["a", "b"], ["b", "a"]][usize::from(rng.usize(..3) == 0)];
        let [to, from, second, beside] = [own, own, own, other].map(|name| view(rng, name));
        match rng.usize(..9) {
            0 | 1 => format!("{to} = t;"),
            2..=4 => format!("{to} = {from};"),
            5 => format!("{to} = 255 - {from};"),
            6 => format!("{to} += 1;"),
            7 => format!("{to} = (2 * {from} - {second}) & 255;"),
            _ => format!("{to} = {beside};"),
        }
    };
    let body = (0..1 + usize::from(by_loops)).map(assignment).collect::<Vec<_>>().join(" ");
    let loops = ranges
        .iter()
        .zip(COUNTERS)
        .filter_map(|(range, own)| Some((own, range.as_ref().filter(|_| by_loops)?)));
    loops.rev().fold(body, |body, (counter, range)| format!("for {counter} in {range} {{ {body} }}"))
}
