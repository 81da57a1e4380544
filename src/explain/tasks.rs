//! The task forms of a plan in words: their stages, and what the model finds of their subteams.

use std::ops::Range;

use scl_lang::ir::{Op, TaskForm};
use spp_perfmodel::teamwork::{FarmBalance, PipeTimes, Teamwork};
use spp_placement::Plan;
use spp_placement::plan::{Step, StepId, StepKind, TasksPlan};
use spp_placement::tasks::Schedule;
use spp_placement::team::Team;
use spp_reports::text::time;

use super::{Writer, list};

/// The subteams of one form that are listed.
const MOST_LISTED: usize = 8;

/// Whether a plan has anything that [`teamwork`] could speak of.
pub fn has_tasks(plan: &Plan) -> bool {
    let is_farm = |step: &Step| step.pass().is_some_and(|(pass, _)| pass.uneven);
    plan.steps.iter().any(|step| matches!(step.kind, StepKind::Tasks) || is_farm(step))
}

/// Who does what in each task form, the first time that it runs.
pub fn teamwork(plan: &Plan, found: &Teamwork) -> String {
    let farms = found.farms.iter().map(|(id, balance)| (id, farm(balance)));
    let pipes = found.pipes.iter().map(|(id, times)| (id, pipe(plan, *id, times)));
    let schedules = found.schedules.iter().map(|(id, schedule)| (id, subteams(schedule)));
    let mut forms: Vec<_> = farms.chain(pipes).chain(schedules).collect();
    forms.sort_by_key(|(id, _)| **id);
    let form = |(id, lines): (&StepId, Vec<String>)| {
        format!(
            "  {}  {}\n",
            plan.sources.position(plan.steps[id.0].site().user_span()),
            lines.join("\n      ")
        )
    };
    let text: String = forms.into_iter().map(form).collect();
    if text.is_empty() { text } else { format!("\nTasks, as the model finds them on these inputs\n{text}") }
}

impl Writer<'_> {
    pub(super) fn tasks(&mut self, plan: &TasksPlan) {
        let step = &self.plan.steps[plan.step.0];
        let Op::Tasks(tasks) = &step.stmt.op else { return };
        let what = match tasks.form {
            TaskForm::Partition => "a partition: each task on a subteam sized to its load",
            TaskForm::TeamSplit => "a teamsplit: each part on a subteam sized to its load",
            TaskForm::Pipe => "a pipe: its stages on subteams, with bounded queues between them",
            TaskForm::Spmd => "an spmd: the same compiled code on every CPU worker",
        };
        self.heading(step.site(), what);
        let outer = self.form.replace(step.site());
        for (number, (stage, plan)) in (1..).zip(tasks.stages.iter().zip(&plan.stages)) {
            let Some(routine) = &plan.walked else { continue };
            let name = match tasks.form {
                TaskForm::Pipe if stage.replicated => format!("stage {number}, which may be replicated"),
                TaskForm::Pipe => format!("stage {number}"),
                TaskForm::Partition => format!("task {number}"),
                _ => "each part".to_owned(),
            };
            self.depth += 1;
            self.heading(stage.site, &format!("{name}: one compiled step on a single worker, and otherwise"));
            self.nested(&routine.body);
            self.depth -= 1;
        }
        if tasks.form != TaskForm::Spmd {
            self.heading(step.site(), "instead, on one worker or if its tasks are tiny");
            self.nested(&plan.alone);
        }
        self.form = outer;
    }
}

fn farm(FarmBalance { tasks, batches, imbalance }: &FarmBalance) -> Vec<String> {
    vec![
        format!("{tasks} tasks, dealt out in {batches} batches"),
        format!("the last worker finishes {:.0}% later than the mean", 100.0 * imbalance.max(0.0)),
    ]
}

fn pipe(plan: &Plan, id: StepId, times: &PipeTimes) -> Vec<String> {
    let (slowest, service) = times.bottleneck();
    let lanes = if times.lanes > 1 { format!(", on each of {} ranks", times.lanes) } else { String::new() };
    let mut lines = vec![format!("service time {}, latency {}{lanes}", time(service), time(times.latency()))];
    lines.extend(times.segments.iter().map(|(segment, seconds)| {
        let copies =
            if segment.replicas > 1 { format!("{} replicas of ", segment.replicas) } else { String::new() };
        format!(
            "{} on {copies}{}: {} an item",
            stages(&segment.stages),
            workers(&segment.team),
            time(*seconds)
        )
    }));
    if let Op::Tasks(tasks) = &plan.steps[id.0].stmt.op {
        let own = &tasks.stages[slowest.stages.clone()];
        let places = list(own.iter().map(|stage| plan.sources.position(stage.site.user_span()).to_string()));
        let is_single = slowest.team.is_one_worker() && own.iter().all(|stage| !stage.replicated);
        let advice = if is_single { "; `farm(…)` around a stage lets it be replicated" } else { "" };
        lines.push(format!("the bottleneck is {}, at {places}{advice}", stages(&slowest.stages)));
    }
    lines
}

fn subteams(schedule: &Schedule) -> Vec<String> {
    let Schedule::Apart(_, subteams) = schedule else {
        return vec!["the whole team takes the tasks in turn".to_owned()];
    };
    let listed = subteams.iter().take(MOST_LISTED).map(|subteam| match subteam.schedule.tasks()[..] {
        [task] => format!("task {} on {}", task + 1, workers(&subteam.team)),
        ref tasks => format!("{} tasks on {}", tasks.len(), workers(&subteam.team)),
    });
    let more = (subteams.len() > MOST_LISTED).then(|| "and so on".to_owned());
    [format!("{} subteams", subteams.len())].into_iter().chain(listed).chain(more).collect()
}

fn stages(stages: &Range<usize>) -> String {
    match stages.len() {
        1 => format!("stage {}", stages.end),
        _ => format!("stages {} to {}", stages.start + 1, stages.end),
    }
}

fn workers(team: &Team) -> String {
    let threads =
        if team.threads() == 1 { "1 thread".to_owned() } else { format!("{} threads", team.threads()) };
    let units = match (team.has_cpu, team.has_device()) {
        (false, _) => "the device".to_owned(),
        (true, true) => format!("{threads} and the device"),
        (true, false) => threads,
    };
    if team.ranks > 1 { format!("{} ranks with {units} each", team.ranks) } else { units }
}
