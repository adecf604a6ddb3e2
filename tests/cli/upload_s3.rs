//! Uploads to a real S3 server, SeaweedFS, over a link that is cut.

use std::io::{self, Read};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;
use std::{env, thread};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::json;

use crate::support::store::{ODD_NAMES, noise};
use crate::support::{Sandbox, sized};

const CUTS: usize = 3;

struct Server {
    process: Child,
    address: String,
    home: Sandbox,
}

impl Server {
    fn start() -> Self {
        let weed = env::var_os("LLMD_TEST_WEED").filter(|path| !path.is_empty());
        let weed = weed.expect("set LLMD_TEST_WEED to what tests/install-s3 prints");
        let home = Sandbox::new();
        let credentials = json!([{ "accessKey": "KEY", "secretKey": "secret-canary" }]);
        let identity = json!({ "name": "test", "credentials": credentials, "actions": ["Admin", "Read", "Write", "List"] });
        home.write("s3.json", json!({ "identities": [identity] }).to_string());

        let mut command = Command::new(weed);
        let fixed = "-logtostderr server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -master.peers=none \
                     -master.volumeSizeLimitMB=256 -volume.max=32 -filer -filer.localSocket=filer.sock \
                     -s3 -s3.ip.bind=127.0.0.1 -s3.config=s3.json -s3.port.iceberg=0 -s3.localSocket=s3.sock";
        command.args(fixed.split_whitespace()).current_dir(home.path("")).env_clear();
        let flags = ["s3", "master", "volume", "filer"]
            .map(|part| [format!("-{part}.port"), format!("-{part}.port.grpc")]);
        let ports: Vec<_> =
            flags.as_flattened().iter().map(|_| TcpListener::bind("127.0.0.1:0").unwrap()).collect();
        let address = ports[0].local_addr().unwrap().to_string();
        for (flag, port) in flags.as_flattened().iter().zip(ports) {
            command.arg(format!("{flag}={}", port.local_addr().unwrap().port()));
        }
        let log = std::fs::File::create(home.path("log")).unwrap();
        let server =
            Self { process: command.stdout(Stdio::null()).stderr(log).spawn().unwrap(), address, home };
        for _ in 0..600 {
            if server.curl("PUT", "").is_some() {
                return server;
            }
            thread::sleep(Duration::from_millis(100));
        }
        panic!("SeaweedFS did not start:\n{}", server.home.read("log"));
    }

    /// A second opinion on what the bucket holds.
    fn curl(&self, method: &str, rest: &str) -> Option<Vec<u8>> {
        let flags = "-qsf --noproxy * --aws-sigv4 aws:amz:us-east-1:s3 -u KEY:secret-canary -H x-amz-content-sha256:UNSIGNED-PAYLOAD";
        let url = format!("http://{}/bucket{rest}", self.address);
        let output = Command::new("curl").args(flags.split(' ')).args(["-X", method, &url]).output().unwrap();
        output.status.success().then_some(output.stdout)
    }

    fn listing(&self, query: &str) -> String {
        String::from_utf8(self.curl("GET", query).unwrap()).unwrap()
    }

    /// A relay that cuts the first connections to pass 1 MiB, and the count of those that did pass it.
    fn bad_link(&self) -> (String, Arc<AtomicUsize>) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let link = (format!("http://{}", listener.local_addr().unwrap()), Arc::new(AtomicUsize::new(0)));
        let (address, long_ones) = (self.address.clone(), link.1.clone());
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (server, long_ones) = (TcpStream::connect(&address).unwrap(), long_ones.clone());
                thread::spawn(move || {
                    thread::scope(|scope| {
                        scope.spawn(|| io::copy(&mut &server, &mut &client));
                        let is_long = io::copy(&mut (&client).take(1 << 20), &mut &server)
                            .is_ok_and(|sent| sent == 1 << 20);
                        if is_long && long_ones.fetch_add(1, Ordering::SeqCst) >= CUTS {
                            let _ = io::copy(&mut &client, &mut &server);
                        }
                        let _ = (client.shutdown(Shutdown::Both), server.shutdown(Shutdown::Both));
                    });
                });
            }
        });
        link
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[test]
#[ignore = "needs LLMD_TEST_WEED"]
fn a_real_server_gets_every_byte_over_a_link_that_is_cut() {
    let server = Server::start();
    let (url, long_ones) = server.bad_link();
    let sandbox = Sandbox::new().env("AWS_ENDPOINT_URL_S3", &url).env("AWS_ACCESS_KEY_ID", "KEY");
    let sandbox = sandbox.env("AWS_SECRET_ACCESS_KEY", "secret-canary");

    sandbox.eval(r#"check_upload("s3://bucket")"#).succeeds();
    assert!(!server.listing("?list-type=2").contains("<Key>"));

    let mut files: Vec<_> = ODD_NAMES.iter().map(|name| (*name, name.as_bytes().to_vec())).collect();
    files.extend([("empty", Vec::new()), ("big", noise(sized(20 << 20, 1 << 30)))]);
    for (name, content) in &files {
        sandbox.write(&format!("run/{name}"), content);
    }
    sandbox.run(["upload", "run", "s3://bucket/p"]).succeeds().says("7 uploaded");
    assert!(long_ones.load(Ordering::SeqCst) > CUTS);
    for (name, content) in &files {
        let key = utf8_percent_encode(name, NON_ALPHANUMERIC).to_string();
        let key = key.replace("%2F", "/").replace("%2D", "-").replace("%7E", "~");
        assert!(server.curl("GET", &format!("/p/{key}")).as_ref() == Some(content), "{name}");
    }
    assert!(!server.listing("?uploads=").contains("<UploadId>"));

    sandbox.write("run/a b+c", "other");
    sandbox.run(["upload", "run", "s3://bucket/p"]).succeeds().says("1 uploaded").says("6 already there");
    let stranger = sandbox.env("AWS_SECRET_ACCESS_KEY", "wrong");
    stranger.eval(r#"check_upload("s3://bucket")"#).exits(1).says("SignatureDoesNotMatch");
}
