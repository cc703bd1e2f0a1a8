//! The short answer, for someone who has just been paged.

use std::io::{self, Write};

use analysis::{Analysis, finding::Finding, limits::WARNING_DELAY, model::Timeline, text};
use events::{Event, Kind};

use super::{describe, summary};

const LINES: usize = 24;
const WIDTH: usize = 100;

/// A paragraph of at most `most` lines.
fn paragraph(lead: &str, text: &str, most: usize) -> Vec<String> {
    let mut lines = text::wrap(text, WIDTH - lead.len() - 4, true);
    if lines.len() > most {
        lines.truncate(most);
        lines.last_mut().into_iter().for_each(|last| last.push_str(" ..."));
    }
    let leads = [lead.to_owned()].into_iter().chain(std::iter::repeat(" ".repeat(lead.len())));
    leads.zip(lines).map(|(lead, line)| lead + &line).collect()
}

/// A long one loses its middle, since the cause is at its end.
fn quotation(quote: &str, most: usize) -> Vec<String> {
    const HEAD_CHARS: usize = 60;
    let chars: Vec<char> = quote.chars().collect();
    let cuts = (HEAD_CHARS + 20..chars.len()).step_by(20).map(|from| {
        format!(
            "{} ... {}",
            String::from_iter(&chars[..HEAD_CHARS]),
            String::from_iter(&chars[from..])
        )
    });
    let mut forms = [quote.to_owned()]
        .into_iter()
        .chain(cuts)
        .map(|text| paragraph("   > ", &text, usize::MAX));
    forms.find(|lines| lines.len() <= most).unwrap_or_default()
}

/// `detail` is how many lines each part of it may take.
fn cause(
    number: usize,
    finding: &Finding<'_>,
    timeline: &Timeline<'_>,
    detail: usize,
) -> Vec<String> {
    let mut lines = paragraph(
        &format!("{number}. "),
        &format!("[{}] {}", finding.id, finding.summary),
        3 * detail,
    );
    for quote in summary::quotes(finding, timeline).iter().take(detail) {
        lines.extend(quotation(quote, detail + 2));
    }
    let is_proof = |event: &&&Event| {
        !matches!(event.kind, Kind::RecordingEnd { .. }) && finding.quotes.is_empty()
    };
    let proof = finding.evidence.iter().filter(is_proof).take(detail - 1);
    lines.extend(proof.flat_map(|event| {
        paragraph("   ", describe::timed(event, timeline.origin_ns()).trim_start(), 1)
    }));
    if finding.source.is_none() && finding.is_warning() {
        lines.extend(paragraph("   Fix: ", &finding.fix, detail.min(2)));
    }
    lines
}

/// Its cause alone, where there is no room for more.
fn in_brief(number: usize, finding: &Finding<'_>) -> Vec<String> {
    paragraph(
        &format!("{number}. "),
        &format!("[{}] {}", finding.id, text::sentence(&finding.cause)),
        3,
    )
}

/// The finding that the verdict names and its effects first, and then the other warnings.
fn causes<'f, 'a>(analysis: &'f Analysis<'a>) -> Vec<&'f Finding<'a>> {
    let (findings, first) = (&analysis.findings, analysis.verdict.finding());
    let follows = |index: usize| {
        std::iter::successors(Some(index), |index| findings[*index].source)
            .take(findings.len())
            .any(|index| Some(index) == first)
    };
    let has_warnings = analysis.warnings().next().is_some();
    let mut shown: Vec<_> = findings
        .iter()
        .enumerate()
        .filter(|(_, it)| {
            it.is_warning()
                || (!has_warnings
                    && (it.ongoing || it.on_path_ns > 0 || it.lost_ns() >= Some(WARNING_DELAY)))
        })
        .collect();
    shown.sort_by_key(|(index, _)| !follows(*index));
    shown.into_iter().map(|(_, finding)| finding).collect()
}

fn answer(analysis: &Analysis<'_>) -> Vec<String> {
    let timeline = &analysis.timeline;
    let mut lines = paragraph("", &summary::verdict_with_flaws(analysis), 5);
    lines.extend(paragraph("", &format!("({})", summary::about(timeline)), 1));
    let notes = summary::caveats(analysis);
    let notes = if notes.is_empty() {
        Vec::new()
    } else {
        [vec![String::new()], paragraph("", &notes.join(" "), 3)].concat()
    };
    let (causes, room) = (causes(analysis), LINES - notes.len());
    if causes.is_empty() {
        lines.extend([String::new(), "No fault was found.".to_owned()]);
    }
    for (index, finding) in causes.iter().enumerate() {
        let left = room.saturating_sub(lines.len() + 1 + usize::from(index + 1 < causes.len()));
        let forms: Vec<_> = (1..=if index == 0 { 3 } else { 2 })
            .rev()
            .map(|detail| cause(index + 1, finding, timeline, detail))
            .chain([in_brief(index + 1, finding)])
            .collect();
        // A later cause is worth more than this one's last details.
        let for_next = causes.get(index + 1).map_or(0, |next| in_brief(index + 2, next).len());
        let leaves_room = forms[..2].iter().find(|form| form.len() + for_next <= left);
        let Some(form) = leaves_room.or_else(|| forms.iter().find(|form| form.len() <= left))
        else {
            lines.push(format!(
                "`kstrace report` has {} more.",
                text::plural(causes.len() - index, "finding")
            ));
            break;
        };
        lines.push(String::new());
        lines.extend_from_slice(form);
    }
    lines.extend(notes);
    lines
}

/// One of several nodes: its state, and a line or two for each cause.
fn digest(analysis: &Analysis<'_>, room: usize) -> Vec<String> {
    let name =
        summary::node_name(&analysis.timeline).map_or(String::new(), |name| format!("{name}: "));
    let state = analysis.headline.split("; ").next().unwrap_or_default().trim_end_matches('.');
    let mut causes = causes(analysis);
    let is_costly = |it: &&Finding<'_>| !it.is_warning() && it.on_path_ns >= WARNING_DELAY;
    let routine: Vec<_> = analysis
        .findings
        .iter()
        .filter(is_costly)
        .filter(|it| !causes.iter().any(|other| std::ptr::eq(*it, *other)))
        .collect();
    causes.extend(routine);
    let most = (room.saturating_sub(1) / causes.len().max(1)).max(1);
    let lines = causes.iter().flat_map(|it| {
        paragraph(
            "  ",
            &format!("[{}] {}", it.id, if most > 1 { &it.summary } else { &it.cause }),
            most,
        )
    });
    paragraph("", &format!("{name}{state}"), 1).into_iter().chain(lines).take(room).collect()
}

/// Kubelets that ran side by side share the lines.
fn side_by_side(analyses: &[Analysis<'_>]) -> Vec<String> {
    const LEAST_ROOM: usize = 3;
    let notes = paragraph(
        "",
        &analyses.iter().take(1).flat_map(summary::caveats).collect::<Vec<_>>().join(" "),
        2,
    );
    let left = LINES - notes.len() - 1;
    let mut shown: Vec<_> = analyses.iter().collect();
    if shown.len() > left / LEAST_ROOM {
        shown.sort_by_key(|it| (it.path.reached.is_some(), it.warnings().next().is_none()));
        shown.truncate(left / LEAST_ROOM);
    }
    let room = left / shown.len().max(1);
    let digests =
        shown.iter().flat_map(|it| digest(it, room - 1).into_iter().chain([String::new()]));
    let when = analyses
        .first()
        .and_then(|it| summary::when(&it.timeline))
        .map(|when| format!(", the first {when}"))
        .unwrap_or_default();
    digests
        .chain([format!("{} nodes{when}. `kstrace report` has more.", analyses.len())])
        .chain(notes)
        .collect()
}

pub fn write(out: &mut dyn Write, analyses: &[Analysis<'_>]) -> io::Result<()> {
    let lines = if let [only] = analyses { answer(only) } else { side_by_side(analyses) };
    lines.iter().try_for_each(|line| writeln!(out, "{line}"))
}
