//! Deals a load's requests out to its classes, each of which has its own prompts.

use std::sync::Arc;

use super::body::Envelope;
use super::source::{Material, Prompts, Source};
use super::trace::Trace;
use crate::load::workload::classes::Deal;
use crate::load::workload::data::Data;
use crate::load::workload::parse::Workload;

pub struct Mix {
    /// One for each class, or else one for all, with whether it numbers its own requests.
    prompts: Vec<(Prompts, bool)>,
    deal: Deal,
}

impl Mix {
    /// `plain` is the envelope of no class, which knows what the server adds to a prompt.
    pub fn new(
        workload: &Workload,
        plain: &Envelope,
        seed: u64,
        materials: &[Arc<Material>],
        trace: &Arc<Trace>,
    ) -> Self {
        let deal = Deal::new(&workload.classes);
        let classes =
            (0..workload.classes.len()).map(Some).chain(workload.classes.is_empty().then_some(None));
        let prompts = classes.filter_map(|class| {
            let own = class.and_then(|class| workload.classes[class].data.as_ref());
            let data = own.or(workload.data.as_ref())?.clone();
            // Classes that share the profile's data share its prefixes, but a conversation has one class.
            let apart = class.filter(|_| own.is_some() || matches!(data, Data::Conversations(_)));
            let sizes = workload.stages.iter().map(|stage| stage.requests().unwrap_or(0));
            let source = Source {
                data,
                material: materials[class.filter(|_| own.is_some()).map_or(0, |class| class + 1)].clone(),
                trace: trace.clone(),
                number: apart.map_or(0, |class| class as u64 + 1),
                sizes: sizes.map(|size| apart.map_or(size, |class| deal.count(class, size))).collect(),
            };
            Some((Prompts::new(workload, plain.for_class(workload, class), seed, source), apart.is_some()))
        });
        Self { prompts: prompts.collect(), deal }
    }

    pub fn class(&self, class: usize) -> &Prompts {
        &self.prompts[class].0
    }

    /// The class's place in the profile, its prompts, and the request's number among those.
    pub fn of(&self, index: u64) -> (usize, &Prompts, u64) {
        let (class, own_number) = self.deal.of(index).unwrap_or((0, index));
        let (prompts, is_apart) = &self.prompts[class];
        (class, prompts, if *is_apart { own_number } else { index })
    }
}
