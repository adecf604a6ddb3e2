//! The `classes` of a profile: kinds of request that share one schedule.

use http::HeaderMap;

use super::data::Data;
use super::fields::Fields;
use super::parse::header_map;
use crate::error::{Error, Result};
use crate::summary::Slo;

const MAX_CLASSES: usize = 100;
/// Requests are dealt out in rounds of so many.
const ROUND: usize = 10_000;

#[derive(Clone, Debug)]
pub struct Class {
    pub name: String,
    pub share: f64,
    /// With none, it takes its requests from the profile's.
    pub data: Option<Data>,
    pub model: Option<String>,
    pub headers: HeaderMap,
    pub slos: Vec<Slo>,
}

/// Which class each request has. Any run of requests has the classes' shares as nearly as it can.
pub struct Deal {
    /// Each request's class, and how many of that class came before it in the round.
    round: Vec<(usize, u64)>,
    totals: Vec<u64>,
}

impl Class {
    pub fn all(root: &Fields) -> Result<Vec<Self>> {
        let (own, adapters) = (root.items("classes")?, root.section("load").items("lora_traffic_split")?);
        if !own.is_empty() && !adapters.is_empty() {
            return Err(Error::input("`classes` and `load.lora_traffic_split` cannot both be given")
                .hint("name each adapter in a class's `model`"));
        }
        let classes = own.into_iter().map(Self::parse).chain(adapters.into_iter().map(Self::of_adapter));
        let classes: Vec<Self> = classes.collect::<Result<_>>()?;
        let total: f64 = classes.iter().map(|class| class.share).sum();
        for (place, Self { name, share, .. }) in classes.iter().enumerate() {
            if place == MAX_CLASSES {
                return Err(Error::input(format!("a workload may have {MAX_CLASSES} classes at most")));
            } else if classes[..place].iter().any(|other| other.name == *name) {
                return Err(Error::input(format!("two classes are called `{name}`")));
            } else if share * (ROUND as f64) < total || total == 0.0 {
                return Err(Error::input(format!("the class `{name}` has less than 0.01% of the requests")));
            }
        }
        Ok(classes)
    }

    fn parse(fields: Fields) -> Result<Self> {
        let fields = fields.keys(&["name", "share", "data", "model", "headers", "slos"], &[])?;
        Ok(Self {
            data: fields.get("data").map(|_| Data::parse(fields.section("data"), None)).transpose()?,
            model: fields.text("model")?,
            headers: header_map(fields.entries("headers")?)?,
            slos: fields.texts("slos")?.iter().map(|text| text.parse()).collect::<Result<_>>()?,
            ..Self::named(&fields, "share")?
        })
    }

    fn of_adapter(fields: Fields) -> Result<Self> {
        let class = Self::named(&fields.keys(&["name", "split"], &[])?, "split")?;
        Ok(Self { model: Some(class.name.clone()), ..class })
    }

    fn named(fields: &Fields, share: &str) -> Result<Self> {
        Ok(Self {
            name: fields.text("name")?.ok_or_else(|| fields.missing("name"))?,
            share: fields.number(share, 0.0..=1e9)?.ok_or_else(|| fields.missing(share))?,
            data: None,
            model: None,
            headers: HeaderMap::new(),
            slos: Vec::new(),
        })
    }
}

impl Deal {
    /// Each request goes to the class that is furthest behind its share.
    pub fn new(classes: &[Class]) -> Self {
        let whole: f64 = classes.iter().map(|class| class.share).sum();
        let mut totals = vec![0; classes.len()];
        let round = (1..=ROUND).map_while(|dealt| {
            let ahead = |class: &usize| totals[*class] as f64 - dealt as f64 * classes[*class].share / whole;
            let class = (0..classes.len()).min_by(|a, b| ahead(a).total_cmp(&ahead(b)))?;
            totals[class] += 1;
            Some((class, totals[class] - 1))
        });
        Self { round: round.collect(), totals }
    }

    /// How many of the first requests are of this class.
    pub fn count(&self, class: usize, requests: u64) -> u64 {
        let rest = self.round[..requests as usize % ROUND].iter().filter(|(own, _)| *own == class);
        requests / ROUND as u64 * self.totals[class] + rest.count() as u64
    }

    /// The class of a request and its number in that class, if there are classes.
    pub fn of(&self, index: u64) -> Option<(usize, u64)> {
        let (class, before) = *self.round.get(index as usize % ROUND)?;
        Some((class, index / ROUND as u64 * self.totals[class] + before))
    }
}
