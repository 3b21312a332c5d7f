//! A running `stepwell ui`, and a headless Chromium to look at it with. Every call blocks.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use fantoccini::actions::{InputSource, KeyAction, KeyActions};
use fantoccini::{Client, ClientBuilder, Locator};
use hyper_util::client::legacy::connect::HttpConnector;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::world::actor::Actor;

struct Server(Child);

impl Server {
    /// Returns once it has printed `lead`, with the rest of that line.
    fn start(command: &mut Command, lead: &str) -> (Self, String) {
        let child = command.stdout(Stdio::piped()).spawn();
        let mut server = Self(child.unwrap_or_else(|error| panic!("{command:?}: {error}; run make test")));
        let mut lines = BufReader::new(server.0.stdout.take().unwrap()).lines().map(Result::unwrap);
        let rest = lines.find_map(|line| Some(line.split_once(lead)?.1.to_owned())).expect("it ended at once");
        std::thread::spawn(move || lines.count());
        (server, rest)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

pub struct Dashboard {
    pub origin: String,
    pub token: String,
    _server: Server,
}

impl Dashboard {
    pub fn start(actor: &Actor, args: &[&str]) -> Self {
        let (server, rest) = Server::start(actor.command("stepwell").args(["ui", "--port", "0"]).args(args), "http://");
        let (host, token) = rest.split_once("/?token=").unwrap();
        Self { origin: format!("http://{host}"), token: token.into(), _server: server }
    }

    pub fn link(&self) -> String {
        format!("{}/?token={}", self.origin, self.token)
    }
}

pub struct Browser {
    client: Client,
    runtime: Runtime,
    _driver: Server,
}

impl Browser {
    pub fn start() -> Self {
        let (driver, port) = Server::start(Command::new("chromedriver").arg("--port=0"), "successfully on port ");
        let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                     --disable-component-update --disable-sync --window-size=1400,1000 --force-prefers-reduced-motion";
        let mut flags: Vec<_> = flags.split(' ').collect();
        flags.push("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1");
        flags.extend(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let mut builder = ClientBuilder::new(HttpConnector::new());
        builder.capabilities([("goog:chromeOptions".into(), json!({"args": flags}))].into_iter().collect());
        let address = format!("http://127.0.0.1:{}", port.trim_end_matches('.'));
        Self { client: runtime.block_on(builder.connect(&address)).unwrap(), runtime, _driver: driver }
    }

    pub fn open(&self, url: &str) {
        self.runtime.block_on(self.client.goto(url)).unwrap();
    }

    pub fn back(&self) {
        self.runtime.block_on(self.client.back()).unwrap();
    }

    pub fn evaluate(&self, expression: &str) -> Value {
        self.runtime.block_on(self.client.execute(&format!("return {expression}"), Vec::new())).unwrap()
    }

    /// The text of every element that matches.
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let all = format!("[...document.querySelectorAll({})].map(it => it.textContent)", json!(selector));
        serde_json::from_value(self.evaluate(&all)).unwrap()
    }

    /// Waits, without reloading, until one element that matches holds all these texts.
    #[track_caller]
    pub fn sees(&self, selector: &str, parts: &[&str]) {
        let deadline = Instant::now() + Duration::from_secs(120);
        while !self.texts(selector).iter().any(|text| parts.iter().all(|part| text.contains(part))) {
            assert!(Instant::now() < deadline, "no {selector} says {parts:?} in: {:?}", self.texts("body"));
            std::thread::sleep(Duration::from_millis(200));
        }
    }

    #[track_caller]
    pub fn click(&self, selector: &str) {
        self.sees(selector, &[]);
        // A live update may replace or move the element between finding and clicking it. A click that misses does nothing.
        let guard = format!(
            "(window.missed = true, addEventListener('click', (event) => {{
               window.missed = !event.target.closest({});
               if (window.missed) event.preventDefault(), event.stopPropagation();
             }}, {{capture: true, once: true}}))",
            json!(selector)
        );
        let hits = || {
            self.evaluate(&guard);
            match self.runtime.block_on(async { self.client.find(Locator::Css(selector)).await?.click().await }) {
                Err(error) if error.is_stale_element_reference() => false,
                clicked => clicked.map(|()| self.evaluate("window.missed") != true).unwrap(),
            }
        };
        assert!((0..5).any(|_| hits()), "{selector} moves without end");
    }

    /// Presses keys wherever the focus is. A newline is Enter.
    pub fn press(&self, keys: &str) {
        let keys = keys.chars().map(|key| if key == '\n' { fantoccini::key::Key::Enter.into() } else { key });
        let press = |all: KeyActions, value| all.then(KeyAction::Down { value }).then(KeyAction::Up { value });
        self.runtime.block_on(self.client.perform_actions(keys.fold(KeyActions::new("keys".into()), press))).unwrap();
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        self.runtime.block_on(self.client.clone().close()).ok();
    }
}
