//! Turns matches into offers, by checking and pricing the program that each would give, and takes them up.
//!
//! An offer's program has no error, and has the same types at the rewritten place as the one before it.

use std::ops::Range;
use std::rc::Rc;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use rustc_hash::FxHashMap;
use scl_lang::check::{Request, analyse};
use scl_lang::source::{FileId, Span};
use scl_lang::types::Type;

use crate::edit::{self, Edit};
use crate::form::{Form, Offer, Price, Step};
use crate::matching::{self, Match};
use crate::program::{Dependences, Program};
use crate::rulebook::Rulebook;
use crate::workers;

/// Prices a text on the placement of that name or, without one, on its best. It gives `None` if it cannot.
pub type Pricing<'a> = &'a (dyn Fn(&str, Option<&str>) -> Option<Price> + Sync);

/// How a replacement is laid out.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    Readable,
    /// Every line keeps its number, so that messages about the rewritten program fit the file.
    SameLines,
}

pub struct Rewriter<'a> {
    book: Rulebook,
    layout: Layout,
    judge: Judge<'a>,
}

/// The part that threads share. It remembers its answers, since most excerpts outlast a rewrite elsewhere.
struct Judge<'a> {
    request: Request,
    pricing: Pricing<'a>,
    prices: Memory<(String, Option<String>), Option<Price>>,
    checks: Memory<Candidate, bool>,
}

type Memory<K, V> = Mutex<FxHashMap<K, Arc<OnceLock<V>>>>;

/// A rewritten text, which must have these types at this place.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Candidate {
    text: String,
    value: Range<usize>,
    types: Vec<Type>,
}

impl<'a> Rewriter<'a> {
    /// With the program as it stands. `None` if that has an error or no price.
    pub fn new(request: Request, pricing: Pricing<'a>, layout: Layout) -> Option<(Rewriter<'a>, Form)> {
        let program = Rc::new(Program::new(request.clone())?);
        let judge = Judge { request, pricing, prices: Mutex::default(), checks: Mutex::default() };
        let price = judge.price(program.text(), None)?;
        let rewriter = Rewriter { book: Rulebook::new(&program).or_shipped(), layout, judge };
        Some((rewriter, Form { program, price, steps: Vec::new() }))
    }

    /// In the order of the text. All are checked, but those that `deadline` overtakes are not priced.
    pub fn offers(&self, form: &Form, deadline: Option<Instant>) -> Vec<Offer> {
        self.offers_among(form, self.matches(form), deadline)
    }

    pub(crate) fn matches(&self, form: &Form) -> Vec<Match> {
        matching::find(&form.program, &self.book).matches
    }

    pub(crate) fn offers_among(
        &self,
        form: &Form,
        matches: Vec<Match>,
        deadline: Option<Instant>,
    ) -> Vec<Offer> {
        let (program, judge) = (&*form.program, &self.judge);
        let excerpts = form.is_long().then(|| Dependences::new(program));
        let candidate = |found: &Match| {
            let cuts = excerpts.as_ref().map(|excerpts| excerpts.for_checking(&touched(found)));
            Candidate::new(program.text(), found, &cuts.unwrap_or_default())
        };
        let sound = workers::map(&matches.iter().map(candidate).collect::<Vec<_>>(), |candidate| {
            judge.accepts(candidate)
        });
        let mut offers: Vec<Offer> = matches
            .into_iter()
            .zip(sound)
            .filter(|(_, sound)| *sound)
            .map(|(found, _)| Offer::new(program, found))
            .collect();

        let cuts =
            |offer: &Offer| excerpts.as_ref().map(|excerpts| excerpts.for_pricing(&touched(&offer.found)));
        let changes: Vec<_> = offers.iter().map(|offer| (&offer.found.edits, cuts(offer))).collect();
        let (text, price) = (program.text(), &form.price);
        let prices = workers::map(&changes, |(edits, cuts)| {
            let in_time = deadline.is_none_or(|deadline| Instant::now() < deadline);
            in_time.then(|| judge.price_change(text, price, edits, cuts.as_deref())).flatten()
        });
        offers.iter_mut().zip(prices).for_each(|(offer, price)| offer.step.price = price);
        offers
    }

    /// Checks and prices the whole of the program that `offer` makes of `form`. `None` if either fails.
    pub fn apply(&self, form: &Form, offer: &Offer) -> Option<Form> {
        let program =
            Program::new(Request { text: self.text_after(form, offer), ..self.judge.request.clone() })?;
        let price = self.judge.price(program.text(), None)?;
        let step = Step { price: Some(price.clone()), ..offer.step.clone() };
        Some(Form { program: Rc::new(program), price, steps: [&form.steps[..], &[step]].concat() })
    }

    pub(crate) fn text_after(&self, form: &Form, offer: &Offer) -> String {
        let laid_out = |edit: &Edit| match self.layout {
            Layout::Readable => edit.clone(),
            Layout::SameLines => edit.keeping_lines(form.program.text()),
        };
        edit::apply_to_file(form.text(), &offer.found.edits.iter().map(laid_out).collect::<Vec<_>>())
    }
}

impl Judge<'_> {
    fn accepts(&self, candidate: &Candidate) -> bool {
        remembered(&self.checks, candidate.clone(), || {
            let analysis = analyse(&Request { text: candidate.text.clone(), ..self.request.clone() });
            let Range { start, end } = candidate.value;
            let types =
                analysis.notes.types(Span { file: FileId::MAIN, start: start as u32, end: end as u32 });
            analysis.checked.program.is_some()
                && types.len() == candidate.types.len()
                && types.iter().all(|ty| candidate.types.contains(ty))
        })
    }

    fn price(&self, text: &str, place: Option<&str>) -> Option<Price> {
        let filled: Vec<&str> = text.lines().filter(|line| !line.trim().is_empty()).collect();
        remembered(&self.prices, (filled.join("\n"), place.map(str::to_owned)), || {
            (self.pricing)(text, place)
        })
    }

    /// Of `text` after `edits`. With `cuts`, it is `price` changed as that excerpt's is, on the same placement.
    fn price_change(
        &self,
        text: &str,
        price: &Price,
        edits: &[Edit],
        cuts: Option<&[Edit]>,
    ) -> Option<Price> {
        let Some(cuts) = cuts else { return self.price(&edit::apply(text, edits), None) };
        let after = self.price(&edit::apply(text, edits.iter().chain(cuts)), Some(&price.place))?;
        Some(price.changed(&self.price(&edit::apply(text, cuts), Some(&price.place))?, &after))
    }
}

impl Candidate {
    fn new(text: &str, found: &Match, cuts: &[Edit]) -> Candidate {
        let (edits, site) = (|| found.edits.iter().chain(cuts), found.site.start as usize);
        let earlier = edits().filter(|edit| edit.range.start < site);
        let start = earlier.fold(site, |start, edit| start + edit.text.len() - edit.range.len());
        let value = start + found.value.start..start + found.value.end;
        Candidate { text: edit::apply(text, edits()), value, types: found.types.clone() }
    }
}

/// The places whose statements an excerpt for `found` must hold.
fn touched(found: &Match) -> Vec<Span> {
    let edited = |edit: &Edit| Span { start: edit.range.start as u32, ..found.site };
    found.spans.iter().copied().chain(found.edits.iter().map(edited)).collect()
}

/// Of two threads with the same key, one finds the answer and the other waits for it.
fn remembered<K: Eq + std::hash::Hash, V: Clone>(
    memory: &Memory<K, V>,
    key: K,
    find: impl FnOnce() -> V,
) -> V {
    let answer = memory.lock().expect("bug in spp: a thread panicked").entry(key).or_default().clone();
    answer.get_or_init(find).clone()
}
