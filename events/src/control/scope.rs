//! "All of them" or "just these".

use std::{borrow::Cow, collections::BTreeSet, fmt, marker::PhantomData};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use utoipa::openapi::{ArrayBuilder, ObjectBuilder, OneOfBuilder, RefOr, Schema, Type};

/// In JSON, `"all"` or a list of names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Scope<Name> {
    All,
    Only(BTreeSet<Name>),
}

impl<Name> Default for Scope<Name> {
    fn default() -> Self {
        Self::Only(BTreeSet::new())
    }
}

impl<Name: Ord> Scope<Name> {
    pub fn includes(&self, name: &Name) -> bool {
        match self {
            Self::All => true,
            Self::Only(names) => names.contains(name),
        }
    }

    /// The names that are spelled out: none, for `All`.
    pub fn named(&self) -> impl Iterator<Item = &Name> {
        let names = match self {
            Self::All => None,
            Self::Only(names) => Some(names),
        };
        names.into_iter().flatten()
    }
}

impl<Name: Serialize> Serialize for Scope<Name> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::All => serializer.serialize_str("all"),
            Self::Only(names) => names.serialize(serializer),
        }
    }
}

impl<'de, Name: Deserialize<'de> + Ord> Deserialize<'de> for Scope<Name> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ScopeVisitor(PhantomData))
    }
}

struct ScopeVisitor<Name>(PhantomData<Name>);

impl<'de, Name: Deserialize<'de> + Ord> de::Visitor<'de> for ScopeVisitor<Name> {
    type Value = Scope<Name>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(r#""all" or a list of names"#)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
        if text == "all" { Ok(Scope::All) } else { Err(E::invalid_value(de::Unexpected::Str(text), &self)) }
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, names: A) -> Result<Self::Value, A::Error> {
        Deserialize::deserialize(de::value::SeqAccessDeserializer::new(names)).map(Scope::Only)
    }
}

/// Stands for any [`Scope`] in a derived schema: `#[schema(value_type = ScopeSchema)]`.
pub struct ScopeSchema;

impl utoipa::PartialSchema for ScopeSchema {
    fn schema() -> RefOr<Schema> {
        let text = || ObjectBuilder::new().schema_type(Type::String);
        OneOfBuilder::new()
            .item(text().enum_values(Some(["all"])))
            .item(ArrayBuilder::new().items(text()))
            .into()
    }
}

impl utoipa::ToSchema for ScopeSchema {
    fn name() -> Cow<'static, str> {
        "Scope".into()
    }
}
