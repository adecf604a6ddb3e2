// Finds the first of a key's values that makes the stack worse than the first value does, or breaks it.
import "figures" as figures;
import "study" as study;

// How likely the answer must be, given what was measured.
const SURE = 0.99;

let asked = arguments(#{ key: "", values: [], figure: "e2e_ms.mean", rounds: 20, threshold: 0.05 });
let given = asked.values;
if given.len() < 2 || given.some(|value, place| value == "" || asked.values.index_of(value) != place) {
    fail("--values needs two or more values that differ, from a good one to a bad one", #{ kind: "input" });
}
let sides = given.map(|value| #{ name: value, changes: parse_settings(`${asked.key}=${value}`) });
for side in sides {
    study::check(side.changes);
}

study::conduct("bisect", |dir| {
    // Without a real step between the ends, any answer would be noise.
    let ends = study::duel(dir, sides[0], sides[-1], asked);
    if ends.get("broken") == sides[0].name {
        fail(`the first value, ${sides[0].name}, is to be a good one, and it fails`, #{ detail: ends.reason, verdict: true });
    }
    let samples = ends.pairs.reduce(|all, pair| all + [#{ place: 0, value: pair[0] }, #{ place: sides.len() - 1, value: pair[1] }], []);
    let found = if ends.verdict != "worse" {
        #{ place: (), samples: samples, headline: no_step(ends, sides) }
    } else if "broken" in ends {
        first_broken(dir, sides, asked, ends)
    } else {
        first_worse(dir, sides, asked, samples)
    };
    #{
        first_bad: if found.place != () { sides[found.place].name },
        last_good: if found.place != () { sides[found.place - 1].name },
        figure: asked.figure,
        headline: found.headline,
        evidence: evidence(sides, found.samples, asked.figure),
    }
});

fn no_step(ends, sides) {
    let finding = #{ better: "is better than", same: "is the same as", unclear: `was in ${ends.rounds} rounds not shown to be worse than` }[ends.verdict];
    `No value is found to be bad: the last, ${sides[-1].name}, ${finding} the first, ${sides[0].name}`
}

// A failure is no matter of noise, so halving is enough.
fn first_broken(dir, sides, asked, ends) {
    let samples = [#{ place: sides.len() - 1, value: () }];
    let good = 0;
    let bad = #{ place: sides.len() - 1, reason: ends.reason };
    while bad.place - good > 1 {
        let place = (good + bad.place) / 2;
        let trial = study::fresh(dir, sides[place], 1, asked.figure) + #{ place: place };
        samples.push(trial);
        if trial.value == () { bad = trial; } else { good = place; }
    }
    #{ place: bad.place, samples: samples, headline: `The first bad value is ${sides[bad.place].name}, which fails (${bad.reason})` }
}

// Each trial goes to the value that halves the chances, so one misleading trial is outvoted and not followed.
fn first_worse(dir, sides, asked, samples) {
    let sign = if figures::more_is_better(asked.figure) { -1.0 } else { 1.0 };
    let bad_level = samples[-1].value;
    let most = samples.len() + 2 * asked.rounds;
    loop {
        let chances = step_chances(samples.map(|sample| [sample.place, sign * ln(sample.value ?? bad_level)]), sides.len());
        let highest = chances.reduce(|most, chance| max(most, chance), 0.0);
        let best = chances.index_of(highest);
        let name = sides[best].name;
        if highest >= global::SURE {
            return #{ place: best, samples: samples, headline: `The first bad value is ${name}: from there on, the ${in_words(asked.figure)} is worse` };
        } else if samples.len() >= most {
            let headline = `The last value is worse than the first, but no single step stands out; the likeliest is ${name}`;
            return #{ place: (), samples: samples, headline: headline };
        }
        let place = halving(chances);
        samples.push(study::fresh(dir, sides[place], 1 + samples.filter(|sample| sample.place == place).len(), asked.figure) + #{ place: place });
    }
}

// The place, between the ends, that is as near as can be to having even chances of being bad.
fn halving(chances) {
    let best = #{ place: 1, distance: 1.0 };
    let sum = 0.0;
    for place in 1..chances.len() - 1 {
        sum += chances[place];
        if abs(sum - 0.5) < best.distance {
            best = #{ place: place, distance: abs(sum - 0.5) };
        }
    }
    best.place
}

fn evidence(sides, samples, figure) {
    let rows = [];
    let line = [];
    for (side, place) in sides {
        let own = samples.filter(|sample| sample.place == place);
        let values = own.map(|sample| sample.value).filter(|value| value != ());
        if !values.is_empty() {
            line.push([place + 1, values.reduce(|sum, value| sum + value, 0.0) / values.len()]);
        }
        if !own.is_empty() {
            rows.push([place + 1, side.name, own.len(), if values.is_empty() { "failed" } else { (line[-1][1] * 100.0).round() / 100.0 }]);
        }
    }
    #{ header: ["place", "value", "runs", in_words(figure)], rows: rows, plot: #{ x: "Place among the values", figure: figure, series: #{ Mean: line } } }
}
