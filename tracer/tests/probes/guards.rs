//! What a traced process cannot make kstrace do.

use std::{
    fs,
    net::TcpListener,
    os::unix::{fs::symlink, process::CommandExt},
    process::{Command, Stdio},
};

use crate::support::{rig::*, *};

privileged! {
    fn an_impostor_chooses_nothing_for_root_to_read_or_dial() {
        // As another user, and as root of a user namespace, where it has every capability.
        for (wrapper, uid) in [(&["env"][..], 65534), (&["unshare", "--user", "--map-root-user"], 0)] {
            let rig = Rig::new();
            let listener = TcpListener::bind("127.0.0.1:0").unwrap();
            let address = listener.local_addr().unwrap();
            fs::write(rig.path("kubeconfig"), kubeconfig(&format!("http://{address}"))).unwrap();
            let mut impostor = Command::new(wrapper[0]);
            impostor.args(&wrapper[1..]).arg(rig.shared_copy("examples/workload", &rig.name)).uid(uid).stdin(Stdio::piped());
            impostor.args(rig.words(&format!("--pod-manifest-path=@ --kubeconfig=@/kubeconfig --healthz-port={} wait", address.port())));
            let recorder = rig.record("");
            let mut child = impostor.spawn().unwrap();
            eventually("its flags being looked at", || {
                let timeline = rig.so_far();
                timeline["sources"].to_string().contains("lacks CAP_SYS_ADMIN") || !events(&timeline, "config").is_empty()
            });
            let timeline = recorder.stop();
            drop(child.stdin.take());
            child.wait().unwrap();
            assert_eq!(events(&timeline, "exec")[0]["privileged"], false);
            assert!(["config", "inotify", "probe_target"].iter().all(|kind| events(&timeline, kind).is_empty()));
            listener.set_nonblocking(true).unwrap();
            assert!(listener.accept().is_err(), "its port was dialled");
        }
    }

    fn a_link_in_a_kubelets_root_is_resolved_in_that_root() {
        let rig = Rig::new();
        for (dir, name) in [("m".to_owned(), "outside"), (format!("root{}", rig.path("m")), "inside")] {
            fs::create_dir_all(rig.path(&dir)).unwrap();
            fs::write(rig.path(&format!("{dir}/pod")), pod(name)).unwrap();
        }
        symlink(format!("/../../../..{}", rig.path("m")), rig.path("root/manifests")).unwrap();
        let mut child = rig.running("--pod-manifest-path=/manifests --healthz-port=0 chroot @/root say up wait");
        let recorder = rig.record("");
        eventually("a manifest", || events(&rig.so_far(), "inotify").iter().any(|change| change["pod"].is_object()));
        let text = recorder.stop().to_string();
        drop(child.stdin.take());
        child.wait().unwrap();
        assert!(text.contains("inside") && !text.contains("outside"));
    }
}
