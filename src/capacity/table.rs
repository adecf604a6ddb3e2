//! A report as text.

use super::report::{Check, Memory, Need, Report, Verdict};
use crate::text;

const BAR_WIDTH: f64 = 60.0;

pub fn table(report: &Report) -> String {
    let mut blocks = vec![title(report)];
    if let (Some(first), Some(total)) = (report.stages.first(), report.gpu_gib) {
        blocks.extend([arithmetic(report), bar(first, total)]);
    }
    // The list of GPUs answers for memory, each with its own verdict.
    let lists_gpus = !report.needs.is_empty();
    if lists_gpus {
        blocks.push(needs(&report.needs));
    }
    let row = |check: &Check| {
        let verdict = if check.warning { "warning".into() } else { check.verdict.to_string() };
        vec![check.name.clone(), verdict, check.detail.clone()]
    };
    let checks: Vec<_> =
        report.checks.iter().filter(|check| !(lists_gpus && check.name == "memory")).map(row).collect();
    if !checks.is_empty() {
        blocks.push(text::table(header(&["check", "result", ""]), checks));
    }

    let mut closing = vec![match (report.kv_tokens, report.max_concurrency) {
        _ if lists_gpus && report.verdict == Verdict::Unknown => {
            "Weights and pools are GiB on each GPU. For one GPU's arithmetic and verdict, add --gpu.".into()
        }
        (Some(tokens @ 1..), Some(requests)) => {
            format!(
                "Verdict: {}. The pool holds {tokens} tokens, or {requests} full-length requests.",
                report.verdict
            )
        }
        _ => format!("Verdict: {}.", report.verdict),
    }];
    closing.extend(report.advice.iter().map(|change| format!("Would fit: {change}")));
    closing.extend(report.notes.iter().cloned());
    blocks.push(closing.join("\n"));
    blocks.join("\n\n")
}

fn header(names: &[&str]) -> Vec<String> {
    names.iter().map(ToString::to_string).collect()
}

fn title(report: &Report) -> String {
    let mut parts = vec![report.model.clone()];
    parts.extend(report.gpu.clone());
    let degrees = [("TP", report.tp), ("PP", report.pp), ("DP", report.dp)];
    parts.extend(
        degrees.iter().filter(|(_, degree)| *degree > 1).map(|(name, degree)| format!("{name} {degree}")),
    );
    parts.extend(report.max_model_len.map(|length| format!("{length} tokens")));
    parts.push(format!("vLLM {}", report.vllm_version));
    parts.join(", ")
}

fn arithmetic(report: &Report) -> String {
    let row = |name: String, figure: fn(&Memory) -> f64| {
        [name]
            .into_iter()
            .chain(report.stages.iter().map(|stage| format!("{:>7.2}", figure(stage))))
            .collect()
    };
    let mut titles = header(&["GiB on each GPU"]);
    if report.stages.len() > 1 {
        titles.extend((1..=report.stages.len()).map(|number| format!("stage {number}")));
    }
    let rows = [
        row(format!("  budget, of {:.2}", report.gpu_gib.unwrap_or_default()), |stage| stage.budget_gib),
        row(format!("- weights, from {}", report.weights_from.as_deref().unwrap_or_default()), |stage| {
            stage.weights_gib
        }),
        row("- peak activation".into(), |stage| stage.activation_gib),
        row("- outside PyTorch".into(), |stage| stage.non_torch_gib),
        row("- CUDA graphs".into(), |stage| stage.cuda_graph_gib),
        row(format!("= KV pool, {} bytes a token", report.kv_bytes_per_token.unwrap_or_default()), |stage| {
            stage.kv_gib
        }),
    ];
    text::table(titles, rows)
}

/// What does not fit runs past the closing bracket.
fn bar(memory: &Memory, total_gib: f64) -> String {
    let taken = memory.besides_pool_gib();
    let (filled, whole) = (taken + memory.kv_gib.max(0.0), total_gib.max(taken + memory.kv_gib));
    let cells = |gib: f64| (gib / whole.max(filled) * BAR_WIDTH).round() as usize;
    let mut bar = String::new();
    for (mark, up_to) in [('#', memory.weights_gib), ('+', taken), ('=', filled), ('.', whole)] {
        bar.extend(std::iter::repeat_n(mark, cells(up_to).saturating_sub(bar.len())));
    }
    bar.insert(cells(total_gib).min(bar.len()), ']');
    format!("[{bar}\n # weights  + overheads  = KV pool  . unused")
}

fn needs(needs: &[Need]) -> String {
    fn or_dash(value: Option<impl ToString>) -> String {
        value.map_or_else(|| "-".into(), |value| value.to_string())
    }
    let rows = needs.iter().map(|need| {
        let sizes = [need.weights_gib, need.kv_gib].map(|gib| or_dash(gib.map(|gib| format!("{gib:.2}"))));
        let card = [need.gpu.clone(), format!("{:.2}", need.gpu_gib), or_dash(need.tp)];
        let holds = [or_dash(need.kv_tokens), or_dash(need.max_concurrency), need.verdict.to_string()];
        card.into_iter().chain(sizes).chain(holds).collect()
    });
    text::table(
        header(&["GPU", "GiB", "least TP", "weights", "KV pool", "KV tokens", "requests", "verdict"]),
        rows,
    )
}
