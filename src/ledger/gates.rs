//! A submission's gates: attempts at them, and their results.

use sqlx::{PgExecutor, types::Json};
use uuid::Uuid;

use super::{JobLease, Ledger, Result, evidence::NewEvidence, tasks::LockedTask, tx::Tx};
use crate::domain::{
    ChangedFile, Check, EvidenceId, Gate, GateId, GateKind, GateStatus, Happened, Producer, ReasonCode,
    SETUP_GATE, SubmissionId, TaskStatus, rule_gates,
};

/// An attempt at a submission's gates.
#[derive(Clone, Debug)]
pub(crate) struct GateRun {
    /// Names the attempt's checkout.
    pub(crate) id: Uuid,
    /// Some gate has begun, so the rest must run in the same checkout.
    pub(crate) has_begun: bool,
    /// The gates without a result, in order.
    pub(crate) remaining: Vec<(GateId, Check)>,
}

#[derive(Clone, Debug)]
pub(crate) struct GateResult {
    pub(crate) passed: bool,
    pub(crate) exit_code: Option<i32>,
    pub(crate) output: String,
}

pub(super) struct GateEnd<'a> {
    pub(super) status: GateStatus,
    pub(super) exit_code: Option<i32>,
    pub(super) output: &'a str,
    pub(super) producer: Producer,
}

/// The latest attempt at each gate of a submission.
pub(super) async fn latest(db: impl PgExecutor<'_>, submission: SubmissionId) -> Result<Vec<Gate>> {
    let rows = sqlx::query!(
        r#"select g.name, g.kind, g.run, g.commit, g.status, g.attempt, g.exit_code, g.started_at, g.ended_at, v.content as "content?"
           from gates g left join evidence v on v.id = g.evidence_id
           where g.submission_id = $1 and g.attempt = (select max(attempt) from gates where submission_id = $1)
           order by g.position"#,
        submission.0,
    );
    let gates = rows.fetch_all(db).await?.into_iter().map(|row| Gate {
        name: row.name,
        kind: row.kind,
        commit: row.commit,
        run: row.run,
        status: row.status,
        attempt: row.attempt,
        exit_code: row.exit_code,
        output: String::from_utf8_lossy(&row.content.unwrap_or_default()).into_owned(),
        started_at: row.started_at,
        ended_at: row.ended_at,
    });
    Ok(gates.collect())
}

impl Tx<'_> {
    pub(super) async fn begin_checking(
        &mut self,
        task: &mut LockedTask,
        submission: SubmissionId,
    ) -> Result<()> {
        self.add_gate_attempt(task, submission).await?;
        self.advance(task, submission).await
    }

    /// The rules are decided at once. What a trusted system has said of the same commit still holds.
    pub(super) async fn add_gate_attempt(
        &mut self,
        task: &LockedTask,
        submission: SubmissionId,
    ) -> Result<()> {
        let change = sqlx::query!(
            r#"select files as "files: Json<Vec<ChangedFile>>", unresolved, candidate,
                      (select coalesce(max(attempt), 0) + 1 from gates where submission_id = $1) as "attempt!"
               from submissions where id = $1"#,
            submission.0,
        );
        let change = change.fetch_one(&mut *self.db).await?;
        let rules = rule_gates(&task.contract, &change.files, &change.unresolved);
        let commands = task
            .contract
            .commands()
            .into_iter()
            .map(|check| (check.name, GateKind::Command, check.run, None));
        let external = task.contract.external_gates.iter().map(|gate| {
            (
                gate.name.clone(),
                GateKind::External,
                format!("posted by {}", gate.actor),
                Some(gate.timeout().as_secs_f64()),
            )
        });
        let specs =
            rules.iter().map(|rule| (rule.name.to_owned(), GateKind::Rule, rule.description.clone(), None));
        let specs: Vec<_> = specs.chain(commands).chain(external).collect();
        for (position, (name, kind, run, timeout)) in (0..).zip(specs) {
            let id = GateId::generate();
            sqlx::query!(
                "insert into gates (id, submission_id, attempt, position, name, kind, run, commit, deadline, status, evidence_id, ended_at)
                 select $1, $2, $3, $4, $5, $6, $7, $8, now() + make_interval(secs => $9),
                        coalesce(said.status, 'PENDING'), said.evidence_id, said.ended_at
                 from (select) one left join (
                     select status, evidence_id, ended_at from gates
                     where submission_id = $2 and name = $5 and commit = $8 and kind = 'external' and status in ('PASSED', 'FAILED')
                     limit 1) said on true",
                id.0,
                submission.0,
                change.attempt,
                position,
                name,
                kind as _,
                run,
                change.candidate.0,
                timeout,
            )
            .execute(&mut *self.db)
            .await?;
            if let Some(rule) = rules.iter().find(|rule| rule.name == name) {
                let status = if rule.breach.is_some() { GateStatus::Failed } else { GateStatus::Passed };
                let output = rule.breach.as_deref().unwrap_or_default();
                self.end_gate(
                    task,
                    id,
                    GateEnd { status, exit_code: None, output, producer: Producer::Daemon },
                )
                .await?;
            }
        }
        Ok(())
    }

    /// Marks the gates that have no result as ERROR.
    pub(super) async fn abort_gates(
        &mut self,
        task: &LockedTask,
        submission: SubmissionId,
        why: &str,
    ) -> Result<()> {
        let open = sqlx::query_scalar!(
            "select id from gates where submission_id = $1 and evidence_id is null order by position",
            submission.0,
        );
        for gate in open.fetch_all(&mut *self.db).await? {
            self.end_gate(
                task,
                gate,
                GateEnd {
                    status: GateStatus::Error,
                    exit_code: None,
                    output: why,
                    producer: Producer::Daemon,
                },
            )
            .await?;
        }
        Ok(())
    }

    /// Returns the gate's name, unless it had a result already.
    pub(super) async fn end_gate(
        &mut self,
        task: &LockedTask,
        id: GateId,
        end: GateEnd<'_>,
    ) -> Result<Option<String>> {
        let GateEnd { status, exit_code, output, producer } = end;
        let gate = sqlx::query!(
            "select g.name, g.attempt, g.submission_id, s.execution_id, g.commit
             from gates g join submissions s on s.id = g.submission_id where g.id = $1 and g.evidence_id is null",
            id.0,
        );
        let Some(gate) = gate.fetch_optional(&mut *self.db).await? else { return Ok(None) };
        let evidence = NewEvidence {
            id: EvidenceId::generate(),
            execution: gate.execution_id,
            producer,
            summary: &format!("{}: {status} on {} (attempt {})", gate.name, gate.commit, gate.attempt),
            content: output.as_bytes(),
        };
        let evidence = self.add_evidence(evidence).await?;
        sqlx::query!(
            "update gates set status = $2, exit_code = $3, evidence_id = $4, ended_at = now() where id = $1",
            id.0,
            status as _,
            exit_code,
            evidence.0,
        )
        .execute(&mut *self.db)
        .await?;
        self.emit(
            task.subject(),
            Happened::GateChanged { submission_id: gate.submission_id, name: gate.name.clone(), status },
        );
        Ok(Some(gate.name))
    }

    async fn gate_run(&mut self, task: &LockedTask, submission: SubmissionId) -> Result<GateRun> {
        let rows = sqlx::query!(
            "select id, status from gates
             where submission_id = $1 and attempt = (select max(attempt) from gates where submission_id = $1) and kind = 'command'
             order by position",
            submission.0,
        );
        let rows = rows.fetch_all(&mut *self.db).await?;
        let gates = rows.iter().zip(task.contract.commands());
        Ok(GateRun {
            id: rows.first().map(|first| first.id.0).unwrap_or_default(),
            has_begun: rows.iter().any(|row| row.status != GateStatus::Pending),
            remaining: gates
                .filter(|(row, _)| matches!(row.status, GateStatus::Pending | GateStatus::Running))
                .map(|(row, check)| (row.id, check))
                .collect(),
        })
    }
}

impl Ledger {
    pub(crate) async fn gate_run(&self, lease: &JobLease) -> Result<GateRun> {
        let mut tx = self.begin().await?;
        let (task, _) = tx.lock_job(lease).await?;
        let run = tx.gate_run(&task, lease.submission).await?;
        tx.commit().await?;
        Ok(run)
    }

    /// Gives up an attempt whose checkout is gone, and begins another.
    pub(crate) async fn restart_gates(&self, lease: &JobLease, why: &str) -> Result<GateRun> {
        let mut tx = self.begin().await?;
        let (task, _) = tx.lock_job(lease).await?;
        tx.abort_gates(&task, lease.submission, why).await?;
        tx.add_gate_attempt(&task, lease.submission).await?;
        let run = tx.gate_run(&task, lease.submission).await?;
        tx.commit().await?;
        Ok(run)
    }

    pub(crate) async fn start_gate(&self, lease: &JobLease, id: GateId) -> Result<()> {
        let mut tx = self.begin().await?;
        let (mut task, _) = tx.lock_job(lease).await?;
        let name = sqlx::query_scalar!(
            "update gates set status = 'RUNNING', started_at = now() where id = $1 and status = 'PENDING' returning name",
            id.0,
        );
        if let Some(name) = name.fetch_optional(&mut *tx.db).await? {
            tx.set_status(
                &mut task,
                TaskStatus::InReview,
                Some(ReasonCode::Checking.because("The checks are running.")),
            )
            .await?;
            tx.emit(
                task.subject(),
                Happened::GateChanged { submission_id: lease.submission, name, status: GateStatus::Running },
            );
        }
        tx.commit().await
    }

    /// Records a result. With the last one the submission is judged, the job ends, and this returns true.
    pub(crate) async fn finish_gate(
        &self,
        lease: &JobLease,
        id: GateId,
        result: &GateResult,
    ) -> Result<bool> {
        let mut tx = self.begin().await?;
        let (mut task, _) = tx.lock_job(lease).await?;
        let status = if result.passed { GateStatus::Passed } else { GateStatus::Failed };
        let name = tx
            .end_gate(
                &task,
                id,
                GateEnd {
                    status,
                    exit_code: result.exit_code,
                    output: &result.output,
                    producer: Producer::Daemon,
                },
            )
            .await?;
        if !result.passed && name.as_deref() == Some(SETUP_GATE) {
            tx.abort_gates(&task, lease.submission, "Not run, because the setup command failed.").await?;
        }
        let is_last = tx.gate_run(&task, lease.submission).await?.remaining.is_empty();
        if is_last {
            tx.end_job(&task).await?;
            tx.advance(&mut task, lease.submission).await?;
        } else {
            // It got further, so earlier crashes were not its doing.
            sqlx::query!("update jobs set crashes = 0 where id = $1", lease.id.0)
                .execute(&mut *tx.db)
                .await?;
        }
        tx.commit().await?;
        Ok(is_last)
    }

    /// Those of `runs` that are over, so that their checkouts can go.
    pub(crate) async fn finished_gate_runs(&self, runs: &[Uuid]) -> Result<Vec<Uuid>> {
        let finished = sqlx::query_scalar!(
            r#"select run as "run!" from unnest($1::uuid[]) as r (run)
               where not exists (
                   select from gates first join gates g using (submission_id, attempt)
                   where first.id = r.run and g.kind = 'command' and g.evidence_id is null)"#,
            runs,
        );
        Ok(finished.fetch_all(&self.pool).await?)
    }
}
