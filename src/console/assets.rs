//! The style sheet, the script and the icon, from inside the binary.

use std::sync::LazyLock;

use axum::{Router, http::header, routing::get};
use sha2::{Digest, Sha256};

use super::Console;

const ASSETS: [(&str, &str, &str); 3] = [
    ("/assets/console.css", "text/css; charset=utf-8", include_str!("assets/console.css")),
    ("/assets/console.js", "text/javascript; charset=utf-8", include_str!("assets/console.js")),
    ("/assets/icon.svg", "image/svg+xml", include_str!("assets/icon.svg")),
];

/// Pages put it in each asset's URL, so a browser can keep them for good.
pub(super) fn version() -> &'static str {
    static VERSION: LazyLock<String> =
        LazyLock::new(|| hex::encode(&Sha256::digest(ASSETS.map(|(_, _, text)| text).concat())[..6]));
    &VERSION
}

pub(super) fn routes() -> Router<Console> {
    ASSETS.into_iter().fold(Router::new(), |router, (path, kind, text)| {
        let headers = [(header::CONTENT_TYPE, kind), (header::CACHE_CONTROL, "max-age=31536000, immutable")];
        router.route(path, get(async move || (headers, text)))
    })
}
