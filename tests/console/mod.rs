//! The console, in real Chromium.

mod answering;
mod browser;
mod large;
mod pages;
mod sign_in;
mod steering;

use self::browser::{Browser, WIDTHS};
use crate::support::*;

const ASK_FOR_SHELL: &str = "approval = { mode = 'risk', tools = ['shell'] }";
