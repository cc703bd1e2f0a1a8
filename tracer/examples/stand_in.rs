//! For the benchmark. As `stand_in SOCKET PODS` it is a runtime, which starts that many pods once its input ends.
//! With other arguments it is a kubelet that only says, after a while, that its Node is Ready.

use std::{
    env, io,
    os::unix::fs::symlink,
    process::Command,
    sync::atomic::{AtomicUsize, Ordering},
    thread,
    time::{Duration, UNIX_EPOCH},
};

use anyhow::Result;
use hyper::{HeaderMap, Response};
use prost::encoding::{self, string, uint64};

/// The benchmark's pods start then: no scheduler gives a node any sooner.
const READY_AFTER: Duration = Duration::from_secs(10);
const POD_INTERVAL: Duration = Duration::from_millis(80);
const CONTAINERS: usize = 2;
const RUNNING: u64 = 1;
static STARTED: AtomicUsize = AtomicUsize::new(0);

#[derive(Default)]
struct Message(Vec<u8>);

impl Message {
    fn text(mut self, tag: u32, text: impl ToString) -> Self {
        string::encode(tag, &text.to_string(), &mut self.0);
        self
    }

    fn number(mut self, tag: u32, number: u64) -> Self {
        uint64::encode(tag, &number, &mut self.0);
        self
    }

    fn each(mut self, tag: u32, parts: impl IntoIterator<Item = Self>) -> Self {
        parts.into_iter().for_each(|part| encoding::bytes::encode(tag, &part.0, &mut self.0));
        self
    }

    /// As many labels or annotations as a pod of a Deployment has.
    fn map(self, tag: u32, pod: usize) -> Self {
        let entry = |key: String| Self::default().text(1, key).text(2, format!("{pod:036}"));
        let keys = (0..6).map(|number| format!("app.kubernetes.io/label-{number}"));
        self.each(tag, keys.chain(["io.kubernetes.pod.uid".to_owned()]).map(entry))
    }
}

fn answer(method: &str) -> Message {
    let (new, pods) = (Message::default, 0..STARTED.load(Ordering::Relaxed));
    let now_ns = UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
    let id = |number: usize| format!("{number:013}{:051}", 0);
    let sandbox = |pod| {
        let metadata =
            new().text(1, format!("web-{pod}")).text(2, format!("{pod:036}")).text(3, "default");
        new().text(1, id(pod)).each(2, [metadata]).number(4, now_ns).map(5, pod).map(6, pod)
    };
    let container = |number: usize| {
        let (pod, metadata) =
            (number / CONTAINERS, new().text(1, format!("app{}", number % CONTAINERS)));
        new()
            .text(1, id(1_000_000 + number))
            .text(2, id(pod))
            .each(3, [metadata])
            .number(6, RUNNING)
            .map(8, pod)
            .map(9, pod)
    };
    match method {
        "Version" => new().text(2, "stand-in"),
        "Status" => new().each(
            1,
            [new().each(
                1,
                ["RuntimeReady", "NetworkReady"].map(|name| new().text(1, name).number(2, 1)),
            )],
        ),
        "ListPodSandbox" => new().each(1, pods.map(sandbox)),
        "ListContainers" => new().each(1, (0..pods.end * CONTAINERS).map(container)),
        "ContainerStatus" => {
            new().each(1, [new().number(4, now_ns).number(5, now_ns).map(12, 0).map(13, 0)])
        }
        _ => new(),
    }
}

async fn serve(stream: tokio::net::UnixStream) -> Result<()> {
    let mut connection = h2::server::handshake(stream).await?;
    while let Some((request, mut reply)) = connection.accept().await.transpose()? {
        let Message(body) = answer(request.uri().path().rsplit('/').next().unwrap_or_default());
        let mut stream = reply.send_response(
            Response::builder().header("content-type", "application/grpc").body(())?,
            false,
        )?;
        stream.send_data(
            [&[0][..], &(body.len() as u32).to_be_bytes(), &body].concat().into(),
            false,
        )?;
        stream.send_trailers(HeaderMap::from_iter([("grpc-status".parse()?, 0.into())]))?;
        // Dropping a request that is not read to its end would reset its stream.
        tokio::spawn(async move {
            let mut body = request.into_body();
            while let Some(Ok(data)) = body.data().await {
                let _ = body.flow_control().release_capacity(data.len());
            }
        });
    }
    Ok(())
}

fn start_pods(pods: usize) -> Result<()> {
    io::read_to_string(io::stdin())?;
    symlink("/bin/true", "/run/runc")?;
    for _ in 0..pods {
        STARTED.fetch_add(1, Ordering::Relaxed);
        Command::new("/run/runc").status()?;
        thread::sleep(POD_INTERVAL);
    }
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let [socket, pods] = &env::args().skip(1).collect::<Vec<_>>()[..] else {
        thread::sleep(READY_AFTER);
        eprintln!("Fast updating node status as it just became ready");
        return std::future::pending().await;
    };
    let (listener, pods) = (tokio::net::UnixListener::bind(socket)?, pods.parse()?);
    thread::spawn(move || start_pods(pods));
    loop {
        tokio::spawn(serve(listener.accept().await?.0));
    }
}
