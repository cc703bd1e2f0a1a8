//! Each container's life, and whether a pod's containers keep dying.

use events::{Container, ContainerState, Event, Nanos, Span};

use crate::{limits::LONG_WAIT, periods};

/// One container, from its start.
#[derive(Clone, Copy)]
pub struct Life<'a> {
    pub started: &'a Event,
    pub container: &'a Container,
    pub exit: Option<(&'a Event, &'a Container)>,
}

pub struct Crashes<'a> {
    /// Those that died, in order; never none.
    pub lives: Vec<Life<'a>>,
    /// The start of the container that stayed up.
    pub recovery: Option<&'a Event>,
}

impl Life<'_> {
    pub fn exit_code(&self) -> Option<i32> {
        self.exit?.1.exit_code
    }
}

/// Those that started from `from_ns` on. One that the runtime could not start has only its creation.
pub fn lives<'a>(changes: &[(&'a Event, &'a Container)], from_ns: Nanos) -> Vec<Life<'a>> {
    let mut lives: Vec<Life<'a>> = Vec::new();
    for (event, container) in changes.iter().copied().filter(|(event, _)| event.at_ns >= from_ns) {
        let life =
            lives.iter_mut().rfind(|life| life.container.container_id == container.container_id);
        match (container.state, life) {
            (ContainerState::Started, None) => {
                lives.push(Life { started: event, container, exit: None })
            }
            (ContainerState::Exited, Some(life)) => life.exit = Some((event, container)),
            _ => {}
        }
    }
    lives
}

impl<'a> Crashes<'a> {
    /// `span` is while the pod was meant to run. `is_good_since` says whether it has answered well
    /// from a given time on.
    pub fn among(
        lives: &[Life<'a>],
        span: Span,
        was_edited: impl Fn(Span) -> bool,
        is_good_since: impl Fn(Nanos) -> bool,
    ) -> Option<Self> {
        let successor = |life: &Life<'a>| {
            lives.iter().find(|next| {
                next.container.name == life.container.name
                    && next.started.at_ns > life.started.at_ns
            })
        };
        // A clean exit is a crash only for a container that is then started again.
        let has_died = |life: &&Life<'a>| {
            life.exit.is_some_and(|(exit, _)| {
                span.contains(exit.at_ns) && !was_edited(Span::new(life.started.at_ns, exit.at_ns))
            }) && (life.exit_code() != Some(0) || successor(life).is_some())
        };
        let died: Vec<Life<'a>> = lives.iter().filter(has_died).copied().collect();
        let lived_ns =
            died.iter().filter_map(|life| Some(life.exit?.0.at_ns - life.started.at_ns)).max()?;
        let proof_ns = (2 * lived_ns).clamp(periods::CRASH_BACK_OFF, 4 * LONG_WAIT);
        let recovery = successor(died.last()?).filter(|next| {
            next.exit.is_some()
                || span.end_ns - next.started.at_ns >= proof_ns
                || is_good_since(next.started.at_ns)
        });
        Some(Self { lives: died, recovery: recovery.map(|next| next.started) })
    }
}
