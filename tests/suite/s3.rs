//! S3, against a real MinIO on loopback. Every command is given its endpoint and keys.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use crate::common::*;

const KEY: &str = "test-access-key";
const SECRET: &str = "test-secret-key";

struct Minio {
    data: tempfile::TempDir,
    port: u16,
    server: Option<Running>,
}

/// Whether a request succeeded. curl signs it, so that the server is set up by another client than ours.
fn request(port: u16, method: &str, path: &str, body: &[u8]) -> bool {
    let mut curl = Command::new("curl");
    curl.args([
        "--silent",
        "--fail",
        "--noproxy",
        "*",
        "--aws-sigv4",
        "aws:amz:us-east-1:s3",
        "--user",
        &format!("{KEY}:{SECRET}"),
    ]);
    curl.args(["-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD", "-X", method, "--data-binary", "@-"]);
    curl.arg(format!("http://127.0.0.1:{port}/{}", path.replace(' ', "%20")));
    let mut curl = curl.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    curl.stdin.take().unwrap().write_all(body).unwrap();
    curl.wait().unwrap().success()
}

impl Minio {
    fn new(desk: &Desk) -> Self {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mut minio = Self { data: tempfile::tempdir().unwrap(), port, server: None };
        minio.start(desk);
        assert!(request(port, "PUT", "bucket", b""));
        minio
    }

    fn start(&mut self, desk: &Desk) {
        let mut server = Command::new(std::env::var_os("MINIO").expect("MINIO names the server's binary"));
        server
            .args(["server", "--address", &format!("127.0.0.1:{}", self.port)])
            .arg(self.data.path())
            .env_clear()
            .env("HOME", desk.path("home"));
        server.envs([
            ("MINIO_ROOT_USER", KEY),
            ("MINIO_ROOT_PASSWORD", SECRET),
            ("MINIO_UPDATE", "off"),
            ("MINIO_BROWSER", "off"),
        ]);
        self.server = Some(Running(server.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()));
        desk.wait(|| request(self.port, "GET", "", b""));
    }

    fn put(&self, key: &str, bytes: impl Into<Vec<u8>>) {
        assert!(request(self.port, "PUT", &format!("bucket/{key}"), &bytes.into()), "{key}");
    }

    fn delete(&self, key: &str) {
        assert!(request(self.port, "DELETE", &format!("bucket/{key}"), b""), "{key}");
    }

    /// One save, in the trainer's own order, keeping four checkpoints.
    fn save(&self, step: u64, model: &[u8]) {
        let parts = |step: u64| {
            ["index", "meta", "data-00000-of-00001"].map(|part| format!("run/model/{step}_Step-{step}00.ckpt.{part}"))
        };
        self.put("run/model/.lock", "");
        parts(step).iter().for_each(|key| self.put(key, "weights"));
        self.put("run/model/.coach_checkpoint", format!("{step}_Step-{step}00.ckpt"));
        self.put(&format!("run/model/model_{step}.pb"), model);
        if let Some(old) = step.checked_sub(4) {
            parts(old).iter().chain([&format!("run/model/model_{old}.pb")]).for_each(|key| self.delete(key));
        }
        self.delete("run/model/.lock");
    }
}

/// Relays connections to MinIO, and shows each request to `see` first. Returns its URL.
fn relay(port: u16, see: impl Fn(&str) + Send + Sync + 'static) -> String {
    let (listener, see) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(see));
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let Ok(mut server) = TcpStream::connect(("127.0.0.1", port)) else { continue };
            let (mut from_server, mut to_client, see) =
                (server.try_clone().unwrap(), client.try_clone().unwrap(), see.clone());
            std::thread::spawn(move || {
                (std::io::copy(&mut from_server, &mut to_client), to_client.shutdown(Shutdown::Both))
            });
            std::thread::spawn(move || {
                let mut buffer = [0; 16_384];
                while let Ok(length @ 1..) = client.read(&mut buffer) {
                    see(&String::from_utf8_lossy(&buffer[..length]));
                    let _ = server.write_all(&buffer[..length]);
                }
            });
        }
    });
    url
}

/// A real frozen graph, with one weight changed so that each `variant` is another file.
fn frozen(variant: u8) -> Vec<u8> {
    let mut bytes = std::fs::read(testdata("kinds/keras3-discrete/model_1.pb")).unwrap();
    bytes[80_000..80_004].fill(variant);
    bytes
}

fn metadata() -> Vec<u8> {
    std::fs::read(testdata("kinds/keras3-discrete/model_metadata.json")).unwrap()
}

#[test]
#[ignore = "needs MinIO"]
fn watch_follows_a_trainer_through_an_outage_and_a_wipe() {
    let mut desk = Desk::new();
    let mut minio = Minio::new(&desk);
    let requests = Arc::new(Mutex::new(String::new()));
    let (log, port) = (requests.clone(), minio.port);
    let endpoint = relay(port, move |seen| {
        log.lock().unwrap().push_str(seen);
        // This one vanishes between being listed and being read.
        if seen.starts_with("GET /bucket/run/model/model_3.pb") {
            assert!(request(port, "DELETE", "bucket/run/model/model_3.pb", b""));
        }
    });
    desk.variables = vec![
        ("DR_LOCAL_S3_BUCKET", "bucket".into()),
        ("DR_LOCAL_S3_MODEL_PREFIX", "run".into()),
        ("DR_LOCAL_S3_ENDPOINT_URL", endpoint),
        ("DR_LOCAL_S3_AUTH_MODE", "profile".into()),
        ("DR_LOCAL_S3_PROFILE", "minio".into()),
    ];
    desk.write(
        "home/.aws/credentials",
        format!("[minio]\naws_access_key_id = {KEY}\naws_secret_access_key = {SECRET}\n"),
    );
    // These sort first, so the checkpoints are on the listing's second page.
    minio.put("run/0/training-simtrace/[0-1009]-iteration.csv", "");
    minio.put("run-2/model/model_99.pb", frozen(0));

    let watch = desk.start("watch --labels LABELS --out out --interval 0.05");
    desk.wait(|| desk.read("stderr").contains("Waiting"));
    minio.put("run/model/model_metadata.json", metadata());
    minio.put("run/model/.ready", "");
    for step in 0..8 {
        minio.save(step, &frozen(step as u8));
        // Which of the two is said depends on whether the copier or the scorer asks for it.
        let is_named =
            |said: &str| said.contains("before any copy was made: 3.") || said.contains("model_3.pb was deleted");
        desk.wait(|| desk.steps("out").contains(&step) || step == 3 && is_named(&desk.read("stderr")));
        if step == 5 {
            minio.server = None;
            desk.wait(|| desk.read("stderr").contains("no answer from"));
            minio.start(&desk);
        }
    }
    assert_eq!(desk.steps("out"), [0, 1, 2, 4, 5, 6, 7]);
    let seen = requests.lock().unwrap().clone();
    desk.steps("out").iter().for_each(|step| {
        assert_eq!(seen.matches(&format!("GET /bucket/run/model/model_{step}.pb")).count(), 1, "{step}")
    });
    assert_has(&seen, &["continuation-token"]);

    (4..8).for_each(|step| minio.delete(&format!("run/model/model_{step}.pb")));
    minio.save(0, &frozen(50));
    minio.put("run/model/.finished", "");
    assert_eq!(desk.status_of(watch), Some(0), "{}", desk.read("stderr"));
    assert_eq!((desk.steps("out"), desk.steps("out/earlier/1").len()), (vec![0], 7));
    assert_eq!(std::fs::read(desk.path("out/best/model_0.pb")).unwrap(), frozen(50));

    desk.remove("home");
    for file in walkdir::WalkDir::new(desk.path("")).into_iter().flatten().filter(|entry| entry.file_type().is_file()) {
        let text = String::from_utf8_lossy(&std::fs::read(file.path()).unwrap()).into_owned();
        assert!(!text.contains(KEY) && !text.contains(SECRET), "{}", file.path().display());
    }
}

#[test]
#[ignore = "needs MinIO"]
fn score_takes_keys_from_variables_or_a_profile_and_never_prints_them() {
    let mut desk = Desk::new();
    let minio = Minio::new(&desk);
    let endpoint = format!("http://127.0.0.1:{}", minio.port);
    minio.put("my run/model_metadata.json", metadata());
    minio.put("my run/model/model_1.pb", std::fs::read(testdata("kinds/keras3-discrete/model_1.pb")).unwrap());
    minio.put("my run/model/model_2.pb", frozen(1));
    desk.ok("package --model testdata/kinds/keras3-discrete/model_1.pb --out car.tar.gz");
    minio.put("car.tar.gz", std::fs::read(desk.path("car.tar.gz")).unwrap());
    let keys = |secret: &str| {
        vec![
            ("AWS_ACCESS_KEY_ID", KEY.into()),
            ("AWS_SECRET_ACCESS_KEY", secret.into()),
            ("AWS_ENDPOINT_URL", endpoint.clone()),
        ]
    };

    desk.variables = keys(SECRET);
    desk.ok("score --model s3://bucket --labels LABELS");
    assert_eq!(desk.steps("drceval-results/my run"), [1, 2]);
    desk.ok("score --model s3://bucket/car.tar.gz --labels LABELS --out car");
    assert_close(
        &desk.csv("car/predictions.csv").series("out"),
        &numbers(&json(testdata("reference/kinds.json"))["keras3-discrete"]),
        1e-4,
        "car",
    );
    desk.fails("inspect s3://absent/run", &["NoSuchBucket"]);
    desk.fails("inspect s3://bucket/absent", &["no checkpoints"]);

    desk.variables = keys("wrong-secret");
    let refused = desk.fails("inspect s3://bucket", &["SignatureDoesNotMatch"]).stderr;
    assert!(!refused.contains(KEY) && !refused.contains("wrong-secret"));
    desk.write(
        "home/.aws/credentials",
        format!("[mine]\naws_access_key_id = {KEY}\naws_secret_access_key = {SECRET}\n"),
    );
    assert_has(&desk.ok(&format!("inspect s3://bucket --profile mine --endpoint {endpoint}")).stdout, &["model_2.pb"]);

    // Both services are this test's own stand-ins.
    let keys = format!(
        r#"{{"Version": 1, "Code": "Success", "AccessKeyId": "{KEY}", "SecretAccessKey": "{SECRET}", "Token": "", "Expiration": "2999-01-01T00:00:00Z"}}"#
    );
    desk.write("keys.json", &keys);
    desk.write(
        "home/.aws/config",
        format!("[profile helper]\ncredential_process = /bin/cat keys.json\nendpoint_url = {endpoint}\n"),
    );
    desk.variables = vec![("AWS_PROFILE", "helper".into())];
    desk.ok("inspect s3://bucket");
    let service =
        serve(move |head| reply("200 OK", "", if head[0].contains("/role") { keys.as_bytes() } else { b"role" }));
    desk.variables = vec![("AWS_CONTAINER_CREDENTIALS_FULL_URI", format!("{service}/role"))];
    desk.ok(&format!("inspect s3://bucket --endpoint {endpoint}"));
    desk.variables =
        vec![("AWS_EC2_METADATA_SERVICE_ENDPOINT", service), ("AWS_EC2_METADATA_DISABLED", "false".into())];
    desk.ok(&format!("inspect s3://bucket --endpoint {endpoint} --instance-role"));
}

#[test]
fn missing_keys_do_not_send_it_to_the_metadata_service() {
    // Both the endpoint and the metadata service are this listener, which nothing may reach.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let (mut desk, address) = (Desk::new(), listener.local_addr().unwrap());
    desk.variables = vec![
        ("AWS_EC2_METADATA_SERVICE_ENDPOINT", format!("http://{address}")),
        ("AWS_EC2_METADATA_DISABLED", "false".into()),
    ];
    desk.fails(&format!("inspect s3://bucket/run --endpoint http://{address}"), &["no usable credentials"]);
    let refused =
        desk.fails(&format!("inspect s3://bucket/run --endpoint http://me:{SECRET}@{address}"), &["no keys in it"]);
    assert!(!refused.stderr.contains(SECRET) && listener.accept().is_err());
}

fn refusal(status: &str, code: &str, headers: &str) -> Vec<u8> {
    reply(status, headers, format!("<Error><Code>{code}</Code><Message>{SECRET}</Message></Error>").as_bytes())
}

/// A desk for a stand-in that holds one run. `interfere` may answer a request first.
fn stand_in(interfere: impl Fn(&[String]) -> Option<Vec<u8>> + Send + 'static) -> Desk {
    let address = serve(move |head| {
        let object = |name| format!("<Contents><Key>run/{name}</Key><Size>9</Size></Contents>");
        let listing =
            format!("<ListBucketResult>{}{}</ListBucketResult>", object("model_1.pb"), object("model_metadata.json"));
        interfere(head).unwrap_or_else(|| match () {
            () if head[0].contains("list-type") => reply("200 OK", "", listing.as_bytes()),
            () if head[0].contains("model_1.pb") => reply("200 OK", "", &frozen(0)),
            () => reply("200 OK", "", &metadata()),
        })
    });
    let mut desk = Desk::new();
    desk.variables = vec![
        ("AWS_ACCESS_KEY_ID", KEY.into()),
        ("AWS_SECRET_ACCESS_KEY", SECRET.into()),
        ("AWS_ENDPOINT_URL", address),
    ];
    desk
}

#[test]
fn a_download_that_breaks_off_goes_on_from_there_in_the_buckets_own_region() {
    let desk = stand_in(|head| {
        if !head.join("").contains("/eu-west-2/s3/") {
            return Some(refusal("301 Moved", "PermanentRedirect", "x-amz-bucket-region: eu-west-2\r\n"));
        }
        let from = head.iter().find_map(|line| line.strip_prefix("range: bytes=")?.trim_end_matches('-').parse().ok());
        let mut answer = reply(
            if from.is_some() { "206 Partial" } else { "200 OK" },
            "ETag: \"1\"\r\n",
            &frozen(0)[from.unwrap_or(0)..],
        );
        answer.truncate(20_000);
        head[0].contains("model_1.pb").then_some(answer)
    });
    desk.write("run/model_1.pb", frozen(0));
    desk.write("run/model_metadata.json", metadata());
    desk.ok("score --model s3://bucket/run --labels LABELS --out remote");
    desk.ok("score --model run --labels LABELS --out local");
    assert_eq!(desk.read("remote/scores.csv"), desk.read("local/scores.csv"));
}

#[cfg(unix)]
#[test]
fn keys_and_the_endpoint_are_found_as_the_aws_cli_finds_them() {
    let mut desk = stand_in(|head| {
        let (head, token) = (head.join("\n"), "x-amz-security-token");
        let role = "<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>ROLEROLEROLEROLE</AccessKeyId>\
                    <SecretAccessKey>s</SecretAccessKey><SessionToken>role</SessionToken>\
                    <Expiration>2099-01-01T00:00:00Z</Expiration></Credentials></AssumeRoleResult></AssumeRoleResponse>";
        let is_right =
            head.contains(&if head.contains(token) { "Credential=ROLE".into() } else { format!("Credential={KEY}/") });
        match head.contains("/sts/aws4_request") {
            true => Some(reply("200 OK", "", role.as_bytes())),
            false => (!is_right).then(|| refusal("403 Forbidden", "AccessDenied", "")),
        }
    });
    let (address, wrong) = (desk.variables[2].1.clone(), serve(|_| refusal("404 Not Found", "NoSuchBucket", "")));
    let empty = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_PROFILE", "AWS_REGION"];
    desk.variables = Vec::from_iter(empty.map(|name| (name, String::new())));
    desk.variables.extend([("HTTPS_PROXY", wrong.clone()), ("AWS_ENDPOINT_URL_STS", address.clone())]);
    desk.write("my keys.json", format!(r#"{{"Version": 1, "AccessKeyId": "{KEY}", "SecretAccessKey": "s"}}"#));
    let process = r#"credential_process = /bin/sh -c '/bin/cat "my keys.json"'"#;
    let services =
        format!("endpoint_url = {wrong}\nservices = local\n[services local]\ns3 =\n  endpoint_url = {address}\n");
    let role = "role_arn = arn:aws:iam::123456789012:role/racer\nsource_profile = base";
    for (credentials, profile) in [
        (format!("[default]\naws_access_key_id = {KEY}\naws_secret_access_key = s\naws_session_token =\n"), ""),
        (format!("[default]\n{process}\n"), ""),
        (String::new(), process),
        ("[base]\naws_access_key_id: other\naws_secret_access_key: s=\n".into(), role),
    ] {
        desk.write("home/.aws/credentials", credentials);
        desk.write("home/.aws/config", format!("[default]\n{profile}\n{services}"));
        desk.ok("inspect s3://bucket/run");
    }
    desk.write("home/.aws/config", format!("[default]\ncredential_process = /no/helper\n{services}"));
    desk.fails("inspect s3://bucket/run", &["can't start `/no/helper`"]);
    desk.write("home/.aws/config", "[default]\nservices = misspelt\n");
    desk.fails("inspect s3://bucket/run", &["services = misspelt"]);
}

#[test]
fn keys_that_are_refused_are_read_again() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("credentials");
    let keys = |id: &str| format!("[default]\naws_access_key_id = {id}\naws_secret_access_key = s\n");
    std::fs::write(&file, keys("stale")).unwrap();
    let name = file.display().to_string();
    let mut desk = stand_in(move |head| {
        std::fs::write(&file, keys("renewed")).unwrap();
        head.concat().contains("Credential=stale/").then(|| refusal("400 Bad", "ExpiredToken", ""))
    });
    desk.variables.splice(..2, [("AWS_SHARED_CREDENTIALS_FILE", name)]);
    desk.ok("inspect s3://bucket/run");
}

#[test]
fn each_refusal_gets_its_own_advice() {
    for (request, status, code, advice) in [
        ("GET", "400 Bad", "ExpiredToken", "sign in again"),
        ("GET", "403 Forbidden", "RequestTimeTooSkewed", "clock"),
        ("model_metadata.json", "403 Forbidden", "AccessDenied", "--metadata"),
    ] {
        let desk = stand_in(move |head| head[0].contains(request).then(|| refusal(status, code, "")));
        assert!(!desk.fails("inspect s3://bucket/run", &[code, advice]).stderr.contains(SECRET));
    }
}

#[test]
#[ignore = "needs MinIO"]
fn the_pick_of_a_run_in_a_bucket_can_always_be_exported() {
    let mut desk = Desk::driving();
    let minio = Minio::new(&desk);
    desk.variables = vec![("AWS_ACCESS_KEY_ID", KEY.into()), ("AWS_SECRET_ACCESS_KEY", SECRET.into())];
    desk.variables.push(("AWS_ENDPOINT_URL", format!("http://127.0.0.1:{}", minio.port)));
    let change = |name: &str, bytes: Option<&[u8]>| match bytes {
        Some(bytes) => minio.put(&format!("run/{name}"), bytes),
        None => minio.delete(&format!("run/{name}")),
    };
    crate::trainer::play_history(&desk, "s3://bucket/run", &change, 0);
}
