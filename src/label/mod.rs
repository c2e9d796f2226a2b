//! Serves the page for labelling, to this machine's own browser alone.
//!
//! Another web page can't guess the token in the address, and is also turned away by its Host or Origin.

mod changes;

use std::collections::HashMap;
use std::io::{Cursor, Read};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use ring::rand::{SecureRandom, SystemRandom};
use serde_json::json;
use tiny_http::{Header, Method, Request, Response, Server};

use crate::frames::sheet::Sheet;
use crate::frames::{Labels, is_image, picture, quoted};
use crate::output::verdict::FEW_FRAMES;
use crate::policy::Axis;
use crate::{Error, Result, files};

/// So that a slow save does not hold up the pictures.
const THREADS: usize = 4;
const MAX_REQUEST_BYTES: u64 = 4 * files::MB;
const POLICY: &str = "default-src 'none'; img-src 'self' data:; script-src 'self'; connect-src 'self'; \
                      style-src 'unsafe-inline'; frame-ancestors 'none'";

pub(crate) struct Desk {
    server: Server,
    port: u16,
    token: String,
    table: PathBuf,
    /// The listed frames' files, by a hash of their names.
    pictures: Mutex<HashMap<String, PathBuf>>,
    saving: Mutex<()>,
}

type Answer = Response<Cursor<Vec<u8>>>;

fn answer(status: u16, kind: &str, body: impl Into<Vec<u8>>) -> Answer {
    let headers = [
        ("Content-Type", kind),
        ("Content-Security-Policy", POLICY),
        ("Cross-Origin-Resource-Policy", "same-origin"),
        ("X-Content-Type-Options", "nosniff"),
        ("Referrer-Policy", "same-origin"),
        ("Cache-Control", if kind.starts_with("image") { "private, max-age=600" } else { "no-store" }),
    ];
    let headers = headers.into_iter().filter_map(|(name, value)| Header::from_bytes(name, value).ok());
    headers.fold(Response::from_data(body).with_status_code(status), Response::with_header)
}

fn refusal(status: u16, reason: impl ToString) -> Answer {
    answer(status, "text/plain; charset=utf-8", reason.to_string())
}

impl Desk {
    /// A folder with no CSV gets one that lists its frames.
    pub(crate) fn open(place: &Path, port: u16) -> Result<Self> {
        let table = Sheet::path_for(place)?;
        if Sheet::adopt(place)?.samples.is_empty() {
            // This says what the place holds instead.
            Labels::read(place)?;
        }
        let unavailable = |cause: &dyn std::fmt::Display| {
            Error::input(format!("port {port}"), format!("can't be used ({cause}); choose another with --port"))
        };
        let (server, mut secret) = (Server::http(("127.0.0.1", port)).map_err(|cause| unavailable(&cause))?, [0; 16]);
        SystemRandom::new().fill(&mut secret).map_err(|cause| unavailable(&cause))?;
        let (port, token) = (
            server.server_addr().to_ip().map_or(port, |address| address.port()),
            format!("{:032x}", u128::from_le_bytes(secret)),
        );
        Ok(Self { server, port, token, table, pictures: Mutex::default(), saving: Mutex::default() })
    }

    pub(crate) fn address(&self) -> String {
        format!("http://127.0.0.1:{}/{}/", self.port, self.token)
    }

    pub(crate) fn table(&self) -> &Path {
        &self.table
    }

    /// Until the process ends.
    pub(crate) fn serve(&self) {
        let work = || {
            for mut request in self.server.incoming_requests() {
                let answer = self.answer(&mut request).unwrap_or_else(|error| refusal(500, error));
                // The tab may have been closed.
                let _ = request.respond(answer);
            }
        };
        std::thread::scope(|scope| (0..THREADS).for_each(|_| drop(scope.spawn(work))));
    }

    /// What is asked for under the token, if it is our own page that asks.
    fn admit(&self, request: &Request) -> Option<String> {
        let header =
            |name| request.headers().iter().find(|header| header.field.equiv(name)).map(|header| header.value.as_str());
        let host = header("Host")
            .filter(|host| ["127.0.0.1", "localhost"].iter().any(|name| *host == format!("{name}:{}", self.port)))?;
        let is_ours =
            header("Origin").map_or(*request.method() == Method::Get, |origin| origin == format!("http://{host}"));
        let (token, path) = request.url().strip_prefix('/')?.split_once('/')?;
        // Hashes are compared, so that the time taken says nothing of the token.
        let hash = |text: &str| ring::digest::digest(&ring::digest::SHA256, text.as_bytes());
        (is_ours && hash(token).as_ref() == hash(&self.token).as_ref()).then(|| path.into())
    }

    fn answer(&self, request: &mut Request) -> Result<Answer> {
        let Some(path) = self.admit(request) else {
            return Ok(refusal(403, "Open the address that drceval label printed."));
        };
        Ok(match (request.method(), path.as_str()) {
            (Method::Get, "") => answer(200, "text/html; charset=utf-8", include_str!("page.html")),
            (Method::Get, "page.js") => answer(200, "text/javascript; charset=utf-8", include_str!("page.js")),
            (Method::Get, "frames") => answer(200, "application/json", self.list()?),
            (Method::Get, "stamp") => answer(200, "text/plain; charset=utf-8", self.stamp()),
            (Method::Post, "labels") => {
                let Ok(changes) = serde_json::from_reader::<_, Vec<_>>(std::io::BufReader::new(
                    request.as_reader().take(MAX_REQUEST_BYTES),
                )) else {
                    return Ok(refusal(400, "That is not a list of changes."));
                };
                let _turn = self.saving.lock().expect("no holder panics");
                answer(
                    200,
                    "application/json",
                    json!({ "conflicts": changes::save(&self.table, &changes)? }).to_string(),
                )
            }
            (Method::Get, path) => {
                let file = path
                    .strip_prefix("picture/")
                    .and_then(|key| self.pictures.lock().expect("no holder panics").get(key).cloned());
                let bytes = file.and_then(|file| picture::read_file(&file).ok());
                match bytes.and_then(|bytes| Some((image::guess_format(&bytes).ok()?.to_mime_type(), bytes))) {
                    Some((kind, bytes)) => answer(200, kind, bytes),
                    None => refusal(404, "There is no such frame."),
                }
            }
            _ => refusal(405, "That can't be done here."),
        })
    }

    /// Changes whenever the file does, and is cheap enough for the page to keep asking.
    fn stamp(&self) -> String {
        files::hash(&self.table).map_or(String::new(), |hash| format!("{hash:x}"))
    }

    fn list(&self) -> Result<String> {
        let (stamp, next) =
            (self.stamp(), format!("drceval score --model RUN_FOLDER --labels {}", quoted(&self.table)));
        let (sheet, mut pictures, mut frames) = (changes::open(&self.table)?, HashMap::new(), Vec::new());
        for sample in &sheet.samples {
            let key = format!("{:016x}", files::digest(&sample.image));
            if let Some(file) = Sheet::file_of(sample).filter(|file| is_image(file))
                && pictures.insert(key.clone(), file.to_owned()).is_none()
            {
                frames.push(json!({ "image": sample.image, "key": key, "label": sample.steer.map(|level| Axis::Steer.name(level)) }));
            }
        }
        *self.pictures.lock().expect("no holder panics") = pictures;
        Ok(json!({ "frames": frames, "enough": FEW_FRAMES, "stamp": stamp, "next": next }).to_string())
    }
}
