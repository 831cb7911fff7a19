//! How domain values are laid out in columns.

use std::borrow::Cow;

use sqlx::{
    Decode, Encode, Postgres, Type,
    encode::IsNull,
    error::BoxDynError,
    postgres::{PgArgumentBuffer, PgTypeInfo, PgValueRef, types::Oid},
};

use super::{LedgerError, Result};
use crate::domain::{
    Answer, Budget, Contract, Entry, Happened, Reason, ReplyTo, Repo, SessionOptions, SubagentRole,
    WaitRequest,
};

/// sqlx's own `Json` travels as `jsonb`, which rejects NUL.
macro_rules! json_columns {
    ($($name:ty),+) => {$(
        impl Type<Postgres> for $name {
            fn type_info() -> PgTypeInfo {
                const JSON: Oid = Oid(114);
                PgTypeInfo::with_oid(JSON)
            }
        }

        impl Encode<'_, Postgres> for $name {
            fn encode_by_ref(&self, buffer: &mut PgArgumentBuffer) -> Result<IsNull, BoxDynError> {
                serde_json::to_writer(&mut **buffer, self)?;
                Ok(IsNull::No)
            }
        }

        impl Decode<'_, Postgres> for $name {
            fn decode(value: PgValueRef<'_>) -> Result<Self, BoxDynError> {
                Ok(serde_json::from_slice(value.as_bytes()?)?)
            }
        }
    )+};
}

json_columns!(
    Answer,
    Budget,
    Contract,
    Happened,
    Reason,
    ReplyTo,
    Repo,
    SessionOptions,
    SubagentRole,
    WaitRequest
);

pub(super) fn to_json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("domain values have string keys and cannot fail to serialize")
}

pub(super) fn encode_entry(entry: &Entry) -> Vec<u8> {
    to_json(entry).into_bytes()
}

/// For an entry that ends with an empty text: how every entry begins that has another text there.
pub(super) fn beginning_of(empty: &Entry) -> Vec<u8> {
    let mut body = encode_entry(empty);
    body.truncate(body.len() - r#""}}"#.len());
    body
}

pub(super) fn decode_entry(format: i16, body: &[u8]) -> Result<Entry> {
    if format != Entry::FORMAT {
        return Err(LedgerError::Broken(format!(
            "a journal entry has format {format}; a newer longhaul wrote it"
        )));
    }
    serde_json::from_slice(body)
        .map_err(|error| LedgerError::Broken(format!("a journal entry is unreadable: {error}")))
}

/// Text from a model or a command, fit for a `text` column, which cannot hold NUL.
pub(super) fn storable(text: &str) -> Cow<'_, str> {
    if text.contains('\0') { text.replace('\0', "\u{fffd}").into() } else { text.into() }
}

/// The [`Usage`](crate::domain::Usage) in a row that has the counters of an execution, or their sums.
macro_rules! usage_of {
    ($row:ident) => {{
        let count = |count: Option<i64>| count.unwrap_or_default();
        $crate::domain::Usage {
            input_tokens: count($row.input_tokens.into()),
            output_tokens: count($row.output_tokens.into()),
            cached_tokens: count($row.cached_tokens.into()),
            steps: count($row.steps.into()),
            usd: (Some(true) != $row.unpriced.into())
                .then(|| $crate::domain::dollars(count($row.nano_usd.into()))),
            active_seconds: $crate::domain::seconds(count($row.active_ms.into())),
            estimated: Some(true) == $row.estimated.into(),
        }
    }};
}
pub(super) use usage_of;
