//! Where the daemon is, and which token goes to it.

use std::{io, net::SocketAddr, path::PathBuf};

use secrecy::SecretString;
use url::{Host, Url};

use super::{ClientError, DataDir, Result, stop_pipe};

const TOKEN_VARIABLE: &str = "LONGHAUL_TOKEN";

#[derive(Clone, Debug)]
pub(crate) struct Address {
    pub(crate) dir: DataDir,
    given_url: Option<Url>,
    given_token: Option<(&'static str, SecretString)>,
    /// Where the token is if none is given.
    token_file: PathBuf,
    /// Where the settings have a daemon listen.
    listen: Option<SocketAddr>,
}

/// All that one request needs.
pub(super) struct Route {
    pub(super) url: String,
    pub(super) token: SecretString,
    /// The variable or the file that the token is from.
    pub(super) token_origin: String,
}

impl Address {
    /// The daemon of this folder, whatever the environment says.
    pub(crate) fn of_folder(dir: DataDir) -> Self {
        Self { token_file: dir.admin_token(), dir, given_url: None, given_token: None, listen: None }
    }

    pub(crate) fn from_environment(dir: DataDir, listen: SocketAddr) -> Result<Self> {
        Self::from_variables(dir, listen, |name| std::env::var(name).ok())
    }

    pub(super) fn from_variables(
        dir: DataDir,
        listen: SocketAddr,
        lookup: impl Fn(&str) -> Option<String>,
    ) -> Result<Self> {
        let read = |name| lookup(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty());
        let is_plain = |url: &Url| {
            matches!(url.scheme(), "http" | "https")
                && !url.authority().contains('@')
                && url.query().is_none()
        };
        let parse = |url: String| url.parse().ok().filter(is_plain).ok_or(ClientError::BadUrl);
        let given_token = [TOKEN_VARIABLE, "LONGHAUL_ADMIN_TOKEN"]
            .into_iter()
            .find_map(|name| Some((name, read(name)?.into())));
        // Without a token there is nothing to say to a daemon that has not used this folder.
        let listen = Some(listen).filter(|listen| given_token.is_some() && listen.port() != 0);
        Ok(Self {
            token_file: dir.admin_token(),
            dir,
            given_url: read("LONGHAUL_URL").map(parse).transpose()?,
            given_token,
            listen,
        })
    }

    /// For a command that an agent runs, which must not come by the admin token unasked.
    pub(crate) fn for_an_agent(self) -> Self {
        let given_token = self.given_token.filter(|(name, _)| *name == TOKEN_VARIABLE);
        Self { token_file: self.dir.client_token(), given_token, ..self }
    }

    /// LONGHAUL_URL names the daemon, so it is somebody else's to start.
    pub(crate) fn is_given(&self) -> bool {
        self.given_url.is_some()
    }

    pub(crate) fn is_this_machine(&self) -> bool {
        self.given_url.as_ref().is_none_or(|url| match url.host() {
            Some(Host::Ipv4(ip)) => ip.is_loopback(),
            Some(Host::Ipv6(ip)) => ip.is_loopback(),
            Some(Host::Domain(name)) => name == "localhost",
            None => false,
        })
    }

    pub(super) fn needs_tls(&self) -> bool {
        !self.is_this_machine() || self.given_url.as_ref().is_some_and(|url| url.scheme() == "https")
    }

    /// The files are read each time, as a daemon that restarts may take another port.
    pub(super) async fn route(&self) -> Result<Route> {
        let url = match &self.given_url {
            Some(url) => url.as_str().trim_end_matches('/').to_owned(),
            None => self.url_of_folder().await?,
        };
        let path = self.token_file.clone();
        let (token_origin, token) = match &self.given_token {
            Some((name, token)) => ((*name).to_owned(), Some(token.clone())),
            None if self.is_this_machine() => (path.display().to_string(), read(path).await?.map(Into::into)),
            None => return Err(ClientError::NoToken(url)),
        };
        let token = token.ok_or_else(|| ClientError::NoToken(url.clone()))?;
        Ok(Route { url, token, token_origin })
    }

    async fn url_of_folder(&self) -> Result<String> {
        // Anyone may take the port of a daemon that has gone, and must not be sent this folder's token.
        let has_gone =
            self.dir.stop_pipe().exists() && matches!(stop_pipe::running(&self.dir).await, Ok(None));
        match (read(self.dir.url()).await?, self.listen) {
            (Some(url), _) if !has_gone => Ok(url),
            (_, Some(listen)) => Ok(format!("http://{listen}")),
            (Some(url), None) => Err(ClientError::Unreachable { url, cause: "it has stopped".to_owned() }),
            (None, None) => Err(ClientError::NoDaemon(self.dir.0.clone())),
        }
    }
}

async fn read(path: PathBuf) -> Result<Option<String>> {
    match tokio::fs::read_to_string(&path).await {
        Ok(text) => Ok(Some(text.trim().to_owned())),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(ClientError::Unreadable { path, error }),
    }
}
