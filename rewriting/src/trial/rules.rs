//! Tries a rule with values and functions for its parameters, such that its conditions hold and its neutral elements
//! are neutral.

use rustc_hash::FxHashMap;
use scl_lang::check::DISTRIBUTES;
use scl_lang::data::Data;
use scl_lang::operators::ASSOCIATIVE;
use scl_lang::types::Type;

use super::bench::{Bench, Equation};
use super::samples::Source;
use super::settings::{Choice, Role, Setting, choices, role};
use super::{Verdict, element_types};
use crate::matching::{CANNOT_FAIL, HAS_LOOP};
use crate::program::Program;
use crate::rulebook::{Claim, Rule, Rulebook};
use crate::term::Term;

/// For one type of element.
const MOST_SETTINGS: usize = 25;
/// Pairs of operators to try beside those that laws name.
const DISTRIBUTIVE: [[&str; 2]; 2] = [["mul", "add"], ["add", "max"]];

struct Trial<'a> {
    program: &'a Program,
    book: &'a Rulebook,
    rule: &'a Rule,
    bench: Bench,
    /// By the text of the operator and the type.
    neutrals: FxHashMap<(String, Type), Option<Data>>,
}

/// It is ill typed only if it is so in every setting.
pub fn try_rule(program: &Program, book: &Rulebook, rule: &Rule) -> Verdict {
    let bench = Bench::new(program, rule.span.file);
    let mut trial = Trial { program, book, rule, bench, neutrals: FxHashMap::default() };
    let laws = rule.conditions.iter().flat_map(|condition| laws_for(book, rule, condition));
    let types =
        element_types(program, [&rule.from, &rule.to].into_iter().chain(laws.flat_map(|law| &law.args)));
    let mut verdict = Verdict::IllTyped;
    for ty in &types {
        for setting in trial.settings(ty) {
            match trial.compare(&setting) {
                Verdict::IllTyped => {}
                Verdict::Stands => verdict = Verdict::Stands,
                refuted => return refuted,
            }
        }
    }
    verdict
}

/// Those of the rule's own file, where its names have their meaning.
fn laws_for<'a>(book: &'a Rulebook, rule: &Rule, condition: &Claim) -> Vec<&'a Claim> {
    let own = book.laws.iter().filter(|law| law.span.file == rule.span.file);
    own.map(|law| &law.claim).filter(|law| law.property == condition.property).collect()
}

impl Trial<'_> {
    fn settings(&mut self, element: &Type) -> Vec<Setting> {
        let rule = self.rule;
        let mut settings = vec![Setting::default()];
        for condition in &rule.conditions {
            settings = settings.iter().flat_map(|setting| self.satisfying(setting, condition)).collect();
            settings.truncate(MOST_SETTINGS);
        }
        let roles: Vec<Option<Role>> =
            rule.params.iter().map(|param| role(self.program, rule, param)).collect();
        for ((param, role), number) in rule.params.iter().zip(&roles).zip(1..) {
            let options = choices(role.as_ref(), element, number);
            let extended = |setting: &Setting| match setting.get(param) {
                None if !options.is_empty() => {
                    options.iter().map(|choice| setting.with(param, choice.clone())).collect()
                }
                _ => vec![setting.clone()],
            };
            settings = settings.iter().flat_map(extended).take(MOST_SETTINGS).collect();
        }
        settings.retain(|setting| {
            rule.conditions.iter().all(|condition| self.distributes(setting, condition, element))
        });
        for (param, role) in rule.params.iter().zip(&roles) {
            let Some(Role::Neutral(operator)) = role else { continue };
            let extended = |setting: &Setting| match setting.get(param) {
                None => self
                    .neutrals(setting, operator, element)
                    .into_iter()
                    .map(|choice| setting.with(param, choice))
                    .collect(),
                Some(_) => vec![setting.clone()],
            };
            settings = settings.iter().flat_map(extended).take(MOST_SETTINGS).collect();
        }
        settings
    }

    /// The ways to extend `setting` by the arguments of a law.
    fn satisfying(&self, setting: &Setting, condition: &Claim) -> Vec<Setting> {
        if [ASSOCIATIVE, CANNOT_FAIL, HAS_LOOP].contains(&condition.property.as_str()) {
            return vec![setting.clone()];
        }
        let is_tried = condition.property == DISTRIBUTES;
        let stated = laws_for(self.book, self.rule, condition)
            .into_iter()
            .map(|law| law.args.iter().map(Term::text).collect());
        let known = DISTRIBUTIVE.iter().filter(|_| is_tried).map(|pair| pair.map(str::to_owned).to_vec());
        let mut laws: Vec<Vec<String>> = stated.chain(known).collect();
        laws.sort();
        laws.dedup();
        let extend = |setting: Setting, (arg, code): (&Term, String)| match self
            .rule
            .param(arg)
            .map(|param| (param, setting.get(param)))
        {
            Some((param, None)) => Some(setting.with(param, Choice::Code(code))),
            Some((_, Some(Choice::Code(earlier)))) if *earlier == code => Some(setting.clone()),
            _ => (is_tried || arg.text() == code).then(|| setting.clone()),
        };
        laws.into_iter()
            .filter_map(|law| condition.args.iter().zip(law).try_fold(setting.clone(), extend))
            .collect()
    }

    fn distributes(&self, setting: &Setting, condition: &Claim, element: &Type) -> bool {
        condition.property != DISTRIBUTES
            || matches!(self.bench.distribution(&setting.lets(), &condition.args, element), Verdict::Stands)
    }

    /// The operator may work on the elements, or on parts of them.
    fn neutrals(&mut self, setting: &Setting, operator: &Term, element: &Type) -> Vec<Choice> {
        let is_read = |name: &&str| operator.free_variables().iter().any(|var| var.name == *name);
        let lets: String = setting
            .functions()
            .filter(|(name, _)| is_read(name))
            .map(|(name, code)| format!("let {name} = {code};"))
            .collect();
        let (mut types, operator) = ([vec![element], element.fields()].concat(), operator.text());
        types.dedup();
        let neutral = |ty: &Type| {
            let known = self.neutrals.entry((format!("{lets}{operator}"), ty.clone()));
            known.or_insert_with(|| self.bench.neutral(&lets, &operator, ty)).clone()
        };
        types.into_iter().filter_map(neutral).map(|data| Choice::Data(Source::Fixed(data))).collect()
    }

    fn compare(&self, setting: &Setting) -> Verdict {
        let functions: String =
            setting.functions().map(|(name, code)| format!("{name} = {code}, ")).collect();
        self.bench.compare(&Equation {
            inputs: &setting.inputs(),
            lets: &setting.lets(),
            sides: [&self.rule.from.text(), &self.rule.to.text()],
            titles: [&format!("{functions}the left side"), "the right side"],
        })
    }
}
