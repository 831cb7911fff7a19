//! The daemon's checks on a submission, and what their results decide.

use sqlx::PgExecutor;
use uuid::Uuid;

use super::{JobLease, Ledger, Result, evidence::NewEvidence, tasks::LockedTask, tx::Tx};
use crate::domain::{
    Check, EvidenceId, ExecutionId, Gate, GateId, GateStatus, Happened, HostId, JobKind, Producer,
    ReasonCode, SETUP_GATE, SubmissionId, SubmissionStatus, TaskStatus, prompt,
    rules::{Judgement, judge},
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

/// The latest attempt at each gate of a submission.
pub(super) async fn latest(db: impl PgExecutor<'_>, submission: SubmissionId) -> Result<Vec<Gate>> {
    let rows = sqlx::query!(
        r#"select g.name, g.run, g.status, g.attempt, g.exit_code, g.started_at, g.ended_at, v.content as "content?"
           from gates g left join evidence v on v.id = g.evidence_id
           where g.submission_id = $1 and g.attempt = (select max(attempt) from gates where submission_id = $1)
           order by g.position"#,
        submission.0,
    );
    let gates = rows.fetch_all(db).await?.into_iter().map(|row| Gate {
        name: row.name,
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
        host: Option<HostId>,
    ) -> Result<()> {
        if task.contract.checks.is_empty() {
            return self.judge(task, submission).await;
        }
        self.add_gate_attempt(task, submission).await?;
        self.add_job(JobKind::Gates, task, submission, host).await?;
        self.set_status(
            task,
            TaskStatus::InReview,
            Some(ReasonCode::Checking.because("The checks are running.")),
        )
        .await
    }

    pub(super) async fn add_gate_attempt(
        &mut self,
        task: &LockedTask,
        submission: SubmissionId,
    ) -> Result<()> {
        let (names, runs): (Vec<_>, Vec<_>) =
            task.contract.gates().into_iter().map(|check| (check.name, check.run)).unzip();
        sqlx::query!(
            "insert into gates (id, submission_id, attempt, position, name, run, status)
             select id, $1, (select coalesce(max(attempt), 0) + 1 from gates where submission_id = $1), n, name, run, 'PENDING'
             from unnest($2::uuid[], $3::text[], $4::text[]) with ordinality as g (id, name, run, n)",
            submission.0,
            &names.iter().map(|_| GateId::generate().0).collect::<Vec<_>>(),
            &names,
            &runs,
        )
        .execute(&mut *self.db)
        .await?;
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
            self.end_gate(task, gate, GateStatus::Error, None, why).await?;
        }
        Ok(())
    }

    /// Returns the gate's name, unless it had a result already.
    async fn end_gate(
        &mut self,
        task: &LockedTask,
        id: GateId,
        status: GateStatus,
        exit_code: Option<i32>,
        output: &str,
    ) -> Result<Option<String>> {
        let gate = sqlx::query!(
            "select g.name, g.attempt, g.submission_id, s.execution_id, s.commit
             from gates g join submissions s on s.id = g.submission_id where g.id = $1 and g.evidence_id is null",
            id.0,
        );
        let Some(gate) = gate.fetch_optional(&mut *self.db).await? else { return Ok(None) };
        let evidence = NewEvidence {
            id: EvidenceId::generate(),
            execution: gate.execution_id,
            producer: Producer::Daemon,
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
             where submission_id = $1 and attempt = (select max(attempt) from gates where submission_id = $1) order by position",
            submission.0,
        );
        let rows = rows.fetch_all(&mut *self.db).await?;
        let gates = rows.iter().zip(task.contract.gates());
        Ok(GateRun {
            id: rows.first().map(|first| first.id.0).unwrap_or_default(),
            has_begun: rows.iter().any(|row| row.status != GateStatus::Pending),
            remaining: gates
                .filter(|(row, _)| matches!(row.status, GateStatus::Pending | GateStatus::Running))
                .map(|(row, check)| (row.id, check))
                .collect(),
        })
    }

    /// Moves on from a submission whose gates all have a result.
    async fn judge(&mut self, task: &mut LockedTask, submission: SubmissionId) -> Result<()> {
        let gates = latest(&mut *self.db, submission).await?;
        match judge(&task.contract, &gates, task.repair_rounds) {
            Judgement::Deliver => self.begin_delivery(task, submission).await,
            Judgement::Review => {
                self.set_submission(submission, SubmissionStatus::AwaitingReview).await?;
                let checks = if gates.is_empty() { "There are no checks" } else { "The checks passed" };
                let reason =
                    ReasonCode::AwaitingReview.because(format!("{checks}. The change needs a review."));
                self.set_status(task, TaskStatus::InReview, Some(reason)).await
            }
            Judgement::Repair => {
                self.set_submission(submission, SubmissionStatus::ChecksFailed).await?;
                task.repair_rounds += 1;
                self.put_to_work(task, ExecutionId::generate(), &[prompt::checks_failed(&gates)]).await
            }
            Judgement::OutOfRounds => {
                self.set_submission(submission, SubmissionStatus::ChecksFailed).await?;
                let failed: Vec<_> = gates
                    .iter()
                    .filter(|gate| gate.status == GateStatus::Failed)
                    .map(|gate| &*gate.name)
                    .collect();
                let message =
                    format!("No repair rounds are left, and these checks fail: {}.", failed.join(", "));
                self.set_status(task, TaskStatus::Blocked, Some(ReasonCode::ChecksFailed.because(message)))
                    .await
            }
        }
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
        let name = tx.end_gate(&task, id, status, result.exit_code, &result.output).await?;
        if !result.passed && name.as_deref() == Some(SETUP_GATE) {
            tx.abort_gates(&task, lease.submission, "Not run, because the setup command failed.").await?;
        }
        let is_last = tx.gate_run(&task, lease.submission).await?.remaining.is_empty();
        if is_last {
            tx.end_job(&task).await?;
            tx.judge(&mut task, lease.submission).await?;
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
                   where first.id = r.run and g.evidence_id is null)"#,
            runs,
        );
        Ok(finished.fetch_all(&self.pool).await?)
    }
}
