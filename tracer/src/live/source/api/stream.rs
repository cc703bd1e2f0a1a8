//! One watch of the API server, over kstrace's own connection: that verifies the server, follows no redirect, and runs no exec plugin.

use decode::kubeconfig::Kubeconfig;
use http_body_util::BodyExt;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::DeserializeOwned;

use super::wire::{Change, Status};
use crate::{live::source::lines::Lines, net::http};

/// Above what etcd stores.
const MAX_OBJECT_BYTES: usize = 4 << 20;

/// Calls `each` with nothing once the watch is up, and then with each object and whether it was deleted. The Node authorizer
/// demands the selector. The server's own message is free text, and stays out of the error.
pub async fn follow<K: DeserializeOwned>(
    kubeconfig: &Kubeconfig,
    resource: &str,
    (field, name): (&str, &str),
    each: impl Fn(Option<(K, bool)>),
) -> Result<(), String> {
    let server = http::parse_url(&kubeconfig.server)
        .map_err(|why| format!("the kubeconfig's server is unusable: {why}"))?;
    // From version 0 the server's cache answers, starting with each object as it is.
    let target = format!(
        "{}/api/v1/{resource}?watch=true&timeoutSeconds=290&resourceVersion=0&fieldSelector={field}%3D{}",
        server.path().trim_end_matches('/'),
        utf8_percent_encode(name, NON_ALPHANUMERIC)
    );
    let client = http::Client::new(server, Some(kubeconfig.clone()));
    let response = client
        .stream(&target)
        .await
        .map_err(|error| format!("cannot reach the API server: {error}"))?;
    let refusal = |code: u16| {
        format!("the API server answered {code} to a watch of the {resource} of {name}")
    };
    let broken = || format!("the watch of the {resource} of {name} broke off");
    if !response.status().is_success() {
        return Err(refusal(response.status().as_u16()));
    }
    each(None);
    let take = |line: &[u8]| {
        let Change { kind, object } = serde_json::from_slice(line).map_err(|_| broken())?;
        if kind == "ERROR" {
            return Err(refusal(
                serde_json::from_str::<Status>(object.get()).unwrap_or_default().code,
            ));
        }
        each(Some((serde_json::from_str(object.get()).map_err(|_| broken())?, kind == "DELETED")));
        Ok(())
    };
    let (mut body, mut lines, mut outcome) = (response.into_body(), Lines::default(), Ok(()));
    while outcome.is_ok()
        && let Some(frame) = body.frame().await
    {
        lines.feed(
            frame.map_err(|_| broken())?.data_ref().map_or(&[], |data| data),
            MAX_OBJECT_BYTES,
            |line| {
                outcome = outcome.clone().and_then(|()| take(line));
            },
        );
    }
    outcome
}
