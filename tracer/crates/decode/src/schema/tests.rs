use super::*;
use crate::manifest;

const SOUND: &str = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: web\nspec:\n  containers:\n  - name: main\n    image: i\n";

/// The first problem of the sound pod with `added` at its end.
fn first(added: &str) -> (Effect, Option<u32>, String) {
    let problem = manifest::parse("f", format!("{SOUND}{added}").as_bytes()).problems.remove(0);
    (problem.effect, problem.line, problem.message)
}

#[test]
fn slips_get_their_line_and_a_suggestion() {
    let cases = [
        ("  hostnetwork: true", Effect::Ignored, r#""spec.hostnetwork" has the wrong case"#),
        ("    comand: [x]", Effect::Ignored, r#"did you mean "command"?"#),
        ("    hostNetwork: true", Effect::Ignored, "one level further out"),
        ("  args: [x]", Effect::Ignored, "belongs under spec.containers"),
        ("  quantumIsolation: true", Effect::Unknown, r#""spec.quantumIsolation" is unknown"#),
        (
            "    env: [{name: A, value: yes}]",
            Effect::Refused,
            "spec.containers[0].env[0].value must be text",
        ),
        ("    volumeMounts: [{name: a, mountPath: /a}]", Effect::Refused, "names no volume"),
        ("  serviceAccountName: a", Effect::RefusedByNewer, "serviceAccountName"),
    ];
    for (added, effect, phrase) in cases {
        let found = first(added);
        assert!(
            found.0 == effect && found.1 == Some(9) && found.2.contains(phrase),
            "{added}: {found:?}"
        );
    }
}

#[test]
fn a_repeated_key_and_a_second_document_are_ignored_parts() {
    assert_eq!(first("    image: j").1, Some(8));
    assert_eq!(first("---\nkind: Pod").1, Some(10));
    assert!(
        manifest::parse("f", format!("---\n{SOUND}---\n# end\n").as_bytes()).problems.is_empty()
    );
}

#[test]
fn a_wrong_kind_or_version_is_named() {
    let problem = |text: String, expected| read("f", text.as_bytes(), expected).1.remove(0);
    let kind = problem(SOUND.replace("Pod", "Deployment"), &POD);
    assert!(kind.line == Some(2) && kind.message.contains("\"Deployment\""), "{kind:?}");
    let version =
        problem("kind: KubeletConfiguration\napiVersion: kubelet.config.k8s.io/v1".into(), &CONFIG);
    assert!(version.line == Some(2) && version.message.contains("v1beta1"), "{version:?}");
}

#[test]
fn no_message_quotes_a_value() {
    for added in [
        "    env: [{name: A, value: x,CANARY}]",
        "    env: CANARY",
        "  restartPolicy: CANARY",
        "    args: [{CANARY: 1}]",
    ] {
        assert!(!first(added).2.contains("CANARY"), "{added}");
    }
}
