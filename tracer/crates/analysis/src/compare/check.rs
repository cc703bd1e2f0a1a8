//! Holds one recording to budgets and to a severity.

use events::{KubeletId, Nanos, name_of};
use serde::Serialize;

use super::Cause;
use crate::{
    Analysis,
    finding::Severity,
    model::Milestone,
    summary,
    text::{count, duration},
    verdict::State,
};

#[derive(Clone)]
pub struct Budget {
    pub milestone: Milestone,
    pub limit_ns: Nanos,
    pub from: Origin,
}

/// What a budget counts from.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Origin {
    #[default]
    Exec,
    Boot,
}

#[derive(Default, Serialize)]
pub struct Check {
    pub passed: bool,
    pub complete: bool,
    /// Each reason why it did not pass.
    pub failures: Vec<String>,
    /// What was not looked at, which fails nothing.
    pub notes: Vec<String>,
    pub budgets: Vec<Spent>,
    /// Those at the severity that fails, or above.
    pub findings: Vec<Cause>,
}

#[derive(Serialize)]
pub struct Spent {
    /// Only when several were checked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    pub node: KubeletId,
    pub milestone: String,
    pub budget_ns: Nanos,
    /// Null when it was never reached.
    pub actual_ns: Option<Nanos>,
    pub passed: bool,
}

impl Spent {
    pub fn sentence(&self) -> String {
        let came = self.actual_ns.map_or("was never reached".to_owned(), |actual_ns| {
            format!("took {}", duration(actual_ns))
        });
        let file = self.file.as_ref().map(|file| format!("{file}: ")).unwrap_or_default();
        format!("{file}{} {came}, and its budget is {}", self.milestone, duration(self.budget_ns))
    }
}

impl Check {
    /// Every kubelet of the recording must pass.
    pub fn of(analyses: &[Analysis<'_>], budgets: &[Budget], fail_on: Option<Severity>) -> Self {
        let mut check = Self::default();
        if let Some(first) = analyses.first() {
            check.complete = first.timeline.trace.complete;
            let flaws = summary::flaws(first.timeline.trace).into_iter();
            check.failures.extend(flaws.map(|flaw| format!("the recording is {flaw}")));
        }
        for analysis in analyses {
            check.hold_to_budgets(analysis, budgets);
            if let Some(severity) = fail_on {
                check.hold_to_severity(analysis, severity);
            }
        }
        check.passed = check.failures.is_empty();
        check
    }

    /// Takes in one of several files' results.
    pub fn absorb(&mut self, file: &str, other: Self) {
        let of_file = |text: String| format!("{file}: {text}");
        (self.passed, self.complete) =
            (self.passed && other.passed, self.complete && other.complete);
        self.failures.extend(other.failures.into_iter().map(of_file));
        self.notes.extend(other.notes.into_iter().map(of_file));
        self.budgets.extend(
            other.budgets.into_iter().map(|spent| Spent { file: Some(file.to_owned()), ..spent }),
        );
        self.findings.extend(other.findings);
    }

    fn hold_to_budgets(&mut self, analysis: &Analysis<'_>, budgets: &[Budget]) {
        for Budget { milestone, limit_ns, from } in budgets {
            let origin_ns = if *from == Origin::Boot { 0 } else { analysis.timeline.origin_ns() };
            let actual_ns =
                milestone.reached_ns(&analysis.timeline).map(|at_ns| (at_ns - origin_ns).max(0));
            let spent = Spent {
                file: None,
                node: analysis.timeline.node,
                milestone: milestone.to_string(),
                budget_ns: *limit_ns,
                actual_ns,
                passed: actual_ns.is_some_and(|actual_ns| actual_ns <= *limit_ns),
            };
            self.failures.extend((!spent.passed).then(|| spent.sentence()));
            self.budgets.push(spent);
        }
        let is_unseen = matches!(analysis.verdict.state, State::Unseen(_));
        let cut_ns = analysis.timeline.trace.cut_ns();
        match analysis.path.reached {
            reached
                if cut_ns
                    .is_some_and(|cut_ns| reached.is_none_or(|(_, at_ns)| cut_ns <= at_ns)) =>
            {
                self.failures
                    .push("the recording ran out of room before the start had ended".to_owned());
            }
            None if is_unseen || analysis.timeline.runs.is_empty() && budgets.is_empty() => {
                self.notes.push(analysis.headline.clone())
            }
            None => self.failures.push(format!("the start never finished: {}", analysis.headline)),
            Some(_) => {}
        }
    }

    fn hold_to_severity(&mut self, analysis: &Analysis<'_>, severity: Severity) {
        let timeline = &analysis.timeline;
        if timeline.runs.is_empty() {
            self.failures.push("no kubelet ran during the recording".to_owned());
        }
        for finding in analysis.findings.iter().filter(|finding| finding.severity >= severity) {
            self.failures.push(format!(
                "{} {}: {}",
                name_of(&finding.severity),
                finding.id,
                finding.summary
            ));
            self.findings.push(Cause::of(finding));
        }
        if timeline.lost_total() > 0 {
            self.notes.push(format!(
                "{} events were lost, so a finding may be missing.",
                count(timeline.lost_total())
            ));
        }
        self.notes
            .extend(summary::unjudged(analysis).iter().map(|line| format!("Not judged. {line}")));
    }
}
