//! The kubelet's settings, its manifests, and the state of each source.

use analysis::model::Timeline;
use events::paths;
use ratatui::style::Style;

use super::{Canvas, Lines};
use crate::{
    output::summary,
    tui::{theme, widgets},
};

pub enum NodeLine {
    Heading(String),
    Field(String, String),
}

pub fn lines(timeline: &Timeline<'_>) -> Vec<NodeLine> {
    let mut lines = Vec::new();
    if let Some((run, settings)) =
        timeline.runs.iter().rev().find_map(|run| Some((run, run.settings()?)))
    {
        lines.push(NodeLine::Heading(summary::run_title(run)));
        lines.extend(
            summary::settings(settings)
                .into_iter()
                .map(|(name, value)| NodeLine::Field(name.to_owned(), value)),
        );
    }
    let current = timeline
        .manifests
        .files
        .values()
        .filter_map(|versions| versions.last())
        .filter(|version| version.ended.is_none());
    for (index, version) in current.enumerate() {
        lines.extend((index == 0).then(|| NodeLine::Heading("Manifests".to_owned())));
        let pod = version.pod().map(|pod| format!("pod {}/{}", pod.namespace, pod.name));
        let content = pod.or_else(|| Some(version.change.problems.first()?.message.clone()));
        lines.push(NodeLine::Field(
            paths::file_name(&version.change.path).to_owned(),
            content.unwrap_or_default(),
        ));
    }
    lines.push(NodeLine::Heading("Sources".to_owned()));
    lines.extend(
        summary::sources(timeline).into_iter().map(|(name, state)| NodeLine::Field(name, state)),
    );
    lines
}

pub fn draw(mut canvas: Canvas<'_, '_>) -> Lines {
    let (selected, visible) = canvas.visible(canvas.height);
    let line = |index: usize| match &canvas.snapshot.node[index] {
        NodeLine::Heading(title) => widgets::heading(title, canvas.width),
        NodeLine::Field(name, value) => widgets::line(
            &format!("  {name:<13} {value}"),
            canvas.width,
            if index == selected { theme::SELECTED } else { Style::new() },
        ),
    };
    visible.map(line).collect()
}
