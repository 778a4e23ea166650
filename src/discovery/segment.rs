//! The inverted index of one whole listing. Who may call what is applied at each search.

use std::collections::HashMap;

use toolgate_events::Digest;
use toolgate_projections::Permit;

use super::{Source, intent, parameters, terms};

/// A figure for each field: the tool's name, the server's name, the description,
/// the parameters' descriptions, the parameters' names and the server's description.
pub type PerField = [f32; 6];

pub struct Segment {
    /// The server's, when this was built.
    pub description: String,
    /// In the listing's order.
    documents: Vec<Document>,
    /// Boxed, since most terms are in one document, and a vector would keep room for four.
    postings: HashMap<Box<str>, Box<[Posting]>>,
}

pub struct Document {
    digest: Digest,
    pub lengths: PerField,
    pub only_reads: bool,
}

/// How often one term occurs in one document.
pub struct Posting {
    pub document: usize,
    pub counts: PerField,
}

impl Segment {
    pub fn build(source: &Source) -> Self {
        let server = source.reach.server();
        let (server_name, about) = (terms::of_identifier(&server.name), terms::of_prose(source.description));
        let mut postings = HashMap::<String, Vec<Posting>>::new();
        let mut documents = Vec::with_capacity(source.reach.listing().len());
        for (document, tool) in source.reach.listing().values().enumerate() {
            let parameters = parameters::of(&tool.definition);
            let fields: [&Vec<String>; _] = [
                &terms::of_identifier(&tool.definition.name),
                &server_name,
                &terms::of_prose(&tool.definition.description),
                &parameters.iter().flat_map(|parameter| terms::of_prose(&parameter.text)).collect(),
                &parameters.iter().flat_map(|parameter| terms::of_identifier(&parameter.name)).collect(),
                &about,
            ];
            let mut counts = HashMap::<&String, PerField>::new();
            for (field, terms) in fields.into_iter().enumerate() {
                terms.iter().for_each(|term| counts.entry(term).or_default()[field] += 1.0);
            }
            for (term, counts) in counts {
                postings.entry(term.clone()).or_default().push(Posting { document, counts });
            }
            let lengths = fields.map(|terms| terms.len() as f32);
            let only_reads = intent::only_reads(&tool.definition);
            documents.push(Document { digest: tool.definition.digest, lengths, only_reads });
        }
        let postings = postings.into_iter().map(|(term, found)| (term.into(), found.into())).collect();
        Self { description: source.description.into(), documents, postings }
    }

    /// Each document, with its permit if the caller has one. `source` must have this listing.
    pub fn permitted<'a>(
        &self,
        source: &Source<'a>,
    ) -> impl Iterator<Item = Option<(Permit<'a>, &Document)>> {
        let mut permits = source.reach.permits().peekable();
        self.documents.iter().map(move |document| {
            let permit = permits.next_if(|permit| permit.definition().digest == document.digest)?;
            Some((permit, document))
        })
    }

    pub fn postings(&self, term: &str) -> &[Posting] {
        self.postings.get(term).map_or(&[], |found| found)
    }
}
