use proptest::{prelude::*, sample::select, test_runner::RngSeed};

use super::*;

fn scrubbed(text: &str) -> String {
    Scrubber::default().scrub(text).0
}

#[test]
fn a_cause_stays_readable() {
    for text in [
        "listen tcp 192.0.2.77:2380: bind: cannot assign requested address",
        "sysctl: cannot stat /proc/sys/net/netfilter/nf_conntrack_tcp_be_liberal: No such file or directory",
        "failed to fetch token: open /var/run/secrets/kubernetes.io/serviceaccount/token: no such file or directory",
        r#"MountVolume.SetUp failed for volume "kube-api-access-x7k2p" : secret "registry-login" not found"#,
        "pulling registry.k8s.io/kube-controller-manager:v1.34.3 for coredns-5d78c9869d-x7k2p: CreateContainerConfigError",
        "unknown flag: --tls-private-key-file, with --key-file=/etc/kubernetes/pki/etcd/server.key",
        "unrecognized feature gate: RotateKubeletServerCertificate, IPv6DualStack, CSIMigrationAWS",
        "/dev/disk/by-uuid/3f0c9a1e-7b2d-4c8e-9a55-d41b7e6f2c10 on ip-10-0-195-177.eu-west-1.compute.internal",
        "a reservation of {{68719476736 0} {<nil>} BinarySI} but capacity of {{4096 0} {<nil>} BinarySI}",
        "x509: certificate signed by unknown authority; io.containerd.runtime.v2.task",
    ] {
        assert_eq!(scrubbed(text), text);
    }
}

#[test]
fn each_known_shape_is_masked_and_its_surroundings_stay() {
    for (text, expected) in [
        (
            "Get \"https://me:pw@host:443/v2/?sig=x\": EOF",
            "Get \"https://***@host:443/v2/?***\": EOF",
        ),
        ("join --token abcdef.abcdefabcdefabcd --v 2", "join --token *** --v 2"),
        (
            "container &Container{Name:a,Env:[]EnvVar{EnvVar{Name:A,Value:b}c,},} start failed",
            "container &Container{***} start failed",
        ),
        ("curl -H X-Auth-Token: lowercase host", "curl -H X-Auth-Token: *** host"),
        ("bad -----BEGIN KEY-----\nabc\n-----END KEY----- here", "bad *** here"),
        ("using AKIAAAAAAAAAAAAAAAAA and eyJaaaaaaaaaa.bbb.ccc", "using *** and ***"),
        (
            r#"spec.containers[0].env[0].name: Invalid value: "A=b": no"#,
            "spec.containers[0].env[0].name: Invalid value: ***: no",
        ),
    ] {
        assert_eq!(scrubbed(text), expected);
    }
}

#[test]
fn a_command_keeps_its_program_and_loses_a_short_random_argument() {
    assert_eq!(
        &*Scrubber::default().scrub_command(["ip6tables", "nf_conntrack", "x7Kq2Zp9w"]),
        "ip6tables nf_conntrack ***"
    );
}

#[test]
fn a_long_error_keeps_its_innermost_cause() {
    let text = scrubbed(&format!("{}the cause", "failed to go on: ".repeat(100)));
    assert!(text.starts_with("failed to go on") && text.ends_with("the cause"));
    assert!((MAX_CHARS - 2 * WORD_BYTES..=MAX_CHARS).contains(&text.len()));
    let words = ["failed", "to", "go", "on:", "...", "the", "cause"];
    assert!(text.split(' ').all(|word| words.contains(&word)), "{text}");
}

const KEYED: &[&str] = &[
    "password=@",
    "DB_PASSWORD=@ other=1",
    "--client-secret @",
    "--api-key=@",
    r#"{"access_token": "@"}"#,
    r#"err="{\"token\":\"@\"}""#,
    "Authorization: Bearer @",
    "-H X-Auth-Token: @",
    "curl -u admin:@ host",
    "postgres://app:@@db/x",
    "https://host/a?x=1&y=@",
    "client-key-data: @",
    "a token=1 secret=@",
    "&Pod{Spec:{Args:[@]}}",
];

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(400) })]

    #[test]
    fn a_value_after_a_telling_name_is_masked(form in select(KEYED), secret in "[A-Z0-9][A-Za-z0-9!%^*~]{6,12}") {
        let text = scrubbed(&form.replacen('@', &secret, 1));
        prop_assert!(!text.contains(&secret[..6]), "{text}");
    }

    #[test]
    fn a_long_random_string_is_masked_anywhere(secret in "[A-Za-z0-9]{32,60}|[0-9a-f]{32,64}|[A-Za-z0-9+/]{44}", form in select(&["said @.", "open /run/@/x"][..])) {
        let text = scrubbed(&form.replace('@', &secret));
        prop_assert!(!text.contains(&secret[4..secret.len() - 4]), "{text}");
    }

    #[test]
    fn a_variables_value_is_masked_whatever_it_looks_like(value in "[a-z][a-z \"]{4,20}q") {
        let mut scrubber = Scrubber::default();
        scrubber.learn_variable("GREETING", &value);
        prop_assert_eq!(&*scrubber.scrub(&format!("<{value}> <{value:?}>")), "<***> <\"***\">");
    }

    #[test]
    fn any_text_gives_one_bounded_line(text in "(token=|://|\\{A:|\\PC|\\s){0,600}") {
        let text = scrubbed(&text);
        prop_assert!(text.chars().count() <= MAX_CHARS && !text.contains(char::is_control));
    }
}
