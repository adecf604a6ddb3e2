// Says whether B is really better than A, from fresh deployments of each in turn.
import "study" as study;

let asked = arguments(#{ a: [], b: [], figure: "e2e_ms.mean", rounds: 20, threshold: 0.05 });
let a = side("A", asked.a);
let b = side("B", asked.b);

study::conduct("ab", |dir| {
    let found = study::duel(dir, a, b, asked);
    let rows = found.pairs.map(|pair, index| [index + 1, short(pair[0]), short(pair[1]), percent(pair[1] / pair[0] - 1.0)]);
    let line = |side| found.pairs.map(|pair, index| [index + 1, pair[side]]);
    found + #{
        figure: asked.figure,
        headline: headline(found, in_words(asked.figure)),
        evidence: #{
            header: ["round", "A", "B", "change"],
            rows: rows,
            plot: #{ x: "Round", figure: asked.figure, series: #{ A: line.call(0), B: line.call(1) } },
        },
    }
});

fn side(name, settings) {
    let changes = settings.reduce(|all, text| all + parse_settings(text), #{});
    study::check(changes);
    #{ name: name, changes: changes }
}

fn headline(found, figure) {
    let opening = #{ better: "B is better", worse: "B is worse", same: "B is the same as A", unclear: "It is unclear whether B differs" }[found.verdict];
    if "broken" in found {
        return `${opening}: in round ${found.rounds}, only ${found.broken} failed (${found.reason})`;
    }
    let range = if found.interval == () { "which is too early to tell" } else { `within a 98% interval from ${percent(found.interval[0])} to ${percent(found.interval[1])}` };
    `${opening}: its ${figure} differs by ${percent(found.change)} as of round ${found.rounds}, ${range}`
}

fn percent(share) {
    `${if share >= 0.0 { "+" } else { "" }}${(share * 1000.0).round() / 10.0}%`
}

fn short(value) {
    (value * 100.0).round() / 100.0
}
