//! A task's transcript and its lifecycle events as one sequence, from its start and then live.
//!
//! They come on two streams, and either may be ahead. So whenever the task's state may have changed, the
//! timeline reads both up to that state, and merges what it read by time.

use std::{
    collections::{HashSet, VecDeque},
    time::Duration,
};

use eventsource_stream::Event as Frame;
use futures::StreamExt;
use tokio::time::{sleep, timeout};
use uuid::Uuid;

use super::{
    Client, ClientError, Result,
    transport::{Frames, RETRY_DELAY},
};
use crate::domain::{
    Delta, Event, Happened, Reason, ReasonCode, Said, SessionId, Task, TaskId, TaskStatus, TranscriptEntry,
};

/// The events of one change arrive closer together than this.
const BURST: Duration = Duration::from_millis(50);
/// How long to wait for the event of a state that the task is known to have.
const EVENT_DELAY: Duration = Duration::from_secs(5);
/// Subtasks have streams of their own, so while the task waits for them a `Now` comes this often.
const SUBTASK_POLL: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(crate) enum Moment {
    Entry(TranscriptEntry),
    Event(Event),
    Delta(Delta),
    /// The task as it stands. All that led there has been given.
    Now(Box<Task>),
    /// The daemon is away. The timeline goes on where it was when the daemon is back, with a `Now`.
    Lost(ClientError),
}

pub(crate) struct Timeline {
    client: Client,
    task: TaskId,
    session: SessionId,
    streams: Option<Streams>,
    is_lost: bool,
    last_event: i64,
    last_seq: i32,
    /// The latest state that an event told of.
    state: Option<(TaskStatus, Option<Reason>)>,
    /// The executions and submissions that events told of. They tell apart two visits to one state.
    attempts: HashSet<Uuid>,
    /// Read, and not yet merged.
    events: VecDeque<Event>,
    entries: VecDeque<TranscriptEntry>,
    ready: VecDeque<Moment>,
}

struct Streams {
    lifecycle: Frames,
    transcript: Frames,
}

impl Timeline {
    pub(crate) fn of(task: &Task, client: &Client) -> Self {
        Self {
            client: client.without_retries(),
            task: task.id,
            session: task.session_id,
            streams: None,
            is_lost: false,
            last_event: 0,
            last_seq: 0,
            state: None,
            attempts: HashSet::new(),
            events: VecDeque::new(),
            entries: VecDeque::new(),
            ready: VecDeque::new(),
        }
    }

    pub(crate) async fn next(&mut self) -> Result<Moment> {
        loop {
            if let Some(moment) = self.ready.pop_front() {
                return Ok(moment);
            }
            match self.advance().await {
                Ok(()) => self.is_lost = false,
                Err(error) if !error.may_pass() => return Err(error),
                Err(_) if self.is_lost => sleep(RETRY_DELAY).await,
                Err(error) => {
                    self.is_lost = true;
                    return Ok(Moment::Lost(error));
                }
            }
        }
    }

    /// It leaves no streams behind if one of them ended or a request failed.
    async fn advance(&mut self) -> Result<()> {
        let Some(mut streams) = self.streams.take() else { return self.connect().await };
        let awaits_subtasks =
            matches!(&self.state, Some((_, Some(reason))) if reason.code == ReasonCode::Subtasks);
        let may_have_changed = tokio::select! {
            () = sleep(SUBTASK_POLL), if awaits_subtasks => Some(true),
            frame = streams.lifecycle.next() => frame.map(|frame| self.read_event(&frame)).map(|()| true),
            frame = streams.transcript.next() => frame.map(|frame| self.read_entry(&frame)),
        };
        match may_have_changed {
            Some(true) => self.catch_up(&mut streams.lifecycle).await?,
            Some(false) => {}
            None => {
                sleep(RETRY_DELAY).await;
                return Ok(());
            }
        }
        self.streams = Some(streams);
        Ok(())
    }

    async fn connect(&mut self) -> Result<()> {
        let mut lifecycle =
            self.client.listen(&format!("/v1/tasks/{}/events", self.task), self.last_event).await?;
        self.catch_up(&mut lifecycle).await?;
        let path = format!("/v1/sessions/{}/events", self.session);
        self.streams =
            Some(Streams { lifecycle, transcript: self.client.listen(&path, self.last_seq.into()).await? });
        Ok(())
    }

    async fn catch_up(&mut self, lifecycle: &mut Frames) -> Result<()> {
        let task = 'settled: loop {
            while let Ok(Some(frame)) = timeout(BURST, lifecycle.next()).await {
                self.read_event(&frame);
            }
            for entry in self.client.transcript(self.session, self.last_seq).await? {
                self.last_seq += 1;
                self.entries.extend(entry);
            }
            let task = self.client.task(self.task).await?;
            if self.has_heard_of(&task) {
                break task;
            }
            while !self.has_heard_of(&task) {
                match timeout(EVENT_DELAY, lifecycle.next()).await {
                    Ok(Some(frame)) => self.read_event(&frame),
                    // The next read of the stream finds its end too, and reconnects.
                    Ok(None) => return Ok(()),
                    Err(_) => break 'settled task,
                }
            }
        };
        self.merge();
        self.ready.push_back(Moment::Now(task.into()));
        Ok(())
    }

    fn has_heard_of(&self, task: &Task) -> bool {
        let mut latest =
            task.execution_id.map(|id| id.0).into_iter().chain(task.submission_id.map(|id| id.0));
        let is_same = self.state == Some((task.status, task.reason.clone()));
        task.status == TaskStatus::Planned || (is_same && latest.all(|id| self.attempts.contains(&id)))
    }

    fn merge(&mut self) {
        for event in self.events.drain(..) {
            // Within one change, an input follows from the events, and the events follow from all else.
            let is_earlier = |entry: &mut TranscriptEntry| {
                entry.at < event.at || (entry.at == event.at && !matches!(entry.said, Said::Input { .. }))
            };
            self.ready
                .extend(std::iter::from_fn(|| self.entries.pop_front_if(is_earlier)).map(Moment::Entry));
            self.ready.push_back(Moment::Event(event));
        }
        self.ready.extend(self.entries.drain(..).map(Moment::Entry));
    }

    fn read_event(&mut self, frame: &Frame) {
        let Some(id) = frame.id.parse().ok().filter(|id| *id > self.last_event) else { return };
        self.last_event = id;
        let Ok(event) = serde_json::from_str::<Event>(&frame.data) else { return };
        match &event.happened {
            Happened::TaskChanged { status, reason } => self.state = Some((*status, reason.clone())),
            Happened::ExecutionCreated => self.attempts.extend(event.execution_id.map(|id| id.0)),
            Happened::Submitted { submission_id, .. } => self.attempts.extend([submission_id.0]),
            _ => {}
        }
        self.events.push_back(event);
    }

    /// Returns whether events may belong before it. Then it is left for `catch_up` to read.
    fn read_entry(&mut self, frame: &Frame) -> bool {
        if frame.event == "delta" {
            let delta = serde_json::from_str::<Delta>(&frame.data).ok();
            self.ready.extend(delta.filter(|delta| delta.after == self.last_seq).map(Moment::Delta));
            return false;
        }
        let Some(seq) = frame.id.parse().ok().filter(|seq| *seq > self.last_seq) else { return false };
        if frame.event == "input" || !self.entries.is_empty() {
            return true;
        }
        self.last_seq = seq;
        self.ready.extend(serde_json::from_str(&frame.data).map(Moment::Entry));
        false
    }
}
