//! Where a provider's API is, from the forms in which people write its URL.

use serde::Deserialize;
use url::Url;

use super::Provider;

const OLLAMA_PORT: u16 = 11434;

/// An HTTP URL with no place for a secret, so that it is safe to print.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct BaseUrl(Url);

impl TryFrom<String> for BaseUrl {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let url = Url::parse(&text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or("must be a URL that starts with http:// or https://")?;
        let has_login = !url.username().is_empty() || url.password().is_some();
        if has_login || url.query().is_some() || url.fragment().is_some() {
            return Err("must be a URL with no login, query or fragment; a key goes in the environment");
        }
        Ok(Self(url))
    }
}

impl BaseUrl {
    /// Reads `OLLAMA_HOST`, which may leave out the scheme, and then also the host or the port.
    pub(super) fn from_ollama_host(text: String) -> Result<Self, &'static str> {
        if text.contains("://") {
            return text.try_into();
        }
        let (address, path) = text.split_once('/').unwrap_or((&text, ""));
        let port = address.rsplit_once(':').filter(|(_, port)| !port.ends_with(']'));
        let address = match port {
            Some(("", port)) => format!("127.0.0.1:{port}"),
            Some(_) => address.to_owned(),
            None => format!("{address}:{OLLAMA_PORT}"),
        };
        format!("http://{address}/{path}").try_into()
    }

    /// The URL to which rig appends `provider`'s own paths.
    pub(super) fn root(&self, provider: Provider) -> String {
        let url = self.0.as_str().trim_end_matches('/');
        let without = |suffixes: &[&str]| suffixes.iter().find_map(|suffix| url.strip_suffix(suffix));
        let root = match provider {
            Provider::Openai | Provider::OpenaiResponses | Provider::Deepseek | Provider::Qwen => {
                if self.0.path() == "/" {
                    return format!("{url}/v1");
                }
                without(&["/chat/completions", "/responses"])
            }
            Provider::Anthropic => without(&["/v1/messages", "/v1"]),
            Provider::Gemini => without(&["/v1beta", "/v1"]),
            Provider::Ollama => without(&["/api/chat", "/api", "/v1"]),
            Provider::Scripted => None,
        };
        // A suffix can also match a host's name, as in `http://api`.
        root.filter(|_| self.0.path() != "/").unwrap_or(url).to_owned()
    }
}
