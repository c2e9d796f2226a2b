//! ROS 2 bags in SQLite or MCAP, read from their start, so that one cut short gives all that it still holds.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::{Read, Write};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use mcap::records::Record;
use mcap::sans_io::linear_reader::{LinearReadEvent, LinearReader, LinearReaderOptions};
use rusqlite::{Connection, OpenFlags};

use super::Sink;
use super::messages::Kind;
use crate::frames::recordings::unzipped_name;
use crate::{Error, Result, files};

const MAX_MESSAGE_BYTES: usize = 256 << 20;
const ZSTD: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];

/// Hears a topic's name and kind, and one of its messages.
type Visitor<'a> = &'a mut dyn FnMut(&str, Kind, &[u8]) -> Result<ControlFlow<()>>;

/// Whether it got to the end.
fn scan_mcap(file: &Path, visit: Visitor) -> Result<bool> {
    let mut file = std::io::BufReader::new(File::open(file).map_err(|cause| Error::read(file, cause))?);
    let mut reader =
        LinearReader::new_with_options(LinearReaderOptions::default().with_record_length_limit(MAX_MESSAGE_BYTES));
    let (mut kinds, mut channels) = (HashMap::new(), HashMap::new());
    while let Some(event) = reader.next_event() {
        match event {
            Ok(LinearReadEvent::ReadRequest(wanted)) => {
                let read = file.read(reader.insert(wanted.min(1 << 20))).unwrap_or(0);
                reader.notify_read(read);
            }
            Ok(LinearReadEvent::Record { opcode, data }) => match mcap::parse_record(opcode, data) {
                Ok(Record::Schema { header, .. }) => {
                    kinds.extend(Kind::named(&header.name).map(|kind| (header.id, kind)))
                }
                Ok(Record::Channel(channel)) => {
                    channels.extend(kinds.get(&channel.schema_id).map(|&kind| (channel.id, (channel.topic, kind))))
                }
                Ok(Record::Message { header, data }) => {
                    if let Some((topic, kind)) = channels.get(&header.channel_id)
                        && visit(topic, *kind, &data)?.is_break()
                    {
                        break;
                    }
                }
                Ok(_) => {}
                Err(_) => return Ok(false),
            },
            Err(_) => return Ok(false),
        }
    }
    Ok(true)
}

/// Whether it got to the end.
fn scan_sqlite(file: &Path, visit: Visitor) -> Result<bool> {
    let mut outcome = Ok(());
    let mut scan = || {
        // SQLite would otherwise put files of its own beside the bag. It changes only a copy that has a journal.
        let (path, access) = match journals(file).next() {
            Some(_) => (file.to_string_lossy().into(), OpenFlags::SQLITE_OPEN_READ_WRITE),
            None => {
                let path = crate::http::escape_path(&file.to_string_lossy().replace('\\', "/"));
                // Without an empty host, a share's two slashes would start one.
                let host = if path.starts_with('/') { "//" } else { "" };
                (
                    format!("file:{host}{path}?immutable=1"),
                    OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI,
                )
            }
        };
        let database = Connection::open_with_flags::<String>(path, access)?;
        // This has it read a file that is shorter than its header says.
        database.execute_batch("PRAGMA writable_schema = ON")?;
        let mut topics = HashMap::new();
        for topic in database.prepare("SELECT id, name, type FROM topics")?.query_map([], |row| row.try_into())? {
            let (id, name, kind): (i64, String, String) = topic?;
            topics.extend(Kind::named(&kind).map(|kind| (id, (name, kind))));
        }
        let mut query = database.prepare("SELECT topic_id, data FROM messages NOT INDEXED")?;
        let mut rows = query.query([])?;
        while let Some(row) = rows.next()? {
            let Some((topic, kind)) = topics.get(&row.get::<_, i64>(0)?) else { continue };
            match visit(topic, *kind, row.get_ref(1)?.as_blob().unwrap_or_default()) {
                Ok(ControlFlow::Continue(())) => continue,
                ended => outcome = ended.map(drop),
            }
            break;
        }
        Ok::<_, rusqlite::Error>(())
    };
    let is_whole = scan().is_ok();
    outcome.map(|()| is_whole)
}

/// What a recorder that lost power leaves beside a database, with its last messages.
fn journals(file: &Path) -> impl Iterator<Item = PathBuf> {
    ["-wal", "-journal"]
        .into_iter()
        .map(|ending| file.with_file_name(files::name(file) + ending))
        .filter(|journal| journal.exists())
}

/// The file itself, or a copy in `scratch` if it has to be inflated or mended.
fn readable(file: &Path, scratch: &Path) -> Result<PathBuf> {
    let (copy, source) =
        (scratch.join(files::name(&unzipped_name(file))), File::open(file).map_err(|cause| Error::read(file, cause))?);
    let failed = |cause| {
        let problem = format!(
            "needs a temporary copy, which could not be written in {} ({cause}); make room, or set TMPDIR",
            std::env::temp_dir().display()
        );
        Error::input(file.display(), problem)
    };
    if unzipped_name(file) != file {
        let mut source = zstd::Decoder::new(source).map_err(|cause| Error::read(file, cause))?;
        let (mut inflated, mut block) = (File::create(&copy).map_err(failed)?, vec![0; 1 << 17]);
        // One that is cut short is read as far as it goes.
        while let Ok(length @ 1..) = source.read(&mut block) {
            inflated.write_all(&block[..length]).map_err(failed)?;
        }
    } else if journals(file).next().is_some() {
        for part in journals(file).chain([file.into()]) {
            std::io::copy(
                &mut File::open(&part).map_err(failed)?,
                &mut File::create(scratch.join(files::name(&part))).map_err(failed)?,
            )
            .map_err(failed)?;
        }
    } else {
        return Ok(file.into());
    }
    Ok(copy)
}

fn scan(file: &Path, visit: Visitor) -> Result<bool> {
    if files::has_extension(file, &["mcap"]) { scan_mcap(file, visit) } else { scan_sqlite(file, visit) }
}

pub(super) fn read(bag: &Path, parts: &[PathBuf], wanted: Option<&str>, sink: Sink) -> Result<Vec<String>> {
    let scratch = tempfile::tempdir().map_err(|cause| Error::write(&std::env::temp_dir(), cause))?;
    let parts: Vec<PathBuf> = parts.iter().map(|part| readable(part, scratch.path())).collect::<Result<_>>()?;
    let is_wanted = |topic: &str, kind| {
        wanted.map_or(kind == Kind::Inference, |wanted| wanted.trim_start_matches('/') == topic.trim_start_matches('/'))
    };
    let mut topics = BTreeSet::new();
    for part in &parts {
        scan(part, &mut |topic, kind, _| {
            topics.insert((kind, topic.to_owned()));
            Ok(if is_wanted(topic, kind) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
    }
    let names = Vec::from_iter(topics.iter().map(|(_, topic)| topic.as_str()));
    let chosen = match (topics.iter().find(|(kind, topic)| is_wanted(topic, *kind)), &names[..]) {
        (Some((_, topic)), _) => topic.as_str(),
        (None, [only]) if wanted.is_none() => only,
        (None, []) => {
            return Err(Error::input(
                bag.display(),
                "holds no pictures, or is not a ROS 2 bag; record /inference_pkg/rl_results or a camera's topic",
            ));
        }
        (None, _) => {
            return Err(Error::input(
                bag.display(),
                format!("has pictures on {}; choose one with --topic", names.join(" and ")),
            ));
        }
    };

    let mut notes = vec![format!("The frames are from {chosen}.")];
    for part in &parts {
        let is_whole = scan(part, &mut |topic, kind, bytes| {
            if topic == chosen {
                let inflated = bytes.starts_with(&ZSTD).then(|| {
                    let mut inflated = Vec::new();
                    zstd::Decoder::new(bytes)
                        .and_then(|stream| stream.take(MAX_MESSAGE_BYTES as u64).read_to_end(&mut inflated))
                        .map(|_| inflated)
                });
                sink(kind.shot(inflated.and_then(Result::ok).as_deref().unwrap_or(bytes)))?;
            }
            Ok(ControlFlow::Continue(()))
        })?;
        notes
            .extend((!is_whole).then(|| {
                format!("{} is cut short or damaged. All that came before that was read.", files::name(part))
            }));
    }
    Ok(notes)
}
