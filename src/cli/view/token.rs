//! Tokens.

use super::ago;
use crate::{
    cli::text::{Text, Tone::*},
    domain::{Token, short},
};

pub(in crate::cli) fn list(tokens: &[Token], width: Option<usize>) -> Text {
    if tokens.is_empty() {
        return Text::of(Plain, "No tokens have been issued.");
    }
    let row = |token: &Token| {
        [
            (Accent, short(token.id)),
            (Plain, token.role.to_string()),
            (Plain, token.project.clone().unwrap_or_else(|| "(all)".to_owned())),
            (Faint, ago(token.created_at)),
            token.revoked_at.map_or((Good, "valid".to_owned()), |_| (Bad, "revoked".to_owned())),
            (Plain, token.name.clone()),
        ]
    };
    Text::table(
        ["ID", "ROLE", "PROJECT", "ISSUED", "STATUS", "NAME"],
        tokens.iter().map(row).collect(),
        width,
    )
}

pub(in crate::cli) fn issued(token: &Token) -> Text {
    let Token { id, name, role, .. } = token;
    Text::of(
        Faint,
        format_args!("Token {} ({name}, {role}) is not shown again. Use it as LONGHAUL_TOKEN.", short(id)),
    )
}
