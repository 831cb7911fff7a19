//! Counts broken promises. It trusts nothing that the ledger says of itself: each count sets the state
//! at the end against a record that was kept elsewhere.

mod observe;
mod tests;

use std::collections::{BTreeMap, HashMap, HashSet};

use self::observe::Outcome;
pub use self::observe::{Observations, begin_audit, number_of, observe};
use super::{agent, client::Acknowledged};
use crate::support::{Value, id, text};

/// The starts of the results that say a call was not carried out.
const NOT_CARRIED_OUT: [&str; 4] =
    ["A person denied", "This call was not run", "This call was cut short", "This call's output was lost"];

/// Each finding is one sentence.
#[derive(Debug, Default, PartialEq)]
pub struct Verdict {
    pub writes_lost: Vec<String>,
    pub steps_repeated: Vec<String>,
    pub effects_repeated: Vec<String>,
    pub stale_writes: Vec<String>,
    /// Wrong files, writes stored twice, broken invariants and the like.
    pub other_faults: Vec<String>,
}

impl Verdict {
    pub fn on(seen: &Observations) -> Self {
        let mut verdict = Self { stale_writes: seen.stale_writes.clone(), ..Self::default() };
        let tasks: HashMap<_, _> = seen.tasks.iter().map(|outcome| (outcome.number, outcome)).collect();
        verdict.check_acknowledged(seen, &tasks);
        verdict.check_events(seen);
        verdict.check_requests(seen, &tasks);
        verdict.check_effects(seen);
        for outcome in &seen.tasks {
            verdict.check_results(seen, outcome);
            verdict.check_files(seen, outcome);
        }
        if tasks.len() < seen.tasks.len() {
            verdict.other_faults.push("a task was filed twice".to_owned());
        }
        // Faults in a row may rightly park a task. Nothing else may.
        let blocks = seen.record.blocks.iter().filter(|why| !why.to_string().contains("Workers died"));
        verdict.other_faults.extend(blocks.map(|why| format!("a task was BLOCKED: {why}")));
        let reasons = seen.events.iter().map(|event| &event["reason"]);
        let setbacks =
            reasons.filter(|why| why["code"] == "retrying" && !why.to_string().contains("was lost."));
        verdict.other_faults.extend(setbacks.map(|why| format!("work broke off under a good lease: {why}")));
        verdict.other_faults.extend(seen.complaints.iter().chain(&seen.record.surprises).cloned());
        verdict
    }

    /// The four counts, in the order of the fields.
    pub fn counts(&self) -> [usize; 4] {
        [&self.writes_lost, &self.steps_repeated, &self.effects_repeated, &self.stale_writes].map(Vec::len)
    }

    fn check_acknowledged(&mut self, seen: &Observations, tasks: &HashMap<usize, &Outcome>) {
        for (number, what) in &seen.record.acknowledged {
            match tasks.get(number).map_or(0, |outcome| outcome.times_stored(what)) {
                0 => self.writes_lost.push(format!("task {number} lost {what:?}")),
                1 => {}
                times => self.other_faults.push(format!("task {number} has {what:?} {times} times")),
            }
        }
    }

    fn check_events(&mut self, seen: &Observations) {
        let stored: HashMap<_, _> = seen.events.iter().map(|event| (event["id"].as_u64(), event)).collect();
        let mut last = 0;
        for shown in &seen.record.events {
            let number = shown["id"].as_u64();
            if !stored.get(&number).is_some_and(|event| has_all_of(shown, event)) {
                self.writes_lost.push(format!("the event {shown} is gone"));
            }
            if number != Some(last + 1) {
                self.other_faults.push(format!("the stream showed {shown} after event {last}"));
            }
            last = number.unwrap_or(last);
        }
    }

    /// A lease entitles its holder to one request for each reply that was recorded under it, and to one
    /// for the turn after those if the lease was taken away. That last one is the repeat of an unrecorded
    /// step, or the request of a stale worker, however late it arrives. Any other request is for a turn
    /// that was recorded before the lease began, or was made twice under it. No clock is needed.
    fn check_requests(&mut self, seen: &Observations, tasks: &HashMap<usize, &Outcome>) {
        let mut entitled = HashMap::<_, usize>::new();
        for lease in &seen.leases {
            for turn in lease.first_turn..lease.last_turn + i64::from(lease.was_taken) {
                let turn = usize::try_from(turn).unwrap();
                *entitled.entry((number_of(&lease.goal), turn, lease.process)).or_default() += 1;
            }
        }
        for request in &seen.requests {
            let (task, turn, process) = (request.task, request.replies.len(), request.process);
            match entitled.get_mut(&(task, turn, process)) {
                Some(left) if *left > 0 => *left -= 1,
                _ => self
                    .steps_repeated
                    .push(format!("process {process} asked again for turn {turn} of task {task}")),
            }
            // A worker goes on from a reply only once it was told that the reply is stored.
            let stored = tasks.get(&task).into_iter().flat_map(|outcome| outcome.entries("reply"));
            if !stored.map(|reply| text(&reply["text"])).take(turn).eq(&request.replies) {
                self.writes_lost.push(format!("task {task} lost a reply of {:?}", request.replies));
            }
        }
    }

    fn check_effects(&mut self, seen: &Observations) {
        let mut names = HashSet::new();
        let repeats = seen.effects.iter().filter(|name| !names.insert(*name));
        self.effects_repeated.extend(repeats.map(|name| format!("{name} happened again")));
    }

    /// A command's result holds the receipt of the run that it came from, so a later receipt is a run
    /// after the recorded one. An edit that runs on its own result fails.
    fn check_results(&mut self, seen: &Observations, outcome: &Outcome) {
        let number = outcome.number;
        for (turn, reply) in outcome.entries("reply").enumerate() {
            if !text(&reply["text"]).starts_with(&format!("Turn {turn},")) {
                self.steps_repeated.push(format!("task {number} has {} as its turn {turn}", reply["text"]));
            }
        }
        for (call, results) in outcome.calls() {
            if results.len() > 1 {
                self.steps_repeated.push(format!("task {number} has several results for {call}"));
            }
            let Some(result) = results.first() else { continue };
            let said = text(&result["text"]);
            if result["is_error"] == true && is_carried_out(result) {
                self.other_faults.push(format!("task {number}: {call} failed: {said}"));
            }
            let Some(effect) = agent::effect_of(&call["arguments"]) else { continue };
            let last_run = seen.effects.iter().rposition(|name| name == effect);
            let receipt = said.lines().find_map(|line| line.strip_prefix("receipt ")?.parse().ok());
            if receipt.is_some() && last_run > receipt {
                self.steps_repeated.push(format!("{effect} ran again after its result was recorded"));
            }
            let must_have_run = result["is_error"] == false;
            if must_have_run != last_run.is_some() && !said.contains("This call was cut short") {
                self.other_faults
                    .push(format!("{effect} has the receipt {last_run:?} and the result: {said}"));
            }
        }
    }

    /// A branch holds the work of each call that was carried out, once, and nothing else.
    fn check_files(&mut self, seen: &Observations, outcome: &Outcome) {
        if outcome.task["status"] != "DONE" {
            return;
        }
        let mut files: BTreeMap<String, String> =
            agent::FILES.iter().map(|(name, content)| ((*name).into(), (*content).into())).collect();
        for (call, _) in outcome.calls().filter(|(_, results)| results.iter().any(|end| is_carried_out(end)))
        {
            let argument = |name| text(&call["arguments"][name]);
            match text(&call["tool"]) {
                "write_file" => drop(files.insert(argument("path").into(), argument("content").into())),
                "edit_file" => {
                    let file = files.get_mut(argument("path")).unwrap();
                    *file = file.replace(argument("old_string"), argument("new_string"));
                }
                "shell" => {
                    let log = files.entry(agent::LOG.into()).or_default();
                    log.extend([agent::effect_of(&call["arguments"]).unwrap(), "\n"]);
                }
                _ => {}
            }
        }
        let number = outcome.number;
        if outcome.files.as_ref() != Some(&files) || files["status.txt"] != "ready\n" {
            self.other_faults.push(format!("task {number} delivered {:?}, not {files:?}", outcome.files));
        }
        for (_, what) in seen.record.acknowledged.iter().filter(|(task, _)| *task == number) {
            if let Acknowledged::Guidance { note } | Acknowledged::Review { note: Some(note), .. } = what
                && !files.get(agent::HEARD).is_some_and(|heard| heard.lines().any(|line| line == note))
            {
                self.writes_lost.push(format!("task {number} is DONE, and its model never heard {note}"));
            }
        }
    }
}

impl Outcome {
    pub fn entries(&self, kind: &str) -> impl Iterator<Item = &Value> {
        self.transcript.iter().filter(move |entry| entry["type"] == kind)
    }

    /// Each call, with the results that are recorded for it.
    fn calls(&self) -> impl Iterator<Item = (&Value, Vec<&Value>)> {
        let calls = self.entries("reply").flat_map(|reply| reply["calls"].as_array().unwrap());
        calls.map(|call| {
            (call, self.entries("call_ended").filter(|end| end["call_id"] == call["id"]).collect())
        })
    }

    fn times_stored(&self, what: &Acknowledged) -> usize {
        match what {
            Acknowledged::Task { id: filed } => usize::from(id(&self.task) == filed),
            Acknowledged::Cancel => usize::from(self.task["status"] == "CANCELLED"),
            Acknowledged::Entry(shown) => self.transcript.iter().filter(|entry| *entry == shown).count(),
            Acknowledged::Guidance { note } => {
                self.entries("input").filter(|input| input["text"] == *note).count()
            }
            Acknowledged::Answer { wait, answer } => self
                .waits
                .iter()
                .filter(|stored| id(stored) == wait && has_all_of(&stored["answer"], answer))
                .count(),
            Acknowledged::Review { submission, verdict, .. } => {
                let reviewed = self.submissions.iter().filter(|stored| id(stored) == submission);
                let reviews = reviewed.flat_map(|stored| stored["reviews"].as_array().unwrap());
                reviews.filter(|review| review["verdict"] == *verdict).count()
            }
        }
    }
}

fn is_carried_out(result: &Value) -> bool {
    !NOT_CARRIED_OUT.iter().any(|start| text(&result["text"]).starts_with(start))
}

fn has_all_of(whole: &Value, part: &Value) -> bool {
    part.as_object().unwrap().iter().all(|(name, value)| whole[name] == *value)
}
