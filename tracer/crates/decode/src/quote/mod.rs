//! Picks the lines of one party's log that can state a cause, and folds their repeats.

mod repeats;
mod stack;
#[cfg(test)]
mod tests;

use events::{Level, LogLine, Nanos, Party, Quote, Topic, scrub::Scrubber};

use self::{
    repeats::{Repeats, Said},
    stack::{Form, Part, Stack},
};
use crate::log::{Line, words};

/// A routine line of a structured log tells something only when it keeps coming.
const ROUTINE_REPEATS: u32 = 4;
const MAX_FIELD_CHARS: usize = 120;
/// Fields that say nothing of a cause.
const DULL_FIELDS: [&str; 15] = [
    "level",
    "caller",
    "time",
    "ts",
    "logger",
    "stacktrace",
    "pod",
    "podUID",
    "podNamespace",
    "podName",
    "node",
    "namespace",
    "id",
    "containerID",
    "interval",
];
const RPC_WRAPPER: &str = "rpc error: code = Unknown desc = ";

/// How much of a party's text is evidence.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Keep {
    Nothing,
    /// Its warnings and errors, and the lines that tell of a delay.
    Troubles,
    /// It is late or has failed, so any line can be the cause.
    #[default]
    Everything,
}

/// What is known of a line beside its text.
#[derive(Clone, Copy, Default)]
pub struct Context<'c> {
    pub at_ns: Nanos,
    pub keep: Keep,
    /// What the kubelet's decoder made of it.
    pub meaning: Option<&'c LogLine>,
    /// How many like it were left out since the last.
    pub skipped: u32,
}

/// Quotes, each with the time of its line.
pub type Quotes = Vec<(Nanos, Quote)>;

pub struct Quoter {
    is_kubelets: bool,
    repeats: Repeats,
    /// A message whose further lines are still to come.
    unfinished: Option<(Said, Stack)>,
    /// The lines are those of a dump of goroutines.
    in_dump: bool,
}

/// The message, its short fields, and last its error.
fn sentence(line: &Line) -> String {
    let is_error = |name: &str| matches!(name, "err" | "error");
    let details = line.fields.iter().filter(|(name, value)| {
        !is_error(name)
            && !DULL_FIELDS.contains(&name.as_str())
            && (1..=MAX_FIELD_CHARS).contains(&value.len())
    });
    let details = details.take(4).map(|(name, value)| format!(" {name}={value}"));
    let errors = line
        .fields
        .iter()
        .filter(|(name, value)| is_error(name) && !matches!(value.as_str(), "" | "<nil>" | "null"));
    let parts = [line.message.clone()]
        .into_iter()
        .chain(details)
        .chain(errors.map(|(_, error)| format!(": {error}")));
    parts.collect::<String>().replace(RPC_WRAPPER, "")
}

fn tone_of(line: &Line, topic: Option<Topic>) -> Level {
    match (topic, line.tone) {
        (Some(Topic::Fatal), _) => Level::Fatal,
        // The kubelet logs some of its troubles as information.
        (Some(Topic::RegisterFailed | Topic::PodFailed | Topic::SyncLoopBlocked), _) => {
            Level::Error
        }
        (_, Some(Level::Plain)) if !line.field("err").is_empty() => Level::Warning,
        (_, tone) => tone.unwrap_or_else(|| words::tone(&line.message)),
    }
}

fn is_pod_name(text: &str) -> bool {
    text.contains('/')
        && text.len() < 320
        && text.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-./".contains(c))
}

impl Quoter {
    pub fn new(party: Party) -> Self {
        let is_kubelets = party == Party::Kubelet;
        Self { is_kubelets, repeats: Repeats::new(party), unfinished: None, in_dump: false }
    }

    /// A saved log is bounded already, so no budget holds back its errors.
    pub fn keeping_each_error(mut self, does: bool) -> Self {
        self.repeats.keeps_each_error = does;
        self
    }

    pub fn quote(&mut self, line: &Line, context: Context<'_>, scrubber: &Scrubber) -> Quotes {
        if !self.goes_on(line, scrubber) {
            self.begin(line, context, scrubber);
        }
        self.take()
    }

    /// For a line whose tone is known from elsewhere, as the kernel's and systemd's are.
    pub fn quote_as(
        &mut self,
        (tone, topic): (Level, Option<Topic>),
        text: &str,
        Context { at_ns, skipped, .. }: Context<'_>,
        scrubber: &Scrubber,
    ) -> Quotes {
        let (text, times) = (text.to_owned(), skipped.saturating_add(1));
        self.repeats.add(Said { at_ns, tone, text, topic, pod: None, times, least: 1 }, scrubber);
        self.take()
    }

    /// What is overdue by now. Whoever follows a log calls this between its reads.
    pub fn flush(&mut self, now_ns: Nanos, scrubber: &Scrubber) -> Quotes {
        if self.unfinished.as_ref().is_some_and(|(said, _)| now_ns - said.at_ns >= events::SECOND) {
            self.close(scrubber);
        }
        self.repeats.flush(now_ns, scrubber);
        self.take()
    }

    /// All that is held back, at the end of a log or of a look at it.
    pub fn finish(&mut self, scrubber: &Scrubber) -> Quotes {
        self.close(scrubber);
        self.repeats.finish(scrubber);
        self.take()
    }

    fn take(&mut self) -> Quotes {
        std::mem::take(&mut self.repeats.quotes)
    }

    fn close(&mut self, scrubber: &Scrubber) {
        if let Some((said, stack)) = self.unfinished.take() {
            self.repeats.add(Said { text: stack.into_text(), ..said }, scrubber);
        }
    }

    /// Says whether the line is a part of the message before it.
    fn goes_on(&mut self, line: &Line, scrubber: &Scrubber) -> bool {
        let is_bare = line.tone.is_none();
        self.in_dump = is_bare
            && (line.message.starts_with("goroutine ")
                || (self.in_dump && stack::is_go_frame(&line.message)));
        let Some((_, stack)) = &mut self.unfinished else { return self.in_dump };
        let part = if is_bare { stack.add(&line.message) } else { Part::Other };
        if !matches!(part, Part::Inner) {
            self.close(scrubber);
        }
        self.in_dump || !matches!(part, Part::Other)
    }

    fn begin(&mut self, line: &Line, context: Context<'_>, scrubber: &Scrubber) {
        let topic = context.meaning.map(|meaning| meaning.topic);
        let form = match line.tone {
            None => Stack::begun_by(&line.message),
            Some(_) => (line.field("err") == "<").then_some(Form::Block),
        };
        let tone = if form == Some(Form::Python) { Level::Error } else { tone_of(line, topic) };
        // Only a kubelet that prints its usage or its flags writes such lines.
        let is_usage = self.is_kubelets
            && (line.message.starts_with("FLAG: ")
                || (line.tone.is_none()
                    && (tone == Level::Plain || line.message.starts_with([' ', '-']))));
        let is_telling = tone > Level::Plain
            || (!line.message.starts_with('+') && words::is_telling(&line.message));
        let least_keep = if is_telling { Keep::Troubles } else { Keep::Everything };
        if context.keep < least_keep || is_usage || line.message.trim().is_empty() {
            return;
        }
        let pod = context.meaning.and_then(|meaning| meaning.field("pod"));
        let mut said = Said {
            at_ns: context.at_ns,
            tone,
            text: sentence(line),
            topic,
            pod: pod.or(Some(line.field("pod")).filter(|pod| is_pod_name(pod))).map(str::to_owned),
            times: context.skipped.saturating_add(1),
            least: if is_telling || line.tone.is_none() { 1 } else { ROUTINE_REPEATS },
        };
        match form {
            Some(form) => {
                let head = std::mem::take(&mut said.text).trim_end_matches('<').to_owned();
                self.unfinished = Some((said, Stack::new(form, head)));
            }
            None => self.repeats.add(said, scrubber),
        }
    }
}
