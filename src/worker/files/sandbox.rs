//! The leased files as the sandbox that an agent's tools use.

use std::{io, sync::Arc, time::Duration};

use async_trait::async_trait;

use super::{Files, Opened};
use crate::{
    runtime::Halt,
    sandbox::{
        Backchannel, Command, CommandId, CommandState, Found, MatchingLine, Pipes, Program, Sandbox,
        SandboxError, Search, Selection,
    },
    workspace::Changed,
};

impl Files {
    /// The real sandbox, after `note` has said what is about to change.
    async fn sandbox(&self, note: impl FnOnce(&mut Opened) + Send) -> Result<Arc<dyn Sandbox>, SandboxError> {
        let mut opened = self.opened().await.map_err(|halt| match halt {
            Halt::Failed(reason) => SandboxError::Unavailable(reason.message),
            halt => SandboxError::Io {
                action: "cannot open the workspace".to_owned(),
                source: io::Error::other(halt),
            },
        })?;
        note(&mut opened);
        Ok(opened.sandbox.clone())
    }
}

#[async_trait]
impl Sandbox for Files {
    async fn read(&self, path: &str) -> Result<Vec<u8>, SandboxError> {
        self.sandbox(|_| ()).await?.read(path).await
    }

    async fn write(&self, path: &str, content: Vec<u8>) -> Result<(), SandboxError> {
        let note = |opened: &mut Opened| match opened.changed.get_or_insert(Changed::Paths(Vec::new())) {
            Changed::Paths(paths) if !path.starts_with('/') => paths.push(path.to_owned()),
            changed => *changed = Changed::Anything,
        };
        self.sandbox(note).await?.write(path, content).await
    }

    async fn list(&self, selection: Selection, limit: usize) -> Result<Found<String>, SandboxError> {
        self.sandbox(|_| ()).await?.list(selection, limit).await
    }

    async fn search(&self, search: Search, limit: usize) -> Result<Found<MatchingLine>, SandboxError> {
        self.sandbox(|_| ()).await?.search(search, limit).await
    }

    async fn start(&self, command: Command) -> Result<(), SandboxError> {
        let note = |opened: &mut Opened| {
            opened.changed = Some(Changed::Anything);
            opened.background.extend(command.background.then_some(command.id));
            opened.last_foreground = (!command.background).then_some(command.id);
        };
        self.sandbox(note).await?.start(command).await
    }

    async fn wait(&self, id: CommandId, patience: Duration) -> Result<CommandState, SandboxError> {
        self.wait_for(&*self.sandbox(|_| ()).await?, id, patience).await
    }

    async fn connect(&self, program: Program) -> Result<Pipes, SandboxError> {
        let sign = Arc::new(());
        let pipes = self
            .sandbox(|opened| opened.programs.push(Arc::downgrade(&sign)))
            .await?
            .connect(program)
            .await?;
        Ok(Pipes { life: Box::new((pipes.life, sign)), ..pipes })
    }

    async fn connect_with_backchannel(&self, program: Program) -> Result<(Pipes, Backchannel), SandboxError> {
        let sign = Arc::new(());
        let sandbox = self.sandbox(|opened| opened.programs.push(Arc::downgrade(&sign))).await?;
        let (pipes, backchannel) = sandbox.connect_with_backchannel(program).await?;
        Ok((Pipes { life: Box::new((pipes.life, sign)), ..pipes }, backchannel))
    }

    async fn stop(&self, id: CommandId) -> Result<(), SandboxError> {
        self.sandbox(|_| ()).await?.stop(id).await
    }
}
