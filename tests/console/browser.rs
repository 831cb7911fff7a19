//! A headless Chromium that can reach only loopback, and is used as a person uses it.

use std::{
    fs,
    os::unix::process::CommandExt,
    path::Path,
    process::{Child, Command},
};

use nix::{
    sys::signal::{Signal, killpg},
    unistd::Pid,
};
use tempfile::TempDir;
use thirtyfour::{
    By, ChromiumLikeCapabilities, DesiredCapabilities, LoggingPrefsLogLevel, WebDriver, WebElement,
};

use crate::support::*;

/// A phone and a laptop.
pub const WIDTHS: [u32; 2] = [390, 1280];

/// What is wrong with the page: it scrolls sideways, a control has no name, or an id is used twice.
const FLAWS: &str = r#"
    const root = document.documentElement;
    const ids = [...document.querySelectorAll("[id]")].map((element) => element.id);
    const isNameless = (control) => !(control.labels?.length || control.ariaLabel || control.matches("a, button") && control.textContent.trim());
    return [
        ...root.scrollWidth > root.clientWidth ? [`${root.scrollWidth} pixels wide`] : [],
        ...[...document.querySelectorAll("a, button, select, textarea, input:not([type=hidden])")].filter(isNameless).map((control) => control.outerHTML),
        ...ids.filter((id, index) => ids.indexOf(id) !== index),
    ];"#;

pub struct Browser {
    driver: WebDriver,
    chromedriver: Child,
    url: String,
    _dir: TempDir,
}

impl Browser {
    pub async fn start(daemon: &Daemon) -> Self {
        let dir = TempDir::new().unwrap();
        let said = dir.path().join("said");
        let mut command = Command::new("chromedriver");
        command.arg("--port=0").env("HOME", dir.path()).env("TMPDIR", dir.path()).process_group(0);
        let chromedriver = command.stdout(fs::File::create(&said).unwrap()).spawn();
        let chromedriver =
            chromedriver.expect("chromedriver starts; `scripts/install-tools chromium` installs it");
        let port: u16 = until("chromedriver is up", async || {
            fs::read_to_string(&said)
                .ok()?
                .split_once("successfully on port ")?
                .1
                .split_once('.')?
                .0
                .parse()
                .ok()
        })
        .await;
        let mut wishes = DesiredCapabilities::chrome();
        let flags = [
            "--headless",
            // Chromium's own sandbox does not start as root.
            "--no-sandbox",
            "--disable-gpu",
            "--disable-dev-shm-usage",
            "--hide-scrollbars",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ];
        for flag in flags {
            wishes.add_arg(flag).unwrap();
        }
        wishes.set_browser_log_level(LoggingPrefsLogLevel::All).unwrap();
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        let driver =
            WebDriver::builder(format!("http://127.0.0.1:{port}"), wishes).client(client).await.unwrap();
        driver.clone().leak().unwrap();
        Self { driver, chromedriver, url: daemon.url.clone(), _dir: dir }
    }

    /// As the admin, by a one-time link.
    pub async fn signed_in(daemon: &Daemon) -> Self {
        let browser = Self::start(daemon).await;
        browser.sign_in(&daemon.api).await;
        browser
    }

    pub async fn sign_in(&self, api: &Api) {
        self.open(text(&api.post("/v1/console-links", json!({})).await.ok()["path"])).await;
        self.shows("h1", "Inbox").await;
    }

    pub async fn resize(&self, width: u32) {
        let screen = json!({"width": width, "height": 844, "deviceScaleFactor": 1, "mobile": false});
        self.driver.cdp().send_raw("Emulation.setDeviceMetricsOverride", screen).await.unwrap();
    }

    /// `light` or `dark`.
    pub async fn prefer(&self, scheme: &str) {
        let media = json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]});
        self.driver.cdp().send_raw("Emulation.setEmulatedMedia", media).await.unwrap();
    }

    pub async fn open(&self, path: &str) {
        self.driver.goto(format!("{}{path}", self.url)).await.unwrap();
    }

    pub async fn path(&self) -> String {
        self.driver.current_url().await.unwrap().path().to_owned()
    }

    pub async fn run(&self, script: &str) -> Value {
        self.driver.execute(script, Vec::new()).await.unwrap().json().clone()
    }

    /// What can be read in each element that matches. None while one page replaces another.
    pub async fn texts(&self, selector: &str) -> Option<Vec<String>> {
        let script = "return [...document.querySelectorAll(arguments[0])].filter((e) => e.checkVisibility()).map((e) => e.innerText)";
        self.driver.execute(script, vec![json!(selector)]).await.ok()?.convert().ok()
    }

    pub async fn shows(&self, selector: &str, wanted: &str) {
        until(&format!("{selector} shows {wanted:?}"), async || {
            self.texts(selector).await?.into_iter().find(|shown| shown.contains(wanted))
        })
        .await;
    }

    async fn find(&self, by: By) -> WebElement {
        let found = until(&format!("{by} is there"), async || {
            for element in self.driver.find_all(by.clone()).await.ok()? {
                if element.is_displayed().await.ok()? {
                    return Some(element);
                }
            }
            None
        })
        .await;
        // At an edge it could be under one of the bars.
        let centre = "arguments[0].scrollIntoView({block: 'center', behavior: 'instant'})";
        self.driver.execute(centre, vec![found.to_json().unwrap()]).await.unwrap();
        found
    }

    pub async fn click(&self, selector: &str) {
        self.find(By::Css(selector)).await.click().await.unwrap();
    }

    /// The first button or link that says this.
    pub async fn press(&self, label: &str) {
        let path = format!("//*[self::button or self::a][normalize-space() = '{label}']");
        self.find(By::XPath(path)).await.click().await.unwrap();
    }

    pub async fn fill(&self, selector: &str, typed: &str) {
        let field = self.find(By::Css(selector)).await;
        field.clear().await.unwrap();
        field.send_keys(typed).await.unwrap();
    }

    /// To whatever has the focus.
    pub async fn keys(&self, typed: &str) {
        self.driver.action_chain().send_keys(typed).perform().await.unwrap();
    }

    /// The page has no flaw, and so far no script has failed and nothing has broken the content security policy.
    pub async fn assert_sound(&self) {
        assert_eq!(self.run(FLAWS).await, json!([]), "on {}", self.path().await);
        let log = self.driver.browser_log().await.unwrap();
        let errors =
            log.iter().filter(|entry| entry.level == "SEVERE" && entry.source.as_deref() != Some("network"));
        assert_eq!(errors.map(|entry| &entry.message).collect::<Vec<_>>(), [""; 0]);
    }

    /// Saves the whole page, if `LONGHAUL_SCREENSHOTS` names a folder.
    pub async fn photograph(&self, name: &str) {
        let Some(folder) = std::env::var_os("LONGHAUL_SCREENSHOTS") else { return };
        let size =
            self.run("return [innerWidth, Math.min(document.documentElement.scrollHeight, 2000)]").await;
        let screen = json!({"width": size[0], "height": size[1], "deviceScaleFactor": 1, "mobile": false});
        self.driver.cdp().send_raw("Emulation.setDeviceMetricsOverride", screen).await.unwrap();
        self.driver.screenshot(&Path::new(&folder).join(format!("{name}.png"))).await.unwrap();
        self.resize(serde_json::from_value(size[0].clone()).unwrap()).await;
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = killpg(Pid::from_raw(self.chromedriver.id().cast_signed()), Signal::SIGKILL);
        let _ = self.chromedriver.wait();
    }
}
